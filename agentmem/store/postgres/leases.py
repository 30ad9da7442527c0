"""Leases that other machines can see: beside the locked file, a heartbeat in the step's row.

Unlike a lock on the server, a heartbeat survives a restart or a short cut, and stops when packets
vanish behind a proxy. Only the server's clock is read. A token is `file:identity:timeout`.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from agentmem.exceptions import AgentmemError, BadInput
from agentmem.store.folder import Folder
from agentmem.store.leases import ALIVE, DEAD, SILENT, Lease, Leases
from agentmem.store.postgres.address import Address
from agentmem.store.postgres.connection import Connection, statement
from agentmem.values.times import parse_duration

if TYPE_CHECKING:
    from agentmem.store.postgres.store import PostgresStore

TIMEOUT = 30
BEATS_A_TIMEOUT = 6
# Nobody could be heard while the server was down, so its start counts for those heard shortly
# before. NULL says that the step's processes were seen to end.
_IS_HEARD = """SELECT lease, extract(epoch FROM now() - CASE
        WHEN pg_postmaster_start_time() BETWEEN heard AND heard + interval '10 minutes'
        THEN pg_postmaster_start_time() ELSE heard END) < split_part(lease, ':', 3)::float8
    FROM steps WHERE lease = ANY(string_to_array(?, ' '))"""
_BEAT = """UPDATE {0}.steps SET heard = clock_timestamp() WHERE (session, number) IN (
    SELECT session, number FROM {0}.steps WHERE lease = ANY(string_to_array(?, ' '))
    AND heard IS NOT NULL FOR UPDATE SKIP LOCKED)"""
# Costs next to nothing until the runner lets go. A step that is over has no lease file by then.
_STAND_BY = """trap '' HUP INT QUIT; read _; [ -e "$1" ] || exit; shift; "$@" &"""


class SharedLeases(Leases):
    def __init__(self, store: PostgresStore) -> None:
        super().__init__(store.folder)
        self._store = store
        self._heart: Heart | None = None

    def take(self) -> Lease:
        if not self._heart or self._heart.process != os.getpid():  # threads do not cross a fork
            self._heart = Heart(self._store.address, lease_timeout())
        local = super().take()
        token = f"{local.token}:{_identity(local.descriptors[0])}:{self._heart.timeout:g}"
        self._heart.add(token)
        return SharedLease(token, local.descriptors, self.path(token), self._store)

    def release(self, lease: Lease) -> None:
        assert self._heart and isinstance(lease, SharedLease)
        self._heart.tokens.discard(lease.token)
        super().release(lease)
        lease.hand_over()

    def state(self, token: str) -> str:
        return self.states([token])[token]

    def states(self, tokens: list[str]) -> dict[str, str]:
        found = dict.fromkeys(tokens, SILENT)
        elsewhere = []
        for token in tokens:
            if self._is_here(token):
                found[token] = super().state(token)
            else:
                elsewhere.append(token)
        if elsewhere:
            for token, is_heard in self._store.all(_IS_HEARD, (" ".join(elsewhere),)):
                found[token] = DEAD if is_heard is None else ALIVE if is_heard else SILENT
        return found

    def _is_here(self, token: str) -> bool:
        try:
            return ":" not in token or f":{_identity(self.path(token))}:" in token
        except OSError:
            return False


class SharedLease(Lease):
    """A command may outlive its runner, so a keeper stands by to go on with the heartbeat."""

    def __init__(self, token: str, descriptors: list[int], path: str, store: PostgresStore) -> None:
        super().__init__(token, descriptors)
        self._path, self._store = path, store
        self._keeper: tuple[int, int] | None = None  # its process, and the pipe that it waits on

    def bequeath(self) -> list[int]:
        address = self._store.address
        keep = [sys.executable, "-Pm", __name__, self._store.folder.path, self.token]
        waits, holds = os.pipe()
        streams: list[tuple[object, ...]] = [(os.POSIX_SPAWN_DUP2, waits, 0)]
        streams += [(os.POSIX_SPAWN_OPEN, each, os.devnull, os.O_WRONLY, 0) for each in (1, 2)]
        try:
            process = os.posix_spawn(
                "/bin/sh",
                ["sh", "-c", _STAND_BY, "agentmem-keeper", self._path, *keep],
                {**os.environ, "AGENTMEM_URL": address.url, "AGENTMEM_PROJECT": address.project},
                file_actions=streams,
            )
            self._keeper = (process, holds)
        except OSError:  # starting the command will fail too, and say why
            os.close(holds)
        os.close(waits)
        return self.descriptors

    def hand_over(self) -> None:
        if self._keeper:
            process, holds = self._keeper
            with suppress(BrokenPipeError):
                os.write(holds, b"\n")  # a forked copy of the pipe would hide its closing
            os.close(holds)
            with suppress(ChildProcessError):
                os.waitpid(process, 0)


class Heart:
    """Beats for some leases from a thread, over a connection that only long steps ever open."""

    def __init__(self, address: Address, timeout: float) -> None:
        self.process = os.getpid()
        self.timeout = timeout
        self.tokens: set[str] = set()
        self._address = address
        self._guard = threading.Lock()
        self._beating = False

    def add(self, token: str) -> None:
        with self._guard:
            self.tokens.add(token)
            if not self._beating:
                threading.Thread(target=self._beat, name="agentmem heart", daemon=True).start()
                self._beating = True

    def _beat(self) -> None:
        connection, sql = None, _BEAT.format(self._address.schema)
        while tokens := self._still_held():
            try:
                connection = connection or Connection(self._address)
                connection.rows(statement(sql, (tokens,)))
            except AgentmemError:
                connection = None  # the next beat tries again
        if connection:
            connection.close()

    def _still_held(self) -> str:
        time.sleep(self.timeout / BEATS_A_TIMEOUT)
        with self._guard:
            tokens = " ".join(self.tokens.copy())
            self._beating = bool(tokens)
        return tokens


def lease_timeout() -> float:
    name = "AGENTMEM_LEASE_TIMEOUT"
    if (timeout := parse_duration(os.environ.get(name) or TIMEOUT, name)) < 1:
        raise BadInput(f"{name} must be a second or more")
    return timeout


def _identity(file: int | str) -> str:
    """Tells the lease's own file from a copy, such as a CI cache makes, whose lock says nothing."""
    status = os.stat(file)
    return f"{status.st_ino:x}-{status.st_ctime_ns:x}"


def keep(folder: str, token: str) -> None:
    """Beat while a process holds the lease, then tell the other machines that none does."""
    address = Address(os.environ["AGENTMEM_URL"], os.environ["AGENTMEM_PROJECT"], folder)
    Heart(address, float(token.rpartition(":")[2])).add(token)
    leases = Leases(Folder(folder, lambda _: None))
    while leases.state(token) == ALIVE:
        time.sleep(0.1)
    if os.path.exists(leases.path(token)):  # without the file, nothing is proven
        ended = f"UPDATE {address.schema}.steps SET heard = NULL WHERE lease = ?"
        Connection(address).rows(statement(ended, (token,)))


if __name__ == "__main__":
    keep(*sys.argv[1:])
