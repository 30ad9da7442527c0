"""Measures function steps beside DBOS: alone, side by side, and far from the server.

    python benchmarks/steps.py [--dbos PYTHON] [--only lone|concurrent|fleet] [--rounds N]

It starts its own PostgreSQL, with default settings, from the binaries that the tests use. PYTHON is
an interpreter that has dbos. Slowing the syncs takes Linux and a C compiler.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

LONE_STEPS = 1000
TASKS, STEPS_A_TASK = 64, 15
WORKERS, STEPS_A_WORKER = 16, 25
ROUND_TRIP = 0.020
SLOW_SYNCS = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>
#define SLOW(name) int name(int file) { \\
    usleep(2000); return ((int (*)(int)) dlsym(RTLD_NEXT, #name))(file); }
SLOW(fsync)
SLOW(fdatasync)
"""

# The measured programs. Each prints the steps a second of one round for each line on its stdin.


def work(number: int) -> dict[str, int]:
    return {"number": number}


async def async_work(number: int) -> dict[str, int]:
    return {"number": number}


def rate(steps: int, function, *arguments) -> float:
    start = time.perf_counter()
    function(*arguments)
    return steps / (time.perf_counter() - start)


def agentmem_rounds(kind: str) -> None:
    from agentmem import Memory

    def one_by_one(numbers):
        for number in numbers:
            step(number)

    async def task(first):
        for number in range(first, first + STEPS_A_TASK):
            await async_step(number)

    async def tasks():
        await asyncio.gather(*(task(each * STEPS_A_TASK) for each in range(TASKS)))

    def threads():
        with ThreadPoolExecutor(WORKERS) as pool:
            list(pool.map(step, range(WORKERS * STEPS_A_WORKER)))

    with Memory(notify=lambda _: None) as project:
        project.done("connect")
        for line in sys.stdin:
            session, _, worker = line.strip().partition(" ")
            memory = project.in_session(session)
            step = memory.once(f"item/{worker}-{{number}}")(work)
            async_step = memory.once("item/{number}")(async_work)
            steps, *round = {
                "lone": (LONE_STEPS, one_by_one, range(LONE_STEPS)),
                "concurrent": (TASKS * STEPS_A_TASK, lambda: asyncio.run(tasks())),
                "worker": (STEPS_A_WORKER, one_by_one, range(STEPS_A_WORKER)),
                "threads": (WORKERS * STEPS_A_WORKER, threads),
            }[kind]
            print(rate(steps, *round), flush=True)


def dbos_rounds(kind: str) -> None:
    from dbos import DBOS

    url = os.environ.get("AGENTMEM_URL", "sqlite:///dbos.db")
    quiet = {"enable_otlp": False, "run_admin_server": False, "log_level": "ERROR"}
    DBOS(config={"name": "peer", "system_database_url": url, **quiet})
    step, async_step = DBOS.step()(work), DBOS.step()(async_work)

    @DBOS.workflow()
    def one_by_one():
        for number in range(LONE_STEPS):
            step(number)

    @DBOS.workflow()
    async def task():
        for number in range(STEPS_A_TASK):
            await async_step(number)

    async def tasks():
        await asyncio.gather(*(task() for _ in range(TASKS)))

    DBOS.launch()
    with asyncio.Runner() as loop:
        for _ in sys.stdin:
            if kind == "lone":
                print(rate(LONE_STEPS, one_by_one), flush=True)
            else:
                print(rate(TASKS * STEPS_A_TASK, loop.run, tasks()), flush=True)
        os._exit(0)  # its orderly shutdown is not held against it


