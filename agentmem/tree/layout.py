"""Puts steps in the order, and at the depth, at which the tree draws them.

Of the steps that follow a step, the one that leads to the latest work goes on flat below it, and
the others fork off. Nothing here recurses, since a chain may be a million steps long.
"""

from __future__ import annotations

import time
from bisect import bisect
from collections import Counter

from agentmem.steps.model import ABANDONED, DONE, RUNNING, SUPERSEDED, UNKNOWN, WAITING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from agentmem.steps.model import Step

    Arrange = Callable[[list["Row"], list["Row"]], list["Row"]]

# A row's state is done, running, waiting, failed, abandoned, or one of these.
UNSETTLED = "unknown"
RETRIED = "retried"  # it did not succeed, and a later attempt took over
FAN = "fan"  # heads the steps that share a parent and a `prefix/`
FOLD = "fold"  # stands for steps that are not drawn
EARLIER = "earlier"  # stands for all steps up to its number

_DEEPEST = 10


class Row:
    """A line of the tree. The defaults keep the row of an ordinary step small."""

    name = status = ""
    parent: int | None = None
    enclosing: int | None = None
    started = 0.0
    duration: float | None = None
    exit_code: int | None = None
    why: str | None = None
    host: str | None = None
    error: str | None = None
    fingerprint: str | None = None
    advice: Sequence[str] = ()  # lines on how to get past its error
    stale: str | None = None  # why it is; on a fan-out, why one of its items is
    usual: float | None = None  # its time in the job's last good run, if that was much less
    attempts = 1  # how many it took, where the earlier ones are not drawn
    alike = 0  # how many steps that were not read have its status and its error
    like: float | None = None  # on a fold: the step whose status and error all of its steps have
    tally: Counter[str] | None = None  # by state, the steps that the row heads or stands for
    after: int | None = None  # the parent, where the row's place does not tell it
    depth = 0
    forks = False  # it starts a branch, rather than going on from the row above
    set_apart = False  # a fork that would otherwise pass for one more item of a fan-out

    def __init__(self, state: str, number: float = 0) -> None:
        self.state, self.number = state, number  # A fold may lie between two numbers.

    @property
    def is_step(self) -> bool:
        return self.tally is None

    def stands_for(self) -> Counter[str]:
        return Counter({self.state: 1 + self.alike}) if self.tally is None else self.tally


def step_row(step: Step) -> Row:
    row = Row(state_of(step.standing, step.status), step.number)
    row.name, row.parent, row.enclosing = step.name, step.parent, step.enclosing
    row.started, row.why = step.started, step.why
    if ended := time.time() if step.status in (RUNNING, WAITING) else step.ended:
        row.duration = max(ended - step.started, 0)
    if step.status != DONE:
        row.status, row.exit_code, row.host = step.status, step.exit_code, step.host
        row.error, row.fingerprint = step.error, step.fingerprint
    elif step.error:  # its function raised an exception that is kept as its result
        row.why = "; ".join(filter(None, (f"raised {step.error}", step.why)))
    return row


def summary_row(state: str, tally: Counter[str], number: float = 0) -> Row:
    row = Row(state, number)
    row.tally = tally
    return row


def state_of(standing: str, status: str) -> str:
    if standing == ABANDONED:
        return ABANDONED
    if standing == SUPERSEDED and status != DONE:
        return RETRIED
    return UNSETTLED if status in UNKNOWN else status


def without(steps: list[Row], is_hidden: Callable[[Row], bool]) -> list[Row]:
    """Leave steps out. Their children hang from their parents instead."""
    parents: dict[float | None, int | None] = {}
    for step in steps:
        step.parent = parents.get(step.parent, step.parent)
        if is_hidden(step):
            parents[step.number] = step.parent
    return [step for step in steps if step.number not in parents] or steps


def laid_out(steps: list[Row], arrange: Arrange | None = None) -> list[Row]:
    """`steps`, given by number, in drawing order and with a row at the head of each fan-out.

    `arrange` gets a fan-out's items and those that must stay, and returns the rows to draw.
    """
    tree = _Tree(steps, arrange)
    rows: list[Row] = []
    waiting = tree.below(tree.root)[::-1]
    while waiting:
        rows.append(row := waiting.pop())
        waiting += reversed(tree.below(row))
    return rows


