"""`each`: a list of items, run once each and in one process."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import wait_until

from agentmem import BadInput

HOSTILE = [
    "it's",
    'a "b"',
    "back\\slash",
    "$(touch pwned)",
    "`touch pwned`; touch pwned",
    "*",
    "a\tb",
    "{}",
    "x" * 1200,
]
EFFECT = ("--", "sh", "-c", "echo {} >> effects; echo {}")


def effects():
    return Path("effects").read_text().split() if Path("effects").exists() else []


def lines(items):
    return "".join(f"{item}\n" for item in items)


@pytest.mark.parametrize(
    "command",
    [
        ("printf", "%s\\n"),
        ("sh", "-c", "printf '%s\\n' {}"),
        ("bash", "-o", "pipefail", "-ec", """printf '%s\\n' "{}" """),
        ("sh", "-c", "printf '%s\\n' '{}'"),
        ("bash", "-ceo", "pipefail", "-u", "# don't\nprintf '%s\\n' {}"),
        ("sh", "-c", """printf '%s\\n' "$(printf %s {})" """),
    ],
)
def test_any_line_is_safe(cli, command):
    for _ in range(2):
        assert cli("each", "p", "--", *command, stdin=lines(HOSTILE)).stdout == lines(HOSTILE)
    assert cli("pending", "--prefix", "p/", stdin=lines(HOSTILE)).stdout == ""
    assert not Path("pwned").exists()


def test_items_may_end_with_a_nul(cli):
    listed = b"two\nlines\0 spaced \0spaced\0caf\xe9\0"
    for _ in range(2):
        assert (
            cli("each", "p", "--null", "--", "printf", "%s\\0", stdin=listed, text=False).stdout
            == listed
        )


def test_output_comes_whole_and_in_order_on_a_resume_too(cli):
    script = "echo {} >> effects; echo {}a; sleep 0.0$((6 - {})); echo {}b; [ {} != 3 -o -e up ]"
    words = ("each", "p", "--jobs", "3", "--", "sh", "-c", script)
    whole = [f"{n}{part}" for n in range(6) for part in "ab"]
    first = cli(*words, stdin=lines(range(6)), expect=1)
    assert first.stdout.split() == [line for line in whole if line[0] != "3"]
    Path("up").touch()
    assert cli(*words, stdin=lines(range(6))).stdout.split() == whole
    assert sorted(effects()) == list("0123345")


def test_failures_are_grouped_with_their_fix_and_can_end_the_list(cli):
    cli("log-error", "fatal: no route", "--fix", "start the VPN")
    failing = ("--", "sh", "-c", "echo {} >> effects; echo 'fatal: no route' >&2; exit 1")
    said = cli(
        "each", "p", "--max-failures", "3", *failing, stdin=lines(range(20)), expect=1
    ).stderr
    assert "3 items failed: fatal: no route" in said and "start the VPN" in said
    assert effects() == ["0", "1", "2"]


def test_retries_spare_a_command_that_is_not_found(memory):
    flaky = ["sh", "-c", "[ -e {} ] || { touch {}; exit 1; }"]
    assert memory.each("p", flaky, list("abc"), jobs=2, retries=1, retry_delay=0.01)["ran"] == 3
    assert memory.each("q", ["no-such-program"], ["a"], retries=5)["failed"] == 1
    assert len(memory.tree()) == 7


def test_the_rate_spaces_the_starts(memory):
    began = time.monotonic()
    memory.each("p", ["true"], list("abcd"), jobs=4, rate="600/m")
    assert time.monotonic() - began >= 0.3
    with pytest.raises(BadInput):
        memory.each("p", ["true"], [], rate="fast")


def test_it_has_all_of_runs_rules(cli):
    for name in "ab":
        Path(name).write_text(name)
    words = ("each", "p", "--input-file", "{}", "--output-file", "{}.out")
    command = ("--", "sh", "-c", "echo {} >> effects; cp {} {}.out")
    cli(*words, *command, stdin="a\nb\n")
    Path("b").write_text("other")
    assert "settle --prefix p/ --failed" in cli(*words, *command, stdin="a\nb\n", expect=75).stderr
    assert (
        "would run p/b" in cli(*words, "--idempotent", "--dry-run", *command, stdin="a\nb\n").stdout
    )
    cli(*words, "--idempotent", *command, stdin="a\nb\n")
    assert effects() == ["a", "b", "b"]


@pytest.mark.parametrize("change", ["argument", "variable", "script", "input", "earlier step"])
def test_a_finished_list_is_not_skipped_once_something_has_changed(memory, monkeypatch, change):
    def start(**changed):
        Path("item.sh").write_text(f": $TARGET {changed.get('script')}")
        Path("rubric").write_text(changed.get("input", ""))
        monkeypatch.setenv("TARGET", changed.get("variable", ""))
        memory.step("setup", str, changed.get("earlier step"), idempotent=True)
        command = ["sh", "item.sh", changed.get("argument", ""), "{}"]
        return memory.each("p", command, list("ab"), input_file="rubric", idempotent=True)["ran"]

    assert [start(), start(), start(**{change: "other"}), start(**{change: "other"})] == [
        2,
        0,
        2,
        0,
    ]


@pytest.mark.parametrize("first", ["", "a"])
def test_new_work_makes_the_steps_that_followed_stale(memory, first):
    for items in (first, first, "ab"):
        memory.step("setup", int)
        memory.each("fetch", ["true"], list(items))
        memory.each("mail", ["true"], list(items))
        if items != "ab":
            memory.step("report", int)
    assert memory.pending(["setup", "fetch/a", "fetch/b", "mail/a", "mail/b", "report"]) == [
        "report"
    ]


def test_a_new_item_follows_only_what_came_before_its_list(memory):
    for items in ("a", "ab", "ab"):
        assert memory.each("fetch", ["true"], list(items))["exit_code"] == 0
        memory.step("report", str, items, idempotent=True)


def test_a_list_of_other_names_follows_all_of_an_earlier_one(memory):
    def start(items):
        memory.each("resize", ["true"], items)
        return memory.each("upload", ["true"], ["a.jpg"], idempotent=True)["ran"]

    assert [start(["a.png"]), start(["a.png"]), start(["a.png", "b.png"])] == [1, 0, 1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_kill_leaves_no_more_unknown_than_there_are_jobs(cli, number):
    Path("list").write_text(lines(range(100_000)))
    with open("list") as listed:
        process = cli.start(
            "each", "p", "--jobs", "3", *EFFECT, stdin=listed, stdout=subprocess.DEVNULL
        )
    wait_until(lambda: len(effects()) > 20)
    os.killpg(process.pid, number)
    assert process.wait() in (-number, 128 + number)
    wait_until(lambda: not cli.json("resume")["running"])
    where = cli.json("resume")
    assert len(where["unknown"]) <= 3
    assert where["done"] <= len(effects()) <= where["done"] + len(where["unknown"])


def test_several_copies_share_the_list(cli):
    Path("list").write_text(lines(range(60)))
    copies = []
    for _ in range(3):
        with open("list") as listed:
            copies.append(cli.start("each", "p", "--jobs", "2", *EFFECT, stdin=listed))
    assert [copy.communicate()[0].decode() for copy in copies] == [lines(range(60))] * 3
    assert [copy.returncode for copy in copies] == [0] * 3
    assert sorted(map(int, effects())) == list(range(60))


def test_an_item_is_recorded_while_the_list_is_still_arriving(cli):
    process = cli.start("each", "p", *EFFECT, stdin=subprocess.PIPE, bufsize=0)
    process.stdin.write(b"a\n")
    assert process.stdout.readline() == b"a\n"
    cli("done", "p/a")
    assert process.communicate(b"b\n")[0] == b"b\n"
