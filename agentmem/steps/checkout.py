"""Paths as they are compared, so that it makes no difference where the checkout lies."""

from __future__ import annotations

import os
from functools import cached_property, lru_cache

from agentmem.exceptions import BadInput
from agentmem.store.folder import NAME, checkout_root

_ROOT, _TEMP = "<project>", "<temp>"
_PATH_ENDS = "/:;,'\" \t\n\0)"


class Checkout:
    """The project as it is seen from one working folder."""

    def __init__(self, memory: str, here: str) -> None:
        self.here = here
        above = os.path.realpath(os.path.dirname(memory))
        self._repository = ""
        if os.path.basename(memory) == NAME and _holds(above, here):
            self.root = above
        elif top := checkout_root(
            here
        ):  # the memory is kept elsewhere, perhaps for several projects
            self.root, self._repository = top, _repository_name(top)
        else:
            self.root = above if os.path.basename(memory) == NAME else ""
        self._spellings = [self.root] if len(self.root) > 1 else []
        shell = os.environ.get("PWD", "")  # which may lead through a link
        below = here.removeprefix(self.root)
        if self._spellings and shell != here and shell.endswith(below) and _is_same(shell, here):
            self._spellings.append(shell.removesuffix(below))

    @cached_property
    def folder(self) -> str:
        """The working folder."""
        if not self.holds(self.here):
            return _without_temp(self.here)
        parts = [
            _TEMP if _is_temp_name(part) else part for part in self._from_root(self.here).split("/")
        ]
        return os.path.normpath(os.path.join(self._repository, *parts))

    def holds(self, path: str) -> bool:
        return bool(self.root) and _holds(self.root, path)

    def name(self, path: str) -> str:
        """A path from the temp folder that we work in or the project's root, or else in full."""
        full = os.path.normpath(os.path.join(self.here, path))
        if self._temp and _holds(self._temp, full):
            return _TEMP + full[len(self._temp) :]
        return self._from_root(full)

    def path(self, name: str) -> str:
        if self._temp and name.startswith(_TEMP):
            return self._temp + name.removeprefix(_TEMP)
        return os.path.join(self.root, name)

    def portable(self, text: str) -> str:
        """`text` with a mark wherever it spells out the project's root."""
        for root in self._spellings:
            first, *rest = text.split(root)
            text = first + "".join(
                (_ROOT if after[:1] in _PATH_ENDS else root) + after for after in rest
            )
        return text

    def is_temporary(self, value: str) -> bool:
        if self.portable(value).startswith(_ROOT):
            return any(map(_is_temp_name, self._from_root(value).split("/")))
        return _without_temp(value) != value

    def _from_root(self, full: str) -> str:
        for root in self._spellings:
            if _holds(root, full):
                return full[len(root) + 1 :] or "."
        return full

    @cached_property
    def _temp(self) -> str | None:
        """The folder made by `mktemp` in which the working folder lies, if there is one."""
        folder = self.here
        while folder != self.root and folder != os.path.dirname(folder):
            if _is_temp_name(os.path.basename(folder)):
                return None if _holds(folder, self.root) else folder
            folder = os.path.dirname(folder)
        return None


def checkout_of(memory: str) -> Checkout:
    try:
        return _checkout(memory, os.getcwd())
    except FileNotFoundError:
        raise BadInput("the current folder no longer exists") from None


_checkout = lru_cache(8)(Checkout)


def _holds(folder: str, path: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _is_same(one: str, other: str) -> bool:
    return os.path.isabs(one) and os.path.realpath(one) == other


def _repository_name(top: str) -> str:
    try:
        with open(f"{top}/.git/config", errors="replace") as config:
            url = next((line for line in config if line.strip().startswith("url = ")), "")
    except OSError:
        url = ""
    url = url or top  # without a remote, only its folder tells it from another
    return url.strip().rstrip("/").replace(":", "/").rpartition("/")[2].removesuffix(".git")


def _without_temp(path: str) -> str:
    """`/tmp/tmp.x3F/src` and `/tmp/tmp.9aQ/src` are one."""
    named = [os.environ.get(name, "").rstrip("/") for name in ("TMPDIR", "RUNNER_TEMP")]
    for temp in filter(None, (*named, "/tmp", "/var/tmp", "/dev/shm")):
        for spelling in (temp, f"/private{temp}"):  # as macOS resolves it
            if _holds(spelling, path):
                _, *below = path[len(spelling) + 1 :].split("/")
                return "/".join([_TEMP, *(_TEMP if _is_temp_name(b) else b for b in below)])
    return path


def _is_temp_name(name: str) -> bool:
    """As `mktemp` and Python's `tempfile` make them."""
    if name.startswith("tmp."):
        return len(name) >= 10 and name[4:].isalnum()
    is_word = "_" in name[3:5] and not any(map(str.isdigit, name))  # tmp_reports
    return len(name) == 11 and name.startswith("tmp") and not is_word
