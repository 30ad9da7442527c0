"""Picks out the lines of an output that tell why it failed.

A *finding* is a line that reports a failure, with the details under it and the place in the
program where it arose. The clearest kind of report that the output holds decides: a tool's own
marks, then errors and exceptions, then suspect words, and at last whatever was said at the end.
"""

from __future__ import annotations

from agentmem.errors import vocabulary
from agentmem.errors.lines import (
    BLANK,
    CHATTER,
    CODE,
    ERROR,
    EXCEPTION,
    FRAME,
    PLAIN,
    SUSPECT,
    TEST,
    WARNING,
    WRAPPER,
    Line,
)

_MOST_DETAILS = 8
_LAST_WORDS = 3  # lines that count when none of them names a failure
_NEAR = 2  # lines
_CHAINS = ("During handling of", "The above exception", "Caused by")
_QUOTES = frozenset("'\"`‘")
_NO_HEX_DIGITS = str.maketrans("", "", "0123456789abcdef")


class Finding:
    __slots__ = ("details", "head", "place")

    def __init__(self, head: Line) -> None:
        self.head = head
        self.details: list[Line] = []
        self.place: list[Line] = []  # a stack frame with its statement, or a test's name


class Cause:
    """What an output says about its failure."""

    def __init__(self, output: list[str]) -> None:
        self.lines = [Line(at, raw) for at, raw in enumerate(output)]
        _judge_by_neighbours(self.lines)
        _unmark_unless_maven(self.lines)
        self.findings = self._marked() or self._reported()
        self.is_named = bool(self.findings)
        # Lines that may or may not belong to the cause. They keep two errors apart in doubt.
        self.context: list[Line] = []
        if not self.findings:
            self._take_last_words()
        elif not self.findings[-1].head.mark:
            self._take_context()
        self.lead = self._lead()

    def _marked(self) -> list[Finding]:
        """Maven, npm and pytest mark their own report, which the program's output is not in."""
        findings: list[Finding] = []
        previous = None
        for line in self.lines:
            if line.mark and line.kind >= PLAIN:
                if previous and _continues_mark(findings[-1].head, previous, line):
                    if len(findings[-1].details) < _MOST_DETAILS:
                        findings[-1].details.append(line)
                else:
                    findings.append(self._marked_finding(line))
                previous = line
            elif not line.mark or (line.kind == WRAPPER and line.mark != "E  "):
                previous = None
        return findings

    def _marked_finding(self, head: Line) -> Finding:
        finding = Finding(head)
        if head.mark == "E  " and not _is_missing_module(head):
            is_assertion = head.text.startswith(("assert", "AssertionError", "Failed"))
            for line in reversed(self.lines[max(0, head.at - 200) : head.at]):
                if line.text.startswith("__" if is_assertion else "> "):
                    finding.place = [line]
                    break
        else:
            after = self.lines[head.at + 1 : head.at + 3]
            finding.details = [line for line in after if not line.mark and _is_under(head, line)]
        return finding

    def _reported(self) -> list[Finding]:
        heads = [line for line in self.lines if line.kind >= TEST]
        if not any(line.kind == TEST for line in heads):
            heads = self._last_chain(heads) or heads
        heads = heads or [line for line in self.lines if line.kind == SUSPECT]
        findings: list[Finding] = []
        taken = -1
        for head in heads:
            if head.at > taken:
                findings.append(finding := Finding(head))
                finding.details = self._details(head)
                finding.place = [] if _is_missing_module(head) else self._place(head)
                taken = finding.details[-1].at if finding.details else head.at
        return findings

    def _last_chain(self, heads: list[Line]) -> list[Line]:
        """The exceptions that the output ends on. What a program survived before is no cause."""
        chain: list[Line] = []
        for head in reversed(heads):
            between = self.lines[head.at + 1 : chain[-1].at + 1] if chain else []
            is_linked = not chain or any(line.text.startswith(_CHAINS) for line in between)
            if head.kind != EXCEPTION or not is_linked:
                break
            chain.append(head)
        return chain[::-1]

    def _details(self, head: Line) -> list[Line]:
        details: list[Line] = []
        is_adjacent = True
        for line in self.lines[head.at + 1 : head.at + 40]:
            is_introduced = (details or [head])[-1].text.endswith(":")
            if line.kind == BLANK:
                is_adjacent = False
            elif line.kind == FRAME and line.text[:3] != "-->":
                break
            elif line.kind in (CODE, FRAME):
                details += [line] if self._is_telling_code(head, line) else []
            elif line.kind < PLAIN:
                if line.indent <= head.indent:
                    break
            elif line.kind in (TEST, EXCEPTION) or (line.kind == ERROR and not is_introduced):
                break
            elif is_introduced or _is_under(head, line) or (is_adjacent and _goes_on(head, line)):
                details.append(line)
                is_adjacent = True
            else:
                break
        return details[:_MOST_DETAILS]

    def _is_telling_code(self, head: Line, code: Line) -> bool:
        """A pointer's remark, as in `| ^^^ expected i32`, or code that a message fails to name."""
        if code.text.startswith("|") and "^ " in code.text and code.text[-1] not in "^~-|":
            return True
        is_pointed_at = any("^" in line.text for line in self.lines[code.at + 1 : code.at + 2])
        is_listed = code.text.lstrip("> ")[:1].isdigit()
        return is_pointed_at and is_listed and len(head.words) < 5 and _QUOTES.isdisjoint(head.text)

    def _place(self, head: Line) -> list[Line]:
        """The innermost frame of the program's own code. Its callers are no part of the cause."""
        lines = self.lines
        at = head.at - 1
        while head.kind == EXCEPTION and at >= 0 and lines[at].kind in (FRAME, CODE):
            if lines[at].text.startswith("File ") and _is_own(lines[at]):  # Python lists it last
                return [lines[at], *(line for line in lines[at + 1 : at + 2] if line.kind == CODE)]
            at -= 1
        for line in lines[head.at + 1 : head.at + 60]:
            # Ruby names the innermost frame in the message, and only its callers after "from".
            if line.kind >= TEST or line.text.startswith(("File ", "from ")):
                break
            if line.kind == FRAME and _is_own(line):
                return [line]
        return []

    def _take_context(self) -> None:
        """Suspect lines beside an error, and the last word if nothing else closes the output."""
        taken = {line.at for each in self.findings for line in (each.head, *each.details)}
        for head in (each.head for each in self.findings if each.head.kind == ERROR):
            near = self.lines[max(0, head.at - _NEAR) : head.at + _NEAR + 1]
            self.context += [line for line in near if line.kind == SUSPECT and line.at not in taken]
        if self.findings[-1].head.kind in (SUSPECT, ERROR):
            last = None
            for line in self.lines[max(taken) + 1 :]:
                if line.kind in (WRAPPER, FRAME):
                    break
                if line.kind >= PLAIN and not line.indent and len(line.words) > 2:
                    last = line
            self.context += [last] if last else []

    def _take_last_words(self) -> None:
        wrappers = [line for line in self.lines if line.kind == WRAPPER and _tells_status(line)]
        end = wrappers[-1].at if wrappers else len(self.lines)
        plain = [line for line in self.lines if line.kind == PLAIN]
        said = [line for line in plain if line.at < end] or plain
        for kind in (WARNING, WRAPPER, CHATTER, FRAME, CODE):
            if not said:
                pool = wrappers if kind == WRAPPER and wrappers else self.lines
                said = [line for line in pool if line.kind == kind]
        if said:
            self.findings = [Finding(said[-1])]
            self.findings[0].place = self._place(said[-1])
            self.context = said[-_LAST_WORDS:-1] + wrappers[-_LAST_WORDS:]

    def _lead(self) -> Finding | None:
        """Compilers and test runners lead with the cause. Exceptions and scripts end with it."""
        findings = self.findings
        if all(each.head.kind in (EXCEPTION, SUSPECT) and not each.head.mark for each in findings):
            findings = findings[::-1]
        return min(findings, key=_vagueness, default=None)


