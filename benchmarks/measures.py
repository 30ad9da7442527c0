"""The parts of the speed benchmark. speed.py sets up what they need."""

import asyncio
import json
import os
import platform
import shutil
import sqlite3
import subprocess
import sys
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path

import lists
import stores
from timing import Process, medians, table, unique

from agentmem import Memory

PEERS = Path(__file__).resolve().parent / "peers"
KILOBYTE = {"text": stores.text(1000)}
PASSED = "".join(f"tests/test_{n}.py ........ [{n}%]\n" for n in range(40)) + "320 passed in 4.1s"
TRACEBACK = 'Traceback (most recent call last):\n  File "main.py", line 9, in f\nKeyError: 1'


class Bench:
    def __init__(self, work, scale):
        self.work, self.empty, self.small = work, work / "empty", work / "small"
        self.large = work / f"large-{scale:g}"
        self.sizes = {name: int(size * scale) for name, size in stores.LARGE.items()}
        for folder in (self.empty, self.small):
            shutil.rmtree(folder, ignore_errors=True)
        subprocess.run(["agentmem", "init", "--dir", self.empty / ".agentmem"], capture_output=True)
        stores.build(self.small / ".agentmem", stores.SMALL)

    def need_large(self):
        if not (self.large / "built").exists():
            print("building the large store", file=sys.stderr)
            shutil.rmtree(self.large, ignore_errors=True)
            stores.build(self.large / ".agentmem", self.sizes)
            (self.large / "built").touch()
            os.sync()

    def processes(self):
        here = partial(Process, self.empty)
        peers = {
            "bare Python insert": here("python", PEERS / "bare.py"),
            "sqlite-utils insert": here(
                "sqlite-utils", "insert", "utils.db", "t", "-", stdin=b'{"page": 3}', every=3
            ),
            "LangGraph script": here("python", PEERS / "langgraph_script.py", every=6),
            "DBOS script": here("python", PEERS / "dbos_script.py", "1", every=6),
        }
        ours = _commands(self.empty, HOT)
        jobs = peers | ours
        times = medians(jobs, 60)
        bare, *others = (times[name] for name in peers)
        table(
            "One process, on an empty store",
            ["", "ms", "MB", "× bare Python", *(f"× faster than {n}" for n in list(peers)[1:])],
            [
                [name, t * 1000, jobs[name].megabytes(), t / bare]
                + [other / t if name in ours else "" for other in others]
                for name, t in times.items()
            ],
        )

    def commands(self):
        self.need_large()
        for title, little, lines in (("empty", self.empty, HOT), ("small", self.small, OTHERS)):
            jobs = {
                (name, folder): job
                for folder in (little, self.large)
                for name, job in _commands(folder, lines).items()
            }
            bare = Process(self.empty, "python", PEERS / "bare.py")
            times = medians({"bare": bare, **jobs}, 30 if lines is HOT else 10)
            table(
                f"One process, on the {title} and the large store",
                ["", f"{title}, ms", "large, ms", "ratio", "large, × bare", "large, MB"],
                [
                    [
                        name,
                        a * 1000,
                        b * 1000,
                        b / a,
                        b / times["bare"],
                        jobs[name, self.large].megabytes(),
                    ]
                    for name in _commands(little, lines)
                    for a, b in [(times[name, little], times[name, self.large])]
                ],
            )

    def hooks(self):
        self.need_large()
        jobs = {"bare": Process(self.empty, "python", PEERS / "bare.py")}
        for folder in (self.empty, self.large):
            for name, event in HOOKS.items():
                ids = {"cwd": str(folder), "session_id": "s{n}", "tool_use_id": "t{n}"}
                stdin = json.dumps(event | ids).encode()
                jobs[name, folder] = Process(folder, "agentmem", "hook", stdin=stdin)
        times = medians(jobs, 20)
        table(
            "A coding agent's hooks, × bare Python",
            ["", "empty", "large"],
            [
                [name, *(times[name, each] / times["bare"] for each in (self.empty, self.large))]
                for name in HOOKS
            ],
        )

    def lists(self):
        lists.short_commands(self.empty)
        lists.finished_list(self.work / "list", self.sizes["steps"])

    def rates(self):
        from langgraph.checkpoint.base import empty_checkpoint
        from langgraph.checkpoint.sqlite import SqliteSaver

        self.need_large()
        memory, large = Memory(self.empty / ".agentmem"), Memory(self.large / ".agentmem")
        raw = sqlite3.connect(self.large / ".agentmem/memory.db")
        saver = SqliteSaver(sqlite3.connect(self.empty / "saver.db", check_same_thread=False))
        thread = {"configurable": {"thread_id": "1", "checkpoint_ns": ""}}
        spread = [n * 7919 % self.sizes["keys"] for n in range(2000)]
        keys, names = [f"key{n}" for n in spread], [f"item/{n * 8}" for n in spread]
        batches = [_batch(20_000) for _ in range(16)]

        def saves():
            for _ in range(1000):
                saver.put(thread, empty_checkpoint() | {"channel_values": KILOBYTE}, {}, {})

        def batch():
            with open(self.empty / "requests", "rb") as requests:
                Process(self.empty, "agentmem", "batch", stdin=requests)()

        def next_batch():
            (self.empty / "requests").write_bytes(batches.pop())

        point = "SELECT value FROM state WHERE key = ?"
        jobs = {
            "SqliteSaver.put": (1000, saves),
            "Memory.checkpoint": (
                1000,
                lambda: [memory.checkpoint(f"c{unique()}", data=KILOBYTE) for _ in range(1000)],
            ),
            "": (1, next_batch),
            "batch": (20_000, batch),
            "raw point read": (2000, lambda: [raw.execute(point, (k,)).fetchone() for k in keys]),
            "Memory.get": (2000, lambda: [large.get(key) for key in keys]),
            "Memory.done": (2000, lambda: [large.done(name) for name in names]),
        }
        times = medians({name: job for name, (_, job) in jobs.items()}, 15)
        rate = {name: jobs[name][0] / times[name] for name in jobs}
        table(
            "Rates",
            ["", "a second", "peer", "a second", "ratio"],
            [
                [f"`{ours}`{note}", rate[ours], peer, rate[peer], rate[ours] / rate[peer]]
                for ours, note, peer in (
                    ("Memory.checkpoint", ", 1 KB", "SqliteSaver.put"),
                    ("batch", " checkpoints, 1 KB", "SqliteSaver.put"),
                    ("Memory.get", ", large store", "raw point read"),
                    ("Memory.done", ", large store", "raw point read"),
                )
            ],
        )
        for each in (memory, large, raw):
            each.close()

    def interfaces(self):
        self.need_large()
        columns = [
            asyncio.run(through(folder))
            for through in (_through_api, _through_batch, _through_mcp)
            for folder in (self.small, self.large)
        ]
        table(
            "One request to a process that is already running, in ms",
            ["", *(f"{way}, {s}" for way in ("API", "batch", "MCP") for s in ("small", "large"))],
            [[f"`{name}`", *(times.get(name, "") for times in columns)] for name in REQUESTS],
        )

    def bulk(self):
        self.need_large()
        copy, backup = self.work / "copy", self.work / "backup.jsonl"
        lines = "".join(f"{n}\n" for n in range(self.sizes["steps"])).encode()
        shutil.rmtree(copy, ignore_errors=True)
        copy.mkdir()
        rows = []
        for folder, line, stdin in (
            (self.large, "pending --prefix item/", lines),
            (self.large, "tree --json", b""),
            (self.large, "tree --all", b""),
            (self.large, "show --prefix item/", b""),
            (self.large, "doctor", b""),
            (self.large, f"export {backup}", b""),
            (copy, f"import {backup}", b""),
            (copy, "rewind item/100 --force", b""),
            (copy, "compact --older-than 0", b""),
        ):
            start = time.perf_counter()
            peak = Process(folder, "agentmem", *line.split(), stdin=stdin).megabytes()
            rows.append([f"`{line.replace(f' {backup}', '')}`", time.perf_counter() - start, peak])
        size = (self.large / ".agentmem/memory.db").stat().st_size / 1e9
        table(f"All of the large store ({size:.1f} GB)", ["", "s", "MB"], rows)
        shutil.rmtree(copy)
        backup.unlink()


