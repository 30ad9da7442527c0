"""Which failures of a command leave it unknown. Real clients talk to servers on loopback."""

import os
import socket
import struct
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from agentmem import BadInput
from agentmem.steps.command.unknown import why_unknown

UNKNOWN, FAILED = "interrupted", "failed"
ANSWERS = {
    "504": b"HTTP/1.1 504 Gateway Timeout\r\nContent-Length: 0\r\n\r\n",
    "500": b"HTTP/1.1 500 Internal Server Error\r\nContent-Length: 0\r\n\r\n",
    "partial": b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf",
}
EXPECTED = {
    "silent": UNKNOWN, "reset": UNKNOWN, "closed": UNKNOWN, "504": UNKNOWN, "partial": UNKNOWN,
    "500": FAILED, "refused": FAILED, "backlog": FAILED,
}  # fmt: skip


def python(program):
    return [sys.executable, "-c", program]


CLIENTS = {
    "curl": ["curl", "-qfsS", "-m1", "-dx", "URL"],
    "curl in a script": ["sh", "-c", "curl -qf -m1 -dx URL || { echo failed >&2; exit 1; }"],
    "curl in a pipeline": [
        *("bash", "-o", "pipefail", "-c", 'curl -qfsS -m1 URL | "$0" -c "$1"'),
        *(sys.executable, "import json, sys; json.load(sys.stdin)"),
    ],
    "wget": ["wget", "--no-config", "-t1", "-T1", "-O-", "--post-data=x", "URL"],
    "urllib": python("import urllib.request as r; r.urlopen('URL', b'x', timeout=1).read()"),
    "requests": python("import requests; requests.post('URL', timeout=1).raise_for_status()"),
    "httpx": python("import httpx; httpx.post('URL', timeout=1).raise_for_status()"),
}


