"""Masks what points to a person, for the file that git sees."""

from __future__ import annotations

import re

# `git@host` is a remote, and `icon@2x.png` is a file.
EMAIL = (
    r"(?<![\w.+-])(?!git@)[\w.+-]{1,64}@(?!\dx\.)(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,24}(?![\w-]|\.\w)"
)
_CARD = r"(?<![\w.-])[2-6]\d{3}(?:[ -]?\d){9,15}(?![\w-]|\.\d)"
_HOME = r"(?<![\w.~-])(?:/mnt/c|/c|/var)?/(?:home|Users)/[\w.@$-]+"
_WINDOWS_HOME = r"\b[A-Za-z]:\\+Users\\+(?:[\w.-]+(?: [\w.-]+){1,2}(?=\\)|[\w.@$-]+)"


def mask_personal(text: str) -> str:
    """`text` without e-mail addresses, card numbers, and the names of home folders."""
    if "@" in text:
        text = re.sub(EMAIL, "[e-mail]", text)
    if "/home/" in text or "/Users/" in text:
        text = re.sub(_HOME, "~", text)
    if "\\Users\\" in text:
        text = re.sub(_WINDOWS_HOME, "~", text)
    if sum(map(text.count, "0123456789")) >= 13:
        text = re.sub(_CARD, _masked_card, text)
    return text


def _masked_card(match: re.Match[str]) -> str:
    """An expiry date or the like may follow the number, so each shorter reading is tried too."""
    number = match[0]
    while len(digits := [int(char) for char in number if char.isdigit()]) >= 13:
        doubled = sum(sum(divmod(2 * digit, 10)) for digit in digits[-2::-2])
        if (sum(digits[::-2]) + doubled) % 10 == 0:  # Luhn's check
            return "[card]" + match[0][len(number) :]
        number = number.rpartition(" ")[0]
    return match[0]
