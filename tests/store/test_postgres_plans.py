"""The server plans each statement while the tables are tiny, when any index looks as good."""

from contextlib import suppress

import pytest

pytestmark = pytest.mark.postgres_only

ROWS_READ = """SELECT (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE schemaname = ?)
    + (SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE schemaname = ?)"""


def common_work(memory, turn):
    memory.checkpoint("cursor", data=turn), memory.set(f"key{turn % 3}", turn)
    memory.done(f"item/{turn}")
    for name in (f"plain{turn}", f"plain{turn}", f"fan/{turn}", "again"):
        memory.step(name, abs, turn, idempotent=True)
    with suppress(ZeroDivisionError):
        memory.step(f"flaky{turn}", divmod, 1, 0)


def rows_read(memory):
    store = memory._project.store
    store.value("SELECT pg_stat_force_next_flush()")
    return store.value(ROWS_READ, (store.address.schema,) * 2)


def test_common_work_reads_no_more_rows_in_a_large_session(memory):
    for turn in range(8):  # By then the server has settled on its plans.
        common_work(memory, turn)
    for start in range(0, 3000, 500):
        steps = [{"command": "checkpoint", "name": f"item/{n}"} for n in range(start, start + 500)]
        memory.batch(steps)
    memory.step("first after them", abs, 1)
    common_work(memory, 8)
    before = rows_read(memory)
    common_work(memory, 9)
    assert 0 < rows_read(memory) - before < 2000
