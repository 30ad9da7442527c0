"""A bash script's variables, functions and options, and the text that sets them in another bash.

A new bash is the only place where `set -e` holds although the caller stands under `if`. All text
here is for bash 3.2 and later, and it travels through descriptors, never as an argument.
"""

from __future__ import annotations

import os
import re
from shlex import join, quote
from string import ascii_letters

from agentmem.exceptions import BadInput

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import TypeAlias

    # Text, an array's elements by their keys, or None for a variable that is not set.
    Value: TypeAlias = str | dict[str, str] | None

# Each record is some fields that end in NUL, which no value in bash can hold. `declare -p` alone
# would not do, since the text that bash 3.2 prints does not always give the same value back.
_DEFINITIONS = r"""
step() {
  local __agentmem_word __agentmem_sets= __agentmem_status=0
  for __agentmem_word in "$@"; do
    case $__agentmem_word in
      --) break ;;
      --sets|--sets=*) __agentmem_sets=$(mktemp "${TMPDIR:-/tmp}/agentmem.XXXXXX") || return; break
    esac
  done
  ( exec PROGRAM shell --words <(printf '%s\0' step "$@") --state <(__agentmem_state) ) ||
    __agentmem_status=$?
  if [ -n "$__agentmem_sets" ]; then
    . "$__agentmem_sets" || __agentmem_status=$?
    command rm -f "$__agentmem_sets"
  fi
  return $__agentmem_status
}
__agentmem_state() {
  { __agentmem_flags=$-; set +eux; } 2>/dev/null
  printf '%s\0' "$BASH" "$0" "$__agentmem_flags" "$__agentmem_sets"
  shopt -p; printf '\0'
  declare -pA 2>/dev/null; printf '\0'
  for __agentmem_name in ALL_VARIABLES; do __agentmem_variable "$__agentmem_name"; done
  shopt -s extdebug
  declare -F | while IFS=' ' read -r _ _ __agentmem_name; do
    printf 'function\0%s\0' "$__agentmem_name"
    declare -F -- "$__agentmem_name"; printf '\0'
    declare -f -- "$__agentmem_name"; printf '\0'
  done
  printf 'end\0'
}
__agentmem_variable() {
  local __agentmem_key
  printf 'variable\0%s\0' "$1"; declare -p "$1" 2>/dev/null || :; printf '\0'
  eval 'for __agentmem_key in "${!'"$1"'[@]}"; do
    printf "=%s\0%s\0" "$__agentmem_key" "${'"$1"'[$__agentmem_key]}"
  done'
}
"""
_OURS = ("step", "__agentmem_state", "__agentmem_variable")
# Each bash keeps these for itself.
_SPECIAL = (
    r"BASH(?:_\w+|OPTS|PID)?|COMP_\w+|EPOCH\w+|E?UID|PPID|GROUPS|S?RANDOM|LINENO|FUNCNAME|HISTCMD"
    r"|PIPESTATUS|DIRSTACK|SHELLOPTS|SHLVL|PWD|_|__agentmem_\w+|AGENTMEM_\w+"
)
_CARRIED_FLAGS = "afuxCET"
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"


def definitions(program: Sequence[str]) -> str:
    """What a script evaluates to get `step`. `program` starts agentmem."""
    every = " ".join(f'"${{!{first}@}}"' for first in ascii_letters + "_")
    return _DEFINITIONS.replace("ALL_VARIABLES", every).replace("PROGRAM", join(program)).lstrip()


class Variable:
    def __init__(self, name: str, declaration: str) -> None:
        self.name, self.declaration = name, declaration
        self.flags = declaration.split(" ", 2)[1].strip("-") if declaration else ""
        self.elements: dict[str, str] = {}

    @property
    def value(self) -> Value:
        return self.elements if {"a", "A"} & set(self.flags) else self.elements.get("0")

    def restoring(self) -> str:
        if {"A", "n"} & set(self.flags):  # bash 3.2 has neither
            return self.declaration
        flags = self.flags.replace("a", "")
        marking = f"declare -{flags} {self.name}\n" if flags else ""
        return assignment(self.name, self.value) + marking


