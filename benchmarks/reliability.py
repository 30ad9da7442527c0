"""Tries to lose an acknowledged write or repeat a side effect. The tests run short versions.

    python benchmarks/reliability.py [kills] [writers] [first] [runs] [--kills N] [--seed N]

Each trial raises AssertionError if the promise is broken, and otherwise returns what it did.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from reliability_cases import CASES, Place, Upgrade, check_everything
from reliability_process import warm_up

from agentmem import Memory

AGENTMEM = str(Path(sys.executable).with_name("agentmem"))
ROUND = 50  # commands, after which all of their work is checked again and a new folder begins


def start(folder: Path, *words: str) -> subprocess.Popen:
    return subprocess.Popen(
        [AGENTMEM, words[0], "--dir", str(folder), *words[1:]],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def succeed(processes: list[subprocess.Popen]) -> list[bytes]:
    ends = [process.communicate() for process in processes]
    for process, (_, stderr) in zip(processes, ends, strict=True):
        assert process.returncode == 0, (process.args, process.returncode, stderr)
    return [stdout for stdout, _ in ends]


def opened(folder: Path, session: str | None = None) -> Memory:
    return Memory(folder, session, notify=len)


def kills(scratch: Path, count: int = 10_000, seed: int = 1) -> dict:
    """Kill each kind of command at a random moment, check what is left, and finish its work."""
    warm_up()
    kinds = [
        kind for kind in CASES if not (os.environ.get("AGENTMEM_URL") and issubclass(kind, Upgrade))
    ]
    chance, durations = random.Random(seed), {}
    killed: Counter[type] = Counter()
    started = killed_after_saving = 0
    while killed.total() < count:
        place, cases = Place(scratch / f"round{started}"), []
        place.create()
        # A server keeps one store for all the folders, so there a single round must do.
        while killed.total() < count and (len(cases) < ROUND or len(kinds) < len(CASES)):
            kind, started = min(kinds, key=killed.__getitem__), started + 1
            cases.append(case := kind(place, f"n{started}", chance))
            case.prepare()
            begun, process = time.monotonic(), case.start()
            if kind in durations:
                time.sleep(durations[kind] * chance.random())
                process.kill()
            was_killed = process.wait(*case.exits, -signal.SIGKILL) < 0
            # The delays follow the command's duration, so that about one in five gets to its end.
            duration = durations.get(kind) or time.monotonic() - begun
            durations[kind] = duration * (1.05 if was_killed else 0.82)
            is_saved = case.check(acknowledged=not was_killed)
            if was_killed:
                killed[kind] += 1
                killed_after_saving += int(is_saved)
            case.finish()
        check_everything(place, cases)
        shutil.rmtree(place.project.parent)
    by_command = {kind.__name__: killed[kind] for kind in kinds}
    return {"started": started, "killed": by_command, "killed_after_saving": killed_after_saving}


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
    parser.add_argument("--kills", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    os.environ.pop("AGENTMEM_URL", None)  # never a real project's store
    for trial in options.trial:
        with tempfile.TemporaryDirectory() as scratch:
            seeded = {"count": options.kills, "seed": options.seed} if trial == "kills" else {}
            print(trial, json.dumps(trials[trial](Path(scratch), **seeded)), flush=True)
