"""Run-once between machines, which here are folders, while hosts, networks and servers fail."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from conftest import wait_until
from postgres_server import Proxy, Server

from agentmem import Memory
from agentmem.exceptions import NeedsDecision, Unreachable
from agentmem.store import open_store
from agentmem.store.base import EVERYTHING
from agentmem.store.folder import Folder

pytestmark = pytest.mark.postgres_only

JOB = ["sh", "-c", "echo ran >> effects; until [ -e go ]; do sleep 0.02; done; echo result"]


@pytest.fixture
def proxy(server):
    with closing(Proxy(server)) as opened:
        yield opened


@pytest.fixture
def start_job(cli, tmp_path):
    """Starts the step `job` on another machine, and returns once its command is under way."""

    def start(url=None, timeout="1"):
        env = os.environ | {
            "AGENTMEM_DIR": str(tmp_path / "far"),
            "AGENTMEM_LEASE_TIMEOUT": timeout,
        }
        runner = cli.start(
            "run", "job", "--", *JOB, env=env | ({"AGENTMEM_URL": url} if url else {})
        )
        wait_until(Path("effects").exists)
        return runner

    return start


def becomes(memory, status):
    wait_until(lambda: memory.show("job")["status"] == status)


def finishes(runner):
    Path("go").touch()
    assert runner.communicate(timeout=60)[0] == b"result\n"
    assert runner.returncode == 0
    assert Path("effects").read_text() == "ran\n"


def heartbeat(server):
    return server.execute(f"SELECT heard FROM agentmem_{os.environ['AGENTMEM_PROJECT']}.steps")


def beats_again(server):
    last = heartbeat(server)
    wait_until(lambda: heartbeat(server) != last)


def test_racing_workers_run_each_step_once(tmp_path):
    ran = []

    def work(folder):
        with Memory(tmp_path / folder) as memory:
            return [memory.step(f"item/{n}", ran.append, n, wait=True) for n in range(40)]

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, "abcdef"))
    assert ran == list(range(40))


def test_a_step_runs_on_its_host_until_that_dies(cli, memory, server, start_job, tmp_path):
    runner = start_job(timeout="3")
    beats_again(server)
    refusal = cli("run", "job", "--idempotent", "--", *JOB, expect=75)
    assert f"still running on {os.uname().nodename}" in refusal.stderr
    cli.kill(runner)
    becomes(memory, "interrupted")
    assert "went silent" in cli("run", "job", "--check", "false", "--", *JOB, expect=75).stderr
    third_host = ("--dir", str(tmp_path / "third"))
    assert cli("run", "job", *third_host, "--check", "echo found", "--", *JOB).stdout == "found\n"
    assert Path("effects").read_text() == "ran\n"


def test_a_death_in_the_same_folder_is_known_at_once(cli, tmp_path, start_job):
    cli.kill(start_job(timeout="1h"))
    with Memory(tmp_path / "far") as memory:
        becomes(memory, "interrupted")
        Path("go").touch()
        assert not memory.run("job", JOB, check="false")["skipped"]


def test_a_copy_of_the_folder_proves_no_death(tmp_path, start_job):
    start_job(timeout="1h")
    with Memory(shutil.copytree(tmp_path / "far", tmp_path / "restored")) as memory:
        assert memory.show("job")["status"] == "running"


def test_a_child_that_outlives_its_runner_keeps_the_step_running(memory, server, start_job):
    runner = start_job(timeout="3")
    runner.send_signal(signal.SIGKILL)
    runner.wait()
    beats_again(server)
    beats_again(server)
    assert memory.show("job")["status"] == "running"
    Path("go").touch()
    wait_until(lambda: heartbeat(server) == [(None,)])
    assert memory.show("job")["status"] == "interrupted"
    assert not memory.run("job", JOB, check="false")["skipped"]  # its end was seen, not guessed


@pytest.mark.parametrize("failure", [Proxy.cut, Proxy.stall])
def test_a_runner_that_is_cut_off_is_not_doubled_and_comes_back(memory, proxy, start_job, failure):
    runner = start_job(proxy.url)
    failure(proxy)
    becomes(memory, "interrupted")
    memory.checkpoint("job", status="started", data="a cursor settles nothing")
    with pytest.raises(NeedsDecision, match="went silent"):
        memory.run("job", JOB, check="false")
    proxy.mend()
    becomes(memory, "running")
    finishes(runner)
    assert memory.done("job")


def test_a_result_waits_for_the_server(memory, proxy, start_job):
    runner = start_job(proxy.url)
    proxy.cut()
    Path("go").touch()
    assert any(b"waiting to record" in line for line in runner.stderr)
    proxy.mend()
    finishes(runner)
    assert memory.show("job")["stdout"] == "result\n"


def test_a_failure_waits_for_the_server_too(cli, memory, proxy):
    script = "touch began; until [ -e go ]; do sleep 0.02; done; echo fatal: no disk >&2; exit 3"
    environment = os.environ | {"AGENTMEM_URL": proxy.url}
    runner = cli.start("run", "job", "--", "sh", "-c", script, env=environment)
    wait_until(Path("began").exists)
    proxy.cut()
    Path("go").touch()
    assert any(b"waiting to record" in line for line in runner.stderr)
    proxy.mend()
    assert runner.wait() == 3
    assert memory.show("job")["error"] == memory.errors()[0]["title"] == "fatal: no disk"


def test_a_server_crash_in_mid_run(monkeypatch, start_job):
    with Server() as server:
        monkeypatch.setenv("AGENTMEM_URL", server.url())
        with Memory() as memory:
            memory.checkpoint("before")
            runner = start_job(timeout="5")
            server.stop(crash=True)
            server.start()
            assert memory.done("before")  # by a connection that has died since its last use
            assert memory.show("job")["status"] == "running"
            beats_again(server)
            server.stop()
            with pytest.raises(Unreachable):
                memory.checkpoint("meanwhile")
            server.start()
            finishes(runner)
            assert [step["status"] for step in memory.tree()] == ["done", "done"]


@pytest.fixture
def own_database(server, monkeypatch):
    """A database whose settings a test may change. Returns a function that changes one."""
    name = f"own_{os.urandom(4).hex()}"
    server.execute(f"CREATE DATABASE {name}")
    monkeypatch.setenv("AGENTMEM_URL", server.url(name))

    def change(setting):
        server.execute(f"ALTER DATABASE {name} SET {setting}")
        server.execute(
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
        )

    return change


def test_a_result_waits_while_the_server_is_read_only(own_database, cli, start_job):
    runner = start_job(timeout="1h")
    own_database("default_transaction_read_only = on")
    Path("go").touch()
    assert any(b"read-only" in line and b"waiting to record" in line for line in runner.stderr)
    assert "may or may not" not in cli("checkpoint", "other", expect=74).stderr
    own_database("default_transaction_read_only = off")
    finishes(runner)
    assert cli.json("show", "job")["stdout"] == "result\n"


def test_a_result_outlasts_a_statement_timeout_and_a_cancel(own_database, cli, server, start_job):
    runner = start_job(timeout="1h")
    waiting = """FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname LIKE 'own_%'
        AND now() - query_start > interval '1.2 s'"""
    own_database("statement_timeout = '1s'")
    with closing(open_store(Folder(None, len))) as store, store.write(EVERYTHING):
        store.value("SELECT 1")
        Path("go").touch()
        wait_until(lambda: server.execute(f"SELECT pg_cancel_backend(pid) {waiting}"))
        assert any(b"waiting to record" in line for line in runner.stderr)
    finishes(runner)
    assert cli.json("show", "job")["stdout"] == "result\n"
    assert "statement timeout" in cli("sql", "SELECT pg_sleep(60)", expect=2).stderr


def test_of_several_servers_the_one_that_takes_writes_is_used(cli, server):
    with Server(default_transaction_read_only="on", password=server.password) as standby:
        both = server.url().replace("@", f"@127.0.0.1:{standby.port},")
        cli("checkpoint", "a", env={"AGENTMEM_URL": both})
    cli("done", "a")


def test_a_commit_whose_answer_is_lost(proxy, monkeypatch):
    monkeypatch.setenv("AGENTMEM_URL", f"{proxy.url}?sslmode=disable")
    ran = []
    with Memory() as memory:
        assert memory.step("result", proxy.lose_next_commit_answer) is None
        assert memory.resume()["done"] == 1

        proxy.lose_next_commit_answer()
        with pytest.raises(Unreachable, match="may or may not"):
            memory.set("count", increment=True)
        assert memory.get("count") == 1

        proxy.lose_next_commit_answer()
        with pytest.raises(Unreachable):
            memory.step("claim", ran.append, 1)
        assert memory.show("claim")["status"] == "interrupted"
    assert not ran


def test_a_write_never_goes_on_over_a_new_connection(proxy, monkeypatch):
    monkeypatch.setenv("AGENTMEM_URL", proxy.url)

    with Memory() as memory:
        with pytest.raises(Unreachable), memory._project.ledger.write():
            memory.checkpoint("first")
            proxy.cut()
            proxy.mend()
            memory.checkpoint("second")
        assert memory.tree() == []


def test_a_server_that_goes_quiet_is_given_up(proxy, monkeypatch):
    monkeypatch.setenv("AGENTMEM_URL", f"{proxy.url}?connect_timeout=2")
    monkeypatch.setattr("agentmem.store.postgres.connection._QUIET_SECONDS", 0.1)
    with Memory() as memory:
        memory.checkpoint("a")
        proxy.stall()
        with pytest.raises(Unreachable, match="timeout"):
            memory.done("a")


def test_an_unreachable_server_is_never_a_local_store(cli, proxy, project):
    proxy.cut()
    for words in (["done", "a"], ["set", "a", "1"], ["run", "a", "--", "touch", "ran"]):
        said = cli(*words, env={"AGENTMEM_URL": proxy.url}, expect=74).stderr
        assert "cannot connect to PostgreSQL at 127.0.0.1" in said
    assert not (project / "ran").exists()
    assert not list(project.rglob("memory.db"))


@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("postgresql://owner:Xq7Zk@{}/postgres", 74),
        ("postgresql://owner@{}/postgres?password=Xq7Zk", 74),
        ("postgresql://owner@{}/postgres?password=Xq7@Zk", 74),
        ("postgresql://owner:Xq7@Zk@{}/postgres", 2),
        ("postgresql://127.0.0.1:Xq7/Zk@{}/postgres", 2),
        ("postgresql://owner:Xq7%Zk@{}/postgres", 2),
        ("postgresql://127.0.0.1:Xq7Zk/postgres", 2),
        ("postgresql://owner@{}/postgres?password=Xq7&Zk", 2),
        ("mysql://owner:Xq7Zk@{}/postgres", 2),
    ],
)
def test_no_error_shows_any_of_the_password(cli, server, url, status):
    env = {"AGENTMEM_URL": url.format(f"127.0.0.1:{server.port}")}
    said = cli("resume", env=env, expect=status).stderr
    assert "Xq7" not in said and "Zk" not in said


def test_the_password_is_in_no_file_output_or_process_list(cli, server, tmp_path, start_job):
    runner = start_job(timeout="1h")
    family = [psutil.Process(runner.pid), *psutil.Process(runner.pid).children()]
    seen = [" ".join(process.cmdline()) for process in family]
    finishes(runner)
    cli("run", "leak", "--", "sh", "-c", 'echo "$AGENTMEM_URL" >&2; false', expect=1)
    for command in ("doctor", "resume", "errors", "export"):
        done = cli(command, expect=None)
        seen += [done.stdout, done.stderr]
    seen += [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert not [text for text in seen if server.password in text]
