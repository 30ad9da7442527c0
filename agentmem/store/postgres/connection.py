"""One connection to the server, which sends several statements in one round trip.

It drives libpq's pipeline itself: psycopg's cursors cost more than the server's work on our small
statements, and would wait for ever on a server that has gone quiet.
"""

from __future__ import annotations

import os
import re
import select
from decimal import Decimal
from functools import lru_cache
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

import psycopg
from psycopg.adapt import Transformer
from psycopg.errors import ConnectionTimeout
from psycopg.pq import DiagnosticField, ExecStatus, Format

from agentmem.exceptions import AgentmemError, BadInput, Busy, StoreError, Unreachable
from agentmem.store.writer_lock import busy_timeout

if TYPE_CHECKING:
    from collections.abc import Sequence

    from psycopg.pq.abc import PGresult

    from agentmem.store.base import Row
    from agentmem.store.postgres.address import Address

_BYTEA, _INT8, _INT4, _FLOAT8, _NUMERIC, _INFERRED = 17, 20, 23, 701, 1700, 0
_PREPARED_AT_MOST = 200
_PREPARED_VALUES = 32  # a statement with more is a list of some length that will hardly recur
_QUIET_MS = 5000
# With these the server finds out by itself that a client has vanished, and frees its locks.
_GREETING = """SELECT pg_backend_pid(), set_config('tcp_keepalives_idle', '15', false),
    set_config('tcp_keepalives_interval', '5', false),
    set_config('tcp_keepalives_count', '3', false), set_config('tcp_user_timeout', '30s', false)"""


class Statement(NamedTuple):
    sql: bytes
    types: tuple[int, ...]
    values: list[bytes | None]
    formats: list[int]


class Refused(StoreError):
    """The server would not run a statement."""

    reason: str


def statement(sql: str, values: Sequence[object] = ()) -> Statement:
    """Portable SQL and its values, as the server takes them."""
    types, encoded, formats = [], [], []
    for value in values:
        kind, raw = _encode(value)
        types.append(kind)
        encoded.append(raw)
        formats.append(int(kind == _BYTEA))
    return Statement(_translate(sql) if values else sql.encode(), tuple(types), encoded, formats)


class Connection:
    """Any failure closes it, which rolls back what was under way."""

    def __init__(self, address: Address) -> None:
        self._address = address
        try:
            self._driver = psycopg.connect(**address.options)
        except psycopg.Error as error:
            raise self._unreachable("cannot connect to", str(error)) from None
        self._wire = self._driver.pgconn
        self._wire.enter_pipeline_mode()
        self._loader = Transformer(self._driver)
        self._prepared: dict[tuple[bytes, tuple[int, ...]], bytes] = {}
        self._may_prepare = 0
        # A pooler gives itself away by a made-up process id. It may not carry prepared statements.
        if self.rows(statement(_GREETING))[0][0] == self._wire.backend_pid:
            self._may_prepare = _PREPARED_AT_MOST

    @property
    def closed(self) -> bool:
        return self._driver.closed

    def close(self) -> None:
        self._driver.close()

    def rows(self, *statements: Statement) -> list[Row]:
        """Run the statements and return the rows of the last. Without a BEGIN, they commit."""
        result = self._exchange(statements, Format.BINARY)
        rows = self._load(result)
        if rows and _NUMERIC in map(result.ftype, range(result.nfields)):  # as from sum()
            return [tuple(map(plain_number, row)) for row in rows]
        return rows

    def table(self, query: Statement) -> tuple[list[str], list[Row]]:
        """Column names and rows of any type at all, which only the text format can carry."""
        result = self._exchange([query], Format.TEXT)
        names = [(result.fname(column) or b"").decode() for column in range(result.nfields)]
        return names, self._load(result)

    def _load(self, result: PGresult) -> list[Row]:
        if not result.ntuples:
            return []
        self._loader.set_pgresult(result)
        return self._loader.load_rows(0, result.ntuples, tuple)

    def _exchange(self, statements: Sequence[Statement], format: Format) -> PGresult:
        try:
            try:
                for each in statements:
                    self._send(each, format)
                self._wire.pipeline_sync()
                return self._receive()
            except psycopg.OperationalError as error:
                raise self._unreachable("lost the connection to", str(error)) from None
        except BaseException:
            self.close()
            raise

    def _send(self, each: Statement, format: Format) -> None:
        sql, types, values, formats = each
        name = self._prepared.get((sql, types))
        if not name and len(self._prepared) < self._may_prepare and len(types) <= _PREPARED_VALUES:
            name = self._prepared[sql, types] = os.urandom(8).hex().encode()
            self._wire.send_prepare(name, sql, types)
        if name:
            self._wire.send_query_prepared(name, values, formats, format)
        else:
            self._wire.send_query_params(sql, values, types, formats, format)

    def _receive(self) -> PGresult:
        wire, results = self._wire, list["PGresult"]()
        while wire.flush():
            self._wait(select.POLLIN | select.POLLOUT)
        while True:
            while wire.is_busy():
                self._wait(select.POLLIN)
            if (result := wire.get_result()) is None:  # between two statements
                continue
            status = result.status
            if status == ExecStatus.PIPELINE_SYNC:
                return results[-1]
            if status == ExecStatus.FATAL_ERROR:
                raise self._explain(result)
            results.append(result)

    def _wait(self, events: int) -> None:
        poll = select.poll()
        poll.register(self._wire.socket, events)
        while not poll.poll(_QUIET_MS):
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
        refusal = Refused(f"cannot use PostgreSQL at {self._address.server}: {reason}")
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
