"""Clears away old logs. They are not archived."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING

from agentmem.steps.logs import reading
from agentmem.steps.logs.table import LogTable, key_of
from agentmem.steps.table import Table
from agentmem.store.maintenance import let_others_write

if TYPE_CHECKING:
    from agentmem.steps.logs.table import Key
    from agentmem.store.base import Store

_BATCH = 500


def sweep_logs(store: Store, cutoff: float) -> None:
    """Delete the logs of attempts begun by `cutoff`, but for steps that are still to be done."""

    @lru_cache(1)
    def not_done(session: int) -> set[Key]:
        return set(map(key_of, Table(store).not_done(session)))

    def is_outdated(key: Key) -> bool:
        return key[2] <= cutoff and key not in not_done(key[0])

    table = LogTable(store)
    outdated = filter(is_outdated, table.keys())
    while batch := list(islice(outdated, _BATCH)):
        with store.write("logs"):
            table.delete(batch)
        if len(batch) == _BATCH:
            let_others_write()
    for key, paths in sorted(reading.files_by_key(store).items()):
        for path in paths if is_outdated(key) else ():
            with suppress(FileNotFoundError):
                os.unlink(path)
