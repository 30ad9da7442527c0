"""The methods of `Memory` that keep and find memories."""

from __future__ import annotations

from agentmem.exceptions import Archived, BadInput
from agentmem.memory.reports import ReportMethods

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from os import PathLike
    from typing import overload

    from agentmem.recall.dates import When
    from agentmem.results.recall import (
        Context,
        Forgotten,
        Recalled,
        Remembered,
        RememberedDocument,
    )
    from agentmem.values import Progress

CONTEXT_BUDGET = 8000


class RecallMethods(ReportMethods):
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