class ShellState:
    def __init__(self, dump: bytes) -> None:
        fields = os.fsdecode(dump).split("\0")
        if len(fields) < 8 or fields[-2] != "end":
            raise BadInput("the script's variables and functions did not arrive whole")
        self.bash, self.script_name, self._flags, self.sets_file = fields[:4]
        self._options, self._maps = fields[4:6]
        self.variables = variables_in(fields[6:])
        self.functions: dict[str, str] = {}
        self._files: dict[str, str] = {}  # where each function was defined
        for kind, name, place, *text in _records(fields[6:]):
            if kind == "function":
                self.functions[name], self._files[name] = text[0], place[:-1].split(" ", 2)[-1]

    def restoring(self) -> str:
        """The text that gives a new bash this state, but for exported variables, which it has."""
        variables = [
            variable.restoring()
            for variable in self.variables.values()
            if not re.fullmatch(_SPECIAL, variable.name)
            and not (variable.name in os.environ and isinstance(variable.value, str))
        ]
        functions = [self._defining(name, at) for at, name in enumerate(self.functions)]
        options = [line for line in self._options.splitlines(True) if "expand_aliases" not in line]
        return "".join(
            [
                # A function may have been read while `extglob` was on.
                *("{ :\n", self._maps, *variables, "} 2>/dev/null\nshopt -s extglob\n"),
                *(*functions, "{ :\n", *options, "} 2>/dev/null\n"),
            ]
        )

    def flags(self) -> str:
        carried = "".join(flag for flag in self._flags if flag in _CARRIED_FLAGS)
        return f"set -{carried}\n" if carried else ""

    def reached_from(self, name: str) -> list[str]:
        """The text of a function, and of all that it may call."""
        reached = [name]
        for caller in reached:
            words = set(re.findall(r"[\w:.+@-]+", self.functions[caller]))
            reached += sorted(words & self.functions.keys() - {*reached, *_OURS})
        return [self.functions[each] for each in reached]

    def read_by(self, texts: list[str]) -> set[str]:
        """The script's variables that these functions read without having set them."""
        read = {name for text in texts for name in _inputs_of(text)} & self.variables.keys()
        return {name for name in read if not re.fullmatch(_SPECIAL + "|SECONDS|OPTIND", name)}

    def _defining(self, name: str, number: int) -> str:
        """`BASH_SOURCE` cannot be set, so another variable names the function's file instead."""
        stand_in = f"__agentmem_source_{number}"
        pattern = r"(\$\{?)BASH_SOURCE(?:\[0\])?(?![\w\[])"
        text, count = re.subn(pattern, rf"\1{stand_in}", self.functions[name])
        return assignment(stand_in, self._files[name]) + text if count else text


def variables_in(fields: list[str]) -> dict[str, Variable]:
    found = {}
    for kind, name, declaration, *elements in _records(fields):
        if kind == "variable":
            found[name] = variable = Variable(name, declaration)
            variable.elements = {
                k[1:]: v for k, v in zip(elements[::2], elements[1::2], strict=False)
            }
    return found


def assignment(name: str, value: Value) -> str:
    if value is None:
        return f"unset -v {name}\n"
    if isinstance(value, str):
        return f"{name}={quote(value)}\n"
    return f"{name}=({' '.join(f'[{quote(key)}]={quote(value[key])}' for key in value)})\n"


def is_name(word: str) -> bool:
    return bool(re.fullmatch(_NAME, word))


def _records(fields: list[str]) -> Iterator[list[str]]:
    at = 0
    while at < len(fields) and fields[at] in ("variable", "function"):
        end = at + (4 if fields[at] == "function" else 3)
        while end < len(fields) and fields[end].startswith("="):
            end += 2
        if end > len(fields):
            return
        yield fields[at:end]
        at = end


def _inputs_of(function: str) -> set[str]:
    """bash prints a function with a statement on each line, indented by four for each level."""
    inputs: set[str] = set()
    own: set[str] = set()
    for line in function.splitlines():
        sums = " ".join(re.findall(r"\(\((.*?)\)\)", line))
        read = re.findall(rf"\$\{{?[#!]?({_NAME})", line) + re.findall(_NAME, sums)
        counters = re.findall(rf"\bfor \(\( *({_NAME}) *=", line)
        inputs |= set(read) - own - set(counters)
        own.update(counters, re.findall(rf"^    ({_NAME})=", line))
        own.update(re.findall(rf"^ *(?:for|select) ({_NAME}) in\b", line))
        if declared := re.search(
            r"(?:^ *|\| )(?:while |IFS=\S* )*(?:local|declare|read) (.*)", line
        ):
            plain = re.sub(r""""[^"]*"|'[^']*'|\(.*\)|[;<|&].*""", "", declared[1])
            own.update(re.findall(rf"(?:^| )({_NAME})(?=[ =]|$)", plain))
    return inputs
