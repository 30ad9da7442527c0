"""What users give and get back: names, text, JSON and times."""

from __future__ import annotations

# Importing `typing` would add a tenth to every command's start-up.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeAlias

    Json: TypeAlias = Any
    Record: TypeAlias = dict[str, Any]
    Notify: TypeAlias = Callable[[str], None]
    Progress: TypeAlias = Callable[[int, int | None], None]  # (done, total if known)

ABSENT: Json = type("Absent", (), {"__repr__": lambda self: "ABSENT"})()
"""Stands for "not given" where None would mean JSON's null."""
