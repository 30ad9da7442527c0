"""All SQL on the table `notes`. A higher `position` means that a note was noted more recently."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from agentmem.layers.note_file import Shown
    from agentmem.store.base import Store

_PAGE = 200


class NoteRow:
    __slots__ = ("created", "id", "key", "pinned", "text")

    def __init__(self, id: str, text: str, key: str | None, pinned: int, created: float) -> None:
        self.id, self.text, self.key, self.created = id, text, key, created
        self.pinned = bool(pinned)

    @property
    def shown(self) -> Shown:
        return self.text, self.key, self.pinned


class NoteTable:
    def __init__(self, store: Store) -> None:
        self._store = store

    def all(self, after: int = 0) -> list[NoteRow]:
        """Oldest first, beginning after a position."""
        return self._select("position > ? ORDER BY position", after)

    def get(self, id: str) -> NoteRow | None:
        return next(iter(self._select("id = ?", id)), None)

    def count(self) -> int:
        return int(self._store.value("SELECT count(*) FROM notes"))

    def last_position(self) -> int:
        return int(self._store.value("SELECT max(position) FROM notes") or 0)

    def lengths(self) -> dict[str, int]:
        return dict(self._store.all("SELECT id, length(text) FROM notes"))

    def pinned_lengths(self) -> dict[str, int]:
        sql = "SELECT id, length(text) FROM notes WHERE pinned = 1 ORDER BY position DESC"
        return dict(self._store.all(sql))

    def by_priority(self) -> Iterator[tuple[str, int, bool]]:
        """The id, length and pin of the pinned notes and then of the others, newest first."""
        yield from ((id, length, True) for id, length in self.pinned_lengths().items())
        sql = f"""SELECT id, length(text), position FROM notes WHERE pinned = 0 AND position < ?
            ORDER BY position DESC LIMIT {_PAGE}"""
        below = 2**62
        while page := self._store.all(sql, (below,)):
            yield from ((id, length, False) for id, length, _ in page)
            below = page[-1][2]

    def save(self, note: NoteRow) -> None:
        """Store it as the newest."""
        self.delete(note.id)
        self._store.execute(
            """INSERT INTO notes
            VALUES (?, (SELECT coalesce(max(position), 0) + 1 FROM notes), ?, ?, ?, ?)""",
            (note.id, note.created, note.key, int(note.pinned), note.text),
        )

    def delete(self, id: str) -> None:
        self._store.execute("DELETE FROM notes WHERE id = ?", (id,))

    def _select(self, where: str, value: object) -> list[NoteRow]:
        sql = f"SELECT id, text, key, pinned, created FROM notes WHERE {where}"
        return [NoteRow(*row) for row in self._store.all(sql, (value,))]
