"""A driver for many runners in one process.

The calling thread does all the deciding and writing, and workers only wait for commands. A step is
claimed only when a worker is free for it, in the commit that records the steps just ended. So a
kill leaves no more steps unknown than there are workers.
"""

from __future__ import annotations

import heapq
import threading
import time
from collections import deque
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue

from agentmem.exceptions import AgentmemError
from agentmem.steps.model import DONE
from agentmem.steps.needs import BLOCK, CALL, PAUSE, WRITE
from agentmem.steps.shared_write import write_together
from agentmem.steps.work import Outcome

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.steps.runner import Ending, Runner
    from agentmem.values import Json

_LONGEST_SLEEP = 0.2


class Task:
    """A runner, and who is to hear how it ended."""

    def __init__(self, runner: Runner, on_end: Callable[[Ending | AgentmemError], None]) -> None:
        self.runner, self.on_end, self.plan = runner, on_end, runner.plan()


class Pool:
    def __init__(self, workers: int, interval: float) -> None:
        """`interval` is the least time between two starts."""
        self.calling: set[Task] = set()
        self.claims = True  # False lets the attempts under way end, and begins no other
        self._size, self._interval, self._next_start = workers, interval, 0.0
        self._workers: list[threading.Thread] = []
        self._calls: SimpleQueue[tuple[Task, Callable[[], Json]] | None] = SimpleQueue()
        self._events: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._deciding: deque[tuple[Task, Callable[[], Json]]] = deque()
        self._writes: list[tuple[Task, Callable[[], Json]]] = []
        self._paused: list[tuple[float, int, Task]] = []
        self._order = count()
        self._has_failure = False  # among the writes that are due

    @property
    def has_room(self) -> bool:
        """Whether another task should be made ready for the next free worker."""
        return len(self._deciding) < self._size

    @property
    def is_idle(self) -> bool:
        recording = any(task.runner.holds_lease for *_, task in self._paused)
        waiting = self.claims and (self._deciding or self._paused)
        return not (self.calling or self._writes or recording or waiting)

    def add(self, task: Task) -> None:
        self._advance(task, None, is_new=True)

    def wake(self) -> None:
        """End the wait in `turn`. Any thread or signal handler may call this."""
        self._events.put(lambda: None)

    def turn(self) -> None:
        """Make the writes that are due, or else wait for a moment until something happens."""
        had_news = self._take_events(0)
        now = time.monotonic()
        while self._paused and self._paused[0][0] <= now:
            self._advance(heapq.heappop(self._paused)[2], None)
        free = self._size - len(self.calling) if self.claims and now >= self._next_start else 0
        if self._has_failure:  # whoever hears of it may want no more claims
            free, self._has_failure = 0, False
        free = min(free, len(self._deciding), 1 if self._interval else free)
        batch, self._writes = [*self._writes, *(self._deciding.popleft() for _ in range(free))], []
        if batch:
            results = write_together([(task.runner, write) for task, write in batch])
            # Those that were claimed come last in the batch, and should start first.
            for (task, _), result in reversed(list(zip(batch, results, strict=True))):
                self._advance(task, result)
            return
        if had_news:  # which the caller may want to act on
            return
        due = [at for at, *_ in self._paused[:1]] + [at for at in [self._next_start] if at > now]
        self._take_events(min([_LONGEST_SLEEP, *(at - now for at in due)]))

    def close(self) -> None:
        for _ in self._workers:
            self._calls.put(None)

    def _take_events(self, patience: float) -> bool:
        """Whether there were any."""
        try:
            self._events.get(patience > 0, patience)()
        except Empty:
            return False
        while not self._events.empty():
            self._events.get()()
        return True

    def _advance(self, task: Task, result: Json, *, is_new: bool = False) -> None:
        """Carry a plan on to its next need that takes a write, a worker or a pause."""
        try:
            while True:
                failed = isinstance(result, BaseException)
                need, given = task.plan.throw(result) if failed else task.plan.send(result)
                if need in (WRITE, CALL, PAUSE):
                    break
                result = _attempt(given) if need == BLOCK else None  # the caller tells of changes
        except StopIteration as end:
            return task.on_end(end.value)
        except AgentmemError as error:
            return task.on_end(error)
        if need == PAUSE:
            heapq.heappush(self._paused, (time.monotonic() + given, next(self._order), task))
        elif need == CALL:
            self._call(task, given)
        elif not task.runner.is_deciding:
            self._writes.append((task, given))
        elif is_new:
            self._deciding.append((task, given))
        else:
            self._deciding.appendleft((task, given))
        return None

    def _call(self, task: Task, function: Callable[[], Json]) -> None:
        self.calling.add(task)
        if task.runner.holds_lease and self._interval:
            self._next_start = time.monotonic() + self._interval
        if len(self.calling) > len(self._workers):
            self._workers.append(threading.Thread(target=self._work, daemon=True))
            self._workers[-1].start()
        self._calls.put((task, function))

    def _work(self) -> None:
        while call := self._calls.get():
            task, function = call
            self._events.put(partial(self._called, task, _attempt(function)))

    def _called(self, task: Task, result: Json) -> None:
        self.calling.remove(task)
        self._has_failure |= isinstance(result, Outcome) and result.status != DONE
        self._advance(task, result)


def _attempt(function: Callable[[], Json]) -> Json:
    try:
        return function()
    except Exception as error:
        return error
