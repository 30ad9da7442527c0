"""Recall: one ranking of memories and notes, from keywords, meaning and neighbours."""

from __future__ import annotations

from contextlib import ExitStack
from math import log10

from agentmem.exceptions import BadInput, StoreError
from agentmem.layers.notes import Notes
from agentmem.recall.filters import Filter
from agentmem.recall.indexing import update_terms, update_vectors
from agentmem.recall.keywords import Keywords
from agentmem.recall.meaning import load_model
from agentmem.recall.sources import IndexedMemories, ScannedNotes
from agentmem.recall.stores import stores_with_memories
from agentmem.recall.terms import subjects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import TypeAlias

    from agentmem.recall.embedder import Model
    from agentmem.recall.rows import Rows
    from agentmem.recall.sources import Candidate, Source
    from agentmem.results import NoteResult, Recalled
    from agentmem.store.base import Store
    from agentmem.values import Progress

    Scores: TypeAlias = dict[Candidate, float]

MAX_QUERY = 20_000  # characters; the rest is not looked at
MAX_LIMIT = 10_000
CANDIDATES = 60
SUBJECT_BONUS = 1.25  # a text's first word tends to be its subject, speaker or heading
FAINT = 0.15  # a closeness below this is no reason to recall a text
FEW_MEMORIES = 100


class Recall:
    """Searches the memories of the checkout that `store` belongs to, and its notes."""

    def __init__(
        self,
        store: Store,
        notes: Sequence[NoteResult],
        progress: Progress | None,
        *,
        semantic: bool = True,
    ) -> None:
        self._store, self._notes = store, notes
        self._progress = progress
        self._semantic = semantic

    def best(self, query: str, wanted: Filter, limit: int) -> list[Recalled]:
        if type(limit) is not int or not 1 <= limit <= MAX_LIMIT:
            raise BadInput(f"--limit takes a number from 1 to {MAX_LIMIT:,}, not {limit!r}")
        ranking = self._search(query, wanted, max(limit, CANDIDATES))
        hits = list(ranking.scores.items())[:limit] if ranking else []
        return self._results(hits)

    def relevant(self, task: str) -> list[Recalled]:
        """Only the matches that are related to a task, which may be none."""
        if not (ranking := self._search(task, Filter(), CANDIDATES)):
            return []
        hits = [(hit, score) for hit, score in ranking.scores.items() if ranking.is_related(hit)]
        return self._results([(hit, score) for hit, score in hits if score >= hits[0][1] / 3])

    def _results(self, hits: list[tuple[Candidate, float]]) -> list[Recalled]:
        found: list[Recalled] = [
            {**hit.result(), "score": round(score, 4), "under": []} for hit, score in hits
        ]
        if notes := {each["id"]: each for each in found if isinstance(each["id"], str)}:
            layer = Notes(self._store, self._store.folder.notify)
            for id, texts in layer.standing_over(set(map(str, notes))).items():
                notes[id]["under"] = texts
        return found

    def _search(self, query: str, wanted: Filter, pool: int) -> _Ranking | None:
        if not isinstance(query, str):
            raise BadInput(f"the query must be text, not {type(query).__name__}")
        if not (query := query[:MAX_QUERY].encode(errors="replace").decode().strip()):
            return None
        stores = stores_with_memories(self._store)
        if not stores and not self._notes:
            return None
        model = self._update_indexes(stores)
        if model and not model.can_read(query):
            model = None
        sources: list[Source] = [
            IndexedMemories(rows, [other for other in stores if other is not rows])
            for rows in stores
        ]
        if self._notes:
            sources.append(self._scanned_notes(model))
        with ExitStack() as snapshots:
            for rows in stores:
                snapshots.enter_context(rows.store.snapshot())
                if model and rows.model() != model.identity:  # another process has changed it
                    model = None
            return _Ranking(query, sources, model, wanted, pool)

    def _scanned_notes(self, model: Model | None) -> ScannedNotes:
        if not model:
            return ScannedNotes(self._notes, None)
        from agentmem.recall.note_vectors import vectors_of

        texts = [note["text"] for note in self._notes]
        return ScannedNotes(self._notes, vectors_of(texts, self._store, model))

    def _update_indexes(self, stores: list[Rows]) -> Model | None:
        """Returns the model, if there is one and every memory has its vector."""
        model = load_model(self._store) if self._semantic else None
        for rows in stores:
            try:
                update_terms(rows, self._progress)
            except StoreError:  # the terms that it has still answer
                if rows.store.depth:
                    raise
            try:
                if model:
                    update_vectors(rows, model, self._progress)
            except StoreError as error:  # a store that is only full or read-only can still answer
                if rows.store.depth:
                    raise
                self._store.folder.notify(f"searching by keywords alone: {error.message}")
                model = None
        return model


