"""Records as JSON Lines. A header and a closing count frame them, so that a cut file shows."""

from __future__ import annotations

import gzip
import io
import json
import zlib
from collections import deque
from contextlib import suppress
from itertools import count
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, cast

from xxhash import xxh3_64

from agentmem.exceptions import BadInput, StoreError
from agentmem.store.archive import SUFFIX
from agentmem.values.checks import MAX_BYTES
from agentmem.values.text import encoding_of

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from agentmem.store.archive import Archive
    from agentmem.values import Record

FORMAT = 2
MAX_LINE = 2 * MAX_BYTES + 2**20  # A value of the largest size, with every character escaped.
MAX_BLANK_LINES = 10_000
_BLOCK = 2**16
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


def write(file: IO[bytes], records: Iterable[Record], *, compress: bool) -> str:
    """Returns a hash of what was written."""
    if compress:
        with gzip.GzipFile("", "wb", 3, file, mtime=0) as compressed:
            return write(cast("IO[bytes]", compressed), records, compress=False)
    digest, block = xxh3_64(), bytearray()
    for record in _framed(records):
        block += (_encode(record) + "\n").encode(errors="backslashreplace")
        if len(block) > _BLOCK or record["type"] == "end":
            digest.update(block)
            file.write(block)
            block.clear()
    return digest.hexdigest()


def write_archive(archive: Archive, stem: str, records: Iterable[Record]) -> str:
    """Returns the name, which the content decides: no archive ever replaces a different one."""
    with TemporaryFile() as draft:  # the records' snapshot must end before the store is written
        name = f"{stem}-{write(draft, records, compress=True)}{SUFFIX}"
        draft.seek(0)
        archive.write(name, draft)
    return name


class Reader:
    """The records of a seekable file, plain or compressed. It may hold several exports."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._name = file, name
        self._start = file.tell()
        self.size = file.seek(0, io.SEEK_END)
        self._line = 0

    @property
    def place(self) -> str:
        return f"{self._name}, line {self._line}" if self._line else self._name

    def position(self) -> int:
        return self._file.tell()

    def check(self) -> None:
        deque(self, 0)

    def __iter__(self) -> Iterator[Record]:
        """Raises BadInput for a fault at `place`."""
        lines = self._parsed()
        for header in lines:
            _check_header(header)
            for so_far in count():
                if not (record := next(lines, None)):
                    raise BadInput("the file is cut short: its closing line is missing")
                if record["type"] == "end":
                    if record.get("records") != so_far:
                        told = record.get("records")
                        raise BadInput(f"the file should hold {told} records, but holds {so_far}")
                    break
                yield _from_format_1(record) if header["format"] == 1 else record
        if not self._line:
            raise BadInput("the file is empty")

    def _parsed(self) -> Iterator[Record]:
        self._line = 0
        try:
            for number, line in enumerate(self._lines(), 1):
                if line.isspace():
                    if number - self._line > MAX_BLANK_LINES:
                        raise BadInput(f"more than {MAX_BLANK_LINES:,} blank lines follow")
                    continue
                self._line = number
                record = json.loads(line)
                if not isinstance(record, dict) or not isinstance(record.get("type"), str):
                    raise BadInput("this is not a record of an agentmem export")
                yield record
        except json.JSONDecodeError as error:
            cut = "" if error.doc.endswith("\n") else "; the file may be cut short"
            raise BadInput(f"not valid JSON at column {error.pos + 1}: {error.msg}{cut}") from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise BadInput(f"the compressed file is damaged or cut short: {error}") from None
        except BadInput:
            raise
        except MemoryError:
            raise BadInput("what follows does not fit in this machine's memory") from None
        except (ValueError, RecursionError) as error:
            raise BadInput(f"what follows cannot be read: {error}") from None

    def _lines(self) -> Iterator[str]:
        file = self._file
        file.seek(self._start)
        compressed = file.read(2) == b"\x1f\x8b"
        file.seek(self._start)
        if compressed:
            file = cast("IO[bytes]", gzip.GzipFile(fileobj=file, mode="rb"))
        start = file.tell()
        encoding = encoding_of(file.read(4))
        file.seek(start)
        text = io.TextIOWrapper(file, encoding)
        try:
            while line := text.readline(_BLOCK):
                yield line if line.endswith("\n") else _long_line(line, text)
        finally:
            if not text.closed:
                text.detach()  # or it would close the caller's file


def _long_line(start: str, text: IO[str]) -> str:
    """It is read in blocks, since a small compressed file can hold a line of any length."""
    blocks, length = [start], len(start)
    while not blocks[-1].endswith("\n") and (block := text.readline(_BLOCK)):
        if not start.lstrip().startswith("{"):
            raise BadInput("what follows is not a record of an agentmem export")
        if (length := length + len(block)) > MAX_LINE:
            raise BadInput(f"the next line is longer than the limit of {MAX_LINE // 2**20} MiB")
        blocks.append(block)
    return "".join(blocks)


def _framed(records: Iterable[Record]) -> Iterator[Record]:
    yield {"type": "agentmem", "format": FORMAT}
    written = 0
    for record in records:
        yield record
        written += 1
    yield {"type": "end", "records": written}


def _from_format_1(record: Record) -> Record:
    """A process that outlived its session could make a step its own parent."""
    if record["type"] == "step":
        for link in ("parent", "enclosing"):
            with suppress(KeyError, TypeError):  # The record's own check names such a fault.
                if record[link] >= record["number"]:
                    del record[link]
    return record


def _check_header(header: Record) -> None:
    found = header.get("format")
    if header["type"] != "agentmem" or type(found) is not int:
        raise BadInput("this is not the first line of an agentmem export")
    if found > FORMAT:
        raise StoreError(
            f"this export has format {found}, from a newer agentmem; this one reads up to {FORMAT}",
            "upgrade agentmem; nothing was imported",
        )
