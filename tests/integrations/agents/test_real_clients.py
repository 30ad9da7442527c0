"""What reaches the model's request from the real Claude Code and Codex, after a plain `setup`."""

import json
import subprocess
from pathlib import Path

import pytest
from real_clients import INSTALLED, ClaudeCode, Codex

pytestmark = [
    pytest.mark.sqlite_only,  # a client's network holds nothing but the scripted model
    pytest.mark.skipif(not INSTALLED, reason="run .ci/install-agents, and set TEST_AGENTS_DIR"),
]

OPEN = {"shell": "gh pr create --title One --body 'First words'"}
REWORDED = {"shell": "gh pr create --title Two --body 'Other words'"}
PUSH = {"shell": "agentmem run push -- sh -c 'echo push >> effects'; echo status=$?"}
GH = """#!/bin/sh
[ -e offline ] && { rm offline; echo "error connecting to api.github.com" >&2; exit 1; }
echo "$1" >> effects
[ -e crash-inside ] && { rm crash-inside; touch "$TMPDIR/crash"; sleep 60; }
echo "https://github.com/acme/shop/pull/7"
"""


@pytest.fixture(params=[ClaudeCode, Codex], ids=lambda client: client.name)
def client(request, cli, tmp_path):
    subprocess.run(["git", "init", "-qb", "topic"], check=True)
    made = request.param(tmp_path / "home")
    (made.programs / "gh").write_text(GH)
    (made.programs / "gh").chmod(0o755)
    cli("setup", made.name)
    return made


def effects():
    return Path("effects").read_text().split()


def text(request):
    return json.dumps(request.get("messages") or request["input"])


def added(requests, number):
    """What a request holds after the model's own last call."""
    return text(requests[number]).rpartition(
        '"tool_use"' if "messages" in requests[0] else '"function_call"'
    )[2]


def test_the_next_conversation_knows_without_being_told(client, memory):
    memory.note("Use pnpm, never npm")
    memory.remember("Invoices are archived in the Frankfurt bucket")
    memory.log_error("ModuleNotFoundError: No module named 'yaml'", fix="pip install pyyaml")
    hidden_failure = {"shell": "echo \"ModuleNotFoundError: No module named 'yaml'\" | tail"}
    first = client.talk(
        "Which bucket are invoices archived in? Put it into the manual.",
        hidden_failure,
        client.write("manual.md"),
        PUSH,
        OPEN,
        {"say": "The manual names the bucket now."},
    )
    assert "Use pnpm, never npm" in text(first[0]) and "Frankfurt" in text(first[0])
    assert "pip install pyyaml" in added(first, 1)

    second = client.talk("Tidy up", PUSH, REWORDED, REWORDED)
    for part in ("Put it into the manual", "names the bucket now", "manual.md", "pull/7"):
        assert part in text(second[0])
    assert "Frankfurt" not in text(second[0])
    assert "status=75" in added(second, 1)
    assert "looks like a repeat" in added(second, 2) and "pull/7" in added(second, 2)
    assert effects() == ["push", "pr", "pr"]  # the second try is deliberate


def test_through_a_crash(client):
    Path("crash-inside").touch()
    client.talk("Push and open a pull request", PUSH, OPEN)
    second = client.talk("Go on", PUSH, REWORDED)
    assert "cut off before it answered" in text(second[0])
    assert "status=0" in added(second, 1)
    assert "It may have taken effect" in added(second, 2)
    assert effects() == ["push", "pr"]


def test_through_a_compaction(client, memory):
    memory.note("Use pnpm, never npm")
    if client.name == "codex":
        after = client.talk("Open a pull request", OPEN | {"tokens": 60_000}, REWORDED)[1:]
    else:
        client.talk("Open a pull request", OPEN)
        client.talk("/compact", options=["-c"])
        after = client.talk("Go on", REWORDED, options=["-c"])
    assert "some work was under way" in text(after[0])
    assert "Use pnpm" in text(after[0]) and "open a pull request from topic" in text(after[0])
    assert "looks like a repeat" in added(after, 1)
    assert effects() == ["pr"]


def test_a_call_that_was_declined_or_failed_is_no_repeat(client):
    client.decline(OPEN["shell"])
    Path("offline").touch()
    requests = client.talk("Open it", OPEN, OPEN)
    assert "A call to" not in text(requests[-1])
    assert effects() == ["pr"]


def test_from_a_subfolder_and_in_a_subagent(client, memory):
    memory.note("Use pnpm, never npm")
    Path("src").mkdir()
    pause = {"shell": "sleep 1"}
    requests = client.talk("Delegate", client.delegate("The child's task"), pause, pause, cwd="src")
    child = next(text(each) for each in requests if "Delegate" not in text(each))
    assert "Use pnpm" in text(requests[0]) and "Use pnpm" in child
    assert not Path("src/.agentmem").exists()


@pytest.mark.parametrize("client", [Codex], indirect=True)
def test_a_command_that_works_outside_the_project_is_guarded(client, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    # A login shell would drop the stand-in from PATH.
    given = {"cmd": f"{client.programs}/gh release create v1 -R acme/shop", "login": False}
    here = {"tool": "exec_command", "input": given}
    there = {"tool": "exec_command", "input": given | {"workdir": str(outside)}}
    assert "looks like a repeat" in added(client.talk("Release", here, there), 2)
    assert list(outside.iterdir()) == []


def test_the_mcp_server(client, memory):
    client.add_mcp_server()
    begin = client.mcp("begin", name="mail")
    first = client.talk(
        "Send it",
        client.mcp("note", text="Use pnpm"),
        client.mcp("set", key="phase", value="mail"),
        begin,
        client.mcp("checkpoint", name="mail"),
        begin,
    )
    assert (memory.notes()[0]["text"], memory.get("phase")) == ("Use pnpm", "mail")
    assert 'skipped\\": true' in added(first, 5)
    assert "call begin again" in added(client.talk("Send another", begin), 1)
