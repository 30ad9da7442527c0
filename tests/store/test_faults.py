"""A full disk, a read-only folder, a closed pipe and a network file system."""

import os
import resource
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from read_only_folder import read_only

from agentmem import Memory
from agentmem.exceptions import StoreError
from agentmem.process import system

pytestmark = pytest.mark.sqlite_only
WRITES = ("checkpoint b", "set k 2", "log-error boom", "run b -- touch ran")


def attempt(words, *prefix, room=resource.RLIM_INFINITY, **options):
    """With `room`, no file may grow beyond that many bytes: a full disk that needs no root."""
    return subprocess.run(
        [*prefix, "agentmem", *words.split()],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options,
    )


@pytest.fixture(autouse=True)
def some_work(cli):
    cli("checkpoint", "a"), cli("set", "k", "1")


@pytest.mark.parametrize("room", [0, 40_000])
def test_on_a_full_disk_no_write_is_acknowledged_and_no_command_starts(cli, room):
    with closing(sqlite3.connect(".agentmem/memory.db")) as reader:
        reader.execute("SELECT * FROM state").fetchall()  # while it is open, the log stays
        cli("checkpoint", "filler", "--stdout", os.urandom(40_000).hex())
        for words in WRITES:
            done = attempt(words, room=room)
            assert done.returncode == 74 and "memory.db" in done.stderr, done
    assert not Path("ran").exists()
    assert cli.json("doctor")["ok"] and cli.json("get") == {"k": "1"}


def test_a_first_command_on_a_full_disk_leaves_no_damage(cli):
    assert attempt("checkpoint a --dir new", room=10_000).returncode == 74
    cli("checkpoint", "a", "--dir", "new")


def test_a_command_whose_output_does_not_fit_is_still_not_repeated(cli):
    job = "run big -- head -c 900000 /dev/urandom"
    attempt(job, room=300_000, text=False)
    cli(*job.split(), expect=75)


def test_compact_and_export_without_room_delete_and_replace_nothing(cli, project):
    with Memory(session="old") as memory:
        memory.checkpoint("large", data=os.urandom(200_000).hex()), memory.finish()
    Path("backup.jsonl").write_text("the last backup")
    for words in ("compact --older-than 0", "export backup.jsonl"):
        assert attempt(words, room=100_000).returncode == 74
    assert Path("backup.jsonl").read_text() == "the last backup"
    assert not list(project.rglob("*.tmp"))
    cli("done", "large", "--session", "old")


def test_a_read_only_folder_answers_reads_and_refuses_writes(project):
    with read_only(".agentmem") as attempt:
        for words in ("done a", "get k", "resume", "tree", "export", "doctor", "sql SELECT(1)"):
            assert (done := attempt(words)).returncode == 0, done
        for words in WRITES:
            done = attempt(words)
            assert done.returncode == 74 and "Permission denied" in done.stderr, done
        assert not Path("ran").exists()


@pytest.mark.parametrize("words", ["export", "sql SELECT(1) --csv", "resume --json"])
def test_a_closed_pipe_is_no_success_and_no_crash(words):
    reader, writer = os.pipe()
    os.close(reader)
    done = attempt(words, stdout=writer)
    os.close(writer)
    assert (done.returncode, "closed the pipe" in done.stderr) == (141, True)


def test_a_network_file_system_is_refused_with_the_ways_out(project, monkeypatch):
    device = project.stat().st_dev
    numbers = f"{os.major(device)}:{os.minor(device)}"
    Path("mounts").write_text(f"36 35 {numbers} / {project} rw shared:1 - nfs4 server:/home rw\n")
    monkeypatch.setattr(system, "MOUNTS", "mounts")
    with Memory("on-nfs", notify=len) as memory:
        with pytest.raises(StoreError, match=r"(?s)nfs4.*AGENTMEM_DIR.*AGENTMEM_URL"):
            memory.checkpoint("a")
        monkeypatch.setenv("AGENTMEM_ONE_HOST", "1")
        assert memory.checkpoint("a")["number"] == 1
