"""An outward action, and what makes two of them the same."""

from __future__ import annotations

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.values import Json


class Action:
    """Two actions are the same if their targets are, and no detail that both have differs.

    A pull request's target is its branch, say. Its base is a detail, which a call may leave out.
    """

    def __init__(self, summary: str, *target: Json, **details: str | None) -> None:
        self.summary = summary  # reads after "a call to"
        self.target = list(target)
        self.details = {name: value for name, value in details.items() if value}
        self.decides_status = True  # whether the call's failure means that this action failed
        self.is_message = False  # mail or chat
        self.provisional = False  # whether the true target is known only once the call has run
        self.likely: Action | None = None  # what a provisional one will most likely turn out to be


def digest(value: Json) -> str:
    """Targets hold whole messages, so only their hashes are stored."""
    from xxhash import xxh3_128_hexdigest

    return xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def pull_request(branch: str, base: str | None, repository: str | None) -> Action:
    branch = branch.rpartition(":")[2]  # a fork's is written OWNER:BRANCH
    summary = f"open a pull request from {branch}"
    return Action(summary, "pull request", branch, base=base, **_repository(repository))


def release(tag: str, repository: str | None) -> Action:
    return Action(f"create release {tag}", "release", tag, **_repository(repository))


def issue(title: str, repository: str | None) -> Action:
    target = " ".join(title.casefold().split())
    return Action(f'open the issue "{title}"', "issue", target, **_repository(repository))


def comment(subject: str, text: str, repository: str | None) -> Action:
    subject = subject.rstrip("/").rpartition("/")[2].lstrip("#")  # a number, or a URL with it
    summary = f"comment on {'#' if subject.isdecimal() else ''}{subject}"
    return Action(summary, "comment", subject, text.split(), **_repository(repository))


def _repository(named: str | None) -> dict[str, str]:
    """From NAME, OWNER/NAME or a URL."""
    path = (named or "").lower().rstrip("/").removesuffix(".git").replace(":", "/")
    above, _, name = path.rpartition("/")
    return {"owner": above.rpartition("/")[2], "repository": name}
