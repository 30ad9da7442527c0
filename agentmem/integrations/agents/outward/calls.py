"""Finds the outward actions in a shell line or a call of an MCP tool."""

from __future__ import annotations

import os
import re

from agentmem.integrations.agents.outward.actions import Action
from agentmem.integrations.agents.outward.invocation import Invocation
from agentmem.integrations.agents.shell_lines import commands_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.integrations.agents.shell_lines import Command
    from agentmem.values import Record

MAX_LINE = 200_000  # characters; Linux passes no longer one to a shell

_FORGES = ("gh", "glab")
_MESSENGERS = ("curl", "aws", "mail", "mailx", "s-nail", "sendmail", "msmtp", "mutt", "swaks")
_PUBLISHERS = (
    "npm", "pnpm", "yarn", "bun", "vsce", "deno", "jsr", "twine", "uv", "poetry", "hatch", "flit",
    "pdm", "cargo", "gem", "dotnet", "nuget", "dart", "flutter", "mvn", "mvnw", "gradle", "gradlew",
    "lerna", "changeset",
)  # fmt: skip
_INTERPRETERS = ("sh", "bash", "zsh", "dash", "python", "node", "tsx", "ruby", "perl", "php")
_REHEARSALS = ("--help", "--dry-run", "--dry-run=true", "--dryrun", "--dry", "--dryRun")


def actions_in_line(
    line: str, cwd: str, added: list[str], *, has_run: bool = False
) -> list[Action]:
    """`added` holds the project's own patterns. Once the line has run, the disk shows its work."""
    commands = commands_in(line) if len(line) <= MAX_LINE else []
    patterns = [command for pattern in added for command in commands_in(pattern)[:1]]
    variables: dict[str, str] = {}
    previous_folders: list[str] = []
    actions = []
    for at, command in enumerate(commands):
        command.words = [_substituted(word, variables) for word in command.words]
        if not command.words:
            variables |= command.variables
        elif command.words == ["popd"] or command.words == ["cd", "-"]:
            cwd = previous_folders.pop() if previous_folders else cwd
        elif command.program in ("cd", "pushd"):
            previous_folders.append(cwd)
            entered = os.path.normpath(os.path.join(cwd, os.path.expanduser(command.words[-1])))
            # After a call, Claude Code names the folder that the line has already entered.
            cwd = cwd if has_run and not os.path.isdir(entered) else entered
        elif not any(word in _REHEARSALS for word in command.words):
            invocation = Invocation(commands, at, cwd, variables, has_run)
            if action := _known_action(invocation) or _added_action(invocation, patterns):
                if command.by_xargs or (invocation.in_loop and _depends_on_shell(action)):
                    action.target.append(line.split())
                # When xargs fails, its other items have gone through.
                action.decides_status = (
                    command is commands[-1] and command.then != "&" and not command.by_xargs
                )
                actions.append(action)
    return actions


def actions_in_tool_call(tool: str, arguments: Record, added: list[str]) -> list[Action]:
    from agentmem.integrations.agents.outward.tools import action_of, any_call

    action = action_of(tool, arguments)
    if not action and any(_fits(tool, pattern) for pattern in added):
        action = any_call(tool, arguments)
    return [action] if action else []


def _known_action(invocation: Invocation) -> Action | None:
    """Most lines load none of these modules."""
    command = invocation.command
    if command.program in _FORGES:
        from agentmem.integrations.agents.outward import forges

        return forges.action_of(invocation)
    if command.program in _MESSENGERS or "send-email" in command.words:
        from agentmem.integrations.agents.outward import messages

        return messages.action_of(invocation)
    if command.program in _PUBLISHERS:
        from agentmem.integrations.agents.outward import packages

        return packages.action_of(invocation)
    return None


def _added_action(invocation: Invocation, patterns: list[Command]) -> Action | None:
    """A pattern names a program, and words that must follow it in this order."""
    command = invocation.command
    readings = [command.words]
    if command.program.rstrip("0123456789.") in _INTERPRETERS:
        script = next((at for at, word in enumerate(command.words) if at and word[:1] != "-"), 0)
        if script and not {"-n", "-c", "--check"} & {*command.words[:script]}:  # syntax checks
            readings.insert(0, command.words[script:])
    for program, *arguments in readings:
        words = [os.path.basename(program), *arguments]
        if any(_follows(words, pattern) for pattern in patterns):
            from agentmem.redaction import redact_command

            target = (words, invocation.variables, invocation.stdin(), invocation.cwd)
            return Action(f"run `{redact_command(command.words)}`", *target)
    return None


def _follows(words: list[str], pattern: Command) -> bool:
    rest = iter(words[1:])
    return _fits(words[0], pattern.program) and all(
        any(_fits(word, wanted) for word in rest) for wanted in pattern.words[1:]
    )


def _fits(word: str, pattern: str) -> bool:
    if "*" not in pattern:
        return word == pattern
    from fnmatch import fnmatchcase

    return fnmatchcase(word, pattern)


def _substituted(word: str, variables: dict[str, str]) -> str:
    """The word with the values of the variables that the line itself has set."""
    if "$" not in word or not variables:
        return word
    return re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda m: variables.get(m[1] or m[2], m[0]), word)


def _depends_on_shell(action: Action) -> bool:
    """Whether the target holds a value that only the shell knows, such as a loop's variable."""
    text = str(action.target)
    return "$" in text and "<<" not in text and bool(re.search(r"\$[A-Za-z_{(]", text))
