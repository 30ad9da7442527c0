"""The methods of `Memory` that make a Python function a step."""

from __future__ import annotations

from agentmem.memory.steps import StepMethods

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.values import Json


class FunctionMethods(StepMethods):
    def step(
        self,
        name: str,
        function: Callable[..., Json],
        /,
        *args: Json,
        check: Callable[[], Json] | None = None,
        **kwargs: Json,
    ) -> Json:
        """Call `function(*args, **kwargs)` once, and return its result as JSON now and later.

        `check` returns None or False if the work has not happened, and its result if it has.
        """
        from agentmem.layers.observer import StepObserver
        from agentmem.steps.claim import Claim
        from agentmem.steps.function import Function
        from agentmem.steps.options import STEP_OPTIONS
        from agentmem.steps.runner import Runner, drive

        project = self._project
        options: Json = {key: kwargs.pop(key) for key in STEP_OPTIONS if key in kwargs}
        work = Function(project.ledger, function, args, kwargs, check)
        observer = StepObserver(project.files, project.session, project.notify)
        return work.result(drive(Runner(Claim(project.ledger, name, work, options), observer)))
