"""Drives steps that run side by side, on one thread for each store, so that they share commits.

That thread takes a runner's plan as far as it can. What would hold up other steps goes back to the
caller: the user's function, a pause, and the reading of files.
"""

from __future__ import annotations

import os
import threading
import time
from queue import Empty, SimpleQueue
from weakref import WeakKeyDictionary

from agentmem.steps.needs import BLOCK, CALL, CHANGED, PAUSE, WRITE
from agentmem.steps.shared_write import write_together

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.steps.runner import Ending, Runner
    from agentmem.store.base import Store
    from agentmem.values import Json

ENDED = "ended"  # with the runner's Ending
RAISED = "raised"  # with the exception
_LONGEST_PATIENCE = 0.003  # seconds for which a commit waits for others to join it
_IDLE = 0.05  # seconds after which the thread ends; it must not keep the program from ending


class Job:
    """A plan and the need at which it stands. The caller or the thread has it, never both."""

    def __init__(self, runner: Runner, hand_back: Callable[[], object]) -> None:
        self.runner, self.hand_back = runner, hand_back
        self.need: str = ""
        self.given: Json = None
        self.answer: Json = None  # to the need; an exception is raised in the plan
        self.plan = runner.plan()
        self._unclaimed = threading.Lock()  # whoever takes it first decides whether the job starts
        self._is_started = False

    def submit(self) -> None:
        _driver_of(self.runner.claim.ledger.store).add(self)

    def withdraw(self) -> bool:
        """Take the job back if nothing has been written for it, such as while the store is busy."""
        return self._unclaimed.acquire(blocking=False)

    def go_on(self) -> None:
        answer, self.answer = self.answer, None
        try:
            if isinstance(answer, BaseException):
                self.need, self.given = self.plan.throw(answer)
            else:
                self.need, self.given = self.plan.send(answer)
        except StopIteration as end:
            self.need, self.given = ENDED, end.value
        except BaseException as error:
            self.need, self.given = RAISED, error

    def meet(self, function: Callable[[], Json]) -> None:
        try:
            self.answer = function()
        except BaseException as error:
            self.answer = error

    def write(self) -> Json:
        if not self._is_started:
            if not self._unclaimed.acquire(blocking=False):
                return _Withdrawn()
            self._is_started = True
        return self.given()

    def ending(self) -> Ending:
        if self.need == RAISED:
            raise self.given
        ending: Ending = self.given
        return ending


class _Withdrawn(BaseException):
    """Ends the plan of a job whose caller has gone."""


class _Driver:
    def __init__(self) -> None:
        self.process = os.getpid()
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._guard = threading.Lock()
        self._is_running = False

    def add(self, job: Job) -> None:
        with self._guard:
            if not self._is_running:
                threading.Thread(target=self._serve, name="agentmem steps", daemon=False).start()
                self._is_running = True
            self._jobs.put(job)

    def _serve(self) -> None:
        written: list[Job] = []
        patience, has_company = 0.0, False
        while jobs := written + self._arrivals(wait=not written):
            has_company |= len(jobs) > 1
            written = [job for job in jobs if _reaches_write(job)]
            if not written:
                continue
            if has_company:  # Those who have just got their answers are about to come back.
                time.sleep(patience)
                written += [job for job in self._arrivals(wait=False) if _reaches_write(job)]
            began = time.monotonic()
            results = write_together([(job.runner, job.write) for job in written])
            for job, result in zip(written, results, strict=True):
                job.answer = result
            patience = min((time.monotonic() - began) / 8, _LONGEST_PATIENCE)
            has_company = len(written) > 1

    def _arrivals(self, *, wait: bool) -> list[Job]:
        jobs = []
        try:
            if wait:
                jobs.append(self._jobs.get(timeout=_IDLE))
        except Empty:
            pass
        with self._guard:
            while not self._jobs.empty():
                jobs.append(self._jobs.get())
            self._is_running = bool(jobs) or not wait
        return jobs


def _reaches_write(job: Job) -> bool:
    """Take the plan to its next write, or else give the job back."""
    while True:
        job.go_on()
        if job.need == WRITE:
            return True
        if job.need == CHANGED:
            job.meet(job.runner.observer.changed)
        elif job.need == BLOCK and not job.runner.claim.reads_files:
            job.meet(job.given)
        else:
            job.hand_back()
            return False


_drivers: WeakKeyDictionary[Store, _Driver] = WeakKeyDictionary()


def _driver_of(store: Store) -> _Driver:
    driver = _drivers.get(store) or _drivers.setdefault(store, _Driver())
    if driver.process != os.getpid():  # threads do not cross a fork
        driver = _drivers[store] = _Driver()
    return driver


def drive_from_thread(runner: Runner) -> Ending:
    """As `drive`, for one of several threads that take steps at once."""
    handed_back: SimpleQueue[None] = SimpleQueue()
    job = Job(runner, lambda: handed_back.put(None))
    while True:
        job.submit()
        handed_back.get()
        if job.need == PAUSE:
            time.sleep(job.given)
        elif job.need in (CALL, BLOCK):
            job.meet(job.given)
        else:
            return job.ending()
