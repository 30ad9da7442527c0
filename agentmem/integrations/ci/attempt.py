"""One attempt at a job, as `ci restore` leaves it on record for the commands that follow."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from agentmem.exceptions import BadInput
from agentmem.integrations.ci.variables import digest


@dataclass
class Attempt:
    session: str
    number: int
    cache: str | None  # the folder that the CI system carries to the next attempt
    key: str | None  # in hex; derived for this session, so it opens no other run's cache
    marker: str  # a random text, which tells this job's marker from another's

    @property
    def job(self) -> str:
        return digest(self.session)[:8]

    def write(self) -> None:
        job_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        _record().touch(mode=0o600)
        _record().write_text(json.dumps(asdict(self)))

    def saved_files(self) -> dict[int, Path]:
        """The job's databases in the cache's folder, by the attempt that saved each."""
        files = Path(self.cache).glob(f"{self.job}-*.db*") if self.cache else []
        numbered = {file.name.partition("-")[2].partition(".")[0]: file for file in files}
        return {int(number): file for number, file in numbered.items() if number.isdecimal()}

    def file_name(self, number: int) -> str:
        return f"{self.job}-{number}.db.encrypted" if self.key else f"{self.job}-{number}.db"


def current_attempt() -> Attempt | None:
    """None unless `ci restore` has run in this job."""
    if not os.environ.get("AGENTMEM_JOB_DIR") or not _record().exists():
        return None
    return Attempt(**json.loads(_record().read_text()))


def job_folder() -> Path:
    if not (folder := os.environ.get("AGENTMEM_JOB_DIR")):
        raise BadInput("set AGENTMEM_JOB_DIR to a private folder that lasts as long as the job")
    return Path(folder)


def _record() -> Path:
    return job_folder() / "attempt.json"
