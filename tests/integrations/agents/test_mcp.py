"""`agentmem mcp`, through the SDK's own client over stdio."""

import asyncio
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

mcp = pytest.importorskip("mcp")

SECRET = "ghp_" + "a1B2c3D4e5F6" * 3


class Tools:
    def __init__(self, client):
        self.client = client

    async def texts(self, tool, /, fails=False, **arguments):
        result = await self.client.call_tool(tool, arguments)
        texts = [block.text for block in result.content]
        assert result.is_error == fails, texts
        assert all(len(text) <= 20_000 and SECRET not in text for text in texts)
        return texts

    async def __call__(self, tool, /, **arguments):
        answer = json.loads((await self.texts(tool, **arguments))[0])
        assert isinstance(answer, dict)
        return answer


def talk(conversation, *words, **options):
    async def connected():
        server = mcp.StdioServerParameters(
            command="agentmem", args=["mcp", *words], env=dict(os.environ)
        )
        async with mcp.Client(server, **options) as client:
            await conversation(Tools(client))

    asyncio.run(connected())


@pytest.mark.parametrize("options", [{}, {"mode": "legacy"}], ids=["current", "handshake"])
def test_the_tools_are_described_and_take_no_command_or_file(project, options):
    async def conversation(call):
        tools = (await call.client.list_tools()).tools
        assert len(tools) == 17 and all(tool.description for tool in tools)
        parameters = {name for tool in tools for name in tool.input_schema["properties"]}
        assert not parameters & {"command", "check", "file", "input_file", "dir"}
        assert [tool.name for tool in tools if tool.annotations.destructive_hint] == ["forget"]
        for tool in tools:
            assert tool.input_schema["additionalProperties"] is False
            if tool.annotations.read_only_hint:
                required = tool.input_schema.get("required", [])
                given = {name: ["a"] if name == "names" else "a" for name in required}
                await call.client.call_tool(tool.name, given)
        (refusal,) = await call.texts("checkpoint", name="pay", state="started", fails=True)
        assert "no argument 'state'" in refusal and "status" in refusal
        assert list(project.iterdir()) == []

        Path("private.json").write_text('"private"')
        await call("checkpoint", name="a", data="@private.json")
        assert (await call("show", name="a"))["data"] == "@private.json"

    talk(conversation, **options)


def test_a_piece_of_work_from_start_to_finish(memory):
    async def conversation(call):
        await call("checkpoint", name="fetch", data={"page": 3}, why="first things first")
        await call("checkpoint", name="mail", status="started")
        await call("checkpoint", name="aside", session="other")
        where = await call("resume")
        assert (where["session"], where["last"]["data"]) == ("job", {"page": 3})
        assert [step["name"] for step in where["unknown"]] == ["mail"]
        assert await call("pending", names=["fetch", "mail", "aside"]) == {
            "pending": ["mail", "aside"]
        }
        assert "may have taken effect" in (await call.texts("finish", fails=True))[0]
        await call("checkpoint", name="mail")
        assert (await call("show", name=2))["status"] == "done"

        await call("set", key="version", value="1.10")
        assert await call("get", key="version") == {"key": "version", "value": "1.10"}
        assert await call.texts("get", key="nope", fails=True) == ["there is no key 'nope'"]

        error = await call("log_error", message="KeyError: 'region'")
        await call("fix", fingerprint=error["fingerprint"], text="export REGION")
        assert (await call("log_error", message="KeyError: 'region'"))["fix"] == "export REGION"
        assert [each["count"] for each in (await call("errors", query="region"))["errors"]] == [2]

        await call("note", text="Use pnpm")
        await call("remember", text="Invoices are kept in Frankfurt", key="where", tags=["legal"])
        assert (await call("recall", query="invoices", tags=["legal"]))["memories"][0][
            "key"
        ] == "where"
        (context,) = await call.texts("context", task="move the invoices")
        assert all(part in context for part in ("Use pnpm", "Frankfurt", "export REGION", "mail"))
        await call("forget", name="where")
        assert await call("recall", query="invoices") == {"memories": []}
        assert (await call("finish", summary="All sent"))["status"] == "finished"

    talk(conversation, "--session", "job")
    assert memory.in_session("other").done("aside") and memory.in_session("job").done("mail")


