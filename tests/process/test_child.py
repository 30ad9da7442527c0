"""A command under `run` behaves as it would alone."""

import random
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from conftest import wait_until

from agentmem.values.checks import MAX_BYTES


def is_alive(pid_file):
    try:
        return psutil.Process(int(Path(pid_file).read_text())).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("size", [0, 10, 100_000, 3_000_000])
def test_binary_input_and_output_pass_through_and_replay(cli, size):
    content = b"\0\xff\r\n"[:size] + random.Random(size).randbytes(size)
    assert cli("run", "a", "--", "cat", stdin=content, text=False).stdout == content
    assert cli("run", "a", "--", "cat", stdin=content, text=False).stdout == content


def test_output_streams_live(cli):
    script = "echo first; echo aside >&2; read line; echo $line"
    process = cli.start("run", "a", "--", "sh", "-c", script, stdin=subprocess.PIPE)
    assert process.stdout.readline() == b"first\n"
    assert b"aside\n" in iter(process.stderr.readline, b"")
    assert process.communicate(b"second\n")[0] == b"second\n"


def test_other_descriptors_reach_the_command(cli):
    subprocess.run("agentmem run a -- sh -c 'echo x >&3' 3> extra <&- 2>&-", shell=True, check=True)
    assert Path("extra").read_text() == "x\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_reaches_the_command_and_interrupts_the_step(cli, number):
    script = "trap 'echo caught; exit 0' TERM INT HUP; sleep 60 & echo $! > pid; : > ready; wait"
    process = cli.start("run", "a", "--retries", "3", "--idempotent", "--", "sh", "-c", script)
    wait_until(Path("ready").exists)
    process.send_signal(number)
    assert (process.communicate()[0], process.returncode) == (b"caught\n", 128 + number)
    assert [step["status"] for step in cli.json("tree")] == ["interrupted"]
    assert not is_alive("pid")


def test_a_timeout_ends_the_children_too_even_detached_ones(cli):
    detach = "import os, time; os.setsid(); open('detached', 'w').write(str(os.getpid()))"
    script = f'("$0" -c "{detach}; time.sleep(60)" &); sleep 60 & echo $! > child; wait'
    cli("run", "a", "--timeout", "2", "--", "sh", "-c", script, sys.executable, expect=124)
    assert not is_alive("child")
    assert not is_alive("detached")
    assert "timed out" in cli.json("resume")["unknown"][0]["error"]


def test_a_background_process_neither_hangs_the_run_nor_dies_of_it(cli):
    script = "(until [ -e go ]; do sleep 0.02; done; echo late; touch survived) & echo started"
    assert cli("run", "a", "--", "sh", "-c", script).stdout == "started\n"
    cli("done", "a")
    Path("go").touch()
    wait_until(Path("survived").exists)


def test_a_filter_that_ends_just_after_the_command_is_heard_out(cli):
    command = ("--", "bash", "-c", "exec > >(sleep 0.1; cat); echo late")
    assert [cli("run", "a", *command).stdout for _ in range(2)] == ["late\n"] * 2


def test_a_closed_pipe_ends_the_command_as_it_would_alone(cli):
    process = cli.start("run", "a", "--", "yes")
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(30) == 128 + signal.SIGPIPE
    assert cli.json("show", "a")["status"] == "interrupted"


def test_memory_stays_flat_and_output_too_large_to_keep_is_never_replayed(cli):
    def peak(name, size):
        # Measured from a fresh parent: a child's peak starts at the size of what forked it.
        program = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
        words = ["agentmem", "run", name, "--", "head", "-c", str(size), "/dev/urandom"]
        return int(subprocess.check_output([sys.executable, "-c", program, *words]))

    small = peak("small", 10)
    assert peak("kept", 40_000_000) < 1.7 * small
    assert peak("cut", MAX_BYTES + 1) < 1.7 * small
    command = ("--", "head", "-c", str(MAX_BYTES + 1), "/dev/urandom")
    assert cli("run", "cut", *command, expect=75).stdout == ""
    cli("run", "cut", "--no-replay", *command)
