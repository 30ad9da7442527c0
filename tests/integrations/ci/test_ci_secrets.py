"""What a job's cache may hold, and GitHub's `::add-mask::`."""

import sqlite3
import zlib
from contextlib import closing
from pathlib import Path
from shlex import quote

import pytest
from ci_runners import GitHub, GitLab
from langgraph.checkpoint.base import empty_checkpoint

from agentmem.integrations.langgraph import AgentmemSaver

pytestmark = pytest.mark.sqlite_only

TOKEN = "ghp_" + "a1B2" * 9
HIDDEN = "plum-tart-with-cream"
KEY = "k" * 32
LOGIN = """agentmem run login -- sh -c '
    echo login >> "$WORLD/log"
    value=$(cat "$WORLD/value")
    echo "::add-mask::$value" >&2
    echo "DB=$value" >> "$GITHUB_ENV"'"""


@pytest.fixture
def github(tmp_path):
    service = GitHub(tmp_path)
    (service.world / "value").write_text(HIDDEN)
    (service.world / "token").write_text(TOKEN)
    return service


def all_that_a_reader_sees(database):
    """The file's bytes, and each compressed value in it unpacked."""
    Path("seen.db").write_bytes(database)
    seen = [database]
    with closing(sqlite3.connect("seen.db")) as connection:
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        for (table,) in tables.fetchall():
            for row in connection.execute(f"SELECT * FROM {table}"):
                seen += [zlib.decompress(v) for v in row if isinstance(v, bytes) and v[:2] in ZLIB]
    return b"".join(seen).decode(errors="replace")


ZLIB = (b"x\x01", b"x^", b"x\x9c", b"x\xda")


def test_no_secret_and_no_log_enters_a_cache_without_a_key(github):
    token = 'cat "$WORLD/token"'
    first = github.play(
        1,
        script=[
            LOGIN,
            "agentmem run plain -- sh -c 'echo replay me; echo only in the | tr a-z A-Z >&2'",
            f"agentmem run long -- sh -c 'seq 400000; {token}'",
            # Only this step is given the variable, so `save` could not know its value.
            "API_TOKEN=tangerine-dream agentmem run own -- sh -c 'echo $API_TOKEN'",
            f"agentmem run file --keep-outputs --output-file out -- sh -c '{token} > out'",
            """agentmem run output -- sh -c '
                value=$(echo LEMON7 | tr A-Z a-z)
                printf "%s\\n" "password<<END" "$value" END >> "$GITHUB_OUTPUT"'""",
            'agentmem run uses -- echo "$DB"',
            """agentmem checkpoint data --data '{"password": "marmalade"}'""",
            f'agentmem set auth "$({token})"; agentmem set page 3',
            """agentmem run fails -- sh -c '
                echo "error: no access with $DB" >&2; echo "  near it" | tr a-z A-Z >&2; exit 1'""",
        ],
    )
    seen = all_that_a_reader_sees(github.saved())
    assert "replay me" in seen
    assert "NEAR IT" in first.summary
    assert "NEAR IT" not in seen
    for secret in (HIDDEN, TOKEN, "tangerine-dream", "marmalade", "lemon7", "ONLY IN THE"):
        assert secret not in seen
        assert secret not in first.summary

    steps = "login plain long own file uses data"
    second = github.play(
        2,
        script=[
            f'test -z "$(printf "%s\\n" {steps} | agentmem pending | grep -v file)"',
            "test $(agentmem get page) = 3",
            "agentmem run plain -- sh -c 'echo replay me; echo only in the | tr a-z A-Z >&2'",
            LOGIN,
        ],
    )
    assert "replay me" in second.log
    assert "cannot be replayed" in second.log
    assert github.count("login") == 1


def test_a_kept_program_may_speak_of_passwords_but_kept_settings_may_not(github):
    def make(name):
        script = f"""mkdir {name}; echo 'password = "marmalade"' > {name}/{name}"""
        return f"agentmem run {name} --keep-outputs --output-file {name} -- sh -c {quote(script)}"

    github.play(1, script=[make("app.js"), make("app.ini")])
    second = github.play(2, script=[make("app.js"), make("app.ini")])
    assert (second.workspace / "app.js/app.js").exists()
    assert not (second.workspace / "app.ini").exists()


