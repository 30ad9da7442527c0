"""A Python function as the work of a step."""

from __future__ import annotations

import json
from types import AsyncGeneratorType, CoroutineType, GeneratorType

from agentmem.exceptions import BadInput, NeedsDecision
from agentmem.steps.inputs import given_fields
from agentmem.steps.model import DONE, FAILED, INTERRUPTED
from agentmem.steps.scope import inside
from agentmem.steps.work import Outcome, Work
from agentmem.values.json import dump_json, mask_json
from agentmem.values.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.steps.ledger import Ledger
    from agentmem.steps.runner import Ending
    from agentmem.steps.work import Attempt
    from agentmem.values import Json, Record


class Function(Work):
    kind = "function"

    def __init__(
        self,
        ledger: Ledger,
        function: Callable[..., Json],
        args: tuple[Json, ...],
        kwargs: Record,
        check: Callable[[], Json] | None,
    ) -> None:
        if not callable(function):
            raise BadInput("a step takes the function itself, not the result of calling it")
        self._ledger, self._check = ledger, check
        self._call: Callable[[], Json] = lambda: function(*args, **kwargs)
        self._raised: BaseException | None = None
        self.has_check = check is not None
        given = dump_json([*args, kwargs] if kwargs else args, "an argument of the step")
        self.arguments = json.dumps([bool(kwargs), json.loads(given)], sort_keys=True).encode()
        shown = mask_json(given)[1:-1]
        self.shown = one_line(f"{getattr(function, '__name__', 'function')}({shown})")

    def check(self, key: str) -> Outcome | None:
        assert self._check
        try:
            result = self._check()
        except Exception as error:
            raise NeedsDecision(f"the check could not tell: {error!r}") from error
        if result is None or result is False:
            return None
        return Outcome(DONE, **given_fields(data=result))

    def perform(self, attempt: Attempt) -> Outcome:
        step = attempt.step
        self._raised = None
        token = inside.set(enclosing := self._ledger.scope.within(step))
        try:
            result = self._call()
            if isinstance(result, CoroutineType):
                result.close()
                raise BadInput("a step cannot await: pass lambda: asyncio.run(function())")
            if isinstance(result, GeneratorType | AsyncGeneratorType):  # its work has not begun
                raise BadInput("a step cannot yield: pass lambda: list(function())")
        except BaseException as error:
            self._raised = error
            return _after_exception(error)
        finally:
            inside.reset(token)
            self.may_have_nested = enclosing.was_used
        try:
            return Outcome(DONE, **given_fields(data=result))
        except BadInput as error:  # the work happened all the same, and must not happen again
            problem = error.message.replace("--data", "its result")
            self._raised = BadInput(f"step {step.name!r} is done, but {problem}")
            return Outcome(DONE, cut=1)

    def result(self, ending: Ending) -> Json:
        """What the caller gets: the same JSON value on the first call and on a replay."""
        step, outcome = ending.step, ending.outcome
        if outcome and self._raised:
            raise self._raised
        if outcome and isinstance(data := outcome.fields["data"], bytes):
            return json.loads(data)
        return self._ledger.payloads.value(step.data)


def _after_exception(error: BaseException) -> Outcome:
    stopped = not isinstance(error, Exception)  # KeyboardInterrupt, SystemExit, a cancellation
    if stopped or isinstance(error, TimeoutError):
        outcome = Outcome(INTERRUPTED, error=type(error).__name__)
    elif isinstance(error, NeedsDecision):
        outcome = Outcome(FAILED, error=one_line(error.message))
    else:
        from traceback import format_exception

        outcome = Outcome(FAILED)
        user_frames = error.__traceback__
        while user_frames and user_frames.tb_frame.f_code.co_filename == __file__:
            user_frames = user_frames.tb_next
        outcome.failure = ["".join(format_exception(type(error), error, user_frames))]
    outcome.final = stopped or isinstance(error, NeedsDecision)
    return outcome
