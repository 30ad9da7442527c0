"""Logging errors, and finding them again."""

from pathlib import Path

import pytest

from agentmem import NotFound

STATE, NOTES, LOG = (Path(f".agentmem/{name}.md") for name in ("STATE", "NOTES", "ERROR_LOG"))
TOKEN = "ghp_" + "a1B2" * 9


def test_a_repeat_is_counted_not_appended_and_prints_its_fix(cli):
    first = cli.json("log-error", "cannot open /tmp/tmpa1b2c3d4/app.db at 10:15:02")
    assert (first["count"], first["new"], first["fix"]) == (1, True, None)
    before = LOG.read_text()
    cli("fix", first["fingerprint"][:6], "create it first")
    fixed = LOG.read_text()
    assert fixed.startswith(before)
    again = "cannot open /tmp/tmpz9y8x7w6/app.db at 11:00:59\n"
    assert "create it first" in cli("log-error", stdin=again).stdout
    assert cli.json("errors", "--match", "-", stdin=again)[0]["count"] == 2
    assert cli.json("errors", "--match", "another error", expect=1) == []
    assert LOG.read_text() == fixed


def test_errors_are_searched_by_text_step_session_and_fix(memory):
    memory.log_error("Disk is 100% full", step="build", fix="prune images")
    memory.in_session("night").log_error("connection refused")

    def titles(*query, **filters):
        return [error["title"][:4] for error in memory.errors(*query, **filters)]

    assert titles() == ["conn", "Disk"]
    assert titles("disk PRUNE") == titles("%") == titles(step="build") == ["Disk"]
    assert titles(fixed=True) == titles(session="default") == ["Disk"]
    assert titles(fixed=False) == titles(session="night") == titles(limit=1) == ["conn"]
    with pytest.raises(NotFound):
        memory.fix("ffffffff", "x")


def test_an_exception_or_bytes_can_be_logged(memory):
    assert memory.log_error(KeyError("user"))["title"] == "KeyError: 'user'"
    assert memory.log_error(b"KeyError: 'user'\r\n")["count"] == 2


def test_any_bytes_and_any_size_make_a_short_entry(cli):
    cli("log-error", stdin=b"\xff\xfe caf\xe9 broke")
    cli("log-error", "argument \udcff broke")
    noise = "".join(f"copied file{n}\n" for n in range(300_000))
    cli("log-error", stdin=f"{noise}fatal: out of inodes\n{noise}")
    assert len(cli.json("errors", "broke")) == 2
    assert "out of inodes" in LOG.read_text()
    assert LOG.stat().st_size < 6000


def test_a_similar_error_lends_its_fix_and_stays_apart(cli):
    first = "ERROR: the mirror refused the upload"
    known = cli.json("log-error", first, "--fix", "log in")
    both = f"{first}\nERROR: two checksums differ"
    similar = {"fingerprint": known["fingerprint"], "title": first, "fix": "log in"}
    [looked_up] = cli.json("errors", "--match", both, expect=1)
    assert (looked_up["count"], looked_up["fix"], looked_up["similar"]) == (0, None, similar)
    assert len(cli.json("errors")) == 1

    said = cli("run", "a", "--", "sh", "-c", f"echo '{both}'; exit 1", expect=1).stderr
    for shown in (said, cli("log-error", both).stdout, cli("tree").stdout):
        assert "similar" in shown
        assert "log in" in shown
        assert "known fix" not in shown
    assert [(each["count"], each["fix"]) for each in cli.json("errors")] == [
        (2, None),
        (1, "log in"),
    ]


def test_the_similar_error_is_found_among_many_that_share_its_words(memory):
    names = [f"{a}_{b}" for a in "abcdefghij" for b in "klmnopqrst"]
    memory.batch([{"command": "log-error", "message": f"KeyError: {n}", "fix": n} for n in names])
    for name in (names[0], names[-1]):
        assert memory.log_error(f"KeyError: {name}\nfatal: x y")["similar"]["fix"] == name
    assert memory.log_error("KeyError: another")["similar"] is None
