"""`Memory`, the public API: documented, typed, and nothing else. Features load when first used."""

from __future__ import annotations

import os
import sys

from agentmem.exceptions import Archived, BadInput, NotFound
from agentmem.project import Project, to_stderr
from agentmem.steps import checkpoints, queries
from agentmem.steps.inputs import given_fields
from agentmem.values import ABSENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
    from os import PathLike
    from typing import IO, Any, Literal, ParamSpec, Self, TypeVar, Unpack, overload

    from agentmem.recall.dates import When
    from agentmem.results import (
        Answer,
        BeginResult,
        CompactResult,
        Context,
        DoctorResult,
        EachResult,
        ErrorResult,
        Forecast,
        Forgotten,
        InitResult,
        JobResult,
        LogResult,
        NoteResult,
        Recalled,
        Remembered,
        RememberedDocument,
        ResumeResult,
        RewindResult,
        RunResult,
        SavedNote,
        SessionHealth,
        SessionResult,
        SetResult,
        ShownStep,
        StepResult,
        TransferResult,
        UnsetResult,
        WholeStep,
    )
    from agentmem.steps.functions.call import Call, Errors
    from agentmem.steps.inputs import Names, Paths
    from agentmem.steps.options import RunOptions, StepOptions
    from agentmem.values import Json, Notify, Progress

    P = ParamSpec("P")
    T = TypeVar("T")

CONTEXT_BUDGET = 8000