@pytest.fixture
def serve(monkeypatch):
    """Starts a server that behaves in one way, and gives its port."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    def answer(listener, behaviour):
        with suppress(OSError):
            while True:
                connection = stack.enter_context(listener.accept()[0])
                connection.recv(2**16)
                if behaviour == "reset":
                    connection.setsockopt(
                        socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                    )
                    connection.close()
                elif behaviour != "silent":
                    connection.sendall(ANSWERS.get(behaviour, b""))
                    connection.shutdown(socket.SHUT_WR)

    def start(behaviour):
        listener = stack.enter_context(socket.socket())
        listener.bind(("127.0.0.1", 0))
        if behaviour == "backlog":  # its queue is full, so connecting times out
            listener.listen(0)
            stack.enter_context(socket.create_connection(listener.getsockname()))
        elif behaviour != "refused":
            listener.listen()
            threading.Thread(target=answer, args=(listener, behaviour), daemon=True).start()
        return listener.getsockname()[1]

    with ExitStack() as stack:
        yield start


@pytest.mark.sqlite_only
@pytest.mark.parametrize("client", CLIENTS)
def test_a_lost_answer_is_unknown_and_no_connection_or_a_plain_error_is_failed(serve, client):
    running = {}
    for behaviour in EXPECTED:
        url = f"http://127.0.0.1:{serve(behaviour)}/"
        words = [word.replace("URL", url) for word in CLIENTS[client]]
        running[behaviour] = subprocess.Popen(words, stdout=-1, stderr=-1, text=True)
    for behaviour, process in running.items():
        stderr = process.communicate()[1]
        assert process.returncode, (behaviour, stderr)
        found = UNKNOWN if why_unknown(process.args, process.returncode, stderr) else FAILED
        assert found == EXPECTED[behaviour], f"{behaviour}: {stderr[-1500:]}"


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    ("words", "behaviour", "status"),
    [
        ("curl -qs http://127.0.0.1:PORT/", "closed", UNKNOWN),
        ("curl -qs http://127.0.0.1:PORT/", "refused", FAILED),
        ("wget --no-config -q -t1 http://127.0.0.1:PORT/", "reset", UNKNOWN),
        ("git ls-remote http://127.0.0.1:PORT/x.git", "504", UNKNOWN),
        ("git ls-remote http://127.0.0.1:PORT/x.git", "reset", UNKNOWN),
        ("git ls-remote http://127.0.0.1:PORT/x.git", "500", FAILED),
        ("git ls-remote http://127.0.0.1:PORT/x.git", "refused", FAILED),
        ("ssh -F none -oIdentityAgent=none -pPORT 127.0.0.1 true", "refused", FAILED),
        ("ssh -F none -oIdentityAgent=none -pPORT 127.0.0.1 true", "closed", FAILED),
        ("scp -F none -oIdentityAgent=none -PPORT /dev/null 127.0.0.1:x", "refused", FAILED),
    ],
)
def test_the_step_gets_that_status_and_only_a_failed_one_is_retried(
    memory, serve, words, behaviour, status
):
    command = words.replace("PORT", str(serve(behaviour))).split()
    assert memory.run("a", command, retries=1, retry_delay=0)["status"] == status
    assert len(memory.logs("a")) == (2 if status == FAILED else 1)


@pytest.mark.sqlite_only
def test_a_silent_client_is_known_by_its_status_if_the_script_names_it(memory, serve):
    Path("send.sh").write_text(f"set -e\ncurl -qs http://127.0.0.1:{serve('closed')}/\n")
    assert memory.run("a", ["sh", "send.sh"])["status"] == UNKNOWN
    assert memory.run("b", ["sh", "-c", "exit 52"])["status"] == FAILED


@pytest.mark.postgres_only
def test_psql(memory, server, serve):
    def status(name, url, query):
        return memory.run(name, ["psql", "-Xw", url, "-c", query])["status"]

    assert status("cut", server.url(), "SELECT pg_terminate_backend(pg_backend_pid())") == UNKNOWN
    assert status("typo", server.url(), "SELEC 1") == FAILED
    assert status("slow", server.url(), "SET statement_timeout = 1; SELECT pg_sleep(9)") == FAILED
    assert status("down", f"postgresql://127.0.0.1:{serve('refused')}/x", "SELECT 1") == FAILED


TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n    go()\n'


@pytest.mark.parametrize(
    "output",
    [
        "Connection to db1 closed by remote host.",
        "client_loop: send disconnect: Broken pipe",
        "Timeout, server db1 not responding.",
        "error: RPC failed; curl 56 Recv failure\nfatal: the remote end hung up unexpectedly",
        "ERROR 2013 (HY000) at line 1: Lost connection to MySQL server during query",
        'Post "https://x/y": context deadline exceeded (Client.Timeout exceeded while awaiting)',
        'Read timeout on endpoint URL: "https://s3.example/x"',
        "Error: socket hang up\n    at a (n:1) {\n  code: 'ECONNRESET'\n}\nNode.js v20",
        "java.net.SocketTimeoutException: Read timed out\n" + "\tat a.B.c(B.java:1)\n" * 30,
        "make: *** [Makefile:2: upload] Killed",
        "make: *** [Makefile:2: upload] Error 28",
        f"{TRACEBACK}subprocess.CalledProcessError: Command '['curl', '-s', 'x']' returned "
        "non-zero exit status 52.",
        f"{TRACEBACK}subprocess.TimeoutExpired: Command '['send']' timed out after 5 seconds",
        f"{TRACEBACK}TimeoutError\n\nThe above exception was the direct cause of the following "
        f"exception:\n\n{TRACEBACK}app.UploadFailed: no luck",
    ],
)
@pytest.mark.sqlite_only
def test_outputs_that_end_on_a_lost_answer(output):
    assert why_unknown(["./deploy"], 1, f"starting\n{output}\n")


@pytest.mark.parametrize(
    "output",
    [
        "curl: (6) Could not resolve host: example.invalid",
        "ssh: connect to host db1 port 22: Connection timed out",
        "Connection to db1 closed.",
        'Get "https://x/y": dial tcp 10.0.0.1:443: i/o timeout',
        "warning: read timed out, retrying\nerror: no such bucket",
        "read timed out\n" + "went on\n" * 10 + "error: no such bucket",
        "FAILED test_a.py::test_slow - TimeoutError: timed out\n=== 1 failed, 2 passed in 3.1s ===",
        "error: unknown option --read-timeout=5",
        "make: *** [Makefile:2: upload] Error 2",
        "error: 504 rows are missing",
        "ERROR 1205 (HY000): Lock wait timeout exceeded; try restarting transaction",
        f"{TRACEBACK}TimeoutError: timed out\n{TRACEBACK}KeyError: 'id'",
        f"{TRACEBACK}    post(url, read_timeout)\nValueError: no address",
    ],
)
@pytest.mark.sqlite_only
def test_outputs_that_end_on_a_plain_failure(output):
    assert not why_unknown(["./deploy"], 1, f"starting\n{output}\n")


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    ("script", "codes", "status"),
    [
        ("kill -USR1 $$", None, UNKNOWN),
        ("kill -40 $$", None, UNKNOWN),
        ("echo Read timed out; exit 1", None, UNKNOWN),
        ("exit 3", "1, 3-5", UNKNOWN),
        ("exit 2", "1, 3-5", FAILED),
        ("exit 2", "any", UNKNOWN),
        ("exit 0", "any", "done"),
    ],
)
def test_signals_and_unknown_on(memory, script, codes, status):
    assert memory.run("a", ["sh", "-c", script], unknown_on=codes)["status"] == status


@pytest.mark.sqlite_only
@pytest.mark.parametrize("codes", ["", "0", "256", "5-3", "some", "1,,x"])
def test_unknown_on_refuses_what_is_no_status(memory, codes):
    with pytest.raises(BadInput, match="--unknown-on"):
        memory.run("a", ["touch", "ran"], unknown_on=codes)
    assert not Path("ran").exists()


@pytest.mark.sqlite_only
def test_a_command_that_fails_on_a_full_stdout_is_unknown(cli):
    with open("/dev/full", "wb") as full:
        script = "trap '' PIPE; while echo x; do sleep 0.01; done; exit 1"
        assert cli.start("run", "a", "--", "sh", "-c", script, stdout=full).wait(60) == 74
    assert cli.json("show", "a")["status"] == UNKNOWN


@pytest.mark.sqlite_only
def test_neither_a_missing_command_nor_a_nested_refusal_is_retried(cli):
    cli("run", "missing", "--retries", "3", "--", "no-such-program", expect=127)
    cli("checkpoint", "outer/inner", "--status", "started")
    nested = ("agentmem", "run", "inner", "--", "true")
    cli("run", "outer", "--retries", "3", "--", *nested, expect=75)
    assert [len(cli.json("logs", name)) for name in ("missing", "outer")] == [1, 1]
    assert len(cli.json("errors")) == 1
