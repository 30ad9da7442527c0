"""`sql`: a user's query over the documented views."""

from __future__ import annotations

from agentmem.steps.payloads import Payloads
from agentmem.store.views import distinct_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from agentmem.layers.files import Files
    from agentmem.store.base import Row, Store


def query_rows(store: Store, files: Files, query: str) -> tuple[list[str], Iterable[Row]]:
    files.read(*files.synced)
    columns, rows = store.query_views(query, Payloads(store).pieces)
    return distinct_names(columns), rows
