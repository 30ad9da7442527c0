"""One request to have a step done: gathers the facts, asks the rules, and records the intent."""

from __future__ import annotations

import json

from agentmem.exceptions import BadInput
from agentmem.process.system import host_name
from agentmem.steps import lineage, rules
from agentmem.steps.inputs import as_list, given_fields
from agentmem.steps.model import DONE, FAILED, RESULT_CUT, UNKNOWN, Step
from agentmem.steps.request import Request
from agentmem.steps.scope import conversation, is_number, note_age, refuse_number
from agentmem.store.base import ALIVE, SILENT
from agentmem.values import ABSENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from agentmem.exceptions import NeedsDecision
    from agentmem.steps.ledger import Ledger, Place
    from agentmem.steps.options import StepOptions
    from agentmem.steps.outputs import Listing, Outputs
    from agentmem.steps.work import Outcome, Work
    from agentmem.values import Json, Record


class Claim:
    """Nothing here waits or takes a lock. `decide` and `begin` belong in one write of the name."""

    def __init__(
        self, ledger: Ledger, name: str, work: Work, options: StepOptions, data: Json = ABSENT
    ) -> None:
        self.ledger, self.work, self.options = ledger, work, options
        self.name = ledger.scope.full_name(name)
        self._inside = ledger.scope.enclosing()  # now, as a driver may go on in another thread
        self.fields = given_fields(
            ledger.store.folder.notify,
            why=options.get("why"),
            input=options.get("input", ABSENT),
            data=data,
        )
        self.request = Request(ledger, work, options)
        self.output_names = list(
            map(self.request.checkout.name, as_list(options.get("output_file", ())))
        )
        if options.get("keep_outputs") and not self.output_names:
            raise BadInput("--keep-outputs needs an --output-file")
        self.after = self._followed(options.get("after", ()))
        self.item: str | None = None  # where the caller knows better than the name does
        self.fan_began: int | None = None  # a tick: later steps went on without this new item
        self.is_retry = False  # of an attempt that this very claim made
        self.facts = rules.Facts()
        self.watched: list[tuple[Step, Listing]] = []  # earlier outputs, as an attempt finds them
        self.place: Place
        self.call: Record  # as the latest attempt recorded it
        self.reads_files = bool(
            work.words or self.output_names or options.get("input_file") or options.get("parent")
        ) or is_number(self.name)
        self._seen: tuple[int, str] | None = None  # the step to which the facts belong
        self._own = 0  # the number of our last attempt, which needs no comparing
        self._key = ""

    @property
    def outputs(self) -> Outputs:
        from agentmem.steps.outputs import Outputs

        return Outputs(self.ledger, self.request.checkout)

    def prepare(self) -> None:
        """Read what is asked for. What is refused here does not even create the folder."""
        self.request.read()
        if (parent := self.options.get("parent")) is not None:
            self.ledger.parent_number(self.ledger.session(), parent)
        is_doubtful = is_number(self.name) or rules.MISSING in self.request.files.values()
        if is_doubtful and not self.ledger.place(self.name).newest:
            refuse_number(self.name)
            self.refuse_missing_inputs()

    def prepare_retry(self, last: Step) -> None:
        self.is_retry, self._own = True, last.number
        self.options = {**self.options, "again": False}

    def outputs_made(self) -> Record:
        return self.outputs.made(self.output_names, keep=bool(self.options.get("keep_outputs")))

    def look_up(self) -> Callable[[], Place]:
        return self.ledger.place_later(self.name, self._inside)

    def key_to_check(self) -> str:
        """The idempotency key of the last attempt, or else the one that the next will get."""
        step = self.place.newest
        return step.key if step and step.key else self._first_key()

    def decide(self, place: Place | None = None) -> tuple[str, str]:
        """What to do and why, by the record as it is now or as it is given."""
        self.place = place = place or self.look_up()()
        step = place.newest
        seen = (step.number, step.status) if step else None
        if seen != self._seen:
            self._seen, self.facts = seen, rules.Facts()
        facts = self.facts
        facts.has_check = self.work.has_check
        facts.compared |= step is not None and step.number == self._own
        facts.lost = rules.may_be_lost(place.session, step)
        state = self.ledger.store.leases.state(step.lease) if step and step.lease else None
        facts.lingering, facts.silent = state == ALIVE, state == SILENT
        return rules.decide(step, self.options, facts)

    def compare(self) -> tuple[str, str]:
        """Compare the step that `decide` saw with the request, and decide on it. It may be slow."""
        place, facts = self.place, self.facts
        step = place.newest
        assert step
        changes = self.request.changes(step, self.fields.get("input"))
        if step.status == DONE and self.output_names:
            changes += self.outputs.lost(step, self.output_names, counting_kept=True)
        facts.changes = rules.still_compared(step, changes)
        facts.settled = [change for change in changes if change not in facts.changes]
        if step.call and (place.session.changed > step.tick or step.enclosing or self.after):
            from agentmem.steps.staleness import causes

            facts.causes = causes(self.ledger.table, place.session.changed, step, self.after)
        if step.status == DONE:
            note_age(self.ledger, facts, step)
            if "left_open" in step.called:
                nested = self.ledger.table.nested(step, telling=True)
                facts.left_open = next(filter(rules.needs_decision, nested), None)
            facts.not_kept = step.cut > (RESULT_CUT if self.options.get("no_replay") else 0)
        facts.compared = True
        return rules.decide(step, self.options, facts)

    def begin(self, fields: Record) -> tuple[Step, Callable[[], None]]:
        """Add the next attempt, as `Ledger.add_unnumbered` does."""
        place, previous = self.place, self.place.newest
        added = {"key": None, **self._lineage(), **self._described(), **fields}
        added["key"] = added["key"] or self._first_key()
        if self.output_names:
            added["outputs"] = json.dumps(dict.fromkeys(self.output_names))
        self.ledger.create(place.session)
        if self.output_names and not place.session.has_outputs:
            self.ledger.table.update_session(place.session, {"has_outputs": 1})
        if self.after and not previous:
            self._mention_unknown_names()
        return self.ledger.add_unnumbered(place, added, self.options.get("parent"))

    def accept(self, verdict: Outcome) -> None:
        """The check says that it happened."""
        step = self.place.newest
        fields = verdict.fields | {"status": DONE, "error": None, "exit_code": None}
        if step and step.status in UNKNOWN:
            # What it was interrupted in doing may be other work than is asked for now.
            is_other = any(change.part != rules.SCRIPT for change in self.facts.changes)
            fields |= (
                self._passed_over(step) if is_other else self._described() | self._passed_over(step)
            )
        else:
            step, number = self.begin({"status": FAILED})
            number()
        self.ledger.end(step, fields)()

    def refuse_missing_inputs(self) -> None:
        if self.request.files:
            from agentmem.steps.contents import refuse_missing

            refuse_missing(self.request.files)

    def refusal(self, reason: str) -> NeedsDecision:
        from agentmem.steps.refusals import refusal

        return refusal(self.ledger, self.name, self.place.newest, reason, self.facts)

    def note_refusal(self) -> None:
        """Record what differed, for `settle` to stop comparing just that. Call in a write."""
        changes = rules.counting(self.facts.changes, self.options)
        if step := self.place.newest:
            self.ledger.update(step, {"refused": json.dumps([change.part for change in changes])})

    def _first_key(self) -> str:
        self._key = self._key or lineage.first_key(self.place.session, self.name)
        return self._key

    def _described(self) -> Record:
        place = self.place
        salt = place.newest.called.get("salt") if place.newest else None  # or no outcome is alike
        call = self.call = self.request.described(salt or self.request.new_salt())
        if within := place.within:
            call["within"] = within
        if self.after is not None:
            call["after"] = self.after
        own = self.name[len(within) + 1 :] if within else self.name
        outer = place.enclosing if within else None
        own_item = self.item or own.partition("/")[2]
        item = "\n".join(filter(None, (outer.item if outer else "", own_item)))
        item_of = (outer and outer.item_of) or (
            self.name.removesuffix(own_item) if own_item else None
        )
        return self.fields | {
            "call": json.dumps(call),
            "item": item,
            "item_of": item_of,
            "host": host_name(),
            "conversation": conversation(self.ledger),
        }

    def _lineage(self) -> Record:
        place, previous, facts = self.place, self.place.newest, self.facts
        fields: Record = {}
        if previous and (previous.key or previous.call):
            changes = rules.counting(facts.changes, self.options)
            is_other = any(change.part != rules.SCRIPT for change in changes)
            only_edited = changes and not (is_other or facts.causes or self.options.get("again"))
            was_done = previous.status == DONE
            fields = lineage.handed_on(
                place.session,
                previous,
                anew=was_done or (previous.status == FAILED and is_other),
                renews=is_other or (was_done and not only_edited),
            )
        if place.within and place.enclosing and place.enclosing.renewed:
            fields["renewed"] = max(fields.get("renewed") or 0, place.enclosing.renewed)
        if fields.get("first_done") is None:
            fields |= self._passed_over(previous or Step())
        return fields

    def _passed_over(self, previous: Step) -> Record:
        if self.fan_began is not None:
            # Nor does a list's new item follow the steps that came after the list.
            return lineage.passed_over(previous, self.fan_began) | {"first_tick": self.fan_began}
        return {} if self.is_retry else lineage.done_late(previous)

    def _followed(self, given: Json) -> list[str] | None:
        names = ["0"] if given == 0 else as_list(given)
        if not names:
            return None
        return [self.ledger.scope.full_name(name) for name in names if name.strip() != "0"]

    def _is_on_record(self, name: str) -> bool:
        table, session = self.ledger.table, self.place.session
        if not name.endswith("/"):
            return bool(table.newest(session.id, name))
        return name in json.loads(session.empty_lists or "{}") or table.has_any_under(
            session.id, name
        )

    def _mention_unknown_names(self) -> None:
        for name in self.after or ():
            if not self._is_on_record(name):
                self.ledger.store.folder.notify(
                    f"{self.name} is to follow {name!r}, which has not run"
                )
