"""Reading what a command is given: stdin, files and JSON options."""

from __future__ import annotations

import codecs
import os
import sys

from agentmem.exceptions import BadInput
from agentmem.values import ABSENT
from agentmem.values.checks import MAX_BYTES, check_size
from agentmem.values.json import parse_json
from agentmem.values.text import decode, encoding_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from agentmem.values import Json, Progress

_CHUNK = 2**20


def read_bytes(path: str, what: str) -> bytes:
    """A file, or with `-` stdin."""
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            check_size(os.fstat(file.fileno()).st_size, what)
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path} for {what}: {error.strerror}") from None
    check_size(len(content), what)
    return content


def text_or_stdin(text: str | None, what: str) -> str:
    """`text`, unless it is missing or `-`. Text that is not Unicode is refused."""
    given = text_or_bytes(text, what)
    try:
        return decode(given) if isinstance(given, bytes) else given.encode().decode()
    except UnicodeError:
        raise BadInput(f"{what} is not UTF-8; convert it first, for example with iconv") from None


def text_or_bytes(text: str | None, what: str) -> str | bytes:
    """`text`, or if it is missing or `-`, whatever bytes stdin holds."""
    if text is None and sys.stdin.isatty():
        raise BadInput(f"give {what} as an argument or on stdin")
    return read_bytes("-", what) if text is None or text == "-" else text


def json_option(given: str | None, flag: str) -> Json:
    """JSON given inline, as `@file` or as `-`; ABSENT if the option is not."""
    if given is None:
        return ABSENT
    if given == "-" or given.startswith("@"):
        return parse_json(read_bytes(given.removeprefix("@"), flag), flag)
    return parse_json(given.removeprefix("\ufeff"), flag)


def arriving_lines(progress: Progress | None = None) -> Iterator[list[str]]:
    """The lines of stdin, in the groups in which they arrive."""
    decoder = None
    unfinished: list[str] = []
    size = read = 0
    while chunk := os.read(0, _CHUNK):
        if progress and (read := read + len(chunk)) > _CHUNK:
            progress(read, os.fstat(0).st_size or None)
        if not decoder:
            decoder = codecs.getincrementaldecoder(encoding_of(chunk))("surrogateescape")
        *lines, rest = (
            _decoded(decoder, chunk).replace("\r\n", "\n").replace("\r", "\n").split("\n")
        )
        if lines:
            lines[0] = "".join(unfinished) + lines[0]
            unfinished, size = [], 0
            yield lines
        unfinished.append(rest)
        check_size(size := size + len(rest), "a line of stdin")
    if decoder and (last := "".join(unfinished) + _decoded(decoder, b"")):
        yield [last]


def _decoded(decoder: codecs.IncrementalDecoder, chunk: bytes) -> str:
    try:
        return decoder.decode(chunk, final=not chunk)
    except UnicodeError as error:
        raise BadInput(f"stdin is not text: {error}") from None
