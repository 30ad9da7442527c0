"""One connection to the server, which sends several statements in one round trip.

It drives libpq's pipeline itself: psycopg's cursors cost more than the server's work on our small
statements, and would wait for ever on a server that has gone quiet.
"""

from __future__ import annotations

import os
import re
import time
from decimal import Decimal
from functools import lru_cache
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

import psycopg
from psycopg.adapt import Transformer
from psycopg.errors import ConnectionTimeout
from psycopg.pq import DiagnosticField, ExecStatus, Format

from agentmem.exceptions import AgentmemError, BadInput, Busy, StoreError, Unreachable
from agentmem.process.system import wait_for
from agentmem.store.writer_lock import busy_timeout

if TYPE_CHECKING:
    from collections.abc import Sequence

    from psycopg.pq.abc import PGresult

    from agentmem.store.base import Row
    from agentmem.store.postgres.address import Address

_BYTEA, _INT8, _INT4, _FLOAT8, _NUMERIC, _VOID, _INFERRED = 17, 20, 23, 701, 1700, 2278, 0
_PREPARED_AT_MOST = 200
_PREPARED_VALUES = 48  # a statement with more is a list of some length that will hardly recur
_QUIET_SECONDS = 5
_TRUSTED_IDLE_SECONDS = 10  # after longer, a firewall may have dropped us without a word
# With these the server finds out by itself that a client has vanished, and frees its locks.
_GREETING = """SELECT pg_backend_pid(), set_config('tcp_keepalives_idle', '15', false),
    set_config('tcp_keepalives_interval', '5', false),
    set_config('tcp_keepalives_count', '3', false), set_config('tcp_user_timeout', '30s', false)"""
# A plan that was made while a table was small must not go on scanning it once it has grown.
# A role's statement_timeout could refuse a large result every time; lock_timeout ends our waits.
_OWN_SETTINGS = """, set_config('enable_seqscan', 'off', {0}), set_config('jit', 'off', {0}),
    set_config('statement_timeout', '0', {0}),
    CASE WHEN current_setting('synchronous_commit') = 'off'
        THEN set_config('synchronous_commit', 'on', {0}) END"""
_SETTINGS = "SELECT set_config('search_path', ?, {0}), set_config('lock_timeout', ?, {0})"
_PIPELINE_SYNC, _FATAL_ERROR = int(ExecStatus.PIPELINE_SYNC), int(ExecStatus.FATAL_ERROR)


class Statement(NamedTuple):
    sql: bytes
    types: tuple[int, ...]
    values: list[bytes | None]
    formats: list[Format] | None  # None where all values are text
    size: int


class Refused(StoreError):
    """The server would not run a statement, so nothing of its transaction was saved."""

    reason: str


class ReadOnly(Refused, Unreachable):
    """The server takes no writes. After a failover, a new connection finds one that does."""


class Cancelled(Busy, Refused):
    """A timeout or an administrator stopped the statement, which may get through next time."""


def statement(sql: str, values: Sequence[object] = ()) -> Statement:
    """Portable SQL and its values, as the server takes them."""
    if not values:
        return Statement(sql.encode(), (), [], None, 0)
    types, encoded = zip(*map(_encode, values), strict=True)
    formats = None
    if _BYTEA in types:
        formats = [Format.BINARY if kind == _BYTEA else Format.TEXT for kind in types]
    size = sum(map(len, filter(None, encoded)))
    return Statement(_translate(sql), types, list(encoded), formats, size)


