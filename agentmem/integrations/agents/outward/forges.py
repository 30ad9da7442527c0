"""What `gh` and `glab` create, and the same done through GitHub's API."""

from __future__ import annotations

from agentmem.integrations.agents.outward import actions
from agentmem.integrations.agents.outward.actions import Action

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.integrations.agents.outward.invocation import Invocation
    from agentmem.values import Record

_WITH_VALUES = """
    -R --repo -t --title -b --body -F --body-file -n --notes --notes-file --notes-start-tag
    --target --discussion-category -m --message --name --ref -X --method -H --header -f --field
    --raw-field --input -q --jq --hostname --template
"""
_CREATE = ("create", "new")
_COLLECTIONS = (
    "pulls", "merge_requests", "issues", "releases", "comments", "replies", "notes", "reviews",
    "gists",
)  # fmt: skip
_MUTATIONS = (
    "createPullRequest", "createIssue", "createDiscussion", "addComment", "addDiscussionComment",
    "addPullRequestReview",
)  # fmt: skip


def action_of(call: Invocation) -> Action | None:
    operands = [*call.operands(_WITH_VALUES), "", "", ""]
    noun, verb, *rest = operands
    if call.has("--web", "-w", "--edit-last", "--delete-last") or call.words[-1] == "-h":
        return None
    repository = call.value("-R", "--repo") or call.variables.get("GH_REPO") or call.repository()
    if noun == "api":
        return _api_call(call, verb.replace("{owner}/{repo}", f"/{repository.rpartition('/')[2]}"))
    if noun in ("pr", "mr") and verb in _CREATE:
        if noun == "pr":
            head, base = call.value("-H", "--head"), call.value("-B", "--base")
        else:
            head, base = call.value("-s", "--source-branch"), call.value("-b", "--target-branch")
        # Outside a loop, a value that only the shell knows is nearly always the current branch.
        is_computed = head and head.rpartition(":")[2].startswith(("$", "`"))
        if not head or (is_computed and not call.in_loop and not call.command.by_xargs):
            head = call.branch()
        return actions.pull_request(head, base, repository)
    if noun == "issue" and verb in _CREATE:
        return actions.issue(call.value("-t", "--title") or _body(call), repository)
    if noun == "release" and verb in _CREATE:
        return actions.release(rest[0], repository)
    if noun in ("pr", "mr", "issue") and verb in ("comment", "note", "review") and _body(call):
        return actions.comment(rest[0] or call.branch(), _body(call), repository)
    if verb in ("close", "reopen") and (text := call.value("-c", "--comment")):
        subject = [*call.operands(f"{_WITH_VALUES} -c --comment -r --reason"), call.branch()][2]
        return actions.comment(subject, call.text(text), repository)
    if noun in ("gist", "snippet") and verb in _CREATE:
        contents = [call.content(name) for name in rest if name]
        return Action(f"create a {noun}", noun, contents, call.stdin())
    return None


def api_action(path: str, fields: Record, body: str) -> Action | None:
    """For a POST to `path`. `body` is what is sent beside the `fields` that could be read."""
    path = path.partition("?")[0].strip("/")
    *above, collection = path.split("/")
    if collection == "graphql":
        request = f"{fields} {body}"
        if mutation := next((name for name in _MUTATIONS if name in request), None):
            return Action(f"send the mutation {mutation}", request.split())
    if collection not in _COLLECTIONS:
        return None
    repository = "/".join(path.partition("repos/")[2].split("/")[:2])
    if collection == "pulls" and "head" in fields:
        return actions.pull_request(str(fields["head"]), str(fields.get("base", "")), repository)
    if collection == "releases" and "tag_name" in fields:
        return actions.release(str(fields["tag_name"]), repository)
    if collection == "issues" and "title" in fields:
        return actions.issue(str(fields["title"]), repository)
    if collection == "comments" and above and list(fields) == ["body"]:
        return actions.comment(above[-1], str(fields["body"]), repository)
    return Action(f"post to {path}", path, fields, body.split())


def _api_call(call: Invocation, path: str) -> Action | None:
    pairs = [pair.partition("=") for pair in call.values("-f", "-F", "--field", "--raw-field")]
    file = call.value("--input")
    method = call.value("-X", "--method") or ("POST" if pairs or file else "GET")
    if method.upper() != "POST":
        return None
    fields = {
        name: call.content(value[1:]) if value.startswith("@") and " " not in value else value
        for name, _, value in pairs
    }
    return api_action(path, fields, call.content(file) if file else "")


def _body(call: Invocation) -> str:
    if file := call.value("-F", "--body-file"):
        return call.content(file)
    return call.text(call.value("-b", "--body", "-m", "--message") or "")
