"""The secrets of a CI job, which its commands pass to each other through a private file.

They are the values given to `::add-mask::`. In a job that will save a cache they are also the
secrets in each command's environment, since the command that saves is not given those.
"""

from __future__ import annotations

import json
import os
import threading

from agentmem.exceptions import StoreError
from agentmem.redaction.names import MASK

_COMMANDS = ("::add-mask::", "##[add-mask]")
_ESCAPES = (("%", "%25"), ("\r", "%0D"), ("\n", "%0A"))


def mask_in(line: str) -> str | None:
    """The value that this line of output tells GitHub's runner to hide, if it is such a line."""
    if line.lstrip().startswith(_COMMANDS[0]):
        value = line.partition(_COMMANDS[0])[2]
    else:
        value = line.partition(_COMMANDS[1])[2]  # the older form counts anywhere in a line
    value = value.rstrip("\r\n")
    for char, escape in reversed(_ESCAPES):
        value = value.replace(escape, char)
    return value if value.strip() else None


def mask_command(value: str) -> str:
    for char, escape in _ESCAPES:
        value = value.replace(char, escape)
    return f"{_COMMANDS[0]}{value}\n"


def parts_of(mask: str) -> set[str]:
    """What a mask hides: its value, and as on the runner, each of its lines."""
    return {part.strip() for part in (mask, *mask.splitlines()) if part.strip() not in MASK}


class JobSecrets:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # a command's two streams are read by two threads
        self._start(None)

    def masks(self) -> list[str]:
        with self._lock:
            self._read()
            return list(self._values["mask"])

    def add_mask(self, value: str) -> None:
        with self._lock:
            self._read()
            self._add("mask", value)

    def together_with(self, own: list[str]) -> list[str]:
        """The job's secrets and this process's own, the longest first."""
        with self._lock:
            self._read()
            if os.environ.get("AGENTMEM_JOB_DIR"):
                for secret in own:
                    self._add("variable", secret)
            return sorted(self._hidden.union(own), key=len, reverse=True)

    def _start(self, path: str | None) -> None:
        self._path, self._offset = path, 0
        self._values: dict[str, set[str]] = {"mask": set(), "variable": set()}
        self._hidden: set[str] = set()

    def _keep(self, kind: str, value: str) -> None:
        self._values[kind].add(value)
        self._hidden |= parts_of(value) if kind == "mask" else {value}

    def _read(self) -> None:
        if (path := _shared_file()) != self._path:
            self._start(path)
        if not path or not os.path.exists(path) or os.path.getsize(path) == self._offset:
            return
        with open(path, "rb") as file:
            file.seek(self._offset)
            for line in file:
                if line.endswith(b"\n"):  # else another command is still writing it
                    self._offset += len(line)
                    self._keep(*json.loads(line))

    def _add(self, kind: str, value: str) -> None:
        if value in self._values[kind]:
            return
        self._keep(kind, value)
        if self._path and os.path.isdir(os.path.dirname(self._path)):
            try:
                descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
                with open(descriptor, "wb", buffering=0) as file:
                    file.write(json.dumps([kind, value]).encode() + b"\n")
            except OSError as error:
                raise StoreError(f"cannot write {self._path}: {error.strerror}") from None


def _shared_file() -> str | None:
    folder = os.environ.get("AGENTMEM_JOB_DIR") or os.environ.get("RUNNER_TEMP")
    return f"{folder}/agentmem-secrets" if folder else None


job_secrets = JobSecrets()