class Connection:
    """Any failure closes it, which rolls back what was under way.

    `settings` must be sent at the start of each transaction. It is empty without a pooler, since
    the backend then keeps them. A user's own query gets the server's planner and timeouts.
    """

    def __init__(self, address: Address, *, for_user: bool = False) -> None:
        self._address = address
        sql = _SETTINGS if for_user else _SETTINGS + _OWN_SETTINGS
        values = (address.schema, f"{min(busy_timeout(), 2e6) * 1000 + 1:.0f}")
        try:
            self._driver = psycopg.connect(**address.options)
        except psycopg.Error as error:
            raise self._unreachable("cannot connect to", str(error)) from None
        self._wire = self._driver.pgconn
        self._wire.enter_pipeline_mode()
        self._loader = Transformer(self._driver)
        self._prepared: dict[tuple[bytes, tuple[int, ...]], bytes] = {}
        self._may_prepare = 0
        self._last_used = 0.0
        self.settings = [statement(sql.format("true"), values)]
        # A pooler gives itself away by a made-up process id. It may not carry prepared statements.
        if self.rows(statement(_GREETING))[0][0] == self._wire.backend_pid:
            self.rows(statement(sql.format("false"), values))
            self.settings = []
            self._may_prepare = _PREPARED_AT_MOST

    @property
    def closed(self) -> bool:
        return self._driver.closed

    def close(self) -> None:
        self._driver.close()

    def is_surely_alive(self) -> bool:
        """Whether it answered a moment ago, and the server has not hung up since."""
        is_recent = time.monotonic() - self._last_used < _TRUSTED_IDLE_SECONDS
        return is_recent and not wait_for(self._wire.socket, 0, read=True, write=False)

    def exchange(self, statements: Sequence[Statement]) -> list[list[Row]]:
        """Run the statements and return the rows of each. Without a BEGIN, they commit."""
        return list(map(self._plain_rows, self._exchange(statements, Format.BINARY)))

    def rows(self, *statements: Statement) -> list[Row]:
        """The same, but only the rows of the last."""
        return self.exchange(statements)[-1]

    def table(self, query: Statement) -> tuple[list[str], list[Row]]:
        """Column names and rows of any type at all, which only the text format can carry."""
        result = self._exchange([query], Format.TEXT)[0]
        names = [(result.fname(column) or b"").decode() for column in range(result.nfields)]
        return names, self._load(result)

    def _plain_rows(self, result: PGresult) -> list[Row]:
        if not result.ntuples:
            return []
        types = list(map(result.ftype, range(result.nfields)))
        if _VOID in types:  # as from taking a lock
            return []
        if _NUMERIC in types:  # as from sum()
            return [tuple(map(plain_number, row)) for row in self._load(result)]
        return self._load(result)

    def _load(self, result: PGresult) -> list[Row]:
        self._loader.set_pgresult(result)
        return self._loader.load_rows(0, result.ntuples, tuple)

    def _exchange(self, statements: Sequence[Statement], format: Format) -> list[PGresult]:
        try:
            try:
                positions, sent = [], 0
                for each in statements:
                    sent += self._send(each, format)
                    positions.append(sent - 1)
                self._wire.pipeline_sync()
                results = self._receive()
            except psycopg.OperationalError as error:
                raise self._unreachable("lost the connection to", str(error)) from None
        except BaseException:
            self.close()
            raise
        self._last_used = time.monotonic()
        return [results[position] for position in positions]

    def _send(self, each: Statement, format: Format) -> int:
        """Returns how many results to expect, since preparing has one of its own."""
        sql, types, values, formats, _ = each
        if name := self._prepared.get((sql, types)):
            self._wire.send_query_prepared(name, values, formats, format)
            return 1
        if len(self._prepared) >= self._may_prepare or len(types) > _PREPARED_VALUES:
            self._wire.send_query_params(sql, values, types, formats, format)
            return 1
        name = self._prepared[sql, types] = os.urandom(8).hex().encode()
        self._wire.send_prepare(name, sql, types)
        return 1 + self._send(each, format)

    def _receive(self) -> list[PGresult]:
        wire = self._wire
        results: list[PGresult] = []
        while wire.flush():
            self._wait(to_write=True)
        while True:
            while wire.is_busy():
                self._wait(to_write=False)
            if (result := wire.get_result()) is None:  # between two statements
                continue
            status = result.status
            if status == _PIPELINE_SYNC:
                return results
            if status == _FATAL_ERROR:
                raise self._explain(result)
            results.append(result)

    def _wait(self, *, to_write: bool) -> None:
        while not wait_for(self._wire.socket, _QUIET_SECONDS, read=True, write=to_write):
            # A slow statement, or a server gone from behind a proxy, where keepalives end?
            try:
                psycopg.connect(**self._address.options).close()
            except ConnectionTimeout:
                raise self._unreachable("lost the connection to", "it does not answer") from None
            except psycopg.Error:
                pass  # a refusal is an answer
        self._wire.consume_input()

    def _explain(self, result: PGresult) -> AgentmemError:
        code = (result.error_field(DiagnosticField.SQLSTATE) or b"08").decode()
        said = result.error_field(DiagnosticField.MESSAGE_PRIMARY) or result.error_message
        reason = said.decode(errors="replace")
        if code == "55P03":
            return Busy(f"another writer has held {self._address} for {busy_timeout():g} s")
        if code == "40P01":
            return Busy("two writers blocked each other, and this one gave way")
        if code.startswith(("08", "57P", "25P03")):
            return self._unreachable("lost the connection to", reason)
        kind = {"25006": ReadOnly, "57014": Cancelled, "40001": Cancelled}.get(code, Refused)
        refusal = kind(f"cannot use PostgreSQL at {self._address.server}: {reason}")
        refusal.reason = reason
        return refusal

    def _unreachable(self, what: str, said: str) -> Unreachable:
        reason = said.strip().partition("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL:  ")
        reason = self._address.without_password(reason)
        return Unreachable(f"{what} PostgreSQL at {self._address.server}: {reason}")


def plain_number(value: object) -> object:
    """A Decimal as the int or float that SQLite would give; anything else as it is."""
    if not isinstance(value, Decimal):
        return value
    return int(value) if value.as_tuple().exponent == 0 else float(value)


def _encode(value: object) -> tuple[int, bytes | None]:
    if value is None:
        return _INFERRED, None
    if isinstance(value, str):
        if "\0" in value:  # libpq would silently cut the text there
            raise BadInput("PostgreSQL cannot take text that holds a NUL character")
        return _INFERRED, value.encode()
    if isinstance(value, int):
        return _INT4 if abs(value) < 2**31 else _INT8, b"%d" % value
    if isinstance(value, float):
        return _FLOAT8, float.__repr__(value).encode()
    assert isinstance(value, bytes | bytearray | memoryview)
    return _BYTEA, bytes(value)


@lru_cache(512)
def _translate(sql: str) -> bytes:
    sql = sql.replace("lower(?)", 'lower(? COLLATE "C")')  # as the columns, and SQLite: only ASCII
    numbers = count(1)
    return re.sub(r"('[^']*')|\?", lambda found: found[1] or f"${next(numbers)}", sql).encode()
