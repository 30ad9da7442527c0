"""The end of an attempt: stop what still runs, and put a copy of the database into the cache."""

from __future__ import annotations

import shutil
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from agentmem.integrations.ci.attempt import current_attempt, job_folder
from agentmem.integrations.ci.encryption import encrypt
from agentmem.integrations.ci.restoring import mark_all_lost
from agentmem.integrations.ci.scrubbing import refuse_if_secret_remains, scrub
from agentmem.project import Project
from agentmem.steps.checkout import checkout_of
from agentmem.steps.model import INTERRUPTED, RUNNING
from agentmem.steps.outputs import Outputs
from agentmem.store.base import ALIVE, EVERYTHING

if TYPE_CHECKING:
    from agentmem.integrations.ci.attempt import Attempt
    from agentmem.steps.model import Session


def save(project: Project) -> None:
    if not (attempt := current_attempt()):
        project.notify("nothing is saved, since ci restore did not get through in this job")
        return
    table = project.ledger.table
    # Any other store is shared with other jobs, whose steps are none of our business.
    sessions = list(table.all_sessions()) if attempt.cache else [table.session(attempt.session)]
    for session in filter(None, sessions):
        if not session.archived and not session.managed:
            _wind_up(project.in_session(session.name), session)
    if attempt.cache and attempt.number not in attempt.saved_files():
        with TemporaryDirectory(dir=job_folder()) as workshop:
            _replace_cache(Path(attempt.cache), _pack(project, attempt, Path(workshop)))


def _wind_up(project: Project, session: Session) -> None:
    """A cancel signals only the step's shell, so what that started may still be at work."""
    ledger, leases = project.ledger, project.store.leases
    holders = [(step.name, step.lease) for step in ledger.table.not_done(session.id)]
    for name, lease in [(f"the job {session.job}", session.lease), *holders]:
        if lease and leases.state(lease) == ALIVE:
            ended = "ended" if leases.end(lease) else "could not end"
            project.notify(f"{ended} {name}, which was still running")
    Outputs(ledger, checkout_of(project.dir)).refresh_kept(session.id)


def _pack(project: Project, attempt: Attempt, workshop: Path) -> Path:
    (copied := workshop / "copy").mkdir()
    with project.store.write(EVERYTHING):  # makes the database, if no step has
        pass
    with project.store.folder.lock:
        project.store.maintenance.copy_to(f"{copied}/memory.db")
        # A script that outlives the job must not start an effect that the copy knows nothing of.
        mark_all_lost(project)

    plain = workshop / "plain.db"
    with closing(Project(copied, attempt.session, project.notify)) as copy:
        _give_up_leases(copy)
        if not attempt.key:
            scrub(copy)
        copy.store.maintenance.copy_to(str(plain))  # which leaves out what was deleted

    packed = workshop / attempt.file_name(attempt.number)
    if attempt.key:
        encrypt(plain, packed, attempt.key)
        return packed
    refuse_if_secret_remains(plain)
    return plain.rename(packed)


def _give_up_leases(copy: Project) -> None:
    """No process of this runner will exist where the copy is opened."""
    table = copy.ledger.table
    with copy.store.write(EVERYTHING):
        for step in table.stored_steps():
            if step.lease:
                status = INTERRUPTED if step.status == RUNNING else step.status
                table.update(step, {"status": status, "lease": None})
        for session in table.all_sessions():
            if session.lease:
                table.update_session(session, {"lease": None})


def _replace_cache(cache: Path, packed: Path) -> None:
    """The file gets its name last, so that half of one is never taken for an attempt's record."""
    cache.mkdir(parents=True, exist_ok=True)
    packed.chmod(0o644)  # the CI system may pack the folder as another user
    earlier = list(cache.glob("*-*.db*"))
    Path(shutil.move(packed, cache / "draft")).replace(cache / packed.name)
    for file in earlier:
        file.unlink()
