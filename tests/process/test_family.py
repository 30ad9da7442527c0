"""No attempt starts while a process of an earlier one lives."""

import os
import select
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from conftest import wait_until

from agentmem import Memory, NeedsDecision
from agentmem.process import listing
from agentmem.steps.ledger import Ledger
from agentmem.store.base import ALIVE, DEAD

WAITS = "touch began; until [ -e go ]; do sleep 0.02; done; echo x >> sent"
QUIET = "stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL"


@pytest.fixture(autouse=True)
def let_them_end(project):
    yield
    (project / "go").touch()


def wrapper(options, ending):
    """Python starts a process without the descriptors that it has itself, and then ends."""
    program = f"""import os, subprocess, time
if not os.path.exists("began"):
    subprocess.Popen(["/bin/sh", "-c", {WAITS!r}], {options})
    while not os.path.exists("began"): time.sleep(0.01)
    {ending}"""
    return [sys.executable, "-c", program]


def step_of(memory, name):
    ledger = Ledger(memory._project.store, None)
    return ledger.table.newest(ledger.session().id, name)


@pytest.mark.parametrize(
    ("options", "ending"),
    [
        ("env={}, start_new_session=True", "os.kill(os.getpid(), 9)"),  # it has only our pipes
        (f"{QUIET}, start_new_session=True", "os._exit(1)"),  # only our variable
        (f"{QUIET}, env={{}}", "os._exit(1)"),  # only our process group
        (f"{QUIET}, env={{}}, start_new_session=True, close_fds=False", "os._exit(1)"),  # the lease
        (QUIET, "os._exit(0)"),
    ],
)
@pytest.mark.sqlite_only
def test_what_an_attempt_left_running_holds_up_the_next(cli, options, ending):
    command = ("--", *wrapper(options, ending))
    cli.start("run", "a", *command).wait()
    assert "running" in cli("run", "a", "--again", *command, expect=75).stderr
    Path("go").touch()
    cli("run", "a", "--again", "--wait", *command)
    assert Path("sent").read_text() == "x\n"


def test_a_retry_waits_for_a_background_process_and_then_asks_the_check(cli):
    script = f"({WAITS}) > /dev/null 2>&1 & exit 1"
    options = ("--check", "test -e sent", "--retries", "1", "--retry-delay", "0")
    process = cli.start("run", "a", *options, "--", "sh", "-c", script)
    assert any(b"retry 1" in line for line in process.stderr)
    Path("go").touch()
    assert process.wait(60) == 0
    assert Path("sent").read_text() == "x\n"


@pytest.mark.sqlite_only
def test_a_helper_that_serves_later_commands_too_holds_up_nothing(cli):
    helper = f"['gpg-agent', '-c', {WAITS!r}], executable='/bin/sh', start_new_session=True"
    program = f"import subprocess; subprocess.Popen({helper}, {QUIET}); raise SystemExit(1)"
    for _ in range(2):
        cli("run", "a", "--", sys.executable, "-c", program, expect=1)


def test_a_command_without_the_lease_keeps_its_step_running_after_the_runner_is_killed(cli):
    program = f"import os; os.closerange(3, 999); os.execv('/bin/sh', ['sh', '-c', {WAITS!r}])"
    command = ("--check", "test -e sent", "--", sys.executable, "-c", program)
    process = cli.start("run", "a", *command)
    wait_until(Path("began").exists)
    process.kill()
    process.wait()
    assert "running" in cli("run", "a", *command, expect=75).stderr
    Path("go").touch()
    cli("run", "a", "--wait", *command)
    assert Path("sent").read_text() == "x\n"


@pytest.mark.sqlite_only
def test_processes_are_found_where_the_system_hides_their_environment(memory, monkeypatch):
    if listing.HAS_PROC:  # On Linux, psutil dates births from a boot time in whole seconds.
        booted = psutil.boot_time()
        monkeypatch.setattr(
            listing, "now", lambda: booted + time.clock_gettime(time.CLOCK_BOOTTIME)
        )
    monkeypatch.setattr(listing, "HAS_PROC", False)
    monkeypatch.setattr(listing.Process, "environment", lambda _: None)
    monkeypatch.delattr(os, "pidfd_open")
    monkeypatch.delattr(select, "epoll")
    # It leaves our group, so it is known only for having been seen while its parent lived.
    command = wrapper(f"{QUIET}, start_new_session=True", "time.sleep(2); os._exit(1)")
    assert memory.run("a", command)["exit_code"] == 1
    with pytest.raises(NeedsDecision, match="still running"):
        memory.run("a", command)
    Path("go").touch()
    assert memory.run("a", command, wait=True)["exit_code"] == 0
    assert Path("sent").read_text() == "x\n"


