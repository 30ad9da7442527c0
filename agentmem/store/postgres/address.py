"""Which server, project and folder. The password goes to the driver and nowhere else."""

from __future__ import annotations

import os
import re
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import psycopg
from psycopg.conninfo import conninfo_to_dict
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from agentmem.exceptions import BadInput, Busy, StoreError
from agentmem.store.folder import POSTGRES_MARK, Folder, replace_file
from agentmem.store.postgres.connection import Connection, statement
from agentmem.store.postgres.project_name import repository_names
from agentmem.values.checks import check_name

if TYPE_CHECKING:
    from typing import Any

# The URL may override these. Together they notice a vanished server in about ten seconds.
DEFAULTS = {
    "connect_timeout": 4,
    "keepalives_idle": 4,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "fallback_application_name": "agentmem",
}
_GUESTS = "other-projects"


class Address:
    def __init__(self, url: str, project: str | None, folder: str) -> None:
        self.url = url
        self.options: dict[str, Any] = DEFAULTS | _parse(url) | {"client_encoding": "UTF8"}
        host = self.options.get("host") or os.environ.get("PGHOST", "localhost")
        if "," in str(host):  # Of several servers, only one takes writes.
            self.options.setdefault("target_session_attrs", "read-write")
        port = self.options.get("port") or os.environ.get("PGPORT", 5432)
        self.server = f"{host}:{port}/{self.options.get('dbname', '')}".rstrip("/")
        self.named = project
        self._claimed = False
        self._home = Path(folder)
        if self._home.parent.name == _GUESTS:  # as a step's command is told it
            self._home = self._home.parent.parent

    def __str__(self) -> str:
        return f"project {self.project!r} on PostgreSQL at {self.server}"

    @cached_property
    def project(self) -> str:
        return check_name(self.named or self._repository_name(), "project name")

    @cached_property
    def schema(self) -> str:
        return _schema(self.project)

    def own_folder(self, folder: Folder) -> Folder:
        """Files are taken in by whichever project reads them, so no two may share a folder."""
        if (owner := _owner(folder.path)) is None or owner == self.schema:
            return folder
        return Folder(self._home / _GUESTS / self.schema, folder.notify)

    def claim(self, folder: Folder) -> None:
        """Create the folder, as this project's."""
        if self._claimed and os.path.exists(folder / POSTGRES_MARK):
            return
        with folder.lock:
            try:
                if _owner(folder.path) is None:
                    folder.create()
                    replace_file(folder / POSTGRES_MARK, self.schema.encode(), durable=True)
            except OSError as error:
                raise StoreError(f"cannot write to {folder.path}: {error.strerror}") from None
        if _owner(folder.path) != self.schema:
            raise Busy(f"another project has just begun to use {folder.path}; try again")
        self._claimed = True

    def lock_key(self, scope: str) -> int:
        return xxh3_64_intdigest(f"{self.schema} {scope}".encode()) - 2**63

    def without_password(self, text: str) -> str:
        password = self.options.get("password")
        return text.replace(password, "***") if password else text

    def _repository_name(self) -> str:
        """A store that already exists under the remote's own spelling keeps that name."""
        spelt, shared = repository_names(self._home)
        owner = _owner(self._home)
        if spelt == shared or owner == _schema(spelt):
            return spelt
        if owner == _schema(shared):
            return shared
        exists = statement("SELECT 1 FROM pg_namespace WHERE nspname = ?", (_schema(spelt),))
        with closing(Connection(Address(self.url, spelt, str(self._home)))) as connection:
            return spelt if connection.rows(exists) else shared


def _schema(project: str) -> str:
    """The project's name where that is a plain identifier, else a likeness with a hash."""
    plain = re.sub("[^a-z0-9_]+", "_", project.lower())[-36:]
    mark = "" if plain == project else f"_{xxh3_64_hexdigest(project.encode())}"
    return f"agentmem_{plain}{mark}"


def _owner(folder: str | Path) -> str | None:
    try:
        return Path(folder, POSTGRES_MARK).read_text() or None
    except OSError:
        return None


def _parse(url: str) -> dict[str, Any]:
    """The driver's own complaints quote the URL, so none of them is passed on."""
    # After a stray @ or /, the rest of a password would pass for a host or a database.
    if re.fullmatch(r"postgres(ql)?://([^@/]*@)?[^@/]*(/[^@?]*(\?.*)?)?", url):
        try:
            options = conninfo_to_dict(url)
            if re.fullmatch("[0-9,]*", str(options.get("port", ""))):
                return options
        except (psycopg.Error, UnicodeError):
            pass
    raise BadInput(
        "AGENTMEM_URL is not of the form postgresql://user:password@host:5432/database",
        "in a password, write @ as %40, / as %2F, % as %25 and a space as %20",
    )
