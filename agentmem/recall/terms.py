"""Text as the terms by which it is indexed and searched, in any script."""

from __future__ import annotations

from functools import lru_cache
from itertools import groupby

from agentmem.recall.english import STOP_WORDS, stem
from agentmem.values.text import without_colours

MAX_TERM = 64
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


def telling_terms(text: str) -> list[str]:
    """The distinct terms that are not stop words."""
    return list(dict.fromkeys(stem(word) for word in _words(text) if word not in STOP_WORDS))


def is_unspaced(char: str) -> bool:
    return char >= "\u0e00" and any(first <= char <= last for first, last in _UNSPACED)


def _words(text: str) -> list[str]:
    text = without_colours(text)
    if not text.isascii():
        from unicodedata import normalize

        text = normalize("NFKC", text).replace("’", "'")
    words = []
    for chunk in text.casefold().translate(_SPELLING).split():
        words += [chunk] if chunk.isascii() and chunk.isalnum() else _split(chunk)
    return [word[:MAX_TERM] for word in words]


@lru_cache(2**12)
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
