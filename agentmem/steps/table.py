"""All SQL on `steps`, `sessions` and `losses`. model.py explains the columns.

Conditions are spelt so that the partial indexes apply, which is why `status <> 'done'` stands
beside a narrower test of the status.
"""

from __future__ import annotations

import time
from functools import lru_cache

from agentmem.steps.model import (
    DONE,
    FAILED,
    INTERRUPTED,
    LIGHT_COLUMNS,
    RUNNING,
    SESSION_COLUMNS,
    STEP_COLUMNS,
    Session,
    Step,
)
from agentmem.store.base import ALIVE, placeholders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

    from agentmem.store.base import Row, Store
    from agentmem.values import Record

    # The steps that share a first `prefix/` and a holder, which is the number of the step that
    # encloses them, or else the negative number of their parent.
    Siblings = tuple[str, int]

_NOT_DONE = """status <> 'done'
    AND status IN ('running', 'started', 'interrupted', 'failed', 'waiting')"""
# PostgreSQL plans while a table is small, and would go on to walk all names of a large session.
# Spelt so, the condition does not offer it that index.
_CURRENT = "(standing = 'current') IS TRUE"
_IN_SESSION = "session = (SELECT id FROM sessions WHERE name = ?)"
_CLOCK = "(SELECT clock FROM sessions WHERE id = session)"
_SESSIONS = f"SELECT {','.join(SESSION_COLUMNS)} FROM sessions "
_LIGHT_STEPS = f"SELECT {','.join(LIGHT_COLUMNS)} FROM steps WHERE "
_WHOLE_STEPS = f"SELECT {','.join(STEP_COLUMNS)} FROM steps WHERE "
_DONE_AMONG = """SELECT archived, lost, sessions.changed,
    steps.name, ended, conversation, CASE WHEN call IS NOT NULL AND (tick < sessions.changed
        OR outputs IS NOT NULL OR enclosing IS NOT NULL OR call LIKE '%"after"%') THEN 1 ELSE 0 END
    FROM sessions LEFT JOIN steps ON session = (SELECT id FROM sessions WHERE name = ?)
    AND standing = 'current' AND status = 'done' AND steps.name IN ({})
    WHERE sessions.name = ?"""
_IS_DONE = _DONE_AMONG.format("?")
_HOLDER = "coalesce(enclosing, -coalesce(parent, 0))"
_WITHIN_SIBLINGS = f"(name > ? AND name < ? AND ({_HOLDER} = ? OR coalesce(enclosing, 0) > ?))"
_LAST_CHARACTER = "\U0010ffff"
_PAGE = 500
ALL = 2**62  # as a limit


