"""Recall by keywords."""

import gzip
from pathlib import Path

import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

from agentmem.exceptions import BadInput
from agentmem.recall import keywords
from agentmem.recall.english import stem

FOUND_BY = {
    "C++": "The engine is written in C++17",
    "c#": "Tools are in C#",
    "rm -rf": "Never run rm -rf on the share",
    "don't": "Don’t push on Fridays",
    "a/b": "The A/B experiment ended",
    "NOT": "Tabs are not welcome",
    "migrating": "The migrations take long",
    "buy": "Sam bought a kayak",
    "resume": "Her résumé is ready",
    "max_retries": "Raise MAX_RETRIES to five",
    "데이터베이스": "우리는 데이터베이스를 매일 백업합니다",
    "数据库": "我们每天备份数据库",
    "東京": "来週は東京へ出張します",
    "redis": "缓存使用Redis集群",
    "किताब": "यह किताब अच्छी है",
    "\x1b[32mhealthy\x1b[0m": "healthy again",
    "🚀": "Launch day🚀",
}


def texts(hits):
    return [hit["text"] for hit in hits]


def test_words_are_found_in_any_form_and_script(memory):
    for text in FOUND_BY.values():
        memory.remember(text)
    assert {query: memory.recall(query)[0]["text"] for query in FOUND_BY} == FOUND_BY
    assert len(memory.recall("C++")) == 1


@pytest.mark.parametrize(
    "forms",
    [
        "deploy deploys deployed deploying deployment",
        "retry retries retried retrying",
        "cache caches cached caching",
        "run runs running ran",
        "use uses used using",
        "configure configured configuration",
        "class classes",
        "stop stopped",
        "add added adding",
    ],
)
def test_the_forms_of_a_word_share_a_stem(forms):
    assert len(set(map(stem, forms.split()))) == 1


def test_any_text_is_a_query_and_finds_itself(memory):
    @given(st.text() | st.text("\"'*^:(){}-+#@ \0ANDOR"))
    def check(text):
        saved = memory.remember(f"anchor {text}", key="only")
        assert len(memory.recall(text)) <= 1
        assert texts(memory.recall(saved["text"])) == [saved["text"]]

    check()


def test_a_recall_creates_nothing(cli, project):
    assert cli.json("recall", "anything", env={"AGENTMEM_MODEL": "", "HF_HOME": "hub"}) == []
    assert list(project.iterdir()) == []


def test_filters(memory):
    memory.remember("deploy a", kind="Decision", tag=["ci", "ops"], at="2024-01-31 23:30")
    memory.remember("deploy b", source="wiki", tag=["cit"], at="2024-02-01")
    memory.remember("deploy c", source="wiki")
    memory.note("deploy d")

    def found(**filters):
        return "".join(sorted(text[-1] for text in texts(memory.recall("deploy", **filters))))

    assert found() == "abcd"
    assert found(kind="decision") == found(tag="ci") == found(tag=["ops", "ci"]) == "a"
    assert found(until="2024-01-31") == found(until="January 2024") == "a"
    assert found(source="wiki", until="2024") == "b"
    assert found(since="yesterday") == found(since="2 hours ago") == "cd"
    assert found(kind="note") == "d"
    assert found(tag="c%") == ""
    assert len(found(limit=2)) == 2
    for bad in ({"limit": 0}, {"since": "soon"}, {"since": "2025", "until": "2024"}):
        with pytest.raises(BadInput):
            found(**bad)


def test_notes_are_searched_as_they_are_now(memory):
    oldest = memory.note("Indent with tabs", key="indent")
    memory.note("x" * 3999)
    assert not memory.notes()[0]["in_prompt"]
    assert memory.recall("tabs")[0]["id"] == oldest["id"]

    notes = Path(memory.dir, "NOTES.md")
    notes.write_text(notes.read_text().replace("tabs", "spaces"))
    assert texts(memory.recall("indent")) == ["Indent with spaces"]
    assert memory.remember("Indent with spaces")["id"] == 1


