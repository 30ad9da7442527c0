"""The methods of `Memory` that keep the store small and sound."""

from __future__ import annotations

from agentmem.memory.part import Part

TYPE_CHECKING = False
if TYPE_CHECKING:
    from os import PathLike
    from typing import IO

    from agentmem.results.upkeep import CompactResult, DoctorResult, TransferResult
    from agentmem.values import Json, Progress


class UpkeepMethods(Part):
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
