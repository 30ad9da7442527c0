"""A folder that a host shares with a guest. This process plays the guest, and commands the host."""

import os
import subprocess
from pathlib import Path

import psutil
import pytest
from conftest import wait_until

from agentmem import Memory
from agentmem.exceptions import Busy
from agentmem.process import system
from agentmem.store.sqlite import sharing

pytestmark = pytest.mark.sqlite_only


@pytest.fixture(autouse=True)
def as_guest(project, monkeypatch):
    device = project.stat().st_dev
    numbers = f"{os.major(device)}:{os.minor(device)}"
    Path("mounts").write_text(f"36 35 {numbers} / {project} rw - virtiofs share rw\n")
    monkeypatch.setattr(system, "MOUNTS", "mounts")
    monkeypatch.setattr("agentmem.store.sqlite.store.is_on_a_local_disk", lambda _: False)
    monkeypatch.setattr(sharing, "side_of", lambda _: "guest")
    monkeypatch.setattr(sharing, "BEAT", 0.05)
    monkeypatch.setattr(sharing, "_SILENCE", 1000)


@pytest.fixture
def start_host(cli):
    """A host's process that has written a step, and keeps the database open."""

    def start():
        host = cli.start("batch", stdin=subprocess.PIPE)
        ask(host, "on the host")
        return host

    return start


def ask(host, name):
    host.stdin.write(b'{"command": "checkpoint", "name": "%s"}\n' % name.encode())
    host.stdin.flush()
    return host.stdout.readline()


def guest_writes(name):
    with Memory(notify=len) as guest:
        return guest.checkpoint(name)["number"]


def test_either_side_works_alone_and_one_side_may_have_many_processes(cli):
    for turn in (0, 3):
        with Memory(notify=len) as guest:
            assert guest.checkpoint(f"a{turn}")["number"] == turn + 1
            assert guest_writes(f"b{turn}") == turn + 2
        assert cli.json("checkpoint", f"c{turn}")["number"] == turn + 3
    assert not os.listdir(".agentmem/local/sides")


def test_the_host_is_refused_while_the_guest_has_it_open(cli):
    with Memory(notify=len) as guest:
        guest.checkpoint("a")
        refusal = cli("run", "b", "--", "touch", "ran", expect=75).stderr
        assert "the other side has it open" in refusal and not Path("ran").exists()
    cli("done", "a")


@pytest.mark.parametrize("known_to_be_shared", [False, True])
def test_the_guest_is_refused_while_the_host_has_it_open(start_host, known_to_be_shared):
    if known_to_be_shared:
        guest_writes("first")
    host = start_host()
    with pytest.raises(Busy, match="the other side has it open"):
        guest_writes("a")
    host.communicate()
    assert guest_writes("a") == (3 if known_to_be_shared else 2)


def test_a_killed_side_keeps_nobody_out_and_loses_nothing(cli, start_host, monkeypatch):
    guest_writes("first")
    cli.kill(start_host())
    monkeypatch.setattr(sharing, "_SILENCE", 2)
    assert guest_writes("last") == 3
    cli("done", "on the host")


def test_a_side_that_was_only_paused_harms_nothing_when_it_wakes(cli, start_host, monkeypatch):
    guest_writes("first")
    host = start_host()
    psutil.Process(host.pid).suspend()
    wait_until(lambda: psutil.Process(host.pid).status() == psutil.STATUS_STOPPED)
    monkeypatch.setattr(sharing, "_SILENCE", 2)
    assert guest_writes("meanwhile") == 3
    psutil.Process(host.pid).resume()
    ask(host, "awake")
    host.communicate()
    names = [step["name"] for step in cli.json("tree")]
    assert names == ["first", "on the host", "meanwhile", "awake"] and cli.json("doctor")["ok"]
