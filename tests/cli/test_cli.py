"""Help, completion, and the binder that stands in for Typer."""

import re
import subprocess
import sys
from functools import cache

import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st

from agentmem import BadInput, __version__
from agentmem.cli import app, exit_status
from agentmem.cli.binder import bind
from agentmem.cli.commands import COMMANDS, parameters_of

pytestmark = pytest.mark.sqlite_only


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example(command, capsys):
    assert exit_status([command, "--help"]) == 0
    spelt = "step " if command == "step" else f"agentmem {command}"  # the first is a bash function
    assert spelt in capsys.readouterr().out.partition("Example")[2]


def test_help_begins_with_what_a_script_needs_and_ends_with_the_plumbing(capsys):
    assert exit_status(["--help"]) == 0
    listed = re.findall(r"(?m)^  ([a-z][a-z-]+)  +[A-Z]", capsys.readouterr().out)
    assert listed == list(COMMANDS)
    assert listed[:3] == ["job", "run", "each"] and listed[-1] == "mcp"


def test_version_module_completion_and_typos(cli):
    module = subprocess.check_output([sys.executable, "-m", "agentmem", "--version"], text=True)
    assert module == cli("--version").stdout == f"agentmem {__version__}\n"
    asking = {"_AGENTMEM_COMPLETE": "complete_bash", "COMP_WORDS": "agentmem ch", "COMP_CWORD": "1"}
    assert cli(env=asking).stdout.split() == ["checkpoint"]
    assert "checkpoint" in cli("chekpoint", expect=2).stderr
    assert "--data" in cli("checkpoint", "a", "--dat", "1", expect=2).stderr


def test_text_may_begin_with_a_dash(cli):
    cli("set", "n", "-5")
    cli("set", "flag", "--", "--json")
    assert cli.json("get") == {"n": "-5", "flag": "--json"}
    assert "FAIL" in cli("log-error", "--- FAIL: TestX").stdout


def test_users_text_commands_neither_terminals_nor_ci_runners(cli):
    text = "\x1b]0;title\x07 [red]x[/red] ##[error]\n::error::boom"
    cli("checkpoint", "a", "--status", "failed", "--why", text)
    cli("log-error", "boom", "--step", "a", "--fix", text)
    for words in (("show", "a"), ("resume",), ("errors",), ("log-error", "boom")):
        shown = cli(*words).stdout
        assert "[red]x[/red]" in shown
        assert "\x1b" not in shown
        assert "##[" not in shown
        assert not any(line.lstrip().startswith("::") for line in shown.splitlines())


@pytest.mark.parametrize(
    "words", ["checkpoint a", "done a", "resume --json", "set k v", "log-error e", "run b -- true"]
)
def test_common_commands_load_no_heavy_module(cli, words):
    cli("checkpoint", "a")
    report = cli(*words.split(), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {
        line.rpartition("|")[2].strip() for line in report.partition("| site\n")[2].split("\n")
    }
    heavy = {"typer", "rich", "sqlite_utils", "yaml", "psutil", "typing", "pathlib", "subprocess"}
    heavy |= {"dataclasses", "agentmem.results"}
    assert "agentmem.memory" in loaded
    assert not loaded & heavy


@cache
def typer_command(command):
    got = []
    built = app.build([command], lambda _, arguments: got.append(arguments) or 0)
    return typer.main.get_command(built), got


@st.composite
def command_lines(draw):
    command = draw(st.sampled_from(list(COMMANDS)))
    flag = st.sampled_from([each.flag for each in parameters_of(command) if each.flag])
    value = st.sampled_from(["a", "7", " 7", "1_0", "", "-", "--", "a=b", "서울", "--json", "-5"])
    piece = (
        st.tuples(value)
        | st.tuples(flag)
        | st.tuples(flag, value)
        | st.tuples(st.builds("{}={}".format, flag, value))
    )
    return [command, *(word for words in draw(st.lists(piece, max_size=5)) for word in words)]


@settings(max_examples=1500)
@given(command_lines())
def test_the_binder_and_typer_agree(words):
    try:
        rearranged, bound = bind(words)
    except BadInput:
        return
    command, got = typer_command(words[0])
    # Left to itself, Typer would take a negative number for an option.
    for spelling in [rearranged] if "-5" in words else [rearranged, words]:
        got.clear()
        with pytest.raises(SystemExit):
            command.main(spelling, prog_name="agentmem")
        assert got == ([] if bound is None else [bound])
