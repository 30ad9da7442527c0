"""Users' JSON: parsed, stored and masked within the limits."""

from __future__ import annotations

import json

from agentmem.exceptions import BadInput
from agentmem.redaction import environment_secrets, redact_value
from agentmem.values.checks import check_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.values import Json

MAX_DEPTH = 256
MAX_MASKED = 16 * 2**10

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def parse_json(source: str | bytes, what: str) -> Json:
    check_size(len(source), what)
    try:
        return json.loads(source)
    except RecursionError:
        raise _too_deep(what) from None
    except ValueError as error:
        raise BadInput(f"{what} is not valid JSON: {error}") from None


def dump_json(value: Json, what: str) -> bytes:
    """A value as it is stored. `json.loads` reads it back."""
    try:
        raw = _encode(value).encode(errors="backslashreplace")  # a lone surrogate stays \udXXX
    except RecursionError:
        raise _too_deep(what) from None
    except (TypeError, ValueError) as error:
        raise BadInput(f"{what} is not JSON: {error}") from None
    check_size(len(raw), what)
    if raw.count(b"[") + raw.count(b"{") > MAX_DEPTH:
        level = [value]
        for _ in range(MAX_DEPTH):
            level = [
                child
                for parent in level
                for child in (parent.values() if isinstance(parent, dict) else parent)
                if isinstance(child, dict | list | tuple)
            ]
        if level:
            raise _too_deep(what)
    return raw


def mask_json(raw: bytes) -> str:
    """The JSON that Markdown and prompts get in place of `raw`."""
    if len(raw) > MAX_MASKED:
        return f'"[{len(raw):,} bytes not shown]"'
    return dump_json(redact_value(json.loads(raw)), "the value").decode()


def must_mask_now(raw: bytes) -> bool:
    """False if any later reader can work the mask out, which spares a write most of its time."""
    return len(raw) > MAX_MASKED or any(
        _encode(secret)[1:-1].encode(errors="backslashreplace") in raw
        for secret in environment_secrets()
    )


def _too_deep(what: str) -> BadInput:
    return BadInput(f"{what} is nested deeper than the limit of {MAX_DEPTH} levels")