class _Ranking:
    """`scores` holds the matches of one query, best first."""

    def __init__(
        self, query: str, sources: list[Source], model: Model | None, wanted: Filter, pool: int
    ) -> None:
        self._subjects = set(subjects(query))
        self._keywords = keywords = Keywords(query, sources)
        vector = model.embed([query])[0] if model else None
        found = [
            each for source in sources for each in source.candidates(keywords, vector, wanted, pool)
        ]
        self._matches = keywords.matches(found)
        self._closeness: Scores = {
            each: model.closeness(each.cosine)
            for each in found
            if model and each.cosine is not None
        }
        self.scores = self._ranked()

    def is_related(self, hit: Candidate) -> bool:
        """Whether a match has more in common with the query than any two texts might."""
        size, counts = self._keywords.size, self._keywords.counts
        closeness = self._closeness.get(hit, FAINT)
        if closeness >= 0.18 + 0.035 * log10(size):  # the nearest of more texts is nearer by chance
            return True
        shared = self._subjects.intersection(hit.terms.split())
        if closeness < FAINT or not shared:
            return False
        rare = [term for term in shared if counts.get(term, 0) <= max(3, size // 10)]
        # The more memories there are, the more of them hold one of the query's words by chance.
        enough = 1 if size <= FEW_MEMORIES else 2
        return len(rare) >= enough or 2 * len(shared) >= len(self._subjects)

    def _ranked(self) -> Scores:
        alone = self._fused(with_neighbours=False)
        scores = self._fused(with_neighbours=True)
        if not scores:
            return {}
        # Neighbours fill in behind the best direct hit, and never displace it. The newer wins ties.
        best = max(alone or scores, key=lambda hit: (alone.get(hit, 0), hit.order))
        scores[best] = max(scores.values())
        ranked = sorted(scores, key=lambda hit: (hit is best, scores[hit], hit.order), reverse=True)
        return {hit: scores[hit] for hit in ranked}

    def _fused(self, with_neighbours: bool) -> Scores:
        """Keyword and meaning scores, each as a share of its best, added up and scaled to 1."""
        by_words: Scores = {}
        by_meaning: Scores = {}
        for hit, own in self._matches.items():
            # An answer rarely repeats the words of the question before it. So a neighbour lends the
            # terms that a text lacks, but adds nothing to those that it has.
            terms = dict(own)
            nearby = 0.0
            for other, share in hit.neighbours.items() if with_neighbours else ():
                for term, score in self._matches[other].items():
                    terms[term] = max(terms.get(term, 0.0), share * score)
                nearby = max(nearby, share * self._closeness.get(other, 0.0))
            if terms or self._closeness.get(hit, 0.0) >= FAINT:
                by_words[hit] = sum(terms.values())
                by_meaning[hit] = self._closeness.get(hit, 0.0) + nearby / 2
        by_words, by_meaning = _scaled(by_words), _scaled(by_meaning)
        return _scaled({h: (by_words[h] + by_meaning[h]) * self._bonus(h) for h in by_words})

    def _bonus(self, hit: Candidate) -> float:
        return SUBJECT_BONUS if hit.terms.partition(" ")[0] in self._keywords.weights else 1.0


def _scaled(scores: Scores) -> Scores:
    top = max(scores.values(), default=0.0) or 1.0
    return {hit: score / top for hit, score in scores.items()}