def _judge_by_neighbours(lines: list[Line]) -> None:
    """Corrects the kinds of lines that only their surroundings explain."""
    opener = None  # a line whose indented sequel says nothing about the cause
    repeats: dict[str, list[Line]] = {}
    for line, following in zip(lines, [*lines[1:], None], strict=True):
        if opener and line.kind != BLANK and line.indent <= opener.indent and line.kind != CODE:
            opener = None
        if line.kind == BLANK:
            continue
        if opener and opener.kind == FRAME and line.kind != FRAME:
            line.kind = CODE
        elif opener and opener.kind != FRAME and (line.kind < TEST or opener.text == "● Console"):
            line.kind = CHATTER
        elif line.kind == WARNING or line.text.startswith(("● Console", "stack b", "stack t")):
            opener = line
            line.kind = min(line.kind, WARNING)
        elif line.kind == FRAME:
            opener = line if line.text.startswith("File ") or ".py:" in line.text else None
        elif following and line.kind >= PLAIN:
            _judge_by_next(line, following, lines[line.at - 1] if line.at else None)
        if line.kind == PLAIN and not line.indent and len(line.words) > 1:
            repeats.setdefault(line.text.translate(_NO_HEX_DIGITS), []).append(line)
    for alike in repeats.values():
        if len(alike) >= 3:
            for line in alike:
                line.kind = CHATTER


