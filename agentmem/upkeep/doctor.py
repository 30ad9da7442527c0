"""`doctor`: what is wrong, how full each layer is, and what to do next."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

from agentmem.exceptions import BadInput
from agentmem.layers.note_prompt import BUDGET
from agentmem.layers.state import SHOWN_KEYS
from agentmem.steps.table import Table
from agentmem.store.base import EVERYTHING, Damaged
from agentmem.upkeep.counts import count_all
from agentmem.upkeep.lines import Reader
from agentmem.upkeep.repair import repair_rows
from agentmem.upkeep.row_checks import LINKS, faults
from agentmem.values.text import counted

if TYPE_CHECKING:
    from agentmem.layers.files import Files
    from agentmem.results import DoctorResult, LayerSize
    from agentmem.store.base import Store
    from agentmem.upkeep.row_checks import Fault

_FILES = {"notes": "NOTES.md", "errors": "ERROR_LOG.md", "state": "STATE.md"}
_TABLES = ("sessions", "steps", "state", "notes", "errors", "fixes", "memories")
_NAMED = 10
_READABLE_ERRORS = 1000
_SCANNED_MEMORIES = 1_000_000
_SHARE = "or move to PostgreSQL with AGENTMEM_URL"


def doctor(store: Store, files: Files, *, repair: bool, accept_loss: bool) -> DoctorResult:
    if repair and accept_loss:
        raise BadInput("repair first, and accept the loss once you have seen it")
    damage, repaired = _damage(store), []
    if damage and repair:
        with store.folder.lock:
            if _damage(store):  # Another repair may have come first.
                repaired = _repair(store, files)
        damage = _damage(store)
    report: DoctorResult = {
        "ok": False,
        "store": store.maintenance.location,
        "damaged": bool(damage),
        "problems": damage,
        "repaired": repaired,
        "lost": [],
        "layers": [],
        "advice": [],
    }
    if damage:
        return report
    if (worktree := store.folder.worktree) and (shared := worktree.shared.maintenance.problems()):
        report["problems"] = [
            f"{text}; run agentmem doctor in the main checkout" for text in shared
        ]
        return report
    if accept_loss:
        repaired += _accept_loss(store, files)
    report["problems"] = _file_problems(files) + _archive_problems(store)
    report["ok"] = not report["problems"]
    report["lost"] = [session.name for session in Table(store).sessions_with_loss()]
    report["layers"] = _layers(store, files)
    report["advice"] = [layer["advice"] for layer in report["layers"] if layer["advice"]]
    report["advice"] += _loss_advice(store, report["lost"])
    return report


def _damage(store: Store) -> list[str]:
    if problems := store.maintenance.problems():
        return problems
    try:
        with store.snapshot():
            return [_describe(store, fault) for fault in islice(faults(store), _NAMED)]
    except Damaged as damage:
        return [damage.message]


def _describe(store: Store, fault: Fault) -> str:
    if fault.table == "payloads":
        return f"payload {fault.key['hash'].hex()} does not match its hash"
    if fault.table != "steps":
        return f"a row of {fault.table} is malformed"
    session = Table(store).session_by_id(fault.key["session"])
    name = session and session.name
    if fault.field in LINKS:
        return f"step {fault.key['number']} in session {name!r} does not come after its parent"
    part = f"the {fault.field} of " if fault.field else ""
    return f"{part}step {fault.key['number']} in session {name!r} is damaged or gone"


def _repair(store: Store, files: Files) -> list[str]:
    done = []

    def repair_and_note(lossy: set[str]) -> None:
        if dropped := repair_rows(store, files, lossy):
            done.append(f"steps lost {counted(dropped, 'payload')}, and will not be replayed")
        if tables := [table for table in _TABLES if table in lossy]:
            done.append(f"rows may be missing from: {', '.join(tables)}")

    if kept := store.maintenance.salvage(repair_and_note):
        done.insert(0, f"the damaged database is kept in {kept}")
    files.write(lambda: None, *files.synced)  # What only the files still show comes back.
    return [*done, f"saved {counted(Table(store).count_steps(), 'step')}"]


def _accept_loss(store: Store, files: Files) -> list[str]:
    table = Table(store)
    if not table.has_lost_sessions() and not table.sessions_with_loss():
        return []
    with store.write(EVERYTHING):
        table.accept_loss()
    files.refresh(files.session)
    return ["the loss is accepted: a step that is not on record will run"]


def _file_problems(files: Files) -> list[str]:
    problems = {name: file.problem() for name, file in files.synced.items()}
    files.read(*(name for name, problem in problems.items() if not problem))
    return [f"{_FILES[name]} is not read: {why}" for name, why in problems.items() if why]


def _archive_problems(store: Store) -> list[str]:
    problems = []
    for name in store.archive.sizes():
        with store.archive.open(name) as file:
            reader = Reader(file, name)
            try:
                reader.check()
            except BadInput as fault:
                problems.append(f"the archive {reader.place}: {fault.message}")
    return problems


def _loss_advice(store: Store, lost: list[str]) -> list[str]:
    names = [f"session {name!r}" for name in lost[:_NAMED]]
    if len(lost) > _NAMED:
        names.append(f"{len(lost) - _NAMED:,} more")
    if Table(store).has_lost_sessions():
        names.append("any session that is not on record")
    if not names:
        return []
    return [
        f"a repair may have lost steps of {', '.join(names)}, so a name that is not done counts "
        "as unknown there; import a backup if you have one, then agentmem doctor --accept-loss"
    ]


def _layers(store: Store, files: Files) -> list[LayerSize]:
    counts = count_all(store, files)
    notes = sum(len(note["text"]) for note in files.notes.all())
    rows = [
        ("notes", notes, BUDGET, "characters",
         "older notes have left the prompt: pin what matters, or move them to agentmem remember"),
        ("state", counts["keys"], SHOWN_KEYS, "keys",
         "STATE.md shows only the newest keys: agentmem get has all, and steps suit per-item data"),
        ("errors", counts["errors"], _READABLE_ERRORS, "errors",
         "ERROR_LOG.md is long: agentmem compact archives stale errors that have no fix"),
        ("memories", counts["memories"], _SCANNED_MEMORIES, "memories",
         f"recall slows down with so many memories: run agentmem compact, {_SHARE}"),
        ("steps", counts["steps"], None, "steps", None),
        ("database", store.maintenance.size(), store.maintenance.comfortable_size, "bytes",
         f"the database is large: finish old sessions and run agentmem compact, {_SHARE}"),
        ("archive", sum(store.archive.sizes().values()), None, "bytes", None),
    ]  # fmt: skip
    return [
        {
            "name": name,
            "size": used,
            "limit": limit,
            "unit": unit,
            "advice": advice if limit and used > limit else None,
        }
        for name, used, limit, unit, advice in rows
    ]
