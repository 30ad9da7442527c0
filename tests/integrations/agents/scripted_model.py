"""Runs one client against a scripted model on loopback, in a network namespace of its own.

    python scripted_model.py PLAN.json

The plan has the client's `command`, the model's `turns`, and the file for the `requests` that the
client sends. A turn is {"shell": COMMAND}, {"tool": NAME, "input": {...}} or {"say": TEXT}.
The client is killed when a file named `crash` appears in its TMPDIR, which a sandbox can write to.
"""

import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

PORT = 8123
SUMMARY = "Summary: some work was under way."
SIOCSIFFLAGS, IFF_UP = 0x8914, 0x1


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "count_tokens" in self.path:
            return self.send("application/json", '{"input_tokens": 10}')
        if not request.get("tools") or asks_for_summary(request):
            turn = {"say": SUMMARY}
        else:
            self.server.requests.append(request)
            turn = self.server.turns.pop(0) if self.server.turns else {"say": "Done."}
        events = anthropic_events(turn) if "/messages" in self.path else openai_events(turn)
        stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        return self.send("text/event-stream", stream)

    def send(self, content_type, body):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def asks_for_summary(request):
    last = json.dumps((request.get("messages") or request["input"])[-1])
    return "create a detailed summary" in last or "CHECKPOINT COMPACTION" in last


def new_id(prefix):
    return f"{prefix}_{os.urandom(8).hex()}"


def anthropic_events(turn):
    if "shell" in turn:
        turn = {"tool": "Bash", "input": {"command": turn["shell"]}}
    if "say" in turn:
        block, stop = {"type": "text", "text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": turn["say"]}
    else:
        block = {"type": "tool_use", "id": new_id("toolu"), "name": turn["tool"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(turn["input"])}
        stop = "tool_use"
    usage = {"input_tokens": 10, "output_tokens": 10}
    message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": "scripted"}
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def openai_events(turn):
    if "shell" in turn:
        turn = turn | {"tool": "exec_command", "input": {"cmd": turn["shell"], "login": False}}
    if "say" in turn:
        content = [{"type": "output_text", "text": turn["say"]}]
        item = {"type": "message", "role": "assistant", "id": new_id("msg"), "content": content}
    else:
        item = {"type": "function_call", "call_id": new_id("call"), "name": turn["tool"]}
        item |= {"arguments": json.dumps(turn["input"]), "namespace": turn.get("namespace")}
    tokens = turn.get("tokens", 10)  # a large count makes Codex compact
    usage = {"input_tokens": tokens, "output_tokens": 0, "total_tokens": tokens}
    response = {"id": new_id("resp")}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response | {"usage": usage}},
    ]


def kill_with_children(client):
    for process in [psutil.Process(client.pid), *psutil.Process(client.pid).children(True)]:
        try:
            process.send_signal(signal.SIGKILL)
        except psutil.NoSuchProcess:
            pass


def main(plan_file):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", IFF_UP))
    plan = json.loads(plan_file.read_text())
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Model)
    server.turns, server.requests = plan["turns"], []
    crash = Path(os.environ["TMPDIR"], "crash")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    client = subprocess.Popen(plan["command"], stdin=subprocess.DEVNULL)
    deadline = time.monotonic() + 240
    while client.poll() is None:
        if crash.exists() or time.monotonic() > deadline:
            kill_with_children(client)
            client.wait()
        time.sleep(0.05)
    Path(plan["requests"]).write_text(json.dumps(server.requests))
    crashed = crash.exists()
    crash.unlink(missing_ok=True)
    return 0 if crashed else client.returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
