"""The methods of `Memory` that run a whole script, or a command for each item of a list."""

from __future__ import annotations

from agentmem.memory.part import Part

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Unpack

    from agentmem.results.steps import EachResult, JobResult
    from agentmem.steps.options import RunOptions


class ScriptMethods(Part):
    def job(
        self,
        name: str,
        command: Sequence[str],
        *,
        resume: bool = False,
        fresh: bool = False,
        fresh_after: str | float | None = None,
    ) -> JobResult:
        """Run a script in its job's unfinished session, or else in a new one.

        The session is finished when the script exits 0.

        Example:
            run = memory.job("backup", ["agentmem", "run", "dump", "--", "true"])
            assert run["status"] == "finished"
        """
        from agentmem.steps.jobs import Job

        project = self._project
        job = Job(
            project.ledger, name, command, resume=resume, fresh=fresh, fresh_after=fresh_after
        )
        return job.run(project.files.refresh)

    def each(
        self,
        prefix: str,
        command: Sequence[str],
        items: Iterable[str],
        *,
        jobs: int = 1,
        rate: str | float | None = None,
        max_failures: int = 0,
        **options: Unpack[RunOptions],
    ) -> EachResult:
        """Run a command once for every item, with `{}` standing for the item.

        Output goes to this process's own. Items that fail raise nothing: look at `exit_code`.

        Example:
            assert memory.each("greet", ["echo", "{}"], ["eu", "us"], jobs=2)["ran"] == 2
        """
        from agentmem.layers.observer import QuietObserver
        from agentmem.steps.lists.each import Each
        from agentmem.steps.lists.items import Template, in_groups
        from agentmem.steps.lists.tally import Display
        from agentmem.steps.options import RUN_OPTIONS, refuse_unknown

        refuse_unknown(options, RUN_OPTIONS)
        project = self._project
        return Each(
            project.ledger,
            prefix,
            Template(command, options),
            QuietObserver(project.files, project.session, project.notify),
            Display(),
            jobs=jobs,
            rate=rate,
            max_failures=max_failures,
        ).run(in_groups(items))
