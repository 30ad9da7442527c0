"""The methods of `Memory` that make a Python function a step."""

from __future__ import annotations

import os
import sys

from agentmem.exceptions import BadInput
from agentmem.memory.steps import StepMethods

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Coroutine
    from typing import Any, ParamSpec, TypeVar, Unpack, overload

    from agentmem.steps.functions.call import Call, Errors
    from agentmem.steps.inputs import Names
    from agentmem.steps.options import StepOptions

    P = ParamSpec("P")
    T = TypeVar("T")


class FunctionMethods(StepMethods):
    def once(
        self,
        name: str,
        *,
        check: Callable[..., object] | None = None,
        keep_errors: Errors = (),
        ignore: Names = (),
        **options: Unpack[StepOptions],
    ) -> Callable[[Callable[P, T]], Callable[P, T]]:
        """Make each call of a function, sync or async, a step whose name its arguments fill in.

        The result comes back as its annotated type. An exception of a class in `keep_errors` is a
        result too, and is raised again on a replay. Arguments named in `ignore` are not compared.

        Example:
            @memory.once("score/{job_id}", retries=3)
            def score(job_id: int) -> float:
                return job_id / 2

            assert score(7) == score(job_id=7) == 3.5  # called once, then replayed
        """
        from functools import wraps

        from agentmem.steps.functions.call import is_async, is_coroutine_function
        from agentmem.steps.functions.decorator import Declaration

        if not isinstance(name, str):
            raise BadInput('once takes the name of the step: @memory.once("score/{job_id}")')

        def decorate(function: Callable[P, T]) -> Callable[P, T]:
            local_names = sys._getframe(1).f_locals  # for annotations that name a local class
            declared = Declaration(
                function,
                name,
                options,
                check=check,
                keep_errors=keep_errors,
                ignore=ignore,
                local_names=local_names,
            )

            def call(*args: Any, **kwargs: Any) -> Any:
                return self._take_step(*declared.call(args, kwargs), awaited=is_async(function))

            async def call_async(*args: Any, **kwargs: Any) -> Any:
                return await call(*args, **kwargs)

            wrapper: Callable[P, Any] = call_async if is_coroutine_function(function) else call
            return wraps(function)(wrapper)

        return decorate

    if TYPE_CHECKING:

        @overload
        def step(
            self, name: str, function: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any
        ) -> Coroutine[Any, Any, T]: ...
        @overload
        def step(
            self, name: str, function: Callable[..., T], /, *args: Any, **kwargs: Any
        ) -> T: ...

    def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call `function(*args, **kwargs)` once, and return its result now and on every replay.

        Await it if the function is async. `check`, `keep_errors` and the options of `once` are the
        step's own keywords. One that the function takes too is refused.

        Example:
            assert memory.step("total", sum, [1, 2, 3], retries=2) == 6
        """
        from agentmem.steps.functions.call import call_of_step, is_async

        call = call_of_step(function, args, kwargs)
        return self._take_step(name, call, awaited=is_async(function))

    def idempotency_key(self) -> str:
        """The key of the step that is running, to hand to an API that takes one.

        It stays the same until the step is known to have happened or is asked for something else.

        Example:
            assert len(memory.step("pay", lambda: memory.idempotency_key())) == 36
        """
        from agentmem.steps.functions.surroundings import key

        if found := key.get() or os.environ.get("AGENTMEM_KEY"):
            return found
        raise BadInput("only a step has an idempotency key: ask for it inside the function")

    def _take_step(self, name: str, call: Call, *, awaited: bool) -> Any:
        from agentmem.layers.observer import StepObserver
        from agentmem.steps.functions.running import run, run_async

        project = self._project_of(name)
        observer = StepObserver(project.files, project.session, project.notify)
        return (run_async if awaited else run)(project.ledger, observer, name, call)
