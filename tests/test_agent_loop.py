"""The example agent under kills, and the manual's pages for Python, against a scripted model."""

import asyncio
import itertools
import json
import os
import random
import re
import runpy
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import openai
import psutil
import pydantic
import pytest
from conftest import ROOT

from agentmem import BadInput

scripted = runpy.run_path(ROOT / "examples/agent_model.py")
TASK = "Plan a trip to Lisbon"
# Loading the SDK takes a second, so one process does that, and forks an agent for each line.
FORKING = """
import os, runpy, sys, httpx, openai.resources.chat
sys.argv.pop(0)
for _ in sys.stdin:
    if not (agent := os.fork()):
        os.dup2(2, 1)
        runpy.run_path(sys.argv[0], run_name="__main__")
        sys.exit()
    print(agent, flush=True)
    sys.stdin.readline()  # until this line, its id cannot pass to another process
    print(os.waitstatus_to_exitcode(os.waitpid(agent, 0)[1]), flush=True)
"""
KILL_AT_TOOL_RESULT = """
import os, sys
from pydantic_ai.models.openai import OpenAIChatModel
sys.stdout.reconfigure(line_buffering=True)
async def request_or_die(self, messages, *rest, request=OpenAIChatModel.request):
    return os.kill(os.getpid(), 9) if len(messages) > 1 else await request(self, messages, *rest)
OpenAIChatModel.request = request_or_die
"""


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    quiet = {
        "LANGSMITH_TRACING": "false",
        "LANGCHAIN_TRACING_V2": "false",
        "PYDANTIC_AI_NO_BANNER": "1",
        "PYDANTIC_AI_NO_VERSION_CHECK": "1",
        "no_proxy": "*",
    }
    for name, value in quiet.items():
        monkeypatch.setenv(name, value)


class Agents:
    def __init__(self, server):
        self._server = server
        self._forking = subprocess.Popen(
            [sys.executable, "-c", FORKING, ROOT / "examples/agent_loop.py", server.url, TASK],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, kill_at_request=0, delay=0):
        """Its exit status. It is killed `delay` after the server has done that request's work."""
        requests = itertools.count(1)

        def kill():
            with suppress(psutil.NoSuchProcess):
                agent.kill()

        def on_request():
            if next(requests) != kill_at_request:
                return
            if delay:
                threading.Timer(delay, kill).start()
            else:
                kill()

        self._server.on_request = on_request
        print(file=self._forking.stdin, flush=True)
        agent = psutil.Process(int(self._forking.stdout.readline()))
        print(file=self._forking.stdin, flush=True)
        return int(self._forking.stdout.readline())

    def close(self):
        self._forking.communicate()


def test_an_agent_that_is_killed_at_random_pays_and_books_nothing_twice(memory, database):
    chance, trip, statuses = random.Random(database), memory.in_session(TASK), []
    with scripted["ModelServer"]() as server:
        agents = Agents(server)
        while 0 not in statuses:
            assert len(statuses) < 60, statuses
            delay = chance.choice([0, chance.uniform(0.001, 0.02)]) if len(statuses) > 3 else 0
            statuses.append(agents.run(chance.randint(1, 3), delay))
            assert statuses[-1] in (0, 75, -signal.SIGKILL)
            if statuses[-1] == 75:
                assert server.bookings == []
                assert [step["name"] for step in trip.resume()["waiting"]] == ["approve"]
                trip.settle("approve", done=True)
        assert agents.run() == 0
        agents.close()
    assert statuses.count(75) == 1
    assert statuses.count(-signal.SIGKILL) >= 3
    assert sorted(server.bookings) == ["Baixa", "TP1351", "airport taxi"]
    assert len(server.paid_calls) == len(set(map(json.dumps, server.paid_calls))) == 6
    assert [each["text"] for each in memory.recall("Lisbon", kind="lesson")] == [
        f"{TASK}: Alfama is sold out"
    ]


def run_page(page, before="", status=0, **env):
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```$", (ROOT / "docs" / page).read_text())
    done = subprocess.run(
        [sys.executable, "-c", "\n".join([before, *blocks])],
        env=os.environ | env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stderr
    return done.stdout


@pytest.mark.sqlite_only
def test_the_python_page_pays_for_nothing_when_it_runs_again():
    def script(messages):
        if "Lisbon" in messages[0]["content"] and len(messages) == 1:
            return scripted["calls"](("reserve", {"hotel": "Baixa"}))
        return scripted["says"](f"Answer to: {messages[-1]['content']}")

    with scripted["ModelServer"](script) as server:
        env = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "none"}
        # The first start is killed inside pydantic-ai's run, just before its second request.
        first = run_page("python.md", KILL_AT_TOOL_RESULT, -signal.SIGKILL, **env)
        assert (len(server.paid_calls), first.count("reserving Baixa")) == (3, 1)
        second, third = (run_page("python.md", **env) for _ in range(2))
    assert second == third == "Answer to: Baixa is reserved\n"
    assert len(server.paid_calls) == 4  # two of the SDK, and two of pydantic-ai


@pytest.mark.sqlite_only
def test_the_sdks_own_methods_are_steps(memory):
    class City(pydantic.BaseModel):
        name: str

    async def ask(url):
        async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
            chat, question = client.chat.completions, {"model": "m", "messages": []}
            with pytest.raises(BadInput, match="stream"):
                await memory.step("stream", chat.create, stream=True, **question)
            with pytest.raises(BadInput, match="input= is both"):
                await memory.step("respond", client.responses.create, model="m", input="Hello")
            return await memory.step("parse", chat.parse, response_format=City, **question)

    with scripted["ModelServer"](lambda _: scripted["says"]('{"name": "Faro"}')) as server:
        first, second = (asyncio.run(ask(server.url)) for _ in range(2))
    assert first == second
    assert (first.choices[0].message.parsed, len(server.paid_calls)) == (City(name="Faro"), 1)


@pytest.mark.sqlite_only
def test_the_langgraph_page_runs(memory):
    run_page("langgraph.md")
    assert memory.in_session("langgraph:report").done("write")
