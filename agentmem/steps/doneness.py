"""`done` and `pending`, which ask the rules about steps without asking for any work."""

from __future__ import annotations

from itertools import islice

from agentmem.steps import rules
from agentmem.steps.inputs import as_list
from agentmem.steps.model import DONE, Step
from agentmem.steps.scope import note_age

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from agentmem.steps.inputs import Paths
    from agentmem.steps.ledger import Ledger
    from agentmem.store.base import Row

_PAGE = 500


def is_done(ledger: Ledger, name: str, input_file: Paths) -> bool:
    """A stale step is done, since `done x || effect` must never repeat it."""
    paths = as_list(input_file) if input_file else []
    files = _hashed(ledger, paths) if paths else {}
    name = ledger.scope.full_name(name)
    if not (row := _done_among(ledger, [name]).get(name)):
        return False
    _, _, last_change, _, _, _, needs_a_look = row
    if ledger.named and not (needs_a_look or paths or ledger.job_began):
        return True  # the rules would have no fact to go by
    step = _steps(ledger, [row], whole=bool(paths))[name]
    if not _holds(ledger, step, paths, files):
        return False
    if needs_a_look and (found := _causes(ledger, last_change, step)):
        ledger.store.folder.notify(f"{name} is done, but stale: {'; '.join(found)}")
    return True


def pending(ledger: Ledger, lines: Iterable[str], prefix: str, input_file: Paths) -> Iterator[str]:
    """The lines that are not done, or that `run` has to decide on.

    `{}` in an input file's path stands for the line.
    """
    paths = as_list(input_file)
    own_paths = [path for path in paths if "{}" in path]
    shared_paths = [path for path in paths if "{}" not in path]
    shared_files = _hashed(ledger, shared_paths) if shared_paths else {}
    from agentmem.steps.lists.items import item_name

    start = ledger.scope.full_prefix(prefix)
    items = filter(None, map(str.strip, lines.splitlines() if isinstance(lines, str) else lines))
    while page := list(islice(items, _PAGE)):
        names = [
            item_name(start, item) if prefix or item[0] != "/" else item_name("", item.lstrip("/"))
            for item in page
        ]
        found = _done_among(ledger, names)
        asked = [
            row
            for row in found.values()
            if paths or row[-1] or ledger.job_began or not ledger.named
        ]
        steps = _steps(ledger, asked, whole=bool(paths))
        for item, name in zip(page, names, strict=True):
            if name not in found:
                yield item
            elif step := steps.get(name):
                own = [path.replace("{}", item) for path in own_paths]
                files = shared_files | _hashed(ledger, own) if own else shared_files
                holds = _holds(ledger, step, shared_paths + own, files)
                if not holds or _is_outdated(ledger, found[name][2], step):
                    yield item


def _done_among(ledger: Ledger, names: list[str]) -> dict[str, Row]:
    rows = ledger.table.done_among(ledger.name, names)
    archived, lost = rows[0][:2] if rows else (None, ledger.table.has_lost_sessions())
    ledger.check_usable(archived)
    found = {row[3]: row for row in rows if row[3]}
    for name in names if lost else ():
        if name not in found:
            _refuse_if_lost(ledger, name)
    return found


def _refuse_if_lost(ledger: Ledger, name: str) -> None:
    session = ledger.session()
    if rules.may_be_lost(session, ledger.table.newest(session.id, name)):
        from agentmem.steps.refusals import possibly_lost

        raise possibly_lost(ledger, name)


def _steps(ledger: Ledger, rows: Sequence[Row], *, whole: bool) -> dict[str, Step]:
    """The done steps. Only those whose request or lineage matters are read again, in full."""
    steps = {
        name: Step(name=name, number=0, status=DONE, ended=ended, conversation=conversation)
        for _, _, _, name, ended, conversation, _ in rows
    }
    if names := [row[3] for row in rows if whole or row[-1]]:
        in_full = ledger.table.newest_of_each(ledger.session().id, names)
        steps |= {step.name: step for step in in_full if step.status == DONE}
    return steps


def _holds(ledger: Ledger, step: Step, paths: list[str], files: dict[str, str]) -> bool:
    facts = rules.Facts()
    facts.compared = True
    if paths:
        from agentmem.steps.request import changed_inputs

        facts.changes = rules.still_compared(
            step, changed_inputs(step, paths, files, all_given=False)
        )
    note_age(ledger, facts, step)
    action, reason = rules.decide(step, {}, facts)
    if action == rules.REFUSE and reason != rules.CHANGED:
        from agentmem.steps.refusals import foreign, refusal

        if reason == rules.FOREIGN:
            raise foreign(step)
        raise refusal(ledger, step.name, step, reason, facts)
    return action == rules.SKIP


def _is_outdated(ledger: Ledger, last_change: int, step: Step) -> bool:
    if step.outputs:
        import json

        from agentmem.steps.checkout import checkout_of
        from agentmem.steps.outputs import Outputs

        outputs = Outputs(ledger, checkout_of(ledger.store.folder.path))
        if rules.still_compared(
            step, outputs.lost(step, json.loads(step.outputs), counting_kept=False)
        ):
            return True
    return bool(step.call and _causes(ledger, last_change, step))


def _causes(ledger: Ledger, last_change: int, step: Step) -> list[str]:
    from agentmem.steps.staleness import causes

    return causes(ledger.table, last_change, step)


def _hashed(ledger: Ledger, paths: list[str]) -> dict[str, str]:
    from agentmem.steps.contents import hash_given

    return hash_given(ledger.store.folder.path, paths)
