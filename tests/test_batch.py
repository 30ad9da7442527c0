import inspect
import json
import os
import subprocess
from pathlib import Path

import pytest

from agentmem import Memory
from agentmem.batch import REQUESTS


def answers(cli, *requests, **options):
    lines = [each if isinstance(each, str) else json.dumps(each) for each in requests]
    output = cli("batch", stdin="\r\n".join(lines), **options).stdout
    return [json.loads(line) for line in output.splitlines()]


def test_each_line_gets_its_json_result_in_order(cli):
    got = answers(
        cli,
        '\ufeff{"command": "checkpoint", "name": "fetch", "data": {"page": 3}}',
        "",
        {"command": "done", "name": "fetch"},
        {"command": "done", "name": "fetch", "session": "other"},
        {"command": "set", "key": "k", "value": [1]},
        {"command": "get", "key": "k"},
        {"command": "note", "text": "be brief", "pin": True},
        {"command": "log-error", "message": "boom"},
        {"command": "fix", "name": "last", "text": "duck"},
        {"command": "remember", "text": "the sky is blue"},
        {"command": "recall", "query": "sky"},
        {"command": "doctor"},
        {"command": "show", "prefix": "f"},
    )
    results = [answer["result"] for answer in got]
    assert results[0]["data"] == results[-1][0]["data"] == {"page": 3}
    assert (results[1], results[2], results[4]) == (True, False, [1])
    assert results[9][0]["text"] == "the sky is blue"
    for file, text in (("STATE", "k: [1]"), ("NOTES", "be brief"), ("ERROR_LOG", "duck")):
        assert text in Path(f".agentmem/{file}.md").read_text()


def test_a_bad_line_is_refused_alone(cli):
    bad = [
        "{broken",
        "[1]",
        {"command": "run", "name": "a"},
        {"command": "checkpoint"},
        {"command": "checkpoint", "name": 5},
        {"command": "checkpoint", "name": "a", "nope": 1},
        {"command": "checkpoint", "name": "a", "parent": 99},
        {"command": "checkpoint", "name": "a", "input_file": [1]},
        {"command": "checkpoint", "name": "a", "session": 7},
        {"command": "get", "key": "missing"},
    ]
    good = [{"command": "checkpoint", "name": name} for name in "xy"]
    got = answers(cli, good[0], *bad, good[1], expect=1)
    assert [answer["ok"] for answer in got] == [True, *[False] * len(bad), True]
    assert all(answer["error"] for answer in got[1:-1])
    assert [(step["number"], step["name"]) for step in cli.json("tree")] == [(1, "x"), (2, "y")]


def test_reads_create_nothing(cli):
    assert len(answers(cli, {"command": "resume"}, {"command": "done", "name": "a"})) == 2
    assert os.listdir() == []


def test_an_answer_comes_at_once_and_means_durable(cli):
    process = cli.start("batch", stdin=subprocess.PIPE, bufsize=0)
    for name in "abc":
        process.stdin.write(b'{"command": "checkpoint", "name": "%s"}\n' % name.encode())
        assert json.loads(process.stdout.readline())["ok"]
    cli.kill(process)
    assert cli.json("resume")["done"] == 3


def test_a_refusal_carries_its_ways_on_and_null_means_not_given(cli):
    begin = {"command": "begin", "name": "pay"}
    show = {"command": "show", "name": "pay", "prefix": None}
    _, refused, shown = answers(cli, begin, begin, show, expect=1)
    assert refused["exit_code"] == 75 and shown["result"]["status"] == "started"
    way = refused["ways"][0]
    answers(cli, {"command": way["command"], "name": way["arguments"], **way["options"]})
    assert answers(cli, begin)[0]["result"]["skipped"]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("command", REQUESTS)
def test_a_request_takes_what_its_method_takes(command):
    _, *parameters = inspect.signature(
        getattr(Memory, command.replace("-", "_"))
    ).parameters.values()
    named = [p for p in parameters if p.kind != p.VAR_POSITIONAL and p.name != "progress"]
    assert list(REQUESTS[command].fields) == [each.name for each in named]
    assert list(REQUESTS[command].required) == [p.name for p in named if p.default is p.empty]
