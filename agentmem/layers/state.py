"""Keys and values, STATE.md, and all SQL on the table `state`."""

from __future__ import annotations

import json
import time

from agentmem.exceptions import BadInput, NotFound
from agentmem.layers import state_file
from agentmem.layers.layer import Layer, size
from agentmem.redaction import MASK, is_secret_name, redact
from agentmem.values import ABSENT
from agentmem.values.checks import check_name, row_limit
from agentmem.values.json import dump_json, mask_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.layers.layer import Document
    from agentmem.results import SetResult, StateSummary, UnsetResult
    from agentmem.store.base import Store
    from agentmem.values import Json, Notify, Record

SHOWN_KEYS = 50
RESUMED_KEYS = 500


class State(Layer):
    name = "state"
    max_bytes = 16 * 2**20

    def __init__(self, store: Store, notify: Notify, session: Callable[[], str]) -> None:
        super().__init__(store, notify)
        self._session = session

    def get(self, key: str, *, masked: bool = False) -> Json:
        """The value, or ABSENT."""
        sql = f"SELECT {'masked' if masked else 'value'} FROM state WHERE key = ?"
        rows = self.store.all(sql, (check_name(key, "key"),))
        return json.loads(rows[0][0]) if rows else ABSENT

    def stored(self, key: str) -> tuple[str, float] | None:
        """A key's JSON, and when it was set."""
        row = self.store.one("SELECT value, updated FROM state WHERE key = ?", (key,))
        return (row[0], row[1]) if row else None

    def prepare(self, key: str, value: Json, *, increment: bool = False) -> Callable[[], SetResult]:
        """Check a `set`, and return the write. So bad input creates no folder and takes no lock."""
        key = check_name(key, "key")
        if increment:
            amount = 1 if value is ABSENT else _number(value, "the amount")
            return lambda: self._increment(key, amount)
        if value is ABSENT:
            raise BadInput(f"give a value for {key!r}")
        raw = dump_json(value, "the value")
        masked = f'"{MASK}"' if is_secret_name(key) else mask_json(raw)
        return lambda: self._set(key, raw.decode(), masked)

    def save(self, key: str, value: str, masked: str, updated: float) -> None:
        """Store JSON as the newest key. Call in a write."""
        self.touch(grown=0 if self.store.one("SELECT 1 FROM state WHERE key = ?", (key,)) else 1)
        self.store.execute(
            """INSERT INTO state
            VALUES (?, (SELECT coalesce(max(position), 0) + 1 FROM state), ?, ?, ?)
            ON CONFLICT (key) DO UPDATE SET position = excluded.position,
                updated = excluded.updated, masked = excluded.masked, value = excluded.value""",
            (key, updated, masked, value),
        )

    def unset(self, key: str) -> UnsetResult:
        key = check_name(key, "key")
        with self.write():
            if not self.store.all("DELETE FROM state WHERE key = ? RETURNING 1", (key,)):
                raise NotFound(f"there is no key {key!r}")
            self.mark_removed(key)
            self.touch(grown=-1)
        return {"key": key}

    def newest(self, limit: int | None, *, masked: bool = False) -> Record:
        """The keys set last, oldest first."""
        rows = self._newest("masked" if masked else "value", row_limit(limit))
        values = json.loads(f"[{','.join(value for _, value in rows)}]")
        return {key: value for (key, _), value in zip(rows, values, strict=True)}

    def summary(self, *, masked: bool) -> StateSummary:
        """The state's part of `resume`."""
        newest = self.newest(RESUMED_KEYS, masked=masked)
        text = redact(self.user_text()) if masked else self.user_text()
        return {"state": newest, "more_keys": max(self.count() - len(newest), 0), "text": text}

    def count(self) -> int:
        return size(self.store, self.name)

    def recount(self) -> None:
        self.touch(grown=self.store.value("SELECT count(*) FROM state") - self.count())

    def user_text(self) -> str:
        return state_file.user_text(self.remarks())

    def parse(self, text: str) -> Document:
        from agentmem.layers.state_reader import parse

        return parse(text)

    def render(self, revision: str) -> str:
        from agentmem.layers.progress import progress_lines

        shown = {
            key: state_file.shown(masked) for key, masked in self._newest("masked", SHOWN_KEYS)
        }
        progress = progress_lines(self.store, self._session())
        return state_file.render(revision, shown, self.count(), self.remarks(), progress)

    def take_in(self, found: Document, base: Document | None) -> list[str]:
        if not found.removes and base and dict(found.entries).keys() & dict(base.entries).keys():
            found.removes = True  # Our front matter is there, but a tool has dropped its comments.
        return super().take_in(found, base)

    def is_disposable(self, text: str) -> bool:
        return state_file.is_all_ours(text)

    def is_cut_short(self, raw: bytes) -> bool:
        from agentmem.layers.state_reader import is_cut_short

        return is_cut_short(raw)

    def held(self, id: str) -> str | None:
        masked = self.store.value("SELECT masked FROM state WHERE key = ?", (id,))
        return masked and state_file.shown(masked)

    def is_stand_in(self, entry: str) -> bool:
        return MASK in entry or state_file.CUT in entry

    def put(self, id: str, entry: str) -> None:
        if self.is_stand_in(entry):
            raise BadInput("it is masked or cut short; agentmem set changes it")
        self.prepare(id, json.loads(entry))()

    def delete(self, id: str) -> None:
        self.unset(id)

    def _set(self, key: str, value: str, masked: str) -> SetResult:
        with self.write():
            if self.is_stand_in(value) and self.store.one(
                "SELECT 1 FROM state WHERE key = ? AND masked <> value AND value <> ?", (key, value)
            ):
                raise BadInput(f"this value holds a mask, and would overwrite what {key!r} hides")
            self.save(key, value, masked, time.time())
        return {"key": key, "value": json.loads(value)}

    def _increment(self, key: str, amount: float) -> SetResult:
        with self.write():
            old = self.get(key)
            return self.prepare(key, amount + (0 if old is ABSENT else _number(old, repr(key))))()

    def _newest(self, column: str, limit: int) -> list[tuple[str, str]]:
        sql = f"SELECT key, {column} FROM state ORDER BY position DESC LIMIT ?"
        return self.store.all(sql, (limit,))[::-1]


def _number(value: Json, what: str) -> float:
    """A number, also where a shell has set it as text."""
    if isinstance(value, str):
        for kind in (int, float):
            try:
                return kind(value)
            except ValueError:
                pass
    elif isinstance(value, int | float) and not isinstance(value, bool):
        return value
    raise BadInput(f"{what} is not a number, so it cannot be incremented")
