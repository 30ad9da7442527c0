"""Moments as users read them, and durations as users write them."""

import time
from functools import lru_cache

from agentmem.exceptions import BadInput


def timestamp(seconds: float | None) -> str | None:
    return None if seconds is None else _second(seconds // 1)


@lru_cache(4)  # steps that are listed or written together mostly share their second
def _second(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def parse_duration(text: str | float, what: str) -> float:
    """Seconds, from a number or from `90s`, `15m`, `12h`, `30d` or `2w`."""
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
    spelt = str(text).strip().lower()
    try:
        seconds = float(spelt[:-1]) * units[spelt[-1]] if spelt[-1:] in units else float(spelt)
    except ValueError:
        seconds = -1
    if not 0 <= seconds < 1e9:
        raise BadInput(f"{what} takes a duration such as 90, 15m, 12h or 30d, not {text!r}")
    return seconds
