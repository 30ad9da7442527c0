import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentmem.errors.digest import Digest

SAMPLES = Path(__file__).parents[2] / "fixtures" / "errors" / "tool-output.jsonl"


def fingerprint(message):
    return Digest(message).fingerprint


def test_samples_group_by_cause():
    rows = map(json.loads, SAMPLES.read_bytes().splitlines())
    pairs = {(row["cause"], fingerprint(row["message"])) for row in rows}
    causes, fingerprints = zip(*pairs, strict=True)
    assert len(pairs) == len(set(causes)) == len(set(fingerprints))


@pytest.mark.parametrize(
    "messages",
    [
        ("fatal: boom", "fatal: boom\nexit status 1", "Exit code 1\nfatal: boom"),
        ("a failed\nb", "\ufeffa failed\r\nb\r\n", "\x1b[31ma failed\x1b[0m\nb"),
        ("fatal: boom", "syncing shard 3\nfatal: boom", "attempt 2 of 5\nfatal: boom"),
        ("make[1]: error at main.c(12)", "make[3]: error at main.c(340)"),
        ("bad login, password=abc123", "bad login, password=other-one"),
        ("db:50432 timed out after 900 ms", "db:41234 timed out after 1.2s"),
    ],
)
def test_same_cause(messages):
    assert len(set(map(fingerprint, messages))) == 1


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ("HTTP %s", "404", "500"),
        ("boom\nexit status %s", "1", "137"),
        ("cannot reach %s:443", "api.example.com", "cdn.example.com"),
        ("cannot read /etc/%s/config.yml", "a", "b"),
        ("needs version %s", "1.2.0", "2.0.0"),
        ("page 3: %s\nerror: the input is invalid", "too long", "a duplicate id"),
        ("%s: 10.0.0.5 port 5432", "ConnectionRefusedError", "TimeoutError"),
        ("%s: 1", "KeyError", "ValueError"),
        ("%s: failed", "TS2304", "TS2345"),
        ("ORA-%s", "00942", "01017"),
        ("%s\nmake: *** [all] Error 1", "the lock is stale", "the tag exists"),
    ],
)
def test_different_causes(template, one, other):
    assert fingerprint(template % one) != fingerprint(template % other)


def test_cause_in_the_middle_of_a_long_log():
    chatter = "".join(f"copied part {n}, errors=0\n" for n in range(20_000))
    found = Digest(f"{chatter}KeyError: 'user_id'\n{chatter}exit status 1")
    assert found.title == "KeyError: 'user_id'"
    assert found.title in found.excerpt
    assert "left out" in found.excerpt


@pytest.mark.parametrize("separator", [" ", "\n"])
@pytest.mark.parametrize("shift", range(0, 48, 7))
def test_no_edge_leaks_a_secret(separator, shift):
    padding = "x" * shift + " "
    found = Digest(padding + f"ghp_{'Zq9' * 12}{separator}" * 3_000 + padding)
    assert "Zq9" not in found.title + found.excerpt


PIECES = ["\n", "\r", "\0", "\ud800", "\x1b[", " ", "Error:", "  at (", 'File "', ", line ", "1"]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4)), st.sampled_from([1, 60]))
def test_any_text_gives_a_short_printable_digest(pieces, repeats):
    found = Digest("".join(pieces) * repeats)
    assert found.fingerprint.isalnum()
    assert 0 < len(found.title) <= 200
    assert len(found.excerpt) <= 3_000
    assert found.excerpt.count("\n") < 40
    assert (found.title + found.excerpt).replace("\n", "").replace("\t", "").isprintable()