class Table:
    def __init__(self, store: Store) -> None:
        self._store = store

    # Sessions

    def session(self, name: str) -> Session | None:
        return _first_session(self._store.all(f"{_SESSIONS} WHERE name = ?", (name,)))

    def session_by_id(self, id: int) -> Session | None:
        return _first_session(self._store.all(f"{_SESSIONS} WHERE id = ?", (id,)))

    def recent_sessions(self, limit: int) -> list[Session]:
        return self._sessions("ORDER BY updated DESC LIMIT ?", (limit,))

    def last_used_session(self) -> Session | None:
        sql = f"{_SESSIONS} WHERE updated = (SELECT max(updated) FROM sessions)"
        return _first_session(self._store.all(sql))

    def all_sessions(self) -> Iterator[Session]:
        """In flat memory, the oldest first."""
        after = 0
        while page := self._sessions(f"WHERE id > ? ORDER BY id LIMIT {_PAGE}", (after,)):
            yield from page
            after = page[-1].id

    def sessions_finished_last(self, limit: int) -> list[Session]:
        where = "WHERE finished IS NOT NULL AND archived IS NULL"
        return self._sessions(f"{where} ORDER BY finished DESC LIMIT ?", (limit,))

    def sessions_under(self, prefix: str) -> list[Session]:
        return self._sessions("WHERE name >= ? AND name < ?", (prefix, prefix + _LAST_CHARACTER))

    def sessions_created_at(self, created: float) -> list[Session]:
        return self._sessions("WHERE created = ?", (created,))

    def sessions_summed_up_as(self, texts: Sequence[str]) -> list[Session]:
        return self._sessions(f"WHERE summary IN ({placeholders(len(texts))})", texts)

    def runs_of_job(self, job: str, limit: int, *, passed: bool = False) -> list[Session]:
        """The newest first. Their names begin with the job's, which lets the index find them."""
        where = "WHERE name > ? AND name < ? AND job = ?"
        if passed:
            where += " AND exit_code = 0 AND finished IS NOT NULL"
        return self._sessions(f"{where} ORDER BY id DESC LIMIT ?", (job, f"{job}.", job, limit))

    def unfinished_jobs(self, among_last: int) -> list[Session]:
        """Only the newest sessions are looked at, since every write asks this."""
        where = "id > (SELECT max(id) FROM sessions) - ? AND job IS NOT NULL AND finished IS NULL"
        return self._sessions(f"WHERE {where} ORDER BY id DESC", (among_last,))

    def count_sessions(self) -> int:
        return int(self._store.value("SELECT count(*) FROM sessions WHERE archived IS NULL"))

    def add_session(self, session: Session) -> None:
        """Give it its row and its id. Another writer may be adding the same one."""
        on_conflict = "ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING id"
        session.id = self._store.insert("sessions", vars(session), on_conflict)[0][0]

    def update_session(self, session: Session, changes: Record) -> None:
        self._store.update("sessions", changes, id=session.id)
        vars(session).update(changes)

    def delete_session(self, session: Session) -> None:
        self._store.execute("DELETE FROM sessions WHERE id = ?", (session.id,))

    def _sessions(self, clause: str, values: Sequence[object]) -> list[Session]:
        return list(map(_session, self._store.all(_SESSIONS + clause, values)))

    # Loss

    def has_lost_sessions(self) -> bool:
        """Whether a repair lost whole sessions, of which any that seems new may be one."""
        return bool(self._store.one("SELECT 1 FROM losses"))

    def note_lost_sessions(self) -> None:
        if not self.has_lost_sessions():
            self._store.insert("losses", {"noticed": time.time()})

    def sessions_with_loss(self) -> list[Session]:
        return self._sessions("WHERE lost > 0 ORDER BY id", ())

    def accept_loss(self) -> None:
        self._store.execute("UPDATE sessions SET lost = 0 WHERE lost > 0")
        self._store.execute("DELETE FROM losses")

    # Reading steps. Their status is as of now; their payloads come only if `whole`.

    def look_up(
        self, session: str, name: str, enclosing: int | None, fan: str | None
    ) -> Callable[[], tuple[Session | None, Step | None, Step | None, Step | None]]:
        """Asks for a session, the newest step of a name, a numbered one, and the first of a fan.

        The result gives them when it is called, so that many look-ups can share a round trip.
        """
        later = self._store.later
        sessions = later(f"{_SESSIONS} WHERE name = ?", (session,))
        steps = [
            later(f"{select}{_IN_SESSION} AND {where}", (session, value)) if value else list
            for select, where, value in (
                (_WHOLE_STEPS, "name = ? AND standing = 'current'", name),
                (_LIGHT_STEPS, "number = ?", enclosing),
                (_LIGHT_STEPS, "fan = ?", fan),
            )
        ]

        def found() -> tuple[Session | None, Step | None, Step | None, Step | None]:
            newest, outer, first = (_step(rows[0]) if (rows := read()) else None for read in steps)
            if newest and newest.lease:
                self._ask_leases([newest], _WHOLE_STEPS)
            return _first_session(sessions()), newest, outer, first

        return found

    def newest(self, session: int, name: str, *, whole: bool = False) -> Step | None:
        where = "session = ? AND name = ? AND standing = 'current'"
        return next(iter(self._steps(where, (session, name), whole=whole)), None)

    def numbered(self, session: int, number: int, *, whole: bool = False) -> Step | None:
        where = "session = ? AND number = ?"
        return next(iter(self._steps(where, (session, number), whole=whole)), None)

    def first_of_fan(self, session: int, fan: str) -> Step | None:
        return next(iter(self._steps("session = ? AND fan = ?", (session, fan))), None)

    def newest_of_each(self, session: int, names: Sequence[str]) -> list[Step]:
        """Whole steps."""
        where = f"session = ? AND standing = 'current' AND name IN ({placeholders(len(names))})"
        return self._steps(where, (session, *names), whole=True)

    def done_among(self, session: str, names: Sequence[str]) -> list[Row]:
        """The least that `done` needs, as it is the commonest question.

        A row has the session's `archived`, `lost` and `changed`, then the `name`, `ended` and
        `conversation` of a done step, and whether it could be stale or have lost an output. No row
        means no session.
        """
        sql = _IS_DONE if len(names) == 1 else _DONE_AMONG.format(placeholders(len(names)))
        return self._store.all(sql, (session, *names, session))

    def not_done(self, session: int, *, whole: bool = False) -> list[Step]:
        """The newest step of each name that is not done, by number."""
        where = f"{_NOT_DONE} AND standing = 'current' AND session = ?"
        steps = self._steps(where, (session,), whole=whole)
        return sorted((step for step in steps if step.status != DONE), key=lambda s: s.number)

    def with_status(
        self,
        statuses: Sequence[str],
        *,
        session: int | None = None,
        before: int = ALL,
        leased: bool | None = None,
        newest_first: bool = False,
        limit: int = ALL,
        apart_from: Sequence[Siblings] = (),
    ) -> list[Step]:
        """Current steps that are stored with one of these statuses, none of which is done."""
        where, values = _among(statuses, "current", session, before, leased)
        where, values = _apart_from(apart_from, where, values)
        if session is not None and len(statuses) == 1:  # else the index does not give the order
            where += " ORDER BY number DESC" if newest_first else " ORDER BY number"
        return self._steps(f"{where} LIMIT ?", (*values, limit))

    def count_with_status(
        self,
        statuses: Sequence[str],
        *,
        session: int,
        standing: str = "current",
        before: int = ALL,
        leased: bool | None = None,
        apart_from: Sequence[Siblings] = (),
    ) -> int:
        where, values = _among(statuses, standing, session, before, leased)
        where, values = _apart_from(apart_from, where, values)
        return int(self._store.value(f"SELECT count(*) FROM steps WHERE {where}", values))

    def count_by_status(self, statuses: Sequence[str], session: int | None = None) -> list[Row]:
        """The session, status and count of current steps, apart from those that a lease tells."""
        where, values = _among(statuses, "current", session, ALL, None)
        sql = f"""SELECT session, status, count(*) FROM steps
            WHERE {where} AND (status = 'failed' OR lease IS NULL) GROUP BY status, session"""
        return self._store.all(sql, values)

    def sum_up(
        self, session: int, siblings: Siblings, before: int, *, with_done: bool = True
    ) -> list[Row]:
        """Siblings below a number in groups, apart from abandoned steps and those a lease tells.

        A row has the standing, status and fingerprint, the count, the lowest number, the first
        start and the last end. Counting those that are done and current reads each of their rows.
        """
        prefix, holder = siblings
        sums = "count(*), min(number), min(started), max(ended) FROM steps"
        groups = f"SELECT standing, status, fingerprint, {sums} WHERE {{}} GROUP BY 1, 2, 3"
        # The expressions keep the planner on the one index that suits each part.
        among = f"session = ? AND {{0}} > ? AND {{0}} < ? AND number + 0 < ? AND {_HOLDER} = ?"
        by_name, by_status = among.format("name"), among.format("name || ''")
        unleased = f"standing = 'current' AND {_NOT_DONE} AND (status = 'failed' OR lease IS NULL)"
        parts = [
            groups.format(f"{by_status} AND {unleased}"),
            groups.format(f"{by_name} AND standing = 'superseded'"),
        ]
        if with_done:
            done = f"{by_name} AND standing = 'current' AND status = 'done'"
            parts.append(f"SELECT 'current', 'done', NULL, {sums} WHERE {done}")
        values = (session, f"{prefix}/", f"{prefix}0", before, holder) * len(parts)
        return [row for row in self._store.all(" UNION ALL ".join(parts), values) if row[3]]

    def count_names(self, session: int, prefix: str) -> int:
        """How many names begin with `prefix`. It reads only an index."""
        where = "session = ? AND standing = 'current' AND name >= ? AND name < ?"
        values = (session, prefix, prefix + _LAST_CHARACTER)
        return int(self._store.value(f"SELECT count(*) FROM steps WHERE {where}", values))

    def under_prefix(self, session: int, prefix: str, *, whole: bool = False) -> Iterator[Step]:
        """The newest step of each name that begins with `prefix`, by name."""
        where = "session = ? AND standing = 'current' AND name {} ? AND name < ? ORDER BY name"
        after, comparison = prefix, ">="
        while page := self._steps(
            f"{where.format(comparison)} LIMIT 200",
            (session, after, prefix + _LAST_CHARACTER),
            whole=whole,
        ):
            yield from page
            after, comparison = page[-1].name, ">"

    def by_number(
        self, session: int, *, after: int = 0, until: int = ALL, whole: bool = False
    ) -> Iterator[Step]:
        """Every attempt, in flat memory. Steps may be deleted meanwhile."""
        where = "session = ? AND number > ? AND number <= ? ORDER BY number LIMIT ?"
        size = 200 if whole else 2000
        while page := self._steps(where, (session, after, until, size), whole=whole):
            yield from page
            after = page[-1].number

    def latest(
        self, session: int, before: int, limit: int, apart_from: Sequence[Siblings] = ()
    ) -> list[Step]:
        """The attempts just below a number, the newest first."""
        where, values = _apart_from(apart_from, "session = ? AND number < ?", (session, before))
        return self._steps(f"{where} ORDER BY number DESC LIMIT ?", (*values, limit))

    def count_steps(self, session: int | None = None) -> int:
        where, values = ("", ()) if session is None else ("WHERE session = ?", (session,))
        return int(self._store.value(f"SELECT count(*) FROM steps {where}", values))

    def _steps(self, where: str, values: Sequence[object], *, whole: bool = False) -> list[Step]:
        select = _WHOLE_STEPS if whole else _LIGHT_STEPS
        steps = list(map(_step, self._store.all(select + where, values)))
        self._ask_leases(steps, select)
        return steps

    def _ask_leases(self, steps: list[Step], select: str) -> None:
        """Nobody writes "interrupted" when a runner is killed. Its lease tells."""
        leased = {
            step.lease: step for step in steps if step.lease and step.status not in (DONE, FAILED)
        }
        for token, state in self._store.leases.states(list(leased)).items() if leased else ():
            step = leased[token]
            if state == ALIVE:
                step.status = RUNNING
                continue
            # The runner may have recorded its result, and let go, since we read the row.
            again = f"{select}session = ? AND number = ?"
            for row in self._store.all(again, (step.session, step.number)):
                vars(step).update(vars(_step(row)))
            if step.lease and step.status not in (DONE, FAILED):
                step.status = INTERRUPTED

    # What staleness and outputs ask

    def changed_since(self, step: Step, limit: int) -> list[Step]:
        """The steps that were done before `step` first began, and have changed since it ran.

        For an item of a fan-out, other items are left out.
        """
        where = f"session = ? AND changed IS NOT NULL AND {_CURRENT} AND changed > ?"
        values = (step.session, step.tick, step.began)
        if not step.item:
            return self._steps(f"{where} AND first_done < ? LIMIT ?", (*values, limit))
        # The sum keeps the planner off the index on first_done, which every item would scan.
        where += " AND first_done + 0 < ?"
        return [
            found
            for condition, items in _same_item(step.item)
            for found in self._steps(f"{where} AND {condition} LIMIT ?", (*values, *items, limit))
        ]

    def changed_or_new_under(self, step: Step, prefix: str, limit: int) -> list[Step]:
        """The steps under `prefix` that have changed, or were first done, since `step` ran."""
        # The expression keeps the planner off the index on names, which may hold a million items.
        under = f"session = ? AND {_CURRENT} AND substr(name, 1, ?) = ?"
        values = (step.session, len(prefix), prefix)
        changed = f"{under} AND changed IS NOT NULL AND changed > ? LIMIT ?"
        new = f"{under} AND number > ? AND changed IS NULL AND first_done > ? LIMIT ?"
        return [
            *self._steps(changed, (*values, step.tick, limit)),
            *self._steps(new, (*values, step.number, step.tick, limit)),
        ]

    def with_outputs(self, session: int, item: str, *, kept: bool = False) -> list[Step]:
        """The steps that name output files. For an item of a fan-out, other items are left out."""
        where = f"session = ? AND outputs IS NOT NULL AND {_CURRENT}"
        if kept:
            where += " AND kept IS NOT NULL"
        return [
            found
            for condition, items in (_same_item(item) if item else [("item >= ?", [""])])
            for found in self._steps(f"{where} AND {condition}", (session, *items), whole=kept)
        ]

    def latest_with_outputs(self, step: Step, limit: int) -> list[Step]:
        """Whole steps that are done and name output files, outside any item or in `step`'s own."""
        where = f"session = ? AND outputs IS NOT NULL AND {_CURRENT} AND item = ?"
        return [
            found
            for item in _around(step.item)
            for found in self._steps(
                f"{where} ORDER BY number DESC LIMIT ?", (step.session, item, limit), whole=True
            )
            if found.status == DONE
        ]

    def changed_in_fans(
        self, session: int, limit: int, besides: str | None
    ) -> dict[str, list[Step]]:
        """For the prefix of each other fan-out, those of its steps that have changed last."""
        where = "session = ? AND changed IS NOT NULL AND item_of"
        found, prefix = {}, ""
        while row := self._store.one(
            f"SELECT item_of FROM steps WHERE {where} > ? ORDER BY item_of LIMIT 1",
            (session, prefix),
        ):
            prefix = row[0]
            latest = f"{where} = ? AND {_CURRENT} ORDER BY changed DESC LIMIT ?"
            if prefix != besides:
                found[prefix] = self._steps(latest, (session, prefix, limit))
        return found

    def nested(self, step: Step, limit: int = ALL, *, telling: bool = False) -> list[Step]:
        """The current steps nested in `step`.

        With `telling`, only those that have input files, were refused, or are not done or failed.
        """
        where = """session = ? AND standing = 'current' AND name > ? AND name < ?
            AND enclosing IS NOT NULL"""
        if telling:
            where += """ AND call IS NOT NULL AND (call LIKE '%"files": {"%' OR refused IS NOT NULL
                OR status NOT IN ('done', 'failed'))"""
        return self._steps(
            f"{where} LIMIT ?", (step.session, f"{step.name}/", f"{step.name}0", limit)
        )

    def has_any_under(self, session: int, prefix: str) -> bool:
        sql = """SELECT 1 FROM steps
            WHERE session = ? AND standing = 'current' AND name >= ? AND name < ? LIMIT 1"""
        return bool(self._store.one(sql, (session, prefix, prefix + _LAST_CHARACTER)))

    def first_tick_under(self, session: int, prefix: str) -> int | None:
        sql = """SELECT min(coalesce(first_tick, tick)) FROM steps
            WHERE session = ? AND standing = 'current' AND name >= ? AND name < ?"""
        tick: int | None = self._store.value(sql, (session, prefix, prefix + _LAST_CHARACTER))
        return tick

    def has_steps_after(self, session: int, tick: int, prefix: str) -> bool:
        """Whether any step but those under `prefix` first began after `tick`."""
        sql = """SELECT 1 FROM steps WHERE session = ? AND standing = 'current' AND name {} ?
            AND coalesce(first_tick, tick) > ? LIMIT 1"""
        sides = (("<", prefix), (">", prefix + _LAST_CHARACTER))
        return any(self._store.one(sql.format(side), (session, end, tick)) for side, end in sides)

    def plainly_done(
        self, session: int, names: Sequence[str], fans: Sequence[tuple[str, int, int]]
    ) -> list[Row]:
        """The `name`, `call`, `output`, `ended` and `conversation` of those items that are done,
        have nothing but stdout to replay, and follow nothing that has changed since.

        `fans` has the prefix, least `first_done` and last `changed` of other fan-outs' changes.
        """
        no_other_fan = """AND (tick > ? OR coalesce(first_tick, tick) <= ? OR EXISTS (
            SELECT 1 FROM steps twin WHERE twin.session = steps.session
            AND twin.standing = 'current' AND twin.name = ? || steps.item))"""
        changed = """NOT EXISTS (SELECT 1 FROM steps other WHERE other.session = steps.session
            AND other.changed IS NOT NULL AND other.changed > steps.tick
            AND other.name <> steps.name
            AND other.first_done + 0 < coalesce(steps.first_tick, steps.tick) AND {})"""
        return self._store.all(
            f"""SELECT name, call, output, ended, conversation FROM steps
            WHERE session = ? AND standing = 'current' AND name IN ({placeholders(len(names))})
            AND status = 'done' AND call IS NOT NULL AND cut = 0 AND enclosing IS NULL
            AND coalesce(input, effects) IS NULL AND coalesce(outputs, refused) IS NULL
            AND {changed.format("other.item = ''")}
            AND {changed.format("other.item >= steps.item AND other.item < steps.item || ' '")}
            {" ".join(no_other_fan for _ in fans)}""",
            (session, *names, *(value for fan in fans for value in reversed(fan))),
        )

    # Writing steps. Numbers and ticks are worked out by the database, as others may be writing too.

    def add(self, step: Step, *, replaces_done: bool) -> Callable[[], None]:
        """Append a step. The result, when it is called, gives the step its number and tick."""
        is_done = step.status == DONE
        head = "last_number + 1" if is_done else "head"
        self._store.execute(
            f"""UPDATE sessions SET last_number = last_number + 1, clock = clock + 1,
            done = done + ?, head = {head}, updated = ?, finished = NULL WHERE id = ?""",
            (int(is_done) - int(replaces_done), step.started, step.session),
        )
        row = {column: value for column, value in vars(step).items() if value is not None}
        inserted = self._store.later(_insert(tuple(row)), (*row.values(), step.session))

        def number() -> None:
            step.number, step.tick = inserted()[0]

        return number

    def complete(
        self, step: Step, changes: Record, *, changed: bool, only_if_running: bool
    ) -> Callable[[], bool]:
        """Record the end of a step. The result, when it is called, says whether it was there."""
        where = "session = ? AND number = ?"
        values: tuple[object, ...] = (step.session, step.number)
        if only_if_running:
            where += " AND (lease = ? AND status = 'running' AND standing = 'current') IS TRUE"
            values += (step.lease,)
        counts = changes["status"] == DONE and step.status != DONE and step.standing == "current"
        in_session, in_step = ["clock = clock + 1"], [f"{column} = ?" for column in changes]
        if counts:
            in_session += ["done = done + 1", "head = ?"]
        if counts and step.key and step.first_done is None and "first_done" not in changes:
            in_step.append(f"first_done = {_CLOCK}")
        if changed:
            in_session.append("changed = clock + 1")
            in_step.append(f"changed = {_CLOCK}")
        head = [step.number] if counts else []
        self._store.execute(
            f"""UPDATE sessions SET {", ".join(in_session)}, updated = ?
            WHERE id = ? AND EXISTS (SELECT 1 FROM steps WHERE {where})""",
            (*head, time.time(), step.session, *values),
        )
        updated = self._store.later(
            f"UPDATE steps SET {', '.join(in_step)} WHERE {where} RETURNING number",
            (*changes.values(), *values),
        )
        return lambda: bool(updated())

    def count_from_now(self, step: Step) -> None:
        """Take the step as built on all that is done by now."""
        self._store.execute(
            "UPDATE sessions SET clock = clock + 1, updated = ? WHERE id = ?",
            (time.time(), step.session),
        )
        self._store.execute(
            f"UPDATE steps SET first_tick = ?, tick = {_CLOCK} WHERE session = ? AND number = ?",
            (step.began, step.session, step.number),
        )

    def update(self, step: Step, changes: Record) -> None:
        self._store.update("steps", changes, session=step.session, number=step.number)
        vars(step).update(changes)

    def abandon(self, session: Session, numbers: Iterable[int]) -> None:
        self._store.execute_many(
            "UPDATE steps SET standing = 'abandoned', fan = NULL WHERE session = ? AND number = ?",
            ((session.id, number) for number in numbers),
        )

    def attempts_at(self, session: int, name: str) -> list[Step]:
        """The superseded steps of a name, the oldest first."""
        where = "session = ? AND name = ? AND standing = 'superseded' ORDER BY number"
        return self._steps(where, (session, name))

    def superseded_names(self, session: int) -> set[str]:
        sql = "SELECT DISTINCT name FROM steps WHERE session = ? AND standing = 'superseded'"
        return {name for (name,) in self._store.all(sql, (session,))}

    def recount(self, session: Session, head: int | None) -> None:
        """After steps were taken away: what they superseded counts again."""
        self._store.execute(
            """UPDATE steps SET standing = 'current' WHERE session = ? AND number IN (
                SELECT max(number) FROM steps old WHERE session = ? AND standing = 'superseded'
                AND NOT EXISTS (SELECT 1 FROM steps
                    WHERE session = old.session AND name = old.name AND standing = 'current')
                GROUP BY name)""",
            (session.id, session.id),
        )
        # Two counts, since each has an index to itself, where one would read every row. The
        # condition on the name is what makes SQLite choose the first one's.
        current = "SELECT count(*) FROM steps WHERE session = ? AND standing = 'current'"
        done = self._store.value(f"{current} AND name > ''", (session.id,)) - self._store.value(
            f"{current} AND {_NOT_DONE}", (session.id,)
        )
        changes = {"head": head, "done": done, "updated": time.time(), "finished": None}
        self._store.update("sessions", changes, id=session.id)

    def delete(self, session: int, numbers: Collection[int]) -> int:
        """Returns how many there were. Their payloads are the caller's to release."""
        where = f"session = ? AND number IN ({placeholders(len(numbers))})"
        sql = f"DELETE FROM steps WHERE {where} RETURNING number"
        return len(self._store.all(sql, (session, *numbers)))

    # Histories that another program keeps, in which `fan` holds each entry's key

    def entry(self, session: str, key: str) -> Step | None:
        where = "session = (SELECT id FROM sessions WHERE name = ? AND managed = 1) AND fan = ?"
        return next(iter(self._steps(where, (session, key), whole=True)), None)

    def entries(
        self, session: str | None, lane: str | None, before: str | None, width: int, limit: int
    ) -> list[Row]:
        """The session and number of each entry, by descending id.

        A key is a lane of `width` characters and an id. None stands for every session or lane.
        """
        where, values = "session IN (SELECT id FROM sessions WHERE managed = 1)", []
        if session is not None:
            where = "session = (SELECT id FROM sessions WHERE name = ? AND managed = 1)"
            values = [session]
        order = f"substr(fan, {width + 1})"
        if lane is not None:
            where += " AND fan >= ? AND fan < ?"
            values += [lane, lane + (before or "~")]
            order = order if session is None else "fan"  # the same order, but from the index
        elif before:
            where += f" AND {order} < ?"
            values.append(before)
        return self._store.all(
            f"""SELECT session, number FROM steps WHERE fan IS NOT NULL AND {where}
            ORDER BY {order} DESC LIMIT ?""",
            (*values, limit),
        )

    # Upkeep

    def stored_steps(self, session: int | None = None, after: int = 0) -> Iterator[Step]:
        """Whole steps exactly as their rows hold them, in flat memory."""
        from agentmem.store.walk import walk

        if session is None:
            rows = walk(self._store, "steps", ["session", "number"], STEP_COLUMNS)
        else:
            where = "session = ?"
            rows = walk(self._store, "steps", ["number"], STEP_COLUMNS, where, (session,), [after])
        return (Step(**row) for row in rows)

    def numbers(
        self, session: int, above: int = 0, below: int = ALL, limit: int = ALL
    ) -> list[int]:
        sql = "SELECT number FROM steps WHERE session = ? AND number > ? AND number < ?"
        rows = self._store.all(f"{sql} ORDER BY number LIMIT ?", (session, above, below, limit))
        return [number for (number,) in rows]

    def outdated(self, session: int, cutoff: float) -> Iterator[Step]:
        """The `number`, `standing` and `lease` of each old step that is not current."""
        from agentmem.store.walk import walk

        where = """session = ? AND standing <> 'current' AND fan IS NULL
            AND coalesce(ended, started) <= ?"""
        columns, values = ["standing", "lease"], (session, cutoff)
        return (Step(**r) for r in walk(self._store, "steps", ["number"], columns, where, values))

    def standings(self, session: int, numbers: Collection[int]) -> list[Row]:
        """Each step's number and standing, and the number of the current step of its name."""
        return self._store.all(
            f"""SELECT number, standing, (SELECT number FROM steps WHERE session = old.session
                AND name = old.name AND standing = 'current')
            FROM steps old WHERE session = ? AND number IN ({placeholders(len(numbers))})""",
            (session, *numbers),
        )

    def errors_stuck_on(self) -> list[Row]:
        """The fingerprint and session of each error that a step has not got past."""
        return self._store.all(
            """SELECT DISTINCT fingerprint, session FROM steps
            WHERE status <> 'done' AND standing = 'current' AND fingerprint IS NOT NULL"""
        )

    def leases_in_use(self) -> list[str]:
        rows = self._store.all(
            """SELECT lease FROM steps WHERE lease IS NOT NULL
            UNION SELECT lease FROM sessions WHERE lease IS NOT NULL"""
        )
        return [token for (token,) in rows]

    def restore(self, steps: Sequence[Step]) -> None:
        """Add whole rows, apart from any that clash with one that is there."""
        self._store.execute_many(
            f"""INSERT INTO steps ({",".join(STEP_COLUMNS)})
            VALUES ({placeholders(len(STEP_COLUMNS))}) ON CONFLICT DO NOTHING""",
            [[getattr(step, column) for column in STEP_COLUMNS] for step in steps],
        )

    def supersede_older(self, step: Step) -> None:
        self._store.execute(
            """UPDATE steps SET standing = 'superseded'
            WHERE session = ? AND name = ? AND standing = 'current' AND number < ?""",
            (step.session, step.name, step.number),
        )

    def ids_without_session(self) -> list[int]:
        sql = "SELECT DISTINCT session FROM steps WHERE session NOT IN (SELECT id FROM sessions)"
        return [id for (id,) in self._store.all(sql)]

    def totals(self, session: int) -> Row:
        """From its rows: how many, the last number, how many are done and the last of those, the
        first and the last start, and the last tick."""
        return self._store.all(
            """SELECT count(*), coalesce(max(number), 0),
                count(CASE WHEN standing = 'current' AND status = 'done' THEN 1 END),
                max(CASE WHEN standing = 'current' AND status = 'done' THEN number END),
                min(started), max(started),
                coalesce(max(tick), 0) + coalesce(max(changed), 0) + coalesce(max(first_done), 0)
            FROM steps WHERE session = ?""",
            (session,),
        )[0]


