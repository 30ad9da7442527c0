"""The guard stops a repeat once, says only what is known, and never stands in the way."""

import json
import subprocess
from pathlib import Path

import pytest
from hook_events import JOURNAL, Conversation, payload, time_passes

pytestmark = pytest.mark.sqlite_only

OPEN = "gh pr create --head topic --title One"
URL = "https://github.com/acme/shop/pull/7"
STOPPED = "agentmem stopped this call"


def test_a_repeat_is_stopped_once_in_each_conversation():
    first, second = Conversation(), Conversation()
    assert first.shell(OPEN, URL) == ""
    time_passes(hours=3)
    reason = second.shell("gh pr create -H topic -t 'Other words'")
    assert "open a pull request from topic, made 3 hours ago in another conversation" in reason
    assert f"ran and printed: {URL}" in reason
    assert "in this conversation" in first.shell(OPEN)
    assert second.shell(OPEN, "pull/8") == ""
    assert "pull/8" in second.shell(OPEN)

    time_passes(hours=24)
    assert Conversation().shell(OPEN) == ""


def test_the_calls_are_listed_after_a_compaction_and_never_block_finish(memory):
    agent = Conversation()
    agent.shell(OPEN, URL)
    time_passes(hours=30)
    agent.before("mcp__slack__send_message", text="It is out")
    text = agent.start("compact")
    assert URL in text and "mcp__slack__send_message" in text and "may have been declined" in text
    assert URL not in Conversation().start()
    memory.checkpoint("work")
    assert memory.finish()["status"] == "finished"


@pytest.mark.parametrize(
    ("command", "status", "output", "is_stopped"),
    [
        (OPEN, 1, "aborted: you must first push the current branch", False),
        (f"npm test && {OPEN}", 1, "2 failing", False),
        (f"{OPEN} && ./notify.sh", 1, f"{URL}\nnotify: not found", True),
        (OPEN, 1, "HTTP 504: Gateway Timeout (https://api.github.com/graphql)", True),
        (OPEN, 143, "Command timed out after 2m 0s", True),
    ],
)
def test_a_failure_is_tried_again_freely_unless_it_may_have_acted(
    command, status, output, is_stopped
):
    agent = Conversation()
    agent.shell(command, output, status)
    assert ("may have taken effect" in agent.shell(OPEN)) == is_stopped


def test_a_call_that_was_left_running():
    agent = Conversation()
    agent.before("Bash", command=OPEN)
    agent.after({"stdout": "", "stderr": "", "backgroundTaskId": "b1"})
    assert "left running" in agent.shell(OPEN)


def test_a_call_without_a_result_unless_the_transcript_tells(tmp_path):
    transcript = tmp_path / "transcript.jsonl"
    agent = Conversation(transcript_path=str(transcript))
    agent.before("Bash", command=OPEN)
    call = agent.call["tool_use_id"]
    assert "may have been declined" in Conversation().before("Bash", command=OPEN)

    answer = {
        "tool_use_id": call,
        "content": "The user doesn't want to proceed with this tool use.",
    }
    transcript.write_text(json.dumps({"message": {"content": [answer]}}) + f'\n{{"cut": "{call}"')
    assert agent.shell(OPEN, URL) == ""


def test_a_version_that_the_line_itself_sets():
    def at_version(version):
        Path("package.json").write_text(json.dumps({"name": "shop", "version": version}))

    agent, release = Conversation(), "npm version patch && npm publish"
    at_version("1.0.0")
    agent.shell("npm publish", "+ shop@1.0.0")
    assert agent.before("Bash", command=release) == ""
    at_version("1.0.1")
    agent.after({"stdout": "+ shop@1.0.1"})
    assert "A call to publish shop 1.0.1, made" in agent.shell("npm publish")
    assert "+ shop@1.0.1" in agent.shell(release)
    at_version("1.0.2")
    assert agent.shell("npm publish") == ""


def test_a_project_adds_to_the_list(memory):
    memory.note("So that the folder exists")
    Path(".agentmem/guard.txt").write_bytes("# ours\r\n\r\nmake deploy\r\n".encode("utf-8-sig"))
    agent = Conversation()
    assert [STOPPED in agent.shell("make deploy") for _ in range(3)] == [False, True, False]
    assert agent.shell("make deploy ENV=staging") == ""


def test_a_hook_that_is_installed_twice_counts_a_call_once():
    agent = Conversation()
    for expected in (False, True, False):
        once = agent.before("Bash", command=OPEN)
        assert bool(once) == bool(agent.send("PreToolUse", **agent.call)) == expected
        for _ in range(0 if expected else 2):
            agent.after({"stdout": URL})
    assert agent.start("compact").count("A call to") == 2


def test_of_calls_at_the_same_moment_one_goes_through(cli):
    hooks = [cli.start("hook", stdin=subprocess.PIPE) for _ in range(4)]
    for number, hook in enumerate(hooks):
        ids = {"session_id": f"s{number}", "tool_use_id": f"t{number}"}
        given = payload(hook_event_name="PreToolUse", tool_input={"command": OPEN}, **ids)
        hook.stdin.write(json.dumps(given).encode())
    for hook in hooks:
        hook.stdin.close()
    assert sorted(STOPPED.encode() in hook.stdout.read() for hook in hooks) == [False, *[True] * 3]


