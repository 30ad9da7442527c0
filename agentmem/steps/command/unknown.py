"""Tells a failed command that may have taken effect from one that is safe to try again.

The other side may have acted if an answer timed out or a connection broke once a request could
have been sent. It has not if no connection was made, or if it answered with an ordinary error.
"""

from __future__ import annotations

import re

from agentmem.exceptions import BadInput
from agentmem.process import signals
from agentmem.redaction import redact
from agentmem.values.text import one_line, without_colours

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterator, Sequence

# What each client's manual says of the statuses that can follow a request.
_CLIENTS = {
    "curl": {
        16: "an HTTP/2 error", 18: "a partial transfer", 28: "a timeout", 52: "an empty reply",
        55: "a failure in sending", 56: "a failure in receiving", 92: "an HTTP/2 stream error",
        95: "an HTTP/3 error",
    },
    "wget": {4: "a network failure"},
    "ssh": {255: "a lost connection"},
    "psql": {2: "a lost connection"},
    "rsync": {12: "a broken data stream", 30: "a timeout"},
    "http": {2: "a timeout"},
    "https": {2: "a timeout"},
    "xh": {2: "a timeout"},
    "xargs": {125: "a command's death by a signal"},
}  # fmt: skip
_TIMEOUT = 124
_HIGHEST_SIGNAL = 64

_NOT_CONNECTED = "|".join((
    "connection refused", "econnrefused", "enotfound", "eai_again", "e(?:host|net)unreach",
    "(?:could ?n[o']t|unable to|failed to|cannot|can't) (?:connect|resolve|translate host)",
    "failed to establish", "name or service not known", "name resolution", "no such host",
    "nodename nor servname", "no route to host", "network is unreachable", "unknownhost",
    r"connect(?:ion)?_?timeout(?:error|exception)?\b(?!=)", "pooltimeout", "connect to host",
    "connect (?:timed out|timeout(?!=)|etimedout)", "dial (?:tcp|udp|unix)", "resolving timed out",
    r"curl: \(28\) (?:ssl )?connection time", "connecting to .*failed", "handshake",
    "connection to server (?:at|on) .*failed", "banner exchange", "exchange_identification",
    r"^connection (?:closed|reset) by \S+ port \d+$", r"permission denied \(", "^usage: ",
    "host key verification", "authentication fail", "bad configuration", "invalid connection op",
    "lock (?:wait )?timeout", "statement timeout",
))  # fmt: skip
_LOST = "|".join((
    r"\btimed[ -]out\b", r"timeout(?:error|exception|expired)\b", "due to timeout",
    r"(?:read|write|headers|body)_?timeout\b(?!=)", r"timeout (?:of \d+ ?ms )?exceeded",
    "(?:read|write|i/o|request|response|gateway|socket|io) time-?out(?!=)", "deadline[ _]?exceeded",
    "e(?:socket)?timedout", "econnreset", "econnaborted", "lost connection", "other side closed",
    "connection ?(?:was |unexpectedly )?(?:reset|aborted|lost|closed|broken|dropped|terminated)",
    "connection to .*was lost", "closed (?:the )?connection", "closed by (?:remote|peer|server)",
    "broken ?pipe", r"\bepipe\b", "socket hang up", "und_err_socket", "hung up", "eof detected",
    "unexpected disconnect", "(?:remote|server) ?disconnected", "incompleteread", "empty reply",
    "chunkedencodingerror", "remoteprotocolerror", r"httpx\.(?:read|write)error",
    "no data received", "server has gone away", r"server \S+ not responding",
    "terminating connection", '"https?://[^"]*": (?:unexpected )?eof',
    r"(?:curl: \(|rpc failed; curl )(?:16|18|28|52|55|56|92|95)\b", r"\b5[02]4 server error",
    r"""(?:http(?:/[\d.]+)?|status|code|error|returned)[\s:='"(]{1,3}5[02]4\b""",
    "died with <signals", r"exit (?:status|code):? (?:124|137|143)\b", "signal: (?:killed|termin)",
    r"\*\*\* \[.*\] (?:killed|terminated|segmentation fault|error (?:124|137|139|143)\b)",
))  # fmt: skip
# These can follow a line that tells more, as git's and scp's words follow those of ssh.
_VAGUE = "hung up|closed|lost connection"
# Stack frames, what tools say after the cause, and trouble from which a program went on.
_NO_CAUSE = "|".join((
    r"\s+at ", r"\s*\.\.\. \d+ more", r"[\s\]})^~|+,;-]*$", r"\s+from \S+:\d+", r"node\.js v\d",
    r"\s+\w+: (?!.*(?:err_|econn|etimedout))", "npm err", r"make\S*: leaving", "agentmem: ",
    "for more information", "giving up", r".*\b(?:warn(?:ing)?|retrying|will retry)\b",
))  # fmt: skip
# A test run that ends with its verdict has nothing unknown about it.
_TEST_REPORT = "|".join((
    r"=* ?\d+ (?:failed|passed|errors?)\b.* in [\d.]+s", r"FAILED \(\w+=\d", r"FAIL\b",
    r"\s*Tests?:? +\d+ failed", "test result: ",
))  # fmt: skip
_EXCEPTION = r"[ |]*[A-Za-z_][\w.]*(?:[Ee]rror|Exception|[Tt]imeout|Expired|ected|Read)(?::|$)"
_LAST_LINES = 4
_LOOKED_AT = 2**15