class Memory:
    """A project's memory. Each method is the command of the same name, and returns its `--json`.

    One instance may be used from many threads. `notify` gets the messages meant for a person.

        with Memory(session="report") as memory:
            memory.checkpoint("fetch", data={"pages": 12})
    """

    def __init__(
        self,
        dir: str | PathLike[str] | None = None,
        session: str | None = None,
        *,
        notify: Notify = to_stderr,
    ) -> None:
        self._project = Project(dir, session, notify)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Bring the Markdown files up to date, and disconnect. A later call connects again.

        Example:
            memory.close()
        """
        self._project.close()

    @property
    def dir(self) -> str:
        """The absolute path of the memory's folder.

        Example:
            assert memory.dir.endswith(".agentmem")
        """
        return self._project.dir

    @property
    def session(self) -> str:
        """The session's name, which is `default` for the unnamed one.

        Example:
            assert memory.in_session("nightly").session == "nightly"
        """
        return self._project.session

    def in_session(self, session: str) -> Memory:
        """The same memory, over the same connection, in another session.

        Example:
            memory.in_session("release-1.4").checkpoint("build")
        """
        return memory_of(self._project.in_session(session))

    def batch(self, requests: Sequence[Json]) -> list[Answer]:
        """Answer several requests under one commit.

        Example:
            (answer,) = memory.batch([{"command": "set", "key": "phase", "value": "test"}])
            assert answer["ok"]
        """
        from agentmem.batch import answer_all

        return answer_all(self, requests, self._project.ledger, self._project.files)

    # Steps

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

        refuse_unknown(options, RUN_OPTIONS)
        project = self._project_of(name)
        work = Command(project.ledger, command, options, project.notify)
        claim = Claim(project.ledger, name, work, options, options.get("data", ABSENT))
        if dry_run:
            from agentmem.steps.forecast import forecast

            return forecast(claim)
        return work.run(claim, StepObserver(project.files, project.session, project.notify))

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
        from agentmem.steps import doneness

        return doneness.is_done(self._project_of(name).ledger, name, input_file)

    def pending(
        self, lines: Iterable[str], *, prefix: str = "", input_file: Paths = ()
    ) -> list[str]:
        """The lines whose steps are not done, or are stale, or have lost an output.

        Example:
            memory.checkpoint("mirror/eu")
            assert memory.pending(["eu", "us"], prefix="mirror/") == ["us"]
        """
        from agentmem.steps import doneness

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

    # Functions as steps

    def once(
        self,
        name: str,
        *,
        check: Callable[..., object] | None = None,
        keep_errors: Errors = (),
        ignore: Names = (),
        **options: Unpack[StepOptions],
    ) -> Callable[[Callable[P, T]], Callable[P, T]]:
        """Make each call of a function, sync or async, a step whose name its arguments fill in.

        The result comes back as its annotated type. An exception of a class in `keep_errors` is a
        result too, and is raised again on a replay. Arguments named in `ignore` are not compared.

        Example:
            @memory.once("score/{job_id}", retries=3)
            def score(job_id: int) -> float:
                return job_id / 2

            assert score(7) == score(job_id=7) == 3.5  # called once, then replayed
        """
        from functools import wraps

        from agentmem.steps.functions.call import is_async, is_coroutine_function
        from agentmem.steps.functions.decorator import Declaration

        if not isinstance(name, str):
            raise BadInput('once takes the name of the step: @memory.once("score/{job_id}")')

        def decorate(function: Callable[P, T]) -> Callable[P, T]:
            local_names = sys._getframe(1).f_locals  # for annotations that name a local class
            declared = Declaration(
                function,
                name,
                options,
                check=check,
                keep_errors=keep_errors,
                ignore=ignore,
                local_names=local_names,
            )

            def call(*args: Any, **kwargs: Any) -> Any:
                return self._take_step(*declared.call(args, kwargs), awaited=is_async(function))

            async def call_async(*args: Any, **kwargs: Any) -> Any:
                return await call(*args, **kwargs)

            wrapper: Callable[P, Any] = call_async if is_coroutine_function(function) else call
            return wraps(function)(wrapper)

        return decorate

    if TYPE_CHECKING:

        @overload
        def step(
            self, name: str, function: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any
        ) -> Coroutine[Any, Any, T]: ...
        @overload
        def step(
            self, name: str, function: Callable[..., T], /, *args: Any, **kwargs: Any
        ) -> T: ...

    def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call `function(*args, **kwargs)` once, and return its result now and on every replay.

        Await it if the function is async. `check`, `keep_errors` and the options of `once` are the
        step's own keywords. One that the function takes too is refused.

        Example:
            assert memory.step("total", sum, [1, 2, 3], retries=2) == 6
        """
        from agentmem.steps.functions.call import call_of_step, is_async

        call = call_of_step(function, args, kwargs)
        return self._take_step(name, call, awaited=is_async(function))

    def idempotency_key(self) -> str:
        """The key of the step that is running, to hand to an API that takes one.

        It stays the same until the step is known to have happened or is asked for something else.

        Example:
            assert len(memory.step("pay", lambda: memory.idempotency_key())) == 36
        """
        from agentmem.steps.functions.surroundings import key

        if found := key.get() or os.environ.get("AGENTMEM_KEY"):
            return found
        raise BadInput("only a step has an idempotency key: ask for it inside the function")

    def _take_step(self, name: str, call: Call, *, awaited: bool) -> Any:
        from agentmem.layers.observer import StepObserver
        from agentmem.steps.functions.running import run, run_async

        project = self._project_of(name)
        observer = StepObserver(project.files, project.session, project.notify)
        return (run_async if awaited else run)(project.ledger, observer, name, call)

    # Scripts and lists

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

    # Where work stands

    def resume(self, *, masked: bool = False) -> ResumeResult:
        """Where to go on: the step completed last, those that are not done, and the state.

        With `masked`, data and state come without secrets, in the form that a prompt may get.

        Example:
            memory.checkpoint("fetch", data={"page": 7})
            assert memory.resume()["last"]["data"] == {"page": 7}
        """
        from agentmem.tree.resuming import resume

        return resume(self._project, masked=masked)

    if TYPE_CHECKING:

        @overload
        def show(self, name: str | int, *, masked: bool = False) -> ShownStep: ...
        @overload
        def show(self, *, prefix: str, masked: bool = False) -> Iterator[ShownStep]: ...
        @overload
        def show(
            self, name: str | int | None = None, *, prefix: str | None = None, masked: bool = False
        ) -> ShownStep | Iterator[ShownStep]: ...

    def show(
        self, name: str | int | None = None, *, prefix: str | None = None, masked: bool = False
    ) -> ShownStep | Iterator[ShownStep]:
        """One step with its data and output, or an iterator over the done steps under `prefix`.

        Example:
            memory.checkpoint("score/a", data=0.9)
            assert memory.show("score/a")["data"] == 0.9
            assert [step["name"] for step in memory.show(prefix="score/")] == ["score/a"]
        """
        return queries.show(self._project.ledger, name, prefix, masked=masked)

    def tree(self) -> list[StepResult]:
        """Every attempt in the session, by number and without its data or output.

        Example:
            memory.checkpoint("fetch")
            memory.checkpoint("build")
            assert [step["parent"] for step in memory.tree()] == [None, 1]
        """
        return list(queries.all_steps(self._project.ledger))

    def sessions(self, *, limit: int = 0, problems: bool = False) -> list[SessionHealth]:
        """The sessions with their health, the most recently used first.

        With `problems`, only those that have a failed or unknown step, or whose job has stopped.

        Example:
            memory.in_session("nightly").checkpoint("load", status="failed")
            assert [each["name"] for each in memory.sessions(problems=True)] == ["nightly"]
        """
        from agentmem.tree.health import sessions

        return sessions(self._project.store, limit, problems=problems)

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

    # Errors

    def log_error(
        self,
        message: str | bytes | BaseException,
        *,
        step: str | None = None,
        fix: str | None = None,
    ) -> ErrorResult:
        """Log an error. A repeat is counted, and comes back with what is known about it.

        The error goes into ERROR_LOG.md, which git sees. `step` is where it came up.

        Example:
            memory.log_error("KeyError: 'region'", fix="export REGION first")
            assert memory.log_error(KeyError("region"))["fix"] == "export REGION first"
        """
        from agentmem.layers.errors import digest_of

        project = self._project
        if step is not None:
            step = project.ledger.scope.full_name(step)
        elif enclosing := project.ledger.scope.enclosing():
            step = enclosing.name
        errors, digest = project.files.errors, digest_of(message)
        text = None if fix is None else errors.checked_fix(fix)
        error = project.files.write(
            lambda: errors.log(digest, project.session, step, text), "errors"
        )
        if text:
            project.share()
        return error

    def errors(
        self,
        query: str | None = None,
        *,
        step: str | None = None,
        session: str | None = None,
        fixed: bool | None = None,
        match: str | bytes | BaseException | None = None,
        limit: int = 0,
    ) -> list[ErrorResult]:
        """Logged errors that hold all words of `query`, the most recent first.

        `match` looks a message up without logging it. If it is new but `similar` to an error that
        has a fix, it is returned with a `count` of 0. Only `match` and `step` fill in `similar`.

        Example:
            memory.log_error("fatal: the tag exists", fix="raise the version")
            (known,) = memory.errors(match="fatal: the tag exists")
            assert known["fix"] == "raise the version"
        """
        from agentmem.layers.errors import digest_of

        project = self._project
        digest = None if match is None else digest_of(match)
        project.files.read("errors")
        project.share()
        step = step and project.ledger.scope.full_name(step)
        return project.files.errors.search(
            text=query, step=step, session=session, fixed=fixed, match=digest, limit=limit
        )

    def fix(self, name: str, text: str) -> ErrorResult:
        """Record what fixed an error, named by its fingerprint, the start of that, or `last`.

        An error that `run` or `step` captured enters ERROR_LOG.md now, with the lines of its cause.

        Example:
            memory.log_error("ConnectionRefusedError: localhost:5432")
            assert memory.fix("last", "start the database")["fix"] == "start the database"
        """
        files = self._project.files
        files.read("errors")
        error, text = files.errors.lookup.named(name), files.errors.checked_fix(text)
        result = files.write(lambda: files.errors.fix(error, text), "errors")
        self._project.share()
        return result

    # Notes and state

    def init(self) -> InitResult:
        """Create the memory's folder and its three Markdown files. The first write does so too.

        Example:
            assert memory.init()["dir"] == memory.dir
        """

        def create() -> InitResult:
            with self._project.store.write("init"):
                return {"dir": self._project.dir}

        return self._project.files.write(create, *self._project.files.synced)

    def note(
        self, text: str, *, key: str | None = None, pin: bool = False, unpin: bool = False
    ) -> SavedNote:
        """Keep a rule for every prompt. It replaces any note with the same `key`.

        When the prompt is full, the oldest notes leave it, unless they have a `pin`.

        Example:
            memory.note("Use npm", key="package-manager", pin=True)
            assert memory.note("Use pnpm", key="package-manager")["pinned"]
        """
        if pin and unpin:
            raise BadInput("a note cannot be both pinned and unpinned; give only one of the two")
        notes = self._project.files.notes
        text, key = notes.checked(text, key)
        pinned = pin if pin or unpin else None
        return self._project.files.write(lambda: notes.add(text, key, pinned), "notes")

    def notes(self) -> list[NoteResult]:
        """All notes, the oldest first, including those that have left the prompt.

        Example:
            memory.note("Be brief")
            assert [note["text"] for note in memory.notes()] == ["Be brief"]
        """
        self._project.files.read("notes")
        return self._project.files.notes.all()

    def set(self, key: str, value: Json = ABSENT, *, increment: bool = False) -> SetResult:
        """Set a key of the project's state to any JSON value.

        With `increment`, add `value`, or else 1, in one step that no other writer can split.

        Example:
            memory.set("limits", {"workers": 8})
            assert memory.set("attempts", increment=True)["value"] == 1
        """
        change = self._project.files.state.prepare(key, value, increment=increment)
        return self._project.files.write(change, "state")

    def get(self, key: str | None = None, default: Json = None, *, masked: bool = False) -> Json:
        """A key's value, or `default`. Without a key, all of the state.

        With `masked`, values come without their secrets, in the form that a prompt may get.

        Example:
            assert memory.get("phase", "start") == "start"
        """
        self._project.files.read("state")
        if key is None:
            return self._project.files.state.newest(None, masked=masked)
        value = self._project.files.state.get(key, masked=masked)
        return default if value is ABSENT else value

    def unset(self, key: str) -> UnsetResult:
        """Remove a key. Raises NotFound if there is none.

        Example:
            memory.set("phase", "testing")
            memory.unset("phase")
        """
        if self.get(key, ABSENT) is ABSENT:
            raise NotFound(f"there is no key {key!r}")
        return self._project.files.write(lambda: self._project.files.state.unset(key), "state")

    # Long-term memory

    if TYPE_CHECKING:

        @overload
        def remember(
            self,
            text: str,
            *,
            key: str | None = None,
            kind: str | None = None,
            source: str | None = None,
            tag: str | Iterable[str] = (),
            at: When | None = None,
            expires: When | None = None,
        ) -> Remembered: ...

        @overload
        def remember(
            self,
            *,
            file: str | PathLike[str],
            kind: str | None = None,
            source: str | None = None,
            tag: str | Iterable[str] = (),
            at: When | None = None,
            expires: When | None = None,
            progress: Progress | None = None,
        ) -> RememberedDocument: ...

    def remember(
        self,
        text: str | None = None,
        *,
        file: str | PathLike[str] | None = None,
        key: str | None = None,
        kind: str | None = None,
        source: str | None = None,
        tag: str | Iterable[str] = (),
        at: When | None = None,
        expires: When | None = None,
        progress: Progress | None = None,
    ) -> Remembered | RememberedDocument:
        """Keep a text for later sessions, or a `file` section by section.

        A repeat adds nothing, and a new text for a `key` supersedes the old one. `at` says when it
        happened. After `expires`, which is a duration or a time, it is no longer recalled.

        Example:
            memory.remember("We deploy on Tuesdays", kind="decision", key="deploy-day")
            saved = memory.remember("Staging is down for the migration", expires="3d")
            assert saved["new"]
        """
        from agentmem.recall.memories import Memories

        self._project.share()
        memories = Memories(self._project.store)
        if text is not None and file is None:
            return memories.remember(
                text, key=key, kind=kind, source=source, tag=tag, at=at, expires=expires
            )
        if file is None or text is not None or key is not None:
            raise BadInput("give either a text, which may have a key, or a file")
        return memories.remember_file(
            file, kind=kind, source=source, tag=tag, at=at, expires=expires, progress=progress
        )

    def recall(
        self,
        query: str,
        *,
        limit: int = 10,
        kind: str | None = None,
        tag: str | Iterable[str] = (),
        source: str | None = None,
        since: When | None = None,
        until: When | None = None,
        progress: Progress | None = None,
    ) -> list[Recalled]:
        """The memories and notes that match a query best, first to last.

        It searches by keywords, and with the `semantic` extra by meaning too. The other arguments
        are filters, all of which a result must pass.

        Example:
            memory.remember("getShippingRate is slow for large carts")
            (best,) = memory.recall("shipping", since="7d")
            assert best["text"].startswith("getShippingRate")
        """
        from agentmem.recall.filters import Filter
        from agentmem.recall.ranking import Recall

        project, wanted = self._project, Filter(kind, tag, source, since, until)
        project.files.read("notes")
        project.share()
        return Recall(project.store, project.files.notes.all(), progress).best(query, wanted, limit)

    def context(
        self,
        task: str | None = None,
        *,
        budget: int = CONTEXT_BUDGET,
        semantic: bool = True,
        progress: Progress | None = None,
    ) -> Context:
        """What an agent should read before a task, in at most `budget` characters.

        That is the notes, where to resume, the state, fixes, and the memories related to `task`.
        Without `semantic`, no model is loaded or downloaded.

        Example:
            memory.remember("Billing is deployed from the main branch")
            assert "main branch" in memory.context("deploy billing", semantic=False)["text"]
        """
        from agentmem.recall.context import context

        project = self._project
        project.share()
        store, files = project.store, project.files
        try:
            where = self.resume(masked=True)
        except Archived as refusal:  # the notes, state and pitfalls are the project's
            summary = files.state.summary(masked=True)
            return context(store, files, summary, refusal.message, task, budget, semantic, progress)
        return context(store, files, where, where, task, budget, semantic, progress)

    def forget(self, name: str | int) -> list[Forgotten]:
        """Remove a memory or a note with its history and every trace, and return what is gone.

        `name` is an id, a key, or the source of a document. It raises NotFound if it names nothing.

        Example:
            memory.remember("The door code is on the whiteboard", key="door")
            memory.forget("door")
            assert memory.recall("door code") == []
        """
        from agentmem.upkeep.forget import forget

        return forget(self._project.store, self._project.files, name)

    # Upkeep

    def compact(
        self,
        *,
        older_than: str | float = "30d",
        keep: int = 0,
        dry_run: bool = False,
        purge: bool = False,
        progress: Progress | None = None,
    ) -> CompactResult:
        """Move history that is `older_than` a time into the archive, and give the space back.

        That is finished sessions but for the `keep` last ones, abandoned and superseded steps,
        superseded memories, and errors without a fix. `purge` deletes them without an archive.
        During long work, `progress` is called with the rows done and their total.

        Example:
            memory.checkpoint("cursor", data=1)
            memory.checkpoint("cursor", data=2)
            assert memory.compact(older_than=0)["removed"]["steps"] == 1
        """
        from agentmem.upkeep.compact import compact

        self._project.share()
        return compact(
            self._project.store, self._project.files, older_than, keep, dry_run, purge, progress
        )

    def export(
        self, file: str | PathLike[str] | IO[bytes], *, progress: Progress | None = None
    ) -> TransferResult:
        """Write the whole memory, as of one moment, as JSON Lines. A name in `.gz` compresses it.

        Example:
            memory.checkpoint("fetch")
            assert memory.export("backup.jsonl.gz")["steps"] == 1
        """
        from agentmem.upkeep.exporting import export

        self._project.share()
        return export(self._project.store, self._project.files, file, progress)

    def import_(
        self, file: str | PathLike[str] | IO[bytes], *, progress: Progress | None = None
    ) -> TransferResult:
        """Add an export, an archive or an archived session: all of it, or nothing.

        The result counts what was new, so importing the same file again gives zeros.

        Example:
            memory.checkpoint("fetch")
            memory.export("backup.jsonl")
            assert memory.import_("backup.jsonl")["steps"] == 0
        """
        from agentmem.upkeep.importing import import_

        added = import_(self._project.store, self._project.files, file, progress)
        self._project.share()
        return added

    def doctor(self, *, repair: bool = False, accept_loss: bool = False) -> DoctorResult:
        """Check the database, the archives and the Markdown files, and measure each layer.

        `repair` keeps a damaged database aside and saves what can be read of it. After that,
        `accept_loss` lets the steps that may have been lost run again.

        Example:
            report = memory.doctor()
            assert report["ok"], report["problems"]
        """
        from agentmem.upkeep.doctor import doctor

        return doctor(
            self._project.store, self._project.files, repair=repair, accept_loss=accept_loss
        )

    def sql(self, query: str) -> list[dict[str, Json]]:
        """Run one read-only SELECT over sessions, steps, state, notes, errors and memories.

        Example:
            memory.checkpoint("fetch")
            assert memory.sql("SELECT name FROM steps") == [{"name": "fetch"}]
        """
        from agentmem.upkeep.query import query_rows

        self._project.share()
        columns, rows = query_rows(self._project.store, self._project.files, query)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def _project_of(self, name: object) -> Project:
        """In a LangGraph node a step belongs to that thread, unless its name begins with `/`."""
        if "langgraph" in sys.modules and not str(name).startswith("/"):
            from agentmem.steps.functions.graph_threads import session_in_node

            if session := session_in_node(self._project.ledger):
                return self._project.in_session(session)
        return self._project


def memory_of(project: Project) -> Memory:
    """The API over a project that a front end has opened."""
    memory = object.__new__(Memory)
    memory._project = project
    return memory
