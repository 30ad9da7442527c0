"""The methods of `Memory` that make, settle and take back steps."""

from __future__ import annotations

from agentmem.exceptions import BadInput
from agentmem.memory.part import Part
from agentmem.steps import checkpoints, doneness
from agentmem.steps.inputs import given_fields
from agentmem.values import ABSENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Literal, Unpack, overload

    from agentmem.results.steps import (
        BeginResult,
        Forecast,
        RewindResult,
        RunResult,
        SessionResult,
        StepResult,
        WholeStep,
    )
    from agentmem.steps.inputs import Names, Paths
    from agentmem.steps.options import RunOptions
    from agentmem.values import Json


class StepMethods(Part):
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
    ) -> WholeStep:
        """Record a step as done, started or failed, without running anything.

        Example:
            step = memory.checkpoint("fetch", data={"pages": 12}, why="need the listings")
            assert step["number"] == 1
        """
        fields = given_fields(self._project.notify, why=why, input=input, data=data)
        fields |= checkpoints.output_field(stdout)
        project = self._project_of(name)
        step = checkpoints.checkpoint(
            project.ledger, name, status, fields, parent=parent, input_file=input_file
        )
        project.refresh()
        return step

    if TYPE_CHECKING:

        @overload
        def run(
            self,
            name: str,
            command: Sequence[str],
            *,
            dry_run: Literal[False] = False,
            **options: Unpack[RunOptions],
        ) -> RunResult: ...
        @overload
        def run(
            self,
            name: str,
            command: Sequence[str],
            *,
            dry_run: Literal[True],
            **options: Unpack[RunOptions],
        ) -> Forecast: ...

    def run(
        self,
        name: str,
        command: Sequence[str],
        *,
        dry_run: bool = False,
        **options: Unpack[RunOptions],
    ) -> RunResult | Forecast:
        """Run a command once, with its output going to this process's own.

        A command that fails raises nothing: look at `exit_code`.

        Example:
            assert not memory.run("greet", ["echo", "hello"], retries=2)["skipped"]
            assert memory.run("greet", ["echo", "hello"])["skipped"]
        """
        from agentmem.layers.observer import StepObserver
        from agentmem.steps.claim import Claim
        from agentmem.steps.command.work import Command
        from agentmem.steps.options import RUN_OPTIONS, refuse_unknown
        from agentmem.steps.runner import Runner, drive

        refuse_unknown(options, RUN_OPTIONS)
        project = self._project_of(name)
        work = Command(project.ledger, command, options, project.notify)
        claim = Claim(project.ledger, name, work, options, options.get("data", ABSENT))
        if dry_run:
            from agentmem.steps.forecast import forecast

            return forecast(claim)
        observer = StepObserver(project.files, project.session, project.notify)
        try:
            ending = drive(Runner(claim, observer))
        finally:
            work.close()
        return work.result(ending)

    def begin(
        self,
        name: str,
        *,
        input: Json = ABSENT,
        why: str | None = None,
        idempotent: bool = False,
        again: bool = False,
    ) -> BeginResult:
        """Claim a step under the run-once rules, for work that you do and then `checkpoint`.

        Example:
            if not memory.begin("announce", input={"version": "1.4"})["skipped"]:
                memory.checkpoint("announce", data="sent")
        """
        from agentmem.steps.by_hand import begin

        options: RunOptions = {"input": input, "why": why, "idempotent": idempotent, "again": again}
        project = self._project_of(name)
        step = begin(project.ledger, name, options)
        project.refresh()
        return step

    def wait(
        self,
        name: str,
        *,
        why: str | None = None,
        timeout: str | float | None = None,
        input: Json = ABSENT,
        after: Names = (),
        again: bool = False,
    ) -> Json:
        """Ask a person, and return the data that they `settle` the step with.

        Raises `Waiting` if there is no answer within `timeout`, and `Declined` for a no.

        Example:
            import agentmem

            try:
                memory.wait("approve", why="Ship 1.4?")
            except agentmem.Waiting:
                memory.settle("approve", done=True, data={"by": "release team"})
            assert memory.wait("approve", why="Ship 1.4?") == {"by": "release team"}
        """
        from agentmem.steps.questions import wait

        options: RunOptions = {"input": input, "why": why, "after": after, "again": again}
        project = self._project_of(name)
        return wait(project.ledger, name, options, timeout, project.refresh)

    def settle(
        self,
        name: str | int | Sequence[str | int] = (),
        *more: str | int,
        prefix: str | None = None,
        done: bool = False,
        failed: bool = False,
        stdout: str | bytes | None = None,
        data: Json = ABSENT,
    ) -> list[StepResult]:
        """Say of steps that they happened and still hold, or that they are to run again.

        With `prefix`, only the steps that are unknown, waiting, changed or stale are settled.

        Example:
            memory.checkpoint("pay", status="started")
            memory.settle("pay", done=True, data={"receipt": 7})
        """
        from agentmem.steps.settling import settle

        if done == failed:
            raise BadInput("settle takes either --done or --failed")
        names = [*([name] if isinstance(name, str | int) else name), *more]
        result = given_fields(data=data) | checkpoints.output_field(stdout)
        project = self._project_of(names[0] if names else prefix)
        steps = settle(project.ledger, names, prefix, "done" if done else "failed", result)
        project.refresh()
        return steps

    def done(self, name: str, *, input_file: Paths = ()) -> bool:
        """Whether a step is done, and was made from the present content of `input_file`.

        Example:
            if not memory.done("fetch"):
                memory.checkpoint("fetch")
        """
        return doneness.is_done(self._project_of(name).ledger, name, input_file)

    def pending(
        self, lines: Iterable[str], *, prefix: str = "", input_file: Paths = ()
    ) -> list[str]:
        """The lines whose steps are not done, or are stale, or have lost an output.

        Example:
            memory.checkpoint("mirror/eu")
            assert memory.pending(["eu", "us"], prefix="mirror/") == ["us"]
        """
        return list(doneness.pending(self._project_of(prefix).ledger, lines, prefix, input_file))

    def rewind(
        self, name: str | int, *, force: bool = False, dry_run: bool = False
    ) -> RewindResult:
        """Abandon the steps after a step, or after 0, so that they run again.

        Example:
            memory.checkpoint("plan")
            memory.checkpoint("act")
            assert memory.rewind("plan")["repeats"] == ["act"]
        """
        from agentmem.steps.rewinding import rewind

        result = rewind(self._project.ledger, name, force=force, dry_run=dry_run)
        if result["abandoned"] and not dry_run:
            self._project.refresh()
        return result

    def finish(self, *, summary: str | None = None, force: bool = False) -> SessionResult:
        """Mark the session complete. The unnamed one is put away, and starts afresh.

        Example:
            memory.checkpoint("publish")
            assert memory.finish(summary="1.4 is out")["status"] == "finished"
        """
        from agentmem.recall.memories import Memories
        from agentmem.steps.sessions import finish

        project = self._project
        with project.ledger.write():
            session = finish(project.ledger, summary, force=force)
            if summary:
                memories = Memories(project.store)
                memories.remember(summary, kind="summary", source=session["name"])
        project.refresh()
        return session
