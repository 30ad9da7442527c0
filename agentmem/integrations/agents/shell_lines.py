"""Splits a shell line into the commands that it would run, without running or expanding it.

`shlex` cannot do this: it knows neither here-documents nor `$(…)`, in which agents write the
bodies of their commits and pull requests.
"""

from __future__ import annotations

import os

MAX_NESTING = 20  # of substitutions and of shells in shells; anything deeper goes unseen

_OPERATORS = ("&&", "||", "|&", ";", "|", "&", "\n", "(", ")")
_REDIRECTIONS = ("<<<", "<<-", "<<", "&>>", "&>", ">>", ">&", "<&", ">|", ">", "<")
_KEYWORDS = ("if", "then", "elif", "else", "while", "until", "do", "!", "{")
_SHELLS = ("sh", "bash", "zsh", "dash")

# Programs that run the rest of their words, each with those of its options that take a value.
_LAUNCHERS = {
    "env": ("-u",), "sudo": ("-u", "-g"), "command": (), "exec": (), "time": (), "nohup": (),
    "nice": ("-n",), "timeout": ("-s", "-k"), "xargs": ("-I", "-n", "-P", "-L", "-d", "-a"),
    "npx": ("-p",), "bunx": (), "corepack": (), "uvx": ("--from", "--with"),
    "uv run": ("--with", "--python", "--group", "--extra"), "poetry run": (), "pipx run": (),
    "pnpm exec": (), "pnpm dlx": (), "bundle exec": (), "python -m": (), "python3 -m": (),
    "uv tool run": ("--from", "--with"),
}  # fmt: skip
_FETCHING = ("npx", "bunx", "pnpm dlx", "uvx", "uv tool run")


class Command:
    def __init__(self) -> None:
        self.words: list[str] = []  # from the program on, without quotes or launchers
        self.variables: dict[str, str] = {}  # those that are set in front of it
        self.stdin = ""  # a here-document's text
        self.stdin_file = ""
        self.stdout_file = ""
        self.by_xargs = False  # so it gets more words than we can see
        self.then = ""  # the operator that follows it

    @property
    def program(self) -> str:
        return os.path.basename(self.words[0]) if self.words else ""


def commands_in(line: str, nesting: int = 0) -> list[Command]:
    """In the order in which they start, with those in `$(…)`, `sh -c` and `eval`."""
    reader = _Reader(line, nesting)
    reader.read_commands()
    commands = []
    for command in reader.commands:
        _drop_launchers(command)
        script = _script_of(command)
        if script and nesting < MAX_NESTING and (inner := commands_in(script, nesting + 1)):
            inner[-1].then = command.then
            commands += inner
        elif command.words or command.variables:
            commands.append(command)
    return commands


def _drop_launchers(command: Command) -> None:
    words, at = command.words, 0
    while at < len(words):
        name, equals, value = words[at].partition("=")
        program = os.path.basename(words[at])
        if program.startswith("python3."):
            program = "python3"
        two_words = " ".join([program, *words[at + 1 : at + 2]])
        three_words = " ".join([program, *words[at + 1 : at + 3]])
        launcher = next((each for each in (three_words, two_words) if each in _LAUNCHERS), program)
        if equals and name.isidentifier():
            command.variables[name] = value
            at += 1
        elif words[at] in (*_KEYWORDS, "export"):
            at += 1
        elif launcher in _LAUNCHERS and two_words not in ("command -v", "command -V"):
            at += len(launcher.split())
            while at < len(words) and words[at].startswith("-"):
                at += 2 if words[at] in _LAUNCHERS[launcher] else 1
            if launcher in _FETCHING and words[at:]:  # it may name a version, as in npm@latest
                words[at] = words[at].rpartition("@")[0] or words[at]
            if launcher == "timeout":
                at += 1  # its duration
            command.by_xargs |= launcher == "xargs"
        elif program in _SHELLS and words[at + 1 :] and not words[at + 1].startswith("-"):
            at += 1  # the script is the program
        else:
            break
    command.words = words[at:]


