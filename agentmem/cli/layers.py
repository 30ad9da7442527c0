"""The commands for notes and state."""

from __future__ import annotations

from agentmem.cli import output
from agentmem.cli.reading import json_option, read_bytes, text_or_stdin
from agentmem.exceptions import BadInput, NotFound
from agentmem.values import ABSENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated

    from agentmem.cli.call import Call
    from agentmem.results import NoteResult


def note(
    call: Call,
    text: Annotated[str, "The note, or - for stdin."],
    *,
    key: Annotated[str | None, "Replaces the note with this key.", "KEY"] = None,
    pin: Annotated[bool, "Keep it in the prompt, however old."] = False,
    unpin: Annotated[bool, "Take its pin away."] = False,
) -> None:
    """Keep a preference or convention in every prompt.

    The prompt holds 4,000 characters. Past that, the oldest notes leave it but are kept.

    Example:
      agentmem note "Use pnpm, never npm" --key package-manager --pin
    """
    saved = call.memory.note(text_or_stdin(text, "the note"), key=key, pin=pin, unpin=unpin)
    call.confirm(saved, f"note {saved['id']}")


def notes(call: Call) -> None:
    """List all notes, also those that have left the prompt.

    Example:
      agentmem notes
    """
    found = call.memory.notes()
    rows = ((each["id"], _standing(each), each["key"], each["text"]) for each in found)
    call.answer(found, lambda: output.table(("id", "where", "key", "text"), rows))


def set_(
    call: Call,
    key: Annotated[str, "The key."],
    value: Annotated[str | None, "Text, which is kept exactly."] = None,
    *,
    data: Annotated[str | None, "A JSON value instead: inline, @file or -.", "JSON"] = None,
    stdin: Annotated[bool, "Read the text from stdin."] = False,
    increment: Annotated[bool, "Add VALUE, or 1, atomically, and print the sum."] = False,
) -> None:
    """Set a key of the project's state.

    Examples:
      agentmem set phase testing
      agentmem set limits --data '{"workers": 8}'
      agentmem set attempts --increment
    """
    if [value is not None, data is not None, stdin].count(True) > 1:
        raise BadInput("give only one of VALUE, --data and --stdin")
    if stdin:
        value = read_bytes("-", "the value").decode(errors="surrogateescape")
    given = json_option(data, "--data") if value is None else value
    result = call.memory.set(key, given, increment=increment)
    call.answer(result, lambda: str(result["value"]) if increment else None)


def get(call: Call, key: Annotated[str | None, "The key; without it, all."] = None) -> None:
    """Print a key's value, exactly as it was set.

    Example:
      phase=$(agentmem get phase --default start)
    """
    value = call.memory.get(key, ABSENT)
    if value is ABSENT:
        raise NotFound(f"there is no key {key!r}")
    if key is not None:
        call.answer(value, lambda: call.print_value(value))
        return
    rows = ((name, output.as_json(each)) for name, each in value.items())
    call.answer(value, lambda: output.table(("key", "value"), rows))


def unset(call: Call, key: Annotated[str, "The key."]) -> None:
    """Remove a key.

    Example:
      agentmem unset phase
    """
    call.answer(call.memory.unset(key), lambda: None)


def _standing(note: NoteResult) -> str:
    return "pinned" if note["pinned"] else "prompt" if note["in_prompt"] else "older"
