"""The records of an export or an archive: their fields, and the way from a row to one and back.

docs/upkeep.md describes the format. A field that is NULL in its row is left out of the record.
"""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import TYPE_CHECKING

from agentmem.exceptions import BadInput
from agentmem.steps import model
from agentmem.steps.payloads import hashes_in
from agentmem.values.json import dump_json

if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.values import Json, Record

_CALL = {
    "kind": str, "command": str, "salt": str,
    "files": dict, "variables": dict, "nested": dict, "parts": dict,
}  # fmt: skip
_LONGEST_SALT = 16


def _is_text(value: Json) -> bool:
    """Text that both databases can hold."""
    if type(value) is not str or "\0" in value:
        return False
    return value.isascii() or value.encode(errors="replace").decode() == value


def _is_json(value: Json, kind: type = object) -> bool:
    with suppress(ValueError, RecursionError):
        return _is_text(value) and isinstance(json.loads(value), kind)
    return False


def _is_call(value: Json) -> bool:
    """A step's request. Any part may be missing, but one that is there must have its type."""
    if not _is_json(value, dict):
        return False
    call = json.loads(value)
    if not all(isinstance(call[part], kind) for part, kind in _CALL.items() if part in call):
        return False
    salt: str = call.get("salt", "")
    return salt.isascii() and len(salt) <= _LONGEST_SALT


def _one_of(*choices: str) -> Callable[[Json], bool]:
    return choices.__contains__


_CHECKS: dict[str, Callable[[Json], bool]] = {
    "text": _is_text,
    "json": _is_json,
    "object": lambda value: _is_json(value, dict),
    "call": _is_call,
    "list": lambda value: _is_json(value, list),
    "count": lambda value: type(value) is int and 0 <= value < 2**53,
    "int": lambda value: type(value) is int and abs(value) < 2**53,
    "time": lambda value: type(value) in (float, int) and 0 <= value < 1e11,
    "status": _one_of(model.RUNNING, model.DONE, model.FAILED, model.WAITING, *model.UNKNOWN),
    "standing": _one_of(model.CURRENT, model.SUPERSEDED, model.ABANDONED),
}


def _default(check: str) -> Json:
    return 0 if check.endswith("=0") else "" if check.endswith("=") else None


class Kind:
    """One type of record.

    A field is spelt `name:check`. With `?` after that it may be NULL, and with `=` or `=0` it is
    empty or 0 when it is missing.
    """

    def __init__(self, name: str, table: str, order: str, fields: str) -> None:
        self.name, self.table, self.order = name, table, order.split()
        self._fields = [
            (field, _CHECKS[check.rstrip("?=0")], check.endswith("?"), _default(check))
            for field, check in (each.split(":") for each in fields.split())
        ]
        self.columns = [field for field, *_ in self._fields]

    def record(self, row: Record) -> Record:
        return {"type": self.name} | {
            f: row[f] for f, _, _, default in self._fields if row[f] != default
        }

    def row(self, record: Record) -> Record:
        row = {}
        for field, is_valid, optional, default in self._fields:
            row[field] = value = record.get(field, default)
            if not (optional if value is None else is_valid(value)):
                raise BadInput(f"this {self.name} has a missing or malformed {field!r}")
        return row


SESSION = Kind(
    "session", "sessions", "id",
    """name:text created:time updated:time last_number:count head:count? done:count floor:count
    lost:count managed:count finished:time? archived:time? summary:text? clock:count=0
    changed:count=0 rewinds:count=0 has_outputs:count=0 job:text? job_call:object? exit_code:int?
    empty_lists:object?""",
)  # fmt: skip
STEP = Kind(
    "step", "steps", "number",
    """number:count name:text status:status standing:standing parent:count? enclosing:count?
    fan:text? started:time ended:time? exit_code:int? why:text? error:text? fingerprint:text?
    host:text? call:call? cut:count masked:json? item:text= tick:count=0 first_tick:count?
    first_done:count? changed:count? renewed:count? outcome:text? earlier:list? key:text?
    item_of:text? conversation:text? refused:list? ignored:list? outputs:object?""",
)  # fmt: skip
PAYLOAD = Kind(
    "payload", "payloads", "", "hash:text base:text? generation:count size:count body:text"
)


def step_record(session: str, row: Record) -> Record:
    record = {"type": STEP.name, "session": session} | STEP.record(row)
    # Whoever reads this is not its runner.
    if row["status"] == model.RUNNING or (row["lease"] and row["status"] == model.STARTED):
        record["status"] = model.INTERRUPTED
    for field in model.PACKED:
        if row[field] is not None:
            form, value = _readable(field, row[field])
            record[field + form] = value
    return record


def step_row(record: Record) -> Record:
    row = STEP.row(record)
    if row["status"] == model.RUNNING:
        row["status"] = model.INTERRUPTED
    for link in ("parent", "enclosing"):
        # In format 1, a process that outlived its session could hang a step from a later one.
        if not row["tick"] and row["enclosing"] and (row[link] or 0) >= row["number"]:
            row[link] = None
    if not max(row["parent"] or 0, row["enclosing"] or 0) < row["number"]:
        raise BadInput(f"step {row['number']} does not come after its parent")
    for field in model.PACKED:
        try:
            row[field] = _stored(field, record)
        except (ValueError, TypeError, AttributeError):
            raise BadInput(f"step {row['number']} has a malformed {field!r}") from None
    return row


def to_base64(content: bytes) -> str:
    return b64encode(content).decode()


def from_base64(text: Json) -> bytes:
    try:
        return b64decode(text, validate=True)
    except (ValueError, TypeError):
        raise BadInput("this is not valid Base64") from None


def from_hex(text: str) -> bytes:
    with suppress(ValueError):
        if len(digest := bytes.fromhex(text)) == 16:
            return digest
    raise BadInput("a payload's hash is 32 hexadecimal digits")


def _readable(field: str, stored: bytes) -> tuple[str, Json]:
    """A field's suffix and value: as plain as it can be and still come back byte for byte."""
    if stored[:1] == b"\0":
        return "_pieces", [digest.hex() for digest in hashes_in(stored)]
    try:
        text = stored.decode()
        if field == "output":
            return "", text
        if dump_json(value := json.loads(text), field) == stored:
            return "", value
    except (ValueError, RecursionError):
        pass
    return "_base64", to_base64(stored)


def _stored(field: str, record: Record) -> bytes | None:
    if field in record:
        value = record[field]
        content: bytes = value.encode() if field == "output" else dump_json(value, field)
    elif f"{field}_base64" in record:
        content = from_base64(record[f"{field}_base64"])
    elif f"{field}_pieces" in record:
        hashes = b"".join(map(from_hex, record[f"{field}_pieces"]))
        if not hashes and field not in ("output", "kept"):
            raise ValueError("JSON cannot be empty")
        return b"\0" + hashes
    else:
        return None
    if content[:1] == b"\0":
        raise ValueError("it would pass for packed")
    return content
