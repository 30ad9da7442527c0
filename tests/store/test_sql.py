import csv
import io
import json
import re
import subprocess

import pytest
from conftest import ROOT
from read_only_folder import read_only

from agentmem.store.views import views
from agentmem.upkeep.query import query_rows


def test_a_query_answers_as_a_table_json_or_csv(memory, cli):
    memory.checkpoint("fetch", data={"page": 3}, why='a "quoted", long\nreason')
    query = "SELECT number, name, data, why, parent FROM steps"
    row = {"number": 1, "name": "fetch", "data": '{"page":3}', "why": 'a "quoted", long\nreason'}
    assert cli.json("sql", query) == [row | {"parent": None}]
    table = list(csv.reader(io.StringIO(cli("sql", query, "--csv").stdout)))
    assert table == [[*row, "parent"], [*map(str, row.values()), ""]]
    assert cli("sql", "-", stdin=query).stdout.split("\t")[:2] == ["1", "fetch"]


def test_csv_holds_no_live_formula_and_keeps_numbers(memory, cli):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\uff1d1", "-1e3*A1"]
    plain = ["-5", "-1.5e3", "a=b"]
    cells = ", ".join(f"'{cell}'" for cell in formulas + plain)
    answer = cli("sql", f'SELECT -7 AS "=name", {cells}', "--csv").stdout
    header, row = csv.reader(io.StringIO(answer))
    assert header[0] == "'=name"
    assert row == ["-7", *(f"'{cell}" for cell in formulas), *plain]


@pytest.mark.sqlite_only
def test_a_worktree_queries_the_memories_of_a_read_only_main_checkout(cli, project, monkeypatch):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in ("init -q", "commit -q --allow-empty -m first", "worktree add -q ../linked"):
        subprocess.run([*git, *words.split()], check=True)
    cli("remember", "We use pnpm")
    monkeypatch.chdir("../linked")
    with read_only(project) as attempt:
        assert attempt("sql SELECT(text)FROM(memories)").stdout == "We use pnpm\n"


def test_columns_of_one_name_are_all_kept(memory):
    assert memory.sql("SELECT 1 AS a, 2 AS a") == [{"a": 1, "a_2": 2}]


def test_the_views_agree_with_the_commands(memory):
    memory.checkpoint("a"), memory.set("k", [1]), memory.note("Be brief")
    memory.log_error("boom", fix="duck"), memory.remember("Oslo", tag=["b", "a"])
    (session,) = memory.sql("SELECT * FROM sessions")
    assert session.items() <= memory.sessions()[0].items()
    (error,) = memory.sql("SELECT * FROM errors")
    assert error.items() <= memory.errors()[0].items()
    assert memory.sql("SELECT started FROM steps")[0]["started"] == memory.show("a")["started"]
    assert memory.sql("SELECT value, text FROM state, notes") == [
        {"value": "[1]", "text": "Be brief"}
    ]
    assert memory.sql("SELECT tags FROM memories") == [{"tags": "a,b"}]


@pytest.mark.sqlite_only
def test_large_data_can_be_queried(memory):
    memory.checkpoint("a", data={"pad": "x" * 9000, "scores": [7]})
    query = "SELECT value FROM steps, json_each(data, '$.scores')"
    assert memory.sql(query) == [{"value": 7}]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM steps",
        "DELETE FROM main.steps",
        "WITH x AS (SELECT 1) DELETE FROM fixes",
        "SELECT 1; DROP TABLE fixes",
        "PRAGMA user_version = 9",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
        "SELECT nothing FROM steps",
        "",
    ],
)
def test_anything_but_one_good_select_is_refused(memory, cli, project, query):
    memory.checkpoint("a")
    assert "query" in cli("sql", query, expect=2).stderr
    assert memory.done("a") and not (project / "other.db").exists()


@pytest.mark.sqlite_only
def test_every_value_is_json(cli):
    assert json.loads(cli("sql", "SELECT x'00ff' b, 1e999 f", "--json").stdout) == [
        {"b": "00ff", "f": "inf"}
    ]


def test_every_view_and_column_is_documented(memory):
    manual = (ROOT / "docs/upkeep.md").read_text()
    for name in views("main", str, str):
        row = next(line for line in manual.splitlines() if line.startswith(f"| view `{name}`"))
        columns, rows = query_rows(
            memory._project.store, memory._project.files, f"SELECT * FROM {name}"
        )
        assert re.findall(r"`(\w+)`", row.split("|")[2]) == columns and not list(rows)
