"""L3: errors by fingerprint, with their fixes."""

from __future__ import annotations

import time

from agentmem.exceptions import BadInput, NotFound
from agentmem.layers import error_file
from agentmem.layers.layer import Layer, revision, tidy
from agentmem.values.checks import check_name, check_size, row_limit
from agentmem.values.text import decode, printable, prose
from agentmem.values.times import timestamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import TypeAlias

    from agentmem.errors.excerpt import Digest
    from agentmem.layers.layer import Document, Entry
    from agentmem.results.errors import ErrorResult
    from agentmem.store.base import Store
    from agentmem.values import Notify

    Message: TypeAlias = str | bytes | BaseException

MAX_FIX = 10_000
KNOWN_FIX = """(SELECT text FROM fixes WHERE fixes.fingerprint = errors.fingerprint
    ORDER BY position DESC LIMIT 1)"""
_SELECT = f"""SELECT fingerprint, title, count, {KNOWN_FIX}, first_seen, last_seen, excerpt
    FROM errors """


def digest_of(message: Message) -> Digest:
    from agentmem.errors.excerpt import digest

    if isinstance(message, BaseException):
        from traceback import format_exception

        message = "".join(format_exception(message))
    elif isinstance(message, bytes):
        message = decode(message, "replace")
    check_size(len(message), "the message")
    if not message.strip():
        raise BadInput("the message is empty")
    return digest(message)


