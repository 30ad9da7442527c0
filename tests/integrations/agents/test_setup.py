"""`agentmem setup` adds only its own parts to an agent's files, and takes only those away."""

import json
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

from agentmem.integrations.agents import setup_json

pytestmark = pytest.mark.sqlite_only

SETTINGS = Path(".claude/settings.json")
LOCAL = Path(".claude/settings.local.json")
CLAUDE_EVENTS = {
    "SessionStart", "UserPromptSubmit", "SubagentStart", "PreToolUse", "PostToolUse",
    "PostToolUseFailure", "Stop", "SessionEnd",
}  # fmt: skip
GEMINI_EVENTS = {
    "SessionStart",
    "BeforeAgent",
    "BeforeTool",
    "AfterTool",
    "AfterAgent",
    "SessionEnd",
}
THEIRS = (ROOT / "fixtures/hooks/settings.json").read_text()


def files():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def write(path, content):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())


def commands(path=SETTINGS):
    return {
        event: [hook["command"] for group in groups for hook in group["hooks"]]
        for event, groups in json.loads(Path(path).read_bytes())["hooks"].items()
    }


@pytest.mark.parametrize(
    ("agent", "made", "events"),
    [
        ("claude-code", [SETTINGS, LOCAL, ".claude/rules/agentmem.md"], CLAUDE_EVENTS),
        ("codex", [".codex/hooks.json", "AGENTS.md"], CLAUDE_EVENTS - {"PostToolUseFailure"}),
        ("gemini", [".gemini/settings.json", "GEMINI.md"], GEMINI_EVENTS),
    ],
)
def test_a_new_project_there_and_back(cli, agent, made, events):
    assert '+            "command": "agentmem hook"' in cli("setup", agent, "--dry-run").stdout
    assert files() == {}

    done, settings, guide = cli("setup", agent), made[0], made[-1]
    assert done.stdout == "".join(f"created {path}\n" for path in made)
    assert "records each conversation's" in done.stderr and "14 days" in done.stderr
    assert commands(settings) == {event: ["agentmem hook"] for event in events}
    assert "agentmem note" in Path(guide).read_text()
    installed = files()
    assert cli.json("setup", agent)["changes"] == []
    assert len(cli.json("setup", agent, "--remove", "--dry-run")["changes"]) == len(made)
    assert files() == installed

    cli("setup", agent, "--remove")
    assert files() == {}


@pytest.mark.parametrize(
    "saved",
    [
        THEIRS.encode(),
        THEIRS.replace("\n", "\r\n").encode("utf-8-sig"),
        THEIRS.replace("    ", "\t").strip().encode("utf-16"),
        json.dumps(json.loads(THEIRS), separators=(",", ":")).encode(),
    ],
    ids=["plain", "windows", "utf-16", "one line"],
)
def test_settings_are_kept_and_restored_to_the_byte(cli, saved):
    write(SETTINGS, saved)
    before = files()
    cli("setup", "claude-code")
    ours = {event: ["agentmem hook"] for event in CLAUDE_EVENTS}
    assert commands() == ours | {"SessionStart": ["git fetch", "agentmem hook"]}
    assert json.loads(SETTINGS.read_bytes()) | {"hooks": 0} == json.loads(THEIRS) | {"hooks": 0}
    cli("setup", "claude-code", "--remove")
    assert files() == before


@pytest.mark.parametrize("text", [b"# Rules\n", b"no newline", b"caf\xe9\r\n\r\nmore\r\n"])
def test_agents_md_is_kept_and_restored(cli, text):
    write("AGENTS.md", text)
    cli("setup", "codex")
    assert Path("AGENTS.md").read_bytes().startswith(text)
    cli("setup", "codex", "--remove")
    assert files() == {"AGENTS.md": text}


