"""Tells a failed command that may have taken effect from one that is safe to try again.

The other side may have acted if an answer timed out or a connection broke once a request could
have been sent. It has not if no connection was made, or if it answered with an ordinary error.
"""

from __future__ import annotations

import os
import re

from agentmem.exceptions import BadInput
from agentmem.process import signals
from agentmem.redaction import redact
from agentmem.values.text import one_line, without_colours

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Sequence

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
    "rsync": {12: "a broken data stream", 20: "a signal", 30: "a timeout"},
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
    r"""(?:http(?:/[\d.]+)?|status|code|returned(?: error)?)[\s:='"(]{1,3}5[02]4\b""",
    r"error 5[02]4\b",
    "died with <signals", r"exit (?:status|code):? (?:124|137|143)\b", "signal: (?:killed|termin)",
    r"\*\*\* \[.*\] (?:killed|terminated|segmentation fault|error (?:124|137|139|143)\b)",
))  # fmt: skip
# Each of those holds one of these. Most output has none, and is spared the compiling.
_CLUES = (
    "time", "conn", "clos", "pipe", "socket", "hung up", "eof", "deadline", "incomplete", "chunk",
    "protocol", "httpx", "empty reply", "no data", "gone away", "respond", "curl", "504", "524",
    "signal", "exit status", "exit code", "***",
)  # fmt: skip
# These do not say when it happened, so a line about connecting explains them. git's and scp's words
# follow those of ssh, and a client wraps a timeout in connecting in exceptions of its own.
_VAGUE = "|".join((
    "hung up", "^(?:scp: )?(?:lost connection|connection closed)$",
    r"^(?:\S+\.)?timeout(?:error)?(?:: timed out)?$", "urlopen error",
))  # fmt: skip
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
_TRACEBACK = "Traceback (most recent call last):"
_LINKS = ("The above exception was the direct cause", "During handling of the above exception")
_LAST_LINES = 4
_LOOKED_AT = 2**16


def why_unknown(words: Sequence[str], status: int, output: str) -> str | None:
    """Why a command that ended so may have taken effect, or None if it plainly failed.

    `status` is as a shell gives it, or negative for a signal. `output` is how its output ended.
    The text of its script may stand among the `words`.
    """
    if status < 0 or 128 < status <= 128 + _HIGHEST_SIGNAL:
        number = -status if status < 0 else status - 128
        return f"ended by {signals.name_of(number)} (exit status {128 + number})"
    if status == _TIMEOUT:
        return f"exit status {_TIMEOUT}, a timeout"
    meaning = _meaning(words, status) or _reported_meaning(output)
    if not status or not (meaning or _has_clue(output)):
        return None
    is_lost, line = _cause(output)
    if is_lost is None:
        return meaning
    return _quoted(line) if is_lost else None


def lost_answer(output: str) -> str | None:
    """The line on which `output` ends, if that is a timeout or a lost connection."""
    is_lost, line = _cause(output) if _has_clue(output) else (None, "")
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


def _meaning(words: Sequence[str], status: int) -> str | None:
    if any(status in statuses for statuses in _CLIENTS.values()):
        for client in _clients_in(words):
            if meaning := _CLIENTS[client].get(status):
                return f"exit status {status}, which from {client} means {meaning}"
    return None


def _reported_meaning(output: str) -> str | None:
    """That of a status which make or Python's `subprocess` reports at the end of the output."""
    for line in output[-4000:].splitlines()[-_LAST_LINES:]:
        if "*** [" in line and (found := re.search(r"\] Error (28|52|55|56)$", line)):
            return _meaning(["curl"], int(found[1]))  # make names no program, but few others end so
        if "non-zero" in line and (found := re.search(r"Command (.*) returned .* (\d+)\.", line)):
            return _meaning(re.findall(r"[\w./-]+", found[1]), int(found[2]))
    return None


def _has_clue(output: str) -> bool:
    lowered = output[-_LOOKED_AT:].lower()
    return any(clue in lowered for clue in _CLUES)


def _cause(output: str) -> tuple[bool | None, str]:
    """Whether the output ends on a lost answer or on no connection, if on either, and that line."""
    lines = [line[:1000] for line in without_colours(output[-_LOOKED_AT:]).splitlines()]
    candidates = _candidates(lines)
    unconnected = [line for line in candidates if re.search(_NOT_CONNECTED, line, re.I)]
    for line in candidates:
        is_lost = line not in unconnected and re.search(_LOST, line, re.I)
        if is_lost and not (unconnected and re.search(_VAGUE, line, re.I)):
            return True, line
    return (False, unconnected[0]) if unconnected else (None, "")


def _candidates(lines: list[str]) -> list[str]:
    """The lines that may name the cause, the last first."""
    telling = [at for at, line in enumerate(lines) if not re.match(_NO_CAUSE, line, re.I)]
    del telling[:-_LAST_LINES]
    if not telling or any(re.match(_TEST_REPORT, lines[at]) for at in telling):
        return []
    end, chain = _last_chain(lines)
    if end < telling[0]:
        end, chain = -1, []
    # In a pipeline, curl's words stand above those of the program that choked on its output.
    unindented = [line for line in lines if line[:1].strip()][-3 * _LAST_LINES :]
    from_curl = [line for line in unindented if line.startswith("curl: (")][-1:]
    return [lines[at] for at in reversed(telling) if at > end] + chain[::-1] + from_curl


def _last_chain(lines: list[str]) -> tuple[int, list[str]]:
    """Where the last Python traceback names its exception, and that one after its causes."""
    end, chain = -1, list[str]()
    in_frames = is_linked = False
    for at, line in enumerate(lines):
        if line.endswith(_TRACEBACK) and not line.startswith(" "):
            chain, in_frames, is_linked = chain if is_linked else [], True, False
        elif line.startswith(_LINKS):
            is_linked = True
        elif in_frames and line[:1].strip():
            if re.search(r"\.connect\(\w+\)", "".join(lines[at - 2 : at])):
                line = f"could not connect: {line}"
            end, chain, in_frames = at, [*chain, line], False
    return end, chain


def _clients_in(words: Sequence[str]) -> list[str]:
    """The one that the command is, or else those that a wrapper's words or a script name."""
    if words and (program := os.path.basename(words[0].partition(" ")[0])) in _CLIENTS:
        return [program]
    named = re.findall(r"(?:^|[\s;&|(`/])([a-z]+)(?=\s|$)", "\n".join(words))
    # All sorts of programs end with 2.
    return [name for name in named if name in _CLIENTS and 2 not in _CLIENTS[name]]


def _quoted(line: str) -> str:
    return one_line(redact(line))
