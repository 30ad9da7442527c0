"""Measures steps on PostgreSQL: their speed, and that killed workers make no item run twice.

    python benchmarks/postgres.py [--dbos PYTHON] [--only speed|commands|cost|workers] [--items N]
    python benchmarks/postgres.py --recall DATA

It starts its own server, with default settings, from the binaries that the tests use. PYTHON is
an interpreter that has dbos, and DATA is as for recall.py. Needs the `postgres` extra.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median

ROUNDS = 7
STEPS = 1000
PROCESSES = 30
BARE_INSERT = """import os, psycopg
with psycopg.connect(os.environ["AGENTMEM_URL"]) as connection:
    connection.execute("INSERT INTO bare VALUES (1)")
os._exit(0)"""
KILLS = 8
PAGE = 25
LEASE_TIMEOUT = "5s"  # the default would only add to the wait at the end


def work(number: int) -> dict[str, int]:
    return {"number": number}


def agentmem_rounds(method: str) -> None:
    """For each line on stdin, time a round of steps."""
    from agentmem import Memory

    for line in sys.stdin:
        with Memory(session=line, notify=lambda _: None) as memory:
            memory.step("warm", work, 0)
            start = time.perf_counter()
            for number in range(STEPS):
                if method == "step":
                    memory.step(f"item/{number}", work, number)
                else:
                    memory.checkpoint(f"item/{number}", data=work(number))
            print((time.perf_counter() - start) / STEPS, flush=True)


def dbos_rounds() -> None:
    from dbos import DBOS

    quiet = {"enable_otlp": False, "run_admin_server": False, "log_level": "ERROR"}
    DBOS(config={"name": "peer", "system_database_url": os.environ["AGENTMEM_URL"], **quiet})
    step = DBOS.step()(work)

    @DBOS.workflow()
    def one_round() -> float:
        step(0)
        start = time.perf_counter()
        for number in range(STEPS):
            step(number)
        return (time.perf_counter() - start) / STEPS

    DBOS.launch()
    for _ in sys.stdin:
        print(one_round(), flush=True)
    DBOS.destroy()


def worker(items: str, effects: str, share: str) -> None:
    """Go through all the items, beginning at this worker's share, so that workers collide."""
    from agentmem import Memory, NeedsDecision

    log = os.open(effects, os.O_WRONLY | os.O_APPEND)
    names = list(map(str, range(int(items))))
    first = int(float(share) * len(names))
    names = names[first:] + names[:first]
    with Memory(notify=lambda _: None) as memory:
        memory.done("connect")
        print(flush=True)
        sys.stdin.readline()
        for start in range(0, len(names), PAGE):
            for name in memory.pending(names[start : start + PAGE], prefix="item/"):
                with suppress(NeedsDecision):  # another has it, or had it when it was killed
                    memory.step(f"item/{name}", lambda n: os.write(log, f"{n}\n".encode()), name)


