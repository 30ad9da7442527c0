"""Describes one byte string as runs copied from another, plus what is new.

A delta is a series of (new length, copy start, copy length) headers, each followed by its new
bytes. The searching is done by `bytes.find` and slice comparison, so Python runs once an edit
and never once a byte.
"""

from __future__ import annotations

from io import BytesIO
from struct import Struct

_HEADER = Struct("<III")
_ANCHOR = 32  # a shorter match is not worth a header
_EFFORT = 200  # how many times over the base may be searched


def diff(base: bytes, target: bytes) -> bytes:
    parts = []
    tail = _shared(base, len(base), target, len(target), -min(len(base), len(target)))
    end = len(target) - tail
    written = probe = expected = 0
    effort = _EFFORT * len(base)
    while probe + _ANCHOR <= end and effort > 0:
        anchor = target[probe : probe + _ANCHOR]
        found = base.find(anchor, expected)
        if found < 0:
            found = base.find(anchor, 0, expected + _ANCHOR)
        effort -= found - expected if found >= expected else len(base)
        if found < 0:
            probe += _ANCHOR + (probe - written) // 4  # stride out across a long insertion
            continue
        before = _shared(base, found, target, probe, -min(found, probe - written))
        after = _shared(base, found, target, probe, min(len(base) - found, end - probe))
        new = target[written : probe - before]
        parts += [_HEADER.pack(len(new), found - before, before + after), new]
        written = probe = probe + after
        expected = found + after
    parts += [_HEADER.pack(end - written, len(base) - tail, tail), target[written:end]]
    return b"".join(parts)


def patch(base: bytes, delta: bytes, most: int) -> bytes:
    """Raises ValueError if the delta is malformed, or would give over `most` bytes."""
    source, given = memoryview(base), memoryview(delta)
    result = BytesIO()
    at = 0
    while at < len(delta):
        if at + _HEADER.size > len(delta):
            raise ValueError("the delta is cut short")
        new, start, length = _HEADER.unpack_from(delta, at)
        at += _HEADER.size + new
        most -= new + length
        if most < 0 or (not new and not length and at < len(delta)):
            raise ValueError("the delta is malformed")
        result.write(given[at - new : at])
        result.write(source[start : start + length])
    return result.getvalue()


def _shared(a: bytes, at_a: int, b: bytes, at_b: int, most: int) -> int:
    """How many bytes agree from these two places on; with a negative `most`, backwards."""
    agreed, stride = 0, 64
    while stride := min(stride, abs(most) - agreed):
        offset = agreed if most > 0 else -agreed - stride
        if a.startswith(b[at_b + offset : at_b + offset + stride], at_a + offset):
            agreed += stride
            stride *= 2
        else:
            most = (agreed + stride - 1) * (1 if most > 0 else -1)
            stride //= 2
    return agreed
