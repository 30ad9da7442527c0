import json
import stat
import time
from pathlib import Path

import pytest
from conftest import wait_until

from agentmem.exceptions import BadInput, NeedsDecision, NotFound
from agentmem.integrations.langgraph.history import Threads
from agentmem.upkeep import archiving

NOTHING = {"sessions": 0, "steps": 0, "memories": 0, "errors": 0}


def finished(memory, name, **options):
    session = memory.in_session(name)
    session.checkpoint("fetch", data={"from": name * 3000})
    session.finish(**options)
    return session


def statuses(memory):
    return {session["name"]: session["status"] for session in memory.sessions()}


def while_archiving(monkeypatch, action):
    """Have `action` happen once an archive is written, and before anything is deleted."""
    write_archive = archiving.write_archive
    monkeypatch.setattr(archiving, "write_archive", lambda *a: (write_archive(*a), action())[0])


def test_a_finished_session_leaves_a_summary_and_comes_back_by_name(memory, cli):
    before = finished(memory, "release 1.4").show("fetch")
    report = memory.compact(older_than=0)
    assert report["removed"] == NOTHING | {"sessions": 1, "steps": 1}
    assert (report["before"]["steps"], report["after"]["steps"]) == (1, 0)
    assert memory.sessions()[0]["summary"] == "1 step done; the last was fetch"
    cli("run", "fetch", "--session", "release 1.4", "--", "true", expect=75)
    cli("import", "release 1.4")
    assert memory.in_session("release 1.4").show("fetch") == before
    assert memory.sessions()[0]["summary"] is None


def test_only_what_is_old_enough_and_not_kept_goes(memory, monkeypatch):
    with monkeypatch.context() as long_ago:
        now = time.time
        long_ago.setattr(time, "time", lambda: now() - 40 * 86400)
        for name in "abc":
            finished(memory, name)
        memory.in_session("open").checkpoint("x")
    finished(memory, "d")
    assert memory.compact(older_than="41d")["removed"] == NOTHING
    memory.compact(keep=2)
    assert statuses(memory) == dict(
        a="archived", b="archived", c="finished", d="finished", open="open"
    )


def test_a_dry_run_changes_nothing_and_foretells_the_real_one(memory, cli, project):
    finished(memory, "old")
    memory.checkpoint("a"), memory.checkpoint("a"), memory.log_error("boom")
    memory.remember("one", key="k"), memory.remember("two", key="k")
    log = project / ".agentmem/ERROR_LOG.md"
    before = cli("export").stdout, log.read_text()
    dry = cli.json("compact", "--older-than", "0", "--dry-run")
    assert (cli("export").stdout, log.read_text()) == before
    real = cli.json("compact", "--older-than", "0")
    assert dry["removed"] == real["removed"] == dict(sessions=1, steps=2, memories=1, errors=1)
    assert dry["after"] == real["after"] | {"bytes": None}
    assert cli.json("compact", "--older-than", "0")["removed"] == NOTHING


def test_an_open_session_answers_the_same(memory, cli):
    cli("run", "list", "--", "seq", "5000")
    cli("run", "list", "--again", "--", "seq", "5000")
    for name, status in [("item/1", "failed"), ("item/1", "done"), ("wrong", "done")]:
        memory.checkpoint(name, status=status)
    memory.rewind("item/1")
    memory.checkpoint("send", status="started")
    cli("run", "broken", "--", "sh", "-c", "echo no such host >&2; exit 1", expect=1)
    questions = [("resume", "--json"), ("show", "item/1"), ("run", "list", "--", "seq", "5000")]
    before = [cli(*words).stdout for words in questions]
    assert memory.compact(older_than=0)["removed"] == NOTHING | {"steps": 2}
    assert [cli(*words).stdout for words in questions] == before
    assert memory.checkpoint("item/2")["parent"] == memory.show("item/1")["parent"]


def test_rewind_refuses_over_compacted_history_until_it_is_imported(memory):
    for name, data in [("start", 0), ("a", 1), ("a", 2), ("b", 3)]:
        memory.checkpoint(name, data=data)
    memory.compact(older_than=0)
    memory.rewind(3)
    with pytest.raises(NeedsDecision, match="compacted"):
        memory.rewind(2)
    memory.import_("default")
    memory.rewind(2)
    assert memory.show("a")["data"] == 1


def test_stale_errors_go_and_fixes_are_folded_in(memory, project):
    fixed = memory.log_error("disk quota exceeded")["fingerprint"]
    memory.log_error("something passing"), memory.log_error("host unknown", fix="use the VPN")
    memory.fix(fixed, "prune the cache")
    log = project / ".agentmem/ERROR_LOG.md"
    old_log = log.read_text()
    (archive,) = memory.compact(older_than=0)["archives"]
    text = log.read_text()
    assert "passing" not in text and text.index("prune the cache") < text.index("host unknown")
    log.write_text(old_log)  # as a git checkout would
    assert len(memory.errors()) == 2
    assert memory.import_(archive)["errors"] == 1
    assert "passing" in log.read_text()


def test_an_unreadable_error_log_is_left_alone(memory, project, messages):
    memory.log_error("boom")
    log = project / ".agentmem/ERROR_LOG.md"
    log.write_text(broken := log.read_text() + "<<<<<<< HEAD\n")
    assert memory.compact(older_than=0)["removed"] == NOTHING
    assert log.read_text() == broken and "left as they are" in messages[-1]


