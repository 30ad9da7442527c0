"""Format 2 of long-term memory: memories can expire, and notes are no longer among them."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.store.migrations.database import Database

TABLES = """
ALTER TABLE memories ADD expires {REAL};
CREATE INDEX memories_by_expiry ON memories (expires)
    WHERE expires IS NOT NULL AND superseded IS NULL;
CREATE TABLE note_vectors (digest {TEXT} PRIMARY KEY, vector {BLOB} NOT NULL);
"""


def upgrade(database: Database) -> None:
    database.define(TABLES)
    _remove_copies_of_notes(database)
    # Terms are a feature's business, so the next recall renews them, up to this id.
    database.all(
        """INSERT INTO recall_marks SELECT 'old terms', CAST(id AS TEXT)
        FROM memories ORDER BY id DESC LIMIT 1"""
    )


def _remove_copies_of_notes(database: Database) -> None:
    """Format 1 searched notes through copies with negative ids."""
    if database.is_postgres:
        database.all("DELETE FROM memory_words WHERE id < 0")  # the vectors follow their words
    elif database.all("SELECT 1 FROM sqlite_master WHERE name = 'memory_words'"):
        database.all(
            """INSERT INTO memory_words (memory_words, rowid, words)
            SELECT 'delete', id, terms FROM memories WHERE id < 0"""
        )
        database.all("DELETE FROM memory_vectors WHERE block < 0")
    database.all("DELETE FROM memories WHERE id < 0")
    database.all("DELETE FROM recall_marks WHERE name = 'notes'")
