"""Mail and chat messages. Two are the same only if they say the same to the same people."""

from __future__ import annotations

import json

from agentmem.integrations.agents.outward.actions import Action

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.integrations.agents.outward.invocation import Invocation
    from agentmem.values import Json

# A POST can as well be a search, so only the addresses that are known to send count.
_SENDING_URLS = (
    "hooks.slack.com/", "slack.com/api/chat.postMessage", "discord.com/api/webhooks/",
    "discordapp.com/api/webhooks/", ".webhook.office.com/", "chat.googleapis.com/",
    "api.sendgrid.com/v3/mail/send", "api.resend.com/emails", "api.postmarkapp.com/email",
    "mailgun.net/v3/", "/Messages.json", "/sendMessage", "/messages/send", "/sendMail",
)  # fmt: skip
_CURL_DATA = (
    "-d", "--data", "--data-raw", "--data-binary", "--data-urlencode", "--json", "-F", "--form",
)  # fmt: skip
_CURL_FLAGS = "sSfLkiv"  # they take no value, and may be joined with -d
_AWS_SENDS = ("send-email", "send-raw-email", "send-templated-email", "send-bulk-email")


def action_of(call: Invocation) -> Action | None:
    program, words = call.command.program, call.words
    if program == "curl":
        return _curl(call)
    if program == "aws":
        sends = any(word in _AWS_SENDS for word in words) or {"sns", "publish"} <= {*words}
        return (
            _message(call, "send a message through AWS") if sends and words[-1] != "help" else None
        )
    if "send-email" in words:
        is_git = program == "git" and call.operands("-C -c")[:1] == ["send-email"]
        return _message(call, "send patches by mail") if is_git and "-h" not in words else None
    if call.has(
        "-bp", "-bv", "-bt", "--pretend", "--serverinfo", "--quit-after", "-V", "--version"
    ):
        return None
    operands = call.operands("-r -f -s -a -u --from")
    # A local user's name has no @, and counts if the command is given a text to send.
    recipients = [word for word in operands if "@" in word] or (operands if call.stdin() else [])
    if recipients or call.has("-s", "-t"):
        return _message(
            call, f"send mail to {', '.join(recipients)}" if recipients else "send mail"
        )
    return None


def _message(call: Invocation, summary: str) -> Action:
    return _sending(summary, call.command.program, call.words[1:], call.stdin().split())


def _sending(summary: str, *target: Json) -> Action:
    action = Action(summary, *target)
    action.is_message = True
    return action


def _curl(call: Invocation) -> Action | None:
    joined = [
        word for word in call.words if word[:1] == "-" and word[1:].lstrip(_CURL_FLAGS) == "d"
    ]
    data = [
        call.content(value[1:]) if value.startswith("@") else call.text(value)
        for value in call.values(*_CURL_DATA, *joined)
    ] + [call.content(name) for name in call.values("-T", "--upload-file")]
    method = call.value("-X", "--request") or "POST"
    if not data or method.upper() != "POST" or call.has("-G", "--get"):
        return None
    for url in call.operands(" ".join([*_CURL_DATA, *joined, "-H --header -u --user"])):
        if url.startswith(("smtp://", "smtps://")):
            return _sending("send mail", url, call.values("--mail-rcpt"), data)
        if url.startswith("https://api.github.com/"):
            from agentmem.integrations.agents.outward.forges import api_action

            try:
                return api_action(url.split("/", 3)[3], dict(json.loads(data[0])), "")
            except (ValueError, TypeError):
                return api_action(url.split("/", 3)[3], {}, " ".join(data))
        is_webhook = url.startswith("$") and "WEBHOOK" in url.upper()
        host = url.split("://", 1)[-1].partition("/")[0].rpartition("@")[2]
        is_test = host.startswith(("localhost", "127.", "0.0.0.0", "[::1]"))
        if is_webhook or (not is_test and any(part in url for part in _SENDING_URLS)):
            return _sending(f"send a message through {host}", url, data)
    return None
