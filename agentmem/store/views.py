"""The views that `sql` offers, as docs/upkeep.md describes them. Their columns only ever grow.

They are named as users would guess, so they shadow the tables of the same names.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def views(schema: str, time: Callable[[str], str], text: Callable[[str], str]) -> dict[str, str]:
    """Each view's SELECT over the tables in `schema`.

    `time(column)` is SQL for Unix seconds as `2025-03-31T12:00:00Z`. `text(column)` is SQL for a
    step's payload as UTF-8 text, or NULL where it cannot be had: one that begins with a zero byte
    is packed (see steps/payloads.py).
    """
    return {
        "sessions": f"""SELECT name,
            CASE WHEN archived IS NOT NULL THEN 'archived'
                 WHEN finished IS NOT NULL THEN 'finished' ELSE 'open' END AS status,
            last_number AS steps, done, {time("created")} AS created, {time("updated")} AS updated,
            {time("finished")} AS finished, summary, job
            FROM {schema}.sessions""",
        "steps": f"""SELECT s.name AS session, number, t.name, status, standing, parent,
            {time("started")} AS started, {time("ended")} AS ended, ended - started AS duration,
            t.exit_code, why, error, fingerprint, host,
            {text("input")} AS input, {text("data")} AS data, {text("output")} AS stdout,
            key
            FROM {schema}.steps t JOIN {schema}.sessions s ON s.id = t.session
            WHERE s.archived IS NULL""",
        "state": f"SELECT key, value, {time('updated')} AS updated FROM {schema}.state",
        "notes": f"SELECT id, key, text, pinned, {time('created')} AS created FROM {schema}.notes",
        "errors": f"""SELECT fingerprint, title, count,
            (SELECT text FROM {schema}.fixes f WHERE f.fingerprint = e.fingerprint
             ORDER BY position DESC LIMIT 1) AS fix,
            {time("first_seen")} AS first_seen, {time("last_seen")} AS last_seen, excerpt AS message
            FROM {schema}.errors e""",
        "memories": f"""SELECT id, key, kind, text, source,
            trim(replace(tags, '\n', ','), ',') AS tags, {time("at")} AS at,
            {time("superseded")} AS superseded, {time("expires")} AS expires
            FROM {schema}.memories""",
    }


def distinct_names(columns: list[str]) -> list[str]:
    """A result's columns, as keys of a JSON object: a second `name` becomes `name_2`."""
    names: list[str] = []
    for column in columns:
        candidates = (f"{column}_{n}" if n > 1 else column for n in range(1, len(columns) + 2))
        names.append(next(name for name in candidates if name not in names))
    return names
