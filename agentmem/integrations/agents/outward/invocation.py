"""One command of a shell line, with what it will find around it: its folder, files and branch."""

from __future__ import annotations

import os

from agentmem.store.folder import checkout_root

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.integrations.agents.shell_lines import Command

_MOST_READ = 256 * 2**10  # bytes of a file


class Invocation:
    def __init__(
        self, commands: list[Command], at: int, cwd: str, variables: dict[str, str], has_run: bool
    ) -> None:
        self._commands, self._at = commands, at
        self.command = commands[at]
        self.words = self.command.words
        self.cwd = cwd
        self.variables = variables | self.command.variables
        self.has_run = has_run

    @property
    def earlier(self) -> list[Command]:
        return self._commands[: self._at]

    @property
    def in_loop(self) -> bool:
        return any(command.program in ("for", "read") for command in self.earlier)

    def has(self, *options: str) -> bool:
        return any(word.partition("=")[0] in options for word in self.words)

    def values(self, *options: str) -> list[str]:
        """Those given to any of these options, as `--name VALUE`, `--name=VALUE` or `-nVALUE`."""
        values = []
        for at, word in enumerate(self.words):
            name, equals, value = word.partition("=")
            if word in options:
                values += self.words[at + 1 : at + 2]
            elif equals and name in options:
                values.append(value)
            elif word[:2] in options and " " not in word:
                values.append(word[2:])
        return values

    def value(self, *options: str) -> str | None:
        return next(reversed(self.values(*options)), None)

    def operands(self, with_values: str) -> list[str]:
        """The words after the program that are neither options nor the values of those named."""
        options, operands, words = with_values.split(), [], iter(self.words[1:])
        for word in words:
            if word in options:
                next(words, None)
            elif not word.startswith(("-", "+")):
                operands.append(word)
        return operands

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.cwd, os.path.expanduser(name)))

    def read(self, name: str) -> str:
        """A file's text, or nothing. Only a plain file is opened, since a pipe would block."""
        if not os.path.isfile(path := self.path(name)):
            return ""
        try:
            with open(path, "rb") as file:
                return file.read(_MOST_READ).decode("utf-8-sig", "replace")
        except OSError:
            return ""

    def content(self, name: str) -> str:
        """What stands for the text that the command will find in a file, or with `-` on stdin."""
        if name == "-":
            return self.stdin()
        writers = [
            command
            for command in self.earlier
            if command.stdout_file == name or (command.program == "tee" and name in command.words)
        ]
        # If the line writes the file first, what is on the disk now says nothing.
        if len(writers) == 1 and writers[0].words == ["cat"] and writers[0].stdin:
            return writers[0].stdin
        if writers:
            return str([[*command.words, command.stdin] for command in self.earlier])
        return self.read(name) or name

    def text(self, word: str) -> str:
        """The word, or for `$(cat FILE)` what stands for that file's text."""
        name = word.removeprefix("$(cat ").removeprefix("$(<").removesuffix(")").strip(" \"'")
        is_file = word.startswith(("$(cat ", "$(<")) and word.endswith(")") and "<" not in name
        return self.content(name) if is_file else word

    def stdin(self) -> str:
        """What stands for the command's input: its text, or the commands that are piped into it."""
        command = self.command
        parts = [
            command.stdin,
            self.content(command.stdin_file) if command.stdin_file.strip("-") else "",
        ]
        for earlier in reversed(self.earlier):
            if earlier.then not in ("|", "|&"):
                break
            files = earlier.words[1:] if earlier.program == "cat" else []
            parts += [*earlier.words, earlier.stdin, *map(self.read, files)]
        return " ".join(filter(None, parts))

    def branch(self) -> str:
        """The branch that is checked out by the time the command runs."""
        for earlier in reversed(self.earlier):
            words = earlier.words
            if words[:2] in (["git", "checkout"], ["git", "switch"]) and "--" not in words:
                names = [word for word in words[2:] if not word.startswith("-")]
                if names and ({"-b", "-B", "switch"} & {*words} or not self.read(names[0])):
                    return names[0]
        head = self.read(f"{self._git_folder()}/HEAD").strip()
        return head.removeprefix("ref: refs/heads/") or "HEAD"

    def repository(self) -> str:
        """The name of the repository at `origin`. Its owner may be a fork's, and is left out."""
        folder = self._git_folder()
        config = self.read(os.path.join(folder, self.read(f"{folder}/commondir").strip(), "config"))
        for line in config.partition('[remote "origin"]')[2].partition("\n[")[0].splitlines():
            name, _, url = line.partition("=")
            if name.strip() == "url":
                return url.strip().rstrip("/").rpartition("/")[2]
        return os.path.basename(checkout_root(self.cwd) or self.cwd)

    def _git_folder(self) -> str:
        root = checkout_root(self.cwd) or self.cwd
        linked = self.read(f"{root}/.git").removeprefix("gitdir:").strip()  # in a worktree
        return os.path.join(root, linked or ".git")
