"""Runs the real command line in a forked process, so that a kill hits its work, not its imports."""

import os
import pkgutil
import signal
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import agentmem
from agentmem.cli import main

_NOT_NEEDED = ("__main__", "postgres", "langgraph", "mcp", "cli.app")


def warm_up() -> None:
    os.environ["AGENTMEM_MODEL"] = "off"
    for module in pkgutil.walk_packages(agentmem.__path__, "agentmem.", onerror=len):
        if not any(part in module.name for part in _NOT_NEEDED):
            with suppress(ImportError):  # of an extra
                import_module(module.name)


class Process:
    """It has a process group of its own. Its stdout goes to the file `output`."""

    def __init__(
        self, words: list[str], stdin: bytes, cwd: Path, output: Path, exits: tuple
    ) -> None:
        self.words, self.exits = words, exits
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        with tempfile.TemporaryFile() as given, output.open("ab") as answers:
            given.write(stdin)
            given.seek(0)
            if not (pid := os.fork()):
                try:
                    self._become(cwd, given, answers, self._stderr)
                finally:
                    os._exit(70)
        self._pid = pid
        with suppress(OSError):
            os.setpgid(pid, pid)

    def _become(self, cwd: Path, *streams) -> None:
        os.setpgid(0, 0)
        os.chdir(cwd)
        os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        for number, stream in enumerate(streams):
            os.dup2(stream.fileno(), number)
        sys.stdin, sys.stdout, sys.stderr = open(0), open(1, "w"), open(2, "w", 1)  # noqa: SIM115
        sys.argv = ["agentmem", *self.words]
        main()

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal.SIGKILL)

    def wait(self, *expected: int) -> int:
        status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        with self._stderr:
            self._stderr.seek(0)
            assert status in expected, (self.words[:4], status, self._stderr.read().decode())
        return status

    def succeed(self) -> None:
        self.wait(*self.exits)
