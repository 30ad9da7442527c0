"""What an agent reads at the start of a task, and in which order it gives way to a budget."""

from __future__ import annotations

import json

from agentmem.errors.table import ErrorTable
from agentmem.exceptions import BadInput
from agentmem.recall.budget import NOTES_OPENING, Section, fit, harmless, labelled, room_for
from agentmem.values.text import counted, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.layers.files import Files
    from agentmem.results.errors import ErrorResult
    from agentmem.results.recall import Context, MemoryResult
    from agentmem.store.base import Store
    from agentmem.values import Json, Progress, Record

# A section's first few items go before the rest of any, so that a long one starves no other.
# Pinned notes rank after URGENT, and the other notes after STOPPED.
URGENT, STOPPED, FIRST_FEW, REST, FILLER = range(5)
FEW = 3
MOST_STEPS = 20
MOST_KEYS = 50
MOST_MEMORIES = 10
MOST_PITFALLS = 5
_STEP_HEADINGS = (
    ("unknown", "Needs a decision, as it may or may not have taken effect", URGENT),
    ("waiting", "Waiting for an answer", URGENT),
    ("running", "Running", STOPPED),
    ("failed", "Failed", STOPPED),
)


def context(
    store: Store,
    files: Files,
    where: Record,
    task: str | None,
    budget: int,
    semantic: bool,
    progress: Progress | None,
) -> Context:
    """`where` is the masked form of `resume`."""
    if type(budget) is not int or budget < 0:
        raise BadInput(f"--budget takes a number of characters, not {budget!r}")
    files.read(*files.synced)
    notes = _Notes(files)
    memories: list[MemoryResult] = []
    related: list[ErrorResult] = []
    if task:
        from agentmem.recall.hints import related_fixes
        from agentmem.recall.ranking import Recall

        found = Recall(store, files.notes.all(), progress, semantic=semantic).relevant(task)
        memories = [memory for memory in found if memory["id"] not in notes.ids]
        related = related_fixes(files, task)[:MOST_PITFALLS]
    shown = memories[:MOST_MEMORIES]
    notes.recalled = len([memory for memory in shown if isinstance(memory["id"], str)])
    sections = [
        notes.counter(),
        _steps(where),
        _other_sessions(where),
        _ranked(
            Section("From STATE.md", "paragraphs", "STATE.md"),
            [text.strip("\n") for text in where["text"].split("\n\n") if text.strip()],
        ),
        _state(where),
        _pitfalls(store, files, where, related),
        _ranked(
            Section("Memories", "memories", "agentmem recall", len(memories) - len(shown)),
            list(map(labelled, shown)),
        ),
    ]
    if len(notes.text) + room_for(sections, FILLER) > budget:
        sections[0].beyond = files.notes.count()  # so that there is room to count any of them
        notes.shorten(budget - room_for(sections, STOPPED))
        if notes.lacks_pinned():
            notes.shorten(budget - room_for(sections, URGENT))
        sections[0] = notes.counter()
    fitted = fit(sections, budget - len(notes.text))
    return {"text": notes.text + fitted["text"], "left_out": fitted["left_out"]}


def notes_for_prompt(files: Files, budget: int) -> str:
    """The notes as `context` shows them, in at most `budget` characters, or ""."""
    files.read("notes")
    notes = _Notes(files)
    notes.shorten(budget)
    return notes.text


class _Notes:
    """The notes as their author wrote them. They stand outside the frame that marks data."""

    def __init__(self, files: Files) -> None:
        self._notes = files.notes
        self.recalled = 0  # how many of those that are left out stand among the memories
        self._take(None)

    def shorten(self, budget: int) -> None:
        """Keep as many whole notes as fit."""
        self._take(None)
        room = budget - len(NOTES_OPENING)
        while self.text and len(self.text) > budget:
            self._take(max(room, 0))
            room -= max(len(self.text) - budget, 1)  # making a text harmless may lengthen it

    def lacks_pinned(self) -> bool:
        return any(note["pinned"] and note["id"] not in self.ids for note in self._notes.all())

    def counter(self) -> Section:
        """A section without items, for the last line to count the notes that are left out."""
        return Section("Notes", "notes", "agentmem notes", max(self._left_out - self.recalled, 0))

    def _take(self, budget: int | None) -> None:
        written, self.ids, self._left_out = self._notes.for_prompt(budget)
        self.text = f"{NOTES_OPENING}{harmless(written).rstrip()}\n\n" if written.strip() else ""


