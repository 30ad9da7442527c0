"""The methods of `Memory` that make, settle and take back steps."""

from __future__ import annotations

from agentmem.memory.errors import ErrorMethods
from agentmem.steps import checkpoints, queries
from agentmem.steps.inputs import given_fields
from agentmem.values import ABSENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from agentmem.steps.inputs import Paths
    from agentmem.steps.model import Step
    from agentmem.steps.once import Outcome, Work
    from agentmem.values import Json, Record


class StepMethods(ErrorMethods):
    def checkpoint(
        self,
        name: str,
        *,
        status: str = "done",
        data: Json = ABSENT,
        input: Json = ABSENT,
        why: str | None = None,
        parent: str | int | None = None,
        stdout: str | bytes | None = None,
        input_file: Paths = (),
    ) -> Record:
        fields = given_fields(why=why, input=input, data=data)
        step = checkpoints.checkpoint(
            self._project.ledger,
            name,
            status,
            fields,
            parent=parent,
            stdout=stdout,
            input_file=input_file,
        )
        self._project.refresh()
        return step

    def run(
        self,
        name: str,
        command: Sequence[str],
        *,
        check: str | None = None,
        idempotent: bool = False,
        again: bool = False,
        wait: bool = False,
        retries: int = 0,
        timeout: str | float | None = None,
        no_replay: bool = False,
        input_file: Paths = (),
        output_file: Paths = (),
        input: Json = ABSENT,
        data: Json = ABSENT,
        why: str | None = None,
        parent: str | int | None = None,
    ) -> Record:
        """Run a command once. Returns its step, with `exit_code` and `skipped`."""
        from agentmem.steps.command import Command

        work = Command(self._project.ledger, command, check, timeout, self._project.notify)
        fields = given_fields(why=why, input=input, data=data)
        rules = dict(idempotent=idempotent, again=again, wait=wait, retries=retries, parent=parent)
        step, outcome = self._once(name, work, fields, input_file, output_file, rules)
        return work.result(step, outcome, replay=not no_replay)

    def done(self, name: str, *, input_file: Paths = ()) -> bool:
        return queries.is_done(self._project.ledger, name, input_file)

    def pending(
        self, lines: Iterable[str], *, prefix: str = "", input_file: Paths = ()
    ) -> list[str]:
        return list(queries.pending(self._project.ledger, lines, prefix, input_file))

    def rewind(self, name: str | int, *, force: bool = False) -> Record:
        result = checkpoints.rewind(self._project.ledger, name, force=force)
        self._project.refresh()
        return result

    def finish(self, *, summary: str | None = None, force: bool = False) -> Record:
        from agentmem.recall.memories import Memories
        from agentmem.steps.sessions import finish

        with self._project.ledger.write():
            session = finish(self._project.ledger, summary, force=force)
            if summary:
                Memories(self._project.store, self._project.notify).remember(
                    summary, kind="summary", source=session["name"]
                )
        self._project.refresh()
        return session

    def _once(
        self, name: str, work: Work, fields: Record, inputs: Paths, outputs: Paths, options: Record
    ) -> tuple[Step, Outcome | None]:
        from agentmem.steps.once import Once, Rules

        rules = Rules(input_file=inputs, output_file=outputs, **options)
        return Once(
            self._project.ledger,
            name,
            work,
            fields,
            rules,
            self._project.refresh,
            self._log_failure,
        ).run()

    def _log_failure(self, texts: list[str], step: str) -> Record:
        from agentmem.errors.excerpt import most_telling

        error = self.log_error(most_telling(texts), step=f"/{step}")
        self._project.notify(f"{step} failed; logged as error {error['fingerprint']}")
        if error["fix"]:
            self._project.notify(f"known fix for this error: {error['fix']}")
        return error