class _Tree:
    def __init__(self, steps: list[Row], arrange: Arrange | None) -> None:
        self.root = Row(EARLIER)
        self._arrange = arrange
        self._steps = {step.number: step for step in steps}
        self._done = [step.number for step in steps if step.state == DONE]
        self._inside: dict[Row, list[Row]] = {}  # nested steps, or the items of a fan-out
        self._followers: dict[Row, list[Row]] = {}
        # The latest step that each row leads to. Any that counts outranks all abandoned ones.
        self._reach = {
            step: step.number - 2**40 if step.state == ABANDONED else step.number for step in steps
        }
        for step in reversed(steps):  # a step always hangs from an earlier one
            above = self._hang(step)
            if above is not self.root:
                self._reach[above] = max(self._reach[above], self._reach[step])

    def below(self, row: Row) -> list[Row]:
        """The rows that hang from `row`, in order, each given its depth."""
        inside = self._inside.pop(row, [])[::-1]
        # Those nested in a step are arranged only where some of them were merely counted.
        if self._arrange and (row.state == FAN or any(each.alike for each in inside)):
            inside = self._arrange(inside, [each for each in inside if each in self._followers])
        branches = self._with_fans(self._followers.pop(row, [])[::-1])
        onward = max(branches, key=self._reach.__getitem__, default=None)
        if onward and self._reach[onward] < 0 and self._reach.get(row, 0) >= 0:
            onward = None  # where abandoning begins is a fork, even with nothing beside it
        forks = [branch for branch in branches if branch is not onward]
        for side in inside + forks:
            side.depth = min(row.depth + 1, _DEEPEST)
        for side in forks + inside if row.state == FAN else forks:
            side.forks = True
        if forks and row.state == FAN:
            forks[0].set_apart = True
        if not onward:
            return inside + forks
        onward.depth = row.depth
        return [*inside, *forks, onward]

    def _hang(self, step: Row) -> Row:
        parent = self._parent(step)
        outer = self._steps.get(step.enclosing or 0)
        if outer and parent.enclosing != step.enclosing:
            self._inside.setdefault(outer, []).append(step)
            return outer
        # After a step that failed, the step completed last may be one nested in it.
        while not outer and parent.enclosing and parent.enclosing in self._steps:
            parent = self._steps[parent.enclosing]
        self._followers.setdefault(parent, []).append(step)
        return parent

    def _parent(self, step: Row) -> Row:
        """The parent or, if that was compacted or not read, the last done step before it."""
        if step.parent and step.parent in self._steps:
            return self._steps[step.parent]
        at = bisect(self._done, step.parent or 0)
        return self._steps[self._done[at - 1]] if at else self.root

    def _with_fans(self, followers: list[Row]) -> list[Row]:
        if len(followers) < 2:
            return followers
        groups: dict[object, list[Row]] = {}
        for step in followers:
            prefix, slash, _ = step.name.partition("/")
            groups.setdefault((prefix, step.state == ABANDONED) if slash else step, []).append(step)
        rows: list[Row] = []
        for group in groups.values():
            rows += [self._fan(group)] if _is_fan(group) else group
        return rows

    def _fan(self, items: list[Row]) -> Row:
        tally: Counter[str] = Counter()
        for item in items:
            tally.update(item.stands_for())
        fan = summary_row(FAN, tally)
        fan.name, fan.parent = items[0].name, items[0].parent
        fan.started = min(item.started for item in items)
        fan.stale = next((item.stale for item in items if item.stale), None)
        if any(item.duration for item in items):
            fan.duration = max(map(_end, items)) - fan.started
        self._inside[fan] = items[::-1]
        self._reach[fan] = self._furthest(items)
        # Work goes on from whichever item ended last, but it follows the fan-out as a whole.
        if followed := [item for item in items if item in self._followers]:
            last = max(followed, key=lambda item: self._furthest(self._followers[item]))
            followers = self._followers[fan] = self._followers.pop(last)
            began = followers[-1].started
            if followed[1:] or any(
                item.state == DONE and _end(last) < _end(item) < began for item in items
            ):
                for step in followers:
                    step.after = step.parent
        return fan

    def _furthest(self, rows: Iterable[Row]) -> float:
        return max(map(self._reach.__getitem__, rows))


def _is_fan(group: list[Row]) -> bool:
    return len({step.name for step in group}) > 1 or not all(step.is_step for step in group)


def _end(row: Row) -> float:
    return row.started + (row.duration or 0)
