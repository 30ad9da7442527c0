"""How chunks are written down: one after another, each behind a header of ten bytes."""

from __future__ import annotations

import os

from agentmem.redaction.known import environment_secrets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import TypeAlias

    from agentmem.steps.logs.table import Key

    # Its offset among all that the attempt wrote, its stream, and its bytes.
    Chunk: TypeAlias = tuple[int, int, bytes]

STDOUT, STDERR = 1, 2
KEPT = 2**20  # of a log's start, and at least as much of its end
HEADER = 10
_PREFIX = "log-"
_WORTH_COMPRESSING = 1024
_LARGEST_BODY = (HEADER + 1) * 2 * KEPT


def encode(offset: int, stream: int, content: bytes) -> bytes:
    return bytes([stream]) + offset.to_bytes(6) + len(content).to_bytes(3) + content


def decode(encoded: bytes) -> Iterator[Chunk]:
    """The chunks as far as they are sound. A kill or a power cut may have torn the last."""
    at = 0
    while len(header := encoded[at : at + HEADER]) == HEADER and header[0] in (STDOUT, STDERR):
        start, at = at + HEADER, at + HEADER + int.from_bytes(header[7:])
        yield int.from_bytes(header[1:7]), header[0], encoded[start:at]


def pack(encoded: bytes) -> bytes:
    """A row's body. What is compressed does not begin with a stream's number."""
    if environment_secrets():
        runs = joined(decode(encoded))
        encoded = b"".join(encode(at, stream, without_secrets(run)) for at, stream, run in runs)
    if len(encoded) < _WORTH_COMPRESSING:
        return encoded
    import zlib

    return zlib.compress(encoded, 1)


def unpack(body: bytes) -> Iterator[Chunk]:
    import zlib

    try:
        is_plain = body[:1] in (bytes([STDOUT]), bytes([STDERR]))
        return decode(body if is_plain else zlib.decompressobj().decompress(body, _LARGEST_BODY))
    except zlib.error:  # damage then shows as a gap
        return iter(())


def joined(chunks: Iterable[Chunk]) -> list[Chunk]:
    """In order, each byte once, and with neighbours of one stream made one."""
    runs: list[tuple[int, int, bytearray]] = []
    end = 0
    for offset, stream, content in sorted(chunks):
        if new := content[max(end - offset, 0) :]:
            if not runs or offset > end or runs[-1][1] != stream:
                runs.append((max(offset, end), stream, bytearray()))
            runs[-1][2].extend(new)
            end = offset + len(content)
    return [(offset, stream, bytes(content)) for offset, stream, content in runs]


def file_name(key: Key, start: int) -> str:
    """That of the file for an attempt's chunks from the offset `start` on."""
    return _PREFIX + "-".join(map(repr, (*key, start)))


def key_in(file_name: str) -> Key | None:
    """Whose log a file in `local/` holds, if anyone's."""
    try:
        session, number, started, _ = file_name.removeprefix(_PREFIX).split("-")
        return int(session), int(number), float(started)
    except ValueError:
        return None


def without_secrets(content: bytes) -> bytes:
    """Stars out the values of secret variables and of a CI job's masks, so that no offset moves."""
    for secret in map(os.fsencode, environment_secrets()):
        content = content.replace(secret, b"*" * len(secret))
    return content
