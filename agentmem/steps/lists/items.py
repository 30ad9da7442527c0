"""Turns an item of a list into a step: its name, its command and its options."""

from __future__ import annotations

import os

from agentmem.exceptions import BadInput
from agentmem.steps.inputs import as_list
from agentmem.values.checks import check_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from agentmem.steps.options import RunOptions

MARK = "{}"
_VARIABLE = "AGENTMEM_ITEM"
_READABLE = 60  # characters of an item that cannot be a name as it is


def item_name(prefix: str, item: str) -> str:
    """An item that no name can hold, such as one with a tab, is named by its start and its hash."""
    try:
        if item == item.strip():
            return check_name(prefix + item, "step name")
    except BadInput:
        pass
    from _blake2 import blake2b

    from agentmem.values.text import encode, one_line

    digest = blake2b(encode(item), digest_size=8).hexdigest()
    return check_name(f"{prefix}{one_line(item, _READABLE)}~{digest}", "step name")


def in_groups(items: Iterable[str]) -> Iterator[list[str]]:
    """A caller's items, as `Each` reads them. One at a time, unless they are all at hand."""
    if isinstance(items, str):
        raise BadInput("the items are a list, such as ['eu', 'us']")
    if isinstance(items, list | tuple):
        return iter([[os.fspath(item) for item in items if item]])
    return ([os.fspath(item)] for item in items if item)


class Template:
    """A command and options in which `{}` stands for the item."""

    def __init__(self, words: Sequence[str], options: RunOptions) -> None:
        from agentmem.steps.script import is_interpreted, shell_script_at

        self.words = [] if isinstance(words, str) else list(map(os.fsdecode, words))
        if not self.words:
            raise BadInput("give the command after --, as in: agentmem each fetch -- ./get.sh {}")
        if not any(MARK in word for word in self.words):
            self.words.append(MARK)
        self._options = options
        self._lists = {
            name: as_list(options.get(name, ()))  # type: ignore[arg-type]
            for name in ("input_file", "output_file", "after")
        }
        at = shell_script_at(self.words)
        self._script = (at, _by_variable(self.words[at])) if at and MARK in self.words[at] else None
        check = options.get("check") or ""
        self._check = _by_variable(check) if MARK in check else None
        self.shared_inputs = [path for path in self._lists["input_file"] if MARK not in path]
        self.has_own_script = not at and (MARK in self.words[0] or is_interpreted(self.words, MARK))
        has_own_inputs = self.shared_inputs != self._lists["input_file"]
        self.has_own_files = bool(
            self.has_own_script or has_own_inputs or self._lists["output_file"]
        )

    def command(self, item: str) -> list[str]:
        words = [word.replace(MARK, item) for word in self.words]
        if self._script:
            words[self._script[0]] = _with_item(self._script[1], item)
        return words

    def options(self, item: str) -> RunOptions:
        options = self._options.copy()
        for name, texts in self._lists.items():
            if texts:
                options[name] = [text.replace(MARK, item) for text in texts]  # type: ignore[literal-required]
        if self._check:
            options["check"] = _with_item(self._check, item)
        if why := options.get("why"):
            options["why"] = why.replace(MARK, item)
        if isinstance(parent := options.get("parent"), str):
            options["parent"] = parent.replace(MARK, item)
        return options


def _with_item(script: str, item: str) -> str:
    from shlex import quote

    return f"{_VARIABLE}={quote(item)}; {script}"


def _by_variable(script: str) -> str:
    """A shell script with a variable in place of each `{}`, so that no item can be read as code.

    The quotes around a mark decide only how the variable is spelt to stay one word.
    """
    spellings = {"": f'"${_VARIABLE}"', "'": f"'\"${_VARIABLE}\"'"}
    parts, inside, at = [], [""], 0
    while at < len(script):
        token = next((t for t in (MARK, "$((", "$(") if script.startswith(t, at)), script[at])
        here = inside[-1]
        if token == "#" and not here and script[at - 1 : at] in ("", " ", "\t", "\n", ";"):
            token = script[at:].partition("\n")[0] + "\n"  # a comment, whose quotes are none
        elif script.startswith("<<<", at):
            token = "<<<"
        elif script.startswith("<<", at) and not here and MARK in script[at:]:
            raise BadInput(
                "{} cannot stand in or after a here-document",
                "give the item as an argument, as in: sh -c '… $1 …' sh {}",
            )
        elif token == "\\" and here != "'":
            token = script[at : at + 2]
        elif token in ("'", '"') and here in ("", token):
            inside.pop() if here else inside.append(token)
        elif token == "$((" and here != "'":
            inside += ["((", "(("]
        elif (token == "$(" and here != "'") or (token == "(" and here in ("", "((")):
            inside.append("((" if token == "(" and here else "")
        elif token == ")" and here in ("", "((") and inside[1:]:
            inside.pop()
        parts.append(spellings.get(here, f"${{{_VARIABLE}}}") if token == MARK else token)
        at += len(token)
    return "".join(parts)