def _ranked(section: Section, texts: list[str]) -> Section:
    return section.offer(FIRST_FEW, texts[:FEW]).offer(REST, texts[FEW:])


def _steps(where: Record) -> Section:
    section = Section("Where to resume", "steps", "agentmem resume")
    if "archived" in where:
        return section.offer(URGENT, [where["archived"]])
    last = where["last"]
    standing = f"Session {where['session']}{' (finished)' if where['finished'] else ''}: "
    standing += f"{counted(where['done'], 'step')} done" if where["done"] else "nothing done yet"
    section.offer(URGENT, [standing + (f", the last {_step(last)}" if last else "")])
    if last and last["data"] is not None:
        section.offer(FIRST_FEW, [f"Data of step {last['number']}: {_json(last['data'])}"])
    if where["lost"]:
        section.offer(URGENT, ["A repair may have lost steps: see agentmem doctor"])
    for status, heading, priority in _STEP_HEADINGS:
        steps = where.get(status, [])
        texts = [f"{heading}: {_step(step)}{_details(step)}" for step in steps[:MOST_STEPS]]
        section.offer(priority, texts[:FEW]).offer(REST, texts[FEW:])
        section.beyond += len(steps[MOST_STEPS:])
    if where["unknown"]:
        settle = "To settle a step: agentmem checkpoint NAME --stdout TEXT, or --status failed"
        section.offer(FIRST_FEW, [settle])
    return section


def _step(step: Record) -> str:
    return f"step {step['number']} {step['name']}"


def _details(step: Record) -> str:
    """Kept short, so that a step which needs attention is not left out for its size."""
    details = step | {"data": None if step["data"] is None else _json(step["data"])}
    if similar := step.get("similar"):
        details["fix for a similar error"] = similar["fix"]
    return "".join(
        f"\n{name}: {one_line(str(details[name]), 300)}"
        for name in ("question", "why", "data", "error", "fix", "fix for a similar error", "hint")
        if details.get(name)
    )


def _other_sessions(where: Record) -> Section:
    texts = []
    for session in where.get("other_sessions", []):
        counts = [
            f"{counted(session[status], 'step')} {wording}"
            for status, wording in (
                ("unknown", "that may or may not have taken effect"),
                ("waiting", "waiting for an answer"),
                ("failed", "failed"),
            )
            if session[status]
        ]
        texts.append(f"{session['name']}: {', '.join(counts)}")
    section = Section("Other sessions that need a decision", "sessions", "agentmem sessions")
    return section.offer(STOPPED, texts[:FEW]).offer(REST, texts[FEW:])


def _state(where: Record) -> Section:
    newest = list(where["state"].items())[::-1]
    section = Section("State", "keys", "agentmem get", where["more_keys"] + len(newest[MOST_KEYS:]))
    return _ranked(section, [f"{key}: {_json(value)}" for key, value in newest[:MOST_KEYS]])


def _pitfalls(store: Store, files: Files, where: Record, related: list[ErrorResult]) -> Section:
    """Errors that stop a step, fixes related to the task, and then the newest fixes."""
    # A step that has an error of its own shows it. Any other was logged under the step's name.
    stuck = [
        step for step in where.get("failed", []) + where.get("unknown", []) if not step["error"]
    ]
    stopping = [
        error
        for step in stuck[:FEW]
        for error in files.errors.search(step=step["name"], session=where["session"], limit=1)
    ]
    first = {error["fingerprint"]: error for error in stopping + related}
    newest = files.errors.search(fixed=True, limit=MOST_PITFALLS)
    others = [error for error in newest if error["fingerprint"] not in first]
    fixes_shown = len([error for error in first.values() if error["fix"]]) + len(others)
    beyond = max(ErrorTable(store).count_fixed() - fixes_shown, 0)
    section = Section("Pitfalls", "errors", "agentmem errors", beyond)
    if not related:
        return _ranked(section, list(map(_pitfall, [*first.values(), *others])))
    _ranked(section, list(map(_pitfall, first.values())))
    return section.offer(FILLER, map(_pitfall, others))


def _pitfall(error: ErrorResult) -> str:
    seen = counted(error["count"], "time")
    return f"{error['title']} ({seen})\nfix: {error['fix'] or 'none known'}"


def _json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)
