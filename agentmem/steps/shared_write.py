"""The writes of many steps under one commit, which is what a write mostly costs."""

from __future__ import annotations

from contextlib import ExitStack

from agentmem.exceptions import Busy, Unreachable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import TypeAlias

    from agentmem.steps.runner import Runner
    from agentmem.values import Json

    Write: TypeAlias = tuple[Runner, Callable[[], Json]]

# Each name takes a lock on PostgreSQL, whose table of locks all its clients share.
MOST_AT_ONCE = 128


def write_together(writes: Sequence[Write]) -> list[Json | BaseException]:
    """Each write's result or exception, once all is durable. The runners share one store."""
    results: list[Json] = [None] * len(writes)
    waiting = list(range(len(writes)))
    while waiting:
        # A name's second write must see its first, so it waits for the next commit.
        first_of_name: dict[tuple[str, str], int] = {}
        for index in waiting[:MOST_AT_ONCE]:
            first_of_name.setdefault(_lock_of(writes[index]), index)
        batch = list(first_of_name.values())
        for index, result in zip(batch, _try([writes[index] for index in batch]), strict=True):
            results[index] = result
        taken = set(batch)
        waiting = [index for index in waiting if index not in taken]
    return results


def _try(writes: Sequence[Write]) -> list[Json | BaseException]:
    try:
        return _commit(writes)
    except Exception as error:
        if len(writes) == 1 or isinstance(error, Busy | Unreachable):
            return [error] * len(writes)
    # One write's fault has undone them all. This is rare, so savepoints would cost more.
    return [_try([write])[0] for write in writes]


def _commit(writes: Sequence[Write]) -> list[Json]:
    # Every worker takes its locks before any change and in one order, so none waits in a circle.
    with ExitStack() as transaction:
        for runner, _ in sorted(writes, key=_lock_of):
            claim = runner.claim
            transaction.enter_context(claim.ledger.write(claim.name, refuses_first=True))
        for runner, _ in writes:
            runner.look_ahead()
        by_session = sorted(enumerate(writes), key=lambda each: _lock_of(each[1])[0])
        results = {index: write() for index, (_, write) in by_session}
    return [results[index] for index in range(len(writes))]


def _lock_of(write: Write) -> tuple[str, str]:
    claim = write[0].claim
    return claim.ledger.name, claim.name
