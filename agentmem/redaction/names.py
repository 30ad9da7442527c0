"""Which names hold a secret, and which values look like one."""

from __future__ import annotations

MASK = "[redacted]"

_SECRET_ENDINGS = (
    "password", "passwd", "passphrase", "secret", "token", "credential", "credentials", "cookie",
    "authorization", "apikey", "accesskey", "accountkey", "authkey", "privatekey", "secretkey",
    "signingkey", "encryptionkey", "masterkey", "licensekey", "subscriptionkey", "sshpass",
    "storepass", "keypass", "otp",
)  # fmt: skip
_HINTS = ("pass", "secret", "token", "credential", "cookie", "auth", "key", "pwd", "_pat", "otp")
# Words that leave the meaning of the name before them as it is: DB_PASSWORD_PROD.
_QUALIFIERS = {"prod", "production", "staging", "dev", "old", "new", "value", "base", "b", "json"}
# Cursors and vocabulary (next_page_token, eos_token), and switches (use_password).
_NOT_SECRET_AFTER = {
    "page", "next", "continuation", "pagination", "sync", "bos", "eos", "pad", "unk", "stop",
    "cls", "sep", "mask", "start", "end", "cancel", "cancellation", "max", "per", "first", "second",
    "last", "no", "has", "use", "ask", "is", "show", "with", "allow", "require", "short",
}  # fmt: skip
# Words that mark a key or a token as one that identifies something and unlocks nothing.
_IDENTIFIERS = {
    "public", "pub", "publishable", "site", "host", "gpg", "cache", "sort", "primary", "foreign",
    "partition", "row", "object", "s", "idempotency", "dedup", "routing", "lock", "project",
    "issue", "agentmem", "id", "address", "contract", "name", "arn", "hash", "fingerprint", "url",
    "uri", "file", "path",
}  # fmt: skip
# Words that stand where a value could, in prose, code and switches.
ORDINARY_WORDS = {
    "", "true", "false", "yes", "no", "on", "off", "none", "null", "nil", "undefined", "enabled",
    "disabled", "str", "string", "bytes", "int", "required", "missing", "invalid", "expired",
    "denied", "failed", "empty", "is", "to", "or", "and", "for", "if", "in", "was", "must", "not",
    "with", "flag", "option", "argument", "requires", "instead", "await", "new", "optional", "any",
    "bool", "boolean", "include", "omit", "same-origin", "inherit", "read", "write", "bearer",
    "basic", "the", "a", "an", "value", "unset", "options", "flags",
}  # fmt: skip


def may_name_secret(lowered: str) -> bool:
    """A quick test that lets "KeyError" and "3 passed" through."""
    for harmless in ("keyerror", "passed", "tokens", "author ", "_path"):
        lowered = lowered.replace(harmless, "")
    return any(hint in lowered for hint in _HINTS)


def is_secret_name(name: str) -> bool:
    """Whether a variable, key or flag of this name holds a secret, whatever its value."""
    words = _telling_words(name)
    if not words:
        return False
    if words[-1] in ("pass", "pwd", "pat", "auth"):  # alone: a test result, a folder, a topic
        return len(words) > 1 or name.lower() == "_auth"
    return "".join(words).endswith(_SECRET_ENDINGS)


def holds_secret(name: str, value: str) -> bool:
    """Whether a value that is surely data, and neither prose nor code, is a secret."""
    if is_secret_name(name):
        return value.lower() not in ORDINARY_WORDS and not _is_public_address(value)
    if not is_suspect_name(name) or _is_public_address(value):
        return False
    is_mixed = len(value) >= 8 and value.isalnum() and not value.isalpha() and not value.isdigit()
    return looks_generated(value) or (is_mixed and name.isupper())


def is_suspect_name(name: str) -> bool:
    """Whether it is a name such as STRIPE_KEY or TOKEN_FOR_CI, where the value has to tell."""
    words = _telling_words(name)
    if words == ["auth"]:
        return True
    if len(words) < 2 or not _IDENTIFIERS.isdisjoint(words):
        return False
    return words[-1] in ("key", "keys") or not {"token", "secret", "password"}.isdisjoint(words)


def words_of(name: str) -> list[str]:
    """Splits snake_case, kebab-case and camelCase alike, and drops digits."""
    spaced = (
        " " if not char.isalpha() else " " + char if char.isupper() and before.islower() else char
        for before, char in zip(" " + name, name, strict=False)
    )
    return "".join(spaced).lower().split()


def looks_generated(value: str) -> bool:
    """Whether a part of the value is a jumble of characters that no word or number makes."""
    for run in "".join(char if char.isalnum() else " " for char in value[:400]).split():
        if len(run) < 8 or not run.isascii():
            continue
        pairs = list(zip(run, run[1:], strict=False))  # noqa: RUF007
        digit_edges = sum(a.isdigit() != b.isdigit() for a, b in pairs)
        humps = sum(a.islower() and b.isupper() for a, b in pairs)
        is_jumble = digit_edges or humps * 5 >= len(run) or (len(run) >= 24 and not humps)
        if digit_edges >= 2 or (len(run) >= 16 and is_jumble and not run.isdigit()):
            return True
    return False


def _is_public_address(value: str) -> bool:
    """A plain URL, or the address of a blockchain account or contract."""
    if value.startswith(("https://", "http://", "arn:")):
        return "@" not in value and (value.startswith("arn:") or not looks_generated(value))
    return len(value) == 42 and value.startswith("0x") and value.isalnum()


def _telling_words(name: str) -> list[str]:
    """The name's words without qualifiers, or none if it has nothing to do with secrets."""
    lowered = name.lower()
    for hint in _HINTS:
        if hint in lowered:
            break
    else:
        return []
    words = words_of(name)
    while len(words) > 1 and words[-1] in _QUALIFIERS:
        words.pop()
    return [] if len(words) > 1 and words[-2] in _NOT_SECRET_AFTER else words
