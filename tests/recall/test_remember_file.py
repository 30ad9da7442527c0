"""Documents, split by section."""

from pathlib import Path

import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

from agentmem.exceptions import BadInput
from agentmem.recall.documents import LONGEST, sections

RESUME = (ROOT / "fixtures/recall/resume.md").read_text()


def changes(result):
    return [result[change] for change in ("added", "updated", "removed", "unchanged")]


def test_each_section_is_found_under_its_headings(memory):
    Path("cv.md").write_text(RESUME)
    assert changes(memory.remember(file="cv.md")) == [4, 0, 0, 0]
    best = memory.recall("C++")[0]
    assert (best["key"], best["source"]) == ("cv.md#Fabrikam Games", "cv.md")
    assert best["text"].startswith("Zoë Example > Experience > Fabrikam Games\nWrote")
    assert "# not a heading" in best["text"]


def test_doing_it_again_updates_only_what_changed(memory, cli, project):
    Path("cv.md").write_text(RESUME)
    memory.remember(file="cv.md")
    Path("below").mkdir()
    assert changes(cli.json("remember", "--file", "../cv.md", cwd="below")) == [0, 0, 0, 4]

    edited = RESUME.replace("three", "five").partition("## Education")[0] + "## Hobbies\nChess"
    Path("cv.md").write_text(edited)
    assert changes(memory.remember(file=project / "cv.md")) == [1, 1, 1, 2]
    assert memory.recall("Coimbra") == memory.recall("three") == []
    assert len(memory.forget("cv.md")) == 6
    assert memory.recall("chess") == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_document(memory, cli, encoding):
    cli("remember", "--file", "-", "--source", "cv.md", stdin=RESUME)
    Path("cv.md").write_text(RESUME, encoding, newline="\r\n")
    assert changes(memory.remember(file="cv.md")) == [0, 0, 0, 4]


@pytest.mark.parametrize("content", [b"", b"%PDF-1.7\n", b"caf\xe9", b"PK\3\4\0\0\0"])
def test_what_is_not_text_changes_nothing(memory, content):
    Path("cv.md").write_text(RESUME)
    memory.remember(file="cv.md")
    Path("cv.md").write_bytes(content)
    with pytest.raises(BadInput, match="text"):
        memory.remember(file="cv.md")
    assert memory.recall("Coimbra")


@pytest.mark.parametrize("heading", ["{}\n=====", "{}\n---", "**{}**", "{}:", "{}", "## {} ##"])
def test_headings_as_people_write_them(heading):
    document = f"{heading.format('WORK')}\nships\n\n{heading.format('SCHOOL')}\nphysics"
    assert sections(document) == {"WORK": "WORK\nships", "SCHOOL": "SCHOOL\nphysics"}


def test_a_new_paragraph_moves_no_other_cut():
    paragraphs = [f"Paragraph {n}. " + "Some words. " * 30 for n in range(20)]
    before = sections("\n\n".join(paragraphs))
    after = sections("\n\n".join(["A new opening. " * 20, *paragraphs]))
    assert len(before) == 20
    assert before.items() < after.items()


@given(
    st.lists(
        st.sampled_from(["# ", "## ", "\n", "\n\n", "```", "---", "- ", ". ", "x " * 350, "w"])
    )
)
def test_no_word_is_lost_and_no_part_is_long(pieces):
    document = "".join(f"w{n}w" if piece == "w" else piece for n, piece in enumerate(pieces))
    parts = sections(document).values()
    joined = "".join(parts)
    assert all(f"w{n}w" in joined for n, p in enumerate(pieces) if p == "w")
    assert all(0 < len(part) <= 4 * LONGEST for part in parts)


def test_a_long_document_reports_progress(memory):
    Path("log.md").write_text("".join(f"# Day {n}\nentry {n}\n" for n in range(600)))
    seen = []
    memory.remember(file="log.md", progress=lambda *at: seen.append(at))
    assert seen == [(500, 600), (600, 600)]


def test_a_huge_word_is_cut_and_loses_nothing():
    word = "".join(map(str, range(10**6)))  # quadratic cutting would take minutes
    assert "".join(sections(word).values()) == word


def test_long_headings_are_not_repeated_in_full_above_every_section():
    outer = "".join(f"{'#' * level} {'h' * 900}\n" for level in range(1, 6))
    assert len(sections(f"{outer}###### Fruit\napples")["Fruit"]) < 500


@pytest.mark.parametrize(
    "content",
    ["a\n" * 1_000_001, "".join(f"# {n}\n" for n in range(100_001))],
    ids=["lines", "sections"],
)
@pytest.mark.sqlite_only
def test_a_document_past_a_limit_is_refused_whole(memory, content):
    Path("huge.md").write_text(content)
    with pytest.raises(BadInput, match="limit"):
        memory.remember(file="huge.md")
    assert not Path(memory.dir).exists()


@pytest.mark.parametrize("path", ["a\0b", "\ud800", 7])
def test_what_is_no_path_is_refused(memory, path):
    with pytest.raises(BadInput, match="path"):
        memory.remember(file=path, source="guide")
