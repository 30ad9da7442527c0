"""Times as people type them, and memories that expire."""

import time
from contextlib import suppress
from datetime import date, timedelta

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from agentmem.exceptions import BadInput
from agentmem.recall.date_terms import mentioned_dates
from agentmem.recall.dates import expiry, period
from agentmem.recall.hints import hints_for

DAY = 86400
PIECES = "2025 - 03 31 : T Z +09:00 pm march ago d in 999999999999 . ٣ ² \0 \ud800 0001 W / nan y"


@pytest.fixture
def later(monkeypatch):
    """Call it to move the clock on."""
    clock = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: clock() + seconds)


@pytest.mark.parametrize(
    ("typed", "days"),
    [
        ("7d", 7),
        ("in 2 Weeks", 14),
        ("+12h", 0.5),
        ("6 months", 180),
        ("86400", 1),
        (DAY, 1),
        (timedelta(3), 3),
    ],
)
def test_a_duration_counts_from_now(typed, days):
    assert expiry(typed) == pytest.approx(time.time() + days * DAY, abs=600)


def test_a_day_lasts_to_its_end():
    midnight = period("2090-04-01", "")[0]
    for typed in ("2090-03-31", "March 2090", date(2090, 3, 31)):
        assert expiry(typed) == pytest.approx(midnight, abs=1)


@pytest.mark.parametrize("typed", ["yesterday", "3d ago", "0", "-1d", "2020", "soon", ""])
def test_an_expiry_that_is_past_or_unclear_is_refused(memory, project, typed):
    with pytest.raises(BadInput, match="--expires"):
        memory.remember("apples", expires=typed)
    assert list(project.iterdir()) == []


def test_an_expired_memory_is_never_shown_and_compact_takes_it(memory, later):
    project = memory._project
    memory.remember("The Kafka broker is down", expires="1d")
    assert memory.recall("kafka")[0]["expires"]
    assert hints_for(project.store, project.files, "Kafka broker")
    later(2 * DAY)
    assert hints_for(project.store, project.files, "Kafka broker") == []
    assert memory.compact(older_than="7d")["removed"]["memories"] == 0
    assert "Kafka" not in memory.context("Kafka broker")["text"]
    assert memory.recall("kafka") == []
    assert memory.compact(older_than="1h")["removed"]["memories"] == 1
    assert memory.remember("The Kafka broker is down")["new"]


def test_the_last_repeat_says_how_long_a_memory_lasts(memory, later):
    memory.remember("apples", expires="1d")
    memory.remember("apples", expires="9d")
    memory.remember("pears", expires="1d")
    memory.remember("pears")
    later(2 * DAY)
    assert len(memory.recall("apples pears")) == 2
    later(10 * DAY)
    assert memory.remember("apples")["new"]


def test_an_expiry_survives_export_and_import(memory, cli, new_store):
    expires = cli.json("remember", "apples", "--expires", "3d")["expires"]
    memory.export("all.jsonl")
    new_store()
    cli("import", "all.jsonl", "--dir", "copy")
    assert cli.json("recall", "apples", "--dir", "copy")[0]["expires"] == expires


@given(
    st.lists(st.sampled_from([*PIECES.split(), " "]), max_size=8).map("".join)
    | st.floats()
    | st.integers()
    | st.timedeltas()
    | st.datetimes()
)
@example("today" + " 1:00" * 5000)
@example(" " * 10**6 + "x")
def test_any_time_is_read_or_refused(when):
    with suppress(BadInput):
        start, end = period(when, "--at")
        assert start <= end
    with suppress(BadInput):
        assert period(expiry(when), "")[0] > time.time() - 60
    assert all(term.startswith("@") for term in mentioned_dates(str(when)))
