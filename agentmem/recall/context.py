"""What an agent reads at the start of a task, and in which order it gives way to a budget."""

from __future__ import annotations

import json

from agentmem.exceptions import BadInput
from agentmem.recall.budget import Section, fit
from agentmem.values.text import counted, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.layers.files import Files
    from agentmem.store.base import Store
    from agentmem.values import Json, Progress, Record

# A section's first few items go before the rest of any, so that a long one starves no other.
URGENT, PINNED, NOTES, FIRST_FEW, REST, FILLER = range(6)
FEW = 3
MOST_STEPS = 20
MOST_KEYS = 50
MOST_MEMORIES = 10
MOST_PITFALLS = 5


def context(
    store: Store,
    files: Files,
    where: Record,
    task: str | None,
    budget: int,
    semantic: bool,
    progress: Progress | None,
) -> Record:
    """`where` is the masked form of `resume`."""
    if type(budget) is not int or budget < 0:
        raise BadInput(f"--budget takes a number of characters, not {budget!r}")
    files.read(*files.synced)
    notes = files.notes.all()[::-1]
    in_prompt = [note for note in notes if note["in_prompt"]]
    memories, related = [], []
    if task:
        from agentmem.recall.pitfalls import related_pitfalls
        from agentmem.recall.ranking import Recall

        shown = {note["id"] for note in in_prompt}
        found = Recall(store, progress, semantic=semantic).relevant(task)
        memories = [memory for memory in found if memory["id"] not in shown]
        related = related_pitfalls(store, files.errors, task, MOST_PITFALLS)
    older = {note["id"] for note in notes if not note["in_prompt"]}
    older -= {memory["id"] for memory in memories[:MOST_MEMORIES]}
    sections = [
        Section("Notes", "notes", "agentmem notes", len(older))
        .offer(PINNED, (note["text"] for note in in_prompt if note["pinned"]))
        .offer(NOTES, (note["text"] for note in in_prompt if not note["pinned"])),
        _steps(where),
        _ranked(
            Section("From STATE.md", "paragraphs", "STATE.md"),
            [text.strip("\n") for text in where["text"].split("\n\n") if text.strip()],
        ),
        _state(where),
        _pitfalls(store, files, related),
        _ranked(
            Section("Memories", "memories", "agentmem recall", len(memories[MOST_MEMORIES:])),
            [_memory(memory) for memory in memories[:MOST_MEMORIES]],
        ),
    ]
    return fit(sections, budget)


def _ranked(section: Section, texts: list[str]) -> Section:
    return section.offer(FIRST_FEW, texts[:FEW]).offer(REST, texts[FEW:])


def _steps(where: Record) -> Section:
    section = Section("Where to resume", "steps", "agentmem resume")
    if "archived" in where:
        return section.offer(URGENT, [where["archived"]])
    last = where["last"]
    standing = f"Session {where['session']}{' (finished)' * where['finished']}: "
    standing += f"{counted(where['done'], 'step')} done" if where["done"] else "nothing done yet"
    section.offer(URGENT, [standing + (f", the last {_step(last)}" if last else "")])
    if last and last["data"] is not None:
        section.offer(FIRST_FEW, [f"Data of step {last['number']}: {_json(last['data'])}"])
    if where["lost"]:
        section.offer(URGENT, ["A repair may have lost steps: see agentmem doctor"])
    for status, heading, priority in (
        ("unknown", "Needs a decision, as it may or may not have taken effect", URGENT),
        ("running", "Running", PINNED),
        ("failed", "Failed", PINNED),
    ):
        texts = [f"{heading}: {_step(s)}{_details(s)}" for s in where[status][:MOST_STEPS]]
        section.offer(priority, texts[:FEW]).offer(REST, texts[FEW:])
        section.beyond += len(where[status][MOST_STEPS:])
    if where["unknown"]:
        settle = "To settle a step: agentmem checkpoint NAME --stdout TEXT, or --status failed"
        section.offer(FIRST_FEW, [settle])
    return section


def _step(step: Record) -> str:
    return f"step {step['number']} {step['name']}"


def _details(step: Record) -> str:
    """Kept short, so that a step which needs attention is not left out for its size."""
    details = step | {"data": None if step["data"] is None else _json(step["data"])}
    return "".join(
        f"\n{name}: {one_line(str(details[name]), 300)}"
        for name in ("why", "data", "error", "fix")
        if details.get(name)
    )


def _state(where: Record) -> Section:
    newest = list(where["state"].items())[::-1]
    section = Section("State", "keys", "agentmem get", where["more_keys"] + len(newest[MOST_KEYS:]))
    return _ranked(section, [f"{key}: {_json(value)}" for key, value in newest[:MOST_KEYS]])


def _pitfalls(store: Store, files: Files, related: list[Record]) -> Section:
    """Those that bear on the task, then the most recent, with a fix or still open."""
    recent = files.errors.search(fixed=True, limit=MOST_PITFALLS) + files.errors.search(limit=FEW)
    others = {error["fingerprint"]: error for error in recent}
    for error in related:
        others.pop(error["fingerprint"], None)
    beyond = store.value("SELECT count(*) FROM errors") - len(related) - len(others)
    section = Section("Pitfalls", "errors", "agentmem errors", max(beyond, 0))
    if not related:
        return _ranked(section, list(map(_pitfall, others.values())))
    return _ranked(section, list(map(_pitfall, related))).offer(
        FILLER, map(_pitfall, others.values())
    )


def _pitfall(error: Record) -> str:
    return (
        f"{error['title']} ({counted(error['count'], 'time')})\nfix: {error['fix'] or 'none known'}"
    )


def _memory(memory: Record) -> str:
    origin = (memory["kind"], memory["at"][:10], memory["source"])
    return f"[{', '.join(filter(None, origin))}] {memory['text']}"


def _json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)
