"""Faults in what the rows hold, which the database's own check cannot see."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, NamedTuple

from agentmem.exceptions import BadInput
from agentmem.steps.model import PACKED
from agentmem.steps.payloads import BadPayload, Payloads, hashes_in
from agentmem.steps.table import Table
from agentmem.store.walk import walk
from agentmem.upkeep.merge_errors import ERROR_KINDS
from agentmem.upkeep.merge_layers import LAYER_KINDS
from agentmem.upkeep.records import SESSION, STEP

if TYPE_CHECKING:
    from collections.abc import Iterator

    from agentmem.store.base import Store
    from agentmem.upkeep.records import Kind
    from agentmem.values import Record


LINKS = ("parent", "enclosing")  # each must name an earlier step, or the tree has a cycle


class Fault(NamedTuple):
    table: str
    key: Record
    field: str | None = None  # a step's payload or link, where the rest of its row is sound


def faults(store: Store) -> Iterator[Fault]:
    """Call in a transaction, or a compaction beside us would look like loss."""
    payloads, table = Payloads(store), Table(store)
    bad = set(unreadable_payloads(store))
    managed = {session.id for session in table.all_sessions() if session.managed}
    for row in map(vars, table.stored_steps()):
        key = {"session": row["session"], "number": row["number"]}
        if not _is_valid(STEP, row):
            yield Fault("steps", key)
            continue
        yield from (
            Fault("steps", key, link) for link in LINKS if (row[link] or 0) >= row["number"]
        )
        for field in PACKED:
            if not (packed := row[field]):
                continue
            if digests := hashes_in(packed):
                sound = all(digest not in bad and payloads.holds(digest) for digest in digests)
            else:
                sound = field in ("output", "kept") or row["session"] in managed or _is_json(packed)
            if not sound:
                yield Fault("steps", key, field)
    for kind in (SESSION, *LAYER_KINDS.values(), *ERROR_KINDS.values()):
        for row in walk(store, kind.table, kind.order, kind.columns):
            if not _is_valid(kind, row):
                yield Fault(kind.table, {column: row[column] for column in kind.order})
    # Last, and though no step may use them: an equal value would be taken as already stored.
    yield from (Fault("payloads", {"hash": digest}) for digest in bad)


def unreadable_payloads(store: Store) -> Iterator[bytes]:
    payloads = Payloads(store)
    for digest in payloads.hashes():
        try:
            payloads.read(digest)
        except BadPayload:
            yield digest


def _is_valid(kind: Kind, row: Record) -> bool:
    try:
        return bool(kind.row(row))
    except BadInput:
        return False


def _is_json(raw: bytes) -> bool:
    try:
        json.loads(raw.decode())
    except (ValueError, RecursionError):
        return False
    return True
