"""The copy that `local/` keeps of each Markdown file, by which an edit is recognised."""

from __future__ import annotations

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeAlias

    Signature: TypeAlias = list[int] | None  # [mtime, size], or None for no file

_HEADER = 512
_PRIME = 2**61 - 1


class Shadow:
    """The file as last written or taken in: a header of fixed size, then its text.

    It is written in place, since a rename costs far more. A checksum tells when it is torn.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.signature: Signature = None
        self.revision = ""
        self.ours = False  # We wrote the file, so it shows all that the store held.
        self.earlier: list[str] = []  # hashes of other texts that bore the same stamp
        self.crlf = False  # The file's lines end as on Windows.
        self._length = 0
        self._checksum: int | None = None
        try:
            with open(path, "rb", buffering=0) as file:
                header = json.loads(file.read(_HEADER))
            self.signature, self.revision, self.ours, self.earlier, *more = header
            # Format 1 kept no checksum.
            self.crlf, self._length, self._checksum = more or (False, header[0][1], None)
        except (OSError, ValueError, TypeError):
            self.signature = None  # There is none, so the file counts as foreign.

    def content(self) -> bytes:
        """The text, or nothing if it is not whole."""
        return self.content_and_addition()[0]

    def content_and_addition(self) -> tuple[bytes, bytes]:
        """The same, and any text that was about to be appended to the file."""
        if not self.signature:
            return b"", b""
        with open(self.path, "rb") as file:
            stored = file.read()[_HEADER:]
        content = stored[: self._length]
        if len(content) < self._length or self._checksum not in (None, _checksum(content)):
            return b"", b""
        return content, stored[self._length :]

    def save(self, content: bytes | None = None, *, durable: bool = False) -> None:
        """Write the header, and the text if it is new."""
        if content is not None:
            self._length, self._checksum = len(content), _checksum(content)
        self._write(content, 0, durable)

    def announce(self, addition: bytes) -> None:
        """Keep what is about to be appended, so that a torn end can be told from an edit."""
        self._write(addition, self._length, True)
        self._length += len(addition)
        if self._checksum is not None:
            self._checksum = _checksum(addition, self._checksum)

    def _write(self, text: bytes | None, at: int, durable: bool) -> None:
        fields = [self.signature, self.revision, self.ours, self.earlier[-16:], self.crlf]
        header = json.dumps([*fields, self._length, self._checksum]).ljust(_HEADER)
        with open(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            file.write(header.encode())
            if text is not None:
                file.seek(_HEADER + at)
                file.write(text)
                file.truncate()
            if durable:
                file.flush()
                os.fsync(file.fileno())


def _checksum(content: bytes, before: int = 0) -> int:
    """The text's remainder by a prime. Importing zlib for a CRC would slow every checkpoint."""
    return (before * pow(256, len(content), _PRIME) + int.from_bytes(content)) % _PRIME