HOT = {
    "checkpoint": ["checkpoint", "c{n}", "--data", '{"page": 3}'],
    "set": ["set", "phase", "{n}"],
    "get": ["get", "phase"],
    "done": ["done", "item/7"],
    "log-error, new": ["log-error", "ValueError: no such field {w}"],
    "log-error, repeat": ["log-error", "connection refused"],
    "resume --json": ["resume", "--json"],
    "show": ["show", "1", "--json"],
    "run -- true": ["run", "r{n}", "--", "true"],
    "run, skipped": ["run", "once", "--", "true"],
}
OTHERS = {
    "tree": ["tree"],
    "run --dry-run": ["run", "once", "--dry-run", "--", "true"],
    "each, one item": ["each", "e{n}", "--", "true"],
    "job -- true": ["job", "bench", "--", "true"],
    "wait": ["wait", "approve", "--again"],
    "settle": ["settle", "approve", "--done"],
    "run, with output": ["run", "logged", "--again", "--", "echo", "hello"],
    "logs": ["logs", "logged"],
    "shell": ["shell"],
    "sessions --problems": ["sessions", "--problems"],
    "sessions": ["sessions"],
    "errors": ["errors"],
    "errors WORD": ["errors", "zebra"],
    "context": ["context"],
    "context TASK": ["context", stores.QUERY],
    "recall": ["recall", stores.QUERY],
    "remember": ["remember", "the {w} is blue", "--key", "doomed"],
    "forget": ["forget", "doomed"],
    "note": ["note", "number {n}", "--key", "note1"],
    "notes": ["notes"],
    "set, a new key": ["set", "doomed", "{n}"],
    "unset": ["unset", "doomed"],
    "checkpoint, again": ["checkpoint", "latest"],
    "rewind, by no steps": ["rewind", "latest"],
    "fix": ["fix", "last", "try {n}"],
    "finish": ["finish"],
    "sql": ["sql", "SELECT count(*) FROM sessions"],
}


