"""What commands wrote."""

from __future__ import annotations

from agentmem.memory.part import Part

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.results.logs import LogResult


class LogMethods(Part):
    def logs(
        self, name: str | int, *, stdout: bool = False, stderr: bool = False, last: bool = False
    ) -> list[LogResult]:
        """The output of each attempt at a step, the oldest first.

        A number gives that attempt alone, and `last` the newest. `stdout` or `stderr` leaves out
        the other stream.

        Example:
            memory.run("greet", ["sh", "-c", "echo hello; echo oops >&2"])
            assert memory.logs("greet", stderr=True)[0]["text"] == "oops\\n"
        """
        from agentmem.steps.logs import reading

        ledger = self._project_of(name).ledger
        steps = reading.attempts(ledger, name, last=last)
        wanted = reading.streams(stdout=stdout, stderr=stderr)
        return reading.results(ledger.store, steps, wanted)
