"""Adds to and removes from JSON text, leaving every other character as its author wrote it."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

Place = Sequence[str | int]  # keys and indexes, from the top down

_BETWEEN = re.compile(r"[\s,:]*")
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"|//[^\n]*|/\*.*?\*/', re.DOTALL)
_read = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    key: str | int
    start: int
    value: int
    end: int


def without_comments(text: str) -> str:
    """The text with blanks in place of its comments, so that all else keeps its position."""
    return _STRING_OR_COMMENT.sub(
        lambda found: found[0] if found[0][0] == '"' else re.sub(".", " ", found[0]), text
    )


def add(text: str, place: Place, value: Any) -> str:
    """`text` with `value` at `place`: a key that is new, or the index after a list's last."""
    *above, key = place
    opening, members = _container(text, above)
    indented = re.search(r"\n([ \t]+)", text)
    step = indented[1] if indented else "  "
    margin = "\n" + step * len(above)
    member = json.dumps(value, indent=step, ensure_ascii=False)
    if isinstance(key, str):
        member = f"{json.dumps(key)}: {member}"
    lines = f"\n{member}".replace("\n", margin + step)
    if members:
        return f"{text[: members[-1].end]},{lines}{text[members[-1].end :]}"
    return text[: opening + 1] + lines + margin + text[opening + 1 :].lstrip()


def replace(text: str, place: Place, value: Any) -> str:
    _, members = _container(text, place[:-1])
    member = members[_index(members, place[-1])]
    return text[: member.value] + json.dumps(value, ensure_ascii=False) + text[member.end :]


def remove(text: str, place: Place) -> str:
    opening, members = _container(text, place[:-1])
    at = _index(members, place[-1])
    if at:
        return _cut(text, members[at - 1].end, members[at].start, members[at].end)
    if members[1:]:
        return text[: members[0].start] + text[members[1].start :]
    return text[: opening + 1] + text[members[0].end :].lstrip()


def _cut(text: str, gap: int, start: int, end: int) -> str:
    """Cuts out a member and the gap before it, of which any comment stays."""
    between = text[gap:start]
    if "/" not in between:
        return text[:gap] + text[end:]
    comma = without_comments(between).index(",")
    return text[:gap] + between[:comma] + between[comma + 1 :] + text[end:]


def _container(text: str, place: Place) -> tuple[int, list[_Member]]:
    """Where the object or list at `place` opens, and its members. The text is valid JSON."""
    text = without_comments(text)
    opening = _skip(text, 0)
    for key in place:
        members = _members(text, opening)
        opening = members[_index(members, key)].value
    return opening, _members(text, opening)


def _members(text: str, opening: int) -> list[_Member]:
    members: list[_Member] = []
    end = opening + 1
    while text[start := _skip(text, end)] not in "]}":
        key, end = _read(text, start) if text[opening] == "{" else (len(members), start)
        _, end = _read(text, value := _skip(text, end))
        members.append(_Member(key, start, value, end))
    return members


def _index(members: list[_Member], key: str | int) -> int:
    return max(at for at, member in enumerate(members) if member.key == key)  # the last one counts


def _skip(text: str, at: int) -> int:
    between = _BETWEEN.match(text, at)
    assert between
    return between.end()
