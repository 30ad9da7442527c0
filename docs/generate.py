"""Prints docs/commands.md from the commands' own declarations."""

import inspect

from agentmem.cli.commands import COMMANDS, REQUIRED, function_of, parameters_of

SHARED = ("dir", "session", "json", "field", "default")
INTRODUCTION = """\
# Commands

<!-- Generated: python docs/generate.py > docs/commands.md -->

Results go to stdout and messages to stderr. Commands that only record something print a
confirmation at a terminal and nothing in a pipe. `agentmem --install-completion` sets up the shell.

| Exit | Meaning |
| --- | --- |
| 0 | fine |
| 1 | no: not done, or no such key, step or error |
| 2 | bad usage or input; nothing was written |
| 70 | a fault in agentmem; `AGENTMEM_DEBUG=1` shows where |
| 74 | the store is damaged, full, unreachable, or from a newer release |
| 75 | a step needs a decision, or the store stayed busy |
| 141 | the reader of stdout went away |
| other | from `run`'s command; 124, 126, 127 and 128+N as `timeout` and the shell use them |

Fields of `--json` are only ever added. `--field` prints text as it is and other values as JSON;
`--default` answers when the field is missing or null, and when the step or key does not exist.
"""


def rows(parameters):
    yield "| | |\n| --- | --- |"
    for each in parameters:
        help, metavar = each.described()
        spelling = (
            f"{each.flag} {metavar or ''}".strip() if each.flag else metavar or each.name.upper()
        )
        default = (
            f" Default: `{each.default}`." if each.default and each.default is not REQUIRED else ""
        )
        repeats = " Repeatable." if each.flag and each.default == () else ""
        yield f"| `{spelling}` | {help.replace('|', chr(92) + '|')}{default}{repeats} |"


def reference():
    shared = [each for each in parameters_of("checkpoint") if each.name in SHARED]
    parts = [INTRODUCTION, "## Shared options\n", *rows(shared)]
    for command, (_, taken) in COMMANDS.items():
        summary, _, example = inspect.cleandoc(function_of(command).__doc__).rpartition("\n\n")
        lines = inspect.cleandoc(example).replace("Examples:", "").replace("Example:", "").strip()
        parts += [f"\n## {command}\n", summary, f"\n```bash\n{lines}\n```\n"]
        if own := [each for each in parameters_of(command) if each.name not in SHARED]:
            parts += [*rows(own), ""]
        parts.append("Also takes " + ", ".join(f"`--{name}`" for name in taken) + ".")
    return "\n".join(parts) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
