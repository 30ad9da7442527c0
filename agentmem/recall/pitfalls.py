"""The logged errors that bear on a task."""

from __future__ import annotations

from agentmem.recall.keywords import subjects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.layers.errors import Errors
    from agentmem.results.errors import ErrorResult
    from agentmem.store.base import Store

# Errors have no index of words. The database sifts them by a few, and we judge what is left.
SIFTING_TERMS = 4
CANDIDATES = 15
_IN_EVERY_ERROR = {"error", "fail", "except", "file"}
_PLACES = (
    ("errors", "title", "last_seen"),
    ("fixes", "text", "created"),
    ("error_places", "step", "last_seen"),
)


def related_pitfalls(store: Store, errors: Errors, task: str, limit: int) -> list[ErrorResult]:
    """Errors whose title, fix or step shares a subject with the task: the fixed ones first."""
    wanted = subjects(task[:1000]) - _IN_EVERY_ERROR
    longest = sorted(wanted, key=lambda term: (-len(term), term))[:SIFTING_TERMS]
    patterns = [f"%{term.removesuffix('i') or term}%" for term in longest]  # retri: retry
    shared: dict[str, set[str]] = {}
    for table, column, time in _PLACES if patterns else ():
        test = " OR ".join([store.search.like.format(column)] * len(patterns))
        sql = (
            f"SELECT fingerprint, {column} FROM {table} WHERE {test} ORDER BY +{time} DESC LIMIT ?"
        )
        for fingerprint, text in store.all(sql, (*patterns, CANDIDATES)):
            shared.setdefault(fingerprint, set()).update(wanted & subjects(text))
    found = [errors.get(fingerprint) for fingerprint, terms in shared.items() if terms]
    found.sort(key=lambda error: (not error["fix"], -len(shared[error["fingerprint"]])))
    return found[:limit]
