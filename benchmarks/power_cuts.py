"""Opens the states that a power cut could leave, and looks for lost writes and doubled effects.

    python benchmarks/power_cuts.py [--states N] [--seed N]

It records the real writes and syncs of each kind of command with strace, so it needs Linux. The
commands follow each other without a pause, so what one left unsynced is still at risk in the next.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections import Counter, defaultdict
from pathlib import Path

from power_disk import STRACE, Call, Disk, calls_in
from reliability_cases import CASES, Case, Place, check_everything
from reliability_process import warm_up

STATES_A_RECORDING = 100
# With another program connected, a command leaves its commits in the log instead of the file.
HOLD_OPEN = """import sqlite3, sys; database = sqlite3.connect(sys.argv[1])
database.execute("SELECT * FROM sessions").fetchall(); print(flush=True); sys.stdin.read()"""


def script(place: Place, seed: int) -> list[Case]:
    """Each kind of command once, in a random order. The recording and the checks both build it."""
    chance = random.Random(seed)
    kinds = chance.sample(CASES, len(CASES))
    return [kind(place, f"n{number}", chance) for number, kind in enumerate(kinds)]


def record(root: Path, seed: int) -> None:
    """Runs under strace. Each line in `marks` tells of a command that starts or has ended."""
    warm_up()
    place, reader = Place(root), None
    place.create()
    with open(place.world / "marks", "ab", buffering=0) as marks:
        for case in script(place, seed):
            case.prepare()
            marks.write(b"starts\n")
            case.start().succeed()
            marks.write(b"ended\n")
            if seed % 2 and not reader and (database := place.folder / "memory.db").exists():
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                reader = subprocess.Popen([sys.executable, "-c", HOLD_OPEN, database], **pipes)
                reader.stdout.readline()
    if reader:
        reader.communicate()


def recording(scratch: Path, root: Path, seed: int) -> list[Call]:
    root.mkdir()
    command = [sys.executable, __file__, "--record", root, "--seed", str(seed)]
    subprocess.run([*STRACE, "-o", scratch / "trace", *command], check=True)
    calls = list(calls_in(scratch / "trace", root))
    disk = Disk(root)
    for call in calls:
        disk.play(call)
    # The model must end as the real folder did, or it has missed a way to write.
    modelled = disk.files("project")
    for path in (root / "project").rglob("*"):
        content = modelled.pop(str(path.relative_to(root)))
        assert path.is_dir() or path.name.endswith("-shm") or path.read_bytes() == content, path
    assert list(modelled) == ["project"], list(modelled)
    return calls


def choose_cuts(calls: list[Call], count: int, chance: random.Random) -> dict[int, list[tuple]]:
    """After which calls the power fails, each with the command's number and whether it ended."""
    marks = [at for at, call in enumerate(calls) if call.data in (b"starts\n", b"ended\n")]
    spans = list(enumerate(zip(marks[::2], marks[1::2], strict=True)))
    cuts = defaultdict(list)
    for turn in range(count):
        number, (start, end) = spans[turn % len(spans)]
        # Beside a sync or a rename is where the order of writes matters most.
        edges = [at for at in range(start, end) if "sync" in calls[at].name or calls[at].paths[1:]]
        beside_an_edge = chance.choice(edges or [start + 1]) - chance.randrange(2)
        at = chance.choice([end, chance.randrange(start, end), beside_an_edge, beside_an_edge])
        cuts[at].append((number, at == end))
    return cuts


def put_back(root: Path, files: dict[str, bytes | None]) -> None:
    shutil.rmtree(root, ignore_errors=True)
    for name, content in files.items():
        if content is None:
            (root / name).mkdir(parents=True)
        else:
            (root / name).write_bytes(content)


def check_state(place: Place, cases: list[Case], ended: bool) -> None:
    cases[-1].check(acknowledged=ended)
    cases[-1].finish()
    check_everything(place, cases)


def power_cuts(scratch: Path, states: int = 1000, seed: int = 1) -> dict:
    """Each state that fails is named in the result, and kept in `scratch`."""
    warm_up()
    tried: Counter[str] = Counter()
    failures = []
    place = Place(root := scratch.resolve() / "root")
    while left := states - tried.total():
        chance, calls, disk = random.Random(seed), recording(scratch, root, seed), Disk(root)
        cuts = choose_cuts(calls, min(left, STATES_A_RECORDING), chance)
        for at, call in enumerate(calls):
            disk.play(call)
            for number, ended in cuts.get(at, ()):
                cases = script(place, seed)[: number + 1]
                tried[command := type(cases[-1]).__name__] += 1
                # What has happened in the world stays, whatever the disk forgets.
                files = disk.files("project", chance) | disk.files("world")
                put_back(root, files)
                try:
                    check_state(place, cases, ended)
                except Exception as error:
                    put_back(kept := scratch / f"failure{len(failures)}", files)
                    where = traceback.extract_tb(error.__traceback__)[-1].line
                    failures.append(f"{kept}: seed {seed}, in {command}: {where}: {error!r:.400}")
        shutil.rmtree(root)
        seed += 1
    return {"states": tried.total(), "by_command": dict(tried), "failures": failures}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ.pop("AGENTMEM_URL", None)  # never a real project's store
    if options.record:
        record(options.record, options.seed)
    else:
        folder = Path(tempfile.mkdtemp())
        print(json.dumps(result := power_cuts(folder, options.states, options.seed), indent=1))
        if result["failures"]:
            sys.exit(1)
        shutil.rmtree(folder)
