"""A project's name, from its git remote: the same in every checkout, by SSH or HTTPS."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

from agentmem.exceptions import BadInput
from agentmem.store.folder import NAME, checkout_root

# The hosts whose other addresses differ from their usual HTTPS one by more than the scheme.
_USUAL_ADDRESSES = {
    r"^(?:ssh\.dev\.azure|vs-ssh\.visualstudio)\.com/v3/([^/]+/[^/]+)/": r"dev.azure.com/\1/_git/",
    r"^([^./]+)\.visualstudio\.com/(?:defaultcollection/)?": r"dev.azure.com/\1/",
    r"^(dev\.azure\.com/[^/]+)/_git/([^/]+)$": r"\1/\2/_git/\2",
    r"^(?:alt)?ssh\.(github\.com|gitlab\.com|bitbucket\.org)/": r"\1/",
}
_BITBUCKET_SERVER_BY_SSH = r"ssh://[^/]*:7999/"


def repository_names(folder: Path) -> tuple[str, str]:
    """The name as this checkout's remote spells it, and the one that all spellings share."""
    top = checkout_root(str(folder.parent))
    if not top or not (remote := _origin(Path(top))):
        raise BadInput(
            "a shared store needs the project's name, and there is no git remote to take it from",
            "set AGENTMEM_PROJECT to the same name on every machine that shares this memory",
        )
    spelt = re.sub(r"^(\w[\w+]*://)?(.*@)?", "", remote)  # credentials too
    spelt = re.sub(r":(\d+/)?/*", "/", spelt, count=1).rstrip("/").removesuffix(".git").lower()
    shared = spelt.replace("/", "/scm/", 1) if re.match(_BITBUCKET_SERVER_BY_SSH, remote) else spelt
    for other, usual in _USUAL_ADDRESSES.items():
        shared = re.sub(other, usual, shared)
    inside = "" if folder == Path(top, NAME) else f"/{folder.relative_to(top)}"
    return spelt + inside, shared + inside


def _origin(root: Path) -> str:
    # Reading one setting runs nothing of the checkout's, so it may belong to another user.
    git = ["git", "-c", "safe.directory=*", "-C", str(root)]
    try:
        answer = subprocess.run(
            [*git, "config", "--local", "--get", "remote.origin.url"], capture_output=True
        )
    except OSError:
        return ""
    remote = os.fsdecode(answer.stdout).strip()
    return os.path.normpath(root / remote) if remote.startswith(".") else remote
