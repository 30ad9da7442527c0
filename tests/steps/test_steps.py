"""Checkpoints, parents, rewinding, sessions and what `resume` says."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from agentmem import BadInput, Memory, NeedsDecision, NotFound
from agentmem.values.checks import MAX_BYTES
from agentmem.values.json import MAX_DEPTH


def parents(memory):
    return {step["number"]: step["parent"] for step in memory.tree()}


def test_a_new_project_resumes_with_nothing_done_and_reads_create_nothing(cli):
    where = cli.json("resume")
    assert (where["session"], where["last"], where["done"]) == ("default", None, 0)
    assert where["running"] == where["unknown"] == where["failed"] == []
    cli("done", "a", expect=1)
    cli("show", "a", expect=1)
    cli("get", "a", expect=1)
    for command in ("tree", "sessions", "notes", "errors"):
        assert cli.json(command) == []
    assert cli("pending", stdin="a\n").stdout == "a\n"
    assert os.listdir() == []


def test_a_checkpoint_comes_back_exactly(cli):
    data = {"페이지": [1, 2.5, None, True], "text": "a\nb\0\x1b[31m\u2028\ud800", "big": 2**70}
    assert "created" in cli("checkpoint", "a", "--data", json.dumps(data), "--why", "w").stderr
    step = cli.json("show", "a")
    assert (step["number"], step["status"], step["parent"], step["why"]) == (1, "done", None, "w")
    assert step["data"] == cli.json("resume")["last"]["data"] == data


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_json_is_read_as_editors_save_it(cli, encoding):
    content = '{\r\n"도시": "서울"\r\n}\r\n'.encode(encoding)
    Path("data.json").write_bytes(content)
    assert cli.json("checkpoint", "a", "--data", "@data.json")["data"] == {"도시": "서울"}
    assert cli.json("checkpoint", "b", "--data", "-", stdin=content)["data"] == {"도시": "서울"}


@pytest.mark.parametrize(
    "words",
    [
        ("checkpoint", "a", "--data", "{broken"),
        ("checkpoint", "a", "--data", "NaN"),
        ("checkpoint", "a", "--data", "@missing.json"),
        ("checkpoint", "a", "--data", "[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1)),
        ("checkpoint", "a", "--data", "[" * 100_000),
        ("checkpoint", "a", "--parent", "nobody"),
        ("checkpoint", "a", "--parent", "9" * 40),
        ("checkpoint", "a", "--status", "running"),
        ("checkpoint", "a", "--input-file", "missing"),
        ("checkpoint", "a", "--session", ""),
        ("checkpoint", " "),
        ("checkpoint", "/"),
        ("checkpoint", "two\nlines"),
        ("checkpoint", "\udcff"),
        ("checkpoint", "x" * 1001),
        ("run", "a"),
        ("run", "a", "rsync", "--timeout", "5"),
        ("run", "a", "--timeout", "soon", "--", "true"),
        ("run", "a", "--check", "", "--", "true"),
        ("run", "a", "--parent", "nobody", "--", "true"),
        ("set", "a"),
        ("set", "", "value"),
        ("note", " "),
        ("log-error", ""),
        ("sessions", "--limit", "-1"),
    ],
    ids=lambda words: ascii(" ".join(words)[:50]),
)
def test_bad_input_gets_one_line_and_writes_nothing(cli, words):
    assert cli(*words, expect=2).stderr.count("\n") == 1
    assert os.listdir() == []


def test_data_is_taken_up_to_its_limits(cli, memory):
    with open("huge.json", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    assert "128 MiB" in cli("checkpoint", "a", "--data", "@huge.json", expect=2).stderr
    deepest = json.loads("[" * MAX_DEPTH + "]" * MAX_DEPTH)
    for data in (deepest, "x" * 65 * 2**20):
        memory.checkpoint("a", data=data)
        assert memory.show("a")["data"] == data


def test_before_and_after_are_one_step_that_keeps_what_is_not_given_again(memory):
    memory.checkpoint("ask", status="started", input={"prompt": "hi"}, why="because")
    memory.checkpoint("ask", status="Started", data={"page": 3})
    assert memory.resume()["unknown"][0]["data"] == {"page": 3}
    assert not memory.done("ask")
    step = memory.checkpoint("ask")
    assert (step["number"], step["why"]) == (1, "because")
    assert (step["input"], step["data"]) == ({"prompt": "hi"}, {"page": 3})
    assert memory.done("ask")


def test_a_name_is_done_only_while_its_newest_step_is(memory):
    memory.checkpoint("a")
    memory.checkpoint("a", status="failed")
    assert not memory.done("a")
    assert (memory.resume()["done"], len(memory.resume()["failed"])) == (0, 1)
    memory.checkpoint("a")
    memory.checkpoint("a")
    assert (memory.resume()["done"], memory.resume()["failed"]) == (1, [])


def test_the_parent_is_the_first_rule_that_applies(memory):
    memory.checkpoint("start")
    memory.checkpoint("item/a")
    memory.checkpoint("item/b/deep")
    memory.checkpoint("flaky", status="failed")
    memory.checkpoint("other")
    memory.checkpoint("flaky")
    memory.checkpoint("chosen", parent="start")
    memory.checkpoint("by number", parent=2)
    memory.checkpoint("item/c")
    assert parents(memory) == {1: None, 2: 1, 3: 1, 4: 3, 5: 3, 6: 3, 7: 1, 8: 2, 9: 1}


def test_a_name_that_is_a_number_wins_unless_a_number_is_asked_for(memory):
    memory.checkpoint("2")
    memory.checkpoint("b")
    assert [memory.show(each)["name"] for each in ("2", "#2", 2, "1")] == ["2", "b", "b", "2"]
    with pytest.raises(BadInput, match="both a name and a number"):
        memory.rewind("2")


def test_rewinding_abandons_later_steps_and_revives_what_they_replaced(memory):
    for name, data in (("a", 1), ("b", 2), ("a", 3), ("item/x", 4)):
        memory.checkpoint(name, data=data)
    assert memory.rewind("b")["abandoned"] == 2
    assert memory.show("a")["data"] == 1
    assert not memory.done("item/x")
    assert (memory.resume()["done"], memory.resume()["last"]["name"]) == (2, "b")
    again = memory.checkpoint("item/x")
    assert (again["number"], again["parent"]) == (5, 2)
    assert [step["abandoned"] for step in memory.tree()] == [False, False, True, True, False]
    memory.rewind(0)
    assert (memory.resume()["done"], memory.resume()["last"]) == (0, None)
    with pytest.raises(NotFound):
        memory.rewind("a")


def test_rewinding_keeps_nested_steps_and_reopens_an_enclosing_one(memory):
    memory.step("deploy", lambda: [memory.checkpoint(name)["number"] for name in ("db", "web")])
    memory.checkpoint("after")
    memory.rewind("deploy")
    assert memory.pending(["deploy", "deploy/db", "deploy/web", "after"]) == ["after"]
    memory.rewind("deploy/db")
    assert memory.pending(["deploy", "deploy/db", "deploy/web"]) == ["deploy", "deploy/web"]


@pytest.mark.parametrize("words", [("rewind", "0"), ("finish",)])
def test_an_unknown_step_stops_rewind_and_finish_unless_forced(cli, words):
    cli("checkpoint", "pay", "--status", "started")
    assert "agentmem settle pay --done" in cli(*words, expect=75).stderr
    cli(*words, "--force")
    assert cli.json("resume")["unknown"] == []


def test_pending_copies_what_is_not_done_however_the_list_was_saved(cli, memory):
    memory.checkpoint("host/서울")
    memory.checkpoint("host/b")
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        lines = "\u1109\u1165\u110b\u116e\u11af\r\n\r\na c\r\nb \r\nd".encode(encoding)
        assert cli("pending", "--prefix", "host/", stdin=lines).stdout == "a c\nd\n"
    many = [f"item{n}" for n in range(60_000)]
    assert cli("pending", stdin="\n".join(many)).stdout.split() == many


def test_a_step_made_from_other_content_is_not_done(cli, memory):
    for name in ("rubric", "a", "b"):
        Path(name).write_text(name)
    for name in ("a", "b"):
        memory.checkpoint(name, input_file=["rubric", name])
    Path("b").write_text("changed")
    assert cli("pending", "--input-file", "{}", stdin="a\nb\n").stdout == "b\n"
    cli("done", "a", "--input-file", "./rubric")
    Path("rubric").write_text("changed")
    cli("done", "a", "--input-file", "rubric", expect=1)
    cli("done", "a")


def test_show_streams_the_done_steps_under_a_prefix(cli, memory):
    memory.batch([{"command": "checkpoint", "name": f"s/{n}", "data": n} for n in range(450)])
    memory.checkpoint("s/7", status="failed")
    memory.checkpoint("s0")
    lines = cli("show", "--prefix", "s/").stdout.splitlines()
    assert sorted(json.loads(line)["data"] for line in lines) == [*range(7), *range(8, 450)]


def test_fields_need_no_jq(cli):
    assert cli("resume", "--field", "last.data.page", "--default", "1").stdout == "1\n"
    assert cli("show", "a", "--field", "data", "--default", "").stdout == "\n"
    cli("checkpoint", "a", "--data", '{"page": 3, "a.b": ["x", {"y": true}]}')
    assert cli("resume", "--field", "last.data.page", "--default", "1").stdout == "3\n"
    assert cli("show", "a", "--field", "data.a.b.0").stdout == "x\n"
    assert cli("show", "a", "--field", "data.a.b.-1").stdout == '{"y": true}\n'
    cli("show", "a", "--field", "data.nope", expect=1)


def test_a_finished_session_still_counts_but_the_unnamed_one_starts_afresh(cli):
    for session in ((), ("--session", "named")):
        cli("checkpoint", "a", *session)
        cli(*session, "finish")
    cli("done", "a", "--session", "named")
    cli("done", "a", expect=1)
    assert cli.json("checkpoint", "a")["number"] == 1
    sessions = [(each["name"][:10], each["status"]) for each in cli.json("sessions")]
    assert sessions == [("default", "open"), ("named", "finished"), ("default-20", "finished")]


def test_last_nights_steps_are_not_skipped_unasked(cli, memory, monkeypatch):
    with monkeypatch.context() as patch:
        last_night = time.time() - 13 * 3600
        patch.setattr(time, "time", lambda: last_night)
        memory.checkpoint("backup")
    assert "--session default" in cli("run", "backup", "--", "true", expect=75).stderr
    cli("done", "backup", expect=75)
    assert cli("pending", stdin="backup\n", expect=75).stdout == ""
    cli("done", "backup", "--session", "default")
    with pytest.raises(NeedsDecision):
        memory.step("backup", list)


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    ("flag", "run", "job"),
    [
        ("GITHUB_ACTIONS", "GITHUB_RUN_ID", "GITHUB_JOB"),
        ("GITLAB_CI", "CI_PIPELINE_ID", "CI_JOB_NAME"),
    ],
)
def test_a_new_pipeline_does_not_skip_an_older_ones_steps(cli, flag, run, job):
    first = {flag: "true", run: "1", job: "deploy"}
    cli("checkpoint", "a", env=first)
    cli("done", "a", env=first)
    cli("done", "a", env=first | {run: "2"}, expect=1)
    cli("done", "a", env=first | {job: "test"}, expect=1)


@pytest.mark.sqlite_only
def test_the_folder_is_found_upward_but_not_beyond_the_git_root(cli, project):
    cli("checkpoint", "outer")
    deep = project / "repository/a/b"
    deep.mkdir(parents=True)
    cli("done", "outer", cwd=deep)
    subprocess.run(["git", "init", "-q", "repository"], check=True)
    cli("done", "outer", cwd=deep, expect=1)
    assert "repository/.agentmem" in cli("checkpoint", "inner", cwd=deep).stderr
    with Memory(project / "repository/.agentmem") as inner:
        assert inner.done("inner")
    assert ".agentmem" in cli("done", "outer", "--dir", project, expect=2).stderr
    cli("done", "outer", cwd=deep, env={"AGENTMEM_DIR": str(project / ".agentmem")})
