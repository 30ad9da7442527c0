"""Requests as JSON objects, answered by the `Memory` methods of the same names."""

from __future__ import annotations

from agentmem.exceptions import AgentmemError, BadInput, Busy, NotFound, StoreError
from agentmem.values import ABSENT
from agentmem.ways import Way

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence, Set

    from agentmem.layers.files import Files
    from agentmem.memory import Memory
    from agentmem.results import Answer, Refusal
    from agentmem.steps.ledger import Ledger
    from agentmem.values import Json

# The JSON types that a field admits. A list holds text, unless any JSON will do.
TEXT, COUNT, FLAG, TEXTS = {str}, {int}, {bool}, {str, list}
STEP, WHEN, NULL = {str, int}, {str, int, float}, {type(None)}
ANY = {str, int, float, bool, list, dict, type(None)}
OPTIONAL = TEXT | NULL  # text, or null for "not given"


class Request:
    """What a command takes. A test holds these to the signatures of `Memory`."""

    def __init__(self, *required: str, **fields: Set[type]) -> None:
        self.required, self.fields = required, fields


_STEP_WRITES = {
    "checkpoint": Request(
        "name", name=TEXT, status=TEXT, data=ANY, input=ANY, why=OPTIONAL,
        parent=STEP | NULL, stdout=OPTIONAL, input_file=TEXTS,
    ),
    "begin": Request("name", name=TEXT, input=ANY, why=OPTIONAL, idempotent=FLAG, again=FLAG),
    "settle": Request(
        name=STEP | TEXTS, prefix=OPTIONAL, done=FLAG, failed=FLAG, stdout=OPTIONAL, data=ANY
    ),
    "rewind": Request("name", name=STEP, force=FLAG, dry_run=FLAG),
}  # fmt: skip
_STEP_READS = {
    "done": Request("name", name=TEXT, input_file=TEXTS),
    "pending": Request("lines", lines={list}, prefix=TEXT, input_file=TEXTS),
    "show": Request(name=STEP | NULL, prefix=OPTIONAL, masked=FLAG),
    "logs": Request("name", name=STEP, stdout=FLAG, stderr=FLAG, last=FLAG),
    "tree": Request(),
    "sessions": Request(limit=COUNT, problems=FLAG),
}
_OTHER_WRITES = {
    "finish": Request(summary=OPTIONAL, force=FLAG),
    "note": Request("text", text=TEXT, key=OPTIONAL, pin=FLAG, unpin=FLAG),
    "set": Request("key", key=TEXT, value=ANY, increment=FLAG),
    "unset": Request("key", key=TEXT),
    "log-error": Request("message", message=TEXT, step=OPTIONAL, fix=OPTIONAL),
    "fix": Request("name", "text", name=TEXT, text=TEXT),
    "remember": Request(
        text=OPTIONAL, file=OPTIONAL, key=OPTIONAL, kind=OPTIONAL, source=OPTIONAL, tag=TEXTS,
        at=WHEN | NULL, expires=WHEN | NULL,
    ),
}  # fmt: skip
_OTHER_READS = {
    "resume": Request(masked=FLAG),
    "notes": Request(),
    "get": Request(key=OPTIONAL, default=ANY, masked=FLAG),
    "errors": Request(
        query=OPTIONAL,
        step=OPTIONAL,
        session=OPTIONAL,
        fixed=FLAG | NULL,
        match=OPTIONAL,
        limit=COUNT,
    ),
}
# These cannot share a transaction, or may take too long to hold the write lock meanwhile.
_ALONE = {
    "init": Request(),
    "wait": Request(
        "name", name=TEXT, why=OPTIONAL, timeout=WHEN | NULL, input=ANY, after=TEXTS, again=FLAG
    ),
    "forget": Request("name", name=STEP),
    "compact": Request(older_than=WHEN, keep=COUNT, dry_run=FLAG, purge=FLAG),
    "doctor": Request(repair=FLAG, accept_loss=FLAG),
    "sql": Request("query", query=TEXT),
    "recall": Request(
        "query", query=TEXT, limit=COUNT, kind=OPTIONAL, tag=TEXTS, source=OPTIONAL,
        since=WHEN | NULL, until=WHEN | NULL,
    ),
    "context": Request(task=OPTIONAL, budget=COUNT, semantic=FLAG),
}  # fmt: skip
_WRITES = _STEP_WRITES | _OTHER_WRITES
_STEP_COMMANDS = _STEP_WRITES | _STEP_READS
REQUESTS = _WRITES | _STEP_READS | _OTHER_READS | _ALONE


def answer_all(
    memory: Memory, requests: Sequence[Json], ledger: Ledger, files: Files
) -> list[Answer]:
    commands = [_command(request) for request in requests]
    if not any(command in _WRITES for command in commands) or len(requests) == 1:
        return [_answer(memory, request) for request in requests]
    if any(command in _ALONE for command in commands):
        answers, start = [], 0
        for at in [at for at, command in enumerate(commands) if command in _ALONE]:
            answers += answer_all(memory, requests[start:at], ledger, files)
            answers.append(_answer(memory, requests[at]))
            start = at + 1
        return answers + answer_all(memory, requests[start:], ledger, files)

    def together() -> list[Answer]:
        with ledger.write():
            return [_answer(memory, request) for request in requests]

    if not all(command in _STEP_COMMANDS for command in commands):
        files.read(*files.synced)  # edits are committed on their own, whatever becomes of these
    return files.write(together)


def refusal(error: AgentmemError) -> Refusal:
    return {
        "ok": False,
        "error": error.worded(Way.as_command),
        "exit_code": error.exit_code,
        "ways": [way.as_json() for way in error.ways],
    }


def _command(request: Json) -> str:
    command = request.get("command") if isinstance(request, dict) else None
    return command.replace("_", "-") if isinstance(command, str) else ""


def _answer(memory: Memory, request: Json) -> Answer:
    try:
        return {"ok": True, "result": _perform(memory, request)}
    except (StoreError, Busy):
        raise  # the commit that they all share is lost
    except AgentmemError as error:
        return refusal(error)


def _perform(memory: Memory, request: Json) -> Json:
    if isinstance(request, AgentmemError):  # a line that could not be read
        raise request
    command = _command(request)
    if command not in REQUESTS:
        known = ", ".join(sorted(REQUESTS))
        raise BadInput(f'a request is an object whose "command" is one of: {known}')
    fields, arguments = REQUESTS[command].fields, {}
    for name, value in request.items():
        name = name.replace("-", "_")
        if name in fields:
            if type(value) not in fields[name] or (
                fields[name] is not ANY and not _only_text(value)
            ):
                raise BadInput(f'"{name}" cannot be {_describe(value)} in {command}')
            arguments[name] = value
        elif name == "session":
            memory = memory.in_session(value)
        elif name != "command":
            raise BadInput(f'{command} takes no "{name}", but: {", ".join(fields)}')
    for name in REQUESTS[command].required:
        if name not in arguments:
            raise BadInput(f'{command} needs "{name}"')
    if command == "get":
        arguments.setdefault("default", ABSENT)
    result = getattr(memory, command.replace("-", "_"))(**arguments)
    if result is ABSENT:
        raise NotFound(f"there is no key {arguments['key']!r}")
    return result if arguments.get("prefix") is None else list(result)


def _only_text(value: Json) -> bool:
    return not isinstance(value, list) or all(isinstance(item, str) for item in value)


def _describe(value: Json) -> str:
    names = {str: "text", bool: "true or false", list: "this list", dict: "an object"}
    return "null" if value is None else names.get(type(value), "this number")
