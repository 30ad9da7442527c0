"""`each`: runs a command once for every item of a list."""

from __future__ import annotations

import json
import os
import threading
import time
from collections import deque
from functools import cached_property, partial
from itertools import chain
from queue import Empty, Queue

from agentmem.exceptions import AgentmemError, BadInput, Busy, NeedsDecision, StoreError
from agentmem.process.signals import INTERRUPT, Handling, name_of
from agentmem.process.system import allow_open_files
from agentmem.steps import rules
from agentmem.steps.claim import Claim
from agentmem.steps.command.work import Command
from agentmem.steps.lists.finished import FinishedItems
from agentmem.steps.lists.items import item_name
from agentmem.steps.lists.pool import Pool, Task
from agentmem.steps.lists.tally import Tally
from agentmem.steps.request import Shared
from agentmem.steps.runner import Runner
from agentmem.steps.scope import tell_job
from agentmem.values import ABSENT
from agentmem.values.checks import check_name
from agentmem.values.times import parse_duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from agentmem.results import EachResult, Forecast
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.lists.items import Template
    from agentmem.steps.lists.tally import Display
    from agentmem.steps.needs import Observer
    from agentmem.steps.options import RunOptions
    from agentmem.steps.runner import Ending

MAX_JOBS = 128  # each takes a thread and several file descriptors
_PAGE = 500
_AHEAD = 20_000  # how many items' output may wait for an earlier item
_REFRESH = 0.5  # seconds between updates of the Markdown files
_CAUSES = {
    rules.CHANGED: "done, but not as asked for now",
    rules.STALE: "done, but stale",
    rules.UNSETTLED: "whether it took effect is unknown",
    rules.SILENT: "whether it took effect is unknown",
    rules.OLD: "done, but in an earlier run",
    rules.FOREIGN: "done, but in another conversation",
}


