"""A step's output files: what it made, whether that is still there, and the copy that it keeps.

Its `listing` gives, for each output, every file with its size and time of change. A plain file is
listed under the empty name. With a copy, it also gives the hashes of what that holds.
"""

from __future__ import annotations

import json
import os

from agentmem.exceptions import StoreError
from agentmem.steps.contents import EMPTY, NEVER_COUNTED, hash_content
from agentmem.steps.rules import MISSING, Change

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import IO, TypeAlias

    from agentmem.steps.checkout import Checkout
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.model import Step
    from agentmem.values import Record

    Listing: TypeAlias = dict[str, dict[str, list[int]]]

MAX_KEPT = 256 * 2**20
_PIECE = 2**19


class Outputs:
    def __init__(self, ledger: Ledger, checkout: Checkout) -> None:
        self._ledger, self._checkout = ledger, checkout

    def made(self, names: list[str], *, keep: bool) -> Record:
        """The columns that describe these outputs as they are now."""
        digests = {name: hash_content(self._checkout.path(name)) for name in names}
        fields = self._copy(names, digests) if keep else {"listing": _dumped(self._listing(names))}
        return fields | {"outputs": json.dumps(digests)}

    def lost(self, step: Step, names: Iterable[str], *, counting_kept: bool) -> list[Change]:
        """The outputs of a whole step that are missing or emptied, or lack a file that they had.

        With `counting_kept`, what can be put back is not lost.
        """
        recorded, changes = self._recorded(step), []
        for name in names:
            path, files = self._checkout.path(name), recorded.get(name, {})
            can_put_back = counting_kept and step.kept and name in recorded
            if not os.path.exists(path):
                problem = None if can_put_back else "is missing"
            elif "" in files:
                problem = "is empty" if files[""][0] and not os.path.getsize(path) else None
            else:
                lacking = (file for file in files if not os.path.lexists(f"{path}/{file}"))
                first = None if can_put_back else next(lacking, None)
                problem = first and f"lacks {first}"
            if problem:
                changes.append(Change(f"output {name}", f"{name} {problem}"))
        return changes

    def were_altered(self, step: Step) -> bool:
        """Whether something has changed a whole step's outputs, which making them again undoes."""
        digests = json.loads(step.outputs or "{}")
        if (self._kept_digests(step) or digests) != digests:
            return True
        return any(
            hash_content(self._checkout.path(name)) not in (digest, MISSING, EMPTY)
            for name, digest in digests.items()
            if digest and not self.lost(step, [name], counting_kept=False)
        )

    def put_back(self, step: Step) -> list[str]:
        """Restore whatever is missing of a whole step's kept outputs, and name them."""
        wanted = {}
        for at, (name, files) in enumerate(self._recorded(step).items()):
            for file in files or [""]:
                if not os.path.lexists(path := _joined(self._checkout.path(name), file)):
                    wanted[_joined(str(at), file)] = (name, path)
        if wanted:
            try:
                _unpack(self._ledger.payloads.pieces(step.kept), {m: wanted[m][1] for m in wanted})
            except OSError as error:
                raise StoreError(f"cannot put back {error.filename}: {error.strerror}") from None
        return sorted({name for name, _ in wanted.values()})

    def refresh_kept(self, session: int, item: str = "") -> None:
        """Keep again what has changed on the disk, so that it never comes back unchanged."""
        for step in self._ledger.table.with_outputs(session, item, kept=True):
            recorded = self._recorded(step)
            now = self._listing(recorded)
            if now == recorded or not any(now.values()):
                continue
            if fields := self._kept_anew(step, recorded, now):
                with self._ledger.write(step.name):
                    self._ledger.update(step, fields)

    def _kept_anew(self, step: Step, recorded: Listing, now: Listing) -> Record:
        if self.lost(step, recorded, counting_kept=False):
            left = [
                (recorded[name].get(file), now[name][file]) for name in now for file in now[name]
            ]
            # Some of it is gone. If the rest has changed, no copy can be right any more.
            return {} if all(then == still for then, still in left) else {"kept": None}
        digests = {name: hash_content(self._checkout.path(name)) for name in recorded}
        if digests == self._kept_digests(step):
            return {"listing": _dumped(now, digests)}
        return self._copy(list(recorded), digests)

    def _kept_digests(self, step: Step) -> dict[str, str]:
        return (self._ledger.payloads.value(step.listing) or {}).get("kept") or {}

    def _recorded(self, step: Step) -> Listing:
        listing: Listing = (self._ledger.payloads.value(step.listing) or {}).get("files", {})
        return listing

    def _listing(self, names: Iterable[str]) -> Listing:
        paths = {name: self._checkout.path(name) for name in names}
        return {name: dict(_files(path)) for name, path in paths.items() if os.path.exists(path)}

    def _copy(self, names: list[str], digests: dict[str, str]) -> Record:
        listing = self._listing(names)
        fields: Record = {"listing": _dumped(listing, digests), "kept": None}
        if sum(size for files in listing.values() for size, _ in files.values()) > MAX_KEPT:
            limit = f"{MAX_KEPT // 2**20} MiB"
            self._ledger.store.folder.notify(f"{', '.join(names)} is over {limit}, and is not kept")
            return fields
        paths = {
            _joined(str(at), file): _joined(self._checkout.path(name), file)
            for at, (name, files) in enumerate(listing.items())
            for file in files or [""]
        }
        return fields | {"kept": _Packed(paths, self._ledger.store.folder / "local")}


class _Packed:
    """A tar archive in a nameless file, which can be read in pieces any number of times."""

    def __init__(self, paths: dict[str, str], folder: str) -> None:
        import tarfile
        from tempfile import TemporaryFile

        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        with tarfile.open(fileobj=self._file, mode="w") as archive:
            for member, path in paths.items():
                archive.inodes.clear()  # type: ignore[attr-defined]  # no member may need another
                whole = os.path.realpath(path) if "/" not in member else path
                archive.add(whole, member, recursive=False)

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        return iter(lambda: self._file.read(_PIECE), b"")


def _unpack(pieces: Iterable[bytes], paths: dict[str, str]) -> None:
    """Each file appears whole or not at all. The archive never says where a file goes."""
    import tarfile
    from tempfile import TemporaryFile

    with TemporaryFile() as file:
        file.writelines(pieces)
        file.seek(0)
        with tarfile.open(fileobj=file) as archive:
            for member in archive:
                if path := paths.get(member.name):
                    os.makedirs(path if member.isdir() else os.path.dirname(path), exist_ok=True)
                    if member.issym():
                        os.symlink(member.linkname, path)
                    elif content := archive.extractfile(member):
                        _write(path, content, member.mode & 0o777)


def _write(path: str, content: IO[bytes], mode: int) -> None:
    import shutil

    with open(draft := f"{path}.{os.urandom(4).hex()}.tmp", "xb") as file:
        os.chmod(draft, mode)
        shutil.copyfileobj(content, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft, path)


def _files(path: str) -> Iterator[tuple[str, list[int]]]:
    if not os.path.isdir(path):
        yield "", _signature(os.stat(path))
    for folder, folders, files in os.walk(path):
        folders[:] = sorted(name for name in folders if name not in NEVER_COUNTED)
        links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
        for name in sorted(files + links):
            yield f"{folder}/{name}"[len(path) + 1 :], _signature(os.lstat(f"{folder}/{name}"))


def _signature(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_ctime_ns]


def _joined(folder: str, file: str) -> str:
    return f"{folder}/{file}" if file else folder


def _dumped(listing: Listing, kept: dict[str, str] | None = None) -> bytes:
    return json.dumps({"files": listing, "kept": kept}).encode()
