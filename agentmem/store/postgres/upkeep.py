"""Upkeep on PostgreSQL: archives that stay on the server, space, and users' own queries."""

from __future__ import annotations

import math
from contextlib import closing, contextmanager
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING

from agentmem.exceptions import BadInput
from agentmem.store.archive import Archive
from agentmem.store.maintenance import Maintenance
from agentmem.store.postgres.connection import Connection, Refused, plain_number, statement
from agentmem.store.views import views

if TYPE_CHECKING:
    from collections.abc import Iterator

    from agentmem.store.base import Row
    from agentmem.store.postgres.address import Address
    from agentmem.store.postgres.connection import Statement
    from agentmem.store.postgres.store import PostgresStore
    from agentmem.values import Json

_PIECE = 2**20
_SCOPE = "archive"
_TABLES = "FROM pg_class WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r'"
_FETCH = statement("FETCH 1000 FROM answer")


class ServerArchive(Archive):
    def __init__(self, store: PostgresStore) -> None:
        self._store = store

    def sizes(self) -> dict[str, int]:
        sql = "SELECT name, sum(length(piece)) FROM archive GROUP BY name ORDER BY name"
        return dict(self._store.all(sql))

    def open(self, name: str) -> IO[bytes]:
        copy = TemporaryFile()  # noqa: SIM115
        sql = "SELECT piece FROM archive WHERE name = ? AND position = ?"
        with self._store.snapshot():
            position = 0
            while piece := self._store.value(sql, (name, position)):
                copy.write(piece)
                position += 1
        copy.seek(0)
        return copy

    def write(self, name: str, source: IO[bytes]) -> None:
        pieces = enumerate(iter(lambda: source.read(_PIECE), b""))
        with self._store.write(_SCOPE):
            self.delete(name)
            self._store.execute_many(
                "INSERT INTO archive VALUES (?, ?, ?)", ((name, *piece) for piece in pieces)
            )

    def delete(self, name: str) -> None:
        self._store.execute("DELETE FROM archive WHERE name = ?", (name,))


class PostgresMaintenance(Maintenance):
    def __init__(self, store: PostgresStore) -> None:
        self._store = store
        self.location = str(store.address)

    def size(self) -> int:
        sql = f"SELECT sum(pg_total_relation_size(oid)) {_TABLES} AND relname <> 'archive'"
        return int(self._store.value(sql))

    def reclaim(self) -> None:
        """Plain VACUUM: it frees the space for new rows, and unlike FULL keeps nobody out."""
        address = self._store.address
        tables = self._store.all(f"SELECT quote_ident(relname) {_TABLES}")
        names = ", ".join(f"{address.schema}.{name}" for (name,) in tables)
        with closing(Connection(address)) as connection:
            connection.rows(statement(f"VACUUM (ANALYZE, SKIP_LOCKED) {names}"))


def query_views(address: Address, query: str, begin: Statement) -> tuple[list[str], Iterator[Row]]:
    """The rows come a page at a time, over a connection of their own."""
    if not (query := query.strip().rstrip(";")):
        raise BadInput("the query is empty")
    defined = views(address.schema, _time, "as_text({})".format)
    shadows = ", ".join(f"{name} AS NOT MATERIALIZED ({sql})" for name, sql in defined.items())
    wrapped = f"WITH {shadows} SELECT * FROM (\n{query}\n) AS query"
    with _blaming_the_query():
        declare = statement(f"DECLARE answer NO SCROLL CURSOR FOR {wrapped}")
        connection = Connection(address, for_user=True)
        connection.rows(begin, *connection.settings, declare)
        columns, first_page = connection.table(_FETCH)

    def rows(page: list[Row]) -> Iterator[Row]:
        with closing(connection), _blaming_the_query():
            while page:
                yield from (tuple(map(_as_json, row)) for row in page)
                page = connection.table(_FETCH)[1]

    return columns, rows(first_page)


@contextmanager
def _blaming_the_query() -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError:
        raise BadInput("the query is not UTF-8") from None
    except Refused as refusal:
        hint = f"sql takes one read-only SELECT over {', '.join(views('', str, str))}"
        raise BadInput(f"the query failed: {refusal.reason}", hint) from None


def _time(column: str) -> str:
    utc = f"to_timestamp(floor({column})) AT TIME ZONE 'UTC'"
    return f"""to_char({utc}, 'YYYY-MM-DD"T"HH24:MI:SS"Z"')"""


def _as_json(value: object) -> Json:
    value = plain_number(value)
    if isinstance(value, list):
        return list(map(_as_json, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, bytes):
        return value.hex()
    return value if isinstance(value, str | int | dict | None) else str(value)
