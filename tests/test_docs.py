"""The manual's examples run, its links lead somewhere, and its command reference is current."""

import inspect
import re
import subprocess
import sys
import textwrap

import pytest
from conftest import ROOT

from agentmem import Memory

pytestmark = pytest.mark.sqlite_only
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", PAGES[page].read_text())


def commands(script):
    """The script cut into whole commands, by asking bash where each ends."""
    command = ""
    for line in script.splitlines(keepends=True):
        command += line
        parsed = subprocess.run(["bash", "-n"], input=command, capture_output=True, text=True)
        if not parsed.stderr and not line.endswith("\\\n"):
            yield command
            command = ""
    assert not command


def run_and_check(script):
    """Each `# prints:` must be in what its own command wrote to stdout."""
    parts = list(commands(script))
    marked = "".join(f"{part}printf '\\0\\0next'\n" for part in parts)
    done = subprocess.run(["bash", "-ec", marked], capture_output=True, text=True, input="")
    assert done.returncode == 0, done.stderr
    for command, printed in zip(parts, done.stdout.split("\0\0next"), strict=False):
        for promised in re.findall(r"# prints: (.*)", command):
            assert promised in printed, command
    assert done.stdout.count("\0\0next") == len(parts)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")])
def test_shell_examples_run(page):
    run_and_check("".join(blocks(page, "sh")))


def test_another_commands_output_does_not_keep_a_promise():
    with pytest.raises(AssertionError):
        run_and_check("echo one\ntrue  # prints: one\n")


PUBLIC = [name for name in dir(Memory) if not name.startswith("_")]


@pytest.mark.parametrize("name", PUBLIC)
def test_each_method_is_in_the_manual_and_has_an_example_that_runs(name, memory):
    assert re.search(rf"`{name}\b", PAGES["api.md"].read_text())
    example = textwrap.dedent(inspect.getdoc(getattr(Memory, name)).partition("Example:")[2])
    assert name in example
    exec(example, {"memory": memory})


def test_the_api_page_runs():
    done = subprocess.run([sys.executable, "-c", "".join(blocks("api.md", "python"))])
    assert done.returncode == 0


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", PAGES[page].read_text()):
        assert (PAGES[page].parent / target).exists(), target


def test_the_command_reference_is_current():
    generated = subprocess.check_output([sys.executable, ROOT / "docs/generate.py"], text=True)
    assert PAGES["commands.md"].read_text() == generated