def test_begin_applies_the_run_once_rules(memory):
    async def follow(call, refusal, purpose):
        """Makes the call that a refusal offers."""
        tool, arguments = re.search(rf"{purpose}: +call (\w+) with (.*)", refusal).groups()
        return await call(tool, **json.loads(arguments))

    async def conversation(call):
        mail = {"name": "mail", "input": {"to": "ann"}, "session": "news"}
        assert (await call("begin", **mail))["skipped"] is False
        (refusal,) = await call.texts("begin", **mail, fails=True)
        assert "--" not in refusal and "memory." not in refusal
        assert (await follow(call, refusal, "it did not"))["settled"][0]["status"] == "failed"

        assert (await call("begin", **mail))["skipped"] is False
        await call("checkpoint", name="mail", data={"id": 7, "token": SECRET}, session="news")
        skipped = await call("begin", **mail)
        assert skipped["skipped"] and skipped["data"]["id"] == 7

        mail["input"] = {"to": "bob"}
        (refusal,) = await call.texts("begin", **mail, fails=True)
        assert 'call begin again, adding {"idempotent": true}' in refusal
        assert (await call("begin", **mail, again=True))["skipped"] is False
        await call("settle", name="mail", done=True, data="sent", session="news")

    talk(conversation)
    assert memory.in_session("news").show("mail")["data"] == "sent"


def test_answers_are_masked_and_bounded(memory):
    memory.checkpoint("login", data={"got": SECRET, "odd": "\ud800"}, input=SECRET, stdout=SECRET)
    memory.batch([{"command": "set", "key": f"k{n}", "value": "word " * 2000} for n in range(300)])
    memory.set("url", f"https://example.com/?t={SECRET}")

    async def conversation(call):
        assert (await call("show", name="login"))["data"].keys() == {"got", "odd"}
        assert (await call("get", key="url"))["value"].startswith("https://example.com/")
        assert (await call("resume"))["last"]["name"] == "login"
        assert "left out" in (await call("get"))["…"]
        names = [f"step {n}" for n in range(5000)]
        assert "left out" in (await call("pending", names=names))["pending"][-1]
        assert await call("set", key="token", value=SECRET) == {"key": "token"}
        assert (await call("checkpoint", name="again", data=SECRET))["number"] == 2
        await call.texts("context")
        await call.texts("context", budget=10**6, fails=True)

    talk(conversation)
    assert memory.get("token") == SECRET


def test_each_parallel_call_gets_its_own_messages(memory):
    memory.note("The oldest note " + "word " * 500)

    async def conversation(call):
        steps = (call.texts("checkpoint", name=f"item/{n}") for n in range(20))
        noted, *others = await asyncio.gather(call.texts("note", text="new " * 600), *steps)
        assert "The oldest note" in noted[1]
        assert {len(texts) for texts in others} == {1}

    talk(conversation)
    assert memory.resume()["done"] == 20


@pytest.mark.postgres_only
def test_a_client_that_drops_the_url_is_told_why(cli, monkeypatch):
    cli("checkpoint", "mail")
    monkeypatch.delenv("AGENTMEM_URL")

    async def conversation(call):
        (refusal,) = await call.texts("begin", name="mail", fails=True)
        assert "AGENTMEM_URL is not set" in refusal

    talk(conversation)
    assert not Path(".agentmem/memory.db").exists()


def test_it_ends_with_its_input_or_on_ctrl_c(cli):
    assert cli("mcp").stdout == ""

    server = cli.start("mcp", stdin=subprocess.PIPE, bufsize=0)
    server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
    assert json.loads(server.stdout.readline())["id"] == 1
    server.send_signal(signal.SIGINT)
    assert server.wait(30) == -signal.SIGINT


def test_without_the_extra(cli, tmp_path):
    (tmp_path / "mcp.py").write_text("raise ModuleNotFoundError('mcp')")
    (line,) = cli("mcp", env={"PYTHONPATH": str(tmp_path)}, expect=2).stderr.splitlines()
    assert "pip install '.[mcp]'" in line


def test_a_refusal_names_arguments_and_no_flags(project):
    async def conversation(call):
        await call("begin", name="mail", input="ann")
        await call("checkpoint", name="mail")
        assert (
            "`input` differs"
            in (await call.texts("begin", name="mail", input="bob", fails=True))[0]
        )
        assert "`done` or `failed`" in (await call.texts("settle", name="mail", fails=True))[0]

    talk(conversation)