@pytest.mark.parametrize("name", ["city", "1", "id:1", "2"])
def test_forget_reaches_archived_history(memory, name):
    memory.remember("We live in Oslo", key="city"), memory.remember("We live in Rome", key="city")
    memory.remember("Tea at four", key="tea"), memory.remember("Tea at five", key="tea")
    (archive,) = memory.compact(older_than=0)["archives"]
    assert "We live in Oslo" in [each["text"] for each in memory.forget(name)]
    assert memory.import_(archive)["memories"] == 1
    assert memory.sql("SELECT id FROM memories WHERE text LIKE '%Oslo'") == []
    with pytest.raises(NotFound):
        memory.forget(name)


def test_purge_leaves_no_archive_but_the_session_still_refuses(memory):
    session = finished(memory, "old")
    assert memory.compact(older_than=0, purge=True)["archives"] == []
    assert memory._project.store.value("SELECT count(*) FROM payloads") == 0
    with pytest.raises(NeedsDecision):
        session.done("fetch")
    with pytest.raises(BadInput):
        memory.import_("old")


def test_a_session_with_a_running_step_stays(memory, cli):
    cli.start("run", "long", "--session", "s", "--", "sleep", "60")
    session = memory.in_session("s")
    wait_until(lambda: session.resume()["running"])
    session.finish(force=True)
    assert memory.compact(older_than=0)["removed"] == NOTHING
    assert session.resume()["running"]


def test_a_session_that_is_written_to_meanwhile_stays(memory, monkeypatch):
    session = finished(memory, "old")
    while_archiving(monkeypatch, lambda: session.checkpoint("late"))
    assert memory.compact(older_than=0)["removed"] == NOTHING
    assert session.pending(["fetch", "late"]) == []


def test_a_step_that_a_rewind_brings_back_meanwhile_stays(memory, monkeypatch):
    memory.checkpoint("a", data=1), memory.checkpoint("a", data=2)
    while_archiving(monkeypatch, lambda: memory.rewind(1))
    memory.compact(older_than=0)
    assert memory.show("a")["data"] == 1


def test_the_next_compact_finishes_what_a_stopped_one_began(memory, monkeypatch):
    session = memory.in_session("old")
    session.batch([{"command": "checkpoint", "name": f"s{n}"} for n in range(5)])
    session.finish()
    with monkeypatch.context() as stopping, pytest.raises(ZeroDivisionError):
        stopping.setattr(archiving, "_BATCH", 2)
        stopping.setattr(archiving, "let_others_write", lambda: 1 / 0)
        memory.compact(older_than=0)
    assert memory.compact()["removed"] == NOTHING | {"steps": 3}
    assert memory.import_("old")["steps"] == 5


def test_a_thread_is_left_to_its_owner(memory):
    for id in "12":
        Threads(memory._project.store, print).put(
            ("t", "", id), name="node", under=None, label={}, state=b"", log=[]
        )
    assert memory.compact(older_than=0)["removed"] == NOTHING


@pytest.mark.sqlite_only
@pytest.mark.parametrize("rebuilt_up_to", [0, 2**30], ids=["page by page", "rebuilt"])
def test_space_comes_back_and_the_archive_is_private(memory, project, monkeypatch, rebuilt_up_to):
    monkeypatch.setattr("agentmem.store.sqlite.maintenance._REBUILT_UP_TO", rebuilt_up_to)
    session = memory.in_session("old")
    session.batch(
        [{"command": "checkpoint", "name": f"{n}", "data": "x" * 2000} for n in range(999)]
    )
    session.finish()
    folder = project / ".agentmem"
    (folder / "local/lease-0123").touch()
    report = memory.compact(older_than=0)
    assert report["after"]["bytes"] < report["before"]["bytes"] / 10
    assert not list(folder.glob("local/lease-*"))
    modes = [stat.S_IMODE(path.stat().st_mode) for path in folder.glob("archive/*")]
    assert modes == [0o600] and stat.S_IMODE((folder / "archive").stat().st_mode) == 0o700


@pytest.mark.sqlite_only
def test_upkeep_creates_nothing_in_a_new_project(cli, project):
    assert cli.json("compact")["removed"] == NOTHING
    assert cli.json("doctor")["ok"] and cli.json("sql", "SELECT * FROM steps") == []
    assert json.loads(cli("export").stdout.splitlines()[-1]) == {"type": "end", "records": 0}
    cli("import", "-", stdin="not an export\n", expect=2)
    assert not list(project.iterdir())


@pytest.mark.parametrize("words", [("--older-than", "soon"), ("--keep=-1",)])
def test_bad_options_are_named(cli, words):
    assert words[0].partition("=")[0] in cli("compact", *words, expect=2).stderr


def test_an_archived_session_still_gives_context_and_its_summary_can_be_forgotten(memory):
    job = memory.in_session("job")
    job.note("always tabs")
    job.checkpoint("a")
    job.finish(summary="ship the okapi")
    memory.compact(older_than=0)
    assert all(words in job.context()["text"] for words in ("always tabs", "is archived"))
    memory.forget(memory.recall("okapi")[0]["id"])
    assert memory.sessions()[0]["summary"] is None
    assert not any(b"okapi" in file.read_bytes() for file in Path(".agentmem").glob("memory.db*"))
    memory.import_("job")
    assert (job.done("a"), memory.sessions()[0]["summary"]) == (True, None)
