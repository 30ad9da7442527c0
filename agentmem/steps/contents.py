"""Hashes the content of files and folders."""

from __future__ import annotations

import os

from xxhash import xxh3_128

from agentmem.exceptions import BadInput
from agentmem.steps.checkout import checkout_of
from agentmem.steps.rules import MISSING
from agentmem.store.folder import checkout_root

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable

    from agentmem.steps.checkout import Checkout

MAX_DEPTH = 200
NEVER_COUNTED = (".agentmem", ".git", "__pycache__")


def hash_given(memory: str, paths: Iterable[str]) -> dict[str, str]:
    """Input files that must all exist."""
    refuse_missing(files := hash_inputs(checkout_of(memory), paths))
    return files


def hash_inputs(checkout: Checkout, paths: Iterable[str]) -> dict[str, str]:
    return {checkout.name(path): hash_input(path) for path in paths}


def hash_input(path: str) -> str:
    """Inside a folder, what git ignores is left out."""
    return hash_content(path, ignored=_ignored_by_git(path) if os.path.isdir(path) else ())


def hash_content(
    path: str, *, ignored: Collection[str] = (), left_out: Collection[str] = NEVER_COUNTED
) -> str:
    """`ignored` holds paths below a folder, and `left_out` names at any depth."""

    def hashed(path: str, below: str, above: set[str]) -> str:
        digest = xxh3_128()
        if os.path.isfile(path):
            with open(path, "rb") as file:
                while block := file.read(2**20):
                    digest.update(block)
        elif os.path.isdir(path) and (real := os.path.realpath(path)) not in above:
            if len(above) >= MAX_DEPTH:
                raise BadInput(f"a folder is nested deeper than the limit of {MAX_DEPTH} levels")
            for name in sorted(os.listdir(path)):
                if name not in left_out and below + name not in ignored:
                    inner = hashed(os.path.join(path, name), f"{below}{name}/", above | {real})
                    digest.update(os.fsencode(f"{name}/{inner}"))
        return digest.hexdigest()

    try:
        if not os.path.exists(path):
            return MISSING
        if not os.path.isfile(path) and not os.path.isdir(path):
            raise BadInput(f"{path} is a pipe or device; reading it would use it up")
        return hashed(path, "", set())
    except OSError as error:
        raise BadInput(f"cannot read {error.filename or path}: {error.strerror}") from None


def refuse_missing(files: dict[str, str]) -> None:
    for name, digest in files.items():
        if digest == MISSING:
            raise BadInput(f"cannot read --input-file {name}: No such file or directory")


def _ignored_by_git(folder: str) -> set[str]:
    if not checkout_root(os.path.realpath(folder)):
        return set()
    from subprocess import DEVNULL, run

    def git(*words: str) -> bytes:
        try:
            return run(["git", *words], cwd=folder, stdin=DEVNULL, capture_output=True).stdout
        except FileNotFoundError:
            return b""

    # If any name would be ignored there, as under `data/` or `data/*`, all of it is meant.
    if git("check-ignore", "agentmem-any-name"):
        return set()
    listed = git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return {os.fsdecode(name).rstrip("/") for name in listed.split(b"\0")}
