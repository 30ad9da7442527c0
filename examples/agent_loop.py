"""An async agent on the OpenAI SDK that can be killed at any moment and started again.

    python examples/agent_model.py &    # a scripted model and shop, which prints its URL
    python examples/agent_loop.py URL "Plan a trip to Lisbon"    # stops with 75, to ask you
    agentmem settle approve --done --session "Plan a trip to Lisbon"
    python examples/agent_loop.py URL "Plan a trip to Lisbon"

Every model call and every tool is a step, so a restart replays what has finished. The first hotel
is sold out: the agent remembers that, goes back to its start, and plans again with the lesson.
"""

import argparse
import asyncio
import json
import sys
from dataclasses import dataclass

import httpx
from openai import AsyncOpenAI
from openai.types.chat import ChatCompletionMessage

from agentmem import AgentmemError, Memory

MOST_PLANS, MOST_TURNS = 3, 10
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "parameters": {"type": "object", "properties": {parameter: {"type": "string"}}},
        },
    }
    for name, parameter in (("search", "what"), ("book", "item"))
]


class SoldOut(Exception):
    pass


@dataclass
class Booking:
    item: str
    number: int


async def work(task: str, memory: Memory, model: AsyncOpenAI, shop: httpx.AsyncClient) -> str:
    # What is recalled changes as the agent learns. As a step it stays the same for each plan.
    @memory.once("recall/{plan}", idempotent=True)
    async def recall(plan: int) -> list[str]:
        found = await asyncio.to_thread(memory.recall, task, kind="lesson")
        return [each["text"] for each in found]

    # A call that a kill cuts off is sent again with the same key, and this server knows it by that.
    # With an API that takes no key, that one call is paid twice; drop `idempotent` to be asked.
    def with_key() -> dict[str, str]:
        return {"Idempotency-Key": memory.idempotency_key()}

    @memory.once("ask/{plan}.{turn}", idempotent=True, retries=3)
    async def ask(plan: int, turn: int, messages: list) -> ChatCompletionMessage:
        answer = await model.chat.completions.create(
            model="scripted", messages=messages, tools=TOOLS, extra_headers=with_key()
        )
        return answer.choices[0].message

    @memory.once("search/{what}", idempotent=True)
    async def search(what: str) -> list[str]:
        return (await shop.post("/search", json={"what": what})).raise_for_status().json()["offers"]

    # "Sold out" is kept as the result. Otherwise a restart would try this hotel again, and might
    # get it on top of the one that was booked in its place.
    # The check says "not yet", which lets an interrupted booking be sent again under its key.
    # Unlike `idempotent`, it never repeats one that is done.
    @memory.once("book/{item}", check=lambda: None, keep_errors=(SoldOut,))
    async def book(item: str) -> Booking:
        response = await shop.post("/book", json={"item": item}, headers=with_key())
        if response.status_code == 409:
            raise SoldOut(f"{item} is sold out")
        return Booking(**response.raise_for_status().json())

    async def use(call) -> dict[str, str]:
        tool = {"search": search, "book": book}[call.function.name]
        result = await tool(**json.loads(call.function.arguments))
        return {"role": "tool", "tool_call_id": call.id, "content": str(result)}

    async def follow(plan: int) -> str:
        messages = [
            {"role": "system", "content": "\n".join(["Lessons so far:", *await recall(plan)])},
            {"role": "user", "content": task},
        ]
        for turn in range(MOST_TURNS):
            reply = await ask(plan, turn, messages)
            if not reply.tool_calls:
                return reply.content or ""
            if any(call.function.name == "book" for call in reply.tool_calls):
                await asyncio.to_thread(memory.wait, "approve", why=f"Spend money on: {task}?")
            # Every tool gets to its end, so that a failing one leaves no other unknown.
            results = await asyncio.gather(*map(use, reply.tool_calls), return_exceptions=True)
            if failures := [each for each in results if isinstance(each, BaseException)]:
                raise failures[0]
            messages = [*messages, reply, *results]
        raise RuntimeError(f"the model did not finish in {MOST_TURNS} turns")

    for plan in range(MOST_PLANS):
        try:
            return await follow(plan)
        except SoldOut as dead_end:  # back to the start, with what has been learnt
            await asyncio.to_thread(memory.remember, f"{task}: {dead_end}", kind="lesson")
    raise RuntimeError(f"{MOST_PLANS} plans have failed")


async def main(url: str, task: str) -> None:
    # The SDK's own retries would hide a timeout from the step.
    model = AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)
    # A session for each task, so that starting and resuming are the same code.
    with Memory(session=task) as memory:
        async with model, httpx.AsyncClient(base_url=url) as shop:
            print(await work(task, memory, model, shop))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url")
    parser.add_argument("task")
    options = parser.parse_args()
    try:
        asyncio.run(main(options.url, options.task))
    except AgentmemError as stop:
        print(stop, file=sys.stderr)
        sys.exit(stop.exit_code)
