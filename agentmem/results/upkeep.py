"""What the methods for upkeep return."""

from typing import TypedDict


class Counts(TypedDict):
    """How many there are of each kind."""

    # Sessions that are not archived.
    sessions: int
    # Steps, abandoned and superseded ones included.
    steps: int
    # Keys of the state.
    keys: int
    notes: int
    errors: int
    # Long-term memories, superseded ones included.
    memories: int


class TransferResult(Counts):
    """How much an export holds, or how much of an import was new."""

    # Files that `compact` had written.
    archives: int


class StoreSize(Counts):
    """How much a store holds."""

    # What the database takes on the disk. A dry run cannot tell it for afterwards.
    bytes: int | None


class Removed(TypedDict):
    """How many of each kind left the database, or in a dry run would."""

    sessions: int
    steps: int
    memories: int
    errors: int


class CompactResult(TypedDict):
    """What `compact` did, or would do."""

    # Whether nothing was changed.
    dry_run: bool
    # Whether what left the database was deleted without an archive.
    purge: bool
    removed: Removed
    # The names of the new archives, each of which `import_` takes.
    archives: list[str]
    before: StoreSize
    after: StoreSize


class LayerSize(TypedDict):
    """How full one part of the memory is."""

    # One of notes, state, errors, memories, steps, database and archive.
    name: str
    size: int
    # The size up to which it works best, if there is one. No write is refused beyond it.
    limit: int | None
    # What `size` and `limit` count, such as characters or bytes.
    unit: str
    # What to do about it, once it is beyond the limit.
    advice: str | None


class DoctorResult(TypedDict):
    """The health of the store and of its files."""

    # Whether there is no problem at all.
    ok: bool
    # The database's path, or its server and project.
    store: str
    # Whether the database itself is damaged, and not just a file beside it.
    damaged: bool
    # A sentence for each problem.
    problems: list[str]
    # A sentence for each thing that a repair did.
    repaired: list[str]
    # The sessions that may have lost steps.
    lost: list[str]
    # Empty while the database is damaged.
    layers: list[LayerSize]
    # What to do next.
    advice: list[str]
