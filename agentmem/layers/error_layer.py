"""Keeps ERROR_LOG.md and the store's errors in step. An entry's id is a fingerprint or a fix."""

from __future__ import annotations

import time
from functools import cache

from agentmem.errors.lookup import Lookup
from agentmem.errors.personal import mask_personal
from agentmem.errors.table import HANDWRITTEN, LOGGED, NOT_INDEXED, PRIVATE, PUBLISHED, Error
from agentmem.exceptions import BadInput
from agentmem.layers import error_file
from agentmem.layers.layer import Layer, by_place, tidy
from agentmem.values.text import one_line, prose

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.layers.error_reader import Log
    from agentmem.layers.layer import Entry
    from agentmem.store.base import Store
    from agentmem.values import Notify

FILE = "ERROR_LOG.md"
MAX_FIX = 10_000


class ErrorLayer(Layer):
    name = "errors"
    append_only = True

    def __init__(self, store: Store, notify: Notify) -> None:
        super().__init__(store, notify)
        self.lookup = Lookup(store)
        self.table = self.lookup.table
        # For each revision that we made: the one before it, and the text that it adds to the file.
        self._added: dict[str, tuple[str, str]] = {}

    def _add(self, error: Error) -> Error:
        """The file may have brought its fix before it."""
        self.table.add(error)
        if fixes := self.table.own_fixes(error.fingerprint):
            error.fix = fixes[-1]
            self.table.add_terms(error.fingerprint, [NOT_INDEXED])
        return error

    def _save_fix(self, fingerprint: str, text: str) -> None:
        self.table.add_fix(fingerprint, time.time(), text)
        self._announce(error_file.fix(fingerprint, text))
        self.mark_unshared()

    def mark_unshared(self) -> None:
        """Have the store that git worktrees share catch up with these fixes. Call in a write."""
        if worktree := self.store.folder.worktree:
            worktree.mark_unshared()

    def _announce(self, addition: str) -> None:
        before = self.revision()
        self._added[self.touch()] = (before, addition)

    def parse(self, text: str) -> Log:
        from agentmem.layers.error_reader import Log

        committed_lines = cache(self._committed_lines)
        return Log(text, lambda line: line in committed_lines())

    def _committed_lines(self) -> set[str]:
        from subprocess import run

        folder = self.store.folder
        if not folder.in_git():
            return set()
        try:
            shown = run(["git", "show", f"HEAD:./{FILE}"], cwd=folder.path, capture_output=True)
        except FileNotFoundError:
            return set()
        return {line.rstrip() for line in shown.stdout.decode(errors="replace").splitlines()}

    def render(self, revision: str) -> str:
        self._added.clear()
        errors, fixes = self.table.in_file(), self._fixes()
        ours = [error for error in errors if error.listing != HANDWRITTEN]
        remarks = by_place(self.remarks(), {error.fingerprint for error in ours})
        parts = [f"\n{text}\n" for text in remarks.get("", [])]
        if parts and parts[0].startswith("\n# "):  # The file has a title of its author's.
            parts[0] = parts[0].removeprefix("\n")
        else:
            parts.insert(0, f"{error_file.TITLE}\n\n{error_file.GUIDE}\n")
        for error in ours:
            parts.append(error_file.entry(error))
            # A fix that someone typed comes back among these, and any newer one must follow it.
            parts += [f"\n{text}\n" for text in remarks.get(error.fingerprint, [])]
            parts += [
                error_file.fix(error.fingerprint, f) for f in fixes.pop(error.fingerprint, [])
            ]
        text = "".join(parts)
        return text + (self.missing_from(text, revision) if fixes else error_file.closing(revision))

    def additions(self, since: str, until: str) -> str | None:
        added, self._added = self._added, {}
        texts, at = [], until
        while at != since:
            if at not in added:
                return None
            at, text = added[at]
            texts.append(text)
        return "".join(reversed(texts)) + error_file.closing(until) if texts else ""

    def missing_from(self, text: str, revision: str) -> str:
        self._added.clear()
        log, errors = self.parse(text), self.table.in_file()
        handwritten = {error.fingerprint for error in errors if error.listing == HANDWRITTEN}
        present = log.errors.keys() | handwritten
        parts = [error_file.entry(error) for error in errors if error.fingerprint not in present]
        shown = {(fingerprint, mask_personal(fix)) for fingerprint, fix in log.anchored}
        newest_shown = {fingerprint: mask_personal(fix) for fingerprint, fix in log.anchored}
        for fingerprint, (*older, newest) in self._fixes().items():
            lacking = [fix for fix in older if (fingerprint, mask_personal(fix)) not in shown]
            if fingerprint in handwritten:  # What its author took out, we do not put back.
                if fingerprint not in log.errors:
                    continue
                lacking = []
            if lacking or mask_personal(newest) != newest_shown.get(fingerprint):
                parts += [error_file.fix(fingerprint, fix) for fix in [*lacking, newest]]
        return "".join(parts) + error_file.closing(revision)

    def compacted(self, text: str, revision: str) -> str:
        from agentmem.layers.error_compaction import compacted

        text = compacted(self.parse(text), lambda id: self.held(id) is not None)
        return text + self.missing_from(text, revision)

    def held(self, id: str) -> Entry | None:
        fingerprint, _, fix = id.partition(" ")
        if fix:
            return fix if self._stored_as(fingerprint, fix) else None
        error = self.table.get(fingerprint)
        return error_file.shown(error) if error and error.listing != PRIVATE else None

    def put(self, id: str, entry: Entry) -> None:
        fingerprint, _, fix = id.partition(" ")
        if fix:
            self._save_fix(fingerprint, within_limit(fix))
            self.table.add_terms(fingerprint, [NOT_INDEXED])
            return
        title, output = one_line(prose(entry.title), 400), tidy(prose(entry.output))
        error = self.table.get(fingerprint)
        if error is None:
            seen = entry.first_seen or time.time()
            listing = HANDWRITTEN if entry.is_handwritten else LOGGED
            texts = {"title": title, "excerpt": output, "listing": listing}
            self._add(Error(fingerprint=id, count=1, first_seen=seen, last_seen=seen, **texts))
        elif entry.is_handwritten:
            self.table.update(error, listing=HANDWRITTEN)
        elif error.listing == LOGGED:
            self.table.update(error, title=title, excerpt=output)
        else:
            self.table.update(error, title=title, cause=output, listing=PUBLISHED)
        self.touch()

    def delete(self, id: str) -> None:
        fingerprint, _, fix = id.partition(" ")
        if fix:
            for text in self._stored_as(fingerprint, fix):
                self.table.delete_fix(fingerprint, text)
            self.mark_unshared()
        else:
            self.table.delete(fingerprint)
        self.mark_removed(id)
        self.touch()

    def label(self, id: str, entry: Entry) -> str:
        fingerprint, _, fix = id.partition(" ")
        return f"the fix {one_line(fix, 40)!r}" if fix else f"error {fingerprint}"

    def recount(self) -> None:
        self.table.clear_index()
        self.touch()

    def _stored_as(self, fingerprint: str, shown: str) -> list[str]:
        """The fixes that the file shows as this text."""
        fixes = self.table.own_fixes(fingerprint)
        return [text for text in fixes if shown in (text, mask_personal(text), prose(text))]

    def _fixes(self) -> dict[str, list[str]]:
        fixes: dict[str, list[str]] = {}
        for fingerprint, _, text in self.table.all_fixes():
            fixes.setdefault(fingerprint, []).append(text)
        return fixes


def within_limit(fix: str) -> str:
    if len(fix) > MAX_FIX:
        raise BadInput(f"the fix is longer than {MAX_FIX:,} characters")
    return fix
