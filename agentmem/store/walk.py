"""Reads a table of any length in flat memory."""

from __future__ import annotations

from agentmem.store.base import placeholders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from agentmem.store.base import Store
    from agentmem.values import Record

_PAGE = 200


def walk(
    store: Store,
    table: str,
    key: Sequence[str],
    columns: Iterable[str] = (),
    where: str = "1 = 1",
    values: Sequence[object] = (),
    after: Sequence[object] = (),
) -> Iterator[Record]:
    """Rows in the order of `key`, which is unique among them. They may be deleted meanwhile."""
    names, order = list(dict.fromkeys([*key, *columns])), ", ".join(key)
    select = (
        f"SELECT {', '.join(names)} FROM {table} WHERE {where} {{}} ORDER BY {order} LIMIT {_PAGE}"
    )
    onward = select.format(f"AND ({order}) > ({placeholders(len(key))})")
    page = store.all(onward if after else select.format(""), (*values, *after))
    while page:
        yield from (dict(zip(names, row, strict=True)) for row in page)
        page = store.all(onward, (*values, *page[-1][: len(key)])) if len(page) == _PAGE else []
