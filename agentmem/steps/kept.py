"""The archive in which a step keeps its output files."""

from __future__ import annotations

import os
import shutil
import tarfile
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile
from typing import IO

_PIECE = 2**19


class Packed:
    """A tar archive in a nameless file, which can be read in pieces any number of times."""

    def __init__(self, paths: dict[str, str], folder: str) -> None:
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        with tarfile.open(fileobj=self._file, mode="w") as archive:
            for member, path in paths.items():
                archive.inodes.clear()  # type: ignore[attr-defined]  # no member may need another
                whole = os.path.realpath(path) if "/" not in member else path
                archive.add(whole, member, recursive=False)

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        return iter(lambda: self._file.read(_PIECE), b"")


def unpack(pieces: Iterable[bytes], paths: dict[str, str]) -> None:
    """Each file appears whole or not at all. The archive never says where a file goes."""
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
    with open(draft := f"{path}.{os.urandom(4).hex()}.tmp", "xb") as file:
        os.chmod(draft, mode)
        shutil.copyfileobj(content, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft, path)