def start(python: str, scratch: Path, role: str, *words: object, **env: str) -> subprocess.Popen:
    """This file in another role, with a folder of its own."""
    return subprocess.Popen(
        [python, Path(__file__).resolve(), role, *map(str, words)],
        cwd=tempfile.mkdtemp(dir=scratch),
        env=os.environ | env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def report_speed(scratch: Path, dbos: str | None) -> None:
    runners = {
        method: start(sys.executable, scratch, "agentmem", method, AGENTMEM_PROJECT=method)
        for method in ("step", "checkpoint")
    }
    if dbos:
        runners["DBOS"] = start(os.path.abspath(dbos), scratch, "dbos")
    times = {name: [] for name in runners}
    for number in range(ROUNDS):
        for name, runner in runners.items():  # in turn, so noise hits all alike
            print(f"round-{number}", file=runner.stdin, flush=True)
            times[name].append(float(runner.stdout.readline()) * 1000)
    print(f"One step in process: median of {ROUNDS} rounds of {STEPS:,}")
    for name, runner in runners.items():
        runner.communicate()
        each = times[name]
        print(f"  {name:10} {median(each):5.2f} ms   ({min(each):.2f} to {max(each):.2f})")
    if dbos:
        print(
            f"  step is {median(times['DBOS']) / median(times['step']):.2f} times as fast as DBOS"
        )


def report_commands(scratch: Path) -> None:
    """Whole processes, in turn, so that noise hits all alike."""
    agentmem = str(Path(sys.executable).with_name("agentmem"))
    commands = {
        "bare insert": [sys.executable, "-c", BARE_INSERT],
        "checkpoint": [agentmem, "checkpoint", "step{}"],
        "done": [agentmem, "done", "step{}"],
        "run -- true": [agentmem, "run", "run{}", "--", "true"],
    }
    place = {"cwd": tempfile.mkdtemp(dir=scratch), "env": os.environ | {"AGENTMEM_PROJECT": "cli"}}
    times = {name: [] for name in commands}
    for number in range(PROCESSES + 1):
        for name, words in commands.items():
            words = [word.format(number) for word in words]
            start = time.perf_counter()
            subprocess.run(words, check=True, capture_output=True, **place)
            times[name].append((time.perf_counter() - start) * 1000)
    print(f"One command as a process: median of {PROCESSES}")
    medians = {name: median(each[1:]) for name, each in times.items()}  # The first one creates.
    for name, took in medians.items():
        print(f"  {name:12} {took:5.0f} ms   {took / medians['bare insert']:.2f} times the insert")


def report_cost(scratch: Path, server, steps: int) -> None:
    """What small steps take of the server's CPU, log and disk."""
    import psutil

    from agentmem import Memory

    def used() -> tuple[float, int]:
        position = server.execute("SELECT pg_current_wal_insert_lsn() - '0/0'")[0][0]
        return sum(backend.cpu_times()[:2]), int(position)

    os.environ["AGENTMEM_PROJECT"] = "cost"
    with Memory(tempfile.mkdtemp(dir=scratch), notify=lambda _: None) as memory:
        store = memory._project.store
        backend = psutil.Process(store.value("SELECT pg_backend_pid()"))
        before = (*used(), store.maintenance.size())
        for number in range(steps):
            memory.step(f"item/{number}", work, number)
        after = (*used(), store.maintenance.size())
    cpu, log, disk = ((b - a) / steps for a, b in zip(before, after, strict=True))
    print(f"One of {steps:,} steps costs the server {cpu * 1000:.2f} ms of CPU,")
    print(f"  {log / 1000:.1f} kB of log and {disk / 1000:.1f} kB of tables and indexes")


def report_sweep(scratch: Path, items: int, size: int, kills: int) -> bool:
    os.environ["AGENTMEM_PROJECT"] = f"sweep_{size}_{kills}"
    effects = scratch / os.environ["AGENTMEM_PROJECT"]
    effects.touch()

    def hire(share: float) -> subprocess.Popen:
        return start(sys.executable, scratch, "worker", items, effects, share)

    workers = [hire(number / size) for number in range(size)]
    for each in workers:
        each.stdout.readline()
    began, chance = time.perf_counter(), random.Random(0)
    for each in workers:
        each.stdin.close()
    for kill in range(1, kills + 1):
        while effects.read_bytes().count(b"\n") < items * kill / (kills + 2):
            time.sleep(0.05)
        workers[kill].kill()
        workers[kill].wait()
        workers[kill] = hire(chance.random())
        workers[kill].stdin.close()
    failures = sum(bool(each.wait()) for each in workers)
    took = time.perf_counter() - began

    unknown, done = settle(scratch, effects)
    last = hire(0)
    last.communicate()
    runs = Counter(effects.read_text().split())
    twice, never = sum(times > 1 for times in runs.values()), items - len(runs)
    print(
        f"  {size:2} workers, {kills} killed: {took:5.1f} s, {items / took:5.0f} items a second;"
        f" {unknown} left unknown, {twice} ran twice, {never} never ran"
    )
    return not (twice or never or failures or last.returncode) and done + unknown == items


def settle(scratch: Path, effects: Path) -> tuple[int, int]:
    """Decide the steps of killed workers by what happened, as a person would."""
    from agentmem import Memory

    with Memory(tempfile.mkdtemp(dir=scratch), notify=lambda _: None) as memory:
        while (where := memory.resume())["running"]:
            time.sleep(0.2)
        happened = {f"item/{name}" for name in effects.read_text().split()}
        for step in where["unknown"]:
            is_done = step["name"] in happened
            memory.settle(step["name"], done=is_done, failed=not is_done)
    return len(where["unknown"]), where["done"]


def report_recall(scratch: Path, data: Path) -> None:
    from recall import report_quality

    def each_in_its_own_project() -> Iterator[Path]:
        for path in sorted(data.glob("*.json")):
            os.environ["AGENTMEM_PROJECT"] = path.stem
            yield path

    report_quality(each_in_its_own_project(), None, scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dbos", metavar="PYTHON")
    parser.add_argument("--only", choices=("speed", "commands", "cost", "workers"))
    parser.add_argument("--items", type=int, default=10_000)
    parser.add_argument("--recall", metavar="DATA", type=Path)
    options = parser.parse_args()
    sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
    from postgres_server import Server, missing

    if reason := missing():
        parser.error(reason)
    for name in [name for name in os.environ if name.startswith(("AGENTMEM_", "DBOS", "PG"))]:
        del os.environ[name]
    with Server() as server, tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            AGENTMEM_URL=server.url(),
            AGENTMEM_SESSION="sweep",
            AGENTMEM_LEASE_TIMEOUT=LEASE_TIMEOUT,
        )
        print(f"PostgreSQL {server.execute('SHOW server_version')[0][0]}, {os.cpu_count()} cores")
        if options.recall:
            report_recall(Path(folder), options.recall)
            return
        if options.only in (None, "speed"):
            report_speed(Path(folder), options.dbos)
        if options.only in (None, "commands"):
            server.execute("CREATE TABLE bare (number integer)")
            report_commands(Path(folder))
        if options.only in (None, "cost"):
            report_cost(Path(folder), server, options.items)
        if options.only in (None, "workers"):
            print(f"{options.items:,} items in one session, each worker with its own folder")
            sweeps = ((1, 0), (4, 0), (16, 0), (16, KILLS))
            sound = [report_sweep(Path(folder), options.items, *sweep) for sweep in sweeps]
            sys.exit(None if all(sound) else "an item ran twice or never, or a worker failed")


ROLES = {"agentmem": agentmem_rounds, "dbos": dbos_rounds, "worker": worker}

if __name__ == "__main__":
    if sys.argv[1:2] and sys.argv[1] in ROLES:
        ROLES[sys.argv[1]](*sys.argv[2:])
    else:
        main()
