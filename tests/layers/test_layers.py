"""Notes, state and the error log, through their commands."""

import subprocess
from pathlib import Path

import frontmatter
import pytest
from markdown_it import MarkdownIt

from agentmem import BadInput, NotFound

STATE, NOTES, LOG = (Path(f".agentmem/{name}.md") for name in ("STATE", "NOTES", "ERROR_LOG"))
TOKEN = "ghp_" + "a1B2" * 9


def test_273_notes_can_all_be_read_and_each_that_leaves_the_prompt_is_announced(memory, messages):
    memory.note("always cite the source", pin=True)
    texts = [f"University {n // 3}: fact {n % 3} about its admissions page" for n in range(273)]
    for text in texts:
        memory.note(text)
    notes = memory.notes()
    assert [note["text"] for note in notes[1:]] == texts
    inside = [note["text"] for note in notes if note["in_prompt"]]
    assert 3900 < sum(map(len, inside)) <= 4000
    assert (inside[0], inside[-1]) == ("always cite the source", texts[-1])
    left = [text for text in texts if text not in inside]
    assert [text for text in texts if any(text in message for message in messages)] == left
    prompt, older = NOTES.read_text().split("## Older")
    assert all(text in older and text not in prompt for text in left)
    assert f"{len(left)} older notes" in STATE.read_text()
    assert left[0] in [found["text"] for found in memory.recall("University 0 fact 0")]


def test_a_key_replaces_its_note_and_a_repeat_adds_nothing(cli):
    cli("note", "use npm", "--key", "pm", "--pin")
    cli("note", "use pnpm", "--key", "pm")
    first = cli.json("note", "be brief")
    cli("note", "be brief ")
    assert [(n["text"], n["pinned"]) for n in cli.json("notes")] == [
        ("use pnpm", True),
        ("be brief", False),
    ]
    cli("forget", "pm")
    cli("forget", first["id"])
    cli("forget", "pm", expect=1)
    assert cli.json("notes") == []


def test_pinned_notes_that_would_not_fit_are_refused(memory):
    memory.note("a" * 3000, pin=True)
    with pytest.raises(BadInput, match=r"forget.*--unpin"):
        memory.note("b" * 1001, pin=True)
    assert len(memory.notes()) == 1
    memory.note("a" * 3000, unpin=True)
    assert memory.note("b" * 1001, pin=True)["in_prompt"]


@pytest.mark.parametrize("value", ["no", "1.10", "0123", "", " a\r\n\nb\n", "서울", "-", "\\udcff"])
def test_a_value_comes_back_exactly_also_after_an_edit_beside_it(cli, value):
    cli("set", "k", value)
    STATE.write_text(STATE.read_text().replace("---\n", "---\nother: 1\n", 1))
    assert cli("get", "k").stdout == value + "\n"
    assert cli.json("get") == {"k": value, "other": 1}
    assert frontmatter.parse(STATE.read_text())[0]["k"] == value


def test_bytes_that_are_not_utf8_come_back_and_leave_valid_yaml(cli):
    cli("set", "k", "caf\udce9")
    assert cli("get", "k", text=False).stdout == b"caf\xe9\n"
    assert "not UTF-8" in frontmatter.parse(STATE.read_text())[0]["k"]


def test_json_values_defaults_and_unset(cli):
    cli("set", "k", "--data", '{"a": [1, null]}')
    assert cli("get", "k", "--field", "a.0").stdout == "1\n"
    cli("set", "text", "--stdin", stdin="a\nb")
    assert cli.json("resume")["state"] == {"k": {"a": [1, None]}, "text": "a\nb"}
    cli("unset", "k")
    cli("unset", "k", expect=1)
    assert cli("get", "k", "--default", "none").stdout == "none\n"


def test_increments_from_many_processes_all_count(cli):
    cli("set", "n", "10")
    workers = [cli.start("set", "n", "--increment") for _ in range(12)]
    assert sorted(int(worker.communicate()[0]) for worker in workers) == list(range(11, 23))
    assert cli("set", "n", "--increment", "-2").stdout == "20\n"
    cli("set", "word", "x")
    cli("set", "word", "--increment", expect=2)


def test_state_md_stays_short_and_hidden_keys_survive_an_edit(memory):
    memory.batch([{"command": "set", "key": f"k{n}", "value": "v" * n} for n in range(600)])
    text = STATE.read_text()
    assert len(text.splitlines()) < 70
    assert len(text) < 10_000
    assert "550 older keys" in text
    STATE.write_text(text + "\nmine\n")
    assert memory.get() == {f"k{n}": "v" * n for n in range(600)}
    assert memory.resume()["more_keys"] == 100


def test_secrets_come_back_exact_but_markdown_gets_their_mask(cli):
    secret = {"DEPLOY_TOKEN": "correct-horse-battery"}
    cli("set", "login", "correct-horse-battery", env=secret)
    cli("set", "db_password", "hunter22")
    cli("checkpoint", "a", "--data", '["correct-horse-battery"]', "--why", TOKEN, env=secret)
    cli("note", f"the token is {TOKEN}, and \x1b[1mpassword\x1b[0m=hunter22")
    cli("note", "text", "--key", TOKEN, expect=2)
    cli("log-error", f"denied for {TOKEN} correct-horse-battery", "--fix", TOKEN, env=secret)
    shown = "".join(file.read_text() for file in (STATE, NOTES, LOG)) + cli("resume").stdout
    assert not any(each in shown for each in (TOKEN, "correct-horse", "hunter22"))

    STATE.write_text(STATE.read_text().replace('login: "[redacted]', 'login: "[redacted]!'))
    assert "login" in cli("get", "login").stderr
    cli("set", "db_password", "[redacted]", expect=2)
    assert cli.json("get") == {"login": "correct-horse-battery", "db_password": "hunter22"}
    assert cli.json("show", "a")["data"] == ["correct-horse-battery"]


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


def test_text_that_looks_like_our_markup_stays_text(cli, project):
    cli("set", "a", "b")
    nasty = "bad `x`\n```\n# Heading\n---\n<<<<<<< HEAD\nFix: no\n- [pinned] <!-- <b>\n"
    nasty += STATE.read_text().strip()
    logged = cli.json("log-error", nasty, "--fix", nasty)
    cli("note", nasty)
    cli("checkpoint", "`<b>`", "--status", "failed", "--why", nasty)
    html = MarkdownIt().render(LOG.read_text() + STATE.read_text().split("---\n", 2)[2])
    assert (html.count("<h1>"), html.count("<b>")) == (1, 0)

    subprocess.run("mkdir clone; cp .agentmem/*.md clone", shell=True, check=True)
    clone = {"env": {"AGENTMEM_DIR": str(project / "clone"), "AGENTMEM_URL": ""}}
    [error] = cli.json("errors", **clone)
    assert [error[key] for key in ("message", "fix")] == [logged["message"], nasty]
    assert [(n["text"], n["pinned"]) for n in cli.json("notes", **clone)] == [(nasty, False)]
