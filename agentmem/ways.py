"""The ways on from a refusal, as data that each front end words in its own terms."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.results import WayOn


class Way:
    """A call of `command`, or without one, options to add to the call that was refused.

    Options are named as `Memory` names them. `session` stands for the session to act in.
    """

    def __init__(
        self, purpose: str, command: str | None = None, /, *arguments: object, **options: object
    ) -> None:
        self.purpose, self.command, self.arguments = purpose, command, arguments
        self.options = {name: value for name, value in options.items() if value is not None}

    def as_command(self, dir: str | None = None) -> str:
        """A line to paste into a shell. `dir` is the folder, where the caller had to name it."""
        from shlex import join

        options = self.options | {"dir": dir} if dir and self.command else self.options
        options = dict(options)
        program = options.pop("command", None)  # what `job` or `run` is to start
        words = []
        for name, given in options.items():
            flag = "--" + name.replace("_", "-")
            for value in given if isinstance(given, list) else [given]:
                words += [flag] if value is True else [flag, str(value)]
        if not self.command:
            return f"add {join(words)}"
        arguments = [str(argument) for argument in self.arguments]
        if isinstance(program, list):
            return join(["agentmem", self.command, *arguments, *words, "--", *program])
        if any(argument.startswith("-") for argument in arguments):
            return join(["agentmem", self.command, *words, "--", *arguments])
        return join(["agentmem", self.command, *arguments, *words])

    def as_call(self) -> str:
        """The same in Python."""
        options = dict(self.options)
        session = options.pop("session", None)
        memory = "memory" if session is None else f"memory.in_session({session!r})"
        keywords = [f"{name}={value!r}" for name, value in options.items()]
        if not self.command:
            return f"add {', '.join(keywords)}" if keywords else f"use {memory}"
        method = "import_" if self.command == "import" else self.command.replace("-", "_")
        return f"{memory}.{method}({', '.join([*map(repr, self.arguments), *keywords])})"

    def as_json(self) -> WayOn:
        return {
            "purpose": self.purpose,
            "command": self.command,
            "arguments": list(self.arguments),
            "options": self.options,
        }

    def __repr__(self) -> str:
        return f"Way({self.purpose!r}: {self.as_call()})"
