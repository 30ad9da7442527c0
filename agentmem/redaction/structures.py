"""Secrets that their place gives away, among a command's arguments or in a list or mapping."""

from __future__ import annotations

from agentmem.redaction.names import MASK, holds_secret, is_secret_name, looks_generated

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

# Short flags that carry a secret only for one program.
_SHORT_FLAGS = {"sshpass": "-p", "login": "-p", "redis-cli": "-a"}
_MYSQL = {"mysql", "mysqldump", "mysqladmin", "mariadb"}
_PROGRAMS = {"curl", "set", *_SHORT_FLAGS, *_MYSQL}


def mask_arguments(argv: Sequence[str]) -> list[str]:
    """The words with MASK for each secret that a flag or a name introduces."""
    words: list[str] = []
    programs: set[str] = set()
    for previous, word in zip(["", *argv], argv, strict=False):
        words.append(_mask_argument(word, previous, programs))
        programs |= _PROGRAMS & {word.rpartition("/")[2]}
    return words


def mask_words(words: Sequence[str]) -> list[str]:
    """The same for a list that may be arguments, a name with its value, or just names."""
    masked = mask_arguments(words)
    for index, (name, value) in enumerate(zip(words, words[1:], strict=False), 1):  # noqa: RUF007
        if value.startswith("-") and name.startswith("-") and len(value) <= 2:
            masked[index] = value  # add_argument("--token", "-t")
        elif _is_secret_pair(name, value) and (len(words) == 2 or looks_generated(value)):
            masked[index] = MASK
    return masked


def mask_items(items: Sequence[object]) -> Sequence[object]:
    words = [item for item in items if isinstance(item, str)]
    return mask_words(words) if len(words) == len(items) else items


def mask_members(members: Mapping[object, object]) -> dict[object, object]:
    masked = dict(members)
    label = ""
    for key, value in members.items():
        name = str(key)
        if name.lower() in ("name", "key") and isinstance(value, str):
            label = value
        elif _is_secret_member(name, value):
            masked[key] = MASK
    for key in ("value", "Value"):  # {"name": "DB_PASSWORD", "value": …}
        if label and key in members and _is_secret_member(label, members[key]):
            masked[key] = MASK
    return masked


def _is_secret_member(name: str, value: object) -> bool:
    if isinstance(value, str):
        return holds_secret(name, value)
    return value is not None and not isinstance(value, bool) and is_secret_name(name)


def _mask_argument(word: str, previous: str, programs: set[str]) -> str:
    if previous.startswith("-") and _is_name(previous) and not word.startswith("--"):
        if holds_secret(previous, word) or previous in map(_SHORT_FLAGS.get, programs):
            return MASK
        is_login = previous.endswith("user") or (previous[1:2] != "-" and previous[-1] in "uU")
        if "curl" in programs and is_login and ":" in word:
            return f"{word.partition(':')[0]}:{MASK}"
    if "curl" in programs and word.startswith(("-u", "--user=")) and ":" in word:
        return f"{word.partition(':')[0]}:{MASK}"
    if word.startswith("-p") and word[2:] and programs & _MYSQL:
        return "-p" + MASK
    name, _, value = word.partition("=")
    if _is_name(name) and holds_secret(name, value):
        # A script for `sh -c` may begin like this too; hiding all of it is the safe mistake.
        return f"{name}={MASK}"
    if "set" in programs and "_" in previous and _is_name(previous):
        return MASK if holds_secret(previous, word) else word  # aws configure set NAME VALUE
    return word


def _is_secret_pair(name: str, value: str) -> bool:
    return _is_name(name) and holds_secret(name, value) and not _reads_as_words(value)


def _is_name(word: str) -> bool:
    return len(word) <= 100 and word.replace("-", "_").replace(".", "_").isidentifier()


def _reads_as_words(value: str) -> bool:
    """Whether it may be the next name in a list, or a label: ("password", "New password")."""
    if looks_generated(value):
        return False
    words = value.replace("_", " ").replace("-", " ").replace(".", " ").rstrip(": ").split()
    is_plain = all(word.isalpha() and len(word) < 16 for word in words)
    return is_plain or len(value) < 6 or " " in value or is_secret_name(value)
