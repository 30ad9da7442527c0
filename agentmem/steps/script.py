"""Finds a command's script: a text file in the project that is its program, or that an interpreter
is given first."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from agentmem.steps.checkout import Checkout

_POSIX_SHELLS = {"sh", "ash", "bash", "dash", "zsh", "ksh"}
_SHELLS = {*_POSIX_SHELLS, "fish"}
_INTERPRETERS = {
    *_SHELLS, ".", "source", "python", "pypy", "node", "deno", "bun", "tsx", "ts-node", "ruby",
    "perl", "php", "lua", "Rscript", "julia", "pwsh", "tclsh", "uv",
}  # fmt: skip
# These start the program that follows their own options.
_WRAPPERS = {
    "env", "nice", "ionice", "nohup", "time", "timeout", "sudo", "doas", "stdbuf", "setsid", "exec",
    "xargs", "flock", "poetry", "pipenv", "pdm", "conda", "bundle", "npx",
}  # fmt: skip
_LARGEST = 2**22


def find_script(words: Sequence[str], checkout: Checkout) -> tuple[str, str] | None:
    """The script's name and text."""
    for path in _candidates(words):
        name = checkout.name(path)
        if checkout.root and os.path.isabs(name):
            continue
        try:
            with open(path, "rb") as file:
                content = file.read(_LARGEST)
        except OSError:
            continue
        if b"\0" not in content:
            return name, content.decode(errors="replace")
    return None


def shell_script_at(words: Sequence[str]) -> int | None:
    """Which word a shell is given to run, as after `sh -c`."""
    shell = next(
        (at for at, word in enumerate(words) if os.path.basename(word) in _POSIX_SHELLS), None
    )
    if shell is None:
        return None
    has_script = takes_value = False
    for at, word in enumerate(words[shell + 1 :], shell + 1):
        is_short = word[:1] in ("-", "+") and word[1:].isalpha()
        if not (takes_value or is_short or word.startswith("--")):
            return at if has_script else None
        has_script |= is_short and "c" in word
        takes_value = is_short and "o" in word.lower()
    return None


def is_interpreted(words: Sequence[str], mark: str) -> bool:
    """Whether a word that holds `mark` comes before any file that an interpreter is given."""
    for at, word in enumerate(words):
        if _program(word) in _INTERPRETERS:
            later = (each for each in words[at + 1 :] if mark in each or os.path.isfile(each))
            return mark in next(later, "")
    return False


def _program(word: str) -> str:
    return os.path.basename(word).rstrip("0123456789.") or word


def _candidates(words: Sequence[str]) -> Iterator[str]:
    for at, word in enumerate(words):
        program = _program(word)
        if program in _INTERPRETERS:
            yield from _given_to(program, words[at + 1 :])
            return
        if program not in _WRAPPERS and (path := _program_file(word)):
            yield path
        if os.path.basename(words[0]) not in _WRAPPERS:
            return


def _given_to(interpreter: str, words: Sequence[str]) -> Iterator[str]:
    for at, word in enumerate(words[:-1]):
        if not word.startswith("-"):
            break
        if interpreter in _SHELLS and word.endswith("c") and not word.startswith("--"):
            yield from _candidates(words[at + 1].split())
            return
        if word == "-m":
            module = words[at + 1].replace(".", "/")
            yield from filter(os.path.isfile, (f"{module}.py", f"{module}/__main__.py"))
            return
        if word in ("-c", "-e") and interpreter not in _SHELLS:  # the program is the next word
            return
    if first := next(filter(os.path.isfile, words), None):
        yield first


def _program_file(word: str) -> str | None:
    folders = [""] if "/" in word else os.environ.get("PATH", "").split(os.pathsep)
    return next(filter(os.path.isfile, (os.path.join(folder, word) for folder in folders)), None)
