"""The methods of `Memory` that keep and find memories."""

from __future__ import annotations

from agentmem.exceptions import Archived, BadInput, NotFound
from agentmem.memory.reports import ReportMethods

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from os import PathLike

    from agentmem.recall.dates import When
    from agentmem.values import Progress, Record

CONTEXT_BUDGET = 8000


class RecallMethods(ReportMethods):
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
        progress: Progress | None = None,
    ) -> Record:
        """Keep a text, or a document section by section."""
        from agentmem.recall.memories import Memories

        memories = Memories(self._project.store, self._project.notify)
        if text is not None and file is None:
            return memories.remember(text, key=key, kind=kind, source=source, tag=tag, at=at)
        if file is None or text is not None or key is not None:
            raise BadInput("give either a text, which may have a key, or a file")
        return memories.remember_file(
            file, kind=kind, source=source, tag=tag, at=at, progress=progress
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
    ) -> list[Record]:
        """The memories and notes that match best, first to last."""
        from agentmem.recall.filters import where
        from agentmem.recall.ranking import Recall

        filters = where(kind, tag, source, since, until)
        self._project.files.read("notes")
        return Recall(self._project.store, progress).best(query, filters, limit)

    def context(
        self,
        task: str | None = None,
        *,
        budget: int = CONTEXT_BUDGET,
        semantic: bool = True,
        progress: Progress | None = None,
    ) -> Record:
        """The `text` for a prompt. Without `semantic`, no model is loaded or downloaded."""
        from agentmem.recall.context import context

        try:
            where = self.resume(masked=True)
        except Archived as refusal:  # the notes, state and pitfalls are the project's
            where = self._project.files.state.summary(masked=True) | {"archived": refusal.message}
        return context(
            self._project.store, self._project.files, where, task, budget, semantic, progress
        )

    def forget(self, name: str | int) -> list[Record]:
        """Remove a note or a memory, by id or key, and every trace of it."""
        from agentmem.recall.memories import Memories
        from agentmem.upkeep.forget import forget_in_archive, forget_summaries

        self._project.files.read("notes")
        gone = self._project.files.notes.find(str(name))
        if gone:
            self._project.files.write(lambda: self._project.files.notes.forget(str(name)), "notes")
        gone += Memories(self._project.store, self._project.notify).forget(name)
        gone += forget_in_archive(self._project.store, name, gone)
        if not gone:
            raise NotFound(f"there is no note or memory {name!r}")
        forget_summaries(self._project.store, gone)
        Memories(self._project.store, self._project.notify).scrub()
        return gone
