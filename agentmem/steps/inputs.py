"""What a caller gives with a step: its fields, and the files that it is made from."""

from __future__ import annotations

import os

from agentmem.exceptions import BadInput
from agentmem.values import ABSENT
from agentmem.values.json import dump_json, mask_json, must_mask_now
from agentmem.values.text import prose, typed_prose

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import TypeAlias

    from agentmem.values import Json, Notify, Record

    Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
    Names: TypeAlias = str | Iterable[str]


def given_fields(
    notify: Notify | None = None,
    *,
    why: str | None = None,
    input: Json = ABSENT,
    data: Json = ABSENT,
) -> Record:
    """The columns for what a caller says about a step. What is not given is left out."""
    fields: Record = {}
    if why is not None:
        if len(why) > 100_000:
            raise BadInput("--why is longer than 100,000 characters; --data holds more")
        fields["why"] = typed_prose(why, "--why", notify) if notify else prose(why)
    if input is not ABSENT:
        fields["input"] = dump_json(input, "--input")
    if data is not ABSENT:
        fields["data"] = dump_json(data, "--data")
        fields["masked"] = mask_json(fields["data"]) if must_mask_now(fields["data"]) else None
    return fields


def as_list(given: Paths) -> list[str]:
    """One path or name, or several."""
    return [os.fspath(one) for one in ([given] if isinstance(given, str | os.PathLike) else given)]