class Program:
    """This file in another role, with a folder of its own."""

    def __init__(self, python: str, role: str, kind: str, scratch: str, env: dict) -> None:
        self._process = subprocess.Popen(
            [python, Path(__file__).resolve(), role, kind],
            cwd=(folder := tempfile.mkdtemp(dir=scratch)),
            env=os.environ | env | {"AGENTMEM_DIR": f"{folder}/.agentmem"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def begin(self, line: str) -> "Program":
        print(line, file=self._process.stdin, flush=True)
        return self

    def result(self) -> float:
        return float(self._process.stdout.readline())

    def close(self) -> None:
        self._process.communicate()


@contextmanager
def far_away(port: int):
    """A port on loopback that leads to `port`, and delays each way by half a round trip."""
    loop = asyncio.new_event_loop()

    async def carry(source, sink):
        with suppress(OSError):
            while data := await source.read(2**16):
                loop.call_later(ROUND_TRIP / 2, sink.write, data)
        loop.call_later(ROUND_TRIP / 2, sink.close)

    async def connected(from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(carry(from_client, to_server), carry(from_server, to_client))

    listener = loop.run_until_complete(asyncio.start_server(connected, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield listener.sockets[0].getsockname()[1]
    loop.call_soon_threadsafe(listener.close)


class Benchmark:
    def __init__(self, scratch: str, dbos: str | None, rounds: int) -> None:
        self._scratch, self._dbos, self._rounds = scratch, dbos, rounds

    def lone(self) -> None:
        from postgres_server import Proxy, Server

        self._compare("One step at a time, SQLite", "lone", {})
        with Server() as server:
            self._compare("One step at a time, PostgreSQL", "lone", _on(server.url()))
            proxy = Proxy(server)
            program = self._program("lone", _on(proxy.url))
            program.begin("warm").result()
            before = proxy.round_trips
            program.begin("counted").result()
            print(f"Round trips a step: {(proxy.round_trips - before) / LONE_STEPS:.2f}")
            program.close()
            proxy.close()

    def concurrent(self) -> None:
        from postgres_server import Server

        library = f"{self._scratch}/slow.so"
        build = ["cc", "-shared", "-fPIC", "-o", library, "-x", "c", "-", "-ldl"]
        subprocess.run(build, input=SLOW_SYNCS, text=True, check=True)
        slow = {"LD_PRELOAD": library}

        class SlowServer(Server):
            def start(self):
                self._as_owner["env"] |= slow
                super().start()

        title = f"{TASKS} async steps at a time, syncs slowed by 2 ms"
        self._compare(f"{title}, SQLite", "concurrent", slow)
        with SlowServer() as server:
            self._compare(f"{title}, PostgreSQL", "concurrent", _on(server.url()))

    def fleet(self) -> None:
        from postgres_server import Server

        title = f"in one session, {ROUND_TRIP * 1000:g} ms from the server"
        with Server() as server, far_away(server.port) as port:
            env = _on(server.url(port=port))
            threads = self._program("threads", env)
            _report(f"{WORKERS} threads {title}", self._rates({"": threads})[""])
            workers = [self._program("worker", env) for _ in range(WORKERS)]

            def sweep(session):
                for number, worker in enumerate(workers):
                    worker.begin(f"{session} {number}")
                for worker in workers:
                    worker.result()

            steps = WORKERS * STEPS_A_WORKER
            rates = [rate(steps, sweep, f"fleet-{round}") for round in range(self._rounds + 1)]
            _report(f"{WORKERS} processes {title}", rates[1:])
            for worker in workers:
                worker.close()

    def _program(self, kind: str, env: dict) -> Program:
        return Program(sys.executable, "agentmem", kind, self._scratch, env)

    def _compare(self, title: str, kind: str, env: dict) -> None:
        programs = {"agentmem": self._program(kind, env)}
        if self._dbos:
            programs["DBOS"] = Program(
                os.path.abspath(self._dbos), "dbos", kind, self._scratch, env
            )
        rates = self._rates(programs)
        for name, each in rates.items():
            _report(f"{title}, {name}", each)
        if self._dbos:
            print(f"  {median(rates['agentmem']) / median(rates['DBOS']):.2f} times DBOS's rate")

    def _rates(self, programs: dict[str, Program]) -> dict[str, list[float]]:
        """They take turns, so that noise hits all alike. The first round warms up."""
        rates = {name: [] for name in programs}
        for round in range(self._rounds + 1):
            for name, program in programs.items():
                rates[name].append(program.begin(f"round-{round}").result())
        for program in programs.values():
            program.close()
        return {name: each[1:] for name, each in rates.items()}


def _on(url: str) -> dict[str, str]:
    return {"AGENTMEM_URL": url, "AGENTMEM_PROJECT": "benchmark"}


def _report(title: str, rates: list[float]) -> None:
    spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
    print(f"{title}: {median(rates):,.0f} steps a second ({spread})", flush=True)


def main() -> None:
    parts = ("lone", "concurrent", "fleet")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dbos", metavar="PYTHON")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
    for name in [name for name in os.environ if name.startswith(("AGENTMEM_", "DBOS", "PG"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch:
        os.chmod(scratch, 0o755)  # the server may run as another user, and loads a library here
        benchmark = Benchmark(scratch, options.dbos, options.rounds)
        for part in [options.only] if options.only else parts:
            getattr(benchmark, part)()


ROLES = {"agentmem": agentmem_rounds, "dbos": dbos_rounds}

if __name__ == "__main__":
    if sys.argv[1:2] and sys.argv[1] in ROLES:
        ROLES[sys.argv[1]](*sys.argv[2:])
    else:
        main()
