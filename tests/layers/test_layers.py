"""Notes, state and the error log, through their commands."""

import subprocess
from pathlib import Path

import frontmatter
import pytest
from markdown_it import MarkdownIt

from agentmem import BadInput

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
    assert NOTES.read_text().splitlines()[4:] == [f"- {text}" for text in texts]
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
    with pytest.raises(BadInput, match=r"(?s)forget.*unpin"):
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


def test_text_that_is_not_unicode_is_refused_and_utf16_is_read(cli):
    for command in ("note", "remember"):
        assert "not UTF-8" in cli(command, "-", stdin=b"caf\xe9 opens", expect=2).stderr
        cli(command, "caf\udce9 opens", expect=2)
    cli("note", "-", stdin="café opens\r\n".encode("utf-16"))
    assert [note["text"] for note in cli.json("notes")] == ["café opens"]
    cli("log-error", stdin=b"error: caf\xe9")
