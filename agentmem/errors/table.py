"""All SQL on `errors`, `error_places`, `fixes` and `error_terms`.

`error_places` says in which steps an error came up. An error's newest fix has the highest
`position`; a `borrowed` one is a copy from another git worktree, which this checkout's file never
shows. `error_terms` is an index of the words of errors that have a fix, and can be made again.
"""

from __future__ import annotations

from agentmem.store.base import placeholders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Sequence

    from agentmem.store.base import Store
    from agentmem.values import Record

# An error's `listing` says what ERROR_LOG.md shows of it.
LOGGED = ""  # its title and excerpt, since someone logged it on purpose
PRIVATE = "private"  # nothing, since it was captured from a program
PUBLISHED = "published"  # its title and cause, since it was captured and then got a fix
HANDWRITTEN = "handwritten"  # a person's own entry, which we never write

NOT_INDEXED = ""  # the term of errors that are yet to be indexed

_COLUMNS = (
    "fingerprint", "count", "first_seen", "last_seen", "title", "excerpt", "listing", "cause",
    "terms", "hint", "attempts",
)  # fmt: skip
_FIX = """(SELECT text FROM fixes WHERE fixes.fingerprint = errors.fingerprint
    ORDER BY position DESC LIMIT 1)"""
_MOST_POSTINGS = 2_000


class Error:
    """A row of `errors`, with its newest fix."""

    fingerprint: str
    count: int
    first_seen: float
    last_seen: float
    title: str
    excerpt: str  # the lines around the cause
    listing: str
    cause: str  # only the lines that tell the cause
    terms: str  # its words, for similarity; empty until they are needed, if it came from elsewhere
    hint: str | None  # what had changed when it last passed
    attempts: str | None  # JSON: the circumstances of its latest failures, to learn the hint from
    fix: str | None

    def __init__(self, **columns: object) -> None:
        self.cause = self.terms = ""
        self.hint = self.attempts = self.fix = None
        vars(self).update(columns)

    def row(self) -> Record:
        return {column: getattr(self, column) for column in _COLUMNS}


