"""`each` beside GNU parallel and xargs, and on a finished list of a million."""

import json
import os
import shutil
import subprocess
import time
from hashlib import blake2b

from timing import Process, medians, table

from agentmem import Memory
from agentmem.project import Project
from agentmem.steps.model import Step

ITEMS = 1000


def short_commands(folder):
    listed = "".join(f"{n}\n" for n in range(ITEMS)).encode()
    commands = {
        "`xargs -P2`, which records nothing": ["xargs", "-P2", "-n1", "true"],
        "`parallel --joblog --resume -j2`": [
            *("parallel", "--will-cite", "--joblog", "log{n}", "--resume", "-j2", "true"),
        ],
        "`each --jobs 2`": ["agentmem", "each", "e{n}", "--jobs", "2", "--", "true"],
    }
    if not shutil.which("parallel"):
        raise SystemExit("this part needs GNU parallel")
    os.environ["PARALLEL_HOME"] = str(folder)
    times = medians({n: Process(folder, *words, stdin=listed) for n, words in commands.items()}, 7)
    _, peer, _ = times.values()
    rows = [[name, seconds, seconds / peer] for name, seconds in times.items()]
    table(f"{ITEMS:,} short commands", ["", "s", "× parallel"], rows)


def finished_list(folder, count):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    words = ["agentmem", "each", "item", "--jobs", "2", "--", "echo"]
    subprocess.run(words, input=b"0\n", cwd=folder, capture_output=True, check=True)
    _copy_first_item(folder, count)
    (folder / "list").write_text("".join(f"{n}\n" for n in range(count)))
    with open(folder / "list") as listed:
        start = time.perf_counter()
        peak = Process(folder, *words, stdin=listed).megabytes()
    row = [f"`each`, {count:,} items", time.perf_counter() - start, peak]
    with Memory(folder / ".agentmem") as memory:
        assert memory.sessions()[0]["steps"] == count  # none ran again
    table("Resuming a finished list, with its output replayed", ["", "s", "MB"], [row])
    shutil.rmtree(folder)


def _copy_first_item(folder, count):
    """Running them all would take a quarter of an hour, so the rest are copies of the first."""
    ledger = Project(folder / ".agentmem").ledger
    session = ledger.session()
    first = ledger.table.numbered(session.id, 1, whole=True)
    call = first.called

    def item(n):
        digest = blake2b(f"echo\0{n}".encode(), digest_size=16, salt=call["salt"].encode())
        own = call | {"command": f"echo {n}", "hash": digest.hexdigest()}
        fields = {"number": n + 1, "name": f"item/{n}", "item": str(n), "fan": None}
        fields |= {"tick": 2 * n + 1, "first_done": 2 * n + 2, "output": b"%d\n" % n}
        return Step(**vars(first) | fields | {"call": json.dumps(own)})

    with ledger.write():
        for start in range(1, count, 10_000):
            ledger.table.restore([item(n) for n in range(start, min(start + 10_000, count))])
        totals = {"last_number": count, "done": count, "clock": 2 * count}
        ledger.table.update_session(session, totals)
    ledger.store.close()
