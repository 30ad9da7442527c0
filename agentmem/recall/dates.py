"""Times as people type them."""

from __future__ import annotations

import re
import time
from datetime import UTC, date, datetime, timedelta

from agentmem.exceptions import BadInput
from agentmem.values.text import one_line
from agentmem.values.times import parse_duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeAlias

    When: TypeAlias = str | float | date | timedelta

_DAYS_AGO = {"today": 0, "yesterday": 1, "tomorrow": -1}
_DAY_FORMATS = ("%Y %m %d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")
_MONTH_FORMATS = ("%Y %m", "%B %Y", "%b %Y")
_CLOCK = r"(?i),? (?:at )?(\d\d?):(\d\d)(?::(\d\d))? ?([ap]m)?$"
_SPAN = r"([\d.]+) ?(s|sec|second|m|min|minute|h|hour|d|day|w|week|mo|month|y|year)s?"
_DAYS_IN = {"mo": 30, "month": 30, "y": 365, "year": 365}
_LAST_YEAR = 9000
_LONGEST = 100  # characters


def period(when: When, what: str) -> tuple[float, float]:
    """The first and last moment of the year, month, day or instant that `when` names."""
    try:
        if isinstance(when, timedelta):
            start, end = datetime.now(UTC) - when, None
        elif isinstance(when, int | float) and not isinstance(when, bool):
            start, end = datetime.fromtimestamp(when, UTC), None
        elif len(text := " ".join(str(when).split())) <= _LONGEST:
            start, end = _read(text)
        else:
            raise ValueError
        if not 1000 <= start.year <= _LAST_YEAR:
            raise ValueError
        return start.timestamp(), end.timestamp() - 0.001 if end else start.timestamp()
    except (ValueError, OverflowError, OSError):
        raise BadInput(
            f"{what} takes a time such as 2025-03-31, '2025-03-31 14:00', '31 March 2025', "
            f"yesterday or 7d (ago), not {_quoted(when)}"
        ) from None


def expiry(when: When) -> float:
    """The moment after a duration from now, or at the end of a day, month or year."""
    now = time.time()
    try:
        seconds = _duration(when)
        moment = period(when, "")[1] if seconds is None else now + parse_duration(seconds, "")
    except ValueError:  # which BadInput is too
        raise BadInput(
            "--expires takes a duration such as 12h or 30d, or a time such as tomorrow or "
            f"2030-03-31, not {_quoted(when)}"
        ) from None
    if moment <= now:
        raise BadInput(f"--expires {one_line(str(when), _LONGEST)} is not in the future")
    return moment


def _duration(when: When) -> str | float | None:
    if isinstance(when, timedelta):
        return when.total_seconds()
    if isinstance(when, int | float):
        return when if when < 10**9 else None  # a larger number is a time in Unix seconds
    text = " ".join(str(when).lower().split())[: _LONGEST + 1]
    if span := re.fullmatch(f"(?:in |[+])?{_SPAN}", text):
        return _seconds(span[1], span[2])
    is_seconds = re.fullmatch(r"(?!20\d\d$)\d{1,7}", text)  # but 2030 is a year
    return text if is_seconds else None


def _seconds(number: str, unit: str) -> float:
    if unit in _DAYS_IN:
        return parse_duration(f"{number}d", "") * _DAYS_IN[unit]
    return parse_duration(number + unit[0], "")


def _quoted(when: When) -> str:
    if isinstance(when, int) and abs(when) > 10**_LONGEST:  # too long for Python to print
        return "so large a number"
    return repr(one_line(when, _LONGEST) if isinstance(when, str) else when)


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
    if ago := re.fullmatch(f"{_SPAN}( ago)?", lowered):
        return datetime.fromtimestamp(time.time() - _seconds(ago[1], ago[2]), UTC), None
    if clock := re.search(_CLOCK, lowered):
        hour = int(clock[1]) % 12 + (12 if clock[4] == "pm" else 0) if clock[4] else int(clock[1])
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