class ErrorTable:
    def __init__(self, store: Store) -> None:
        self.store = store

    # Errors.

    def count(self) -> int:
        return int(self.store.value("SELECT count(*) FROM errors"))

    def count_fixed(self) -> int:
        return int(self.store.value("SELECT count(DISTINCT fingerprint) FROM fixes"))

    def recent(self, limit: int) -> list[tuple[str, int, str | None]]:
        """The title, count and fix of the errors that were seen last."""
        sql = f"SELECT title, count, {_FIX} FROM errors ORDER BY last_seen DESC LIMIT ?"
        return self.store.all(sql, (limit,))

    def get(self, fingerprint: str) -> Error | None:
        return next(iter(self._select("fingerprint = ?", (fingerprint,))), None)

    def several(self, fingerprints: Sequence[str]) -> list[Error]:
        where = f"fingerprint IN ({placeholders(len(fingerprints))}) ORDER BY last_seen DESC"
        return self._select(where, fingerprints) if fingerprints else []

    def beginning_with(self, start: str, limit: int) -> list[Error]:
        where = "fingerprint >= ? AND fingerprint < ? LIMIT ?"
        return self._select(where, (start, start + "~", limit))

    def in_file(self) -> list[Error]:
        return self._select("listing <> ? ORDER BY first_seen", (PRIVATE,))

    def search(
        self,
        limit: int,
        words: Iterable[str] = (),
        step: str | None = None,
        session: str | None = None,
        fixed: bool | None = None,
        fingerprint: str | None = None,
    ) -> list[Error]:
        """The errors that meet every condition given, the most recent first."""
        conditions, values = ["1 = 1"], []
        for word in words:
            conditions.append(
                f"""lower(fingerprint || ' ' || title || ' ' || excerpt || ' '
                || coalesce({_FIX}, '')) LIKE lower(?) ESCAPE '!'"""
            )
            values.append(f"%{word.replace('!', '!!').replace('%', '!%').replace('_', '!_')}%")
        given = {"step": step, "session": session}
        if place := {column: value for column, value in given.items() if value is not None}:
            same = " AND ".join(f"{column} = ?" for column in place)
            conditions.append(f"fingerprint IN (SELECT fingerprint FROM error_places WHERE {same})")
            values += place.values()
        if fixed is not None:
            conditions.append(f"{_FIX} IS {'NOT' if fixed else ''} NULL")
        if fingerprint is not None:
            conditions.append("fingerprint = ?")
            values.append(fingerprint)
        where = f"{' AND '.join(conditions)} ORDER BY last_seen DESC LIMIT ?"
        return self._select(where, (*values, limit))

    def fixed_mentioning(self, words: Sequence[str], limit: int) -> list[str]:
        """The fingerprints of the newest fixed errors whose title, fix or step holds a word."""
        found: dict[str, None] = {}
        patterns = [f"%{word}%" for word in words]
        same = "searched.fingerprint = fixes.fingerprint"
        for source, column in (
            (f"fixes CROSS JOIN errors AS searched WHERE {same} AND", "title"),
            ("fixes WHERE", "text"),
            (f"error_places AS searched CROSS JOIN fixes WHERE step > '' AND {same} AND", "step"),
        ):
            test = " OR ".join([self.store.search.like.format(column)] * len(words)) or "1 = 0"
            sql = f"SELECT fixes.fingerprint FROM {source} ({test}) ORDER BY created DESC LIMIT ?"
            found.update((row[0], None) for row in self.store.all(sql, (*patterns, limit)))
        return list(found)

    def unfixed_before(self, cutoff: float) -> list[str]:
        sql = f"SELECT fingerprint FROM errors WHERE last_seen <= ? AND {_FIX} IS NULL"
        return [fingerprint for (fingerprint,) in self.store.all(sql, (cutoff,))]

    def add(self, error: Error) -> None:
        self.store.insert("errors", error.row())

    def update(self, error: Error, **changes: object) -> None:
        self.store.update("errors", changes, fingerprint=error.fingerprint)
        vars(error).update(changes)

    def delete(self, fingerprint: str) -> None:
        """Its fixes stay, and so do its terms, which lead nowhere without it."""
        self.store.execute("DELETE FROM errors WHERE fingerprint = ?", (fingerprint,))
        self.store.execute("DELETE FROM error_places WHERE fingerprint = ?", (fingerprint,))

    def _select(self, where: str, values: Sequence[object]) -> list[Error]:
        sql = f"SELECT {', '.join(_COLUMNS)}, {_FIX} FROM errors WHERE {where}"
        names = (*_COLUMNS, "fix")
        return [Error(**dict(zip(names, row, strict=True))) for row in self.store.all(sql, values)]

    # Places.

    def add_place(self, fingerprint: str, session: str, step: str, last_seen: float) -> None:
        self.store.execute(
            """INSERT INTO error_places VALUES (?, ?, ?, ?) ON CONFLICT (fingerprint, session, step)
            DO UPDATE SET last_seen = excluded.last_seen
            WHERE excluded.last_seen > error_places.last_seen""",
            (fingerprint, session, step, last_seen),
        )

    def places(self, fingerprint: str, limit: int = 2**62) -> list[tuple[str, str, float]]:
        """The session, step and time of each."""
        sql = "SELECT session, step, last_seen FROM error_places WHERE fingerprint = ? LIMIT ?"
        return self.store.all(sql, (fingerprint, limit))

    def last_in_step(self, session: str, step: str) -> str | None:
        fingerprint: str | None = self.store.value(
            """SELECT fingerprint FROM error_places WHERE step = ? AND session = ?
            ORDER BY last_seen DESC LIMIT 1""",
            (step, session),
        )
        return fingerprint

    # Fixes.

    def has_fix_before(self, fingerprint: str) -> bool:
        sql = "SELECT 1 FROM fixes WHERE fingerprint < ? LIMIT 1"
        return bool(self.store.one(sql, (fingerprint,)))

    def own_fixes(self, fingerprint: str) -> list[str]:
        sql = "SELECT text FROM fixes WHERE fingerprint = ? AND borrowed = 0 ORDER BY position"
        return [text for (text,) in self.store.all(sql, (fingerprint,))]

    def all_fixes(self, *, borrowed: bool = False) -> list[tuple[str, float, str]]:
        """The fingerprint, time and text of each; those of one error from oldest to newest."""
        sql = "SELECT fingerprint, created, text FROM fixes WHERE borrowed = ? ORDER BY position"
        return self.store.all(sql, (int(borrowed),))

    def add_fix(self, fingerprint: str, created: float, text: str) -> None:
        """Make it the newest, also if it was there before."""
        self.delete_fix(fingerprint, text)
        self.store.execute(
            """INSERT INTO fixes SELECT ?, coalesce(max(position), 0) + 1, ?, ?, 0
            FROM fixes WHERE fingerprint = ?""",
            (fingerprint, created, text, fingerprint),
        )

    def merge_fix(self, fingerprint: str, created: float, text: str, borrowed: int) -> bool:
        """Add a fix from another store, before or after ours by its age. False if we have it."""
        held = self.store.all(
            "SELECT position, created, text FROM fixes WHERE fingerprint = ? ORDER BY position",
            (fingerprint,),
        )
        if any(text == held_text for _, _, held_text in held):
            return False
        position = 1
        if held:
            position = held[-1][0] + 1 if created >= held[-1][1] else held[0][0] - 1
        row = (fingerprint, position, created, text, borrowed)
        self.store.execute("INSERT INTO fixes VALUES (?, ?, ?, ?, ?)", row)
        self.add_terms(fingerprint, [NOT_INDEXED])
        return True

    def delete_fix(self, fingerprint: str, text: str) -> None:
        sql = "DELETE FROM fixes WHERE fingerprint = ? AND text = ?"
        self.store.execute(sql, (fingerprint, text))

    # The index.

    def postings(self, terms: Collection[str]) -> dict[str, list[str]]:
        """For each of these terms that is in the index, the errors that have it."""
        found: dict[str, list[str]] = {}
        sql = f"""SELECT term, fingerprint FROM error_terms
            WHERE term IN ({placeholders(len(terms))}) LIMIT {_MOST_POSTINGS}"""
        for term, fingerprint in self.store.all(sql, [*terms]) if terms else ():
            found.setdefault(term, []).append(fingerprint)
        return found

    def add_terms(self, fingerprint: str, terms: Iterable[str]) -> None:
        sql = "INSERT INTO error_terms VALUES (?, ?) ON CONFLICT DO NOTHING"
        self.store.execute_many(sql, [(term, fingerprint) for term in terms])

    def mark_indexed(self, fingerprint: str) -> None:
        sql = "DELETE FROM error_terms WHERE term = ? AND fingerprint = ?"
        self.store.execute(sql, (NOT_INDEXED, fingerprint))

    def clear_index(self) -> None:
        self.store.execute("DELETE FROM error_terms")
        self.store.execute("INSERT INTO error_terms SELECT DISTINCT '', fingerprint FROM fixes")
