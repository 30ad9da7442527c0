"""Small files that would grow without bound, and files that were changed at random."""

import gzip
import io
import json
import os
import random
import resource
import struct
import subprocess
import zlib
from base64 import b64encode
from contextlib import suppress
from pathlib import Path

import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st
from xxhash import xxh3_128_hexdigest

from agentmem import Memory
from agentmem.exceptions import AgentmemError, BadInput
from agentmem.steps.delta import patch

pytestmark = pytest.mark.sqlite_only

MIB = 2**20
HEADER = b'{"type":"agentmem","format":2}\n'
SESSION = {"type": "session", "name": "s", "created": 1, "updated": 1, "last_number": 1}
SESSION |= {"done": 1, "floor": 0, "lost": 0, "managed": 0}
STEP = {"type": "step", "session": "s", "number": 1, "name": "a", "status": "done"}
STEP |= {"standing": "current", "started": 1, "cut": 0}
BASE = bytes(MIB)
BASE_HASH = xxh3_128_hexdigest(BASE)


def export_of(*records):
    lines = [*records, {"type": "end", "records": len(records)}]
    return HEADER + "".join(json.dumps(line) + "\n" for line in lines).encode()


def payload(body, **fields):
    record = {"type": "payload", "hash": "00" * 16, "size": 3000, "generation": 0}
    return record | {"body": b64encode(body).decode()} | fields


def base():
    return payload(zlib.compress(BASE), hash=BASE_HASH, size=MIB)


def endless(start, filling):
    """A gigabyte once it is unpacked, since gzip joins its members."""
    return gzip.compress(HEADER + start) + gzip.compress(filling * MIB) * 1024


def zeros():
    packer = zlib.compressobj()
    first = packer.compress(BASE) + packer.flush(zlib.Z_FULL_FLUSH)
    return first + (packer.compress(BASE) + packer.flush(zlib.Z_FULL_FLUSH)) * 1024


def copies(size):
    delta = zlib.compress(struct.pack("<III", 0, 0, MIB) * 300)
    return export_of(base(), payload(delta, base=BASE_HASH, generation=1, size=size))


BOMBS = {
    "not a record": lambda: endless(b"", b"a"),
    "longer than the limit": lambda: endless(b'{"type": "', b"a"),
    "blank lines": lambda: endless(b"", b"\n"),
    "is damaged": lambda: export_of(payload(zeros())),
    "or gone": lambda: copies(3000),
    "payload is larger than the limit": lambda: copies(300 * MIB),
    "data is larger than the limit": lambda: export_of(
        SESSION, base(), STEP | {"data_pieces": [BASE_HASH] * 1000}
    ),
}


@pytest.mark.parametrize("cause", BOMBS)
def test_a_small_file_that_would_grow_is_refused_in_little_memory(cause):
    Path("bomb").write_bytes(BOMBS[cause]())
    done = subprocess.run(
        ["agentmem", "import", "bomb"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (400 * MIB, 400 * MIB)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and cause in done.stderr, done


@given(st.lists(st.tuples(*[st.integers(0, 70) | st.just(2**32 - 1)] * 3)), st.binary(max_size=90))
def test_any_delta_is_refused_or_keeps_to_its_size(headers, rest):
    delta = b"".join(struct.pack("<III", *each) + rest[: each[0]] for each in headers) + rest[:5]
    with suppress(ValueError):
        assert len(patch(b"x" * 64, delta, 200)) <= 200


@pytest.mark.parametrize(
    "fields",
    [
        {"data_pieces": []},
        {"call": '{"files": 1}'},
        {"call": '{"parts": "x"}'},
        {"call": '{"salt": 1}'},
        {"call": json.dumps({"salt": "x" * 17})},
        {"call": json.dumps({"salt": "\ud800"})},
    ],
)
def test_a_step_that_would_break_later_commands_is_refused(memory, fields):
    with pytest.raises(BadInput, match=r"line 3: .*malformed"):
        memory.import_(io.BytesIO(export_of(SESSION, STEP | fields)))


ODD_VALUES = [
    None, True, 0, 1, 2, -1, 2**53 - 1, 2**70, 1.5, 9.9e10, float("inf"), "", " ", "x",
    "a\nb", "\0",
    "\ud800", "x" * 9000, [], [1], [[]], {}, {"a": 1}, "[]", "{}", "[1]", "[[]]", "null", '{"a":1}',
    '{"argv":1}', "done", "running", "waiting", "abandoned", "default",
]  # fmt: skip


def mutated(records, chance):
    records = [dict(record) for record in records]
    record = chance.choice(records)
    kind = chance.random()
    if kind < 0.1:
        records.remove(record)
    elif kind < 0.2:
        records.insert(chance.randrange(len(records)), record)
    elif kind < 0.35 and (calls := [each for each in records if "call" in each]):
        record = chance.choice(calls)
        call = json.loads(record["call"])
        record["call"] = json.dumps(call | {chance.choice(list(call)): chance.choice(ODD_VALUES)})
    else:
        alike = [field for other in records if other["type"] == record["type"] for field in other]
        record[chance.choice(alike)] = chance.choice(ODD_VALUES)
    return records


def use(memory):
    """What is imported must be readable by everything, and fit to be exported again."""
    assert not memory.doctor()["damaged"]
    for session in memory.sessions():
        other = memory.in_session(session["name"])
        with suppress(AgentmemError):
            other.resume(), other.context(), other.pending(["greet", "build", "report"])
            for step in other.tree():
                other.show(step["number"])
        for name in ("greet", "build", "report", "extract", "send", "approve"):
            with suppress(AgentmemError):
                other.step(name, abs, 1, idempotent=True)
    memory.get(), memory.notes(), memory.errors(), memory.recall("deploy")
    memory.compact(older_than=0)
    memory.export(io.BytesIO())


def test_a_changed_export_is_refused_or_leaves_a_usable_store():
    """FUZZ_EXAMPLES=3000 gives the long run."""
    exports = sorted((ROOT / "fixtures/stores").glob("*/export.jsonl"))
    samples = [list(map(json.loads, path.read_text().splitlines()[1:-1])) for path in exports]
    outcomes = []
    for seed in range(int(os.environ.get("FUZZ_EXAMPLES", 40))):
        chance = random.Random(seed)
        original = chance.choice(samples)
        records = mutated(original, chance)
        with Memory(str(seed), notify=len) as memory:
            try:
                if seed % 3 == 0:  # so that it has to be merged
                    memory.import_(io.BytesIO(export_of(*original)))
                memory.import_(io.BytesIO(export_of(*records)))
                outcomes.append("imported")
                use(memory)
            except BadInput:
                outcomes.append("refused")
            except Exception as error:
                error.add_note(f"seed {seed}: {[r for r in records if r not in original]}"[:600])
                raise
    assert set(outcomes) == {"imported", "refused"}
