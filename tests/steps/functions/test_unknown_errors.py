"""Which exceptions leave a step unknown, tried with real clients against servers on loopback."""

import asyncio
import socket
import struct
import subprocess
import threading
import urllib.request
from contextlib import ExitStack, contextmanager, suppress

import aiohttp
import httpx
import openai
import psycopg
import pytest
import requests
from postgres_server import Proxy

from agentmem.steps.functions.unknown import may_have_happened

pytestmark = pytest.mark.sqlite_only  # no store is involved


def by_requests(url, timeout):
    requests.post(url, data="x", timeout=timeout).raise_for_status()


def by_httpx(url, timeout):
    httpx.post(url, content="x", timeout=timeout, verify=False).raise_for_status()


def by_async_httpx(url, timeout):
    async def post():
        async with httpx.AsyncClient(timeout=timeout, verify=False) as client:
            (await client.post(url, content="x")).raise_for_status()

    asyncio.run(post())


def by_urllib(url, timeout):
    with urllib.request.urlopen(url, b"x", timeout) as response:
        response.read()


def by_aiohttp(url, timeout):
    async def post():
        limits = aiohttp.ClientTimeout(sock_connect=timeout, sock_read=timeout)
        async with aiohttp.ClientSession(timeout=limits, raise_for_status=True) as session:
            await (await session.post(url, data="x")).read()

    asyncio.run(post())


def by_openai(url, timeout):
    with openai.OpenAI(base_url=url, api_key="none", timeout=timeout, max_retries=0) as client:
        client.post("/responses", body={"input": "x"}, cast_to=object)


CLIENTS = [by_requests, by_httpx, by_async_httpx, by_urllib, by_aiohttp, by_openai]


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@contextmanager
def serving(behaviour):
    """A URL whose server reads one request and then behaves so."""

    def serve():
        with suppress(OSError), listener.accept()[0] as connection:
            request = b""
            while not request.endswith((b"\r\n\r\nx", b"}")):
                request += connection.recv(2**16) or b"}"
            if behaviour == "reset":
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            elif behaviour == "cut body":
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{")
            elif isinstance(behaviour, int):
                connection.sendall(
                    b"HTTP/1.1 %d No\r\nContent-Length: 9\r\n\r\ntimed out" % behaviour
                )
            elif behaviour == "silent":
                connection.recv(1)

    with ExitStack() as stack:
        listener = stack.enter_context(socket.socket())
        listener.bind(("127.0.0.1", 0))
        if behaviour == "full":  # the system then drops further attempts to connect
            listener.listen(0)
            for _ in range(3):
                waiting = stack.enter_context(socket.socket())
                waiting.setblocking(False)
                waiting.connect_ex(listener.getsockname())
        elif behaviour != "refusing":
            listener.listen()
            threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/"


def raised_by(function, *arguments, **keywords):
    with pytest.raises(Exception) as caught:
        function(*arguments, **keywords)
    return caught.value


def error_of(client, behaviour):
    with serving(behaviour) as url:
        return raised_by(client, url, {"full": 0.1, "silent": 0.4}.get(behaviour, 30))


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("behaviour", ["silent", "reset", "closed", "cut body", 504])
def test_a_request_that_was_cut_off_may_have_happened(client, behaviour):
    assert may_have_happened(error_of(client, behaviour))


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("behaviour", ["refusing", "full", 400, 408, 429, 500, 503])
def test_one_that_was_never_sent_or_was_answered_has_failed(client, behaviour):
    assert not may_have_happened(error_of(client, behaviour))


@pytest.mark.parametrize("client", CLIENTS)
def test_a_name_that_does_not_resolve_has_failed(client, monkeypatch):
    def no_such_name(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    assert not may_have_happened(raised_by(client, "http://nowhere.invalid/", 30))


@pytest.mark.parametrize("client", [by_requests, by_httpx, by_urllib])
def test_a_refused_second_try_does_not_hide_a_first_that_was_cut_off(client):
    def try_twice():
        with serving("reset") as first, serving("refusing") as second:
            try:
                client(first, 30)
            except Exception:
                client(second, 30)

    assert may_have_happened(raised_by(try_twice))


def test_causes_and_groups_are_followed():
    reset, refused = error_of(by_requests, "reset"), error_of(by_requests, "refusing")
    wrapped = RuntimeError("could not charge")
    wrapped.__cause__ = reset
    assert may_have_happened(ExceptionGroup("", [refused, ExceptionGroup("", [wrapped])]))
    assert not may_have_happened(ExceptionGroup("", [refused, ValueError("the cook timed out")]))


def test_what_the_caller_was_handling_is_no_part_of_the_work():
    error, earlier = ValueError(), TimeoutError()
    error.__context__ = earlier
    assert may_have_happened(error)
    assert not may_have_happened(error, earlier)


def test_a_chain_that_is_a_circle_ends():
    one, other = RuntimeError(), RuntimeError()
    one.__cause__, other.__cause__ = other, one
    assert not may_have_happened(one)


@pytest.mark.parametrize(
    ("script", "timeout", "unknown"),
    [
        ("exec sleep 30", 0.05, True),
        ("kill -9 $$", None, True),
        ("sh -c 'kill -9 $$'; exit $?", None, True),
        ("exit 1", None, False),
        ("exit 255", None, False),
        ("echo 'Connection to db1 closed by remote host.' >&2; exit 255", None, True),
        ("echo 'connect to host db1 port 22: Connection refused' >&2; exit 255", None, False),
    ],
)
def test_subprocesses(script, timeout, unknown):
    options = {"timeout": timeout, "check": True, "capture_output": True}
    assert may_have_happened(raised_by(subprocess.run, ["sh", "-c", script], **options)) == unknown


def test_psycopg(server):
    def error_of_sql(sql, before=lambda: None):
        with psycopg.connect(proxy.url, autocommit=True) as connection:
            before()
            return raised_by(connection.execute, sql)

    proxy = Proxy(server)
    assert not may_have_happened(error_of_sql("SELECT 1 / 0"))
    assert not may_have_happened(error_of_sql("SET statement_timeout = 9; SELECT pg_sleep(9)"))
    assert may_have_happened(error_of_sql("SELECT pg_terminate_backend(pg_backend_pid())"))
    assert may_have_happened(error_of_sql("BEGIN; COMMIT", proxy.lose_next_commit_answer))
    proxy.cut()  # it now hangs up on each new connection
    assert not may_have_happened(raised_by(psycopg.connect, proxy.url))
    proxy.close()
    assert not may_have_happened(raised_by(psycopg.connect, proxy.url))
