"""Recall's filters as a condition on `memories`."""

from __future__ import annotations

from agentmem.exceptions import BadInput
from agentmem.recall.checks import given_labels
from agentmem.recall.dates import period
from agentmem.recall.rows import pack_tags

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from agentmem.recall.dates import When
    from agentmem.store.search import Where


def where(
    kind: str | None,
    tag: str | Iterable[str] | None,
    source: str | None,
    since: When | None,
    until: When | None,
) -> Where:
    labels = given_labels(kind, source, tag, None)
    tests = [(f"{name} = ?", labels[name]) for name in ("kind", "source") if name in labels]
    # LIKE would ignore case in one database and not in the other.
    tests += [("replace(tags, ?, '') <> tags", pack_tags([t])) for t in labels.get("tags", ())]
    times = {}
    if since is not None:
        times["at >= ?"] = period(since, "--since")[0]
    if until is not None:
        times["at <= ?"] = period(until, "--until")[1]
    if list(times.values()) != sorted(times.values()):
        raise BadInput(f"--since {since} is later than --until {until}")
    tests += times.items()
    return " AND ".join(test for test, _ in tests), [value for _, value in tests]
