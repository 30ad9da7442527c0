"""A bash function as the work of a step. It runs in a new bash that has the script's state."""

from __future__ import annotations

import json
import os
import re
from shlex import join, quote

from agentmem.exceptions import BadInput, NeedsDecision
from agentmem.process.spawning import for_every_child
from agentmem.process.streams import Spool, write_all
from agentmem.steps.command import shell_state
from agentmem.steps.command.work import Command
from agentmem.steps.inputs import as_list
from agentmem.steps.model import DONE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.results import RunResult
    from agentmem.steps.command.output import Output
    from agentmem.steps.command.shell_state import ShellState, Value
    from agentmem.steps.ledger import Ledger
    from agentmem.steps.model import Step
    from agentmem.steps.options import RunOptions
    from agentmem.steps.runner import Ending
    from agentmem.values import Notify, Record

_VARIABLES = "variables"  # among a step's effects: those that it hands back
# The function may end in `exit`, or set a trap of its own, so we ask in both ways.
_CALL = """
trap __agentmem_hand_back EXIT
"$@"
__agentmem_status=$?
__agentmem_hand_back
exit $__agentmem_status"""
_HAND_BACK = """__agentmem_hand_back() {{
  {{ set +eux; }} 2>/dev/null
  for __agentmem_name in {names}; do __agentmem_variable $__agentmem_name; done >&{descriptor}
}}
"""
_COLOURS = r"(?:(?:\x1b|\\e|\\033|\\x1[bB])(?:\[[\d;]*m|\(B)|\x0f)*"


class ShellFunction(Command):
    """`argv` may also name a program, which then runs as under `run`."""

    def __init__(
        self,
        ledger: Ledger,
        argv: Sequence[str],
        options: RunOptions,
        notify: Notify,
        state: ShellState,
        sets: Sequence[str],
    ) -> None:
        super().__init__(ledger, argv, options, notify)
        self._state, self._sets = state, sets
        self._is_function = self.words[0] in state.functions
        for name in sets:
            if not shell_state.is_name(name):
                raise BadInput("--sets takes a variable's name, without $")
        if sets and not self._is_function:
            raise BadInput(f"--sets needs a shell function, and {self.words[0]!r} is none")
        texts = state.reached_from(self.words[0]) if self._is_function else []
        self.script = "".join(texts) or None
        # Colours are mostly set only at a terminal, and say nothing about the work.
        values = {name: self._text_of(name) for name in state.read_by(texts)}
        values = {name: text for name, text in values.items() if not re.fullmatch(_COLOURS, text)}
        compared = state.variables.keys() & as_list(options.get("env", ()))
        self.environment = {**os.environ, **values, **{n: self._text_of(n) for n in compared}}
        self._files: list[Spool] = []  # that a bash reads its state from
        self._handed_back = Spool(ledger.store.folder / "local")

    def result(self, ending: Ending) -> RunResult:
        if self._sets and ending.step.status == DONE:
            values = self._values(ending.step)
            with open(self._state.sets_file, "wb") as file:
                file.write(os.fsencode("".join(map(self._assigning, self._sets, values))))
        return super().result(ending)

    def _command_line(self) -> Sequence[str]:
        return self._in_bash(self.words, "set -eo pipefail") if self._is_function else self.words

    def _check_line(self, check: str) -> Sequence[str]:
        return self._in_bash(["eval", check], ":")

    def _in_bash(self, words: Sequence[str], settings: str) -> list[str]:
        state = self._state
        hand_back = "__agentmem_hand_back() { :; }\n"
        if self._sets:
            self._handed_back = Spool(self._ledger.store.folder / "local")
            descriptor = for_every_child(self._handed_back.descriptor())
            hand_back = _HAND_BACK.format(names=" ".join(self._sets), descriptor=descriptor)
        self._files.append(file := Spool(self._ledger.store.folder / "local"))
        text = f"{state.restoring()}{hand_back}set -- {join(words)}\n"
        write_all(file.descriptor(), os.fsencode(text))
        os.lseek(file.descriptor(), 0, os.SEEK_SET)
        source = for_every_child(file.descriptor())
        script = f". /dev/fd/{source}; exec {source}<&-\n{settings}\n{state.flags()}{_CALL}"
        return [state.bash, "-c", script, state.script_name]

    def _effects(self, output: Output) -> Record:
        effects = super()._effects(output)
        if self._sets:
            with open(self._handed_back.descriptor(), "rb", closefd=False) as file:
                file.seek(0)
                found = shell_state.variables_in(os.fsdecode(file.read()).split("\0"))
            effects[_VARIABLES] = {name: variable.value for name, variable in found.items()}
            if not output.is_logged:  # a check that sets nothing leaves the script's own value
                unchanged = [name for name in found if found[name].value == self._value_of(name)]
                for name in unchanged:
                    del effects[_VARIABLES][name]
        return effects

    def _values(self, step: Step) -> list[Value]:
        """Of the variables to hand back. `settle --data` can give them too."""
        payloads = self._ledger.payloads
        whole = self._ledger.table.numbered(step.session, step.number, whole=True) or step
        given = payloads.value(whole.data)
        values = {
            name: value if isinstance(value, str) else json.dumps(value)
            for name, value in (given.items() if isinstance(given, dict) else ())
        }
        values |= (payloads.value(whole.effects) or {}).get(_VARIABLES, {})
        if missing := [name for name in self._sets if name not in values]:
            from agentmem.steps.refusals import settling
            from agentmem.steps.scope import tell_job

            data = json.dumps(dict.fromkeys(missing, "VALUE"))
            refusal = NeedsDecision(
                f"step {step.number} {step.name!r} is done, but no value of {missing[0]} was kept",
                settling(self._ledger, step.name, "give it", done=True, data=data),
                settling(self._ledger, step.name, "run it again", failed=True),
            )
            tell_job(refusal)
            raise refusal
        return [values[name] for name in self._sets]

    def _assigning(self, name: str, value: Value) -> str:
        is_new_map = (
            isinstance(value, dict)
            and not all(map(str.isdecimal, value))
            and not isinstance(self._value_of(name), dict)
        )
        declaring = f"declare -p {name} >/dev/null 2>&1 || declare -gA {quote(name)}\n"
        return (declaring if is_new_map else "") + shell_state.assignment(name, value)

    def _value_of(self, name: str) -> Value:
        variable = self._state.variables.get(name)
        return variable.value if variable else None

    def _text_of(self, name: str) -> str:
        value = self._value_of(name)
        if isinstance(value, dict):
            return "\n".join(f"{key} {value[key]}" for key in sorted(value))
        return value or ""
