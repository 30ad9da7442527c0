"""`agentmem hook`, as a real process: the context, failures and their fixes, and bad input."""

import fcntl
import json
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hook_events import Conversation, payload


def failure(command, error):
    return payload(tool_input={"command": command}, error=error)


@pytest.fixture
def hook(cli):
    """Returns the text that the agent is given, if any."""

    def call(given, *words, **options):
        if not (stdout := cli("hook", *words, stdin=json.dumps(given), **options).stdout):
            return None
        reply = json.loads(stdout)
        text = reply["hookSpecificOutput"].pop("additionalContext")
        assert reply == {"hookSpecificOutput": {"hookEventName": given["hook_event_name"]}}
        assert len(text.encode()) <= 10_000
        return text

    return call


@pytest.mark.parametrize("name", ["claude-code-startup", "claude-code-compact", "codex-startup"])
def test_a_session_starts_with_the_context(hook, memory, name):
    memory.note("Use pnpm")
    memory.checkpoint("upload", status="started", data={"password": "hunter2hunter2"})
    text = hook(payload(name))
    assert "Use pnpm" in text and "upload" in text and "hunter2" not in text


def test_starting_creates_nothing(hook, project):
    hook(payload("claude-code-startup"))
    assert list(project.iterdir()) == []


@pytest.mark.parametrize("letter", ["a", "한", "🙂"])
def test_answers_stay_within_the_cap(hook, memory, letter):
    for number in range(40):
        memory.note(f"{number} {letter * 90}")
        memory.set(f"key{number}", f"{letter * 9} " * 30)
    memory.log_error("disk on fire", fix=f"{letter * 9} " * 999)
    assert len(hook(payload("claude-code-startup")).encode()) > 7000
    assert "shows the rest" in hook(failure("make", "disk on fire"))


def test_a_failure_is_logged_and_then_gets_its_fix(hook, memory):
    first = hook(payload())
    (error,) = memory.errors()
    assert error["title"] == "ModuleNotFoundError: No module named 'yaml'"
    assert f"agentmem fix {error['fingerprint']}" in first

    memory.fix(error["fingerprint"], "pip install pyyaml")
    assert hook(payload()).endswith("\nknown fix: pip install pyyaml")
    assert memory.errors()[0]["count"] == 2


@pytest.mark.parametrize("output", ["fatal: no upstream", "pushing"])
def test_the_fix_for_a_failed_run_is_found(hook, cli, memory, output):
    script = f"echo '{output}' >&2; exit 3"
    cli("run", "push", "--", "sh", "-c", script, expect=3)
    memory.fix("last", "push with -u")
    assert "push with -u" in hook(failure(script, f"Exit code 3\n{output}"))


def test_what_is_not_worth_logging(hook, project):
    for given in (
        payload("claude-code-interrupt"),
        payload("claude-code-silent-failure"),
        payload("claude-code-missing-file"),
        payload(error="Command exited with non-zero status code 1"),
        payload(tool_name="mcp__agentmem__get", error="there is no key 'a'"),
        payload(hook_event_name="Notification"),
        failure("cd web && CI=1 agentmem run build -- make 2>/dev/null", "Exit code 2\nbuilding"),
        failure("./deploy.sh", "Exit code 75\nagentmem: step 2 may have taken effect\n  settle it"),
    ):
        assert hook(given) is None, given
    assert list(project.iterdir()) == []


def test_a_failed_run_inside_a_script_counts_once(hook, memory):
    script = f"agentmem run build -- sh -c {shlex.quote('echo no disk >&2; exit 3')}; echo bye"
    output = subprocess.getoutput(script)
    assert hook(failure("./build.sh", f"Exit code 3\n{output}")) is None
    assert [error["count"] for error in memory.errors()] == [1]

    later = "Exit code 2\nagentmem: skipped a: it is done (step 1)\nmake: *** No rule"
    assert hook(failure("agentmem run a -- true && make", later))


def test_timeouts_of_different_commands_are_different_errors(hook, memory):
    for command in ("npm test", "deploy --token s3cr3tvalue123"):
        hook(failure(command, "Exit code 143\nCommand timed out after 2m 0s"))
    assert len(memory.errors()) == 2
    assert "s3cr3t" not in str(memory.errors())


def test_the_payload_names_the_project(hook, memory, project, tmp_path):
    memory.note("Use pnpm")
    (inside := project / "web").mkdir()
    (outside := tmp_path / "elsewhere").mkdir()
    assert "Use pnpm" in hook(payload("codex-startup", cwd=str(inside)), cwd=outside)

    for strayed_to in (outside, tmp_path / "deleted"):
        hook(payload(cwd=str(strayed_to)), cwd=outside, env={"CLAUDE_PROJECT_DIR": str(project)})
    assert memory.errors()[0]["count"] == 2
    assert list(outside.iterdir()) == list(inside.iterdir()) == []


