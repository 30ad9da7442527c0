"""Finds logged errors, and what is known about getting past them."""

from __future__ import annotations

from agentmem.errors.table import Error, ErrorTable
from agentmem.exceptions import BadInput, Busy, NotFound, StoreError
from agentmem.values.text import printable
from agentmem.values.times import timestamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    from agentmem.errors.digest import Digest
    from agentmem.results import ErrorResult, SimilarError
    from agentmem.store.base import Store

    T = TypeVar("T")


class Lookup:
    """In a linked git worktree, it also sees the fixes in the store that all worktrees share."""

    def __init__(self, store: Store) -> None:
        self.table = ErrorTable(store)

    def named(self, reference: str) -> Error:
        """An error by its fingerprint or the start of it, or `last`."""
        start = printable(reference).strip().lower()
        found = []
        if start == "last":
            found = self.table.search(limit=1)
        elif start:
            found = self.table.beginning_with(start, 2) or self.shared(
                lambda table: [error for error in table.beginning_with(start, 2) if error.fix]
            )
        if len(found) > 1:
            raise BadInput(f"several fingerprints begin with {reference!r}; give more of it")
        if not found:
            raise NotFound(f"there is no error {reference!r}; agentmem errors lists them")
        return found[0]

    def same_as(self, digest: Digest) -> Error | None:
        """This store's entry for an error, which an earlier release may have made."""
        from agentmem.errors.index import Index

        error = self.table.get(digest.fingerprint)
        if error and error.fix:
            return error
        older = Index(self.table).known_as(digest.fingerprint)
        if len({each.fix for each in older}) != 1:
            return error
        # That release took errors with different ports for one, so its fix may be for another.
        is_single = older[0].count == 1 and self.table.places(older[0].fingerprint, 1)
        return older[0] if is_single or not digest.terms.service_ports() else error

    def result(
        self, error: Error, digest: Digest | None = None, *, with_similar: bool = True
    ) -> ErrorResult:
        """`digest` is the report at hand, if there is one."""
        fix = error.fix or next((each.fix for each in self.shared_copy(error.fingerprint)), None)
        return {
            "fingerprint": error.fingerprint,
            "title": error.title,
            "count": error.count,
            "new": error.count <= 1,
            "fix": fix,
            "similar": self._similar(error, digest) if with_similar and not fix else None,
            "hint": error.hint,
            "first_seen": timestamp(error.first_seen if error.count else None),
            "last_seen": timestamp(error.last_seen if error.count else None),
            "message": error.excerpt,
        }

    def shared(self, read: Callable[[ErrorTable], list[T]]) -> list[T]:
        """What `read` finds in the shared store, if there is one and it is within reach."""
        worktree = self.table.store.folder.worktree
        try:
            return read(ErrorTable(worktree.shared)) if worktree else []
        except (StoreError, Busy):
            return []

    def shared_copy(self, fingerprint: str) -> list[Error]:
        return self.shared(lambda table: table.several([fingerprint]))

    def _similar(self, error: Error, digest: Digest | None) -> SimilarError | None:
        from agentmem.errors.index import Index, terms_of
        from agentmem.errors.similarity import most_similar

        terms, index = terms_of(error), Index(self.table)
        others = index.candidates(terms) + self.shared(lambda t: Index(t).candidates(terms))
        at = most_similar(terms, [terms_of(other) for other in others])
        found = index.older_similar(terms, digest) if at is None else others[at]
        if found is None:
            return None
        return {"fingerprint": found.fingerprint, "title": found.title, "fix": found.fix or ""}


def unsaved(digest: Digest, listing: str, now: float) -> Error:
    """The row for an error that has not been counted yet."""
    return Error(
        fingerprint=digest.fingerprint,
        count=0,
        first_seen=now,
        last_seen=now,
        listing=listing,
        **texts_of(digest),
    )


def texts_of(digest: Digest) -> dict[str, str]:
    return {
        "title": digest.title,
        "excerpt": digest.excerpt,
        "cause": digest.cause,
        "terms": digest.terms.dump(),
    }
