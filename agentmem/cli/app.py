"""The Typer app, built from the table of commands: help, completion and usage errors."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from agentmem import __version__
from agentmem.cli.commands import COMMANDS, GROUPS, Parameter, function_of, invoke, parameters_of

HELP = """A memory for scripts, CI jobs and agents, kept in .agentmem/.

\b
  agentmem job release -- ./release.sh   # a second start goes on where the first stopped
  agentmem run upload -- ./upload.sh     # in that script: runs once, then replays its output
  agentmem tree                          # what happened
"""
EXIT_CODES = """\b
Exit codes: 0 fine, 1 no, 2 bad input, 74 trouble with the store,
75 a step needs a decision; run passes on its command's."""


class _GroupedByPurpose(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for heading, names in GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(name.ljust(width), self.commands[name].short_help) for name in names]
                )


def build(
    commands: Sequence[str], action: Callable[[str, dict[str, Any]], int] = invoke
) -> typer.Typer:
    app = typer.Typer(
        cls=_GroupedByPurpose,
        help=HELP,
        epilog=EXIT_CODES,
        no_args_is_help=True,
        rich_markup_mode=None,  # usage errors repeat the user's words
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for command in commands:
        summary, _, example = inspect.cleandoc(function_of(command).__doc__ or "").rpartition(
            "\n\n"
        )
        add = app.command(
            command, help=summary, short_help=summary.split("\n")[0], epilog=f"\b\n{example}"
        )
        add(_callback(command, action))
    return app


def run(words: list[str]) -> int:
    app = build(words[:1] if words and words[0] in COMMANDS else list(COMMANDS))
    try:
        typer.main.get_command(app).main(words, prog_name="agentmem")
    except SystemExit as exit:
        return int(exit.code or 0)
    return 0


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"agentmem {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _callback(command: str, action: Callable[[str, dict[str, Any]], int]) -> Callable[..., None]:
    declared = parameters_of(command)

    def callback(**arguments: Any) -> None:
        for each in declared:
            if each.default == ():
                arguments[each.name] = list(arguments[each.name] or ())
        raise typer.Exit(action(command, arguments))

    callback.__signature__ = inspect.Signature(list(map(_for_typer, declared)))  # type: ignore[attr-defined]
    return callback


def _for_typer(parameter: Parameter) -> inspect.Parameter:
    help, metavar = parameter.described()
    kind = list[str] if parameter.kind is list else parameter.kind
    default = None if parameter.default == () else parameter.default
    info = (
        typer.Option(
            default, parameter.flag, help=help, metavar=metavar, show_default=bool(default)
        )
        if parameter.flag
        else typer.Argument(default, help=help, metavar=metavar, show_default=False)
    )
    return inspect.Parameter(
        parameter.name, inspect.Parameter.KEYWORD_ONLY, default=info, annotation=kind
    )
