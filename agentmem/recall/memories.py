"""Writing and forgetting long-term memories."""

from __future__ import annotations

import time

from agentmem.exceptions import BadInput
from agentmem.recall.checks import check_text, given_labels, label, new_row
from agentmem.recall.note_copies import copy_notes
from agentmem.recall.rows import ANY, CURRENT, SCOPE, Rows, digest, pages, shown
from agentmem.recall.terms import telling_terms

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    from collections.abc import Iterable, Iterator

    from agentmem.recall.dates import When
    from agentmem.store.base import Store
    from agentmem.values import Notify, Progress, Record

SIMILAR = 0.6  # the share of their terms that two very similar memories have in common


class Memories:
    """No model is loaded here: the next recall embeds whatever is new."""

    def __init__(self, store: Store, notify: Notify) -> None:
        self._store = store
        self._notify = notify
        self._rows = Rows(store)

    def remember(
        self,
        text: str,
        *,
        kind: str | None = None,
        key: str | None = None,
        source: str | None = None,
        tag: str | Iterable[str] | None = (),
        at: When | None = None,
    ) -> Record:
        """The memory, with `new`, the id that it `superseded` and any `similar` ones."""
        text = check_text(text)
        labels = given_labels(kind, source, tag, at)
        if key is not None:
            labels["key"] = label(key, "key")
        with self._store.write(SCOPE):
            row, outcome = self._put(text, labels)
            similar = self._similar_to(row) if outcome["new"] else []
        return shown(row) | outcome | {"similar": similar}

    def remember_file(
        self,
        path: str | os.PathLike[str],
        *,
        kind: str | None = None,
        source: str | None = None,
        tag: str | Iterable[str] | None = (),
        at: When | None = None,
        progress: Progress | None = None,
    ) -> Record:
        """Make a document's sections the memories of its source, and count what changed."""
        from agentmem.recall.documents import document_name, read_document, sections

        if source is None:
            source = document_name(path, self._store.folder)
        labels = given_labels(kind or "document", source, tag, at) | {"section": 1}
        source = str(labels["source"])
        texts = {f"{source}#{name}": text for name, text in sections(read_document(path)).items()}
        if not texts:
            raise BadInput(f"{path} holds no text", f"agentmem forget {source} removes a document")
        counts = dict.fromkeys(("added", "updated", "unchanged"), 0)
        for page in pages(texts):  # a commit a page, so that other writers get their turn
            with self._store.write(SCOPE):
                for key in page:
                    outcome = self._put(texts[key], labels | {"key": key})[1]
                    change = "updated" if outcome["superseded"] else "added"
                    counts[change if outcome["new"] else "unchanged"] += 1
            if progress:
                progress(sum(counts.values()), len(texts))
        with self._store.write(SCOPE):
            stored = self._rows.walk(f"source = ? AND section = 1 AND {CURRENT}", (source,))
            gone = [row for row in stored if row["key"] not in texts]
            self._rows.supersede(gone, time.time())
        return {"source": source, "sections": len(texts), **counts, "removed": len(gone)}

    def forget(self, reference: str | int) -> list[Record]:
        """Delete what an id, a key or a document's name refers to, history included."""
        if not self._referred_to(reference):  # asked first, since a write would create the store
            return []
        with self._store.write(SCOPE):
            rows = self._referred_to(reference)
            self._rows.delete(rows)
            self.scrub()
        return [shown(row) | {"uid": row["uid"]} for row in rows]

    def scrub(self) -> None:
        """Leave no trace of deleted memories and notes in the indexes or the database's files."""
        with self._store.write(SCOPE):
            copy_notes(self._store)
            self._store.after_commit(self._store.search.scrub)

    def count(self) -> int:
        """How many memories can be recalled."""
        return int(self._store.value(f"SELECT count(*) FROM memories WHERE id > 0 AND {CURRENT}"))

    def records(self, superseded_before: float | None = None) -> Iterator[Record]:
        """Every memory with its history, or only what was superseded before a time."""
        from agentmem.recall.transfer import to_record

        if superseded_before is None:
            return map(to_record, self._rows.walk("1 = 1"))
        return map(to_record, self._rows.walk("superseded < ?", (superseded_before,)))

    def restore(self, records: Iterable[Record]) -> int:
        """Take in `records()` of this or another store, and count those that were new."""
        from agentmem.recall.transfer import restore

        with self._store.write(SCOPE):
            return sum(restore(self._store, page) for page in pages(records))

    def drop(self, ids: Iterable[int]) -> None:
        """Delete those of these memories that are superseded."""
        with self._store.write(SCOPE):
            rows = self._rows.having("id", ids)
            self._rows.delete([row for row in rows if row["superseded"] is not None])

    def reindex(self) -> None:
        """Build the indexes afresh from the `memories` table, as after a repair."""
        with self._store.write(SCOPE):
            self._rows.reindex()

    def _put(self, text: str, labels: Record) -> tuple[Record, Record]:
        """The row that holds this text from now on, and how that came about."""
        source = labels.get("source")
        if "key" in labels:
            held = self._rows.select(f"key = ? AND {CURRENT} AND id > 0", (labels["key"],))
        else:
            held = self._rows.select(
                f"digest = ? AND text = ? AND {CURRENT} AND id > 0 "
                f"{'AND source = ?' if source else ''} LIMIT 1",
                (digest(text), text, *([source] if source else [])),
            )
        if held and held[0]["text"] == text and source in (None, held[0]["source"]):
            self._relabel(held[0], labels)
            return held[0], {"new": False, "superseded": None}
        row = new_row(text, labels)
        replaced = held if "key" in labels else []
        self._rows.supersede(replaced, row["created"])
        self._rows.add([row])
        return row, {"new": True, "superseded": replaced[0]["id"] if replaced else None}

    def _relabel(self, row: Record, labels: Record) -> None:
        """A repeat adds no memory, but a filter on the labels that came with it must find it."""
        wanted = {"kind": labels.get("kind", row["kind"])}
        wanted["tags"] = sorted({*row["tags"], *labels.get("tags", ())})
        if "key" in labels and "at" in labels:
            wanted["at"] = labels["at"]
        if any(row[name] != value for name, value in wanted.items()):
            self._rows.relabel(row, wanted)

    def _similar_to(self, row: Record) -> list[Record]:
        terms = telling_terms(row["text"][:1000])
        # A text that lacks one or two of the terms still holds all of some third of them.
        thirds = [terms[start::3][:8] for start in range(min(3, len(terms)))]
        ids = {id for third in thirds for id in self._store.search.with_all(third, ANY, 6)}
        similar = []
        for other in self._rows.having("id", ids - {row["id"]}):
            theirs = set(telling_terms(other["text"][:1000]))
            overlap = len(theirs.intersection(terms)) / len(theirs.union(terms))
            if overlap >= SIMILAR:
                similar.append((overlap, other["id"], shown(other)))
        return [memory for *_, memory in sorted(similar, reverse=True)[:3]]

    def _referred_to(self, reference: str | int) -> list[Record]:
        given = str(reference).strip()
        name = given.removeprefix("key:")
        number = given.removeprefix("id:")
        by_id, by_name = [], []
        if number.isdecimal() and len(number) < 19:
            by_id = self._rows.select("id = ?", (int(number),))
        if not isinstance(reference, int):
            spellings = {given, label(given, "id or key"), label(name or given, "key")}
            by_name = [row for row in self._rows.having("key", spellings) if row["id"] > 0]
            if not by_name and not by_id:
                by_name = [row for row in self._rows.having("source", spellings) if row["section"]]
        if by_id and by_name and by_id[0] not in by_name:
            raise BadInput(
                f"{given} is the id of one memory and the key of another",
                f"say id:{given} or key:{given}",
            )
        if by_id and by_id[0]["key"] is not None:
            by_name = [row for row in self._rows.having("key", [by_id[0]["key"]]) if row["id"] > 0]
            if by_id[0]["superseded"] is not None:  # an old text goes alone
                by_name = []
        return sorted(by_name or by_id, key=lambda row: row["id"])
