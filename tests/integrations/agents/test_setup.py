"""`agentmem setup` adds only its own parts to an agent's files, and takes only those away."""

import json
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

from agentmem.integrations.agents import setup_json

SETTINGS = Path(".claude/settings.json")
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
    ("agent", "settings", "guide", "events"),
    [
        (
            "claude-code",
            SETTINGS,
            ".claude/rules/agentmem.md",
            ["SessionStart", "PostToolUseFailure"],
        ),
        ("codex", ".codex/hooks.json", "AGENTS.md", ["SessionStart"]),
    ],
)
def test_a_new_project_there_and_back(cli, agent, settings, guide, events):
    assert '+            "command": "agentmem hook"' in cli("setup", agent, "--dry-run").stdout
    assert files() == {}

    assert cli("setup", agent).stdout == f"created {settings}\ncreated {guide}\n"
    assert commands(settings) == {event: ["agentmem hook"] for event in events}
    assert "agentmem note" in Path(guide).read_text()
    installed = files()
    assert cli.json("setup", agent)["changes"] == []
    assert len(cli.json("setup", agent, "--remove", "--dry-run")["changes"]) == 2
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
    assert commands() == {
        "SessionStart": ["git fetch", "agentmem hook"],
        "PostToolUseFailure": ["agentmem hook"],
    }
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

    assert cli("setup", "codex").stdout == "nothing to change\n"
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
    for folder in (".git", "web"):
        Path(folder).mkdir()
    place = ("--dir", Path("our memory").absolute(), "--session", "big job")
    cli("checkpoint", "upload", *place)
    cli("setup", "claude-code", cwd="web")
    cli("setup", "claude-code", *place, cwd="web")

    (command,) = commands()["SessionStart"]
    start = '{"hook_event_name": "SessionStart"}'
    assert "upload" in subprocess.check_output(command, shell=True, input=start, text=True)


def test_an_unknown_agent(cli):
    assert "claude-code or codex" in cli("setup", "cursor", expect=2).stderr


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
