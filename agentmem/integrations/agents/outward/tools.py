"""The MCP tools that send or create, as far as their names tell."""

from __future__ import annotations

import re

from agentmem.integrations.agents.outward import actions
from agentmem.integrations.agents.outward.actions import Action

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.values import Record

_SENDS = {"send", "create", "post", "publish", "reply", "forward", "invite", "submit"}
_ADDED = {"comment", "message", "note", "reply", "review"}  # what counts after `add`
# A name's first verb decides, so `get_post` and `update_post` send nothing.
_OTHER_VERBS = {
    "get", "list", "search", "read", "find", "fetch", "view", "show", "describe", "check", "count",
    "lookup", "retrieve", "download", "preview", "validate", "estimate", "can", "is", "update",
    "edit", "delete", "remove",
}  # fmt: skip
# These words mark work on this machine, reads, tests and builds, which are done over and over.
_HARMLESS = {
    "tab", "tabs", "browser", "window", "screenshot", "snapshot", "key", "keys", "input",
    "terminal", "session", "command", "context", "query", "search", "test", "tests", "build",
}  # fmt: skip
_HARMLESS_TO_CREATE = {
    "directory", "folder", "file", "files", "branch", "entities", "relations",
    "embedding", "embeddings", "completion", "completions",
}  # fmt: skip
_LOCAL_SERVERS = ("agentmem", "playwright", "puppeteer", "chrome", "filesystem")


def action_of(tool: str, arguments: Record) -> Action | None:
    server, _, name = tool.removeprefix("mcp__").rpartition("__")
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    method = str(arguments.get("method", "")).lower()
    if words[-1:] == ["write"]:  # one tool for several methods, as in GitHub's server
        words.insert(0, method)
    if words[:1] == ["save"] and {"issue", "comment"} & {*words} and not arguments.get("id"):
        words.insert(0, "create")  # as in Linear's server, where an id makes it an update
    verb = next((word for word in words if word in {*_SENDS, *_OTHER_VERBS, "add"}), None)
    sends = verb in _SENDS or (verb == "add" and _ADDED & {*words}) or words[:1] == ["comment"]
    is_read = method in ("get", "head") or arguments.get("dry_run") or arguments.get("dryRun")
    harmless = _HARMLESS | _HARMLESS_TO_CREATE if verb == "create" else _HARMLESS
    if not sends or is_read or harmless & {*words} or any(n in server for n in _LOCAL_SERVERS):
        return None
    return _by_target(words, arguments) or any_call(tool, arguments)


def any_call(tool: str, arguments: Record) -> Action:
    """The action of a call that is repeated only by the same arguments."""
    return Action(f"use the tool {tool}", tool, arguments)


def _by_target(words: list[str], arguments: Record) -> Action | None:
    def given(*names: str) -> str:
        return next((str(arguments[name]) for name in names if arguments.get(name)), "")

    repository = f"{given('owner')}/{given('repo', 'repository', 'project_id')}"
    if "request" in words and (head := given("head", "source_branch")):
        return actions.pull_request(head, given("base", "target_branch"), repository)
    if "release" in words and (tag := given("tag_name", "tag")):
        return actions.release(tag, repository)
    if {"create", "issue"} <= {*words} and given("repo") and given("title"):
        return actions.issue(given("title"), repository)
    if "comment" in words and given("issue_number") and given("body"):
        return actions.comment(given("issue_number"), given("body"), repository)
    return None
