"""The methods of `Memory` that keep the store small and sound."""

from __future__ import annotations

from agentmem.memory.part import Part

TYPE_CHECKING = False
if TYPE_CHECKING:
    from os import PathLike
    from typing import IO

    from agentmem.values import Progress, Record


class UpkeepMethods(Part):
    def compact(
        self,
        *,
        older_than: str | float = "30d",
        keep: int = 0,
        dry_run: bool = False,
        purge: bool = False,
        progress: Progress | None = None,
    ) -> Record:
        from agentmem.upkeep.compact import compact

        return compact(
            self._project.store, self._project.files, older_than, keep, dry_run, purge, progress
        )

    def export(
        self, file: str | PathLike[str] | IO[bytes], *, progress: Progress | None = None
    ) -> Record:
        from agentmem.upkeep.exporting import export

        return export(self._project.store, self._project.files, file, progress)

    def import_(
        self, file: str | PathLike[str] | IO[bytes], *, progress: Progress | None = None
    ) -> Record:
        from agentmem.upkeep.importing import import_

        return import_(self._project.store, self._project.files, file, progress)

    def doctor(self, *, repair: bool = False, accept_loss: bool = False) -> Record:
        from agentmem.upkeep.doctor import doctor

        return doctor(
            self._project.ledger, self._project.files, repair=repair, accept_loss=accept_loss
        )

    def sql(self, query: str) -> list[Record]:
        from agentmem.upkeep.query import query_rows

        columns, rows = query_rows(self._project.store, self._project.files, query)
        return [dict(zip(columns, row, strict=True)) for row in rows]