@pytest.mark.sqlite_only
@pytest.mark.parametrize("runner_is_killed", [False, True])
def test_a_lease_whose_file_is_gone_is_not_taken_for_dead(cli, runner_is_killed):
    command = ("--check", "test -e sent", "--", "env", "-i", "sh", "-c", WAITS)
    process = cli.start("run", "a", *command)
    wait_until(Path("began").exists)
    if runner_is_killed:
        process.kill()
    shutil.rmtree(".agentmem/local")
    cli("run", "a", *command, expect=75)
    Path("go").touch()
    cli("run", "a", "--wait", *command)
    assert Path("sent").read_text() == "x\n"


@pytest.mark.sqlite_only
def test_process_ids_from_another_machine_or_boot_are_not_believed(cli, memory, monkeypatch):
    cli.start("run", "a", "--", "sh", "-c", WAITS)
    wait_until(Path("began").exists)
    token, leases = step_of(memory, "a").lease, memory._project.store.leases
    os.rename(leases.path(token), "elsewhere")
    assert leases.state(token) == ALIVE
    monkeypatch.setattr(listing, "machine", lambda: "another")
    assert leases.state(token) == DEAD


@pytest.mark.sqlite_only
def test_a_lease_of_format_1_is_alive_while_it_is_held_even_if_deleted(memory):
    memory.init()
    token, leases = "0123456789abcdef", memory._project.store.leases
    program = f"import fcntl; fcntl.flock(f := open({leases.path(token)!r}, 'w'), 2); input('>')"
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1) as holder:
        holder.stdout.read(1)
        assert leases.state(token) == ALIVE
        os.unlink(leases.path(token))
        assert leases.state(token) == ALIVE
        holder.communicate(b"\n")
    assert leases.state(token) == DEAD


def test_a_live_step_can_be_ended_from_outside(cli, memory):
    process = cli.start("run", "a", "--", *wrapper("start_new_session=True", "time.sleep(600)"))
    wait_until(Path("began").exists)
    token, leases = step_of(memory, "a").lease, memory._project.store.leases
    assert any(entry.endswith(" sh") for entry in leases.processes(token))
    assert leases.end(token)
    assert process.wait(30) == 143
    assert memory.show("a")["status"] == "interrupted"


@pytest.mark.postgres_only
def test_one_keeper_goes_on_for_all_commands_of_a_killed_runner(cli):
    Path("list").write_text("a\nb\nc\n")
    with open("list") as items:
        words = ("each", "p", "--jobs", "3", "--", "sh", "-c", f"touch $0; {WAITS}", "{}")
        process = cli.start(*words, stdin=items)
    wait_until(lambda: all(Path(item).exists() for item in "abc"))
    children = psutil.Process(process.pid).children()
    assert sum("agentmem-keeper" in child.cmdline() for child in children) == 1
    process.kill()
    with Memory("elsewhere") as other:
        tokens = [step_of(other, f"p/{item}").lease for item in "abc"]
        Path("go").touch()
        leases = other._project.store.leases
        wait_until(lambda: set(leases.states(tokens).values()) == {DEAD})


@pytest.mark.postgres_only
def test_another_machine_sees_a_job_and_what_a_failed_step_left_running(cli):
    left = ("--", "sh", "-c", f"({WAITS}) > /dev/null 2>&1 & exit 1")
    job = ("--", "sh", "-c", f"touch job; {WAITS}")
    cli("run", "a", *left, expect=1)
    cli.start("job", "j", *job)
    wait_until(Path("job").exists)
    assert "running" in cli("job", "j", "--dir", "elsewhere", *job, expect=75).stderr
    assert "running" in cli("run", "a", "--dir", "elsewhere", *left, expect=75).stderr
    Path("go").touch()
    cli("run", "a", "--dir", "elsewhere", "--wait", *left, expect=1)


def test_leases_of_one_process_reuse_their_files_but_never_one_that_is_held(memory):
    memory.init()
    leases, files = memory._project.store.leases, set()
    for round in range(20):
        lease = leases.take()
        files.add(os.fstat(lease.descriptor).st_ino)
        if round == 10:
            forked = os.dup(lease.descriptor)
        leases.discard(lease.token)
        leases.release(lease)
    os.close(forked)
    assert 2 <= len(files) <= 3
    assert len(list(Path(".agentmem/local").glob("spare-*"))) == 1
