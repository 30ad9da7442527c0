"""The error log: counts errors by their fingerprint, records fixes, and searches both."""

from __future__ import annotations

import time

from agentmem.errors.lookup import texts_of, unsaved
from agentmem.errors.personal import mask_personal
from agentmem.errors.table import LOGGED, PRIVATE, PUBLISHED, Error
from agentmem.exceptions import BadInput
from agentmem.layers import error_file
from agentmem.layers.error_layer import FILE, ErrorLayer, within_limit
from agentmem.layers.layer import tidy
from agentmem.values.checks import check_name, check_size, row_limit
from agentmem.values.text import one_line, printable, typed_prose

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.errors.digest import Digest
    from agentmem.results import ErrorResult


def digest_of(message: str | bytes | BaseException) -> Digest:
    from agentmem.errors.digest import Digest

    if isinstance(message, BaseException):
        from traceback import format_exception

        message = "".join(format_exception(message))
    if not isinstance(message, str | bytes):
        raise BadInput(
            f"the message must be text, bytes or an exception, not {type(message).__name__}"
        )
    check_size(len(message), "the message")
    if not message.strip():
        raise BadInput("the message is empty")
    return Digest(message)


class Errors(ErrorLayer):
    def log(
        self, digest: Digest, session: str, step: str | None, fix: str | None = None
    ) -> ErrorResult:
        """Log an error on someone's word, which puts it into the file."""
        with self.write():
            error = self.count(digest, session, step, LOGGED)
            if fix is not None:
                self._add_fix(error, fix)
            return self.lookup.result(error, digest)

    def count(self, digest: Digest, session: str, step: str | None, listing: str) -> Error:
        """Count one more report of an error. Call in a write."""
        now = time.time()
        error = self.lookup.same_as(digest)
        if error is None:
            error = unsaved(digest, listing, now)
            error.count = 1
            error = self._add(error)
            is_new_in_file = listing == LOGGED
        else:
            self.table.update(error, count=error.count + 1, last_seen=now)
            if is_new_in_file := listing == LOGGED and error.listing == PRIVATE:
                # The file gets the text that was logged, and not the one that was captured.
                self.table.update(error, listing=LOGGED, **texts_of(digest))
        if is_new_in_file:
            self._announce(error_file.entry(error))
        self.table.add_place(error.fingerprint, session, step or "", now)
        return error

    def fix(self, error: Error, text: str) -> ErrorResult:
        with self.write():
            if not (own := self.table.get(error.fingerprint)):  # It is another worktree's.
                error.listing = PRIVATE
                own = self._add(error)
            self._add_fix(own, text)
            return self.lookup.result(own)

    def checked_fix(self, text: str) -> str:
        """A fix as it is stored. Its author is told of whatever is masked."""
        text = within_limit(text)
        if not (text := tidy(typed_prose(text, "the fix", self.notify))):
            raise BadInput("the fix is empty")
        if (masked := mask_personal(text)) != text:
            self.notify(f"{FILE} gets the fix without personal details: {one_line(masked)}")
        return text

    def search(
        self,
        *,
        text: str | None = None,
        step: str | None = None,
        session: str | None = None,
        fixed: bool | None = None,
        match: Digest | None = None,
        limit: int | None = None,
    ) -> list[ErrorResult]:
        """The errors that meet every condition given, the most recent first."""
        words, most = printable(text or "").split(), row_limit(limit)
        session = session and check_name(session, "session name")
        same = match and self.lookup.same_as(match)
        if match and not same:
            result = self.lookup.result(unsaved(match, PRIVATE, 0), match)
            is_wanted = fixed in (None, bool(result["fix"])) and not (words or step or session)
            return [result] if is_wanted and (result["fix"] or result["similar"]) else []
        only = same.fingerprint if same else None
        found = self.table.search(most, words, step, session, fixed, only)
        if fixed is not False and step is None and session is None:
            own = {error.fingerprint for error in found}
            shared = self.lookup.shared(
                lambda t: t.search(most, words, fixed=True, fingerprint=only)
            )
            found += [error for error in shared if error.fingerprint not in own]
            found.sort(key=lambda error: -error.last_seen)
        with_similar = match is not None or step is not None
        results = [
            self.lookup.result(error, match, with_similar=with_similar) for error in found[:most]
        ]
        return [result for result in results if fixed is not False or not result["fix"]]

    def _add_fix(self, error: Error, text: str) -> None:
        from agentmem.errors.index import Index

        if error.listing == PRIVATE:
            self.table.update(error, listing=PUBLISHED, cause=error.cause or error.title)
            self._announce(error_file.entry(error))
            shown = error_file.shown(error)
            lines = [shown.output] if shown.title in shown.output else [shown.title, shown.output]
            lines.append(f"Fix: {mask_personal(text)}")
            indented = "\n".join(["", *lines]).replace("\n", "\n    ")
            self.notify(f"added to {FILE}, which git sees:{indented}")
        if text != error.fix or text not in self.table.own_fixes(error.fingerprint):
            self._save_fix(error.fingerprint, text)
            error.fix = text
            Index(self.table).add(error)
