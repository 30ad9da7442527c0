"""NOTES.md as people keep it: their order, headings and wording, in the file and in the prompt."""

import subprocess
from pathlib import Path

import pytest
from test_sync import NOTES, commit, edit, git

from agentmem import BadInput, Memory
from agentmem.project import Project

RULES = """\
# Project rules

Never deploy on a Friday.
Ask first.

## Always
* run the tests
  * also the slow ones

## Never
- push to main
• delete a branch
-\u00a0skip the linter

Release
-------

Do this in order:

1. back up
2. migrate
3. drop the old table

```sh
# not a heading
- not a bullet
```

| Service | Port |
|---|---|
| api | 8080 |
"""


def prompt(budget=None, dir=None):
    project = Project(dir, notify=lambda message: None)
    try:
        project.files.read("notes")
        return project.files.notes.for_prompt(budget)[0]
    finally:
        project.close()


def body():
    return "".join(x for x in NOTES.read_text().splitlines(True) if "agentmem:revision" not in x)


def texts(memory):
    return [note["text"] for note in memory.notes()]


@pytest.fixture
def rules(memory):
    memory.init()
    NOTES.write_text(RULES)
    memory.notes()


def test_the_prompt_is_the_file_as_written(rules):
    assert prompt() == RULES.rstrip()


def test_a_new_note_changes_no_line_and_stands_under_no_heading_of_theirs(memory, rules):
    memory.note("use pnpm")
    memory.note("be brief")
    assert body() == f"{RULES}\n## Other notes\n\n- use pnpm\n- be brief\n"
    NOTES.write_text(NOTES.read_text() + "\n## Avoid\n- tabs\n")
    memory.note("third")
    assert body().endswith("- be brief\n- third\n\n## Avoid\n- tabs\n")
    assert prompt() == body().rstrip()


def test_the_store_alone_gives_the_file_back(memory, rules, new_store):
    NOTES.unlink()
    memory.notes()
    assert body() == RULES
    memory.export("all.jsonl")
    new_store()
    with Memory("other") as other:
        other.import_("all.jsonl")
    assert Path("other/NOTES.md").read_text().partition("\n")[2] == RULES


def test_a_note_keeps_its_place_and_marker_when_it_is_pinned_replaced_or_noted_again(memory):
    for text, key in (("use npm", "pm"), ("first", None), ("second", None)):
        memory.note(text, key=key)
    memory.note("first")
    assert body().endswith("use npm\n- first\n- second\n")
    edit(NOTES, "- [key", "7) [key")
    memory.note("use pnpm", key="pm", pin=True)
    assert body().endswith("7) [pinned] [key: pm] use pnpm\n- first\n- second\n")


def test_a_long_file_keeps_its_order_and_its_top_reaches_the_prompt(memory, messages):
    memory.init()
    lines = "".join(f"- Rule {n}, which takes some fifty characters to say\n" for n in range(120))
    NOTES.write_text(
        written := f"# Rules\n\n## Most important\n{lines}\n## Never\n- push to main\n"
    )
    memory.note("use pnpm")
    assert body().startswith(written)
    assert prompt().startswith(written[:3500])
    assert prompt().endswith("to say\n\n## Other notes\n\n- use pnpm")
    assert any("more notes" in message for message in messages)
    assert memory.recall("push to main")[0]["text"] == "push to main"
    memory.note("push to main")
    assert any("under '## Never'" in message for message in messages)
    assert "## Never\n- push to main" in prompt()


def test_no_budget_parts_a_note_from_what_gives_it_its_meaning(memory, rules):
    NOTES.write_text(NOTES.read_text() + "\n**Do not**\n\nforce a push.\n\nAvoid:\n- tabs\n")
    for text in ("push to main", "migrate", "tabs", "force a push."):
        memory.note(text)
    for budget in range(0, 460, 20):
        shown = prompt(budget)
        assert len(shown) <= budget
        assert "push to main" not in shown or "## Never\n- push" in shown
        assert "tabs" not in shown or "Avoid:\n- tabs" in shown
        assert "force" not in shown or "**Do not**\n\nforce" in shown
        assert "migrate" not in shown or "order:\n\n1. back up\n2. migrate\n3. drop" in shown


def test_a_paragraph_or_table_too_long_for_the_prompt_gets_in_as_far_as_it_fits(memory):
    memory.init()
    table = "| Name | Port |\n|---|---|\n" + "".join(f"| service {n} | {n} |\n" for n in range(400))
    NOTES.write_text(table)
    assert 3000 < len(prompt()) <= 4000
    assert table.startswith(prompt())


def test_the_same_words_may_stand_under_two_headings(memory):
    memory.init()
    NOTES.write_text(written := "## Staging\n- ask first\n\n## Production\n- ask first\n")
    memory.note("new")
    assert prompt().startswith(written)
    edit(NOTES, "## Staging\n- ask first\n\n", "")
    assert prompt().startswith("## Production\n- ask first")