class Errors(Layer):
    name = "errors"
    append_only = True

    def __init__(self, store: Store, notify: Notify) -> None:
        super().__init__(store, notify)
        # For each revision that we made: the one before it, and the text that it adds to the file.
        self._added: dict[str, tuple[str, str]] = {}

    def prepare(
        self, message: Message, session: str, step: str | None, fix: str | None
    ) -> Callable[[], ErrorResult]:
        """Check and digest an error, and return the write that logs it."""
        error = digest_of(message)
        fix = None if fix is None else checked_fix(fix)
        return lambda: self._log(error, session, step, fix)

    def _log(self, error: Digest, session: str, step: str | None, fix: str | None) -> ErrorResult:
        now = time.time()
        with self.write():
            self._count(error.fingerprint, error.title, error.excerpt, now)
            self.store.execute(
                """INSERT INTO error_places VALUES (?, ?, ?, ?)
                ON CONFLICT (fingerprint, session, step)
                DO UPDATE SET last_seen = excluded.last_seen""",
                (error.fingerprint, session, step or "", now),
            )
            if fix is not None:
                self._add_fix(error.fingerprint, fix)
            return self.get(error.fingerprint)

    def get(self, reference: str) -> ErrorResult:
        """An error by its fingerprint or the start of it, or `last`."""
        start = printable(reference).strip().lower()
        if start == "last":
            found = self._select("ORDER BY last_seen DESC LIMIT 1")
        else:
            where = "WHERE fingerprint >= ? AND fingerprint < ? LIMIT 2"
            found = self._select(where, (start, start + "~")) if start else []
        if len(found) > 1:
            raise BadInput(f"several fingerprints begin with {reference!r}; give more of it")
        if not found:
            raise NotFound(f"there is no error {reference!r}; agentmem errors lists them")
        return found[0]

    def fix(self, reference: str, text: str) -> ErrorResult:
        with self.write():
            fingerprint = self.get(reference)["fingerprint"]
            self._add_fix(fingerprint, text)
            return self.get(fingerprint)

    def search(
        self,
        *,
        text: str | None = None,
        step: str | None = None,
        session: str | None = None,
        fixed: bool | None = None,
        match: str | None = None,
        limit: int | None = None,
    ) -> list[ErrorResult]:
        """The errors that meet every condition given, the most recent first."""
        conditions, values = ["1 = 1"], []
        for word in printable(text or "").split():
            conditions.append(
                f"""lower(fingerprint || ' ' || title || ' ' || excerpt || ' '
                || coalesce({KNOWN_FIX}, '')) LIKE lower(?) ESCAPE '!'"""
            )
            values.append("%" + "".join("!" * (char in "!%_") + char for char in word) + "%")
        place = {"step": step, "session": session and check_name(session, "session name")}
        if place := {column: value for column, value in place.items() if value is not None}:
            where = " AND ".join(f"{column} = ?" for column in place)
            conditions.append(
                f"fingerprint IN (SELECT fingerprint FROM error_places WHERE {where})"
            )
            values += map(str, place.values())
        if fixed is not None:
            conditions.append(f"{KNOWN_FIX} IS {'NOT' if fixed else ''} NULL")
        if match is not None:
            conditions.append("fingerprint = ?")
            values.append(digest_of(match).fingerprint)
        clause = f"WHERE {' AND '.join(conditions)} ORDER BY last_seen DESC LIMIT ?"
        return self._select(clause, (*values, row_limit(limit)))

    def known_fix(self, fingerprint: str | None, session: str, step: str) -> str | None:
        """The fix for a step's error: its own, or else the last one logged under its name."""
        fingerprint = fingerprint or self.store.value(
            """SELECT fingerprint FROM error_places WHERE step = ? AND session = ?
            ORDER BY last_seen DESC LIMIT 1""",
            (step, session),
        )
        sql = "SELECT text FROM fixes WHERE fingerprint = ? ORDER BY position DESC LIMIT 1"
        fix: str | None = fingerprint and self.store.value(sql, (fingerprint,))
        return fix

    def parse(self, text: str) -> Document:
        from agentmem.layers.error_reader import parse

        return parse(text)

    def render(self, revision: str) -> str:
        self._added.clear()
        return error_file.render(revision, self._entries(), self._fixes(), self.remarks())

    def additions(self, since: str, until: str) -> str | None:
        added, self._added = self._added, {}
        texts, at = [], until
        while at != since:
            if at not in added:
                return None
            at, text = added[at]
            texts.append(text)
        return "".join(reversed(texts)) + error_file.closing(until) if texts else ""

    def missing_from(self, text: str, revision: str) -> str:
        self._added.clear()
        shown = self.parse(text).entries
        ids = {id for id, _ in shown}
        last_fixes = {id.partition(" ")[0]: entry for id, entry in shown if " " in id}
        parts = [error_file.entry(*row) for row in self._entries() if row[0] not in ids]
        for fingerprint, fixes in self._fixes().items():
            lacking = [fix for fix in fixes[:-1] if error_file.fix_id(fingerprint, fix) not in ids]
            if lacking or fixes[-1] != last_fixes.get(fingerprint):
                parts += [error_file.fix(fingerprint, fix) for fix in [*lacking, fixes[-1]]]
        return "".join(parts) + error_file.closing(revision)

    def held(self, id: str) -> Entry | None:
        fingerprint, _, fix = id.partition(" ")
        if fix:
            sql = "SELECT text FROM fixes WHERE fingerprint = ? AND text = ?"
            return self.store.value(sql, (fingerprint, fix))
        sql = "SELECT title, excerpt, first_seen FROM errors WHERE fingerprint = ?"
        row = self.store.one(sql, (fingerprint,))
        return row and error_file.Shown(*row)

    def put(self, id: str, entry: Entry) -> None:
        fingerprint, _, fix = id.partition(" ")
        if fix:
            self._add_fix(fingerprint, fix)
            return
        title, excerpt = prose(entry.title), prose(entry.excerpt)
        if self.held(id):
            self.store.update("errors", {"title": title, "excerpt": excerpt}, fingerprint=id)
            self.touch()
        else:
            self._count(fingerprint, title, excerpt, entry.first_seen or time.time())

    def delete(self, id: str) -> None:
        fingerprint, _, fix = id.partition(" ")
        if fix:
            sql = "DELETE FROM fixes WHERE fingerprint = ? AND text = ?"
            self.store.execute(sql, (fingerprint, fix))
        else:
            for table in ("errors", "error_places"):
                self.store.execute(f"DELETE FROM {table} WHERE fingerprint = ?", (fingerprint,))
        self.bury(id)
        self.touch()

    def _count(self, fingerprint: str, title: str, excerpt: str, when: float) -> int:
        title, excerpt = tidy(title), tidy(excerpt)
        count: int = self.store.value(
            """INSERT INTO errors VALUES (?, 1, ?, ?, ?, ?) ON CONFLICT (fingerprint)
            DO UPDATE SET count = errors.count + 1, last_seen = excluded.last_seen
            RETURNING count""",
            (fingerprint, when, when, title, excerpt),
        )
        if count == 1:
            self._announce(error_file.entry(fingerprint, title, excerpt, when))
        return count

    def _add_fix(self, fingerprint: str, text: str) -> None:
        text = checked_fix(text)
        if text == self.known_fix(fingerprint, "", ""):
            return
        key = (fingerprint, text)
        self.store.execute("DELETE FROM fixes WHERE fingerprint = ? AND text = ?", key)
        self.store.execute(
            """INSERT INTO fixes SELECT ?, coalesce(max(position), 0) + 1, ?, ?
            FROM fixes WHERE fingerprint = ?""",
            (fingerprint, time.time(), text, fingerprint),
        )
        self._announce(error_file.fix(fingerprint, text))

    def _announce(self, addition: str) -> None:
        before = revision(self.store, self.name)
        self._added[self.touch()] = (before, addition)

    def _entries(self) -> list[tuple[str, str, str, float]]:
        return self.store.all(
            "SELECT fingerprint, title, excerpt, first_seen FROM errors ORDER BY first_seen"
        )

    def _fixes(self) -> dict[str, list[str]]:
        fixes: dict[str, list[str]] = {}
        for fingerprint, text in self.store.all(
            "SELECT fingerprint, text FROM fixes ORDER BY position"
        ):
            fixes.setdefault(fingerprint, []).append(text)
        return fixes

    def _select(self, clause: str, values: Sequence[object] = ()) -> list[ErrorResult]:
        return [
            {
                "fingerprint": fingerprint,
                "title": title,
                "count": count,
                "new": count == 1,
                "fix": fix,
                "similar": None,
                "hint": None,
                "first_seen": timestamp(first) or "",
                "last_seen": timestamp(last) or "",
                "message": excerpt,
            }
            for fingerprint, title, count, fix, first, last, excerpt in self.store.all(
                _SELECT + clause, values
            )
        ]


def checked_fix(text: str) -> str:
    if len(text) > MAX_FIX:
        raise BadInput(f"the fix is longer than {MAX_FIX:,} characters")
    if not (text := tidy(prose(text))):
        raise BadInput("the fix is empty")
    return text
