"""A step's output files: what it made, whether that is still there, and the copy that it keeps.

Its `listing` gives, for each output, every file with its size, time and mode. A plain file is
listed under the empty name. With a copy, it also gives the hashes of what that holds.
"""

from __future__ import annotations

import json
import os

from agentmem.exceptions import StoreError
from agentmem.steps.contents import NEVER_COUNTED, hash_content
from agentmem.steps.lineage import ALTERED
from agentmem.steps.model import DONE
from agentmem.steps.rules import Change, still_compared

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import TypeAlias

    from agentmem.steps.checkout import Checkout
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.model import Step
    from agentmem.values import Record

    Listing: TypeAlias = dict[str, dict[str, list[int]]]

MAX_KEPT = 256 * 2**20
# What later steps do to outputs is watched within these bounds, since each step pays for it.
_WATCHED_STEPS = 50
_WATCHED_FILES = 5000


class Outputs:
    def __init__(self, ledger: Ledger, checkout: Checkout) -> None:
        self._ledger, self._checkout = ledger, checkout

    def made(self, names: list[str], *, keep: bool) -> Record:
        """The columns that describe these outputs as they are now."""
        digests = {name: hash_content(self._checkout.path(name)) for name in names}
        fields = self._copy(names, digests) if keep else {"listing": _dumped(self._listing(names))}
        return fields | {"outputs": json.dumps(digests)}

    def lost(self, step: Step, names: Iterable[str], *, counting_kept: bool) -> list[Change]:
        """The outputs of a whole step that are missing or emptied, or lack a file that they had.

        With `counting_kept`, what can be put back is not lost.
        """
        recorded, changes = self._recorded(step), []
        for name in names:
            path, files = self._checkout.path(name), recorded.get(name, {})
            can_put_back = counting_kept and step.kept and name in recorded
            if not os.path.exists(path):
                problem = None if can_put_back else "is missing"
            elif "" in files:
                problem = "is empty" if files[""][0] and not os.path.getsize(path) else None
            else:
                lacking = (file for file in files if not os.path.lexists(f"{path}/{file}"))
                first = None if can_put_back else next(lacking, None)
                problem = first and f"lacks {first}"
            if problem:
                changes.append(Change(_part(name), f"{name} {problem}"))
        return changes

    def put_back(self, step: Step) -> list[str]:
        """Restore whatever is missing of a whole step's kept outputs, and name them."""
        wanted, ignored = {}, json.loads(step.ignored or "[]")
        for at, (name, files) in enumerate(self._recorded(step).items()):
            for file in () if _part(name) in ignored else files or [""]:
                if not os.path.lexists(path := _joined(self._checkout.path(name), file)):
                    wanted[_joined(str(at), file)] = (name, path)
        if wanted:
            from agentmem.steps.kept import unpack

            try:
                unpack(self._ledger.payloads.pieces(step.kept), {m: wanted[m][1] for m in wanted})
            except OSError as error:
                raise StoreError(f"cannot put back {error.filename}: {error.strerror}") from None
        return sorted({name for name, _ in wanted.values()})

    def watch(self, step: Step) -> list[tuple[Step, Listing]]:
        """Earlier steps, with their outputs as they are just before `step` does its work."""
        watched = []
        for maker in self._ledger.table.latest_with_outputs(step, _WATCHED_STEPS):
            recorded = self._recorded(maker)
            if maker.kept or sum(map(len, recorded.values())) <= _WATCHED_FILES:
                watched.append((maker, self._listing(recorded)))
        return watched

    def note_changes(self, watched: list[tuple[Step, Listing]]) -> None:
        """Record what a step has done to those outputs.

        What it removed is neither lost nor put back. Making any of them again would undo its work.
        """
        for maker, before in watched:
            if (now := self._listing(before)) == before:
                continue
            with self._ledger.write(maker.name):
                step = self._ledger.table.numbered(maker.session, maker.number, whole=True)
                if step and step.status == DONE:
                    self._ledger.update(step, self._without_removed(step, before, now))

    def _without_removed(self, step: Step, before: Listing, now: Listing) -> Record:
        recorded, ignored = self._recorded(step), json.loads(step.ignored or "[]")
        for name in before.keys() & recorded.keys():
            for file in before[name].keys() - now.get(name, {}).keys():
                recorded[name].pop(file, None)
        ignored += [_part(name) for name in before if name not in now]
        return {
            "outcome": ALTERED,
            "ignored": json.dumps(ignored) if ignored else None,
            "listing": _dumped(recorded, self._kept_digests(step)),
        }

    def refresh_kept(self, session: int, item: str = "") -> None:
        """Keep again what has changed on the disk, so that it never comes back unchanged."""
        for step in self._ledger.table.with_outputs(session, item, kept=True):
            recorded = self._recorded(step)
            now = self._listing(recorded)
            if recorded | now == recorded or not any(now.values()):
                continue
            if fields := self._kept_anew(step, recorded, now):
                with self._ledger.write(step.name):
                    self._ledger.update(step, fields)

    def _kept_anew(self, step: Step, recorded: Listing, now: Listing) -> Record:
        if still_compared(step, self.lost(step, recorded, counting_kept=False)):
            left = [
                (recorded[name].get(file), now[name][file]) for name in now for file in now[name]
            ]
            # Some of it is gone. If the rest has changed, no copy can be right any more.
            return {} if all(then == still for then, still in left) else {"kept": None}
        digests = {name: hash_content(self._checkout.path(name)) for name in now}
        if digests == self._kept_digests(step):
            return {"listing": _dumped(recorded | now, digests)}
        return self._copy(list(now), digests)

    def _kept_digests(self, step: Step) -> dict[str, str]:
        return (self._ledger.payloads.value(step.listing) or {}).get("kept") or {}

    def _recorded(self, step: Step) -> Listing:
        listing: Listing = (self._ledger.payloads.value(step.listing) or {}).get("files", {})
        return listing

    def _listing(self, names: Iterable[str]) -> Listing:
        paths = {name: self._checkout.path(name) for name in names}
        return {name: dict(_files(path)) for name, path in paths.items() if os.path.exists(path)}

    def _copy(self, names: list[str], digests: dict[str, str]) -> Record:
        listing = self._listing(names)
        fields: Record = {"listing": _dumped(listing, digests), "kept": None}
        if sum(size for files in listing.values() for size, *_ in files.values()) > MAX_KEPT:
            limit = f"{MAX_KEPT // 2**20} MiB"
            self._ledger.store.folder.notify(f"{', '.join(names)} is over {limit}, and is not kept")
            return fields
        paths = {
            _joined(str(at), file): _joined(self._checkout.path(name), file)
            for at, (name, files) in enumerate(listing.items())
            for file in files or [""]
        }
        from agentmem.steps.kept import Packed

        return fields | {"kept": Packed(paths, self._ledger.store.folder / "local")}


def _files(path: str) -> Iterator[tuple[str, list[int]]]:
    if not os.path.isdir(path):
        yield "", _signature(os.stat(path))
    for folder, folders, files in os.walk(path):
        folders[:] = sorted(name for name in folders if name not in NEVER_COUNTED)
        links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
        for name in sorted(files + links):
            yield f"{folder}/{name}"[len(path) + 1 :], _signature(os.lstat(f"{folder}/{name}"))


def _signature(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_mtime_ns, status.st_mode]


def _part(name: str) -> str:
    return f"output {name}"


def _joined(folder: str, file: str) -> str:
    return f"{folder}/{file}" if file else folder


def _dumped(listing: Listing, kept: dict[str, str] | None = None) -> bytes:
    return json.dumps({"files": listing, "kept": kept}).encode()
