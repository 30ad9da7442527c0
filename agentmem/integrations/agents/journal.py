"""What the hooks keep about conversations, and all of the SQL on it.

It is personal, so it lies in `local/conversations.db` and never in the project's store.
"""

from __future__ import annotations

import json
import time

from agentmem.steps.conversations import delete_links
from agentmem.store.personal import PersonalStore

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from agentmem.store.folder import Folder

KEPT = 14 * 86400  # seconds

WORKING, ANSWERED, CLOSED = "working", "answered", "closed"  # the states of a conversation
BEGUN, RAN, CUT_OFF = "begun", "ran", "cut off"  # and those of a call

_SCHEMA = """
CREATE TABLE IF NOT EXISTS conversations (
    id TEXT PRIMARY KEY, at REAL, state TEXT, host TEXT, prompted REAL,
    first_prompt TEXT, last_prompt TEXT, answer TEXT
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS touched (
    conversation TEXT, path TEXT, at REAL, PRIMARY KEY (conversation, path)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS shown (
    reader TEXT, item TEXT, call_id TEXT, at REAL, PRIMARY KEY (reader, item)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS failed_calls (
    conversation TEXT, command TEXT, fingerprint TEXT, at REAL, retried REAL,
    PRIMARY KEY (conversation, command)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS calls (
    number INTEGER PRIMARY KEY AUTOINCREMENT, at REAL, conversation TEXT, call_id TEXT,
    transcript TEXT, summary TEXT, target TEXT, details TEXT, decides_status INTEGER,
    state TEXT, status INTEGER, output TEXT
)"""


class Conversation:
    def __init__(self, row: tuple[Any, ...]) -> None:
        self.id: str = row[0]
        self.at: float = row[1]  # when it was last prompted, or answered
        self.state: str = row[2]
        self.host: str = row[3]  # the process that runs it, if that is known
        self.prompted: float = row[4]
        self.first_prompt: str = row[5]
        self.last_prompt: str = row[6]
        self.answer: str = row[7]  # to the last prompt


class Call:
    """One outward action of a tool call. A shell line can hold several."""

    def __init__(self, row: tuple[Any, ...]) -> None:
        self.number: int = row[0]
        self.at: float = row[1]
        self.conversation: str = row[2]
        self.call_id: str = row[3]
        self.transcript: str = row[4]
        self.summary: str = row[5]
        self.target: str = row[6]
        self.details: dict[str, str] = json.loads(row[7])
        self.decides_status = bool(row[8])
        self.state: str = row[9]
        self.status: int | None = row[10]
        self.output: str = row[11]


