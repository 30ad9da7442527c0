"""Takes logs and secrets out of the copy that goes into a cache without a key.

Whoever can open a pull request can read the cache. A result that holds a secret is dropped whole,
since replaying it with a mask in it would hand a wrong value to the next step.
"""

from __future__ import annotations

import json
import mmap
import os
import re
import tarfile
from functools import partial
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING

from agentmem.errors.table import PRIVATE, ErrorTable
from agentmem.exceptions import NeedsDecision
from agentmem.memory import memory_of
from agentmem.redaction import environment_secrets, redact, redact_evident, redact_value
from agentmem.steps.job_files import MASKS
from agentmem.steps.lineage import without_result
from agentmem.steps.logs.table import LogTable
from agentmem.steps.model import CURRENT, DONE, PACKED
from agentmem.steps.table import ALL
from agentmem.store.base import EVERYTHING
from agentmem.upkeep.sweeping import sweep_payloads
from agentmem.values.json import dump_json
from agentmem.values.text import without_colours

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from pathlib import Path

    from agentmem.project import Project
    from agentmem.steps.model import Step
    from agentmem.steps.payloads import Payloads
    from agentmem.values import Record

_PIECE = 2**20
_SETTINGS_SIZE = 2**16
_CODE = (".js", ".mjs", ".cjs", ".ts", ".map", ".py", ".rb", ".php", ".go", ".java", ".html", ".md")
_OVERLAP = 2**14  # so that a secret which two pieces share is seen whole
_TELLING_LENGTH = 8  # a shorter value turns up in any database by chance
_NEEDS_KEY = "only a cache with a key keeps that"


def scrub(copy: Project) -> None:
    ledger = copy.ledger
    managed = {session.id for session in ledger.table.all_sessions() if session.managed}
    with copy.store.write(EVERYTHING):
        for step in ledger.table.stored_steps():
            if redact(step.name) != step.name:
                raise _cannot_save("a step's name")
            if step.session in managed:  # such a history is of use only whole
                if _history_holds_secret(step, ledger.payloads):
                    raise _cannot_save("a history that another program keeps")
            elif changes := _without_secrets(step, ledger.payloads):
                _tell(copy, step, changes)
                ledger.update(step, changes)
        LogTable(copy.store).delete_all()
        _scrub_errors(ErrorTable(copy.store))
    memory = memory_of(copy)
    for key, value in memory.get().items():
        if redact_value({key: value}) != {key: value}:
            memory.unset(key)
            copy.notify(f"the state key {redact(key)} holds a secret: {_NEEDS_KEY}")
    sweep_payloads(copy.store)


def refuse_if_secret_remains(database: Path) -> None:
    """The last guard, for a value that was stored before anything said that it was secret."""
    with database.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as raw:
        for secret in environment_secrets():
            if len(secret) >= _TELLING_LENGTH and raw.find(os.fsencode(secret)) >= 0:
                raise _cannot_save("a name, an error or a note")


def _scrub_errors(table: ErrorTable) -> None:
    """The excerpt of a captured error is a piece of a log, so only its title goes on."""
    for error in table.search(ALL):
        title = redact(error.title)
        if error.listing == PRIVATE:
            table.update(error, title=title, excerpt=title, cause=title, terms="", attempts=None)
        else:
            table.update(
                error, title=title, excerpt=redact(error.excerpt), cause=redact(error.cause)
            )
    table.clear_index()


def _without_secrets(step: Step, payloads: Payloads) -> Record:
    """The columns of a whole step that have to change."""
    changes: Record = {}
    data = payloads.value(step.data)
    if (
        redact_value(data) != data
        or _effects_hold_secret(payloads.value(step.effects) or {})
        or _holds_secret(payloads.pieces(step.output))
    ):
        changes |= without_result(step)
    if step.kept and _archive_holds_secret(payloads.pieces(step.kept)):
        changes["kept"] = None
    if (masked := redact_value(given := payloads.value(step.input))) != given:
        changes["input"] = dump_json(masked, "the input")
        changes["outcome"] = without_result(step)["outcome"]  # as it was with the true input
    # These were masked when they were written, but the job may have learnt of more secrets since.
    for column in ("why", "error", "masked"):
        if (text := changes.get(column, getattr(step, column))) and redact(text) != text:
            changes[column] = None if column == "masked" else redact(text)
    if (command := step.called.get("command")) and redact(command) != command:
        changes["call"] = json.dumps(step.called | {"command": redact(command)})
    return changes


def _archive_holds_secret(archive: Iterable[bytes]) -> bool:
    with TemporaryFile() as file:
        file.writelines(archive)
        file.seek(0)
        with tarfile.open(fileobj=file) as kept:
            files = ((member, kept.extractfile(member)) for member in kept if member.isfile())
            return any(content and _file_holds_secret(member, content) for member, content in files)


def _file_holds_secret(member: tarfile.TarInfo, content: IO[bytes]) -> bool:
    """Every program has lines such as `password: x`, so names count only in other small texts."""
    start = content.read(_PIECE)
    is_program = b"\0" in start or start.startswith(b"#!") or member.name.endswith(_CODE)
    pieces = chain([start], iter(partial(content.read, _PIECE), b""))
    may_be_settings = not is_program and member.size <= _SETTINGS_SIZE
    return _holds_secret(pieces, redact if may_be_settings else redact_evident)


def _effects_hold_secret(effects: dict[str, str]) -> bool:
    """A job's files take `NAME<<END` and the value on the next line as well as `NAME=value`."""
    lines = re.sub(r"(?m)^([\w.-]++)<<.*\n", r"\1=", "\n".join(effects.values()))
    return MASKS in effects or redact(lines) != lines


def _history_holds_secret(step: Step, payloads: Payloads) -> bool:
    """LangGraph stores MessagePack, where a text follows its length, which may read as a letter."""
    pieces = (piece for field in PACKED for piece in payloads.pieces(getattr(step, field)))
    return _holds_secret(re.sub(rb"(?s)\xd9.|\xda..|[\xa0-\xbf]", b" ", each) for each in pieces)


def _holds_secret(pieces: Iterable[bytes], mask: Callable[[str], str] = redact) -> bool:
    text = ""
    for piece in pieces:
        text = text[-_OVERLAP:] + os.fsdecode(piece)
        plain = without_colours(text)
        if mask(plain) != plain:
            return True
    return False


def _tell(copy: Project, step: Step, changes: Record) -> None:
    if step.standing != CURRENT or step.status != DONE:
        return
    if "cut" in changes:
        copy.notify(f"{step.name} stays done, but its result holds a secret: {_NEEDS_KEY}")
    if "kept" in changes:
        copy.notify(f"the output files of {step.name} hold a secret: {_NEEDS_KEY}")


def _cannot_save(place: str) -> NeedsDecision:
    return NeedsDecision(
        f"nothing is saved, since {place} holds a secret that cannot be taken out",
        "the next attempt will count this one as lost",
        "with a key, the cache is encrypted and keeps everything",
    )
