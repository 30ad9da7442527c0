"""Tries to lose an acknowledged write or repeat a side effect. The tests run short versions.

    python benchmarks/reliability.py [kills] [writers] [first] [runs] [--seed N]

Each trial raises AssertionError if the promise is broken, and otherwise returns what it did.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from agentmem import Memory

AGENTMEM = str(Path(sys.executable).with_name("agentmem"))
COMMANDS = ("checkpoint", "run", "batch", "set", "log_error", "compact", "import_")


def start(folder: Path, *words: str, stdin: bytes = b"") -> subprocess.Popen:
    with tempfile.TemporaryFile() as given:
        given.write(stdin)
        given.seek(0)
        return subprocess.Popen(
            [AGENTMEM, words[0], "--dir", str(folder), *words[1:]],
            stdin=given,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )


def succeed(processes: list[subprocess.Popen]) -> list[bytes]:
    ends = [process.communicate() for process in processes]
    for process, (_, stderr) in zip(processes, ends, strict=True):
        assert process.returncode == 0, (process.args, process.returncode, stderr)
    return [stdout for stdout, _ in ends]


def as_lines(records: list[dict]) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def opened(folder: Path, session: str | None = None) -> Memory:
    return Memory(folder, session, notify=len)


class Kills:
    """A method for each command: it starts one, has it killed, and checks what is left."""

    def __init__(self, scratch: Path, seed: int) -> None:
        self.folder, self.effects = scratch / "memory", scratch / "effects"
        self.effects.touch()
        self.chance = random.Random(seed)
        self.delays: dict[str, float] = {}
        self.killed: Counter[str] = Counter()
        self.landed: Counter[str] = Counter()  # killed, though some of its work is on record
        self.steps: dict[tuple[str, str], object] = {}  # all that must never be lost
        self.keys: dict[str, str] = {}
        self.errors = 0

    def until(self, kills: int) -> dict:
        serial = 0
        while self.killed.total() < kills:
            self.command, serial = min(COMMANDS, key=self.killed.__getitem__), serial + 1
            before = self.killed.total()
            landed = getattr(self, self.command)(f"n{serial}")
            self.landed[self.command] += landed and self.killed.total() > before
            self.check_files()
            if not serial % 25:
                self.check_everything()
        self.check_everything()
        return {"started": serial, "killed": self.killed, "killed_after_writing": self.landed}

    def kill(self, *words: str, stdin: bytes = b"") -> tuple[bool, bytes]:
        """Whether the command got to its end first, and what it had printed."""
        process = start(self.folder, *words, stdin=stdin)
        # The delay follows the command's duration, so that kills hit its work and not its start-up.
        if self.command not in self.delays:
            begun = time.monotonic()
            process.wait()
            self.delays[self.command] = time.monotonic() - begun
        time.sleep(self.delays[self.command] * self.chance.uniform(0.6, 1))
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        stdout, stderr = process.communicate()
        assert process.returncode in (0, -signal.SIGKILL), (words, stderr)
        self.killed[self.command] += process.returncode != 0
        self.delays[self.command] *= 1.05 if process.returncode else 0.9
        return process.returncode == 0, stdout

    def data(self, name: str) -> dict:
        return {"name": name, "text": "some text, " * self.chance.choice([1, 1000])}

    def saved(self, session: str, name: str, data: object, acknowledged: bool) -> bool:
        with opened(self.folder, session) as memory:
            if done := memory.done(name):
                assert memory.show(name)["data"] == data
                self.steps[session, name] = data
        assert done or not acknowledged, name
        return done

    def checkpoint(self, name: str) -> bool:
        data = self.data(name)
        ended, _ = self.kill("checkpoint", name, "--session=s", "--data", json.dumps(data))
        return self.saved("s", name, data, ended)

    def run(self, name: str) -> bool:
        script = f"echo {name} >> '{self.effects}'; echo {name}"
        words = ("run", name, "--session=s", "--", "sh", "-c", script)
        ended, _ = self.kill(*words)
        self.saved("s", name, None, ended)
        with opened(self.folder, "s") as memory:
            on_record = any(step["name"] == name for step in memory.tree())
        assert on_record or name not in self.effects.read_text().split()
        again = start(self.folder, *words)
        stdout, stderr = again.communicate()
        times = self.effects.read_text().split().count(name)
        if again.returncode == 0:
            assert (times, stdout) == (1, f"{name}\n".encode())
        else:
            assert again.returncode == 75 and times <= 1 and on_record and not ended, stderr
        return on_record

    def batch(self, name: str) -> bool:
        steps = {f"{name}/{at}": {"at": at} for at in range(20)}
        requests = [{"command": "checkpoint", "name": n, "data": d} for n, d in steps.items()]
        _, answers = self.kill("batch", "--session=s", stdin=as_lines(requests))
        saved = [
            self.saved("s", *step, at < answers.count(b"\n"))
            for at, step in enumerate(steps.items())
        ]
        return any(saved)

    def set(self, name: str) -> bool:
        key = f"key{self.chance.randrange(5)}"
        ended, _ = self.kill("set", key, name)
        with opened(self.folder) as memory:
            value = memory.get(key)
        assert value == name or (not ended and value == self.keys.get(key))
        self.keys[key] = value
        return value == name

    def log_error(self, name: str) -> bool:
        word = "".join(self.chance.choices("ghjkmpqrsvwxyz", k=9))
        message = f"{word.title()}Error: the {word} broke"
        ended, _ = self.kill("log-error", message, "--fix", name)  # a fix keeps it from compact
        with opened(self.folder) as memory:
            fixes = [error["fix"] for error in memory.errors(match=message)]
        assert fixes == [name] or not (ended or fixes)
        self.errors += len(fixes)
        return bool(fixes)

    def compact(self, name: str) -> bool:
        steps = {f"step{at}": self.data(f"{name} {at}") for at in range(5)}
        with opened(self.folder, name) as memory:
            for step, data in steps.items():
                memory.checkpoint(step, data="superseded")
                memory.checkpoint(step, data=data)
            if self.chance.random() < 0.7:
                memory.finish()
        self.kill("compact", "--older-than=0")
        with opened(self.folder, name) as memory:
            archives = [each for each in self.archives(memory) if f"-{name}-" in each]
            if archives:
                memory.import_(name)
            assert len(memory.tree()) == 2 * len(steps)
            for step, data in steps.items():
                assert memory.show(step)["data"] == data
            memory.finish()
        return bool(archives)

    def archives(self, memory: Memory) -> list[str]:
        return list(memory._project.store.archive.sizes())

    def import_(self, name: str) -> bool:
        count = 200
        session = {"type": "session", "name": name, "created": 1, "updated": 1, "floor": 0}
        session |= {"last_number": count, "done": count, "lost": 0, "managed": 0}
        step = {"type": "step", "session": name, "status": "done", "standing": "current", "cut": 0}
        steps = [step | {"number": n, "name": f"s{n}", "started": 1} for n in range(1, count + 1)]
        head, end = {"type": "agentmem", "format": 1}, {"type": "end", "records": count + 1}
        ended, _ = self.kill("import", "-", stdin=as_lines([head, session, *steps, end]))
        with opened(self.folder, name) as memory:
            found = len(memory.tree())
        assert found == count or not (ended or found)
        return self.saved(name, f"s{count}", None, ended)

    def check_files(self) -> None:
        for file in self.folder.glob("*.md"):
            text = file.read_text()
            assert text.endswith("\n") and "agentmem:revision" in text, file
        assert not (self.folder / "conflicts").exists()

    def check_everything(self) -> None:
        with opened(self.folder) as memory:
            report = memory.doctor()
            assert report["ok"] and not report["lost"], report
            assert memory.get() == {key: value for key, value in self.keys.items() if value}
            assert len(memory.errors()) == self.errors
            for (session, name), data in self.steps.items():
                step = memory.in_session(session).show(name)
                assert (step["status"], step["data"]) == ("done", data)


def kills(scratch: Path, count: int = 1000, seed: int = 1) -> dict:
    return Kills(scratch, seed).until(count)


def writers(scratch: Path, processes: int = 32, each: int = 50) -> dict:
    """Every step and every increment is a process of its own, while compact runs beside them."""
    folder = scratch / "memory"
    loop = f"""set -e; for n in $(seq {each}); do
        "$0" checkpoint "w$1/$n" --data $n; "$0" set total --increment; done"""
    environment = os.environ | {"AGENTMEM_DIR": str(folder), "AGENTMEM_SESSION": "s"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    running = [
        subprocess.Popen(["sh", "-c", loop, AGENTMEM, str(n)], env=environment, **pipes)
        for n in range(processes)
    ]
    compactions = 0
    while any(process.poll() is None for process in running):
        succeed([start(folder, "compact", "--older-than=0")])
        compactions += 1
    succeed(running)
    names = [f"w{n}/{at}" for n in range(processes) for at in range(1, each + 1)]
    with opened(folder, "s") as memory:
        assert memory.get("total") == len(names)
    expect_steps(folder, "s", names)
    return {"processes": processes, "writes": 2 * len(names), "compactions": compactions}


def first(scratch: Path, rounds: int = 100, processes: int = 8) -> dict:
    """The first commands of an empty folder, all at once."""
    names = [f"step{n}" for n in range(processes)]
    for number in range(rounds):
        folder, session = scratch / f"memory{number}", f"round{number}"
        succeed([start(folder, "checkpoint", name, "--session", session) for name in names])
        expect_steps(folder, session, names)
    return {"rounds": rounds, "processes": processes}


def runs(scratch: Path, rounds: int = 20, processes: int = 16) -> dict:
    """Racing runs of one name. With --wait all get its output; without, the losers may exit 75."""
    folder = scratch / "memory"
    for number in range(rounds):
        effects, waiting = scratch / f"effects{number}", ["--wait"] * (number % 2)
        command = ("sh", "-c", f"echo once >> '{effects}'; sleep 0.1; echo result")
        words = ("run", f"step{number}", "--session=s", *waiting, "--", *command)
        racers = [start(folder, *words) for _ in range(processes)]
        ends = {(racer.communicate()[0], racer.returncode) for racer in racers}
        assert ends - (set() if waiting else {(b"", 75)}) == {(b"result\n", 0)}, ends
        assert effects.read_text() == "once\n"
    expect_steps(folder, "s", [f"step{number}" for number in range(rounds)])
    return {"rounds": rounds, "processes": processes}


def expect_steps(folder: Path, session: str, names: list[str]) -> None:
    with opened(folder, session) as memory:
        steps = memory.tree()
        assert sorted(step["name"] for step in steps) == sorted(names)
        assert [step["number"] for step in steps] == list(range(1, len(names) + 1))
        assert memory.resume()["done"] == len(names)
        assert memory.doctor()["ok"]


if __name__ == "__main__":
    trials = {"kills": kills, "writers": writers, "first": first, "runs": runs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", nargs="*", default=list(trials), help=", ".join(trials))
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    os.environ.pop("AGENTMEM_URL", None)  # never a real project's store
    for trial in options.trial:
        with tempfile.TemporaryDirectory() as scratch:
            seeded = {"seed": options.seed} if trial == "kills" else {}
            print(trial, json.dumps(trials[trial](Path(scratch), **seeded)), flush=True)
