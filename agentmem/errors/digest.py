"""Reads an output of any size and content into what is kept of its error."""

from __future__ import annotations

from itertools import pairwise

import xxhash

from agentmem.errors.causes import Cause
from agentmem.errors.excerpt import MAX_LINE, clip, excerpt
from agentmem.errors.lines import CODE, FRAME, TEST, WRAPPER
from agentmem.errors.logtext import read_lines
from agentmem.errors.masks import PORT, normalize
from agentmem.errors.similarity import Terms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.errors.causes import Finding
    from agentmem.errors.lines import Line

# Change it with any rule that changes fingerprints, so that old and new ones never collide.
VERSION = "b"
MAX_TITLE = 200
_MOST_CAUSE_LINES = 12
_LONGEST_FACT = 2_000
_MOST_LINES_COMPARED = 300


class Digest:
    """No part of it holds a secret."""

    __slots__ = ("_lines", "cause", "excerpt", "fingerprint", "is_named", "terms", "title")

    def __init__(self, message: str | bytes) -> None:
        output = read_lines(message)
        cause = Cause(output)
        self._lines, lead = cause.lines, cause.lead
        findings = sorted(cause.findings, key=lambda finding: finding is not lead)
        # Each finding's own words, as the title would give them, then all that goes with them.
        heads = [_fact(_sentence(finding)) for finding in findings]
        details = [_fact(_detail(line)) for each in findings for line in each.details]
        context = [_fact(line.text) for line in cause.context]
        places = [_place(line) for finding in findings for line in finding.place]
        # A set, since retries repeat lines and parallel jobs shuffle them.
        facts = "\n".join(sorted({*heads, *details, *context, *places}))

        # The id that every report of this cause gets.
        self.fingerprint = VERSION + xxhash.xxh3_64_hexdigest(facts.encode())[:13]
        # Whether the output says that something failed, or is only its last words.
        self.is_named = cause.is_named
        self.title = clip(_title(lead, cause.findings) if lead else "", MAX_TITLE) or "(no message)"
        # Enough of the output for a person to recognise it.
        self.excerpt = excerpt(output, lead.head.at if lead else 0)
        # Only the lines that another store needs to find it similar.
        self.cause = _cause_lines(output, findings) or self.title
        self.terms = Terms.of(heads, details + context, places)

    def all_terms(self) -> Terms:
        """The words of every line that an excerpt might have taken for the cause."""
        said = [line.text for line in self._lines if line.kind >= WRAPPER][-_MOST_LINES_COMPARED:]
        said += [f"{text} {following}" for text, following in pairwise(said) if text.endswith(":")]
        return self.terms.with_lines(list(map(_fact, said)))


def most_telling(messages: Sequence[str | bytes]) -> Digest:
    """The first message that says what failed, or else the last."""
    for message in messages[:-1]:
        if (digest := Digest(message)).is_named:
            return digest
    return Digest(messages[-1] if messages else "")


def _fact(text: str) -> str:
    return normalize(clip(text, _LONGEST_FACT))


def _sentence(finding: Finding) -> str:
    """A finding's line, and the next one if the first only introduces it."""
    head, details = finding.head, finding.details
    is_introduction = head.kind == TEST or head.text.endswith((":", "cannot find symbol"))
    if details and is_introduction:
        return f"{head.text.rstrip(':')}: {details[0].text.removeprefix('symbol:').strip()}"
    return head.text


def _title(finding: Finding, findings: list[Finding]) -> str:
    title = _sentence(finding)
    is_only_a_name = finding.head.kind == TEST and not finding.details
    if title.endswith(":") or is_only_a_name:
        following = findings[findings.index(finding) + 1 :][:1]
        messages = [each.head.text for each in following if each.head.kind != TEST]
        title = ": ".join([title.rstrip(":"), *messages])
    title = " ".join(title.split())
    file, colon, rest = title.partition(":")
    if file.startswith("/") and rest.lstrip("[")[:1].isdigit():
        title = file.rpartition("/")[2] + colon + rest  # leave the room to the message
    if finding.place and finding.place[0].text.startswith("__"):  # the name of a failed test
        return f"{finding.place[0].text.strip('_ ')}: {title}"
    return title


def _detail(line: Line) -> str:
    """Of listed code, what follows its number or its pointer."""
    if line.kind != CODE:
        return line.text
    return (
        line.text.rpartition("^ ")[2] if line.text[0] == "|" else line.text.lstrip("> 0123456789")
    )


def _place(line: Line) -> str:
    """A frame as its function and file, or a statement without its numbers but for ports."""
    text = line.text.replace("\\", "/")
    if line.kind != FRAME:
        words = _fact(line.text.strip("_> ")).split()
        no_digits = {} if "assert" in text else str.maketrans("", "", "0123456789#")
        return " ".join(w if w.startswith(PORT) else w.translate(no_digits) for w in words)
    if text.startswith("File "):
        path, _, rest = text.partition('", line ')
        function = rest.partition(", in ")[2]
    else:
        function, _, path = text.removeprefix("at ").rpartition("(")
    file = path.removeprefix("--> ").rpartition("/")[2].partition(":")[0]
    return _fact(f"{function.strip()}@{file.strip('?)')}".replace("@", " in "))


def _cause_lines(output: list[str], findings: list[Finding]) -> str:
    chosen: dict[str, int] = {}
    for finding in findings:
        if len(chosen) < _MOST_CAUSE_LINES:
            for line in (finding.head, *finding.place, *finding.details):
                chosen.setdefault(line.text, line.at)
    kept = sorted([*chosen.values()][:_MOST_CAUSE_LINES])
    return "\n".join(clip(output[at], MAX_LINE) for at in kept)
