"""The variables that give a GitHub Actions job its session, its folders and its cache key."""

from __future__ import annotations

import json
import os
import re
from hashlib import sha256
from typing import TYPE_CHECKING

from agentmem.exceptions import BadInput
from agentmem.redaction import redact
from agentmem.values.json import parse_json

if TYPE_CHECKING:
    from agentmem.project import Project
    from agentmem.values import Json


def job_variables(project: Project, matrix: str, label: str, *, cache: bool) -> dict[str, str]:
    session = leg_session(project.session, parse_json(matrix or "null", "--matrix"), label)
    if not project.dir.isprintable():
        raise BadInput(f"the folder {project.dir!r} has a control character in its name")
    variables = {"AGENTMEM_SESSION": session, "AGENTMEM_DIR": project.dir}
    if temporary := os.environ.get("RUNNER_TEMP"):
        variables["AGENTMEM_JOB_DIR"] = f"{temporary}/agentmem-job"
    if not cache or os.environ.get("AGENTMEM_URL"):
        return variables
    run, job = (os.environ.get(name, "") for name in ("GITHUB_RUN_ID", "GITHUB_JOB"))
    # A cache is found only under the same spelling of its path, and workspaces differ by runner.
    workspace = os.path.realpath(os.environ.get("GITHUB_WORKSPACE", "."))
    folder = os.path.realpath(project.dir).removeprefix(f"{workspace}/")
    return variables | {
        "AGENTMEM_CACHE_KEY": f"agentmem-{run}-{digest([run, job, session])}-",
        "AGENTMEM_CACHE_DIR": f"{folder}/cache",
    }


def leg_session(session: str, matrix: Json, label: str) -> str:
    """A session for each matrix leg. Its words are for people; its hash tells the legs apart."""
    if not matrix and not label:
        return session
    values = matrix.values() if isinstance(matrix, dict) else [matrix or ""]
    spelt = " ".join(str(value) for value in [label, *values] if not isinstance(value, dict | list))
    words = "-".join(re.findall(r"[\w.]+", redact(spelt)))[:60].rstrip("-")
    return "-".join(filter(None, (session, words, digest([matrix, label])[:8])))


def digest(value: Json) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
