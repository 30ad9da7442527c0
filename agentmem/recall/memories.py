"""Writing long-term memories. No model is loaded here: the next recall embeds whatever is new."""

from __future__ import annotations

import time
from functools import partial

from agentmem.exceptions import BadInput, StoreError
from agentmem.recall.echoes import without_recalled
from agentmem.recall.labels import MAX_TEXT, Labels, check_text
from agentmem.recall.rows import ANY, SCOPE, Rows, pages
from agentmem.recall.stores import WAITING_IDS, home_of, stores_with_memories
from agentmem.recall.terms import telling_terms
from agentmem.values.text import counted, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    from collections.abc import Callable, Iterable, Iterator
    from typing import TypeVar

    from agentmem.recall.dates import When
    from agentmem.recall.rows import Row
    from agentmem.results import Remembered, RememberedDocument
    from agentmem.store.base import Store
    from agentmem.values import Progress, Record

    Result = TypeVar("Result")

SIMILAR = 0.6  # the share of their terms that two very similar memories have in common


class Memories:
    """The memories of the checkout that `store` belongs to."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._notify = store.folder.notify
        self._target = home_of(store)  # where writes go, until that fails

    def remember(
        self,
        text: str,
        *,
        kind: str | None = None,
        key: str | None = None,
        source: str | None = None,
        tag: str | Iterable[str] | None = (),
        at: When | None = None,
        expires: When | None = None,
    ) -> Remembered:
        if not isinstance(text, str):
            raise BadInput(f"a memory must be text, not {type(text).__name__}")
        labels = Labels(key=key, kind=kind, source=source, tag=tag, at=at, expires=expires)
        rest, recalled = without_recalled(text, self._store)
        if recalled and not rest:
            if labels.key in (None, recalled[0].key):
                return {**recalled[0].result(), "new": False, "superseded": None, "similar": []}
            rest = "\n".join(row.text for row in recalled)  # a new key must hold a text
        elif recalled:
            self._notify(f"left out {counted(len(recalled), 'recalled text')}, stored already")
        row = labels.new_row(check_text(rest, self._notify))
        labels.tell_masked(self._notify)
        return self._write(lambda rows: self._remember(rows, row, labels))

    def remember_file(
        self,
        path: str | os.PathLike[str],
        *,
        kind: str | None = None,
        source: str | None = None,
        tag: str | Iterable[str] | None = (),
        at: When | None = None,
        expires: When | None = None,
        progress: Progress | None = None,
    ) -> RememberedDocument:
        """Make a document's sections the memories of its source, and count what changed."""
        from agentmem.recall.documents import document_name, read_document, sections

        if source is None:
            source = document_name(path, self._store.folder)
        labels = Labels(kind=kind or "document", source=source, tag=tag, at=at, expires=expires)
        source = labels.source or source
        labels.tell_masked(self._notify)
        document, recalled = without_recalled(read_document(path, self._notify), self._store)
        texts = {f"{source}#{name}": text for name, text in sections(document).items()}
        if not texts and not recalled:
            raise BadInput(f"{path} holds no text", f"agentmem forget {source} removes a document")
        outcomes: list[str] = []
        for page in pages(texts):  # a commit a page, so that other writers get their turn
            new_rows = [labels.new_row(texts[key], section=key) for key in page]
            outcomes += self._write(partial(self._put_sections, new_rows=new_rows, labels=labels))
            if progress:
                progress(len(outcomes), len(texts))

        def remove_the_rest(rows: Rows) -> int:
            gone = [row for row in rows.current_sections(source) if row.key not in texts]
            rows.supersede(gone, time.time())
            return len(gone)

        return {
            "source": source,
            "sections": len(texts),
            "added": outcomes.count("added"),
            "updated": outcomes.count("updated"),
            "unchanged": outcomes.count("unchanged"),
            "removed": self._write(remove_the_rest) if texts else 0,
        }

    def count(self) -> int:
        """How many memories there are, history included."""
        return sum(rows.count() for rows in stores_with_memories(self._store, quiet=True))

    def records(self) -> Iterator[Record]:
        """Every memory with its history, as an export holds them."""
        from agentmem.recall.transfer import all_records

        return all_records(self._store)

    def restore(self, records: Iterable[Record]) -> int:
        """Take in `records()` of this or another store, and count those that were new."""
        from agentmem.recall.transfer import restore

        with self._store.write(SCOPE):
            return sum(restore(self._store, page) for page in pages(records))

    def reindex(self) -> None:
        """Build this store's indexes afresh from the `memories` table, as after a repair."""
        with self._store.write(SCOPE):
            Rows(self._store).reindex()

    def _write(self, change: Callable[[Rows], Result]) -> Result:
        """Commit to the shared store, or where a sandbox forbids that, to the worktree's own."""
        if self._target is self._store:
            return self._commit(change)
        try:
            return self._commit(change)
        except StoreError as error:
            self._target = self._store
            result = self._commit(change)
            self._notify(f"{error.message}; this worktree keeps the memory until it can be shared")
            return result

    def _commit(self, change: Callable[[Rows], Result]) -> Result:
        rows, now = Rows(self._target), time.time()
        with self._target.write(SCOPE):
            if worktree := self._target.folder.worktree:
                worktree.mark_unshared()
            if expired := rows.expired(now):
                rows.supersede(expired, now)
            return change(rows)

    def _remember(self, rows: Rows, row: Row, labels: Labels) -> Remembered:
        similar = _similar_to(row, rows)
        if row.key is None:  # `recall` prints a text on one line, and that is no new text
            row.text = next(
                (s.text for s in similar if row.text == one_line(s.text, MAX_TEXT)), row.text
            )
        held, replaced = self._put(rows, row, labels)
        others = [other for other in similar if not replaced or other.id != replaced.id]
        return {
            **held.result(),
            "new": held is row,
            "superseded": replaced.id if replaced else None,
            "similar": [other.result() for other in others[:3]] if held is row else [],
        }

    def _put_sections(self, rows: Rows, new_rows: list[Row], labels: Labels) -> list[str]:
        outcomes = []
        for row in new_rows:
            held, replaced = self._put(rows, row, labels)
            outcomes.append("updated" if replaced else "added" if held is row else "unchanged")
        return outcomes

    def _put(self, rows: Rows, row: Row, labels: Labels) -> tuple[Row, Row | None]:
        """The row that holds this one's text from now on, and any that it has superseded."""
        if row.key is None:
            held = rows.current_with_text(row.text, row.source)
        else:
            held = rows.current_for_key(row.key)
        if held and held.text == row.text and row.source in (None, held.source):
            _relabel(rows, held, labels, with_time=row.key is not None)
            return held, None
        # The write may have waited for its turn, and which text is newer is told by this time.
        row.created = time.time()
        if held:
            rows.supersede([held], row.created)
        is_waiting = rows.store.folder.worktree is not None
        row.id = max(rows.last_id() + 1, WAITING_IDS + int(row.created)) if is_waiting else 0
        rows.add([row])
        return row, held


def _relabel(rows: Rows, row: Row, labels: Labels, with_time: bool) -> None:
    """A repeat adds no memory, but a filter on the labels that came with it must find it."""
    before = (row.kind, row.tags, row.at, row.expires)
    row.kind = labels.kind or row.kind
    row.tags = sorted({*row.tags, *labels.tags})
    row.expires = labels.expires  # a repeat without one asks to keep the text for good
    if with_time and labels.at is not None:
        row.at = labels.at
    if (row.kind, row.tags, row.at, row.expires) != before:
        rows.save_labels(row)


def _similar_to(row: Row, rows: Rows) -> list[Row]:
    terms = telling_terms(row.text[:1000])
    # A text that lacks one or two of the terms still holds all of some third of them.
    thirds = [terms[start::3][:8] for start in range(min(3, len(terms)))]
    ids = {id for third in thirds for id in rows.store.search.with_all(third, ANY, 6)}
    similar = []
    for other in rows.with_ids(ids):
        theirs = set(telling_terms(other.text[:1000]))
        overlap = len(theirs.intersection(terms)) / len(theirs.union(terms))
        if overlap >= SIMILAR:
            similar.append((overlap, other.id, other))
    return [other for *_, other in sorted(similar, reverse=True)]
