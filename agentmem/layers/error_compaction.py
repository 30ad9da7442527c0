"""Tidies the text of ERROR_LOG.md. Only lines of our own go or move."""

from __future__ import annotations

from itertools import groupby

from agentmem.layers import error_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.layers.error_reader import Log


def compacted(log: Log, is_held: Callable[[str], bool]) -> str:
    """The file without old stamps and deleted entries, and with each fix under its error."""
    # Runs of lines, each with the id of what it shows: "" for a stamp, None for a person's text.
    runs = [
        (id, "\n".join(log.lines[at] for at in numbers))
        for id, numbers in groupby(range(len(log.lines)), log.owners.get)
    ]
    # Where someone wrote under an error, a fix that we put there would come in between.
    remarked = {place for place, _ in log.remarks}
    ends = {id: at for at, (id, _) in enumerate(runs) if id in log.errors and id not in remarked}
    kept: list[list[str]] = []
    moved: list[tuple[int, str]] = []
    for id, text in runs:
        fingerprint, _, fix = (id or "").partition(" ")
        # Without the stamp above it, a fix that a merge has moved would pass for well placed.
        stays = id is None or (is_held(id) if id else log.has_loose_fixes)
        is_as_written = bool(fix) and f"\n{text}\n" == error_file.fix(fingerprint, fix)
        if stays and is_as_written and fingerprint in ends and is_held(fingerprint):
            moved.append((ends[fingerprint], text))
            stays = False
        if not stays and kept and kept[-1] and not kept[-1][-1]:
            kept[-1].pop()  # the blank line that we put before it
        kept.append(text.split("\n") if stays else [])
    for at, text in moved:
        kept[at] += ["", text]
    return "\n".join(line for lines in kept for line in lines).removesuffix("\n") + "\n"
