"""Each kind of command that writes, and what must hold after it was cut short or has ended.

The kill trial and the power-cut trial share these.
"""

import gzip
import json
import random
import shlex
import time
from pathlib import Path

from reliability_process import Process

from agentmem import Memory, NotFound
from agentmem.process.system import sync_to_disk

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"


class Place:
    """A project, and a folder for the world outside it: effects, and what commands have printed."""

    def __init__(self, root: Path) -> None:
        self.project, self.world = root / "project", root / "world"
        self.folder = self.project / ".agentmem"

    def create(self) -> None:
        self.project.mkdir(parents=True)
        self.world.mkdir()


def as_lines(records: list[dict]) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def shown(memory: Memory, name: str) -> dict:
    try:
        return memory.show(name)
    except NotFound:
        return {"status": None}


class Case:
    """One command. Building a case touches nothing, and depends only on its arguments."""

    stdin = b""
    exits = (0,)
    may_lose_logs = False

    def __init__(self, place: Place, name: str, chance: random.Random) -> None:
        self.place, self.name, self.session, self.folder = place, name, name, place.folder
        self.data = {"name": name, "text": "some text, " * chance.choice([1, 1000])}
        self.word = "".join(chance.choices("ghjkmpqrsvwxyz", k=9))
        self.heads = chance.random() < 0.5
        self.answers = place.world / f"{name}.out"

    def words(self) -> list[str]:
        raise NotImplementedError

    def prepare(self) -> None:
        """Work that comes before the command, and is never cut short."""

    def is_saved(self, memory: Memory) -> bool:
        """Whether all of the command's work is there. It asserts what must hold in any case."""
        raise NotImplementedError

    def start(self) -> Process:
        command, *rest = self.words()
        session = ["--session", self.session] if self.session else []
        words = [command, "--dir", str(self.folder), *session, *rest]
        return Process(words, self.stdin, self.place.project, self.answers, self.exits)

    def opened(self) -> Memory:
        return Memory(self.folder, self.session, notify=len)

    def check(self, *, acknowledged: bool) -> bool:
        with self.opened() as memory:
            saved = self.is_saved(memory)
        assert saved or not acknowledged, f"{type(self).__name__} {self.name} lost its work"
        return saved

    def finish(self) -> None:
        """Do what its user would do afterwards: give the command again if its work is missing."""
        if not self.check(acknowledged=False):
            self.start().succeed()
            self.check(acknowledged=True)


class Checkpoint(Case):
    def words(self):
        return ["checkpoint", "step", "--data", json.dumps(self.data)]

    def is_saved(self, memory):
        if done := memory.done("step"):
            assert memory.show("step")["data"] == self.data
        return done


class Batch(Case):
    names = tuple(f"item/{number}" for number in range(10))
    stdin = as_lines([{"command": "checkpoint", "name": name, "data": name} for name in names])

    def words(self):
        return ["batch"]

    def is_saved(self, memory):
        pending = memory.pending(self.names)
        answered = self.answers.read_bytes().count(b"\n") if self.answers.exists() else 0
        assert not set(pending) & set(self.names[:answered])
        return not pending


class Set(Case):
    def prepare(self):
        with self.opened() as memory:
            memory.set(self.name, 1)

    def words(self):
        return ["set", self.name, "--increment"]

    def is_saved(self, memory):
        value = memory.get(self.name)
        assert value in (1, 2)
        return value == 2


class Note(Case):
    def prepare(self):
        with self.opened() as memory:
            for number in range(8):  # enough for a file that is cut short to lack some
                memory.note(f"Rule {number} of {self.word} " + "is worth a long line " * 4)

    def words(self):
        return ["note", f"The last rule of {self.word}"]

    def is_saved(self, memory):
        notes = [note["text"] for note in memory.notes() if f" of {self.word}" in note["text"]]
        assert len(notes) == len(set(notes)) and len(notes) in (8, 9), notes
        return len(notes) == 9


class LogError(Case):
    def words(self):  # A fix keeps the error from `compact`.
        return ["log-error", f"{self.word.title()}Error: the {self.word} broke", "--fix", self.name]

    def is_saved(self, memory):
        errors = [error for error in memory.errors(limit=0) if self.word in error["title"]]
        assert [(error["fix"], error["count"]) for error in errors] in ([], [(self.name, 1)])
        return bool(errors)


class Remember(Case):
    def words(self):
        return ["remember", f"We deploy with {self.word}"]

    def is_saved(self, memory):
        texts = [hit["text"] for hit in memory.recall(self.word)]
        assert texts in ([], [self.words()[1]]), texts
        return bool(texts)


