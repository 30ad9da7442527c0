"""SQLite's cold work: its size, giving space back, the integrity check, and replacing the file."""

from __future__ import annotations

import os
import shutil
import sqlite3
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING

from sqlite_utils import Database

from agentmem.process.system import sync_to_disk
from agentmem.store.base import Damaged
from agentmem.store.maintenance import Maintenance, let_others_write
from agentmem.store.sqlite.connections import connect, empty_database
from agentmem.store.sqlite.salvage import salvage_into
from agentmem.store.sqlite.store import MARK

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from agentmem.store.sqlite.store import SqliteStore

_PARTS = ("", "-wal")  # after a kill, much of the database may be in its log
_REPAIRED = "-repaired"  # a whole new database, which has yet to take the place of the old one
_REBUILT_UP_TO = 128 * 2**20  # a VACUUM packs tightest, but keeps writers out until it is done
_PAGES_AT_ONCE = 1000


class SqliteMaintenance(Maintenance):
    comfortable_size = 10**9

    def __init__(self, store: SqliteStore) -> None:
        self._store = store
        self.location = store.path

    def size(self) -> int:
        size = 0
        for part in _PARTS:
            with suppress(FileNotFoundError):
                size += os.path.getsize(self.location + part)
        return size

    def reclaim(self) -> None:
        if not os.path.exists(self.location):
            return
        with self._database() as database:

            def pragma(name: str) -> int:
                return int(next(database.execute(f"PRAGMA {name}"), [0])[0])

            pragma("temp_store = FILE")
            pragma("cache_size = -32000")  # each freed page is looked for in the list of all
            with self._store.folder.lock, suppress(sqlite3.OperationalError):  # no room for it
                used = (pragma("page_count") - pragma("freelist_count")) * pragma("page_size")
                if used <= _REBUILT_UP_TO:
                    database.vacuum()
            # Counted once, so that writers who free pages all the time cannot keep us here.
            for _ in range(0, pragma("freelist_count"), _PAGES_AT_ONCE):
                with self._store.folder.lock:
                    database.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")
                let_others_write()
            with self._store.folder.lock:
                pragma("busy_timeout = 1000")  # a long reader only puts off the shrinking
                pragma("wal_checkpoint(TRUNCATE)")

    def copy_to(self, path: str) -> None:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        with self._database() as database:
            database.execute("VACUUM INTO ?", [path])
            with closing(connect(path)) as copy:
                copy.execute("PRAGMA journal_mode = WAL")

    def problems(self) -> list[str]:
        """It also sets or lifts the mark, so a file that was put back by hand works again."""
        has_log = os.path.exists(f"{self.location}-wal")
        try:
            if os.path.exists(self.location + _REPAIRED):
                raise self._store.damaged("its repair was cut short")
            if os.path.exists(self.location):
                self._check()
            elif has_log:
                raise self._store.damaged("the file is gone, but its write-ahead log is there")
        except Damaged as damage:
            return [damage.message]
        if os.path.exists(self.location + MARK):
            os.unlink(self.location + MARK)
        return []

    def salvage(self, repair_rows: Callable[[set[str]], None]) -> str:
        store = self._store
        with store.folder.lock:
            store.damaged("it is being repaired")  # If we are killed, the next repair goes on.
            kept = self._keep_a_copy()
            if not os.path.exists(self.location + _REPAIRED):
                self._rebuild(kept, repair_rows)
            self._put_in_place()
        return kept

    def _rebuild(self, kept: str, repair_rows: Callable[[set[str]], None]) -> None:
        store = self._store
        workshop = Path(store.folder / "local/repair")
        shutil.rmtree(workshop, ignore_errors=True)
        shutil.copytree(kept, workshop)  # Reading it may take patching it.
        store.path = str(workshop / "new.db")
        try:
            repair_rows(salvage_into(store.path, workshop / "memory.db"))
            store.close()
            os.replace(store.path, self.location + _REPAIRED)
            sync_to_disk(store.folder.path)
        except sqlite3.DatabaseError as error:
            raise store.explain(error) from None
        finally:
            store.close()
            store.path = self.location
            shutil.rmtree(workshop)

    def _check(self) -> None:
        with self._database() as database:
            (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
            if verdict != "ok":
                raise self._store.damaged(verdict.split("\n")[-1])
            for table in Database(empty_database(), execute_plugins=False).tables:
                if table.columns_dict.items() - database.table(table.name).columns_dict.items():
                    raise self._store.damaged(f"the table {table.name} is changed or gone")
            writable = all(os.access(p, os.W_OK) for p in (self.location, self._store.folder.path))
            if database["memory_words"].exists() and writable:
                with self._store.folder.lock:  # FTS5 checks itself only through a write
                    database.execute(
                        "INSERT INTO memory_words (memory_words) VALUES ('integrity-check')"
                    )

    @contextmanager
    def _database(self) -> Iterator[Database]:
        """Over a new connection, whose cache hides nothing."""
        try:
            with closing(self._store.open()) as connection:
                yield Database(connection, execute_plugins=False)
        except sqlite3.DatabaseError as error:
            raise self._store.explain(error) from None

    def _keep_a_copy(self) -> str:
        folder = self._store.folder
        kept = mkdtemp(prefix=time.strftime("damaged-%Y-%m-%d-", time.gmtime()), dir=folder.path)
        for part in _PARTS:
            if os.path.exists(self.location + part):
                sync_to_disk(shutil.copy(self.location + part, kept))
        sync_to_disk(kept)
        sync_to_disk(folder.path)
        return kept

    def _put_in_place(self) -> None:
        """The old log must be gone for good before the new file could be read with it."""
        for part in ("-wal", "-shm"):
            Path(self.location + part).unlink(missing_ok=True)
        sync_to_disk(self._store.folder.path)
        os.replace(self.location + _REPAIRED, self.location)
        sync_to_disk(self._store.folder.path)
        os.unlink(self.location + MARK)
        sync_to_disk(self._store.folder.path)
