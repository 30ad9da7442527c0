"""What a command hands to later steps of a GitHub Actions job, so that a replay hands it on too."""

from __future__ import annotations

import os

from agentmem.exceptions import StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_VARIABLES = ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH")
MASKS = "masks"  # beside the variables: the `::add-mask::` lines that must come before a replay
_LONGEST_LINE = 2**17


class JobFiles:
    """Gives a command files of its own, so that parallel steps do not record each other's lines."""

    def __init__(self) -> None:
        token = os.urandom(4).hex()
        self.environment = {
            variable: _new_file(f"{path}.{token}")
            for variable in _VARIABLES
            if (path := os.environ.get(variable)) and os.path.isfile(path)
        }
        self._watchers: list[_MaskWatcher] = []

    def watcher(self) -> Callable[[bytes], None] | None:
        """A function to give each chunk of one of the command's streams, if masks apply here."""
        if "GITHUB_ACTIONS" not in os.environ:
            return None
        self._watchers.append(watcher := _MaskWatcher())
        return watcher.feed

    def collect(self) -> dict[str, str]:
        """What the command wrote to each file, and the masks that it set or relied on."""
        written = {}
        for variable, path in self.environment.items():
            if os.path.exists(path):
                with open(path, "rb") as file:
                    if content := file.read():
                        written[variable] = os.fsdecode(content)
                os.unlink(path)
        if self._watchers:
            from agentmem.redaction.job import mask_command

            self._watchers[0].feed("\n".join(["", *written.values()]).encode(errors="replace"))
            masks = {mask for watcher in self._watchers for mask in watcher.finish()}
            if masks:
                written[MASKS] = "".join(map(mask_command, sorted(masks)))
        return written


class _MaskWatcher:
    """Finds the masks that a stream sets, and those of the job whose values it holds."""

    def __init__(self) -> None:
        self._masks: set[str] = set()
        self._unfinished = b""

    def feed(self, chunk: bytes) -> None:
        lines, _, self._unfinished = (self._unfinished + chunk).rpartition(b"\n")
        self._read(lines)
        if len(self._unfinished) > 2 * _LONGEST_LINE:
            self._read(self._unfinished)
            self._unfinished = self._unfinished[-_LONGEST_LINE:]

    def finish(self) -> set[str]:
        self.feed(b"\n")
        return self._masks

    def _read(self, lines: bytes) -> None:
        from agentmem.redaction.job import job_secrets, mask_in, parts_of

        if not lines:
            return
        if b"add-mask" in lines:
            for value in filter(None, map(mask_in, map(os.fsdecode, lines.splitlines()))):
                job_secrets.add_mask(value)
                self._masks.add(value)
        for mask in job_secrets.masks():
            if mask not in self._masks and any(os.fsencode(p) in lines for p in parts_of(mask)):
                self._masks.add(mask)


def deliver(written: dict[str, str], *, replay: bool = True) -> None:
    """Hand on what a command wrote. A replay sets the masks too, so it comes before any stdout."""
    if replay and MASKS in written and "GITHUB_ACTIONS" in os.environ:
        _set_masks(written[MASKS])
    for variable, text in written.items():
        if variable in _VARIABLES and (path := os.environ.get(variable)):
            _append(path, text if text.endswith("\n") else text + "\n")


def _set_masks(commands: str) -> None:
    from agentmem.process.streams import write_all
    from agentmem.redaction.job import job_secrets, mask_in

    for value in filter(None, map(mask_in, commands.split("\n"))):
        job_secrets.add_mask(value)
    # The runner obeys stderr too, which a caller that captures stdout leaves alone.
    write_all(2, b"\n" + os.fsencode(commands))


def _new_file(beside: str) -> str:
    """Beside the job's own file, where a container that mounts that folder finds it too."""
    try:
        descriptor, path = os.open(beside, os.O_CREAT | os.O_EXCL, 0o666), beside
    except OSError:  # only the file itself may be ours to write
        from tempfile import mkstemp

        descriptor, path = mkstemp(prefix="agentmem-")
    os.close(descriptor)
    return path


def _append(path: str, text: str) -> None:
    try:
        with open(path, "ab") as file:
            file.write(os.fsencode(text))
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror}") from None
