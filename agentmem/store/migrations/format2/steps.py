"""Format 2 of sessions and steps: what staleness, keys, outputs and jobs need."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.store.migrations.database import Database

_TABLES = """
ALTER TABLE sessions ADD clock {INTEGER} NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD changed {INTEGER} NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD rewinds {INTEGER} NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD has_outputs {INTEGER} NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD empty_lists {TEXT};
ALTER TABLE sessions ADD job {TEXT};
ALTER TABLE sessions ADD job_call {TEXT};
ALTER TABLE sessions ADD exit_code {INTEGER};
ALTER TABLE sessions ADD lease {TEXT};
ALTER TABLE steps ADD item {TEXT} NOT NULL DEFAULT '';
ALTER TABLE steps ADD item_of {TEXT};
ALTER TABLE steps ADD tick {INTEGER} NOT NULL DEFAULT 0;
ALTER TABLE steps ADD first_tick {INTEGER};
ALTER TABLE steps ADD first_done {INTEGER};
ALTER TABLE steps ADD changed {INTEGER};
ALTER TABLE steps ADD renewed {INTEGER};
ALTER TABLE steps ADD outcome {TEXT};
ALTER TABLE steps ADD earlier {TEXT};
ALTER TABLE steps ADD key {TEXT};
ALTER TABLE steps ADD conversation {TEXT};
ALTER TABLE steps ADD refused {TEXT};
ALTER TABLE steps ADD ignored {TEXT};
ALTER TABLE steps ADD outputs {TEXT};
ALTER TABLE steps ADD listing {BLOB};
ALTER TABLE steps ADD kept {BLOB};
CREATE INDEX steps_changed ON steps (session, first_done, changed) WHERE changed IS NOT NULL;
CREATE INDEX steps_changed_by_item ON steps (session, item) WHERE changed IS NOT NULL;
CREATE INDEX steps_changed_by_fan ON steps (session, item_of, changed) WHERE changed IS NOT NULL;
CREATE INDEX steps_with_outputs ON steps (session, item, number) WHERE outputs IS NOT NULL;
CREATE TABLE losses (noticed {REAL} NOT NULL);
"""


def upgrade(database: Database) -> None:
    database.define(_TABLES)
    database.all("INSERT INTO losses SELECT 0 FROM layers WHERE name = 'lost'")
    database.all("DELETE FROM layers WHERE name = 'lost'")
    # A process that outlived its session could make a step its own parent.
    database.all("UPDATE steps SET parent = NULL WHERE parent >= number")
    database.all("UPDATE steps SET enclosing = NULL WHERE enclosing >= number")
