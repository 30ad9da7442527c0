"""What counts of stdin, what a skip does with it, and what a retry gets."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import wait_until

from agentmem.process import stdin

pytestmark = pytest.mark.sqlite_only
FAILS_ONCE = "test -e once || { touch once; exit 1; }"


def bash(script, expect=0):
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", script], stdin=subprocess.DEVNULL, capture_output=True
    )
    assert done.returncode == expect, done
    return done.stdout.decode()


@pytest.mark.parametrize(
    "line",
    [
        "agentmem run a -- cat < in",
        "{ agentmem run a -- sort /dev/stdin; exit; } < in",
        "cat in | agentmem run a -- cat",
        "(sleep 0.3; cat in) | agentmem run a -- cat",
        "cat in | agentmem run a --stdin -- cat",
        "(echo header; cat in) > with; { read -r _; agentmem run a -- cat; exit; } < with",
    ],
)
def test_other_input_is_a_change_and_the_same_is_a_skip(line):
    Path("in").write_text("old\n")
    assert [bash(line) for _ in range(2)] == ["old\n"] * 2
    Path("in").write_text("old\nand more\n")
    assert bash(line, expect=75) == ""


@pytest.mark.parametrize("giving", ["cat in | {}", "{} < in"])
def test_input_that_was_empty_counts_too(giving):
    line = giving.format("agentmem run a -- wc -l") + "; exit"
    Path("in").touch()
    assert bash(line) == bash(line) == "0\n"
    Path("in").write_text("x\n")
    bash(line, expect=75)


def test_a_socket_counts_as_a_pipe_does(cli):
    def run(content):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            process = cli.start("run", "a", "--", "cat", stdin=theirs)
            ours.sendall(content)
            ours.shutdown(socket.SHUT_WR)
            return process.communicate()[0], process.returncode

    assert [run(b"old"), run(b"old"), run(b"new")] == [(b"old", 0), (b"old", 0), (b"", 75)]


def test_a_changed_step_gets_all_of_the_pipe_that_was_compared():
    for last in (200_000, 300_000, 100_000):
        line = f"seq {last} | agentmem run a --idempotent -- cksum"
        assert bash(line) == bash(f"seq {last} | cksum")


@pytest.mark.parametrize(
    "loop",
    [
        "cat list | while read -r x; do STEP || exit; done",
        "(cat list; sleep 0.5) | while read -r x; do STEP || exit; done",
        "while read -r x; do STEP <&0 & done < list; wait",
        "{ agentmem run first -- true && while read -r x; do STEP || exit; done; } < list",
    ],
)
def test_a_step_neither_takes_nor_depends_on_the_list_of_its_loop(loop):
    step = f"""agentmem run "item/$x" --retries 1 --retry-delay 0 -- \
        sh -c '{FAILS_ONCE}; echo $0 >> got' "$x" """
    for items in ("a\nb\n", "a\nb\nc\n"):
        Path("list").write_text(items)
        bash(loop.replace("STEP", step))
    assert sorted(Path("got").read_text().split()) == ["a", "b", "c"]


@pytest.mark.parametrize("giving", ["seq 3 | {}", "seq 3 > in; {} < in"])
def test_a_skip_leaves_stdin_where_the_command_left_it(giving):
    line = giving.format("{ agentmem run a -- sh -c 'read x; echo got $x'; cat; }")
    assert [bash(line) for _ in range(2)] == ["got 1\n2\n3\n"] * 2


def test_a_skip_reads_a_pipe_to_its_end_even_once_other_content_was_settled(cli):
    assert [bash("seq 100000 | agentmem run a -- wc -l") for _ in range(2)] == ["100000\n"] * 2
    assert subprocess.run("seq 300000 | agentmem run a -- wc -l", shell=True).returncode == 75
    cli("settle", "a", "--done")
    assert bash("seq 300000 | agentmem run a -- wc -l") == "100000\n"


@pytest.mark.parametrize(
    "giving", ["seq 200000 | {} --", "seq 200000 | {} --stdin --", "seq 200000 > in; < in {} --"]
)
@pytest.mark.parametrize("first", ["cat", "head -c 100000"])
def test_a_retry_gets_the_same_stdin(giving, first):
    script = f"test -e once || {{ touch once; {first} > /dev/null; exit 1; }}; cksum"
    line = giving.format("agentmem run a --retries 1 --retry-delay 0") + f" sh -c '{script}'"
    assert bash(line) == bash("seq 200000 | cksum")


def test_no_retry_starts_on_a_file_that_the_command_changed(cli):
    Path("in").write_text("old\n")
    bash("agentmem run a --retries 1 -- sh -c 'cat >> got; : > in; exit 1' < in", expect=1)
    assert len(cli.json("logs", "a")) == 1


@pytest.mark.parametrize(
    "setting", [f"{stdin.__name__}.MOST_KEPT = 100", "agentmem.process.listing.HAS_PROC = False"]
)
def test_no_retry_starts_where_a_pipe_cannot_be_given_again(setting):
    program = f"""import agentmem, {stdin.__name__}
{setting}
agentmem.Memory().run("a", ["sh", "-c", "wc -c >> got; exit 1"], retries=1, retry_delay=0)"""
    done = subprocess.run([sys.executable, "-c", program], input=b"x" * 1000, capture_output=True)
    assert b"not retried" in done.stderr
    assert Path("got").read_text().split() == ["1000"]


def test_a_pipe_that_linux_recorded_is_given_whole_on_another_system(cli):
    cli("run", "a", "--", "cat", stdin="old")
    program = """import agentmem.process.listing
agentmem.process.listing.HAS_PROC = False
agentmem.Memory().run("a", ["cat"], idempotent=True)"""
    assert subprocess.check_output([sys.executable, "-c", program], input=b"another") == b"another"


def test_a_pipe_that_nobody_closes_holds_up_neither_a_run_nor_a_skip(cli):
    for _ in range(2):
        assert cli.start("run", "a", "--", "true", stdin=subprocess.PIPE).wait(60) == 0


def test_a_command_gets_the_rest_of_its_input_though_its_runner_is_killed(cli):
    script = "read x; echo $x > first; cat > part; mv part rest"
    process = cli.start("run", "a", "--", "sh", "-c", script, stdin=subprocess.PIPE)
    os.write(process.stdin.fileno(), b"1\n2\n")
    wait_until(lambda: Path("part").exists() and Path("part").read_text() == "2\n")
    assert cli.json("show", "a")["status"] == "running"
    process.kill()
    process.wait()
    process.stdin.write(b"3\n")
    process.stdin.close()
    wait_until(Path("rest").exists)
    assert Path("rest").read_text() == "2\n3\n"


def test_what_stdin_held_is_not_stored(cli):
    cli("run", "a", "--", "sh", "-c", "cat > /dev/null", stdin="hunter2-hunter2")
    assert "hunter2" not in cli("export", "-").stdout
