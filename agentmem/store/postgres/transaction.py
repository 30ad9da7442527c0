"""One transaction on the server, in as few round trips as its statements allow.

Nothing is sent until rows are needed or the transaction ends. BEGIN and the locks wait too.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from agentmem.exceptions import AgentmemError, StoreError, Unreachable
from agentmem.store.postgres.connection import Refused, statement

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from agentmem.store.base import Row
    from agentmem.store.postgres.connection import Connection, Statement

_COMMIT, _ROLLBACK = statement("COMMIT"), statement("ROLLBACK")
_QUEUED_STATEMENTS = 500
_QUEUED_BYTES = 2**20


class ServerTransaction:
    def __init__(self, connect: Callable[[], Connection], begin: Statement) -> None:
        self._connect = connect
        self._begin = begin
        self._connection: Connection | None = None  # once the server has answered
        self._queue: list[Statement] = []
        self._queued_bytes = 0
        self._answers: list[list[Row]] = []  # those of the queue, once it has been sent
        self._reads: dict[object, Callable[[], list[Row]]] = {}  # queued since the last change
        self._failure: AgentmemError | None = None  # what has undone the transaction

    def add(self, request: Statement) -> Callable[[], list[Row]]:
        """Queue a statement. The result gives its rows, and sends the queue if it must."""
        self._reads = {}
        answers, position = self._answers, len(self._queue)
        if not self._failure:
            self._queue.append(request)
            self._queued_bytes += request.size
            if position >= _QUEUED_STATEMENTS or self._queued_bytes > _QUEUED_BYTES:
                self._flush()

        def rows() -> list[Row]:
            if not answers:
                self._flush()
            return answers[position]

        return rows

    def add_read(self, sql: str, values: Sequence[object]) -> Callable[[], list[Row]]:
        """As `add`. Steps that share a write ask much the same, which is sent only once."""
        reads, key = self._reads, (sql, *values)
        if key not in reads:
            reads[key] = self.add(statement(sql, values))
            self._reads = reads if self._queue else {}
        return reads[key]

    def commit(self, *, writes: bool) -> None:
        if self._failure:
            raise self._failure
        if not self._connection and not self._queue:
            return
        if not self._connection and not self._connect().is_surely_alive():
            self._flush()  # Without its COMMIT, the queue can be sent again.
        self._queue.append(_COMMIT)
        try:
            self._flush(can_repeat=not writes)
        except Unreachable as error:
            if not writes or isinstance(error, Refused):
                raise
            raise Unreachable(error.message, "the write may or may not have been saved") from None

    def roll_back(self) -> None:
        if self._connection and not self._failure:
            with suppress(Unreachable):  # Losing the connection rolls back too.
                self._connection.rows(_ROLLBACK)
        self._failure = StoreError("the transaction was rolled back")

    def _flush(self, *, can_repeat: bool = True) -> None:
        if self._failure:
            raise self._failure
        queue, answers = self._queue, self._answers
        self._queue, self._answers, self._queued_bytes, self._reads = [], [], 0, {}
        self._failure = StoreError("the transaction was interrupted")  # unless this returns
        try:
            if self._connection:  # No new connection could go on with what this one has begun.
                answers += self._connection.exchange(queue)
            elif can_repeat:
                answers += repeating(self._connect, lambda fresh: self._start(fresh, queue))
            else:
                answers += self._start(self._connect(), queue)
        except AgentmemError as error:
            self._failure = error
            raise
        self._failure = None

    def _start(self, connection: Connection, queue: list[Statement]) -> list[list[Row]]:
        answers = connection.exchange([self._begin, *connection.settings, *queue])
        self._connection = connection
        return answers[-len(queue) :]


def repeating(
    connect: Callable[[], Connection], send: Callable[[Connection], list[list[Row]]]
) -> list[list[Row]]:
    """Send what is safe to send twice, since a connection may have died since its last use."""
    connection = connect()
    try:
        return send(connection)
    except Unreachable:
        return send(connect())
