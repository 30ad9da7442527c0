"""Format 1: the first tables. Times are Unix seconds. Each table's module explains its columns."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.store.migrations.database import Database

STEPS = """
CREATE TABLE sessions (
    id {SERIAL},
    name {TEXT} NOT NULL UNIQUE,
    created {REAL} NOT NULL,
    updated {REAL} NOT NULL,
    last_number {INTEGER} NOT NULL DEFAULT 0,
    head {INTEGER},
    done {INTEGER} NOT NULL DEFAULT 0,
    floor {INTEGER} NOT NULL DEFAULT 0,
    lost {INTEGER} NOT NULL DEFAULT 0,
    managed {INTEGER} NOT NULL DEFAULT 0,
    finished {REAL},
    archived {REAL},
    summary {TEXT}
);
CREATE TABLE steps (
    session {INTEGER} NOT NULL,
    number {INTEGER} NOT NULL,
    name {TEXT} NOT NULL,
    status {TEXT} NOT NULL,
    standing {TEXT} NOT NULL DEFAULT 'current',
    parent {INTEGER},
    enclosing {INTEGER},
    fan {TEXT},
    started {REAL} NOT NULL,
    ended {REAL},
    exit_code {INTEGER},
    why {TEXT},
    error {TEXT},
    fingerprint {TEXT},
    host {TEXT},
    lease {TEXT},
    call {TEXT},
    cut {INTEGER} NOT NULL DEFAULT 0,
    masked {TEXT},
    input {BLOB},
    data {BLOB},
    output {BLOB},
    effects {BLOB},
    PRIMARY KEY (session, number)
);
CREATE UNIQUE INDEX steps_by_name ON steps (session, name) WHERE standing = 'current';
CREATE INDEX steps_superseded ON steps (session, name, number) WHERE standing = 'superseded';
CREATE INDEX steps_not_done ON steps (standing, status, session, number) WHERE status <> 'done';
CREATE INDEX steps_by_fan ON steps (session, fan) WHERE fan IS NOT NULL;
CREATE TABLE payloads (
    hash {BLOB} PRIMARY KEY,
    base {BLOB},
    generation {INTEGER} NOT NULL,
    size {INTEGER} NOT NULL,
    body {BLOB} NOT NULL
);
CREATE INDEX payloads_by_base ON payloads (base) WHERE base IS NOT NULL;
CREATE TABLE payload_uses (
    session {INTEGER} NOT NULL,
    number {INTEGER} NOT NULL,
    field {TEXT} NOT NULL,
    hash {BLOB} NOT NULL,
    PRIMARY KEY (session, number, field, hash)
) {WITHOUT_ROWID};
CREATE INDEX payload_uses_by_hash ON payload_uses (hash);
"""

LAYERS = """
CREATE TABLE layers (
    name {TEXT} PRIMARY KEY,
    revision {TEXT} NOT NULL,
    size {INTEGER} NOT NULL DEFAULT 0
) {WITHOUT_ROWID};
CREATE TABLE remarks (
    layer {TEXT} NOT NULL,
    position {INTEGER} NOT NULL,
    place {TEXT} NOT NULL,
    text {TEXT} NOT NULL,
    PRIMARY KEY (layer, position)
);
CREATE TABLE removed (
    id {TEXT} PRIMARY KEY
) {WITHOUT_ROWID};
CREATE TABLE state (
    key {TEXT} PRIMARY KEY,
    position {INTEGER} NOT NULL,
    updated {REAL} NOT NULL,
    masked {TEXT} NOT NULL,
    value {TEXT} NOT NULL
);
CREATE INDEX state_by_position ON state (position);
CREATE TABLE notes (
    id {TEXT} PRIMARY KEY,
    position {INTEGER} NOT NULL,
    created {REAL} NOT NULL,
    key {TEXT},
    pinned {INTEGER} NOT NULL,
    text {TEXT} NOT NULL
);
CREATE INDEX notes_by_position ON notes (position);
CREATE TABLE errors (
    fingerprint {TEXT} PRIMARY KEY,
    count {INTEGER} NOT NULL,
    first_seen {REAL} NOT NULL,
    last_seen {REAL} NOT NULL,
    title {TEXT} NOT NULL,
    excerpt {TEXT} NOT NULL
);
CREATE INDEX errors_by_time ON errors (last_seen);
CREATE TABLE error_places (
    fingerprint {TEXT} NOT NULL,
    session {TEXT} NOT NULL,
    step {TEXT} NOT NULL,
    last_seen {REAL} NOT NULL,
    PRIMARY KEY (fingerprint, session, step)
);
CREATE INDEX error_places_by_step ON error_places (step, session, last_seen);
CREATE TABLE fixes (
    fingerprint {TEXT} NOT NULL,
    position {INTEGER} NOT NULL,
    created {REAL} NOT NULL,
    text {TEXT} NOT NULL,
    PRIMARY KEY (fingerprint, position)
);
"""

MEMORIES = """
CREATE TABLE memories (
    id {SERIAL},
    uid {TEXT} NOT NULL UNIQUE,
    key {TEXT},
    kind {TEXT} NOT NULL,
    source {TEXT},
    tags {TEXT} NOT NULL,
    at {REAL} NOT NULL,
    created {REAL} NOT NULL,
    superseded {REAL},
    section {INTEGER} NOT NULL DEFAULT 0,
    embedded {INTEGER} NOT NULL DEFAULT 0,
    digest {TEXT} NOT NULL,
    terms {TEXT} NOT NULL,
    text {TEXT} NOT NULL
);
CREATE INDEX memories_by_key ON memories (key, superseded) WHERE key IS NOT NULL;
CREATE INDEX memories_by_digest ON memories (digest, source) WHERE superseded IS NULL;
CREATE INDEX memories_by_source ON memories (source, id) WHERE superseded IS NULL;
CREATE INDEX memories_to_embed ON memories (id) WHERE embedded = 0 AND superseded IS NULL;
CREATE TABLE recall_marks (
    name {TEXT} PRIMARY KEY,
    value {TEXT} NOT NULL
) {WITHOUT_ROWID};
"""

POSTGRES_ONLY = """
CREATE TABLE project (name TEXT NOT NULL, format INTEGER NOT NULL);
-- When a running step last gave a sign of life, by the server's clock: see postgres/leases.py.
ALTER TABLE steps ADD heard TIMESTAMPTZ DEFAULT clock_timestamp();
CREATE INDEX steps_by_lease ON steps (lease) WHERE lease IS NOT NULL;
CREATE TABLE memory_words (id BIGINT PRIMARY KEY, words TSVECTOR NOT NULL);
CREATE INDEX memory_words_by_word ON memory_words USING gin (words)
    WITH (gin_pending_list_limit = 64);
CREATE TABLE archive (
    name TEXT COLLATE "C",
    position INTEGER,
    piece BYTEA NOT NULL,
    PRIMARY KEY (name, position)
);
ALTER TABLE archive ALTER piece SET STORAGE EXTERNAL;  -- it comes compressed
CREATE FUNCTION as_text(payload BYTEA) RETURNS TEXT STABLE STRICT LANGUAGE plpgsql AS $$
BEGIN
    RETURN convert_from(payload, 'UTF8');
EXCEPTION WHEN data_exception THEN  -- packed, or not text
    RETURN NULL;
END $$;
"""


def upgrade(database: Database) -> None:
    database.define(STEPS + LAYERS + MEMORIES)
    if database.is_postgres:
        database.define(POSTGRES_ONLY)