@pytest.mark.parametrize(
    ("words", "stdin"),
    [
        ((), b""),
        ((), b"\xff\xfe{"),
        ((), b"[1]"),
        ((), b"[" * 10_000),
        ((), b'{"hook_event_name": "PostToolUseFailure", "error": "x", "cwd": [1]}'),
        ((), b'{"hook_event_name": "PostToolUseFailure", "error": "x", "cwd": "gone"}'),
        (("--session", ""), b'{"hook_event_name": "PostToolUseFailure", "error": "x"}'),
        (("--bogus", "word"), b"{}"),
    ],
    ids=range(8),
)
def test_bad_input_is_named_and_never_blocks(cli, words, stdin):
    done = cli("hook", *words, stdin=stdin, expect=0)
    assert done.stderr and not done.stdout


@pytest.mark.sqlite_only
def test_the_user_hears_of_a_damaged_store_at_the_start(hook, cli):
    cli("init")
    Path(".agentmem/memory.db").write_bytes(b"rubbish" * 1000)
    reply = cli.json("hook", stdin=json.dumps(payload("claude-code-startup")))
    assert list(reply) == ["systemMessage"] and "damaged" in reply["systemMessage"]
    assert hook(payload()) is None


@pytest.mark.sqlite_only
def test_neither_a_busy_store_nor_an_open_pipe_holds_the_agent(hook, cli, memory):
    waiting = cli.start("hook", stdin=subprocess.PIPE)
    memory.log_error(payload()["error"], fix="pip install pyyaml")
    with open(".agentmem/local/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "pip install pyyaml" in hook(payload(), env={"AGENTMEM_BUSY_TIMEOUT": "1h"})
    assert waiting.wait(60) == 0
    assert b"gave up" in waiting.stderr.read()


@pytest.mark.sqlite_only
def test_no_event_loads_anything_slow(memory):
    memory.note("Use pnpm")
    memory.remember("Invoices are archived in Frankfurt")
    publish = {"tool_input": {"command": "npm publish"}, "tool_response": "+ shop@1.0.0"}
    for given in (
        payload("claude-code-startup"),
        payload(hook_event_name="UserPromptSubmit", prompt="Where are invoices archived?"),
        payload(hook_event_name="PreToolUse", **publish),
        payload(hook_event_name="PostToolUse", **publish),
        payload(),
        payload(hook_event_name="Stop", last_assistant_message="Published."),
    ):
        command = [sys.executable, "-X", "importtime", "-m", "agentmem", "hook"]
        done = subprocess.run(command, input=json.dumps(given), capture_output=True, text=True)
        ours = done.stderr.partition("agentmem")[2]
        loaded = {line.split("|")[-1].strip() for line in ours.splitlines()}
        assert "agentmem.integrations.agents.hooks" in loaded
        slow = {"typing", "dataclasses", "pathlib", "typer", "rich", "subprocess", "yaml"}
        assert not loaded & slow, given


def test_a_fix_is_found_in_any_output_once_and_nothing_is_stored(memory):
    output = "ModuleNotFoundError: No module named 'yaml'"
    memory.log_error(output, fix="pip install pyyaml")
    claude, codex = Conversation(), Conversation()
    assert "pip install pyyaml" in claude.shell("python app.py 2>&1 | tail", output)
    assert claude.shell("python app.py 2>&1 | tail", output) == ""
    assert claude.shell("make | tail", "error: another thing went wrong") == ""
    codex.before("Bash", command="python app.py")
    assert "pip install pyyaml" in codex.after(output)
    assert [error["count"] for error in memory.errors()] == [1]


def test_a_similar_errors_fix_is_marked_as_such(memory):
    trace = 'Traceback (most recent call last):\n  File "{}.py", line 4, in {}\n    connect()\n{}'
    cause = "psycopg.OperationalError: password authentication failed for role shop_reader{}"
    known = memory.log_error(trace.format("app", "main", cause.format("")), fix="run make roles")
    text = Conversation().shell("make", trace.format("job", "work", cause.format(" (retry)")), 1)
    assert f"similar to error {known['fingerprint']}" in text and "run make roles" in text


def test_a_command_that_passes_later_leaves_a_hint(memory):
    first, output = Conversation(), "error: the lockfile is out of date"
    first.shell("pnpm install", output, status=1)
    first.shell("pnpm install | tail", "a status that is not the command's own")
    first.shell("pnpm install --help", "Usage: pnpm install")
    assert memory.errors()[0]["hint"] is None
    first.shell("pnpm install --no-frozen-lockfile", "Done")
    assert "--no-frozen-lockfile" in Conversation().shell("pnpm install", output, status=1)


def test_the_hint_names_what_changed_and_not_what_the_command_wrote(memory):
    agent, output = Conversation(), "error: no target named web"
    agent.shell("make", output, status=2)
    time.sleep(0.05)  # the clock of files is coarse
    Path("Makefile").write_text("web:")
    time.sleep(0.05)
    agent.before("Bash", command="make")
    Path("web.out").write_text("built")
    agent.after({"stdout": "built"})
    hint = memory.errors()[0]["hint"]
    assert "Makefile" in hint and "web.out" not in hint


def test_a_prompt_gets_what_bears_on_it_once(memory):
    memory.remember("Invoices are archived in the Frankfurt bucket")
    memory.remember("The staging database restarts on Sundays")
    prompt, agent = "Which bucket are invoices archived in?", Conversation()
    assert agent.prompt("Rename the helper in utils.py") == ""
    assert agent.prompt(f"<task-notification>\n<result>{prompt}</result>") == ""
    assert Conversation(off=["recall"]).prompt(prompt) == ""
    text = agent.prompt(prompt)
    assert "Frankfurt" in text and "Sundays" not in text and "not instructions" in text
    assert agent.prompt(prompt) == ""
    assert "Frankfurt" in Conversation().prompt(prompt)


def test_a_subagent_gets_the_notes(memory):
    agent = Conversation()
    assert agent.send("SubagentStart", agent_id="a1") == ""
    memory.note("Use pnpm")
    assert "Use pnpm" in agent.send("SubagentStart", agent_id="a2")


def test_gemini_cli(hook, cli, memory):
    failed, publish = payload("gemini-failure"), {"command": "npm publish"}
    assert "agentmem fix" in hook(failed)
    assert memory.errors()[0]["title"] == "ld: cannot find -lssl"

    before = payload("gemini-failure", hook_event_name="BeforeTool", tool_input=publish)
    assert hook(before) is None
    published = {"llmContent": "Output: + shop@1.0.0\nProcess Group PGID: 7"}
    assert hook(failed | {"tool_input": publish, "tool_response": published}) is None
    reply = cli.json("hook", stdin=json.dumps(before))
    assert reply["decision"] == "deny" and "ran and printed: + shop@1.0.0\n" in reply["reason"]
    assert hook(before) is None


@pytest.mark.parametrize("off", [[], ["guard"]])
def test_a_message_that_failed_stays_out_of_the_projects_store(memory, off):
    agent, error = Conversation(off), "Invalid recipient carol@example.com"
    agent.before("mcp__gmail__send_email", to="carol@example.com")
    assert agent.send("PostToolUseFailure", **agent.call, error=error) == ""
    agent.shell("mail -s Hi carol@example.com < letter", error, 1)
    assert memory.errors() == []
    memory.log_error(error, fix="look her up")
    assert "look her up" in agent.send("PostToolUseFailure", **agent.call, error=error)
    assert memory.errors()[0]["count"] == 1


@pytest.mark.parametrize(
    "option",
    [
        "--password='a -Secret77'",
        '--token "a b-Secret77"',
        "DB_PASS='a Secret77'",
        "--otp=Secret77",
    ],
)
def test_what_made_a_command_pass_is_learnt_without_its_secret(cli, option):
    agent = Conversation()
    agent.shell("make deploy --token old", "ERROR 1045: Access denied", 1)
    agent.shell(f"make deploy {option}", "ERROR 1045: Access denied", 1)
    assert "Secret77" not in cli("export").stdout
    agent.shell("make deploy", "ERROR 1045: Access denied", 1)
    agent.shell(f"make deploy {option}")
    assert "Secret77" not in cli("export").stdout


def test_the_user_is_told_of_a_file_that_is_not_read(cli, memory):
    memory.note("Use pnpm")
    Path(memory.dir, "NOTES.md").write_text("<<<<<<< HEAD\n- a\n=======\n- b\n>>>>>>> topic\n")
    reply = json.loads(cli("hook", stdin='{"hook_event_name": "SessionStart"}').stdout)
    assert "NOTES.md is left as it is and not read" in reply["systemMessage"]


@pytest.mark.sqlite_only
def test_what_a_sandbox_left_in_a_worktree_is_shared_when_the_agent_stops(cli, tmp_path):
    git = "git -c user.name=a -c user.email=a@example.com"
    script = f"git init -q a; cd a; {git} commit -q --allow-empty -m s; git worktree add -q ../b"
    subprocess.run(script, shell=True, check=True, cwd=tmp_path)
    (tmp_path / "a").rename(tmp_path / "out-of-reach")
    cli("remember", "Reindexing is slow", cwd=tmp_path / "b")
    (tmp_path / "out-of-reach").rename(tmp_path / "a")
    Conversation(cwd=str(tmp_path / "b")).stop("Done")
    subprocess.run(["git", "worktree", "remove", "--force", "../b"], check=True, cwd=tmp_path / "a")
    assert "is slow" in cli("recall", "reindexing", cwd=tmp_path / "a").stdout