def _judge_by_next(line: Line, following: Line, previous: Line | None) -> None:
    if following.text.startswith(("^", "~^", "~~")) and not line.mark and line.text[0] != "^":
        line.kind = CODE
    elif following.text.startswith("--> "):
        line.kind = ERROR
    elif line.text.endswith(")") and following.indent and ".go:" in following.text[-200:]:
        if following.text.startswith("/") and not line.indent:
            line.kind = following.kind = FRAME
    elif previous and previous.kind == CODE and previous.indent > line.indent == 0:
        name = line.text.partition(": ")[0]
        if name.replace(".", "_").isidentifier() and name.rpartition(".")[2][:1].isupper():
            line.kind = max(line.kind, EXCEPTION if "." in name else PLAIN)


def _unmark_unless_maven(lines: list[Line]) -> None:
    marked = [line for line in lines if line.mark.startswith("[")]
    said = " ".join(line.text[:100] for line in lines).lower() if marked else ""
    if not any(map(said.__contains__, vocabulary.MAVEN)):
        for line in marked:
            line.mark = ""


def _continues_mark(head: Line, previous: Line, line: Line) -> bool:
    """Maven indents a message's further lines. The others mark one message at a time."""
    return head.mark[0] != "[" or (line.indent > head.indent and line.at == previous.at + 1)


def _is_missing_module(line: Line) -> bool:
    """Such an error has the same cause wherever the module is imported."""
    return "No module named" in line.text or "Cannot find module" in line.text


def _is_under(head: Line, line: Line) -> bool:
    return line.indent > head.indent and line.kind >= PLAIN


def _goes_on(head: Line, line: Line) -> bool:
    """Whether an unindented line continues the message, as `DETAIL: …` does."""
    label = line.text.partition(" ")[0]
    return head.kind == EXCEPTION or (label.endswith(":") and label[0].isupper())


def _is_own(frame: Line) -> bool:
    lowered = frame.text.lower()
    return not lowered.startswith("...") and not any(
        map(lowered.__contains__, vocabulary.LIBRARIES)
    )


def _tells_status(wrapper: Line) -> bool:
    """A CI runner's last line and a status of 1 are there or not, whatever the cause."""
    said = wrapper.text.lower().rstrip(".")
    return said not in ("exit status 1", "exit code 1") and not said.startswith(
        ("process completed with", "error: process completed with", "error: job failed")
    )


def _vagueness(finding: Finding) -> int:
    """0 for a finding that makes a good title, and more for worse ones."""
    head = finding.head
    if head.kind == TEST:
        return 0 if finding.details else 2
    message = head.words[1:] if head.kind == EXCEPTION else head.words
    return 1 if len(message) < 3 and head.text.endswith(" failed") else 0