class Journal:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        # A conversation may move between worktrees, and a release is the same from each.
        home = folder.worktree.shared.folder if folder.worktree else folder
        self.store = PersonalStore(home, "conversations.db", _SCHEMA)

    def delete_expired(self) -> None:
        before = time.time() - KEPT
        for table in ("conversations", "touched", "shown", "failed_calls", "calls"):
            if self.store.read(f"SELECT 1 FROM {table} WHERE at < ? LIMIT 1", before):
                self.store.write(f"DELETE FROM {table} WHERE at < ?", before)
        delete_links(self._folder, before)

    # Conversations

    def conversation(self, id: str) -> Conversation | None:
        rows = self.store.read("SELECT * FROM conversations WHERE id = ?", id)
        return Conversation(rows[0]) if rows else None

    def others(self, id: str, limit: int) -> list[Conversation]:
        """The most recent first."""
        sql = "SELECT * FROM conversations WHERE id != ? AND at > ? ORDER BY at DESC LIMIT ?"
        return list(map(Conversation, self.store.read(sql, id, time.time() - KEPT, limit)))

    def record_prompt(self, id: str, host: str, prompt: str) -> None:
        """Without a `prompt`, the conversation is at work again on the last one."""
        self.store.write(
            """INSERT INTO conversations VALUES (?1, ?2, ?3, ?4, ?2, ?5, ?5, '')
            ON CONFLICT (id) DO UPDATE SET at = ?2, state = ?3, host = ?4, prompted = ?2,
                first_prompt = iif(first_prompt = '', ?5, first_prompt),
                last_prompt = iif(?5 = '', last_prompt, ?5), answer = iif(?5 = '', answer, '')""",
            *(id, time.time(), WORKING, host, prompt),
        )

    def record_answer(self, id: str, answer: str) -> None:
        self.store.write(
            """INSERT INTO conversations VALUES (?1, ?2, ?3, '', ?2, '', '', ?4)
            ON CONFLICT (id) DO UPDATE SET at = ?2, state = ?3,
                answer = iif(?4 = '', answer, ?4)""",
            *(id, time.time(), ANSWERED, answer),
        )

    def record_end(self, id: str) -> None:
        if (found := self.conversation(id)) and found.state == WORKING:
            self.store.write("UPDATE conversations SET state = ? WHERE id = ?", CLOSED, id)

    def touched(self, conversation: str) -> list[str]:
        sql = "SELECT path FROM touched WHERE conversation = ? ORDER BY at DESC, path"
        return [path for (path,) in self.store.read(sql, conversation)]

    def record_touched(self, conversation: str, paths: Iterable[str]) -> None:
        with self.store:
            for path in paths:
                sql = "INSERT OR REPLACE INTO touched VALUES (?, ?, ?)"
                self.store.write(sql, conversation, path, time.time())

    # What an agent has been told

    def shown(self, reader: str) -> dict[str, str]:
        """Each item, with the id of the tool call in answer to which it was shown."""
        return dict(self.store.read("SELECT item, call_id FROM shown WHERE reader = ?", reader))

    def record_shown(self, reader: str, item: str, call_id: str = "") -> None:
        sql = "INSERT OR IGNORE INTO shown VALUES (?, ?, ?, ?)"
        self.store.write(sql, reader, item, call_id, time.time())

    def forget_stops(self, reader: str) -> None:
        self.store.write("DELETE FROM shown WHERE reader = ? AND item LIKE 'call:%'", reader)

    # Commands that failed, until they pass

    def record_failure(self, conversation: str, command: str, fingerprint: str) -> None:
        sql = "INSERT OR REPLACE INTO failed_calls VALUES (?, ?, ?, ?, NULL)"
        self.store.write(sql, conversation, command, fingerprint, time.time())

    def has_failures(self, conversation: str) -> bool:
        sql = "SELECT 1 FROM failed_calls WHERE conversation = ? LIMIT 1"
        return bool(self.store.read(sql, conversation))

    def record_retry(self, conversation: str, command: str) -> None:
        sql = "UPDATE failed_calls SET retried = ? WHERE conversation = ? AND command = ?"
        self.store.write(sql, time.time(), conversation, command)

    def take_failure(self, conversation: str, command: str) -> tuple[str, float | None] | None:
        """The fingerprint of the command's last error, and when it was last tried again."""
        where = "FROM failed_calls WHERE conversation = ? AND command = ?"
        rows = self.store.read(f"SELECT fingerprint, retried {where}", conversation, command)
        if not rows:
            return None
        self.store.write(f"DELETE {where}", conversation, command)
        return rows[0][0], rows[0][1]

    # Outward calls, the most recent first

    def calls_to(self, target: str, since: float) -> list[Call]:
        return self._calls("target = ? AND at > ?", target, since)

    def open_calls(self, conversation: str, call_id: str) -> list[Call]:
        where = "conversation = ? AND call_id = ? AND state = ?"
        return self._calls(where, conversation, call_id, BEGUN)

    def recent_calls(self, conversation: str, since: float) -> list[Call]:
        """Those of the conversation, and of any other since the given time."""
        return self._calls("conversation = ? OR at > ?", conversation, since)

    def record_intent(
        self,
        conversation: str,
        call_id: str,
        transcript: str,
        *,
        summary: str,
        target: str,
        details: dict[str, str],
        decides_status: bool,
    ) -> None:
        self.store.write(
            "INSERT INTO calls VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, '')",
            *(time.time(), conversation, call_id, transcript, summary, target),
            *(json.dumps(details), decides_status, BEGUN),
        )

    def record_result(self, call: Call) -> None:
        sql = "UPDATE calls SET state = ?, status = ?, output = ? WHERE number = ?"
        self.store.write(sql, call.state, call.status, call.output, call.number)

    def delete_call(self, call: Call) -> None:
        self.store.write("DELETE FROM calls WHERE number = ?", call.number)

    def _calls(self, where: str, *values: object) -> list[Call]:
        sql = f"SELECT * FROM calls WHERE {where} ORDER BY number DESC"
        return list(map(Call, self.store.read(sql, *values)))
