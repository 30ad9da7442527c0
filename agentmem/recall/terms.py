"""Text as the terms by which it is indexed and searched, in any script."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import groupby

from agentmem.recall.date_terms import date_terms
from agentmem.recall.english import STOP_WORDS, is_vague, stem
from agentmem.values.text import without_colours

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

MAX_TERM = 64
_END_OF_FIRST_LINE = " | "  # no term is spelt so
# The parts of getHTTPResponse2, and of URLs or IDs, whose last letter is only a plural.
_PART = r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+"
_VERSION = r"(?<![0-9])[0-9]++(?:\.[0-9]++)+"  # 2.9.10 says more than its three numbers
# Scripts that put no spaces between words, or (Korean) glue particles to them.
_UNSPACED = (
    ("\u0e00", "\u0eff"),  # Thai, Lao
    ("\u1000", "\u109f"),  # Burmese
    ("\u1780", "\u17ff"),  # Khmer
    ("\u3005", "\u30ff"),  # kana
    ("\u3400", "\u9fff"),  # Han
    ("\uac00", "\ud7af"),  # Hangul
    ("\U00020000", "\U000323af"),  # rare Han
)


def terms(text: str) -> list[str]:
    return [stem(word) for word in _words(text)]


def index_terms(text: str, key: str | None, tags: Iterable[str], at: float) -> str:
    """What the index holds for a text: the terms of its first line and labels, then the rest."""
    first_line, _, rest = text.partition("\n")
    # A key names its subject, unless it is a serial number.
    name = "" if key is None or any(map(str.isdigit, key)) else key
    first = " ".join(terms(" ".join([first_line, name, *tags])) + date_terms(at))
    later = " ".join(terms(rest))
    return f"{first}{_END_OF_FIRST_LINE}{later}" if later else first


def first_line_and_rest(indexed: str) -> tuple[list[str], list[str]]:
    first, _, rest = indexed.partition(_END_OF_FIRST_LINE)
    return first.split(), rest.split()


def telling_terms(text: str) -> list[str]:
    """The distinct terms that are not stop words."""
    return list(dict.fromkeys(stem(word) for word in _words(text) if word not in STOP_WORDS))


def subjects(text: str) -> list[str]:
    """The distinct terms that say what a text is about."""
    found = [term for term in telling_terms(text) if not is_vague(term)]
    return [term for term in found if len(term) > 1] or [t for t in found if is_unspaced(t)]


def is_unspaced(char: str) -> bool:
    return char >= "\u0e00" and any(first <= char <= last for first, last in _UNSPACED)


def _words(text: str) -> list[str]:
    text = without_colours(text)
    if not text.isascii():
        from unicodedata import normalize

        text = normalize("NFKC", text).replace("’", "'")
    words = []
    for chunk in text.translate(_SPELLING).split():
        if chunk.isascii() and chunk.isalpha() and (chunk.islower() or chunk.istitle()):
            words.append(chunk.lower())
        else:
            words += _with_parts(chunk)
    if "." in text and any(map(str.isdigit, words)):
        words += [version.replace(".", "#") for version in re.findall(_VERSION, text)]
    return [word[:MAX_TERM] for word in words]


@lru_cache(2**12)
def _with_parts(chunk: str) -> list[str]:
    """The words of a chunk, and then the parts of any identifier among them."""
    words = _split(chunk.casefold().translate(_SPELLING))
    if len(chunk) > MAX_TERM or chunk.isdigit() or (chunk.isalpha() and chunk.isupper()):
        return words
    name = chunk.partition("'")[0]
    if not name.isascii() and not any(map(is_unspaced, name)):  # a word of another alphabet
        return words
    parts = [part.lower() for part in re.findall(_PART, name)]
    # A hash or a random id falls into many crumbs, and none of them means anything.
    crumbs = [part for part in parts if len(part) < 3]
    if len(crumbs) > 2 and 2 * len(crumbs) > len(parts):
        return words
    return words + [part for part in parts if len(part) > 1 and part not in words]


def _split(chunk: str) -> list[str]:
    """The words in a run of letters, digits and the three marks that can belong to a word."""
    words = []
    for unspaced, chars in groupby(chunk, is_unspaced):
        run = "".join(chars)
        if unspaced:  # any word in it is among its characters and pairs, or made of them
            words += [*run, *map(str.__add__, run, run[1:])]
            continue
        run = run.removesuffix("'s").removesuffix("'ll").removesuffix("'d")
        if run[1:2] == "'" and len(run) > 4:  # l'école, O'Brien
            run = run[2:]
        run = run.replace("'", "")
        name = run.rstrip("+#0123456789")
        if name.isalpha() and run[len(name) :].startswith(("++", "#")) and len(name) == 1:
            words.append(run.rstrip("0123456789"))  # C++, C# and C are three languages
        else:
            words += run.replace("+", " ").replace("#", " ").split()
    return words


class _Spelling(dict[int, str]):
    """A table for `str.translate` that drops accents and punctuation, filled as it is used."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        if char.isascii():
            spelt = char if char.isalnum() or char in "+#'" else " "
        else:
            from unicodedata import category, normalize

            if "\u0300" <= char <= "\u036f" or "\ufe00" <= char <= "\ufe0f" or char == "\xad":
                spelt = ""
            elif category(char) == "So":  # an emoji is a word
                spelt = f" {char} "
            elif category(char)[0] not in "LMN":
                spelt = " "
            else:
                is_european = char < "\u0400" or "\u1e00" <= char <= "\u1fff"
                spelt = normalize("NFD", char)[0] if is_european else char
        self[code] = spelt
        return spelt


_SPELLING = _Spelling()
