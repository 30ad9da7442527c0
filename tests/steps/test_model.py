"""The store against a list of steps, under any order of commands.

MODEL_EXAMPLES=500 makes the run longer.
"""

import io
import os
from dataclasses import dataclass
from functools import partial
from tempfile import mkdtemp
from unittest.mock import Mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from agentmem import Memory
from agentmem.exceptions import NeedsDecision

NAMES = ["a", "b", "fan/1", "fan/2"]
names = st.sampled_from(NAMES)
values = st.integers(0, 9) | st.integers(0, 9).map(lambda n: "long text " * 500 + str(n))
UNKNOWN = ("started", "interrupted")
ERRORS = {"failed": RuntimeError, "interrupted": TimeoutError}


@dataclass
class Step:
    number: int
    name: str
    status: str
    data: object = None
    abandoned: bool = False


class Machine(RuleBasedStateMachine):
    def __init__(self, new_store):
        super().__init__()
        self.new_store = new_store
        self.memory = self.empty_memory()
        self.steps = []
        self.finished = self.compacted = False
        self.backups = []

    def empty_memory(self):
        self.new_store()
        return Memory(mkdtemp(dir=os.getcwd()), "s", notify=len)

    def teardown(self):
        self.memory.close()

    def newest(self):
        return {step.name: step for step in self.steps if not step.abandoned}

    def add(self, name, status, data=None):
        self.steps.append(Step(len(self.steps) + 1, name, status, data))
        self.finished = False

    def exported(self):
        self.memory.export(file := io.BytesIO())
        return file.getvalue()

    @rule(name=names, status=st.sampled_from(["done", "done", "started", "failed"]), data=values)
    def checkpoint(self, name, status, data):
        self.memory.checkpoint(name, status=status, data=data)
        if (step := self.newest().get(name)) and step.status in UNKNOWN:
            step.status, step.data = status, data
        else:
            self.add(name, status, data)

    @rule(name=names, end=st.sampled_from(["done", *ERRORS]), data=values, again=st.booleans())
    def run(self, name, end, data, again):
        calls = []
        world = Mock(error=ERRORS.get(end), data=data)  # plain captured values would be compared

        def work():
            calls.append(name)
            if world.error:
                raise world.error
            return world.data

        step_alone = partial(self.memory.step, after="0")  # staleness has its own tests
        step = None if again else self.newest().get(name)
        if step and step.status == "done":
            assert (step_alone(name, work), calls) == (step.data, [])
        elif step and step.status in UNKNOWN:
            with pytest.raises(NeedsDecision):
                step_alone(name, work)
            assert not calls
        elif end in ERRORS:
            with pytest.raises(ERRORS[end]):
                step_alone(name, work, again=again)
            self.add(name, end)
        else:
            assert (step_alone(name, work, again=again), calls) == (data, [name])
            self.add(name, end, data)

    @rule(choice=st.integers(0, 50))
    def rewind(self, choice):
        targets = [0, *(step.number for step in self.steps if not step.abandoned)]
        target = targets[choice % len(targets)]
        try:
            self.memory.rewind(target, force=True)
        except NeedsDecision:
            assert self.compacted
            self.bring_back()
            self.memory.rewind(target, force=True)
        for step in self.steps[target:]:
            step.abandoned = True
        self.finished = False

    @rule()
    def finish(self):
        if any(step.status in UNKNOWN for step in self.newest().values()):
            with pytest.raises(NeedsDecision):
                self.memory.finish()
        else:
            self.memory.finish()
            self.finished = bool(self.steps)

    @rule(move_first=st.booleans())
    def compact(self, move_first):
        before = self.memory.resume()
        removed = self.memory.compact(older_than=0)["removed"]
        self.compacted |= removed["steps"] > 0
        assert removed["sessions"] == self.finished
        if move_first:
            self.move()
        if self.finished:
            with pytest.raises(NeedsDecision):
                self.memory.done("a")
            self.bring_back()
        assert self.memory.resume() == before

    def bring_back(self):
        self.memory.import_("s")
        self.compacted = False

    @rule()
    def move(self):
        export = self.exported()
        self.memory.close()
        self.memory = self.empty_memory()
        self.memory.import_(io.BytesIO(export))
        assert self.exported() == export
        self.backups.append(export)

    @rule(choice=st.integers(0, 50))
    def import_an_old_backup(self, choice):
        self.backups.append(self.exported())
        self.memory.import_(io.BytesIO(self.backups[choice % len(self.backups)]))

    @rule(choice=st.integers(0, 50))
    def bring_an_old_copy_up_to_date(self, choice):
        self.backups.append(latest := self.exported())
        self.memory.close()
        self.memory = self.empty_memory()
        for export in (self.backups[choice % len(self.backups)], latest):
            self.memory.import_(io.BytesIO(export))

    @invariant()
    def answers_agree(self):
        memory, newest = self.memory, self.newest()
        done = {name for name, step in newest.items() if step.status == "done"}
        assert memory.pending(NAMES) == [name for name in NAMES if name not in done]
        where = memory.resume()
        assert (where["done"], where["finished"]) == (len(done), self.finished)
        unknown = {name for name, step in newest.items() if step.status in UNKNOWN}
        assert {step["name"] for step in where["unknown"]} == unknown
        for name, step in newest.items():
            shown = memory.show(name)
            assert Step(**{field: shown[field] for field in vars(step)}) == step
        if not self.compacted:
            tree = [(step["number"], step["abandoned"]) for step in memory.tree()]
            assert tree == [(step.number, step.abandoned) for step in self.steps]


def test_the_store_behaves_like_its_model(new_store, database):
    examples = int(os.environ.get("MODEL_EXAMPLES", 20 if database == "sqlite" else 4))
    effort = settings(max_examples=examples, stateful_step_count=30)
    run_state_machine_as_test(lambda: Machine(new_store), settings=effort)
