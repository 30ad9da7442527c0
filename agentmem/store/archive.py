"""Where `compact` puts what it takes out of the database: named files, each whole or absent."""

from __future__ import annotations

import os
import shutil
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

from agentmem.process.system import sync_to_disk

if TYPE_CHECKING:
    from collections.abc import Iterator

    from agentmem.store.folder import Folder

SUFFIX = ".jsonl.gz"


class Archive:
    """A name is a plain file name that ends in SUFFIX. Any call may come inside a transaction."""

    def sizes(self) -> dict[str, int]:
        """The bytes of each file, in the order of their names."""
        raise NotImplementedError

    def open(self, name: str) -> IO[bytes]:
        """One of the files, seekable, for the caller to close. Reading does not use the store."""
        raise NotImplementedError

    def write(self, name: str, source: IO[bytes]) -> None:
        """Add or replace a file, in flat memory. It is durable no later than the open write."""
        raise NotImplementedError

    def delete(self, name: str) -> None:
        raise NotImplementedError

    def tidy(self) -> None:
        """Clear away what killed writers left."""


class FolderArchive(Archive):
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._path = folder / "archive"

    def sizes(self) -> dict[str, int]:
        names = sorted(os.listdir(self._path)) if os.path.isdir(self._path) else []
        return {n: os.path.getsize(f"{self._path}/{n}") for n in names if n.endswith(SUFFIX)}

    def open(self, name: str) -> IO[bytes]:
        return open(f"{self._path}/{name}", "rb")

    def write(self, name: str, source: IO[bytes]) -> None:
        os.makedirs(self._path, mode=0o700, exist_ok=True)
        with private_file(f"{self._path}/{name}") as file:
            shutil.copyfileobj(source, file)
        sync_to_disk(self._folder.path)

    def delete(self, name: str) -> None:
        os.unlink(f"{self._path}/{name}")
        sync_to_disk(self._path)

    def tidy(self) -> None:
        for draft in Path(self._path).glob(f"*{SUFFIX}.*.tmp"):
            with suppress(FileNotFoundError):
                if draft.stat().st_mtime < time.time() - 3600:  # a younger one may be in the making
                    draft.unlink()


@contextmanager
def private_file(path: str) -> Iterator[IO[bytes]]:
    """A file of mode 0600 that appears under its name only once it is whole and on the disk."""
    draft = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
        sync_to_disk(os.path.dirname(path) or ".")
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
