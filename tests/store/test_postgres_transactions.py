"""Locks on parts, statements that travel together, and connections that die in between."""

import os
from contextlib import closing

import pytest
from postgres_server import Proxy

from agentmem.exceptions import Busy, StoreError, Unreachable
from agentmem.store import open_store
from agentmem.store.base import EVERYTHING
from agentmem.store.folder import Folder

pytestmark = pytest.mark.postgres_only

ADD = "INSERT INTO trial VALUES (?) RETURNING n"


@pytest.fixture
def proxy(server, monkeypatch):
    with closing(Proxy(server)) as opened:
        monkeypatch.setenv("AGENTMEM_URL", f"{opened.url}?sslmode=disable")
        monkeypatch.setenv("AGENTMEM_BUSY_TIMEOUT", "0.05")
        yield opened


@pytest.fixture
def store(proxy):
    with closing(open_store(Folder(None, lambda _: None))) as opened:
        opened.execute("CREATE TABLE trial (n bigint PRIMARY KEY)")
        yield opened


def is_free(scope, part=None):
    with closing(open_store(Folder(None, lambda _: None))) as other:
        try:
            with other.write(scope, part=part):
                return True
        except Busy:
            return False


def test_a_part_shuts_out_only_itself_and_wider_writers(store):
    with store.write("s", part="a"):
        store.value("SELECT 1")
        assert is_free("s", "b") and is_free("t", "a") and is_free("t")
        assert not is_free("s", "a") and not is_free("s") and not is_free(EVERYTHING)
    with store.write("s"):
        store.value("SELECT 1")
        assert not is_free("s", "b")


def test_a_nested_write_widens_the_lock_also_after_one_was_undone(store):
    with store.write("s", part="a"):
        with pytest.raises(KeyError), store.write("s", part="a"), store.write("s"):
            raise KeyError
        with store.write("s"):
            store.value("SELECT 1")
            assert not is_free("s", "b")


def test_queued_statements_take_one_round_trip_with_their_commit(store, proxy):
    before = proxy.round_trips
    with store.write("s", part="a"):
        first, second = store.later(ADD, (1,)), store.later(ADD, (2,))
        with store.write("s", part="a"):
            total = store.later("SELECT sum(n) FROM trial")
    assert (first(), second(), total()) == ([(1,)], [(2,)], [(3,)])
    assert proxy.round_trips == before + 1


def test_rows_that_are_needed_early_bring_all_that_was_queued(store, proxy):
    before = proxy.round_trips
    with store.write("s"):
        first, second = store.later(ADD, (1,)), store.later(ADD, (2,))
        assert (first(), second()) == ([(1,)], [(2,)])
        third = store.later(ADD, (3,))
    assert third() == [(3,)]
    assert proxy.round_trips == before + 2


def test_a_repeated_read_is_sent_once_but_sees_each_change(store):
    count = "SELECT count(*), random() FROM trial"
    with store.write("s"):
        first, second = store.later(count), store.later(count)
        store.later(ADD, (1,))
        third = store.later(count)
    assert first() == second() and (first()[0][0], third()[0][0]) == (0, 1)


def test_a_long_queue_keeps_each_answer_with_its_statement(store):
    with store.write("s"):
        answers = [store.later(ADD, (n,)) for n in range(1200)]
    assert [rows()[0][0] for rows in answers] == list(range(1200))


def test_a_failed_or_undone_write_gives_no_rows(store):
    with pytest.raises(StoreError, match="duplicate"), store.write("s"):
        failed = store.later(ADD, (1,))
        store.later(ADD, (1,))
    with pytest.raises(KeyError), store.write("s"):
        undone = store.later(ADD, (2,))
        raise KeyError
    for rows in (failed, undone):
        with pytest.raises(StoreError):
            rows()
    assert not store.all("SELECT n FROM trial")


def test_a_write_is_sent_again_if_the_connection_had_died_before(store, proxy):
    proxy.cut()
    proxy.mend()
    with store.write("s"):
        added = store.later(ADD, (1,))
    assert added() == store.all("SELECT n FROM trial") == [(1,)]


def test_a_write_whose_answer_is_lost_is_reported_and_never_sent_again(store, proxy):
    store.execute("INSERT INTO trial VALUES (0)")
    proxy.lose_next_commit_answer()
    with pytest.raises(Unreachable, match="may or may not"), store.write("s"):
        store.execute("UPDATE trial SET n = n + 1")
    assert store.all("SELECT n FROM trial") == [(1,)]


def test_settings_travel_with_each_transaction_behind_a_pooler(store, monkeypatch, server):
    monkeypatch.setattr("agentmem.store.postgres.connection._GREETING", "SELECT 0")
    store.close()
    with store.write("s"):
        store.execute("INSERT INTO trial VALUES (1)")
    assert store.value("SELECT current_schema()") == f"agentmem_{os.environ['AGENTMEM_PROJECT']}"
    assert store.all("SELECT n FROM trial") == [(1,)]
    assert not store.all("SELECT 1 FROM pg_prepared_statements")