def test_secrets_and_messages_are_not_stored():
    token, agent = "ghp_" + "a1B2c3D4e5F6" * 3, Conversation()
    agent.shell(f"GH_TOKEN={token} gh pr comment 7 -b 'private words'", f"{'x ' * 9000}{token}")
    assert STOPPED in agent.shell("gh pr comment 7 -b 'private words'")
    assert b"a1B2c3" not in JOURNAL.read_bytes() and b"private" not in JOURNAL.read_bytes()


def test_trouble_on_our_side_lets_the_call_through(capsys):
    agent = Conversation()
    agent.shell(OPEN, URL)
    JOURNAL.write_bytes(b"rubbish" * 1000)
    assert agent.shell(OPEN, URL) == ""
    assert "starts again empty" in capsys.readouterr().err
    assert STOPPED in agent.shell(OPEN)


def test_it_works_without_the_projects_store(memory):
    memory.note("Use pnpm")
    memory.close()
    Path(".agentmem/memory.db").write_bytes(b"rubbish" * 1000)
    agent = Conversation()
    agent.shell(OPEN, URL)
    assert URL in agent.shell(OPEN)


def test_it_can_be_left_off():
    agent = Conversation(off=["guard"])
    assert agent.shell(OPEN, URL) == agent.shell(OPEN, URL) == Conversation().shell(OPEN) == ""


def test_a_stop_that_a_compaction_made_the_agent_forget_is_made_again():
    Conversation().shell(OPEN, URL)
    agent = Conversation()
    assert STOPPED in agent.shell(OPEN)
    agent.start("compact")
    assert STOPPED in agent.shell(OPEN)


def test_a_release_is_the_same_from_every_worktree(tmp_path):
    git = "git -c user.name=a -c user.email=a@example.com"
    script = f"git init -q a; cd a; {git} commit -q --allow-empty -m s; git worktree add -q ../b"
    subprocess.run(script, shell=True, check=True, cwd=tmp_path)
    line = "gh release create v1 -R acme/shop"
    Conversation(cwd=str(tmp_path / "b")).shell(line)
    assert STOPPED in Conversation(cwd=str(tmp_path / "a")).shell(line)


@pytest.mark.parametrize(
    ("first", "status", "second"),
    [
        ("cat users | xargs -n1 mail -s Hi", 123, None),
        ('gh release create "v$(cat VERSION)" -n A', 0, 'gh release create "v$(cat VERSION)" -n B'),
        ("gh issue create -t 'No $HOME' -b A", 0, "gh issue create -t 'No $HOME' -b B"),
        ("npm publish", 0, "npm view shop version; npm publish"),
        ("npm publish", 0, 'echo "Publishing this version" && npm publish'),
        ("gh pr comment 5 -F c.md", 0, "echo Posting; gh pr comment 5 -F c.md"),
        ("cat >c.md <<EOF\nLGTM\nEOF\ngh pr comment 5 -F c.md", 0, "gh pr comment 5 -F c.md"),
        ("python3.11 -m twine upload dist/*", 0, None),
        ("npm publish", 0, "git checkout main && git pull && npm publish"),
        ("npm publish", 0, "npx npm@latest publish"),
        ("npx changeset publish", 0, None),
        ("npx lerna publish", 0, None),
        ("twine upload dist/*", 0, "uv tool run twine upload dist/*"),
        ("gh pr create", 0, 'gh pr create --head "$BRANCH"'),
        ("curl -d a https://hooks.slack.com/x", 0, "curl -sSd a https://hooks.slack.com/x"),
        ("sendmail bob <c.md", 0, None),
        ("gh issue comment 5 -b LGTM", 0, "gh issue close --comment LGTM 5"),
        ("gh pr comment 5 -b LGTM", 0, 'gh pr comment 5 --body "$(cat c.md)"'),
    ],
)
def test_repeats_as_agents_write_them(first, status, second):
    Path("c.md").write_text("LGTM\n")
    Conversation().shell(first, "some output", status)
    assert STOPPED in Conversation().shell(second or first)


def test_a_bad_gateway_may_have_let_the_call_through():
    Conversation().shell("gh issue create -t Bug", "HTTP 502: Bad Gateway", 1)
    assert "may have taken effect" in Conversation().shell("gh issue create -t Bug")


@pytest.mark.parametrize(
    ("line", "file", "text"),
    [
        ("cargo publish -p core", "Cargo.toml", '[workspace.package]\nversion = "{}.0"'),
        ('gh pr comment 5 --body "$(cat r.md)"', "r.md", "Round {}"),
    ],
)
def test_the_same_line_is_no_repeat_once_its_file_has_changed(line, file, text):
    Path("crates/core").mkdir(parents=True)
    Path("crates/core/Cargo.toml").write_text('[package]\nname = "core"\nversion.workspace = true')
    for number in (1, 2):
        Path(file).write_text(text.format(number))
        assert Conversation().shell(line) == ""
    assert STOPPED in Conversation().shell(line)


@pytest.mark.parametrize("fields", [{"turn_id": "codex"}, {}])
def test_it_follows_a_conversation_out_of_the_project(tmp_path, project, monkeypatch, fields):
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(tmp_path if fields else project))
    line = "gh release create v1 -R acme/shop"
    subprocess.run("git init -q ../other; mkdir -p ../plain ../third/.agentmem", shell=True)
    Conversation(cwd=str(project.parent / "other"), **fields).shell(line, "no luck")
    for name in ("plain", "third", project.name):
        assert STOPPED in Conversation(cwd=str(project.parent / name), **fields).shell(line)
    assert {path.parent.name for path in project.parent.glob("*/.agentmem")} == {
        "third",
        project.name,
    }
