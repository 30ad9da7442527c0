"""Awaits a step. Only the user's own coroutine runs on the event loop."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from agentmem.steps.functions.shared_driver import ENDED, RAISED, Job
from agentmem.steps.model import FAILED
from agentmem.steps.needs import BLOCK, PAUSE
from agentmem.steps.work import Outcome

if TYPE_CHECKING:
    from agentmem.steps.runner import Ending, Runner


class AsyncDriver:
    """A cancellation waits for a write that is under way, so that no result is lost to it."""

    def __init__(self, runner: Runner) -> None:
        self._loop = asyncio.get_running_loop()
        self._job = Job(runner, self._hand_back)
        self._handed_back = asyncio.Event()
        self._cancelled: asyncio.CancelledError | None = None

    async def drive(self) -> Ending:
        job = self._job
        while True:
            await self._advance()
            if job.need in (ENDED, RAISED):
                if self._cancelled:
                    raise self._cancelled
                return job.ending()
            try:
                job.answer = await self._meet_need()
            except GeneratorExit:  # the loop is gone
                raise
            except BaseException as error:
                job.answer = error

    async def _advance(self) -> None:
        self._handed_back.clear()
        self._job.submit()
        while not self._handed_back.is_set():
            try:
                await self._handed_back.wait()
            except asyncio.CancelledError as cancelled:
                if self._job.withdraw():
                    raise
                self._cancelled = cancelled

    async def _meet_need(self) -> object:
        job = self._job
        if job.need == BLOCK:
            return await self._block()
        if self._cancelled and job.need != PAUSE and job.runner.holds_lease:
            outcome = Outcome(FAILED, error="cancelled before it began")
            outcome.final = True
            return outcome
        if self._cancelled:
            raise self._cancelled
        return await (asyncio.sleep(job.given) if job.need == PAUSE else job.given())

    async def _block(self) -> object:
        blocking = self._loop.run_in_executor(None, self._job.given)
        while not blocking.done():
            try:
                await asyncio.wait([blocking])
            except asyncio.CancelledError as cancelled:
                self._cancelled = cancelled
        return blocking.result()

    def _hand_back(self) -> None:
        with suppress(RuntimeError):  # the loop is closed
            self._loop.call_soon_threadsafe(self._handed_back.set)
