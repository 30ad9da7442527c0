"""Leases that other machines can see: beside the locked file, a heartbeat in a step's or job's row.

Unlike a lock on the server, a heartbeat survives a restart or a short cut, and stops when packets
vanish behind a proxy. Only the server's clock is read. A token is `file:identity:timeout`.
"""

from __future__ import annotations

import glob
import os
import sys
import threading
import time
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from agentmem.exceptions import AgentmemError, BadInput
from agentmem.process.family import runner_prefix
from agentmem.process.spawning import Standby
from agentmem.store.base import ALIVE, DEAD, SILENT
from agentmem.store.folder import Folder
from agentmem.store.leases import Lease, Leases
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
    FROM (SELECT lease, heard FROM steps UNION ALL SELECT lease, heard FROM sessions) leases
    WHERE lease = ANY(string_to_array(?, ' '))"""
_BEAT = """UPDATE {schema}.{table} SET heard = clock_timestamp() WHERE ({key}) IN (
    SELECT {key} FROM {schema}.{table} WHERE lease = ANY(string_to_array(?, ' '))
    AND heard IS NOT NULL FOR NO KEY UPDATE SKIP LOCKED)"""
_KEYS = {"steps": "session, number", "sessions": "id"}
# A step that is over has no lease file, so a runner that ends well costs no start of Python.
_IF_ANY_IS_LEFT = 'for file in "$1"*; do [ -e "$file" ] && shift && exec "$@"; done'


class SharedLeases(Leases):
    def __init__(self, store: PostgresStore) -> None:
        super().__init__(store.folder)
        self._store = store
        self._heartbeat: Heartbeat | None = None

    def take(self) -> Lease:
        heartbeat = self._heartbeat
        if not heartbeat or heartbeat.process != os.getpid():  # threads do not cross a fork
            address, folder = self._store.address, self._store.folder.path
            heartbeat = self._heartbeat = Heartbeat(address, folder, lease_timeout())
        lease = super().take()
        lease.token = _shared_token(lease.token, lease.descriptor, heartbeat.timeout)
        lease.before_command = heartbeat.call_keeper
        heartbeat.add(lease.token)
        return lease

    def announce(self, lease: Lease) -> None:
        sql = "UPDATE sessions SET heard = clock_timestamp() WHERE lease = ?"
        self._store.execute(sql, (lease.token,))

    def release(self, lease: Lease) -> None:
        assert self._heartbeat
        self._heartbeat.tokens.discard(lease.token)
        super().release(lease)
        if lease.lingers:
            self._heartbeat.hand_to_keeper(lease.family.name)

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


class Heartbeat:
    """Beats for some leases from a thread, over a connection that only long steps ever open.

    A command may outlive its runner, so one *keeper* stands by to go on beating for all of them.
    """

    def __init__(self, address: Address, folder: str, timeout: float) -> None:
        self.process = os.getpid()
        self.timeout = timeout
        self.tokens: set[str] = set()
        self._address, self._folder = address, folder
        self._guard = threading.Lock()
        self._beating = False
        self._keeper: Standby | None = None

    def add(self, token: str) -> None:
        with self._guard:
            self.tokens.add(token)
            if not self._beating:
                threading.Thread(target=self._beat, name="agentmem heartbeat", daemon=True).start()
                self._beating = True

    def call_keeper(self) -> None:
        with self._guard:
            self._keeper = self._keeper or self._keeper_for(runner_prefix())

    def hand_to_keeper(self, name: str) -> None:
        if keeper := self._keeper_for(name):
            keeper.let_go()

    def _keeper_for(self, prefix: str) -> Standby | None:
        """For the leases whose names begin so."""
        address, start = self._address, f"{self._folder}/local/lease-{prefix}"
        keep = [sys.executable, "-Pm", __name__, self._folder, start, f"{self.timeout:g}"]
        store = {"AGENTMEM_URL": address.url, "AGENTMEM_PROJECT": address.project}
        try:
            words = ["/bin/sh", "-c", _IF_ANY_IS_LEFT, "agentmem-keeper", start, *keep]
            return Standby(lambda _: words, {**os.environ, **store})
        except OSError:  # starting the command will fail too, and say why
            return None

    def _beat(self) -> None:
        connection = None
        while tokens := self._still_held():
            try:
                connection = connection or Connection(self._address)
                for table, key in _KEYS.items():
                    sql = _BEAT.format(schema=self._address.schema, table=table, key=key)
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
            if self._keeper and not tokens:
                self._keeper.dismiss()
                self._keeper = None
        return tokens


def lease_timeout() -> float:
    name = "AGENTMEM_LEASE_TIMEOUT"
    if (timeout := parse_duration(os.environ.get(name) or TIMEOUT, name)) < 1:
        raise BadInput(f"{name} must be a second or more")
    return timeout


def _shared_token(name: str, file: int | str, timeout: float) -> str:
    return f"{name}:{_identity(file)}:{timeout:g}"


def _identity(file: int | str) -> str:
    """Tells the lease's own file from a copy, such as a CI cache makes, whose lock says nothing."""
    status = os.stat(file)
    return f"{status.st_ino:x}-{status.st_ctime_ns:x}"


def keep(folder: str, start: str, timeout: str) -> None:
    """Beat for each lease file that begins with `start`, and tell the server when it is dead."""
    address = Address(os.environ["AGENTMEM_URL"], os.environ["AGENTMEM_PROJECT"], folder)
    heartbeat = Heartbeat(address, folder, float(timeout))
    leases = Leases(Folder(folder, lambda _: None))
    for path in glob.glob(glob.escape(start) + "*"):
        with suppress(FileNotFoundError):
            heartbeat.add(_shared_token(path.rpartition("/lease-")[2], path, heartbeat.timeout))
    pause = 0.05
    while heartbeat.tokens:
        for token in [each for each in heartbeat.tokens.copy() if leases.state(each) != ALIVE]:
            heartbeat.tokens.remove(token)
            with suppress(AgentmemError), closing(Connection(address)) as connection:
                for table in _KEYS:
                    ended = f"UPDATE {address.schema}.{table} SET heard = NULL WHERE lease = ?"
                    connection.rows(statement(ended, (token,)))
        if heartbeat.tokens:
            time.sleep(pause := min(pause * 1.1, 2))


if __name__ == "__main__":
    keep(*sys.argv[1:])
