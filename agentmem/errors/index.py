"""Finds, among any number of errors that have a fix, the few that are worth comparing."""

from __future__ import annotations

from agentmem.errors.digest import VERSION, Digest
from agentmem.errors.similarity import Terms, is_within, most_similar
from agentmem.errors.table import NOT_INDEXED
from agentmem.exceptions import Busy, StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.errors.table import Error, ErrorTable

_KEYS = 48  # words of an error that are indexed or looked up
# A word that so many errors have tells nothing, and is not recorded for further ones.
_COMMON = 16
_CANDIDATES = 8


def terms_of(error: Error) -> Terms:
    return Terms.load(error.terms) if error.terms else Digest(error.excerpt).terms


class Index:
    def __init__(self, table: ErrorTable) -> None:
        self._table = table

    def candidates(self, terms: Terms, most_keys: int = _KEYS) -> list[Error]:
        """The fixed errors that share the rarest words with `terms`, the most recent first."""
        scores: dict[str, float] = {}
        for fingerprints in self._postings(terms.keys(most_keys)).values():
            for fingerprint in fingerprints:
                scores[fingerprint] = scores.get(fingerprint, 0) + 1 / len(fingerprints)
        best = sorted(scores, key=scores.__getitem__, reverse=True)[:_CANDIDATES]
        return [error for error in self._table.several(best) if error.fix]

    def known_as(self, fingerprint: str) -> list[Error]:
        """Fixed errors of an earlier release whose excerpts have this fingerprint today."""
        found = self._postings([_alias(fingerprint)]).get(_alias(fingerprint), [])
        return [error for error in self._table.several(found[:_CANDIDATES]) if error.fix]

    def older_similar(self, terms: Terms, digest: Digest | None) -> Error | None:
        """A fixed error of an earlier release, of which only an excerpt is known.

        It stands for its error on every port, and its excerpt may lack the lines that tell the
        cause today. So it is also looked for in the whole of the output.
        """
        if not self._table.has_fix_before(VERSION):
            return None
        whole = digest.all_terms() if digest else terms
        older = [each for each in self.candidates(whole, 10 * _KEYS) if each.fingerprint < VERSION]
        theirs = [terms_of(each).without_ports() for each in older]
        if (at := most_similar(terms, theirs)) is not None:
            return older[at]
        found = [each for each, its in zip(older, theirs, strict=True) if is_within(its, whole)]
        return found[0] if len({each.fix for each in found}) == 1 else None

    def add(self, error: Error) -> None:
        """Call in a write."""
        keys = []
        is_older = error.fingerprint < VERSION
        if is_older or not error.terms:
            digest = Digest(error.excerpt)
            self._table.update(error, terms=digest.terms.dump())
            keys = [_alias(digest.fingerprint)] if is_older else []
        words = Terms.load(error.terms).keys(_KEYS)
        postings = self._table.postings(words)
        words.sort(key=lambda word: len(postings.get(word, ())))
        keys += words[:1] + [word for word in words[1:] if len(postings.get(word, ())) < _COMMON]
        self._table.add_terms(error.fingerprint, keys)

    def _postings(self, keys: list[str]) -> dict[str, list[str]]:
        """Errors that came from a file, an export or an older store are indexed on first need."""
        while NOT_INDEXED in (postings := self._table.postings([NOT_INDEXED, *keys])):
            try:
                self._catch_up(postings.pop(NOT_INDEXED))
            except (StoreError, Busy):
                if self._table.store.depth:
                    raise
                break  # A reader that cannot write makes do with what is indexed.
        return postings

    def _catch_up(self, fingerprints: list[str]) -> None:
        with self._table.store.write("errors"):
            for fingerprint in fingerprints:
                if error := self._table.get(fingerprint):
                    self.add(error)
                self._table.mark_indexed(fingerprint)


def _alias(fingerprint: str) -> str:
    return f"={fingerprint}"
