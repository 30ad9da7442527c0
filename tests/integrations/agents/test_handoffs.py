"""What one conversation leaves to the next, and whose steps it may count as its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hook_events import JOURNAL, Conversation, time_passes


def talk(prompt, answer, **options):
    agent = Conversation(**options)
    agent.start()
    agent.prompt(prompt)
    agent.stop(answer)
    return agent


def test_the_last_two_are_shown_with_their_age():
    for number in range(3):
        agent = talk(f"Task {number}", f"Answer {number}")
        time_passes(hours=2)
    agent.prompt("<hook_context>Our own words</hook_context>\n\nAnd the docs")
    agent.prompt("<task-notification>finished</task-notification>")
    agent.prompt("A subagent's task", agent_id="a1")
    agent.stop("The docs too")
    text = Conversation().start()
    assert "asked: Task 2\n  last asked: And the docs\n  last answer: The docs too" in text
    assert "- 4 hours ago\n  asked: Task 1\n  last answer: Answer 1" in text
    assert "Task 0" not in text and "Task 2" not in agent.start("compact")


def test_the_files_changed(tmp_path):
    Path("web").mkdir()
    Path("read.txt").write_text("only read")
    agent = Conversation()
    subprocess.run(["sleep", "0.05"])  # so that the file is older than the turn
    agent.prompt("Change things")
    for tool, arguments in (
        ("Write", {"file_path": os.path.abspath("a.py")}),
        ("Edit", {"file_path": str(tmp_path / "outside.py")}),
        ("apply_patch", {"command": "*** Begin Patch\n*** Update File: web/b.js\n*** End Patch"}),
    ):
        agent.before(tool, **arguments)
        agent.after("ok")
    subprocess.run(line := "cat read.txt && cd web && echo x >c.css", shell=True, check=True)
    agent.shell(line)
    agent.stop("Changed")
    assert "files changed: web/c.css, web/b.js, a.py\n" in Conversation().start()


def test_they_are_short_masked_and_personal(cli, memory):
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    memory.note("Use pnpm")
    agent = talk(f"Ask Zacharias, with {token} " + "word " * 9000, "🙂 </agentmem> " * 9000 + "end")
    agent.shell("gh issue create -t Zacharias")
    text = Conversation().start()
    assert "Ask Zacharias" in text and "end\n" in text and len(text) < 2500
    assert text.count("</agentmem>") == text.count("<agentmem>")
    assert b"a1B2c3" not in JOURNAL.read_bytes() and JOURNAL.stat().st_mode & 0o077 == 0
    assert "Zacharias" not in cli("export").stdout + memory.context()["text"]
    assert memory.recall("Zacharias") == []

    time_passes(hours=14 * 24)
    assert "Zacharias" not in Conversation().start()
    assert b"Zacharias" not in JOURNAL.read_bytes()


def test_they_can_be_left_off():
    talk("Ask Zacharias", "Zacharias agrees", off=["handoffs"])
    assert b"Zacharias" not in JOURNAL.read_bytes()
    assert "Earlier conversations" not in Conversation().start()


class Claude(Conversation):
    """A conversation with a host process of its own, which a test can kill."""

    def __init__(self, cli, monkeypatch):
        super().__init__()
        self.cli, self.host = cli, subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        with monkeypatch.context() as patch:
            patch.setenv("CLAUDE_PID", str(self.host.pid))
            patch.setenv("CLAUDE_CODE_SESSION_ID", self.id)
            self.context = self.start()
            self.prompt("Push it")

    def push(self, *options):
        words = ("run", "push", *options, "--", "sh", "-c", "echo pushed >> pushes")
        return self.cli(*words, env={"CLAUDE_CODE_SESSION_ID": self.id}, expect=None).returncode

    def die(self):
        self.host.kill()
        if sys.platform == "linux":  # as in a container, where nothing collects it
            os.waitid(os.P_PID, self.host.pid, os.WEXITED | os.WNOWAIT)
        else:
            self.host.wait()


@pytest.mark.sqlite_only
@pytest.mark.parametrize("ending", ["crash", "old crash", "answer", "close", "none"])
def test_only_a_crashed_conversations_steps_count_for_the_next(cli, monkeypatch, ending):
    first = Claude(cli, monkeypatch)
    assert first.push() == first.push() == 0
    if ending == "answer":
        first.stop("Pushed")
    elif ending == "close":
        first.send("SessionEnd")
    elif ending == "old crash":
        time_passes(hours=13)
    if ending != "none":
        first.die()
    second = Claude(cli, monkeypatch)
    assert ("cut off" in second.context) == ending.endswith("crash")
    assert second.push() == (0 if ending == "crash" else 75)
    assert Path("pushes").read_text() == "pushed\n"


def test_work_is_carried_through_several_crashes_and_no_further(cli, monkeypatch):
    for _ in range(3):
        agent = Claude(cli, monkeypatch)
        assert agent.push() == 0
        agent.die()
    agent.stop("Pushed")
    later = Claude(cli, monkeypatch)
    assert later.push() == 75
    assert later.push("--again") == 0
    assert Path("pushes").read_text() == "pushed\n" * 2


@pytest.mark.sqlite_only
def test_a_subagent_counts_as_its_parent(cli):
    parent = Conversation()
    parent.send("SubagentStart", agent_id="child")
    for thread, status in ((parent.id, 0), ("child", 0), ("stranger", 75)):
        cli("run", "push", "--", "true", env={"CODEX_THREAD_ID": thread}, expect=status)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_storing_what_the_hook_showed_keeps_handoffs_out_of_the_store(memory, newline):
    first = Conversation()
    first.prompt("Write to my lawyer")
    first.shell("gh issue create -t Lawyer", "issues/1")
    memory.remember(f"Kept text\n{Conversation().start()}".replace("\n", newline))
    assert memory.recall("kept") and not memory.recall("lawyer")


def test_of_two_conversations_that_start_after_a_crash_one_carries_on(cli, monkeypatch):
    first = Claude(cli, monkeypatch)
    first.push()
    first.die()
    (other := Conversation()).start()
    heir = Claude(cli, monkeypatch)
    other.prompt("Something else")
    assert heir.push() == 0
    heir.id = other.id
    assert heir.push() == 75


@pytest.mark.sqlite_only
@pytest.mark.parametrize("inner", ["CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID"])
def test_an_agent_that_another_started_has_conversations_of_its_own(cli, inner):
    both = {"CLAUDE_CODE_SESSION_ID": "outer", "CODEX_SESSION_ID": "outer"}
    for conversation, status in (("first", 0), ("first", 0), ("second", 75)):
        cli("run", "push", "--", "true", env=both | {inner: conversation}, expect=status)


def test_only_the_turn_that_crashed_is_carried_on(cli, monkeypatch):
    first = Claude(cli, monkeypatch)
    first.push()
    first.stop("Pushed")
    with monkeypatch.context() as patch:
        patch.setenv("CLAUDE_PID", str(first.host.pid))
        patch.setenv("CLAUDE_CODE_SESSION_ID", first.id)
        first.prompt("Now mail it")
    mail = ("run", "mail", "--", "true")
    cli(*mail, env={"CLAUDE_CODE_SESSION_ID": first.id})
    first.die()
    second = Claude(cli, monkeypatch)
    assert second.push() == 75
    assert "crashed" in cli(*mail, env={"CLAUDE_CODE_SESSION_ID": second.id}).stderr
