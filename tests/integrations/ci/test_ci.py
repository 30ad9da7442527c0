"""Sessions in CI, what a skipped step hands on, and the job summary."""

import json
import os
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from agentmem.integrations.ci.summary import summary
from agentmem.integrations.ci.variables import leg_session

GITHUB = {"GITHUB_ACTIONS": "true", "GITHUB_RUN_ID": "7", "GITHUB_JOB": "test"}
GITLAB = {"GITLAB_CI": "true", "CI_PIPELINE_ID": "9", "CI_JOB_NAME": "test: [3.12]"}
TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
def job_files(tmp_path, monkeypatch):
    """Gives the job new, empty files, as the runner does for each step."""

    def renew():
        files = {name: tmp_path / f"job/{name}" for name in ("OUTPUT", "ENV", "PATH")}
        for name, file in files.items():
            file.parent.mkdir(exist_ok=True)
            file.write_text("")
            monkeypatch.setenv(f"GITHUB_{name}", str(file))
        return files

    return renew


@pytest.mark.parametrize(
    ("environment", "session"),
    [
        # PostgreSQL refuses this one, since matrix legs would share it.
        pytest.param(GITHUB, "github-7-test", marks=pytest.mark.sqlite_only),
        (GITLAB | {"CI_JOB_ID": "55"}, "gitlab-9-test: [3.12]"),
        (GITHUB | {"AGENTMEM_SESSION": "mine"}, "mine"),
    ],
)
def test_the_default_session_outlives_an_attempt(cli, environment, session):
    assert cli.json("resume", env=environment)["session"] == session


def test_env_names_the_leg_and_creates_nothing(cli, project):
    matrix = json.dumps({"os": "macos 15", "python": 3.12, "extra": {"a": 1}})
    lines = cli("ci", "env", "--matrix", matrix, env=GITHUB).stdout.splitlines()
    assert lines[0].startswith("AGENTMEM_SESSION=github-7-test-macos-15-3.12-")
    assert lines[1:] == [f"AGENTMEM_DIR={project}/.agentmem"]
    assert not os.listdir()


def test_legs_that_read_alike_get_different_sessions():
    legs = [{"a": "x y"}, {"a": "x-y"}, {"b": "x y"}, {"a": {"n": 1}}, {"a": {"n": 2}}, None]
    sessions = {leg_session("job", leg, label) for leg in legs for label in ("", "x y")}
    assert len(sessions) == 12
    assert leg_session("job", None, "") == "job"
    assert (
        leg_session("job", {"a": 1, "b": 2}, "")[-8:] == leg_session("j", {"b": 2, "a": 1}, "")[-8:]
    )
    assert TOKEN not in leg_session("job", {"a": TOKEN}, "")


@pytest.mark.parametrize("words", [["start"], ["env", "--matrix", "{"]])
def test_bad_usage_gets_one_line(cli, words):
    assert cli("ci", *words, expect=2).stderr.count("\n") == 1


def test_a_skipped_step_hands_on_what_it_wrote(cli, job_files):
    script = r"""printf 'a=\377' >> "$GITHUB_OUTPUT"; echo /opt/bin >> "$GITHUB_PATH"
        agentmem run inner -- sh -c 'echo B=2 >> "$GITHUB_ENV"'; echo >> ran"""
    for _ in range(2):
        files = job_files()
        files["OUTPUT"].write_text("before=1\n")
        cli("run", "outer", "--", "sh", "-c", script)
        written = [file.read_bytes() for file in files.values()]
        assert written == [b"before=1\na=\xff\n", b"B=2\n", b"/opt/bin\n"]
        assert len(os.listdir(files["ENV"].parent)) == 3
    assert Path("ran").read_text() == "\n"


def test_parallel_steps_keep_only_their_own_lines(cli, job_files):
    def script(own, other):
        return f'echo {own}=1 >> "$GITHUB_OUTPUT"; touch {own}; until [ -e {other} ]; do :; done'

    job_files()
    both = [cli.start("run", a, "--", "sh", "-c", script(a, b)) for a, b in ("xy", "yx")]
    assert [process.wait() for process in both] == [0, 0]
    files = job_files()
    cli("run", "x", "--", "sh", "-c", script("x", "y"))
    assert files["OUTPUT"].read_text() == "x=1\n"


