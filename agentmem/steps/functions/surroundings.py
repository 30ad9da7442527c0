"""The step and the LangGraph thread that the calling code is in, also on other threads.

Tasks inherit context variables, and threads do not. A step that was called from a thread pool would
so lose its place, and take another step's result for its own. Nothing tells such a thread from an
unrelated one afterwards, so the place is handed over where the work is.
"""

from __future__ import annotations

import sys
import threading
from contextvars import ContextVar
from functools import wraps

from agentmem.steps.scope import inside

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.values import Json

key: ContextVar[str | None] = ContextVar("idempotency key", default=None)
_graph_config: ContextVar[Json] = ContextVar("LangGraph's configurable", default=None)
_CARRIED: tuple[ContextVar[Json], ...] = (inside, key, _graph_config)

# Each pool's methods that take a function first.
_POOLS = {
    "concurrent.futures.thread": ("ThreadPoolExecutor", "submit"),
    "multiprocessing.pool": ("ThreadPool", "apply_async", "_map_async", "imap", "imap_unordered"),
}
_covered: set[str] = set()
_covering = threading.Lock()


def graph_config() -> Json:
    """The `configurable` of the LangGraph node that is running here, or None."""
    module = sys.modules.get("langchain_core.runnables.config")
    variable = getattr(module, "var_child_runnable_config", None)
    given = ((variable and variable.get()) or {}).get("configurable") or {}
    is_in_thread = given.get("thread_id") is not None and "__pregel_task_id" in given
    return given if is_in_thread else _graph_config.get()


def follow_into_threads() -> None:
    """From now on, a new thread and a pool's work are in the place of the code that began them."""
    if "threading" in _covered and all(name in _covered for name in _POOLS if name in sys.modules):
        return
    with _covering:
        if "threading" not in _covered:
            _cover_threads()
            _covered.add("threading")
        for name, (pool_name, *methods) in _POOLS.items():
            if name not in _covered and (pool := getattr(sys.modules.get(name), pool_name, None)):
                for method in methods:
                    setattr(pool, method, _handing_over(getattr(pool, method)))
                _covered.add(name)


def _cover_threads() -> None:
    start = threading.Thread.start

    @wraps(start)
    def start_here(thread: threading.Thread) -> None:
        if any(place := _place()):
            follow_into_threads()  # It may be the first of a pool, which later serves others.
            thread.run = _in_place(place, thread.run)  # type: ignore[method-assign]
        start(thread)

    threading.Thread.start = start_here  # type: ignore[assignment]


def _handing_over(method: Callable[..., Json]) -> Callable[..., Json]:
    @wraps(method)
    def hand_over(pool: object, /, *args: Json, **kwargs: Json) -> Json:
        if args and type(pool).__name__ != "InterpreterPoolExecutor":  # that one pickles its work
            args = (_in_place(_place(), args[0]), *args[1:])
        elif "func" in kwargs:
            kwargs["func"] = _in_place(_place(), kwargs["func"])
        return method(pool, *args, **kwargs)

    return hand_over


def _place() -> tuple[Json, ...]:
    return inside.get(), key.get(), graph_config()


def _in_place(place: tuple[Json, ...], function: Callable[..., Json]) -> Callable[..., Json]:
    def call(*args: Json, **kwargs: Json) -> Json:
        tokens = [variable.set(value) for variable, value in zip(_CARRIED, place, strict=True)]
        try:
            return function(*args, **kwargs)
        finally:
            for token in tokens:
                token.var.reset(token)

    return call