def test_an_old_copy_does_not_undo_a_move_and_a_foreign_one_adds_under_its_own_heading(rules):
    old = NOTES.read_text()
    edit(NOTES, "- push to main\n", "")
    edit(NOTES, "## Always\n", "## Always\n- push to main\n")
    moved = prompt()
    NOTES.write_text(old)
    assert prompt() == moved
    NOTES.write_text("# Project rules\n\n## Never\n- use tabs\n")
    assert "## Never\n• delete a branch\n-\u00a0skip the linter\n- use tabs\n" in prompt()
    assert "## Always\n- push to main\n* run the tests" in prompt()


def test_a_doubled_file_says_each_thing_once(rules):
    NOTES.write_text(NOTES.read_text() * 2)
    assert prompt() == RULES.rstrip()


def test_front_matter_and_comments_stay_where_they_are(memory, messages):
    memory.init()
    NOTES.write_text(written := "---\ntags: [a]\n---\n<!--\n- not yet\n-->\n- now\n")
    memory.note("new")
    assert NOTES.read_text().startswith("---\ntags")
    assert body() == written + "- new\n"
    assert prompt() == "- now\n- new"
    assert sum("front matter" in message for message in messages) == 1


def test_windows_line_ends_stay(memory):
    memory.init()
    NOTES.write_bytes(RULES.replace("\n", "\r\n").encode())
    memory.note("new")
    assert RULES.replace("\n", "\r\n").encode() in NOTES.read_bytes()
    assert prompt().startswith(RULES)


def test_a_secret_that_is_typed_in_is_masked_and_that_is_said(memory, messages):
    memory.init()
    token = "ghp_" + "a1B2" * 9
    NOTES.write_text(f"## Use {token}\n\nIt is {token}.\n\n- or {token}\n")
    memory.note("new")
    assert token not in NOTES.read_text() + prompt()
    assert sum("masked" in message for message in messages) == 3


def test_a_file_whose_halves_format_1_swapped_comes_back_in_order(memory):
    memory.init()
    NOTES.write_text("# Notes\n\n- c\n\n## Older notes, out of the prompt\n\n- a\n- b\n")
    memory.note("d")
    assert body() == "# Notes\n\n- a\n- b\n- c\n- d\n"


def test_the_remarks_of_format_1_become_headings_and_notes(memory):
    id = memory.note("push to main")["id"]
    memory.close()
    project = Project()
    with project.files.notes.write():
        project.files.notes.save_remarks([(id, "## Never"), ("", "Some prose.")])
    project.close()
    NOTES.unlink()
    assert prompt() == "## Never\n\n- push to main\n\nSome prose."


def test_a_pin_and_an_unpin_together_are_refused(memory):
    with pytest.raises(BadInput, match="only one"):
        memory.note("a", pin=True, unpin=True)


def test_a_branch_that_removed_a_note_does_not_take_it_from_the_others(memory, messages):
    git("init", "-qb", "main")
    memory.note("be brief")
    NOTES.write_text(NOTES.read_text() + "\n## Never\n- push to main\n")
    memory.notes()
    commit()
    git("checkout", "-qb", "lax")
    edit(NOTES, "\n## Never\n- push to main\n", "")
    commit()
    assert texts(memory) == ["be brief"]
    assert "other branches: 'push to main'" in messages[-1]
    memory.note("on the branch")
    assert "Never" not in NOTES.read_text()
    commit()
    git("checkout", "-q", "main")
    assert "## Never\n- push to main" in prompt()
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""


def test_a_heading_with_nothing_under_it_is_kept_and_reaches_the_prompt(memory):
    memory.init()
    NOTES.write_text(written := "## Never deploy on a Friday\n\n## Style\n- be brief\n")
    assert prompt() == written.rstrip()
    NOTES.write_text("## Style\n- be kind\n")
    memory.note("new")
    assert "Friday" in prompt()
    edit(NOTES, "## Never deploy on a Friday\n", "")
    assert "Friday" not in prompt()


def test_a_heading_that_is_removed_above_a_subheading_stays_removed(memory):
    memory.init()
    NOTES.write_text("## Old\n### Empty\n")
    memory.note("new")
    edit(NOTES, "## Old\n", "")
    memory.note("newer")
    assert "Old" not in NOTES.read_text()


@pytest.mark.parametrize("written", ["Avoid:\n- tabs\n---\n", "- tabs\n\n## Other notes\n  - a\n"])
def test_a_note_that_comes_or_goes_does_not_change_how_its_neighbours_read(memory, written):
    memory.init()
    NOTES.write_text(written)
    memory.forget("tabs")
    memory.note("new")
    before = texts(memory)
    NOTES.write_text(NOTES.read_text() + "\n")
    assert texts(memory) == before
