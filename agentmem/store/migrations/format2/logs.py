"""Format 2 of the logs of attempts, and of a job's heartbeat."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.store.migrations.database import Database

_LOGS = """
CREATE TABLE logs (
    session {INTEGER} NOT NULL,
    number {INTEGER} NOT NULL,
    started {REAL} NOT NULL,
    upto {INTEGER} NOT NULL,
    body {BLOB} NOT NULL,
    PRIMARY KEY (session, number, started, upto)
);
"""
_HEARTBEAT = """
ALTER TABLE sessions ADD heard TIMESTAMPTZ DEFAULT clock_timestamp();
CREATE INDEX sessions_by_lease ON sessions (lease) WHERE lease IS NOT NULL;
"""


def upgrade(database: Database) -> None:
    database.define(_LOGS + _HEARTBEAT if database.is_postgres else _LOGS)