def _session(row: Row) -> Session:
    return Session(**dict(zip(SESSION_COLUMNS, row, strict=True)))


def _first_session(rows: list[Row]) -> Session | None:
    return _session(rows[0]) if rows else None


def _step(row: Row) -> Step:
    step = Step()
    vars(step).update(zip(STEP_COLUMNS, row, strict=False))  # the light columns come first
    return step


@lru_cache(64)
def _insert(columns: tuple[str, ...]) -> str:
    return f"""INSERT INTO steps (number, tick, {",".join(columns)})
        SELECT last_number, clock, {placeholders(len(columns))} FROM sessions WHERE id = ?
        RETURNING number, tick"""


def _among(
    statuses: Sequence[str], standing: str, session: int | None, before: int, leased: bool | None
) -> tuple[str, tuple[object, ...]]:
    spelt = ", ".join(f"'{status}'" for status in statuses)
    where = f"status <> 'done' AND standing = '{standing}' AND status IN ({spelt})"
    if leased is not None:
        where += " AND lease IS NOT NULL" if leased else " AND lease IS NULL"
    if session is None:
        return where, ()
    return f"{where} AND session = ? AND number < ?", (session, before)


def _apart_from(
    groups: Sequence[Siblings], where: str, values: tuple[object, ...]
) -> tuple[str, tuple[object, ...]]:
    """Narrow a condition so that it leaves out these siblings, and the steps nested in them."""
    for prefix, holder in groups:
        where += f" AND NOT {_WITHIN_SIBLINGS}"
        values += (f"{prefix}/", f"{prefix}0", holder, max(holder, 0))
    return where, values


def _around(item: str) -> list[str]:
    """No item, and then each level down to this one."""
    levels = item.split("\n") if item else []
    return ["\n".join(levels[:depth]) for depth in range(len(levels) + 1)]


def _same_item(item: str) -> list[tuple[str, list[str]]]:
    """Conditions for the steps outside any item, in this one, or in one that holds it."""
    around = _around(item)
    return [
        (f"item IN ({placeholders(len(around))})", around),
        ("item > ? AND item < ?", [f"{item}\n", f"{item}\v"]),
    ]
