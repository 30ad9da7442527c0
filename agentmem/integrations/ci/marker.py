"""The small cache entry by which a job on GitHub says that it has started, before any step runs.

A later attempt that finds it without a database knows that an attempt was lost. Reading it back
shows that the cache can be written, and that no other job has the same key.
"""

from __future__ import annotations

import json
import os
import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from agentmem.exceptions import BadInput, NeedsDecision
from agentmem.integrations.ci.attempt import current_attempt

if TYPE_CHECKING:
    from agentmem.integrations.ci.attempt import Attempt

_LIFETIME = 7 * 86400  # of a cache entry that nobody reads, while a run can be re-run for 30 days
_LABEL = (
    "give each its own `label`, such as the inputs of a reusable workflow: ${{ toJSON(inputs) }}"
)


def write_marker(attempt: Attempt) -> None:
    _file(attempt).parent.mkdir(parents=True, exist_ok=True)
    _file(attempt).write_text(attempt.marker)


def check_marker() -> None:
    """Refuse to go on unless the cache gave back the marker that this job wrote."""
    if not (attempt := current_attempt()) or not attempt.cache:
        raise BadInput("ci claim comes after ci restore, in a job that has a cache")
    if not _file(attempt).exists():
        event = os.environ.get("GITHUB_EVENT_NAME", "this event")
        raise NeedsDecision(
            "this job cannot write to the cache, so a re-run would not know what it had done",
            f"the cache may be read-only on {event}, as it is by default on workflow_run, "
            "issue_comment and pull_request_target; nothing has run. Choose one:",
            "set AGENTMEM_URL, and keep the steps in PostgreSQL",
            "set the input `cache: false`; a re-run then waits for a decision before any effect",
            "set `cache-mode: write` on the job, if it runs no code from strangers",
            f"if another job has this job's id and matrix, {_LABEL}",
            "if the cache was only down, re-run the job",
        )
    if _file(attempt).read_text() != attempt.marker:
        raise shared_key()


def may_have_expired() -> bool:
    """Whether the run's event is so old that a missing marker proves nothing."""
    if not (path := os.environ.get("GITHUB_EVENT_PATH")) or not os.path.isfile(path):
        return False
    event = json.loads(Path(path).read_bytes() or b"{}")
    moments = [
        datetime.fromisoformat(moment).timestamp()
        for subject in ("pull_request", "release", "deployment", "workflow_run", "issue")
        for field in ("updated_at", "published_at")
        if (moment := (event.get(subject) or {}).get(field))
    ]
    # A push alone gives this as a number, and then it is the push's own time.
    if isinstance(pushed := (event.get("repository") or {}).get("pushed_at"), int):
        moments.append(pushed)
    return bool(moments) and time.time() - max(moments) > _LIFETIME


def shared_key() -> NeedsDecision:
    return NeedsDecision(
        "another job of this run has the same id and matrix, so each would skip the other's steps",
        f"nothing has run here; {_LABEL}",
    )


def _file(attempt: Attempt) -> Path:
    return Path(f"{attempt.cache}-marker")