def test_a_function_that_was_given_a_secret_stays_done(github):
    (github.repository / "send.py").write_text(
        "import agentmem, os\n"
        "def send(token): open(os.environ['WORLD'] + '/log', 'a').write('send\\n')\n"
        "agentmem.Memory().step('send', send, open(os.environ['WORLD'] + '/token').read())\n"
    )
    assert github.play(1, script=["python send.py"]).passed
    assert TOKEN not in all_that_a_reader_sees(github.saved())
    assert github.play(2, script=["python send.py"]).passed
    assert github.count("send") == 1


@pytest.mark.parametrize(("text", "is_saved"), [("hello", True), (TOKEN + "x" * 30, False)])
def test_a_graphs_history_is_saved_whole_or_not_at_all(cli, monkeypatch, tmp_path, text, is_saved):
    monkeypatch.setenv("AGENTMEM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("AGENTMEM_JOB_DIR", str(tmp_path / "job"))
    cli("ci", "restore", "--attempt", "1")
    checkpoint = empty_checkpoint() | {"channel_values": {"a": text}, "channel_versions": {"a": 1}}
    with closing(AgentmemSaver()) as saver:
        thread = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
        saver.put_writes(saver.put(thread, checkpoint, {}, {"a": 1}), [("a", "x")], "task")
    cli("ci", "save", expect=0 if is_saved else 75)
    assert bool(list(tmp_path.glob("cache/*"))) == is_saved


def test_a_secret_that_cannot_be_taken_out_keeps_the_database_out(github):
    script = ["""agentmem run "$(cat "$WORLD/value")" -- true""", LOGIN]
    assert "nothing is saved" in github.play(1, script=script).log
    assert not any("saved" in key for key in github.cache)
    assert not github.play(2, script=[LOGIN]).passed
    assert github.count("login") == 1


def test_with_a_key_all_is_replayed_and_each_mask_comes_first(github):
    github.settings["AGENTMEM_ENCRYPTION_KEY"] = KEY
    show = """agentmem run show -- cat "$WORLD/value" """
    github.play(1, script=[LOGIN, show])
    assert b"SQLite" not in github.saved()
    assert b"login" not in github.saved()

    # The step that set the mask is left out, and the one that printed the value must set it.
    second = github.play(2, script=[show])
    assert second.log.index(f"\n::add-mask::{HIDDEN}\n") < second.log.index(HIDDEN)
    assert second.log.count(HIDDEN) == 2
    third = github.play(3, script=[LOGIN])
    assert third.environment["DB"] == HIDDEN
    assert github.count("login") == 1


@pytest.mark.parametrize(("before", "after"), [(KEY, "x" * 32), (KEY, ""), ("", KEY)])
def test_another_key_counts_as_a_loss(tmp_path, before, after):
    gitlab = GitLab(tmp_path)
    script = ["""agentmem run send -- sh -c 'echo send >> "$WORLD/log"'"""]
    gitlab.settings["AGENTMEM_ENCRYPTION_KEY"] = before
    assert gitlab.play(1, script=script).passed
    gitlab.settings["AGENTMEM_ENCRYPTION_KEY"] = after
    assert "key" in gitlab.play(2, script=script).log
    assert gitlab.count("send") == 1


def test_a_weak_key_is_refused_before_any_step(github):
    assert "under 16 characters" in github.play(1, restore_with={"key": "hunter2"}).log
    assert not github.effects()


@pytest.mark.parametrize(
    "command",
    ["::add-mask::50%25%0Asecond line", "  ::add-mask::second line\r", "a ##[add-mask]second line"],
)
def test_a_mask_holds_for_the_rest_of_the_job(cli, monkeypatch, tmp_path, command):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path))
    Path("mask").write_text(command)
    Path("value").write_text("error: second line was refused\n")
    cli("run", "mask", "--", "sh", "-c", "head -c 6 mask; sleep 0.1; tail -c +7 mask")
    cli("run", "fail", "--", "sh", "-c", "cat value >&2; exit 1", expect=1)
    cli("run", "pass", "--why", "second line", "--", "true", "second line")
    monkeypatch.delenv("RUNNER_TEMP")
    shown = "".join(cli(*words).stdout for words in (["errors"], ["tree"], ["logs", "fail"]))
    assert "was refused" in shown
    assert "second line" not in shown