def _shell_call(event, command, **more):
    return {
        "hook_event_name": event,
        "tool_name": "Bash",
        "tool_input": {"command": command},
    } | more


HOOKS = {
    "`SessionStart`": {"hook_event_name": "SessionStart", "source": "startup"},
    "`UserPromptSubmit`": {
        "hook_event_name": "UserPromptSubmit",
        "prompt": f"Please fix the {stores.QUERY} in src/billing/invoice_service.py",
    },
    "`SubagentStart`": {"hook_event_name": "SubagentStart", "agent_id": "a"},
    "`PreToolUse`": _shell_call("PreToolUse", "npm test 2>&1 | tail -20"),
    "`PreToolUse`, guarded": _shell_call("PreToolUse", "gh pr create --head b{n} --title T"),
    "`PostToolUse`": _shell_call("PostToolUse", "pytest | tail", tool_response={"stdout": PASSED}),
    "`PostToolUse`, an error": _shell_call(
        "PostToolUse", "python main.py | tail", tool_response={"stdout": TRACEBACK}
    ),
    "`PostToolUseFailure`": _shell_call(
        "PostToolUseFailure", "make", error="Exit code 2\nmake: *** No rule to make target 'all'."
    ),
    "`Stop`": {"hook_event_name": "Stop", "last_assistant_message": "Fixed `invoice.py`. " * 10},
}
REQUESTS = {
    "checkpoint": lambda: {"name": f"c{unique()}", "data": KILOBYTE},
    "begin": lambda: {"name": "paid", "again": True},
    "settle": lambda: {"name": "paid", "done": True},
    "done": lambda: {"name": "item/7"},
    "show": lambda: {"name": "item/7"},
    "resume": dict,
    "set": lambda: {"key": "phase", "value": unique()},
    "get": lambda: {"key": "phase"},
    "note": lambda: {"text": f"number {unique()}", "key": "note1"},
    "log_error": lambda: {"message": "connection refused"},
    "errors": lambda: {"limit": 10},
    "remember": lambda: {"text": stores.text(100)},
    "recall": lambda: {"query": stores.QUERY},
    "context": lambda: {"task": stores.QUERY},
}


def _commands(folder, lines):
    return {
        f"`{name}`": Process(
            folder, "agentmem", *words, stdin=b"a\n" if words[0] == "each" else b""
        )
        for name, words in lines.items()
    }


def _batch(size):
    request = {"command": "checkpoint", "data": KILOBYTE}
    return "".join(
        json.dumps(request | {"name": f"b{unique()}"}) + "\n" for _ in range(size)
    ).encode()


async def _each_request(send, names=REQUESTS):
    times = {}
    for name in names:
        samples = []
        for _ in range(41):
            arguments, start = REQUESTS[name](), time.perf_counter()
            await send(name, arguments)
            samples.append(time.perf_counter() - start)
        times[name] = sorted(samples)[20] * 1000
    return times


async def _through_api(folder):
    async def send(name, arguments):
        getattr(memory, name)(**arguments)

    with Memory(folder / ".agentmem") as memory:
        return await _each_request(send)


async def _through_batch(folder):
    async def send(name, arguments):
        server.stdin.write(json.dumps({"command": name, **arguments}).encode() + b"\n")
        server.stdin.flush()
        assert json.loads(server.stdout.readline())["ok"]

    with subprocess.Popen(["agentmem", "batch"], cwd=folder, stdin=-1, stdout=-1) as server:
        return await _each_request(send)


async def _through_mcp(folder):
    from mcp import ClientSession, StdioServerParameters, stdio_client

    async def send(name, arguments):
        assert not (await client.call_tool(name, arguments)).is_error, name

    server = StdioServerParameters(
        command="agentmem", args=["mcp"], cwd=folder, env=dict(os.environ)
    )
    async with stdio_client(server) as streams, ClientSession(*streams) as client:
        await client.initialize()
        tools = {tool.name for tool in (await client.list_tools()).tools}
        return await _each_request(send, [name for name in REQUESTS if name in tools])


def report(parts, work, scale):
    os.environ["AGENTMEM_SESSION"] = stores.SESSION
    peers = ("langgraph", "langgraph-checkpoint-sqlite", "dbos", "sqlite-utils")
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}; "
        + ", ".join(f"{peer} {version(peer)}" for peer in peers)
    )
    bench = Bench(work, scale)
    for part in parts:
        getattr(bench, part)()