def test_a_failed_attempts_lines_reach_the_job_but_are_not_replayed(cli, job_files):
    command = [
        "run",
        "try",
        "--ignore-env",
        "N",
        "--",
        "sh",
        "-c",
        'echo "n=$N" >> "$GITHUB_OUTPUT"; exit "$N"',
    ]
    for given, status, line in (("3", 3, "n=3\n"), ("0", 0, "n=0\n"), ("5", 0, "n=0\n")):
        files = job_files()
        cli(*command, env={"N": given}, expect=status)
        assert files["OUTPUT"].read_text() == line


def test_what_a_check_wrote_is_handed_on_too(cli, job_files):
    for _ in range(2):
        files = job_files()
        cli("run", "upload", "--check", 'echo id=7 >> "$GITHUB_OUTPUT"', "--", "false")
        assert files["OUTPUT"].read_text() == "id=7\n"


def test_a_job_file_with_no_room_beside_it_still_works(cli, tmp_path):
    file = tmp_path / ("x" * 255)
    file.touch()
    script = 'echo a=1 >> "$GITHUB_OUTPUT"'
    cli("run", "step", "--", "sh", "-c", script, env={"GITHUB_OUTPUT": str(file)})
    assert file.read_text() == "a=1\n"


def test_a_missing_output_file_makes_a_step_changed(cli):
    command = ["--output-file", "app", "--", "sh", "-c", "touch app; echo >> ran"]
    cli("run", "build", *command)
    assert "skipped" in cli("run", "build", *command).stderr
    os.unlink("app")
    assert "app is missing" in cli("run", "build", *command, expect=75).stderr
    cli("run", "build", "--idempotent", *command)
    assert Path("ran").read_text() == "\n\n"


@pytest.mark.parametrize(
    "text",
    [
        "::error::planted",
        "a ##[error]planted",
        "```\n# planted\n````\n</details><img src=planted>",
        "` [planted](https://example.com) @planted ``",
        "x" * 100 + " ::error::planted\r::error::planted\u2028::error::planted",
    ],
)
def test_text_from_steps_is_neither_markup_nor_a_command(cli, text):
    name = " ".join(text.split())
    said = [cli("run", name, "--why", text, "--", "true") for _ in range(2)]
    said.append(cli("checkpoint", f"{name}!", "--status", "started", "--why", text))
    said.append(cli("log-error", f"{text}\nmore", "--fix", text))
    said += [markdown := cli("ci", "summary", "--diagram"), cli("tree")]
    for line in "".join(each.stdout + each.stderr for each in said).splitlines():
        assert not line.lstrip().startswith("::")
        assert "##[" not in line
    tokens = MarkdownIt().parse(markdown.stdout)
    inline = [child for token in tokens for child in token.children or ()]
    holding = {t.type for t in tokens + inline if t.type != "inline" and "planted" in t.content}
    assert holding in ({"fence"}, {"fence", "code_inline"})
    assert markdown.stdout.count("<details>") == sum(
        token.content.strip() == "</details>" for token in tokens
    )


def test_the_summary_holds_no_secret_and_no_data(memory):
    work = memory.in_session(f"deploy {TOKEN}")
    work.checkpoint("fetch", data={"note": "private data"}, stdout="private output")
    work.checkpoint(f"{TOKEN}/a")
    work.checkpoint(f"{TOKEN}/b", status="started")
    text = summary(work._project, diagram=True)
    assert "fetch" in text
    assert "a1B2" not in text
    assert "private" not in text


def test_the_summary_lists_only_its_sessions_errors(memory):
    memory.in_session("other").log_error("KeyError: elsewhere")
    memory.log_error("OSError: the disk is full", fix="prune the images")
    text = summary(memory._project)
    assert "the disk is full" in text
    assert "prune the images" in text
    assert "elsewhere" not in text


def test_the_summary_stays_under_githubs_limit(memory):
    wide = "\U000e0100" * 240  # takes bytes, but no room on a line
    step = {"command": "checkpoint", "why": f"x{wide * 4}"}
    states = ("failed", "started", "done", "done") * 120
    memory.batch([step | {"name": f"{n}{wide}", "status": s} for n, s in enumerate(states)])
    for n in range(25):
        memory.log_error(f"{chr(65 + n)}xError: {'오류 ' * 2000}", fix="고침 " * 3000)
    text = summary(memory._project, diagram=True)
    assert len(text.encode()) < 2**20
    assert "240 done, 120 unknown, 120 failed" in text
    assert "These are the 20 most recent" in text


def test_an_archived_session_still_has_a_summary(cli, monkeypatch):
    monkeypatch.setenv("AGENTMEM_SESSION", "old")
    cli("checkpoint", "fetch")
    cli("finish")
    cli("compact", "--older-than", "0s")
    assert "are archived" in cli("ci", "summary").stdout
