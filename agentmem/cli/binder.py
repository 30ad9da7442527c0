"""Binds plain arguments to a command's parameters as Typer would, in a hundredth of its time."""

from __future__ import annotations

from agentmem.cli.commands import REQUIRED, parameters_of
from agentmem.exceptions import BadInput

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.cli.commands import Parameter
    from agentmem.values import Record


def command_first(words: list[str]) -> list[str]:
    """Lets `--dir`, `--session` and `--json` stand before the command too."""
    at = 0
    while at < len(words) and words[at].partition("=")[0] in ("--dir", "--session", "--json"):
        at += 2 if words[at] in ("--dir", "--session") else 1
    return [*words[at : at + 1], *words[:at], *words[at + 1 :]]


def bind(words: list[str]) -> tuple[list[str], Record | None]:
    """The words as Typer is to read them, and the command's arguments if they are plain."""
    parameters = parameters_of(words[0])
    by_flag = {each.flag: each for each in parameters if each.flag}
    takes_command = any(each.name == "command" for each in parameters)
    options, positional = _separate(words[1:], by_flag, takes_command)
    for_typer = [words[0], *options, *(["--", *positional] if positional else [])]
    try:
        return for_typer, _arguments(parameters, by_flag, options, positional)
    except (LookupError, ValueError):  # help, a typo, a missing value: Typer says it better
        return for_typer, None


def _separate(
    words: list[str], by_flag: dict[str, Parameter], takes_command: bool
) -> tuple[list[str], list[str]]:
    options, positional = [], []
    rest = words[::-1]
    while rest and (word := rest.pop()) != "--":
        if not _is_option(word):
            positional.append(word)
            if takes_command and positional[1:]:  # or its options would be taken for ours
                raise BadInput("put -- before the command, as in: agentmem run build -- make")
            continue
        options.append(word)
        if word in by_flag and by_flag[word].kind is not bool:
            if not rest:
                return options, []
            options.append(rest.pop())
    if takes_command and rest and not positional:  # as an empty $NAME gives
        raise BadInput("the name is missing before --, as in: agentmem run build -- make")
    return options, positional + rest[::-1]


def _is_option(word: str) -> bool:
    """`-5`, `-` and `--- FAIL: a test` are text."""
    name = word.partition("=")[0]
    return word.startswith("-") and name.lstrip("-")[:1].isalpha() and len(name.split()) == 1


def _arguments(
    parameters: list[Parameter],
    by_flag: dict[str, Parameter],
    options: list[str],
    positional: list[str],
) -> Record:
    arguments: Record = {
        each.name: [] if each.kind is list else each.default for each in parameters
    }
    given = []
    rest = options[::-1]
    while rest:
        flag, has_value, value = rest.pop().partition("=")
        if by_flag[flag].kind is not bool:
            given.append((by_flag[flag], value if has_value else rest.pop()))
        elif has_value:
            raise ValueError(flag)
        else:
            arguments[by_flag[flag].name] = True
    places = [each for each in parameters if not each.flag]
    for at, value in enumerate(positional):
        given.append((places[-1 if at >= len(places) and places[-1].kind is list else at], value))
    for parameter, value in given:
        if parameter.kind is list:
            arguments[parameter.name].append(value)
        else:
            arguments[parameter.name] = value
    for each in parameters:  # only now, since of an option that is repeated the last counts
        if each.kind is int and isinstance(arguments[each.name], str):
            arguments[each.name] = int(arguments[each.name])
    if REQUIRED in arguments.values():
        raise ValueError("an argument is missing")
    return arguments
