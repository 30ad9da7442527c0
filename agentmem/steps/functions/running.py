"""Takes a call through the runner, with the driver that suits where it is made."""

from __future__ import annotations

import threading

from agentmem.steps.claim import Claim
from agentmem.steps.functions.work import AsyncFunction, Function, InForkedChild
from agentmem.steps.runner import Runner, drive

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.steps.functions.call import Call
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.needs import Observer
    from agentmem.steps.runner import Ending
    from agentmem.values import Json

_threads_in_steps: set[int] = set()


def run(ledger: Ledger, observer: Observer, name: str, call: Call) -> Json:
    work = Function(call)
    work.claim = Claim(ledger, name, work, call.options)
    try:
        ending = _drive(Runner(work.claim, observer))
    except InForkedChild:
        pass
    else:
        return work.result(ending, work.stored(ending))
    return work.as_it_ended()


async def run_async(ledger: Ledger, observer: Observer, name: str, call: Call) -> Json:
    from asyncio import to_thread

    from agentmem.steps.functions.async_driver import AsyncDriver

    work = AsyncFunction(call)
    work.claim = Claim(ledger, name, work, call.options)
    try:
        ending = await AsyncDriver(Runner(work.claim, observer)).drive()
    except InForkedChild:
        pass
    else:
        must_read = not ending.outcome and ledger.payloads.is_apart(ending.step.data or b"")
        stored = await to_thread(work.stored, ending) if must_read else work.stored(ending)
        return work.result(ending, stored)
    return work.as_it_ended()


def _drive(runner: Runner) -> Ending:
    """A thread that is not alone shares commits. The main one never does, as signals land there."""
    me = threading.get_ident()
    is_outermost = me not in _threads_in_steps
    _threads_in_steps.add(me)
    try:
        if len(_threads_in_steps) == 1 or threading.current_thread() is threading.main_thread():
            return drive(runner)
        from agentmem.steps.functions.shared_driver import drive_from_thread

        return drive_from_thread(runner)
    finally:
        if is_outermost:
            _threads_in_steps.discard(me)
