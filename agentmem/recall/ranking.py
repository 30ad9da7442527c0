"""Recall: one ranking of memories and notes, from keywords, meaning and neighbours."""

from __future__ import annotations

from math import log10

from agentmem.exceptions import BadInput, StoreError
from agentmem.recall.keywords import Keywords
from agentmem.recall.meaning import ready_model, vectors_are_from
from agentmem.recall.note_copies import copy_notes
from agentmem.recall.rows import ANY, CURRENT, Rows, pages, shown
from agentmem.store.base import placeholders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeAlias

    from agentmem.recall.embedder import Model
    from agentmem.store.base import Store
    from agentmem.store.search import Where
    from agentmem.values import Progress, Record

    Scores: TypeAlias = dict[int, float]
    Neighbours: TypeAlias = dict[int, dict[int, float]]  # each id's, with the share that they lend

MAX_QUERY = 20_000  # characters; the rest is not looked at
MAX_LIMIT = 10_000
CANDIDATES = 60
NEIGHBOUR_SHARES = (0.5, 0.25)  # one and two places away in the same source
SUBJECT_BONUS = 1.25  # a text's first word tends to be its subject, speaker or heading
FAINT = 0.15  # a closeness below this is no reason to recall a text


class Recall:
    def __init__(self, store: Store, progress: Progress | None, *, semantic: bool = True) -> None:
        self._store = store
        self._progress = progress
        self._semantic = semantic

    def best(self, query: str, filters: Where, limit: int) -> list[Record]:
        if type(limit) is not int or not 1 <= limit <= MAX_LIMIT:
            raise BadInput(f"--limit takes a number from 1 to {MAX_LIMIT:,}, not {limit!r}")
        hits = self._search(query, filters, max(limit, CANDIDATES))
        return [shown(row) | {"score": round(row["score"], 4)} for row in hits[:limit]]

    def relevant(self, task: str) -> list[Record]:
        """Only the matches that bear on a task, which may be none."""
        hits = [row for row in self._search(task, ANY, CANDIDATES) if row["bears"]]
        return [shown(row) for row in hits if row["score"] >= hits[0]["score"] / 3]

    def _search(self, query: str, filters: Where, pool: int) -> list[Record]:
        if not isinstance(query, str):
            raise BadInput(f"the query must be text, not {type(query).__name__}")
        if not (query := query[:MAX_QUERY].encode(errors="replace").decode().strip()):
            return []
        model = self._update_indexes()
        with self._store.snapshot():
            usable = model and vectors_are_from(self._store, model) and model.can_read(query)
            return _rank(self._store, query, model if usable else None, filters, pool)

    def _update_indexes(self) -> Model | None:
        """Take in new notes and embed what is new. Returns the model, if there is one to use."""
        store = self._store
        try:
            copy_notes(store)
            if self._semantic and store.value(f"SELECT 1 FROM memories WHERE {CURRENT} LIMIT 1"):
                return ready_model(store, self._progress)
        except StoreError as error:  # a store that is only full or read-only can still answer
            if store.depth:
                raise
            store.folder.notify(f"searching by keywords, without new notes: {error.message}")
        return None


def _rank(store: Store, query: str, model: Model | None, filters: Where, pool: int) -> list[Record]:
    """Matching rows, best first, each with its `score` and whether it `bears` on the query."""
    keywords = Keywords(store, query)
    candidates = keywords.candidates(filters, pool)
    if model:
        vector = model.embed([query])[0]
        candidates.update(store.search.nearest(vector, filters, pool))
    neighbours = _neighbours(store, candidates)
    rows = {row["id"]: row for row in Rows(store).having("id", neighbours, filters)}
    matches = keywords.matches(rows.values())
    closeness: Scores = {}
    if model:
        cosines = store.search.cosines(vector, list(rows))
        closeness = {id: model.closeness(cosine) for id, cosine in cosines.items()}

    bonus = {
        id: SUBJECT_BONUS if row["terms"].partition(" ")[0] in keywords.weights else 1.0
        for id, row in rows.items()
    }
    alone = _fuse(matches, closeness, {id: {} for id in rows}, bonus)
    scores = _fuse(matches, closeness, neighbours, bonus)
    if not scores:
        return []
    # Neighbours fill in behind the best direct hit, and never displace it. Ties go to the newer.
    best = max(alone, key=lambda id: (alone[id], id))
    scores[best] = max(scores.values())
    ranked = sorted(scores, key=lambda id: (id == best, scores[id], id), reverse=True)

    by_chance = 0.18 + 0.035 * log10(keywords.size)  # the nearest of more texts is nearer
    for id in ranked:
        near = closeness.get(id, FAINT)
        bears = near >= by_chance or (near >= FAINT and keywords.bear_on(rows[id]))
        rows[id] |= {"score": scores[id], "bears": bears}
    return [rows[id] for id in ranked]


def _fuse(
    matches: dict[int, dict[str, float]], closeness: Scores, neighbours: Neighbours, bonus: Scores
) -> Scores:
    """Keyword and meaning scores, each as a share of its best, added up and scaled to 1."""
    by_words: Scores = {}
    by_meaning: Scores = {}
    for id, own in matches.items():
        # An answer rarely repeats the words of the question before it. So a neighbour lends the
        # terms that a text lacks, but adds nothing to those that it has.
        terms = dict(own)
        nearby = 0.0
        for other, share in neighbours[id].items():
            for term, score in matches.get(other, {}).items():
                terms[term] = max(terms.get(term, 0.0), share * score)
            nearby = max(nearby, share * closeness.get(other, 0.0))
        if terms or closeness.get(id, 0.0) >= FAINT:
            by_words[id] = sum(terms.values())
            by_meaning[id] = closeness.get(id, 0.0) + nearby / 2
    by_words, by_meaning = _scaled(by_words), _scaled(by_meaning)
    return _scaled({id: (by_words[id] + by_meaning[id]) * bonus[id] for id in by_words})


def _scaled(scores: Scores) -> Scores:
    top = max(scores.values(), default=0.0) or 1.0
    return {id: score / top for id, score in scores.items()}


def _neighbours(store: Store, ids: set[int]) -> Neighbours:
    """The ids, and those written just before and after each in the same source."""
    places = [(way, distance) for distance in range(len(NEIGHBOUR_SHARES)) for way in "<>"]
    columns = ", ".join(
        f"(SELECT id FROM memories WHERE source = hit.source AND {CURRENT} AND id {way} hit.id "
        f"ORDER BY id {'DESC' if way == '<' else 'ASC'} LIMIT 1 OFFSET {distance})"
        for way, distance in places
    )
    links: Neighbours = {id: {} for id in ids}
    for page in pages(ids):
        sql = f"SELECT id, {columns} FROM memories hit WHERE id IN ({placeholders(len(page))})"
        for id, *around in store.all(sql, page):
            for other, (_, distance) in zip(around, places, strict=True):
                if other is not None:
                    share = NEIGHBOUR_SHARES[distance]
                    links[id][other] = links.setdefault(other, {})[id] = share
    return links
