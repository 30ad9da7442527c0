"""A scripted model behind OpenAI's chat API, on loopback, so that examples need no key.

It also plays the shop whose tools the agent calls, and writes down all that it is asked.
"""

import json
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

Message = dict
Script = Callable[[list[Message]], Message]


def says(text: str) -> Message:
    return {"role": "assistant", "content": text}


def calls(*tools: tuple[str, dict]) -> Message:
    return {
        "role": "assistant",
        "content": None,
        "tool_calls": [
            {
                "id": f"call_{number}_{name}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for number, (name, arguments) in enumerate(tools)
        ],
    }


def plan_a_trip(messages: list[Message]) -> Message:
    """Look for a flight and a hotel, book the hotel that is offered, and sum up."""
    prompt = "\n".join(each["content"] for each in messages if each["role"] in ("system", "user"))
    results = [each["content"] for each in messages if each["role"] == "tool"]
    hotel = "Baixa" if "Alfama is sold out" in prompt else "Alfama"
    if not results:
        return calls(("search", {"what": "flights"}), ("search", {"what": "hotels"}))
    if len(results) == 2:
        return calls(("book", {"item": hotel}))
    if len(results) == 3:
        return calls(("book", {"item": "TP1351"}), ("book", {"item": "airport taxi"}))
    return says(f"Booked the hotel {hotel}, flight TP1351 and a taxi.")


class ModelServer(ThreadingHTTPServer):
    """Like a payment API, it answers a repeated `Idempotency-Key` without doing the work again."""

    def __init__(self, script: Script = plan_a_trip) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = script
        self.paid_calls: list[list[Message]] = []
        self.bookings: list[str] = []
        self.on_request: Callable[[], None] = lambda: None  # after the work, before the answer
        self._answers: dict[str, tuple[int, dict]] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> "ModelServer":
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """A client that is killed in mid-request is no fault of the server."""

    def answer(self, path: str, key: str | None, request: dict) -> tuple[int, dict]:
        with self._lock:
            if key is None:
                return self._do(path, request)
            if key not in self._answers:
                self._answers[key] = self._do(path, request)
            return self._answers[key]

    def _do(self, path: str, request: dict) -> tuple[int, dict]:
        if path == "/search":
            offers = {"flights": ["TP1351"], "hotels": ["Alfama", "Baixa"]}
            return 200, {"offers": offers[request["what"]]}
        if path == "/book":
            if request["item"] == "Alfama":
                return 409, {"error": "sold out"}
            self.bookings.append(request["item"])
            return 200, {"item": request["item"], "number": len(self.bookings)}
        self.paid_calls.append(request["messages"])
        message = self.script(request["messages"])
        ending = "tool_calls" if "tool_calls" in message else "stop"
        return 200, {
            "id": f"chat_{len(self.paid_calls)}",
            "object": "chat.completion",
            "created": 1,
            "model": request["model"],
            "choices": [{"index": 0, "finish_reason": ending, "message": message}],
            "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
        }


class _Handler(BaseHTTPRequestHandler):
    server: ModelServer

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = self.server.answer(self.path, self.headers["Idempotency-Key"], request)
        self.server.on_request()
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    with ModelServer() as server:
        print(server.url, flush=True)
        threading.Event().wait()
