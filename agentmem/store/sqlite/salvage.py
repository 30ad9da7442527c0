"""Copies the rows that can still be read out of a damaged SQLite file."""

from __future__ import annotations

import re
import sqlite3
import struct
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from sqlite_utils import Database

from agentmem.store.base import FORMAT, placeholders
from agentmem.store.sqlite.connections import connect, create_database, upgrade
from agentmem.store.sqlite.schema import likely_format

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from sqlite_utils.db import Table

    from agentmem.store.base import Row

_HEADER, _PAGE = 100, 4096
_INTERIOR, _LEAF = 5, 13
# A row of sqlite_master: its length, its rowid, the types of its columns, and the first of those.
_LISTING = re.compile(rb"[\x80-\xff]?.(.)[\x06-\x08]\x17.{4,6}(?:table|index)", re.DOTALL)
_TYPES = {"INTEGER": int, "REAL": float, "TEXT": str, "BLOB": bytes}
_PROBES = 20_000  # past a damaged page, how often to try for the next sound row
_UNREADABLE = (sqlite3.DatabaseError, UnicodeDecodeError, MemoryError)


def salvage_into(new: str, scratch_copy: Path) -> set[str]:
    """Make the database `new`, and return the tables that may have lost rows."""
    create_database(new)
    with open(new, "rb") as file:
        header = file.read(_HEADER)
    header = header[:28] + bytes(4) + header[32:]  # no page count: "as long as the file"
    with closing(_opened(scratch_copy, header)) as source:
        # An older file is copied into tables of its own format, which are then upgraded.
        found = FORMAT
        with suppress(*_UNREADABLE):
            found = likely_format(source)
        create_database(new, found)
        return _copy_all(source, new)


def _copy_all(source: sqlite3.Connection, new: str) -> set[str]:
    with closing(connect(new)) as target:
        database = Database(target, execute_plugins=False)
        tables = [table for table in database.tables if not table.name.startswith("sqlite_")]
        target.execute("BEGIN")
        lossy = {table.name for table in tables if not _Copy(source, table).run()}
        _keep_numbering(source, target)
        if "sessions" in lossy:
            _sessions_from_their_index(source, target)
        target.execute("COMMIT")
        upgrade(target)
    return lossy


def _opened(path: Path, header: bytes) -> sqlite3.Connection:
    """The file as it is, else with a sound header, else with a new first page, else nothing."""
    for patch in _patches(path, header) if path.exists() else ():
        with path.open("r+b") as file:
            file.write(patch)
        connection = connect(f"{path.as_uri()}?mode=ro")
        with suppress(*_UNREADABLE):
            connection.execute("PRAGMA writable_schema = ON")  # bears with a file cut short
            connection.execute("PRAGMA cell_size_check = ON")
            if connection.execute("SELECT name FROM sqlite_master").fetchall():
                return connection
        connection.close()
    return connect(":memory:")


def _patches(path: Path, header: bytes) -> Iterator[bytes]:
    yield b""
    yield header
    # All that the first page holds besides is pointers to the pages that list the tables.
    # See "B-tree Pages" in https://sqlite.org/fileformat.html.
    leaves = []
    with path.open("rb") as file:
        for number, page in enumerate(iter(lambda: file.read(_PAGE), b""), 1):
            if page[0] == _LEAF and (first := _LISTING.match(page, int.from_bytes(page[8:10]))):
                leaves.append((first[1], number))
    if leaves:
        *others, (_, last) = sorted(leaves)
        cells = b"".join(struct.pack(">IB", number, 127) for _, number in others)
        start = _PAGE - len(cells)
        heading = struct.pack(">BHHHBI", _INTERIOR, 0, len(others), start, 0, last)
        pointers = b"".join(at.to_bytes(2) for at in range(start, _PAGE, 5))
        yield (header + heading + pointers).ljust(start, b"\0") + cells


class _Copy:
    def __init__(self, source: sqlite3.Connection, table: Table) -> None:
        self._source, self._table = source, table
        self._columns = ", ".join(column.name for column in table.columns)
        self._types = [_TYPES[column.type] for column in table.columns]
        self._met = 0
        self._stumbled = False

    def run(self) -> bool:
        """Whether every row came across."""
        rows = self._in_one_go() if "WITHOUT ROWID" in self._table.schema else self._by_rowid()
        marks = placeholders(len(self._types))
        insert = f"INSERT OR IGNORE INTO {self._table.name} ({self._columns}) VALUES ({marks})"
        plausible = (row for row in rows if self._is_plausible(row))
        copied = self._table.db.conn.executemany(insert, plausible).rowcount
        return not self._stumbled and copied == self._met and self._checks_out()

    def _is_plausible(self, row: Row) -> bool:
        self._met += 1
        return all(v is None or type(v) is kind for v, kind in zip(row, self._types, strict=True))

    def _checks_out(self) -> bool:
        """Rows can also vanish without an error. The table's indexes then tell."""
        with suppress(*_UNREADABLE):
            check = self._source.execute(f"PRAGMA integrity_check({self._table.name})")
            return bool(check.fetchone()[0] == "ok")
        return False

    def _in_one_go(self) -> Iterator[Row]:
        try:
            yield from self._source.execute(f"SELECT {self._columns} FROM {self._table.name}")
        except _UNREADABLE:
            self._stumbled = True

    def _by_rowid(self) -> Iterator[Row]:
        select = f"SELECT rowid, {self._columns} FROM {self._table.name} WHERE rowid >= ?"
        start, limit, misses = 0, 100, 0
        while misses < _PROBES and start < 2**62:
            try:
                page = self._source.execute(f"{select} LIMIT ?", (start, limit)).fetchall()
            except _UNREADABLE:
                self._stumbled = True
                if limit == 1:
                    misses += 1
                    start += 1 + misses // 200
                limit = 1
                continue
            if not page:
                return
            yield from (row[1:] for row in page)
            start, limit, misses = max(start, page[-1][0]) + 1, min(limit * 2, 100), 0


def _keep_numbering(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    """The id of a lost or deleted row must not go to a new one."""
    with suppress(*_UNREADABLE):
        for name, last in source.execute("SELECT name, seq FROM sqlite_sequence").fetchall():
            sql = "UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = ?"
            target.execute(sql, (last, name))


def _sessions_from_their_index(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    """The index of names lies on other pages, and tells whose the steps are."""
    with suppress(*_UNREADABLE):
        target.executemany(
            """INSERT OR IGNORE INTO sessions (id, name, created, updated, lost)
            VALUES (?, ?, 0, 0, 1)""",
            source.execute("SELECT id, name FROM sessions ORDER BY name"),
        )
