"""Whether what a step was built on has been done anew since. docs/steps.md has the rules."""

from __future__ import annotations

import json

from agentmem.steps.lineage import NO_OUTCOME, has_changed_since
from agentmem.steps.table import ALL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from agentmem.steps.model import Step
    from agentmem.steps.table import Table
    from agentmem.values import Record

_NAMED = 3
_LIKELY_ENOUGH = 50
_LATEST = 10


def causes(
    table: Table, last_change: int, step: Step, after: Sequence[str] | None = None
) -> list[str]:
    """Why a step is stale, if it is.

    `last_change` is its session's `changed`. `after` is what it follows, if that is given anew.
    """
    called = step.called
    if "folder" not in called:  # it was recorded by hand, or in format 1
        return []
    found = []
    if within := called.get("within"):
        outer = table.newest(step.session, within)
        if outer and (outer.renewed or 0) > step.tick:
            found.append(f"{within!r}, in which it is nested, has started anew")
    after = called.get("after") if after is None else after
    if after is not None:
        changed = [other for name in after for other in _changed_of(table, step, name)]
    elif last_change > step.tick:
        changed = _changed_before(table, step, called)
    else:
        changed = []
    found += [_cause(other, step) for other in changed[:_NAMED]]
    return [*found, "and so have more"] if changed[_NAMED:] else found


def _changed_of(table: Table, step: Step, name: str) -> list[Step]:
    def counts(other: Step) -> bool:
        is_new = (other.first_done or 0) > step.tick
        return other.name != step.name and (is_new or has_changed_since(other, step.tick))

    if name.endswith("/"):
        return _those(counts, lambda limit: table.changed_or_new_under(step, name, limit))
    other = table.newest(step.session, name)
    return [other] if other and counts(other) else []


def _changed_before(table: Table, step: Step, called: Record) -> list[Step]:
    around = f"{called.get('within')}/" if "within" in called else ""

    def counts(other: Step) -> bool:
        is_itself = other.name == step.name or around.startswith(f"{other.name}/")
        # A list's new item counts from the list's start, but not for its twin in an earlier list.
        is_later = 0 < len(other.item) <= len(step.item) and other.began > step.began
        return not (is_itself or is_later) and has_changed_since(other, step.tick)

    changed = _those(counts, lambda limit: table.changed_since(step, limit))
    if step.item:
        changed += filter(counts, _changed_without_twin(table, step))
    if changed and (makers := _makers_of_inputs(table, step, called["files"])):
        return list(filter(counts, makers))
    return changed


def changed_fans(table: Table, session: int, besides: str | None) -> dict[str, list[Step]]:
    """The latest changes stand for all of a fan-out's, so a million cost no more than a few."""
    return table.changed_in_fans(session, _LATEST, besides)


def _changed_without_twin(table: Table, step: Step) -> Iterator[Step]:
    """An item follows all of an earlier fan-out that has no item of its own name."""
    item = step.item.partition("\n")[0]
    for prefix, steps in changed_fans(table, step.session, step.item_of).items():
        followed = [other for other in steps if (other.first_done or 0) < step.began]
        if followed and not table.newest(step.session, prefix + item):
            yield from followed


def _makers_of_inputs(table: Table, step: Step, inputs: dict[str, str]) -> list[Step]:
    """The earlier steps whose output files are among its inputs. It follows only those."""

    def overlap(one: str, other: str) -> bool:
        return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")

    return [
        other
        for other in (table.with_outputs(step.session, step.item) if inputs else ())
        if other.first_done is not None and other.first_done < step.began
        if other.name != step.name
        if any(overlap(made, used) for made in json.loads(other.outputs or "{}") for used in inputs)
    ]


def _those(counts: Callable[[Step], bool], read: Callable[[int], list[Step]]) -> list[Step]:
    """One cause is enough, so all candidates are read only if the first are all in vain."""
    first = read(_LIKELY_ENOUGH)
    found = list(filter(counts, first))
    return found if found or len(first) < _LIKELY_ENOUGH else list(filter(counts, read(ALL)))


def _cause(other: Step, step: Step) -> str:
    then = [outcome for since, outcome in json.loads(other.earlier or "[]") if since < step.tick]
    if not other.changed or then[-1:] == [NO_OUTCOME]:
        return f"{other.name!r} has been done since"
    return f"{other.name!r} has run again since, with another outcome"
