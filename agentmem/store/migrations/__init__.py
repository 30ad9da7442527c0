"""The way from each format of the store to the next, for both databases.

A migration is a function. An adapter runs all that are due in one transaction, under its widest
lock, so a store is always wholly of one format. A released migration never changes, and imports
no feature, since features move on.
"""

from __future__ import annotations

from agentmem.exceptions import StoreError
from agentmem.store.base import FORMAT
from agentmem.store.migrations import format1, format2

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.store.migrations.database import Database

# MIGRATIONS[n] leads from format n to format n + 1.
MIGRATIONS = [format1.upgrade, format2.upgrade]
assert len(MIGRATIONS) == FORMAT


def upgrade(database: Database, found: int, target: int = FORMAT) -> None:
    """Bring a store of format `found` up to date, or only as far as `target`."""
    check_not_newer(found)
    for migration in MIGRATIONS[found:target]:
        migration(database)


def check_not_newer(found: int) -> None:
    if found > FORMAT:
        raise StoreError(
            f"this store has format {found}, from a newer agentmem; this one reads up to {FORMAT}",
            "upgrade agentmem; the store was left as it is",
        )