def test_later_edits_survive(cli):
    write("AGENTS.md", "Before")
    cli("setup", "codex")
    write("AGENTS.md", Path("AGENTS.md").read_text() + "After\n")
    settings = json.loads(Path(".codex/hooks.json").read_text())
    hooks = settings["hooks"]["SessionStart"][0]["hooks"]
    hooks[0]["command"] = "uv run agentmem hook"
    hooks.append({"type": "command", "command": "agentmem note hook"})
    write(".codex/hooks.json", json.dumps(settings))

    assert cli("setup", "codex").stdout == "updated .codex/hooks.json\n"
    assert commands(".codex/hooks.json")["Stop"] == ["uv run agentmem hook"]
    cli("setup", "codex", "--remove")
    assert commands(".codex/hooks.json") == {"SessionStart": ["agentmem note hook"]}
    assert Path("AGENTS.md").read_text() == "Before\nAfter\n"


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        (".codex/hooks.json", '{\n"a": 1, // why\n}', "line 2"),
        (".codex/hooks.json", "[]", "must be a JSON object"),
        (".codex/hooks.json", '{"hooks": {"Stop": {}}}', '"Stop" must be a JSON list'),
        ("AGENTS.md", "<!-- agentmem:begin -->\nmine", "has no <!-- agentmem:end -->"),
    ],
)
def test_broken_files_are_refused_untouched(cli, path, content, cause):
    write(path, content)
    before = files()
    message = cli("setup", "codex", expect=2).stderr
    assert path in message and cause in message
    assert files() == before


def test_links_and_modes_are_kept(cli):
    write("shared/settings.json", THEIRS)
    Path("shared/settings.json").chmod(0o600)
    SETTINGS.parent.mkdir()
    SETTINGS.symlink_to("../shared/settings.json")
    cli("setup", "claude-code")
    assert SETTINGS.is_symlink() and SETTINGS.stat().st_mode & 0o777 == 0o600
    assert "agentmem hook" in Path("shared/settings.json").read_text()


def test_the_installed_command_runs_with_the_options_given(cli):
    subprocess.run(["git", "init", "-q"], check=True)
    Path("web").mkdir()
    place = ("--dir", Path("our memory").absolute(), "--session", "big job")
    cli("checkpoint", "upload", *place)
    cli("setup", "claude-code", cwd="web")
    cli("setup", "claude-code", *place, cwd="web")

    (command,) = commands()["SessionStart"]
    start = '{"hook_event_name": "SessionStart"}'
    assert "upload" in subprocess.check_output(command, shell=True, input=start, text=True)


def test_an_unknown_agent(cli):
    assert "claude-code, codex, gemini" in cli("setup", "cursor", expect=2).stderr


words = st.text(' ,:[]{}"\\aé\n', max_size=4)
values = st.recursive(
    st.none() | st.integers() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(words, values, max_size=3), values, st.sampled_from([None, 0, 2, "\t"]))
def test_json_is_edited_in_place(document, value, indent):
    text = json.dumps([document], indent=indent)
    added = setup_json.add(text, [0, "new"], value)
    assert json.loads(added) == [document | {"new": value}]
    assert setup_json.remove(added, [0, "new"]) == text
    for key in document:
        rest = {other: item for other, item in document.items() if other != key}
        assert json.loads(setup_json.remove(text, [0, key])) == [rest]


def test_a_command_that_does_more_than_call_the_hook_is_the_users(cli):
    own = "agentmem hook && ./startup.sh"
    write(SETTINGS, json.dumps({"hooks": {"SessionStart": [{"hooks": [{"command": own}]}]}}))
    before = files()
    cli("setup", "claude-code")
    assert commands()["SessionStart"] == [own]
    cli("setup", "claude-code", "--remove")
    assert files() == before


def test_parts_stay_off_until_they_are_switched_on(cli):
    cli("setup", "codex", "--off", "guard,handoffs", "--off", "Errors")
    again = cli.json("setup", "gemini")
    assert cli.json("setup", "codex")["changes"] == []
    assert [part for part, on in again["parts"].items() if on] == ["context", "recall"]
    assert not {"PreToolUse", "PostToolUse"} & commands(".codex/hooks.json").keys()

    cli("setup", "codex", "--on", "guard")
    assert commands(".codex/hooks.json")["PreToolUse"] == ["agentmem hook --off handoffs,errors"]
    assert "the parts are" in cli("setup", "codex", "--off", "gaurd", expect=2).stderr


