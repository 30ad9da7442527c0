"""Removes secrets from text, parsed JSON and command lines.

Every command passes a few strings through here, and compiling a pattern costs more than all the
rest. So a module of patterns is loaded only for text that it could match, and each pattern waits
behind a substring that a match must contain.
"""

from __future__ import annotations

from agentmem.redaction.known import environment_secrets
from agentmem.redaction.names import MASK, is_secret_name, may_name_secret

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

__all__ = [
    "MASK",
    "environment_secrets",
    "is_secret_name",
    "redact",
    "redact_command",
    "redact_evident",
    "redact_key_blocks",
    "redact_value",
    "whole_lines",
]

_SHORTEST_TOKEN = 16
_WITHOUT_JOINERS = str.maketrans("", "", "-_./")
# Text that can give a secret away without naming one.
_OTHER_HINTS = (
    "://", "bearer ", "curl", "mysql", "mariadb", "login", "redis-cli", "identified ", "add-mask",
    "비밀번호", "密码", "パスワード",
)  # fmt: skip


def redact(text: str) -> str:
    """The text with each secret replaced by MASK."""
    text = redact_evident(text)
    if text.isascii() and text.translate(_WITHOUT_JOINERS).isalnum():
        return text  # a lone name, such as rotate-key, has nothing around it
    lowered = text.lower()
    if may_name_secret(lowered) or any(hint in lowered for hint in _OTHER_HINTS):
        from agentmem.redaction.context import mask_by_context

        text = mask_by_context(text, lowered)
    return text


def redact_evident(text: str) -> str:
    """Masks only what its value or its form gives away, whatever stands around it."""
    text = redact_key_blocks(text)
    for secret in environment_secrets():
        text = text.replace(secret, MASK)
    if any(len(word) >= _SHORTEST_TOKEN for word in text.split()):
        from agentmem.redaction.tokens import mask_tokens

        text = mask_tokens(text)
    return text


def redact_key_blocks(text: str) -> str:
    """Masks private keys alone. They span lines, so do this before cutting a text up."""
    if "PRIVATE KEY" not in text:
        return text
    from agentmem.redaction.tokens import mask_key_blocks

    return mask_key_blocks(text)


def redact_value(value: object) -> object:
    """A masked copy of a parsed JSON value."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, dict | list | tuple) and value:
        from agentmem.redaction.structures import mask_items, mask_members

        if isinstance(value, dict):
            members = mask_members(value).items()
            return {redact_value(key): redact_value(item) for key, item in members}
        return [redact_value(item) for item in mask_items(value)]
    return value


def redact_command(argv: Sequence[str]) -> str:
    """A masked, shell-quoted command line."""
    from shlex import join

    from agentmem.redaction.structures import mask_arguments

    return join(map(redact, mask_arguments(argv)))


def whole_lines(tail: str) -> str:
    """The end of a text without its broken start, where half a secret would go unrecognised."""
    rest = tail.partition("\n")[2]
    if rest.strip():
        return rest
    # Of one long line, enough goes to hold a secret with its name, and then the broken word.
    margin = max([500, *map(len, environment_secrets())])
    return "".join(redact(tail)[margin:].split(maxsplit=1)[1:])