class Rewind(Case):
    def prepare(self):
        with self.opened() as memory:
            for name in "abc":
                memory.checkpoint(name)

    def words(self):
        return ["rewind", "a"]

    def is_saved(self, memory):
        pending = memory.pending(list("abc"))
        assert pending in ([], ["b", "c"])
        return bool(pending)


class Compact(Case):
    def prepare(self):
        with self.opened() as memory:
            for name in "abc":
                memory.checkpoint(name, data="superseded")
                memory.checkpoint(name, data=self.data)
            if self.heads:
                memory.finish()

    def words(self):
        return ["compact", "--older-than=0"]

    def is_saved(self, memory):
        """Every step is in the database or in an archive, from which this brings it back."""
        archives = memory._project.store.archive.sizes()
        if archived := any(f"-{self.name}-" in name for name in archives):
            memory.import_(self.name)
        assert len(memory.tree()) == 6
        assert [memory.show(name)["data"] for name in "abc"] == [self.data] * 3
        return archived


class Import(Case):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        session = {"type": "session", "name": self.name, "created": 1, "updated": 1, "floor": 0}
        session |= {"last_number": 50, "done": 50, "lost": 0, "managed": 0}
        step = {"type": "step", "session": self.name, "status": "done", "standing": "current"}
        steps = [
            step | {"number": n, "name": f"s{n}", "started": 1, "cut": 0} for n in range(1, 51)
        ]
        head, end = {"type": "agentmem", "format": 1}, {"type": "end", "records": 51}
        self.stdin = as_lines([head, session, *steps, end])

    def words(self):
        return ["import", "-"]

    def is_saved(self, memory):
        found = len(memory.tree())
        assert found in (0, 50)
        return bool(found)


class Export(Case):
    def words(self):
        return ["export", str(self.place.project / f"{self.name}.jsonl")]

    def is_saved(self, memory):
        if exists := (file := Path(self.words()[1])).exists():
            assert json.loads(file.read_text().splitlines()[-1])["type"] == "end"
        return exists


