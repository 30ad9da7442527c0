"""Format 2 of errors and their fixes. errors/table.py explains the columns."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.store.migrations.database import Database

TABLES = """
ALTER TABLE errors ADD listing {TEXT} NOT NULL DEFAULT '';
ALTER TABLE errors ADD cause {TEXT} NOT NULL DEFAULT '';
ALTER TABLE errors ADD terms {TEXT} NOT NULL DEFAULT '';
ALTER TABLE errors ADD hint {TEXT};
ALTER TABLE errors ADD attempts {TEXT};
ALTER TABLE fixes ADD borrowed {INTEGER} NOT NULL DEFAULT 0;
CREATE TABLE error_terms (
    term {TEXT} NOT NULL,
    fingerprint {TEXT} NOT NULL,
    PRIMARY KEY (term, fingerprint)
) {WITHOUT_ROWID};
"""


def upgrade(database: Database) -> None:
    database.define(TABLES)
    # The empty term has the next look-up index these errors by the rules of its own release.
    database.all("INSERT INTO error_terms SELECT DISTINCT '', fingerprint FROM fixes")
    # Format 1 read fewer hand-written entries. A new revision has the file read again.
    database.all("UPDATE revisions SET revision = revision || '2' WHERE name = 'errors'")