def _script_of(command: Command) -> str:
    """The text that a command runs as a shell line."""
    if command.program == "eval":
        return " ".join(command.words[1:])
    if command.program not in _SHELLS or "-n" in command.words:
        return ""
    for at, word in enumerate(command.words[:-1]):
        if word.startswith("-") and word.endswith("c"):
            return command.words[at + 1]
    return command.stdin


class _Reader:
    def __init__(self, line: str, nesting: int) -> None:
        self.commands: list[Command] = []
        self._line, self._at, self._nesting = line, 0, nesting
        self._awaited: list[tuple[Command, str]] = []  # here-documents that start on the next line

    def read_commands(self, closing: str = "") -> None:
        """Reads to the end of the line, or past the character that closes a substitution."""
        line, command, subshells = self._line, Command(), 0
        while self._at < len(line):
            if line[self._at] == closing and not subshells:
                self._at += 1
                break
            if self._take(" ", "\t", "\r", "\\\n", "\\\r\n"):
                continue
            if line[self._at] == "#":
                self._read_until("\n")
            elif redirection := self._take(*_REDIRECTIONS):
                self._read_redirection(command, redirection, closing)
            elif operator := self._take(*_OPERATORS):
                subshells = max(0, subshells + {"(": 1, ")": -1}.get(operator, 0))
                if command.words:
                    self.commands.append(command)
                    command = Command()
                if self.commands and self.commands[-1].then in ("", ")"):
                    self.commands[-1].then = operator
                if operator == "\n":
                    self._read_here_documents()
            else:
                word = self._read_word(closing)
                if not (word.isdecimal() and line.startswith(("<", ">"), self._at)):  # as in 2>&1
                    command.words.append(word)
        if command.words:
            self.commands.append(command)

    def _take(self, *texts: str) -> str:
        if not self._line.startswith(texts, self._at):
            return ""
        found = next(text for text in texts if self._line.startswith(text, self._at))
        self._at += len(found)
        return found

    def _read_until(self, end: str) -> str:
        start, found = self._at, self._line.find(end, self._at)
        self._at = len(self._line) if found < 0 else found
        return self._line[start : self._at]

    def _read_redirection(self, command: Command, redirection: str, closing: str) -> None:
        while self._take(" ", "\t"):
            pass
        word = self._read_word(closing)
        if redirection == "<<<":
            command.stdin = word
        elif redirection.startswith("<<"):
            self._awaited.append((command, word))
        elif redirection == "<":
            command.stdin_file = word
        elif redirection in (">", ">>", ">|") and word != "/dev/null":
            command.stdout_file = word

    def _read_here_documents(self) -> None:
        for command, end in self._awaited:
            lines = []
            while self._at < len(self._line):
                text = self._read_until("\n")
                self._take("\n")
                if text.strip() == end:
                    break
                lines.append(text)
            command.stdin = "\n".join(lines)
        self._awaited = []

    def _read_word(self, closing: str) -> str:
        line, parts, quoted = self._line, [], False
        while self._at < len(line):
            start, char = self._at, line[self._at]
            if not quoted and (char in " \t\r\n;&|()<>" or char == closing):
                break
            self._at += 1
            if char == '"':
                quoted = not quoted
            elif char == "'" and not quoted:
                parts.append(self._read_until("'"))
                self._take("'")
            elif char == "$" and not quoted and self._take("'"):
                while self._at < len(line) and not self._take("'"):
                    self._at += 2 if line[self._at] == "\\" else 1
                parts.append(line[start + 2 : self._at - 1])
            elif char == "\\":
                parts.append(line[self._at : self._at + 1].strip("\n"))
                self._at += 1
            elif char == "`" or (char == "$" and self._take("(")):
                self._read_substitution("`" if char == "`" else ")")
                parts.append(line[start : self._at])
            else:
                parts.append(char)
        return "".join(parts)

    def _read_substitution(self, closing: str) -> None:
        if self._nesting >= MAX_NESTING:
            self._at = len(self._line)
            return
        self._nesting += 1
        self.read_commands(closing)
        self._nesting -= 1
        if self.commands and not self.commands[-1].then:
            self.commands[-1].then = ";"