def test_an_answer_follows_its_question_within_one_source_only(memory):
    memory.remember("Where should the offsite be?", source="chat")
    memory.remember("Rotate the logs weekly", source="wiki")
    memory.remember("Porto, as last year", source="chat")
    assert texts(memory.recall("offsite")) == [
        "Where should the offsite be?",
        "Porto, as last year",
    ]


def test_a_date_in_the_query_picks_among_equals(memory):
    for day in ("2024-03-05", "2024-06-09", "2024-06-20"):
        memory.remember("The build broke", key=day, at=day)
    for query, day in (("in March", "2024-03-05"), ("on 9 June, 2024", "2024-06-09")):
        assert memory.recall(f"what broke {query}?")[0]["key"] == day


def test_common_words_still_match_when_there_are_too_many_to_rank(memory, monkeypatch):
    monkeypatch.setattr(keywords, "MAX_MATCHES", 20)
    memory.remember("red square", kind="both")
    lines = [f"{word} {n}" for word in ("red", "square") for n in range(100)]
    memory.batch([{"command": "remember", "text": line} for line in lines])
    assert memory.recall("red square")[0]["text"] == "red square"
    assert texts(memory.recall("red 7", kind="both")) == ["red square"]


def test_piped_output_is_a_harmless_line_a_hit(cli):
    cli("remember", "two\nlines [bold] \x1b[31m\x1b[2J", "--source", "chat")
    assert cli("recall", "lines").stdout == "1\t1.00\tchat\ttwo lines [bold] \\x1b[2J\n"


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("shipping", "getShippingRate is slow"),
        ("getshippingrate", "getShippingRate is slow"),
        ("shippingRates", "The shipping rate went up"),
        ("max_retries", "Raise maxRetries"),
        ("response", "parseHTTPResponse leaks"),
        ("jdk 11", "Builds need JDK11"),
        ("url", "The URLs have changed"),
        ("école", "L'École est fermée"),
    ],
)
def test_an_identifier_is_found_by_its_parts(memory, query, text):
    memory.remember(text)
    assert texts(memory.recall(query)) == [text]


def test_a_hash_has_no_parts_and_a_version_is_more_than_its_numbers(memory):
    memory.remember("commit 12ab34cd56ef")
    memory.remember("needs 2.10.3")
    memory.remember("needs 3.10.2")
    assert memory.recall("cd") == []
    assert memory.recall("2.10.3")[0]["text"] == "needs 2.10.3"


def test_first_lines_weigh_most_in_texts_and_in_queries(memory):
    memory.remember("The cache is stale\nseen with the proxy")
    memory.remember("The proxy is stale\nseen with the cache")
    for query in ("cache", "a cache\nbehind a proxy"):
        assert memory.recall(query)[0]["id"] == 1


@pytest.mark.sqlite_only
def test_what_format_1_stored_is_indexed_anew_without_its_copies_of_notes(memory, project):
    (project / ".agentmem").mkdir()
    store = gzip.decompress((ROOT / "fixtures/recall/format-1.db.gz").read_bytes())
    (project / ".agentmem/memory.db").write_bytes(store)
    assert texts(memory.recall("shipping")) == ["getShippingRate is slow"]
    assert [hit["kind"] for hit in memory.recall("tabs")] == ["note"]
    assert [row["id"] for row in memory.sql("SELECT id FROM memories ORDER BY id")] == [1, 2, 3]
    memory.forget(1)
    assert memory.recall("shipping slow") == []


def test_a_note_is_recalled_with_what_stands_over_it(memory, cli):
    memory.note("x")
    notes = "## Data\n\n### Never\n\nIn production:\n\n- truncate the ledger\n\n## Tips\n\n- nap\n"
    Path(memory.dir, "NOTES.md").write_text(notes)
    memory.remember("The ledger is large")
    assert {hit["text"]: hit["under"] for hit in memory.recall("ledger")} == {
        "truncate the ledger": ["Data", "Never", "In production:"],
        "The ledger is large": [],
    }
    assert "Data > Never > In production: > truncate the ledger" in cli("recall", "ledger").stdout
