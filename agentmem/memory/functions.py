"""The methods of `Memory` that make a Python function a step."""

from __future__ import annotations

from agentmem.memory.steps import StepMethods
from agentmem.steps.inputs import given_fields
from agentmem.values import ABSENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.steps.inputs import Paths
    from agentmem.values import Json


class FunctionMethods(StepMethods):
    def step(
        self,
        name: str,
        function: Callable[..., Json],
        /,
        *args: Json,
        check: Callable[[], Json] | None = None,
        idempotent: bool = False,
        again: bool = False,
        wait: bool = False,
        retries: int = 0,
        input_file: Paths = (),
        output_file: Paths = (),
        input: Json = ABSENT,
        why: str | None = None,
        parent: str | int | None = None,
        **kwargs: Json,
    ) -> Json:
        """Call `function(*args, **kwargs)` once, and return its result as JSON now and later.

        `check` returns None or False if the work has not happened, and its result if it has.
        """
        from agentmem.steps.function import Function

        work = Function(self._project.ledger, function, args, kwargs, check)
        fields = given_fields(why=why, input=input)
        rules = dict(idempotent=idempotent, again=again, wait=wait, retries=retries, parent=parent)
        return work.result(*self._once(name, work, fields, input_file, output_file, rules))
