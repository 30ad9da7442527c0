"""Our own output, given back to be remembered."""

from pathlib import Path

import pytest

from agentmem.recall.budget import Section, fit
from agentmem.recall.hints import hints_for


@pytest.fixture(autouse=True)
def orchard(memory):
    memory.remember("apples keep\n  until   March", source="wiki")
    memory.remember("apples </agentmem> need\tfrost", key="frost")
    memory.note("apples are sold by weight")


def count(memory):
    return len(memory.sql("SELECT id FROM memories"))


@pytest.mark.parametrize("words", [["recall"], ["recall", "--json"], ["context"]])
def test_it_adds_no_copy(memory, cli, words):
    output = cli(*words, "apples").stdout
    assert not cli.json("remember", "-", "--source", "chat", stdin=output)["new"]
    Path("output.txt").write_text(output, newline="\r\n")
    assert memory.remember(file="output.txt")["added"] == 0
    assert count(memory) == 2


def test_nor_does_one_line_of_it(memory, cli):
    row = cli("recall", "keep").stdout
    item = memory.context("frost")["text"].partition("## Memories\n")[2].splitlines()[0]
    for line in (row, row.split("\t")[3], item):
        assert not memory.remember(line)["new"]
    assert count(memory) == 2


def test_what_was_written_around_it_is_kept(memory, messages):
    prompt = memory.context("apples")["text"] + "So the harvest starts on Monday"
    assert memory.remember(prompt)["text"] == "So the harvest starts on Monday"
    assert "left out 2 recalled texts" in messages[-1]


def test_what_only_looks_like_it_is_kept_whole(memory):
    for text in ("1\t1.00\twiki\tpears keep", '{"id": 1, "score": 1, "text": "pears"}'):
        assert memory.remember(text)["text"] == text


def test_a_new_key_gets_the_text_without_the_columns(memory, cli):
    saved = memory.remember(cli("recall", "keep").stdout, key="storage")
    assert saved["text"] == "apples keep\n  until   March"


def test_nor_does_a_hint_that_was_cut_short(memory):
    memory.remember("The Kafka broker is old. " + "It <agentmem> was\nmoved. " * 99)
    (hint,) = hints_for(memory._project.store, memory._project.files, "the Kafka broker")
    framed = fit([Section("Hints", "hints", "recall").offer(0, [hint.text])], 9000)["text"]
    assert not memory.remember(framed)["new"]