def test_what_the_first_release_wrote_is_brought_up_to_date(cli):
    hook = [{"hooks": [{"type": "command", "command": "agentmem hook", "timeout": 10}]}]
    guide = "<!-- agentmem:begin -->\nA hook logs each failed command.\n<!-- agentmem:end -->\n"
    write(SETTINGS, json.dumps({"hooks": {"SessionStart": hook, "PostToolUseFailure": hook}}))
    write(".claude/rules/agentmem.md", guide)
    write(".codex/hooks.json", json.dumps({"hooks": {"SessionStart": hook}}))
    write("AGENTS.md", guide)

    assert "trust the new hooks" in cli("setup", "claude-code", "--session", "big").stderr
    assert cli.json("setup", "codex")["changes"] == []
    command = ["agentmem --session big hook"]
    assert commands() == commands(LOCAL) == dict.fromkeys(CLAUDE_EVENTS, command)
    assert commands(".codex/hooks.json")["Stop"] == command
    assert Path("AGENTS.md").read_text() == Path(".claude/rules/agentmem.md").read_text() != guide


def test_the_local_settings_stay_out_of_git(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))  # a user's own rules may ignore them
    subprocess.run(["git", "init", "-q"], check=True)
    cli("setup", "claude-code")
    assert "local" not in subprocess.getoutput("git status --short -uall")
    cli("setup", "claude-code", "--remove")
    assert not Path(".claude").exists()


def test_comments_in_the_settings_of_gemini_cli_stay(cli):
    theirs = '// Ours\n{\n  "url": "http://a//b", /* why, "so" */\n  "ui": {} // last\n}\n'
    write(".gemini/settings.json", theirs)
    cli("setup", "gemini")
    text = setup_json.without_comments(Path(".gemini/settings.json").read_text())
    assert json.loads(text)["hooks"]["AfterAgent"][0]["hooks"][0]["timeout"] == 10_000
    cli("setup", "gemini", "--remove")
    assert Path(".gemini/settings.json").read_text() == theirs


def test_a_guide_that_two_agents_share_stays_for_the_other(cli):
    write("AGENTS.md", "# Rules\n")
    Path("GEMINI.md").symlink_to("AGENTS.md")
    cli("setup", "codex")
    cli("setup", "gemini")
    cli("setup", "gemini", "--remove")
    assert Path("AGENTS.md").read_text().count("## Project memory") == 1


def test_a_personal_path_stays_out_of_the_shared_settings(cli):
    own = '/home/me/bin/agentmem --dir "$HOME/my memory" hook'
    write(LOCAL, json.dumps({"hooks": {"Stop": [{"hooks": [{"command": own}]}]}}))
    cli("setup", "claude-code")
    assert commands(LOCAL)["PreToolUse"] == [own]
    assert commands()["PreToolUse"] == [own.removeprefix("/home/me/bin/")]


def test_a_part_that_a_teammate_left_off_is_off_after_a_pull(cli, project):
    cli("setup", "claude-code")
    personal = LOCAL.read_bytes()
    cli("setup", "claude-code", "--off", "handoffs,context")
    assert "Read it first" in Path(".claude/rules/agentmem.md").read_text()
    LOCAL.write_bytes(personal)

    def hook(**event):
        return cli("hook", stdin=json.dumps(event), env={"CLAUDE_PROJECT_DIR": str(project)}).stdout

    hook(hook_event_name="UserPromptSubmit", session_id="a", prompt="Write to my lawyer")
    assert b"lawyer" not in Path(".agentmem/local/conversations.db").read_bytes()
    assert "runs twice" in hook(hook_event_name="SessionStart")
    cli("setup", "claude-code")
    assert hook(hook_event_name="SessionStart") == ""


def test_it_says_what_keeps_the_hooks_from_running_once(cli):
    write(SETTINGS, '{"disableAllHooks": true}')
    said = cli("setup", "claude-code").stderr
    assert "no hook runs" in said and "runs twice" not in said
    write(LOCAL, LOCAL.read_text().replace("agentmem hook", "/opt/bin/agentmem hook"))
    assert "runs twice" in cli("setup", "claude-code").stderr
