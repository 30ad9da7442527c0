"""The start of an attempt: bring back the last one's database, or note that it was lost."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from agentmem.exceptions import BadInput
from agentmem.integrations.ci.attempt import Attempt
from agentmem.integrations.ci.decisions import decisions
from agentmem.integrations.ci.encryption import decrypt, derive_key
from agentmem.integrations.ci.marker import may_have_expired, shared_key, write_marker
from agentmem.steps.sessions import mark_lost
from agentmem.store.base import EVERYTHING

if TYPE_CHECKING:
    from agentmem.project import Project


def restore(project: Project, number: int | None, previous: int | None) -> list[list[str]]:
    """Returns the decisions to carry out.

    `previous` is the last attempt that started, or 0 for none. Without a marker to tell, it is the
    one before this.
    """
    is_remote = bool(os.environ.get("AGENTMEM_URL"))
    cache = None if is_remote else os.environ.get("AGENTMEM_CACHE_DIR")
    database = Path(project.store.folder / "memory.db")
    if cache and database.exists():
        raise BadInput(
            f"{project.dir} already holds a database, which the cache would overwrite",
            "restore before the job's first agentmem command",
            "on a lasting disk, set cache: false on GitHub, and drop AGENTMEM_CACHE_DIR elsewhere",
        )
    attempt = _new_attempt(project, number, cache)
    if cache:
        project.store.folder.create()
        write_marker(attempt)
    if previous is None or (not previous and may_have_expired()):
        previous = attempt.number - 1
    elif previous >= attempt.number:
        raise shared_key()

    loss = None
    if cache:
        previous = max([previous, *attempt.saved_files()])
        loss = _bring_back(project, attempt, previous, database)
    elif previous and not is_remote and not database.exists():
        loss = "this job keeps its steps neither in the cache nor on a lasting disk"
    if loss:
        mark_all_lost(project)
        project.notify(
            f"{loss}, so what attempt {previous} did is unknown; "
            "a step that is not done goes on only with --check or --idempotent, or once settled"
        )
    attempt.write()
    return decisions(attempt, previous, project.notify)


def mark_all_lost(project: Project) -> None:
    """A job may work in other sessions than its own, and those may have gaps as well."""
    table = project.ledger.table
    with project.store.write(EVERYTHING):
        table.note_lost_sessions()
    for session in list(table.all_sessions()):
        if not session.archived and not session.managed:
            mark_lost(project.in_session(session.name).ledger)


def _new_attempt(project: Project, number: int | None, cache: str | None) -> Attempt:
    # It is taken out, so that it does not join the secrets that the job's commands share.
    secret = os.environ.pop("AGENTMEM_ENCRYPTION_KEY", None)
    attempt = Attempt(
        session=project.session,
        number=number or _number_from_environment(),
        cache=os.path.abspath(cache) if cache else None,
        key=derive_key(secret, project.session) if cache and secret else None,
        marker=os.urandom(16).hex(),
    )
    if not attempt.number:
        attempt.number = max(attempt.saved_files(), default=0) + 1
        if cache:
            project.notify(
                "nothing tells which attempt this is, so a lost one would go unnoticed; "
                "that takes GitLab 19.3 or newer, --attempt, or AGENTMEM_URL"
            )
    elif attempt.number <= max(attempt.saved_files(), default=0):
        raise BadInput(f"this cannot be attempt {attempt.number}: the cache has got that far")
    return attempt


def _number_from_environment() -> int:
    for name, first in (("GITHUB_RUN_ATTEMPT", 1), ("CI_JOB_RETRY_COUNT", 0)):
        if (value := os.environ.get(name, "")).isdecimal():
            return int(value) - first + 1
    return 0


def _bring_back(project: Project, attempt: Attempt, previous: int, database: Path) -> str | None:
    """Returns why the record may have gaps, if it may."""
    files = attempt.saved_files()
    if not files:
        if not previous and attempt.number > 1:
            project.notify("the cache knows of no earlier attempt at this job, so it starts afresh")
        return "nothing was saved, or the cache has dropped it" if previous else None
    file = files[saved := max(files)]
    draft = Path(project.store.folder / "local/restored.db")
    if file.name != attempt.file_name(saved):
        # Whoever can write to the cache could have made a plain file, so a key accepts none.
        return f"the cache was saved {'without' if attempt.key else 'with'} a key"
    if not attempt.key:
        shutil.copyfile(file, draft)
    elif not decrypt(file, draft, attempt.key):
        return "the key does not open the cache"
    draft.replace(database)
    project.notify(f"continuing from attempt {saved}")
    return f"the last attempt that saved was {saved}" if saved < previous else None
