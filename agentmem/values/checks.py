"""The limits on what users give, and the checks that hold to them."""

from agentmem.exceptions import BadInput
from agentmem.values.text import is_control

MAX_BYTES = 128 * 2**20
MAX_NAME = 1000


def check_name(name: str, what: str) -> str:
    """The one spelling under which a step, session or key is stored."""
    if not isinstance(name, str):
        raise BadInput(f"the {what} must be text, not {type(name).__name__}")
    name = name.strip()
    if not name:
        raise BadInput(f"the {what} is empty")
    if not name.isascii():
        from unicodedata import normalize

        name = normalize("NFC", name)  # macOS spells Korean file names in separate jamo
    if len(name.encode(errors="replace")) > MAX_NAME:  # two fit a PostgreSQL index entry
        raise BadInput(f"the {what} is longer than {MAX_NAME:,} bytes")
    if not name.isprintable() and any(map(is_control, name)):
        raise BadInput(f"the {what} {name!r} holds a control character or is not UTF-8")
    return name


def check_size(size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise BadInput(f"{what} is larger than the limit of {MAX_BYTES // 2**20} MiB")


def row_limit(limit: int | None) -> int:
    """For SQL's LIMIT. None and 0 mean all."""
    if limit and limit < 0:
        raise BadInput("--limit cannot be negative")
    return min(limit or 2**62, 2**62)
