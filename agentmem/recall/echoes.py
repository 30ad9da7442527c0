"""Recognises what `recall` and `context` printed when it comes back to be remembered.

An agent that stores its own prompts would otherwise fill the store with copies, each of which is
recalled and stored in turn. Only what this checkout really holds is taken for an echo, so output
from another project is kept like any text.
"""

from __future__ import annotations

import json
import time

from agentmem.recall.budget import (
    CLOSING,
    CUT_SHORT,
    HANDOFFS,
    LEFT_OUT,
    NOTES_OPENING,
    OPENING,
    OUTWARD_CALLS,
    harmless,
)
from agentmem.recall.labels import MAX_TEXT
from agentmem.recall.rows import ANY
from agentmem.recall.stores import stores_with_memories
from agentmem.recall.terms import telling_terms
from agentmem.values.text import inert, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.recall.rows import Row, Rows
    from agentmem.store.base import Store

_LONGEST_OUTPUT = 2**22
_CELL_WIDTH = 10_000  # where `recall` cuts a text in a pipe


def without_recalled(text: str, store: Store) -> tuple[str, list[Row]]:
    """What is left of a text without our own output, and the memories which that output showed."""
    text = _without_personal(text)
    if len(text) > _LONGEST_OUTPUT or not any(mark in text for mark in ("\t", '"score"', "] ")):
        return text, []
    finder = _Finder(stores_with_memories(store, quiet=True))
    rest = text.replace("\r\n", "\n")
    rest = finder.without_rows(finder.without_contexts(finder.without_json(rest)))
    if not finder.found and (row := finder.behind_label(rest.strip().removeprefix("- "))):
        return "", [row]
    return (rest.strip(), finder.found) if finder.found else (text, [])


def _without_personal(text: str) -> str:
    """Takes out the handoffs and outward calls that a hook showed. They stay on this machine."""
    kept, *blocks = text.replace("\r\n", "\n").split(OPENING)
    starts = (f"\n## {HANDOFFS}\n", f"\n## {OUTWARD_CALLS}\n")
    if not any(block.startswith(starts) for block in blocks):
        return text
    return kept + "".join(
        block.partition(CLOSING.strip())[2] if block.startswith(starts) else OPENING + block
        for block in blocks
    )


class _Finder:
    def __init__(self, stores: list[Rows]) -> None:
        self.found: list[Row] = []
        self._stores = stores

    def without_json(self, text: str) -> str:
        """Takes out the whole of `recall --json`, or of one hit from it."""
        try:
            parsed = json.loads(text)
        except (ValueError, RecursionError):
            return text
        if isinstance(parsed, dict) and len(parsed) == 1:  # as the MCP tool wraps its list
            (parsed,) = parsed.values()
        hits = parsed if isinstance(parsed, list) else [parsed]
        if not all(isinstance(hit, dict) and {"id", "score", "text"} <= set(hit) for hit in hits):
            return text
        rows = [self._held(str(hit["text"])) for hit in hits if hit.get("kind") != "note"]
        if not rows or not all(rows):
            return text
        self.found += filter(None, rows)
        return ""

    def without_contexts(self, text: str) -> str:
        """Takes out each text of `context` or a hook that shows one of our memories."""
        kept, *blocks = text.split(OPENING)
        parts = [kept]
        for block in blocks:
            inside, closing, after = block.partition(CLOSING.strip())
            items = (item.partition("\n\n## ")[0] for item in inside.split("\n- ")[1:])
            rows = [row for item in items if (row := self.behind_label(item.rstrip()))]
            if not closing or not rows:
                parts.append(OPENING + block)
                continue
            self.found += rows
            parts[-1] = parts[-1].partition(NOTES_OPENING)[0]
            if after.startswith(f"\n{LEFT_OUT}"):
                after = after[1:].partition("\n")[2]
            parts.append(after)
        return "".join(parts)

    def without_rows(self, text: str) -> str:
        """Takes out the lines that `recall` prints into a pipe: id, score, source and text."""
        kept, notes = [], set()
        for line in text.split("\n"):
            cells = line.split("\t")
            if len(cells) == 4 and cells[1][:2] in ("0.", "1.") and len(cells[1]) == 4:
                if row := self._held(cells[3]):
                    self.found.append(row)
                    continue
                if not cells[0].isdecimal() and not cells[2]:
                    notes.add(line)
            kept.append(line)
        # Rows of notes go too, but only if they came among those of memories and nothing else did.
        return "" if self.found and set(kept) <= {*notes, ""} else "\n".join(kept)

    def behind_label(self, item: str) -> Row | None:
        """The memory that a prompt shows as `[kind, date] text`."""
        label, _, text = item.partition("] ")
        if not label.startswith("[") or not label.partition(", ")[2][:4].isdecimal():
            return None
        return self._held(text.replace("\n  ", "\n")) or self._held(text)

    def _held(self, text: str) -> Row | None:
        """The current memory that has this text, or that we print so."""
        if len(text) > 2 * MAX_TEXT:
            return None
        text = text.encode(errors="replace").decode().replace("\0", "")
        for rows in self._stores:
            if row := rows.current_with_text(text):
                return row if row.is_current(time.time()) else None
            # A text that was cut short may end in half a word.
            terms = telling_terms(text[:500].replace("&lt;", "<"))[:9]
            ids = rows.store.search.with_all(terms[:-1] or terms, ANY, 50) if terms else []
            for row in rows.with_ids(ids):
                if row.is_current(time.time()) and _is_shown_as(row.text, text):
                    return row
        return None


def _is_shown_as(stored: str, shown: str) -> bool:
    if (start := shown.removesuffix(CUT_SHORT.format("recall"))) != shown:
        return harmless(stored).startswith(start[:-10])  # a tag that was cut in two is not escaped
    return shown in (harmless(stored), inert(one_line(stored, _CELL_WIDTH)))