class Upgrade(Case):
    """The first command on a store of format 1. It is always SQLite's, in a folder of its own."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.folder, self.session = self.place.project / self.name, "release"

    def content(self) -> bytes:
        return gzip.decompress((FIXTURES / "stores/format-1/memory.db.gz").read_bytes())

    def prepare(self):
        self.folder.mkdir()
        (self.folder / "memory.db").write_bytes(self.content())
        for path in (self.folder / "memory.db", self.folder, self.place.project):
            sync_to_disk(str(path))

    def words(self):
        return ["checkpoint", "next"]

    def is_saved(self, memory):
        report = memory.doctor(repair=self.is_damaged)
        assert report["ok"] and not report["advice"], report["problems"] or report["advice"]
        assert memory.done("greet") and len(memory.show("chat")["data"]) == 502
        assert memory.get() == {"page": 3} and len(memory.notes()) == len(memory.errors()) == 1
        assert [hit["text"] for hit in memory.recall("deploy")] == ["We deploy on Tuesdays"]
        return self.is_damaged or memory.done("next")

    is_damaged = False


class Repair(Upgrade):
    """A repair that was cut short is given again, and still saves everything."""

    is_damaged = True

    def content(self):
        return b"\xee" * 100 + super().content()[100:]

    def words(self):
        return ["doctor", "--repair"]


class Effects(Case):
    """Commands with side effects: each of `steps` appends its item to a file, and prints it."""

    steps: dict[str, str]

    def command(self, item: str) -> list[str]:
        effect = f'echo "$0" >> {self.place.world / self.name}; echo "$0"; echo "about $0" >&2'
        return ["--", "sh", "-c", effect, item]

    def effects(self) -> list[str]:
        file = self.place.world / self.name
        return file.read_text().split() if file.exists() else []

    def ended(self, memory: Memory, name: str) -> dict:
        """The step, once a command that has outlived its runner is gone too."""
        deadline = time.monotonic() + 60
        while (step := shown(memory, name))["status"] == "running":
            assert time.monotonic() < deadline, step
            time.sleep(0.005)
        return step

    def is_saved(self, memory):
        steps = {item: self.ended(memory, name) for name, item in self.steps.items()}
        for item, step in steps.items():
            allowed = {"done": [1], "interrupted": [0, 1]}.get(step["status"], [0])
            assert self.effects().count(item) in allowed, (item, self.effects(), step)
            assert step["status"] != "done" or step["stdout"] == f"{item}\n", step
        return all(step["status"] == "done" for step in steps.values())

    def finish(self):
        with self.opened() as memory:
            for name, item in self.steps.items():
                if self.ended(memory, name)["status"] == "interrupted":
                    self.start().wait(75)  # It must not go on blindly.
                    happened = {"done": True, "stdout": f"{item}\n"}
                    verdict = happened if item in self.effects() else {"failed": True}
                    memory.settle(name, **verdict)
        super().finish()


class Run(Effects):
    steps = {"send": "a"}  # noqa: RUF012

    def words(self):
        return ["run", "send", *self.command("a")]

    def is_saved(self, memory):
        if (saved := super().is_saved(memory)) and memory.show("send")["exit_code"] == 0:
            logs = [log["text"] for log in memory.logs("send", stderr=True, last=True)]
            # `compact` deletes the logs of steps that are done.
            assert logs == ["about a\n"] or (self.may_lose_logs and not any(logs)), logs
        return saved


class Each(Effects):
    steps = {f"mail/{item}": item for item in "abcde"}  # noqa: RUF012
    stdin = b"a\nb\nc\nd\ne\n"

    def words(self):
        return ["each", "mail", "--jobs=2", *self.command("{}")]


class Job(Effects):
    """Its script starts real `agentmem run` processes."""

    steps = {"build": "a", "ship": "b"}  # noqa: RUF012

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.session = None

    def words(self):
        runs = [["agentmem", "run", name, *self.command(item)] for name, item in self.steps.items()]
        return ["job", self.name, "--", "sh", "-c", " && ".join(map(shlex.join, runs))]

    def opened(self):
        with super().opened() as memory:
            runs = [run for run in memory.sessions(limit=0) if run["job"] == self.name]
            if runs and runs[0]["status"] == "archived":
                memory.import_(runs[0]["name"])
        assert len(runs) <= 1, runs
        return Memory(self.folder, runs[0]["name"] if runs else "not begun", notify=len)

    def is_saved(self, memory):
        return super().is_saved(memory) and memory.resume()["finished"]


class Hook(Case):
    """A coding agent's call fails with an error that is known."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        call = json.loads((FIXTURES / "hooks/claude-code-failure.json").read_text())
        error = f"Exit code 1\n{self.word.title()}Error: the {self.word} broke"
        self.stdin = as_lines([call | {"cwd": str(self.place.project), "error": error}])

    def prepare(self):
        with self.opened() as memory:
            memory.log_error(json.loads(self.stdin)["error"].split("\n")[1], fix=self.name)

    def words(self):
        return ["hook"]

    def is_saved(self, memory):
        counts = [error["count"] for error in memory.errors(self.word)]
        assert counts in ([1], [2]), counts
        return counts == [2]


class Settle(Case):
    def prepare(self):
        with self.opened() as memory:
            memory.begin("mail/a"), memory.begin("mail/b")

    def words(self):
        return ["settle", "--prefix", "mail/", "--done", "--data", json.dumps(self.data)]

    def is_saved(self, memory):
        steps = [memory.show(name) for name in ("mail/a", "mail/b")]
        found = [(step["status"], step["data"]) for step in steps]
        assert found in ([("started", None)] * 2, [("done", self.data)] * 2), found
        return memory.done("mail/a")


class Wait(Case):
    exits = (75,)

    def words(self):
        return ["wait", "approve", "--why", self.word]

    def is_saved(self, memory):
        questions = [(step["name"], step["why"]) for step in memory.resume()["waiting"]]
        assert questions in ([], [("approve", self.word)]), questions
        return bool(questions)


CASES = [
    Checkpoint, Batch, Set, Note, LogError, Remember, Rewind, Compact, Import, Export, Upgrade,
    Repair, Run, Each, Job, Hook, Settle, Wait,
]  # fmt: skip


def check_everything(place: Place, cases: list[Case]) -> None:
    """All that these cases have written is there, and the folder is fit to work in."""
    for at, case in enumerate(cases):
        case.may_lose_logs = any(isinstance(later, Compact) for later in cases[at:])
        case.check(acknowledged=True)
    with Memory(place.folder, notify=len) as memory:
        memory.checkpoint("still usable")
        report = memory.doctor()
        assert report["ok"] and not report["lost"], report["problems"]
        kinds = [type(case) for case in cases]
        assert len(memory.notes()) == 9 * kinds.count(Note), memory.notes()
        assert len(memory.get()) == kinds.count(Set), memory.get()
    assert "*" in (place.folder / ".gitignore").read_text().splitlines()
    for file in place.folder.glob("*.md"):
        assert "\0" not in (text := file.read_text()) and text.endswith("\n"), file
