"""Where a search gets its candidates: from a store's indexes, and from the notes."""

from __future__ import annotations

import time
from functools import partial

from agentmem.recall.filters import NOTE
from agentmem.recall.rows import condition
from agentmem.recall.stores import replaced_at
from agentmem.recall.terms import index_terms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from agentmem.recall.filters import Filter
    from agentmem.recall.keywords import Keywords
    from agentmem.recall.rows import Rows
    from agentmem.results import MemoryResult, NoteResult
    from agentmem.store.search import Vectors

NEIGHBOUR_SHARES = (0.5, 0.25)  # of their score, one and two places away in the same source


class Candidate:
    """A memory or note that may match."""

    __slots__ = ("cosine", "neighbours", "order", "result", "terms")

    def __init__(self, result: Callable[[], MemoryResult], terms: str, order: float) -> None:
        self.result = result
        self.terms = terms
        self.order = order  # of writing, among those of one source
        self.cosine: float | None = None  # with the query's vector
        self.neighbours: dict[Candidate, float] = {}  # each with the share that it lends


class Source:
    def size(self) -> int:
        raise NotImplementedError

    def frequencies(self, terms: Sequence[str]) -> list[int]:
        """How many of its texts hold each term."""
        raise NotImplementedError

    def candidates(
        self, keywords: Keywords, vector: Vectors | None, wanted: Filter, limit: int
    ) -> list[Candidate]:
        """At least the `limit` best by keywords, and by meaning if there is a vector."""
        raise NotImplementedError


class IndexedMemories(Source):
    def __init__(self, rows: Rows, others: Sequence[Rows]) -> None:
        """`others` are the stores that may have a newer text for one of its keys."""
        self._rows, self._others = rows, others
        self._search = rows.store.search

    def size(self) -> int:
        return self._rows.rough_size()

    def frequencies(self, terms: Sequence[str]) -> list[int]:
        return self._search.frequencies(terms)

    def candidates(
        self, keywords: Keywords, vector: Vectors | None, wanted: Filter, limit: int
    ) -> list[Candidate]:
        where = condition(wanted)
        ids = keywords.proposed(self._search, where, limit)
        if vector is not None:
            ids.update(self._search.nearest(vector, where, limit))
        links = list(self._rows.around(ids, len(NEIGHBOUR_SHARES)))
        ids.update(other for _, other, _ in links)
        now = time.time()
        found = {
            row.id: Candidate(row.result, row.terms, row.id)
            for row in self._rows.with_ids(ids, where)
            if row.is_current(now) and not any(replaced_at(row, other) for other in self._others)
        }
        for id, other, between in links:
            if id in found and other in found:
                share = NEIGHBOUR_SHARES[between]
                found[id].neighbours[found[other]] = found[other].neighbours[found[id]] = share
        if vector is not None:
            for id, cosine in self._search.cosines(vector, list(found)).items():
                found[id].cosine = cosine
        return list(found.values())


class ScannedNotes(Source):
    """Notes are few and belong to their checkout, so they are read whole and have no index."""

    def __init__(self, notes: Sequence[NoteResult], vectors: Vectors | None) -> None:
        from datetime import datetime

        self._notes, self._vectors = notes, vectors
        self._times = [datetime.fromisoformat(note["created"]).timestamp() for note in notes]
        self._terms = [
            index_terms(note["text"], note["key"], (), written)
            for note, written in zip(notes, self._times, strict=True)
        ]
        self._words = [set(terms.split()) for terms in self._terms]

    def size(self) -> int:
        return len(self._notes)

    def frequencies(self, terms: Sequence[str]) -> list[int]:
        return [len([words for words in self._words if term in words]) for term in terms]

    def candidates(
        self, keywords: Keywords, vector: Vectors | None, wanted: Filter, limit: int
    ) -> list[Candidate]:
        cosines = None if vector is None or self._vectors is None else self._vectors @ vector
        found = []
        for n, note in enumerate(self._notes):
            may_match = cosines is not None or not self._words[n].isdisjoint(keywords.weights)
            if may_match and wanted.allows_note(self._times[n]):
                # Among equal matches, notes come after memories.
                found.append(Candidate(partial(note_result, note), self._terms[n], n - self.size()))
                found[-1].cosine = None if cosines is None else float(cosines[n])
        return found


def note_result(note: NoteResult) -> MemoryResult:
    return {
        "id": note["id"],
        "key": note["key"],
        "kind": NOTE,
        "text": note["text"],
        "source": None,
        "tags": [],
        "at": note["created"],
        "expires": None,
    }
