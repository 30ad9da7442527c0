"""A call of a Python function as the work of a step."""

from __future__ import annotations

import json
import os
import sys
from contextlib import contextmanager
from functools import partial
from types import AsyncGeneratorType, CoroutineType, GeneratorType

from agentmem.exceptions import AgentmemError, BadInput, NeedsDecision
from agentmem.steps.functions import surroundings
from agentmem.steps.functions.identity import Identity
from agentmem.steps.inputs import given_fields
from agentmem.steps.model import DONE, FAILED, INTERRUPTED, RESULT_CUT
from agentmem.steps.scope import inside
from agentmem.steps.work import Outcome, Work
from agentmem.values.text import one_line, prose
from agentmem.ways import Way

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from agentmem.steps.claim import Claim
    from agentmem.steps.functions.call import Call
    from agentmem.steps.runner import Ending
    from agentmem.steps.work import Attempt
    from agentmem.values import Json

RAISED = "agentmem:raised"  # the only key of a result that is an exception


class InForkedChild(BaseException):
    """The function forked, and the child has left it. Only the parent records the step."""


class Function(Work):
    kind = "function"
    claim: Claim

    def __init__(self, call: Call) -> None:
        self.arguments, self.shown = call.described()
        self.has_check = call.check is not None
        self._call = call
        self._identity = Identity(call.function)
        self._process = os.getpid()
        self._returned: Json = None
        self._raised: BaseException | None = None

    def parts(self) -> dict[str, bytes]:
        return self._identity.parts

    def check(self, key: str) -> Json:
        assert self._call.check
        with self._checking(key):
            found = self._call.check()
            if isinstance(found, CoroutineType):
                found.close()
                raise BadInput("only an async step can have an async check")
        return self._verdict(found)

    def perform(self, attempt: Attempt) -> Json:
        handled_before = sys.exception()
        with self._attempting(attempt):
            self._returned = _refuse_unstarted(self._call.start())
        return self._outcome(attempt, handled_before)

    def stored(self, ending: Ending) -> bytes:
        """The result's JSON. On a replay this may read the store."""
        if ending.outcome:
            data: bytes = ending.outcome.fields.get("data", b"")
            return data
        return b"".join(self.claim.ledger.payloads.pieces(ending.step.data))

    def result(self, ending: Ending, raw: bytes) -> Json:
        """What the caller gets. It is built from what is stored, so a replay gives the same."""
        if ending.outcome and self._raised:
            return self.as_it_ended()
        stored = json.loads(raw.decode()) if raw else None
        if isinstance(stored, dict) and RAISED in stored:
            raise self._kept_error(stored[RAISED])
        try:
            return self._call.returns.load(stored, raw)
        except Exception as error:
            raise self._not_replayable(
                "its result does not fit the function's return type", one_line(prose(str(error)))
            ) from error

    def as_it_ended(self) -> Json:
        if self._raised:
            raise self._raised
        return self._returned

    @contextmanager
    def _attempting(self, attempt: Attempt) -> Iterator[None]:
        """Run the function inside its step, and keep what it raises."""
        self._raised = None
        surroundings.follow_into_threads()
        enclosing = self.claim.ledger.scope.within(attempt.step)
        step, key = inside.set(enclosing), surroundings.key.set(attempt.step.key)
        try:
            yield
        except GeneratorExit:  # its event loop is gone, and so is the context
            raise
        except BaseException as error:
            self._raised = error
        surroundings.key.reset(key)
        inside.reset(step)
        self.may_have_nested = enclosing.was_used

    @contextmanager
    def _checking(self, key: str) -> Iterator[None]:
        token = surroundings.key.set(key)
        try:
            yield
        except BadInput:
            raise
        except Exception as error:
            raise NeedsDecision(f"the check could not tell: {prose(repr(error))}") from error
        finally:
            surroundings.key.reset(token)

    def _verdict(self, found: Json) -> Outcome | None:
        if found is None or found is False:
            return None
        if found is True and not self._call.returns.fits(True):  # it happened, and that is all
            return Outcome(DONE)
        return Outcome(DONE, **self._call.returns.fields(found))

    def _outcome(self, attempt: Attempt, handled_before: BaseException | None) -> Outcome:
        if os.getpid() != self._process:
            raise InForkedChild
        self._identity.forget_what_moved()
        if self._raised:
            return self._after_exception(self._raised, handled_before)
        try:
            return Outcome(DONE, **self._call.returns.fields(self._returned))
        except BadInput as error:  # the work happened all the same, and must not happen again
            self._raised = BadInput(f"step {attempt.step.name!r} is done, but {error.message}")
            return Outcome(DONE, cut=RESULT_CUT)

    def _after_exception(self, error: BaseException, handled: BaseException | None) -> Outcome:
        from agentmem.steps.functions.unknown import may_have_happened

        if not isinstance(error, Exception):  # KeyboardInterrupt, SystemExit, a cancellation
            return _final(INTERRUPTED, type(error).__name__)
        if refusal := _only_refusal(error):  # of a nested step, which guards itself
            return _final(FAILED, one_line(refusal.message))
        if any(kind.__name__ == "GraphBubbleUp" for kind in type(error).__mro__):
            return _final(FAILED, "paused by LangGraph")
        if may_have_happened(error, handled):
            return Outcome(INTERRUPTED, error=_title(error))
        if isinstance(error, self._call.keep_errors) and not isinstance(error, AgentmemError):
            from agentmem.steps.functions.kept_errors import dump_error

            kept = given_fields(data={RAISED: dump_error(error)})
            return Outcome(DONE, error=_title(error), **kept)
        outcome = Outcome(FAILED)
        outcome.failure = [_users_traceback(error)]
        return outcome

    def _kept_error(self, stored: Json) -> Exception:
        from agentmem.steps.functions.kept_errors import load_error

        if (error := load_error(stored, self._call.keep_errors)) is not None:
            return error
        return self._not_replayable(f"it raised {stored['type']}, which is not in keep_errors now")

    def _not_replayable(self, cause: str, *details: str) -> NeedsDecision:
        name, ledger = self.claim.name, self.claim.ledger
        way = partial(Way, session=ledger.name if ledger.named else None)
        return NeedsDecision(
            f"step {name!r} is done, but {cause}",
            *details,
            way("see what is stored", "show", name),
            way("store another result", "settle", name, done=True, data="JSON"),
            way("let it run again", "settle", name, failed=True),
        )


