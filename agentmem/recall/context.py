"""What an agent reads at the start of a task, and in which order it gives way to a budget."""

from __future__ import annotations

import json
from itertools import islice

from agentmem.errors.advice import advice_lines
from agentmem.errors.table import ErrorTable
from agentmem.exceptions import BadInput
from agentmem.recall.budget import (
    NOTES_OPENING,
    Section,
    fit,
    harmless,
    labelled,
    room_for,
    whole_text,
)
from agentmem.redaction import redact
from agentmem.values.text import counted, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.layers.files import Files
    from agentmem.results import (
        Context,
        ErrorResult,
        Recalled,
        ResumeResult,
        SessionHealth,
        StateSummary,
        StoppedStep,
        WholeStep,
    )
    from agentmem.store.base import Store
    from agentmem.values import Json, Progress

# A section's first few items go before the rest of any, so that a long one starves no other.
# Pinned notes rank after URGENT, and the other notes after STOPPED.
URGENT, STOPPED, FIRST_FEW, REST, FILLER = range(5)
FEW = 3
MOST_STEPS = 20
MOST_KEYS = 50
MOST_MEMORIES = 10
MOST_PITFALLS = 5


def context(
    store: Store,
    files: Files,
    summary: StateSummary,
    where: ResumeResult | str,
    task: str | None,
    budget: int,
    semantic: bool,
    progress: Progress | None,
) -> Context:
    """`summary` and `where` come masked. A text in place of `where` says why there is none."""
    if type(budget) is not int or budget < 0:
        raise BadInput(f"--budget takes a number of characters, not {budget!r}")
    files.read(*files.synced)
    notes = _Notes(files)
    memories: list[Recalled] = []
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
            [text.strip("\n") for text in summary["text"].split("\n\n") if text.strip()],
        ),
        _state(summary),
        _pitfalls(store, files, _logged_for_stopped_steps(files, where), related),
        _ranked(
            Section("Memories", "memories", "agentmem recall", len(memories) - len(shown)),
            [labelled(memory, whole_text(memory)) for memory in shown],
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
        self.text = (
            f"{NOTES_OPENING}{harmless(redact(written)).rstrip()}\n\n" if written.strip() else ""
        )


def _ranked(section: Section, texts: list[str]) -> Section:
    return section.offer(FIRST_FEW, texts[:FEW]).offer(REST, texts[FEW:])


def _steps(where: ResumeResult | str) -> Section:
    section = Section("Where to resume", "steps", "agentmem resume")
    if isinstance(where, str):
        return section.offer(URGENT, [where])
    last = where["last"]
    standing = f"Session {where['session']}{' (finished)' if where['finished'] else ''}: "
    standing += (
        f"{counted(where['done'], 'step')} done" if where["done"] else "no steps recorded as done"
    )
    section.offer(URGENT, [standing + (f", the last {_step(last)}" if last else "")])
    if last and last["data"] is not None:
        section.offer(FIRST_FEW, [f"Data of step {last['number']}: {_json(last['data'])}"])
    if where["lost"]:
        section.offer(URGENT, ["Steps may be missing from the record: see agentmem doctor"])
    undecided = "Needs a decision, as it may or may not have taken effect"
    for heading, priority, count, texts in (
        (undecided, URGENT, len(where["unknown"]), map(_stopped, where["unknown"])),
        ("Waiting for an answer", URGENT, len(where["waiting"]), map(_detailed, where["waiting"])),
        ("Running", STOPPED, len(where["running"]), map(_detailed, where["running"])),
        ("Failed", STOPPED, len(where["failed"]), map(_stopped, where["failed"])),
    ):
        items = [f"{heading}: {text}" for text in islice(texts, MOST_STEPS)]
        section.offer(priority, items[:FEW]).offer(REST, items[FEW:])
        section.beyond += count - len(items)
    if where["unknown"]:
        settle = "To settle a step: agentmem settle NAME --done if it happened, else --failed"
        section.offer(FIRST_FEW, [settle])
    return section


def _step(step: WholeStep) -> str:
    return f"step {step['number']} {step['name']}"


def _detailed(step: WholeStep, more: Sequence[str] = ()) -> str:
    """Kept short, so that a step which needs attention is not left out for its size."""
    data = None if step["data"] is None else _json(step["data"])
    details = {"why": step["why"], "data": data, "error": step["error"]}
    lines = [f"{name}: {text}" for name, text in details.items() if text]
    return "\n".join([_step(step), *(one_line(line, 300) for line in [*lines, *more])])


def _stopped(step: StoppedStep) -> str:
    return _detailed(step, advice_lines(step))


def _other_sessions(where: ResumeResult | str) -> Section:
    texts = [] if isinstance(where, str) else list(map(_session, where["other_sessions"]))
    section = Section("Other sessions that need a decision", "sessions", "agentmem sessions")
    return section.offer(STOPPED, texts[:FEW]).offer(REST, texts[FEW:])


def _session(session: SessionHealth) -> str:
    counts = {
        "that may or may not have taken effect": session["unknown"],
        "waiting for an answer": session["waiting"],
        "failed": session["failed"],
    }
    troubles = [f"{counted(count, 'step')} {wording}" for wording, count in counts.items() if count]
    return f"{session['name']}: {', '.join(troubles) or 'its job stopped before the end'}"


def _state(summary: StateSummary) -> Section:
    newest = list(summary["state"].items())[::-1]
    beyond = summary["more_keys"] + len(newest[MOST_KEYS:])
    section = Section("State", "keys", "agentmem get", beyond)
    # A value was masked in view of its key when it was set, so the pair needs no second look.
    section.is_masked = True
    pairs = [f"{redact(key)}: {redact(_json(value))}" for key, value in newest[:MOST_KEYS]]
    return _ranked(section, pairs)


def _logged_for_stopped_steps(files: Files, where: ResumeResult | str) -> list[ErrorResult]:
    """A step that has an error of its own shows it. These were logged under a step's name."""
    if isinstance(where, str):
        return []
    names = [step["name"] for step in where["failed"] + where["unknown"] if not step["fingerprint"]]
    return [
        error
        for name in names[:FEW]
        for error in files.errors.search(step=name, session=where["session"], limit=1)
    ]


def _pitfalls(
    store: Store, files: Files, stopping: list[ErrorResult], related: list[ErrorResult]
) -> Section:
    """Errors that stop a step, fixes related to the task, and then the newest fixes."""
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
