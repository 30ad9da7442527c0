"""The result of `setup`."""

from typing import Literal, TypedDict


class FileChange(TypedDict):
    path: str  # from the current folder
    action: Literal["create", "update", "remove"]
    diff: str  # in unified form


class SetupResult(TypedDict):
    agent: str
    dry_run: bool  # if so, the changes were only shown
    changes: list[FileChange]
    parts: dict[str, bool]  # whether each part of the hook's work is on
