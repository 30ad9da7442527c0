"""Dates as search terms: the day of a memory, and the dates that a query mentions."""

import re
import time

MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september",
    "october", "november", "december",
)  # fmt: skip


def date_terms(at: float) -> list[str]:
    return _terms(*time.localtime(at)[:3])


def mentioned_dates(query: str) -> list[str]:
    """The terms of dates such as "8 May 2023", "in June" and "2023-05-08"."""
    found = []
    if "-" in query:
        for year, month, day in re.findall(r"\b(\d{4})-(\d\d)(?:-(\d\d))?", query):
            found += _terms(int(year), int(month), int(day or 0))
    words = ["", *(word.strip(",.?!;:()") for word in query.lower().split()), "", ""]
    for before, word, after, later in zip(words, words[1:], words[2:], words[3:], strict=False):
        if word in MONTHS:
            day, year = (
                _number(before, 1, 31) or _number(after, 1, 31),
                _year(after) or _year(later),
            )
            if day or year or word not in ("may", "march") or before in ("in", "of", "last"):
                found += _terms(year, MONTHS.index(word) + 1, day)
        elif before in ("in", "during") and _year(word):
            found += _terms(_year(word), 0, 0)
    return found


def _terms(year: int, month: int, day: int) -> list[str]:
    parts = ((year, f"{year}"), (month, f"m{month}"), (day, f"m{month}d{day}"))
    return [f"@{term}" for known, term in parts if known]  # no word begins so


def _year(word: str) -> int:
    return _number(word, 1900, 2200)


def _number(word: str, least: int, most: int) -> int:
    digits = word.rstrip("stndrh")  # 1st, 2nd, 3rd, 4th
    return (
        int(digits)
        if len(digits) < 5 and digits.isdecimal() and least <= int(digits) <= most
        else 0
    )
