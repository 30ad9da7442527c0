"""Times as people type them, and the dates that a query mentions as terms."""

from __future__ import annotations

import re
import time
from datetime import UTC, date, datetime, timedelta

from agentmem.exceptions import BadInput
from agentmem.values.times import parse_duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeAlias

    When: TypeAlias = str | float | date

MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september",
    "october", "november", "december",
)  # fmt: skip
_DAYS_AGO = {"today": 0, "yesterday": 1}
_DAY_FORMATS = ("%Y %m %d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")
_MONTH_FORMATS = ("%Y %m", "%B %Y", "%b %Y")
_CLOCK = r"(?i),? (?:at )?(\d\d?):(\d\d)(?::(\d\d))? ?([ap]m)?$"
_LAST_YEAR = 9000


def period(when: When, what: str) -> tuple[float, float]:
    """The first and last moment of the year, month, day or instant that `when` names."""
    try:
        if isinstance(when, int | float):
            start, end = datetime.fromtimestamp(when, UTC), None
        else:
            start, end = _read(str(when).strip())
        if not 1000 <= start.year <= _LAST_YEAR:
            raise ValueError
        return start.timestamp(), end.timestamp() - 0.001 if end else start.timestamp()
    except (ValueError, OverflowError, OSError):
        raise BadInput(
            f"{what} takes a time such as 2025-03-31, '2025-03-31 14:00', '31 March 2025', "
            f"yesterday or 7d (ago), not {when!r}"
        ) from None


def _read(text: str) -> tuple[datetime, datetime | None]:
    """A start, and for more than an instant its end. Without a zone, the time is local."""
    lowered = text.lower()
    if lowered == "now":
        return datetime.now(), None
    if lowered in _DAYS_AGO:
        text = str(date.today() - timedelta(_DAYS_AGO[lowered]))
    try:
        start = datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
        return start, start + timedelta(1) if len(text) <= len("2025-03-31") else None
    except ValueError:
        pass
    if re.fullmatch(r"\d{9,10}(\.\d+)?", text):
        return datetime.fromtimestamp(float(text), UTC), None
    if ago := re.fullmatch(
        r"([\d.]+) ?([smhdw])(?:(?:ec|econd|in|inute|our|ay|eek)s?)?( ago)?", lowered
    ):
        return datetime.fromtimestamp(time.time() - parse_duration(ago[1] + ago[2], ""), UTC), None
    if clock := re.search(_CLOCK, lowered):
        hour = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
        day = _read(text[: clock.start()])[0]
        return day.replace(hour=hour, minute=int(clock[2]), second=int(clock[3] or 0)), None
    words = " ".join(re.sub(r"(?<=\d)(st|nd|rd|th)\b|[-/.,年月日년월일]", " ", lowered).split())
    for layout in (*_DAY_FORMATS, *_MONTH_FORMATS, "%Y"):
        try:
            start = datetime.strptime(words, layout)
        except ValueError:
            continue
        if layout in _DAY_FORMATS:
            return start, start + timedelta(1)
        if layout in _MONTH_FORMATS:
            return start, (start + timedelta(31)).replace(day=1)
        return start, start.replace(year=start.year + 1)
    raise ValueError(text)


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
