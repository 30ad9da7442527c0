"""Clears away the payloads and lease files that no step refers to."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from agentmem.steps.payloads import Payloads
from agentmem.steps.table import Table
from agentmem.store.base import ALIVE, EVERYTHING
from agentmem.store.maintenance import let_others_write

if TYPE_CHECKING:
    from agentmem.store.base import Store

_BATCH = 500


def sweep_payloads(store: Store) -> None:
    suspects: list[bytes] = []
    for digest in Payloads(store).hashes(only_unused=True):
        suspects.append(digest)
        if len(suspects) >= _BATCH:
            _delete_unused(store, suspects)
    while suspects:
        _delete_unused(store, suspects)


def sweep_leases(store: Store) -> None:
    if not (files := list(Path(store.folder / "local").glob("lease-*"))):
        return
    with store.write(EVERYTHING):  # a lease is taken inside the write that records it
        in_use = {store.leases.path(token) for token in Table(store).leases_in_use()}
        for file in files:
            token = file.name.removeprefix("lease-")
            if str(file) not in in_use and store.leases.state(token) != ALIVE:
                store.leases.discard(token)


def _delete_unused(store: Store, suspects: list[bytes]) -> None:
    """One batch. The base of each deleted delta becomes a suspect in its turn."""
    payloads = Payloads(store)
    with store.write(EVERYTHING):  # or a writer could be about to use what we delete
        for _ in range(_BATCH):
            if suspects and (base := payloads.delete_if_unused(suspects.pop())):
                suspects.append(base)
    let_others_write()