class Each:
    def __init__(
        self,
        ledger: Ledger,
        prefix: str,
        template: Template,
        observer: Observer,
        display: Display,
        *,
        jobs: int,
        rate: str | float | None,
        max_failures: int,
    ) -> None:
        if not 1 <= jobs <= MAX_JOBS:
            raise BadInput(f"--jobs is a number from 1 to {MAX_JOBS}")
        if max_failures < 0:
            raise BadInput("--max-failures cannot be negative")
        allow_open_files(64 + 8 * jobs)
        self.prefix = ledger.scope.full_name(check_name(prefix, "prefix").rstrip("/")) + "/"
        self.tally = Tally(ledger.payloads, display)
        self._ledger, self._template, self._observer = ledger, template, observer
        self._display, self._max_failures = display, max_failures
        self._pool = Pool(jobs, _interval(rate))
        self._shared = Shared(template.words, template.shared_inputs, template.has_own_script)
        self._pages: Queue[Sequence[str] | Exception | None] = Queue(20)
        self._items: deque[tuple[str, str, bytes | None]] = deque()
        self._exported = dict(os.environ)
        self._is_read = False
        self._signal: int | None = None
        self._trouble: Exception | None = None
        # Options that no item could take are refused here, before the list is read.
        sample = self._runner("item", f"{self.prefix}item").claim
        sample.request.read_shared()
        self._finished = FinishedItems(template, sample)

    def run(self, groups: Iterable[Sequence[str]]) -> EachResult:
        """`groups` holds the items as they arrive. It is read in a thread, as it may block."""
        self._ledger.own_session()
        threading.Thread(target=self._read, args=(groups,), daemon=True).start()
        refreshed = time.monotonic()
        with Handling(self._pass_on):
            while self._feed() or not self._pool.is_idle:
                self._pool.turn()
                self._show()
                if self._pool.calling and time.monotonic() > refreshed + _REFRESH:
                    self._observer.changed()
                    refreshed = time.monotonic()
        self._pool.close()
        return self._end()

    def forecasts(self, groups: Iterable[Sequence[str]]) -> Iterator[Forecast]:
        from agentmem.steps.forecast import forecast

        for item in chain.from_iterable(groups):
            yield forecast(self._runner(item, item_name(self.prefix, item)).claim)

    def _read(self, groups: Iterable[Sequence[str]]) -> None:
        try:
            for group in groups:
                for start in range(0, len(group), _PAGE):
                    self._pages.put(group[start : start + _PAGE])
                    self._pool.wake()
            self._pages.put(None)
        except Exception as error:
            self._pages.put(error)
        self._pool.wake()

    def _feed(self) -> bool:
        """Give the pool items, from one page at most. False once it will get no more."""
        pool, tally = self._pool, self.tally
        if pool.claims and not self._items:
            self._take_page()
        while self._items and pool.claims and pool.has_room and tally.waiting < _AHEAD:
            item, name, output = self._items.popleft()
            if output is None:
                self._start(item, name)
            else:
                tally.skip(output)
            if not self._items:
                pool.wake()  # so that the next page is not waited for
        return pool.claims and bool(self._items or not self._is_read)

    def _take_page(self) -> None:
        try:
            page = None if self._is_read else self._pages.get_nowait()
        except Empty:
            return
        if page is None or isinstance(page, Exception):
            self._is_read, self._trouble = True, self._trouble or page
            self.tally.total = self.tally.listed
            return
        names = [item_name(self.prefix, item) for item in page]
        try:
            self._items.extend(zip(page, names, self._finished.outputs(page, names), strict=True))
        except AgentmemError as error:
            self._stop(error)

    def _start(self, item: str, name: str) -> None:
        position = self.tally.take()
        try:
            runner = self._runner(item, name)
            runner.claim.fan_began = self._fan_began
        except BadInput as refusal:
            self.tally.refused(position, name, refusal, "")
        except AgentmemError as error:
            self._stop(error)
        else:
            self._pool.add(Task(runner, partial(self._ended, position, runner)))

    def _runner(self, item: str, name: str) -> Runner:
        # An item that another copy is running is waited for, since exit 0 says that all are done.
        options: RunOptions = {**self._template.options(item), "wait": True}
        work = Command(
            self._ledger,
            self._template.command(item),
            options,
            self._observer.notify,
            on_stderr=self._display.error_output,
            exported=self._exported,
        )
        claim = Claim(self._ledger, f"/{name}", work, options, options.get("data", ABSENT))
        claim.item, claim.request.shared = name[len(self.prefix) :], self._shared
        return Runner(claim, self._observer)

    @cached_property
    def _fan_began(self) -> int | None:
        """The tick at which this fan-out first ran, if any step has come after it."""
        session, table = self._ledger.session(), self._ledger.table
        ticks: list[int | None] = [json.loads(session.empty_lists or "{}").get(self.prefix)]
        ticks.append(table.first_tick_under(session.id, self.prefix))
        began = min((tick for tick in ticks if tick is not None), default=None)
        if began is None or not table.has_steps_after(session.id, began, self.prefix):
            return None
        return began

    def _ended(self, position: int, runner: Runner, end: Ending | AgentmemError) -> None:
        claim, tally = runner.claim, self.tally
        claim.work.close()
        if isinstance(end, StoreError | Busy):
            self._stop(end)
        elif isinstance(end, AgentmemError):
            if runner.reason in (rules.OLD, rules.FOREIGN):
                tally.done_elsewhere += 1
            tally.refused(position, claim.name, end, _CAUSES.get(runner.reason, "needs a decision"))
        elif end.outcome:
            tally.attempted(position, end)
        else:
            assert isinstance(claim.work, Command)
            claim.work.replay_effects(end.step)
            tally.skip(None if claim.options.get("no_replay") else end.step.output, position)
        if self._max_failures and tally.failed + tally.undecided >= self._max_failures:
            self._pool.claims = False

    def _show(self, *, to_the_end: bool = False) -> None:
        try:
            self.tally.show(to_the_end=to_the_end)
        except (OSError, AgentmemError) as error:  # as when nobody reads the output any more
            self._stop(error)

    def _stop(self, trouble: Exception) -> None:
        """Begin no more items. Those under way are seen to their end, and recorded."""
        self._pool.claims, self._trouble = False, self._trouble or trouble

    def _pass_on(self, number: int) -> None:
        self._pool.claims, self._signal = False, number
        for task in list(self._pool.calling):
            work = task.runner.claim.work
            assert isinstance(work, Command)
            work.pass_on(number)
        self._pool.wake()

    def _end(self) -> EachResult:
        tally = self.tally
        ended = tally.ran + tally.skipped + tally.failed + tally.undecided
        self._show(to_the_end=True)
        if not tally.listed and self._pool.claims and not self._trouble:
            self._note_empty_list()
        self._observer.changed()
        if self._signal == INTERRUPT:
            raise KeyboardInterrupt  # a shell stops its script only if we die of it too
        if self._trouble:
            raise self._trouble
        result = tally.result(stopped=not self._is_read or ended < tally.listed)
        if self._signal:
            self._observer.notify(f"stopped by {name_of(self._signal)}")
            result["exit_code"] = 128 + self._signal
        elif result["undecided"]:
            tell_job(NeedsDecision(f"items under {self.prefix!r} need a decision"))
        return result

    def _note_empty_list(self) -> None:
        """No step marks the fan-out's place, yet later ones are stale once it gets an item."""
        with self._ledger.write():
            self._ledger.create(session := self._ledger.own_session())
            places = {self.prefix: session.clock + 1} | json.loads(session.empty_lists or "{}")
            changes = {"empty_lists": json.dumps(places), "clock": session.clock + 1}
            self._ledger.table.update_session(session, changes)


def _interval(rate: str | float | None) -> float:
    """The seconds between two starts, from `5`, `5/s`, `100/m` or `10/30s`."""
    if rate is None:
        return 0
    count, _, period = str(rate).strip().lower().partition("/")
    period = {"sec": "s", "min": "m", "hour": "h", "": "s"}.get(period, period)
    try:
        interval = parse_duration(f"1{period}" if period.isalpha() else period, "") / float(count)
    except (ValueError, ZeroDivisionError):
        interval = 0
    if not 0 < interval < 1e9:
        raise BadInput(f"--rate takes starts a second, or a form such as 100/m, not {rate!r}")
    return interval
