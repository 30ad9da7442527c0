"""A query's terms: which memories they propose, and what each is worth in one (BM25)."""

from __future__ import annotations

from math import log

from agentmem.recall.date_terms import mentioned_dates
from agentmem.recall.terms import first_line_and_rest, telling_terms, terms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.recall.sources import Candidate, Source
    from agentmem.store.search import Search, Where

SATURATION = 0.9  # BM25's k1 and b, at Anserini's defaults, which suit short passages
LENGTH_PENALTY = 0.4
# A first line tends to be a title: of a bug report, a commit or a section, and of a query too.
FIRST_LINE = 3
QUERY_FIRST_LINE = 3
MAX_TERMS = 200
MAX_MATCHES = 8000  # how many matches the index is asked to rank, whatever the store's size


class Keywords:
    def __init__(self, query: str, sources: Sequence[Source]) -> None:
        words = telling_terms(query) or terms(query)
        wanted = list(dict.fromkeys(words[:MAX_TERMS] + mentioned_dates(query)[:MAX_TERMS]))
        self.size = sum(source.size() for source in sources)
        counts = map(sum, zip(*(source.frequencies(wanted) for source in sources), strict=True))
        ranked = sorted(zip(counts, wanted, strict=True))
        # How many texts hold each term that any text holds, from rare to common.
        self.counts = {term: min(count, self.size) for count, term in ranked if count}
        title = set(terms(query.partition("\n")[0]))
        self.weights = {
            term: log((self.size + 1) / (count + 0.5))
            / (1 if term in title or term.startswith("@") else QUERY_FIRST_LINE)
            for term, count in self.counts.items()
        }
        self._title = title

    def proposed(self, search: Search, where: Where, limit: int) -> set[int]:
        """The best matches of the rarer terms. Common ones are ranked only if these fall short."""
        found = self._best_of(list(self.counts), search, where, limit)
        in_title = [term for term in self.counts if term in self._title]
        if in_title and 2 * len(in_title) < len(self.counts):  # the rest must not drown them
            found |= self._best_of(in_title, search, where, limit)
        return found

    def matches(self, candidates: Sequence[Candidate]) -> dict[Candidate, dict[str, float]]:
        """For each candidate, the score of each term that it holds."""
        held = {each: first_line_and_rest(each.terms) for each in candidates}
        usual = sum(len(first) + len(rest) for first, rest in held.values()) / max(1, len(held))
        scores: dict[Candidate, dict[str, float]] = {}
        for candidate, (first, rest) in held.items():
            length = (len(first) + len(rest)) / usual
            damping = SATURATION * (1 - LENGTH_PENALTY + LENGTH_PENALTY * length)
            scores[candidate] = {}
            for term in sorted(self.weights.keys() & {*first, *rest}):
                count = first.count(term) + rest.count(term) / FIRST_LINE
                saturated = count * (SATURATION + 1) / (count + damping)
                scores[candidate][term] = self.weights[term] * saturated
        return scores

    def _best_of(self, wanted: list[str], search: Search, where: Where, limit: int) -> set[int]:
        found: set[int] = set()
        for tier in self._tiers(wanted):
            if len(found) >= limit:
                break
            if self.counts[tier[0]] > MAX_MATCHES:
                found.update(search.with_all(tier, where, limit))
            else:
                found.update(search.with_any({t: self.weights[t] for t in tier}, where, limit))
        if sum(self.counts[term] for term in wanted) > MAX_MATCHES:
            found.update(search.with_all(wanted, where, limit))
        return found

    def _tiers(self, wanted: list[str]) -> list[list[str]]:
        """Terms from rare to common, in groups of at most MAX_MATCHES matches."""
        tiers: list[list[str]] = []
        room = 0
        for term in wanted:
            if self.counts[term] > room:
                tiers.append([])
                room = MAX_MATCHES
            tiers[-1].append(term)
            room -= self.counts[term]
        return tiers