def why_unknown(words: Sequence[str], status: int, output: str) -> str | None:
    """Why a command that ended so may have taken effect, or None if it plainly failed.

    `status` is as a shell gives it, or negative for a signal. `output` is how its output ended.
    """
    if status < 0 or 128 < status <= 128 + _HIGHEST_SIGNAL:
        number = -status if status < 0 else status - 128
        return f"ended by {signals.name_of(number)} (exit status {128 + number})"
    if status == _TIMEOUT:
        return f"exit status {_TIMEOUT}, a timeout"
    if not status:
        return None
    is_lost, line = _cause(output)
    if is_lost is not None:
        return _quoted(line) if is_lost else None
    for client in _clients_in(words):
        if meaning := _CLIENTS[client].get(status):
            return f"exit status {status}, which from {client} means {meaning}"
    return None


def lost_answer(output: str) -> str | None:
    """The line on which `output` ends, if that is a timeout or a lost connection."""
    is_lost, line = _cause(output)
    return _quoted(line) if is_lost else None


def parse_statuses(codes: str | int) -> Container[int]:
    """From `any`, or a list such as `1,3,20-29`."""
    text = str(codes).strip().lower()
    statuses: set[int] = set()
    for part in ["1-255"] if text == "any" else re.split(r"[,\s]+", text):
        found = re.fullmatch(r"([0-9]{1,3})(?:-([0-9]{1,3}))?", part)
        low, high = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
        if not 0 < low <= high <= 255:
            raise BadInput(f"--unknown-on takes any, or statuses such as 1,20-29, not {codes!r}")
        statuses.update(range(low, high + 1))
    return statuses


def _cause(output: str) -> tuple[bool | None, str]:
    """Whether the output ends on a lost answer or on no connection, if on either, and that line."""
    lines = [line[:1000] for line in without_colours(output[-_LOOKED_AT:]).splitlines()]
    verdict: tuple[bool | None, str] = None, ""
    candidates, is_chain = _candidates(lines)
    for line in candidates:
        if re.search(_NOT_CONNECTED, line, re.I):
            return False, line
        if verdict[0] is None and re.search(_LOST, line, re.I):
            verdict = True, line
            # A client may wrap a timeout in connecting in a timeout of its own, so a chain of
            # exceptions is read to its root.
            if not is_chain and not re.search(_VAGUE, line, re.I):
                break
    return verdict


def _candidates(lines: list[str]) -> tuple[list[str], bool]:
    """The lines that may name the cause, the last first, and whether they are exceptions."""
    telling = [(at, line) for at, line in enumerate(lines) if not re.match(_NO_CAUSE, line, re.I)]
    del telling[:-_LAST_LINES]
    if any(re.match(_TEST_REPORT, line) for _, line in telling):
        return [], False
    for at, line in reversed(telling):
        if re.match(_EXCEPTION, line) and any("Traceback (most" in each for each in lines[:at]):
            later = [each for place, each in reversed(telling) if place > at]
            return [*later, *_chain(lines[: at + 1])], True
    return [line for _, line in reversed(telling)], False


def _chain(lines: list[str]) -> Iterator[str]:
    """The exception on which a Python traceback ends, then those that led to it."""
    is_linked = True
    for line in reversed(lines):
        if line.startswith(("The above exception was", "During handling of the above")):
            is_linked = True
        elif line.startswith("Traceback (most"):
            is_linked = False
        elif re.match(_EXCEPTION, line) and not line.startswith("    "):
            if not is_linked:
                return
            yield line


def _clients_in(words: Sequence[str]) -> list[str]:
    """Those that the command is or names, as a shell line or a wrapper such as `sudo` does."""
    named = re.findall(r"(?:^|[\s;&|(`/])([a-z]+)(?=\s|$)", "\n".join(words))
    return [name for name in named if name in _CLIENTS]


def _quoted(line: str) -> str:
    return one_line(redact(line))
