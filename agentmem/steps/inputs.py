"""What a step was made from, and how that differs from what it is asked with now."""

from __future__ import annotations

import json
import os

from agentmem.exceptions import BadInput
from agentmem.values import ABSENT
from agentmem.values.json import dump_json, mask_json, must_mask_now
from agentmem.values.text import prose

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import TypeAlias

    from agentmem.values import Json, Record

    Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def given_fields(*, why: str | None = None, input: Json = ABSENT, data: Json = ABSENT) -> Record:
    """The columns for what a caller says about a step. What is not given is left out."""
    fields: Record = {}
    if why is not None:
        if len(why) > 100_000:
            raise BadInput("--why is longer than 100,000 characters; --data holds more")
        fields["why"] = prose(why)
    if input is not ABSENT:
        fields["input"] = dump_json(input, "--input")
    if data is not ABSENT:
        fields["data"] = dump_json(data, "--data")
        fields["masked"] = mask_json(fields["data"]) if must_mask_now(fields["data"]) else None
    return fields


def path_list(paths: Paths) -> list[str]:
    return [os.fspath(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def hash_files(paths: Paths) -> dict[str, str]:
    return {path: _hash_path(path) for path in path_list(paths)}


def changed_files(recorded: dict[str, str], now: dict[str, str]) -> list[str]:
    """The files that the step was not made from. One that only moved still counts as the same."""
    return [
        path
        for path, digest in now.items()
        if (recorded[path] != digest if path in recorded else digest not in recorded.values())
    ]


def canonical(value: Json) -> str:
    """One spelling for equal JSON, which tells `1` from `true` as `==` would not."""
    return json.dumps(value, sort_keys=True)


def hash_arguments(arguments: bytes, salt: str) -> str:
    """Arguments may hold secrets, so they are compared by a one-way hash and never stored."""
    from hashlib import blake2b

    return blake2b(arguments, digest_size=16, salt=salt.encode()).hexdigest()


def _hash_path(path: str) -> str:
    from xxhash import xxh3_128

    digest = xxh3_128()
    try:
        if os.path.isdir(path):
            for name in sorted(set(os.listdir(path)) - {".agentmem", ".git"}):
                digest.update(os.fsencode(f"{name}/{_hash_path(os.path.join(path, name))}"))
        elif os.path.exists(path) and not os.path.isfile(path):
            raise BadInput(f"--input-file {path} is a pipe or device; reading would use it up")
        else:
            with open(path, "rb") as file:
                while block := file.read(2**20):
                    digest.update(block)
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot read --input-file {path}: {error.args[-1]}") from None
    return digest.hexdigest()
