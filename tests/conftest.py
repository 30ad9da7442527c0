"""Every test gets an empty project folder as its working directory, and a clean environment.

One that can reach a store runs twice: on SQLite, and as a new project on a throwaway PostgreSQL.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import postgres_server
import pytest
from hypothesis import HealthCheck, Phase, settings

from agentmem import Memory

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
DATABASES = ("sqlite", "postgres")
# A test can reach a store through these fixtures, or through these names in its module.
WAYS_TO_A_STORE = {"cli", "memory", "Memory", "AgentmemSaver", "open_store", "subprocess"}

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking a case with real stores takes minutes
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--database", choices=DATABASES, help="run one half only")
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as failed")


def pytest_configure(config):
    # A shell's background job ignores these, and so would every command that the tests start.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    config.addinivalue_line(
        "markers", "postgres_only: needs a server, so it does not run on SQLite"
    )


def pytest_generate_tests(metafunc):
    marked = [each for each in DATABASES if metafunc.definition.get_closest_marker(f"{each}_only")]
    if marked == ["postgres"]:
        metafunc.parametrize("database", marked, indirect=True)
    elif not marked and WAYS_TO_A_STORE & {*metafunc.fixturenames, *vars(metafunc.module)}:
        metafunc.parametrize("database", DATABASES, indirect=True)


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        database = parameters.get("database", "sqlite")
        if database == "postgres" and item.get_closest_marker("sqlite_only"):  # on one parameter
            return False
        return config.option.database in (None, database)

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_if_skipped((yield), collector.config)


def fail_if_skipped(report, config):
    if config.option.no_skips and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"{report.longrepr[2]} (--no-skips)"
    return report


class Cli:
    """The installed `agentmem` command, as real processes."""

    def __init__(self):
        self.started = []

    def __call__(self, *words, stdin=b"", expect=0, env=None, cwd=None, text=True):
        done = subprocess.run(
            ["agentmem", *map(os.fspath, words)],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
            env=os.environ | (env or {}),
            cwd=cwd,
            timeout=120,
        )
        done.stderr = done.stderr.decode(errors="replace")
        if text:
            done.stdout = done.stdout.decode(errors="surrogateescape")
        assert "internal error" not in done.stderr, done.stderr
        assert expect is None or done.returncode == expect, done
        return done

    def json(self, command, *words, **options):
        return json.loads(self(command, "--json", *words, **options).stdout)

    def start(self, *words, **options):
        """A process in a group of its own, which is killed when the test ends."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            ["agentmem", *map(os.fspath, words)], start_new_session=True, **pipes | options
        )
        self.started.append(process)
        return process

    def kill(self, process):
        """kill -9 to the process and all that it started."""
        try:
            os.killpg(process.pid, signal.SIGKILL)
        except (ProcessLookupError, PermissionError):
            pass
        process.wait()


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


@pytest.fixture(scope="session")
def server():
    if reason := postgres_server.missing():
        pytest.skip(reason)
    with postgres_server.Server(fsync="off", autovacuum="off") as running:
        yield running


@pytest.fixture
def database(request):
    """Which half of the suite this is: "sqlite" or "postgres"."""
    return getattr(request, "param", "sqlite")


@pytest.fixture
def new_store(monkeypatch):
    """Call it before using another folder that is to have a store of its own."""
    return lambda: monkeypatch.setenv("AGENTMEM_PROJECT", f"test_{os.urandom(6).hex()}")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, request, database, new_store):
    for name in list(os.environ):
        if name.startswith(
            ("AGENTMEM_", "GITHUB_", "GITLAB_", "CI_", "GIT_", "CLAUDE", "CODEX_", "GEMINI_", "PG")
        ):
            monkeypatch.delenv(name)
    if database == "postgres":
        monkeypatch.setenv("AGENTMEM_URL", request.getfixturevalue("server").url())
        new_store()
    monkeypatch.setenv("AGENTMEM_MODEL", "off")
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def cli():
    runner = Cli()
    yield runner
    for process in runner.started:
        runner.kill(process)


@pytest.fixture
def messages():
    """What `memory` has said to its user."""
    return []


@pytest.fixture
def memory(project, messages):
    with Memory(notify=messages.append) as opened:
        yield opened
