"""Format 2 of notes and state."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.store.migrations.database import Database


def upgrade(database: Database) -> None:
    # Format 1 kept less of NOTES.md. A new revision has the file read again by the next command.
    database.all("UPDATE layers SET revision = revision || '2' WHERE name = 'notes'")
    # A process of the older release that is still connected would write the files its own way, and
    # publish private errors. Without this table it can only finish its steps.
    database.define("ALTER TABLE layers RENAME TO revisions;")