class AsyncFunction(Function):
    async def check(self, key: str) -> Outcome | None:
        from asyncio import to_thread
        from inspect import isawaitable, iscoroutinefunction

        check: Callable[[], Json] | None = self._call.check
        assert check
        with self._checking(key):
            found = check() if iscoroutinefunction(check) else await to_thread(check)
            if isawaitable(found):
                found = await found
        return self._verdict(found)

    async def perform(self, attempt: Attempt) -> Outcome:
        handled_before = sys.exception()
        with self._attempting(attempt):
            self._returned = _refuse_unstarted(await self._call.start())
        return self._outcome(attempt, handled_before)


def _refuse_unstarted(result: Json) -> Json:
    """Such a result only promises the work, so the step must not count as done."""
    if isinstance(result, GeneratorType | AsyncGeneratorType):
        raise BadInput("a step cannot yield: pass lambda: list(function())")
    if isinstance(result, CoroutineType):
        result.close()
    if hasattr(type(result), "__await__"):
        if hasattr(result, "cancel"):  # a task, which the loop has had no chance to start
            result.cancel()
        raise BadInput(
            "the step's function returned an awaitable, but is no coroutine function",
            "pass the async function itself: await memory.step(name, function, argument)",
        )
    return result


def _only_refusal(error: BaseException) -> NeedsDecision | None:
    """The error if it is a refusal, or the first of a task group that has nothing else."""
    if isinstance(error, BaseExceptionGroup):
        refusals = list(map(_only_refusal, error.exceptions))
        return refusals[0] if all(refusals) else None
    return error if isinstance(error, NeedsDecision) else None


def _final(status: str, error: str) -> Outcome:
    outcome = Outcome(status, error=error)
    outcome.final = True
    return outcome


def _title(error: BaseException) -> str:
    from traceback import format_exception_only

    return one_line(prose(format_exception_only(error)[0][:2000]))


def _users_traceback(error: BaseException) -> str:
    from traceback import format_exception

    frames, ours = (
        error.__traceback__,
        (os.path.dirname(__file__), contextmanager.__code__.co_filename),
    )
    while frames and frames.tb_frame.f_code.co_filename.startswith(ours):
        frames = frames.tb_next
    return "".join(format_exception(type(error), error, frames))
