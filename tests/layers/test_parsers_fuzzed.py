"""Whatever NOTES.md and STATE.md hold, reading them ends soon and loses nobody's words."""

import re
import subprocess
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from agentmem import Memory
from agentmem.layers import note_file, state_reader
from agentmem.layers.layer import Unreadable

pytestmark = pytest.mark.sqlite_only


def texts_of(*pieces, size=25):
    return st.lists(st.sampled_from(pieces), max_size=size).map("".join)


MARKDOWN = texts_of(
    *("\n", "\n", "\n", "\n\n", "  ", "\t", "- ", "* ", "1. ", "• ", "# ", "## ", "---", "==="),
    *("```", "~~~", "<!--", "-->", "[pinned] ", "|", ":", "\\", "\u00a0", "\x1b[1m", "\x0c"),
    *("# Notes", "a: b", "w ", "w ", "w ", "w "),
)
YAML = texts_of(
    *("\n", "\n", "  ", "- ", "a", "b: ", ": ", "? ", " #", "# ", "&x ", "*x", "!", "!!", "%"),
    *("[", "]", "{", "}", ",", '"', "'", "|", ">", "\\", "\\U", "---", "...", "1e999", "\x85"),
    *("9" * 5000, "\x7f", "\ufeff", "\t"),
)


def numbered(text, stem):
    """Every `w` becomes a word of its own."""
    numbers = iter(range(1000))
    return re.sub(r"w ", lambda _: f"{stem}{next(numbers)}x ", text)


@settings(max_examples=400)
@given(MARKDOWN)
def test_notes_that_are_written_again_read_the_same(text):
    first = note_file.parse(text)
    again = note_file.parse(note_file.render("0", first.blocks))
    assert (again.blocks, again.entries) == (first.blocks, first.entries)


@settings(max_examples=60)
@given(own=MARKDOWN, foreign=MARKDOWN)
@example(own="w \n- w \nw ", foreign="")
def test_two_files_and_a_note_keep_every_word(tmp_path_factory, own, foreign):
    folder = tmp_path_factory.mktemp("notes")
    file, words = folder / "NOTES.md", set()
    with Memory(folder, notify=lambda message: None) as memory:
        for text in (numbered(own, "own"), numbered(foreign, "far")):
            words |= set(re.findall(r"(?:own|far)\d+x", text))
            file.write_text(text)
            memory.note("added")
        notes = sorted(note["text"] for note in memory.notes())
        file.write_text(file.read_text() + "\n")
        assert set(notes) <= {note["text"] for note in memory.notes()}
    assert words <= set(re.findall(r"(?:own|far)\d+x", file.read_text()))


@settings(max_examples=400)
@given(YAML, MARKDOWN)
def test_state_is_read_or_refused_with_its_line(header, body):
    try:
        document = state_reader.parse(f"---\n{header}\n---\n{body}")
    except Unreadable as problem:
        assert re.match(r"line \d+: \S", str(problem))
    else:
        assert all(key and value for key, value in document.entries)


LONG = 100_000
SLOW_NOTES = {
    "open tag": "- [key: " + " " * LONG + "x",
    "many tags": "- " + "[pinned] " * (LONG // 4) + "x",
    "open fences": "".join(f"{'`' * (400 - n)}x\n" + "a\n" * 100 for n in range(390)),
    "open comments": "<!--\n" * (LONG // 5),
    "backticks": "`" * LONG + "x`",
    "spaces": " " * LONG + "x",
    "blank lines": "- a" + "\n" * LONG + "b",
    "backslashes": "- <" + "\\" * LONG,
    "headings": "".join(f"## h{n}\n- a\n" for n in range(5000)),
    "pins": "".join(f"- [pinned] {n}\n" for n in range(4000)),
}
SLOW_STATE = {
    "brackets": "---\na: " + "[" * LONG + "\n---\n",
    "rules": "---\n" * LONG,
    "spaces": "---\na: b" + " " * LONG + "c #d\n---\n",
    "comments": "---\n" + "".join(f"k{n}: v # c\n" for n in range(3000)) + "---\n",
    "blank lines": "---\na: b\n---\n" + "\n" * LONG + "x",
}


@pytest.mark.parametrize(("file", "texts"), [("NOTES", SLOW_NOTES), ("STATE", SLOW_STATE)])
def test_no_shape_of_file_takes_quadratic_time(tmp_path, file, texts):
    for name, text in texts.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{file}.md").write_text(text)
    # All of them together take a few seconds of CPU, where one that is quadratic takes minutes.
    program = """import resource, sys, agentmem
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for folder in sys.argv[1:]:
    print(folder, flush=True)
    agentmem.Memory(folder, notify=len).context()"""
    done = subprocess.run(
        [sys.executable, "-c", program, *texts], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done
