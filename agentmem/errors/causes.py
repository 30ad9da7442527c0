"""Picks out the lines of an output that tell why it failed.

A line is dropped only when it is known to say nothing about the cause: progress, tallies, stack
frames of libraries, code shown for context. Whatever is in doubt stays, and so splits two errors.
"""

from __future__ import annotations

import re
from itertools import pairwise

from agentmem.errors.logtext import GAP

_FAILURE_WORDS = {
    "error", "errors", "err", "fatal", "panic", "panicked", "exception", "traceback", "critical",
    "fail", "fails", "failed", "failing", "failure", "failures", "cannot", "can't", "couldn't",
    "unable", "not", "no", "denied", "refused", "rejected", "forbidden", "unauthorized", "invalid",
    "illegal", "missing", "undefined", "unknown", "unexpected", "unbound", "unresolved", "bad",
    "conflict", "timeout", "timed", "killed", "aborted", "fault", "exceeded", "expired", "broken",
}  # fmt: skip
_HEADLINE_WORDS = {"error", "fatal", "panic", "critical", "conflict", "rejected"}
_PROGRESS_WORDS = {
    "downloading", "downloaded", "uploading", "fetching", "fetched", "pulling", "cloning",
    "compiling", "building", "linking", "installing", "collecting", "collected", "resolving",
    "loading", "processing", "processed", "starting", "running", "waiting", "retrying", "checking",
    "extracting", "unpacking", "preparing", "updating", "receiving", "counting", "compressing",
    "enumerating", "scanning", "finished", "progress", "info", "debug", "trace", "notice", "ok",
    "pass", "passed", "✓", "✔", "platform", "rootdir", "plugins", "cachedir", "configfile",
    "duration", "elapsed", "seed", "restoring", "restored",
}  # fmt: skip
_ROUNDS = {"step", "attempt", "epoch", "batch", "chunk", "page", "shard", "iteration"}
_BARS = (
    "━━",
    "██",
    "=>]",
    "=> ]",
    "###",
    "it/s",
    "B/s",
    "ing directory",
    "Node.js v",
    "% Xferd",
    "Dload ",
)
# Lines that pass a failure on without explaining it.
_RELAYS = (
    "exit code", "exit status", "exited with", "returned status", "command failed", "] error ",
    "build fail", "could not compile", "aborting due to", "not recoverable", "complete log",
    "failed to push", "most recent call last", "errors occurred", "unhandled 'error'",
)  # fmt: skip
# What a nested `run` says in passing, which differs from one start of a script to the next.
_OUR_REMARKS = (
    ": skipped ",
    ": created ",
    ": known fix",
    "; logged as error ",
    "; retry ",
    " left a ",
)
_LIBRARIES = (
    "site-packages", "dist-packages", "/lib/python", "\\Lib\\", "<frozen ", "node_modules",
    "node:", "java.base/", "at java.", "at jdk.", "at sun.", "at org.junit.", "/rustc/",
)  # fmt: skip
_PUNCTUATION = "[](){}<>:;,.!?*#=-_|'\"`"
_NO_HEX_DIGITS = str.maketrans("", "", "0123456789abcdef")
_LEADING_TIME = r"\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d[\d.,:+Z-]*\]? ?"
_TALLY = r"(?i)\b(?:\d+ (?:pass|fail|error|warning|test|skip)\w*|(?:error|fail)\w*[=:] ?0\b)"
_LINES_BEFORE, _LINES_AFTER = 3, 40


class Report:
    """What an output says about its failure."""

    def __init__(self, lines: list[str]) -> None:
        self.statuses: set[str] = set()
        self._lines = lines
        # Both are keyed by position in `lines`.
        self._text: dict[int, str] = {}
        self._words: dict[int, list[str]] = {}
        self._frames: list[str] = []
        self._read_statuses_and_frames()
        self.failures = [at for at in self._text if self._tells_failure(at)]
        self._relevant = self._find_relevant()

    def evidence(self) -> list[str]:
        """The lines that identify the cause, with their ids and paths still in them."""
        lines = [self._text[at] for at in self._relevant]
        if any(line.startswith("E  ") for line in lines):
            # pytest's summary repeats the "E" lines, cut to the terminal's width.
            lines = [line.split(" - ")[0] if line[:7] == "FAILED " else line for line in lines]
        return lines + self._frames

    def headline(self) -> int | None:
        """The position of the one line that names the cause best."""
        if not self._relevant:
            return None
        ranks = {at: self._rank(at) for at in self._relevant}
        top = max(ranks.values())
        best = [at for at, rank in ranks.items() if rank == top]
        # Compilers lead with the cause. A chain of exceptions, or plain talk, ends with it.
        return best[0] if top in (2, 3) else best[-1]

    def sentence(self, at: int) -> str:
        """A line without its time, and with the next one if it only introduces that."""
        text = self._text[at].removeprefix("E  ")
        return f"{text} {self._text.get(at + 1, '')}" if text.endswith(":") else text

    def _read_statuses_and_frames(self) -> None:
        lines = [_without_time(line) for line in self._lines]
        stack: list[tuple[str, str]] = []  # frames with their source, innermost first
        in_python_frame = 0
        for at, line in enumerate(lines):
            text = line.strip()
            indent = len(line) - len(line.lstrip())
            if text.startswith('File "') and ", line " in text:
                stack.insert(0, (text, ""))
                in_python_frame = indent + 1
            elif in_python_frame and indent >= in_python_frame:
                stack[0] = (stack[0][0], stack[0][1] or text)
            elif indent and text.startswith("at ") and ("(" in text or ":" in text):
                stack.append((text.removesuffix(" {"), ""))
                in_python_frame = 0
            else:
                self._frames += _telling_frames(stack)
                stack, in_python_frame = [], 0
                name, _, status = text.lower().rpartition(" ")
                if name in ("exit status", "exit code") and status.lstrip("-").isdigit():
                    self.statuses.add(status)
                elif text := _own_text(text, lines[at + 1] if at + 1 < len(lines) else ""):
                    self._text[at] = text
                    self._words[at] = _split(text)
        self._frames += _telling_frames(stack)

    def _tells_failure(self, at: int) -> bool:
        text, words = self._text[at], self._words[at]
        if _FAILURE_WORDS.isdisjoint(words):
            return text.startswith("E  ") or _names_exception(text)
        if any(map(str.isdigit, words)) and _has_count(words):
            return not _FAILURE_WORDS.isdisjoint(_split(re.sub(_TALLY, "", text)))
        return True

    def _find_relevant(self) -> list[int]:
        failures = set(self.failures)
        repeats: dict[str, int] = {}
        wordings = {at: text.translate(_NO_HEX_DIGITS) for at, text in self._text.items()}
        for wording in wordings.values():
            repeats[wording] = repeats.get(wording, 0) + 1

        def is_routine(at: int) -> bool:
            text, words = self._text[at], self._words[at]
            is_detail = self._lines[at][0] in " \t+-" or len(words) < 2
            is_chatter = repeats[wordings[at]] >= 3 and not is_detail
            return is_chatter or _is_progress(text, words)

        kept = [at for at in self._text if at in failures or not is_routine(at)]
        if not failures:
            # The last line may be the cause even though it reads like progress.
            last = [at for at, text in self._text.items() if not _is_meter(text)][-1:]
            return sorted({*kept[-_LINES_AFTER:], *last}) or [*self._text][-1:]
        first = kept.index(self.failures[0])
        relevant = [] if self._stands_alone() else kept[max(0, first - _LINES_BEFORE) : first]
        since_failure = 0
        for at in kept[first:]:
            since_failure = 0 if at in failures else since_failure + 1
            if since_failure <= _LINES_AFTER:
                relevant.append(at)
        return relevant

    def _stands_alone(self) -> bool:
        """Whether the output before the failure is beside the point, as before most exceptions."""
        exceptions = [self._text[at] for at in self.failures if _names_exception(self._text[at])]
        return bool(exceptions) and not any(map(_is_relay, exceptions))

    def _rank(self, at: int) -> int:
        text, words = self._text[at], self._words[at]
        if _is_relay(text) or text.startswith(("===", "___", "hint:", "note:", "During handling")):
            return 0
        if _is_warning(words) or text.startswith("The above exception") or len(words) < 2:
            return 4 if text.isidentifier() and _names_exception(text) else 0
        if text.startswith("E  "):
            return 3
        opening = text.removeprefix("Caused by: ").partition(" ")[0]
        if text.startswith(("Exception in thread ", "Exception: ")) or _names_exception(opening):
            return 4
        if not _HEADLINE_WORDS.isdisjoint(words[:6]) and words[1:] != ["error"]:
            return 3
        return 2 if self._tells_failure(at) else 1


def _split(text: str) -> list[str]:
    spaced = text.lower().replace(":", " ").replace("[", " ")
    return [word for part in spaced.split() if (word := part.strip(_PUNCTUATION))]


def _without_time(line: str) -> str:
    if line[:2].lstrip("[").isdigit() and (time := re.match(_LEADING_TIME, line)):
        return line[time.end() :]
    return line


def _own_text(text: str, following: str) -> str:
    """The line; or nothing for a rule, a pointer, or listed code that nothing points at."""
    if text.startswith("agentmem: ") and any(mark in text for mark in _OUR_REMARKS):
        return ""
    number, bar, code = text.lstrip("> ").partition("|")
    if bar and number.strip().isdigit():
        is_marked = text.startswith(">") or following.lstrip(" |").startswith(("^", "~", "-"))
        return "| " + _without_numbers(code) if is_marked else ""
    return text if text != GAP and text.strip("^~-=_|*#.+ ") else ""


def _without_numbers(code: str) -> str:
    """Literals in code say little, unless an assertion's are all that there is to go by."""
    return code.strip() if "assert" in code else re.sub(r"\b\d+\b(?!-\w{4})", "0", code.strip())


def _telling_frames(stack: list[tuple[str, str]]) -> list[str]:
    """The program's own frames, its failing statement, and the frame that raised."""
    own = [item for item in stack if not any(mark in item[0] for mark in _LIBRARIES)]
    frames = [_frame_name(frame) for frame, _ in stack[:1] + own]
    # Marking the innermost one tells a(b()) from b(a()).
    return frames + [f"{_frame_name(frame)}: {_without_numbers(code)}" for frame, code in own[:1]]


def _frame_name(frame: str) -> str:
    frame = frame.replace("\\", "/")
    if frame.startswith("File"):
        path, _, rest = frame.partition('", line ')
        function = rest.partition(", in ")[2]
    else:
        function, _, path = frame.removeprefix("at ").rpartition("(")
    return f"{function.strip()} in {path.rpartition('/')[2].partition(':')[0]}"


def _names_exception(text: str) -> bool:
    if "Error" not in text and "Exception" not in text and "Interrupt" not in text:
        return False
    names = {word.rstrip(":") for word in text.split()} - {"Error", "Exception"}
    return any(name.endswith(("Error", "Exception", "Interrupt")) for name in names)


def _has_count(words: list[str]) -> bool:
    """Whether the line is a tally: "1 failed, 3 passed", "errors: 0"."""
    counted = ("pass", "fail", "error", "warning", "test", "skip")
    return any(
        (word.isdigit() and len(word) < 3 and after.startswith(counted))
        or (word.startswith(counted) and after == "0")
        for word, after in pairwise(words)
    )


def _is_relay(text: str) -> bool:
    lowered = text.lower()
    return any(relay in lowered for relay in _RELAYS)


def _is_warning(words: list[str]) -> bool:
    return any(word.endswith(("warning", "warn")) for word in words[:4])


def _is_meter(text: str) -> bool:
    return any(bar in text for bar in _BARS) or not text.strip(".FEsx")


def _ends_with_measure(words: list[str]) -> bool:
    ending = "".join(words[-2:])
    number = ending.rstrip("kmgibs")
    return number != ending and number[-1:].isdigit()


def _is_progress(text: str, words: list[str]) -> bool:
    named = [word for word in words[:5] if not word[0].isdigit()]
    if not named or _is_meter(text):
        return bool(named) or ("%" in text or "/" in text or len(words) > 3)
    if named[0] in _PROGRESS_WORDS or not {"info", "debug", "notice"}.isdisjoint(named[:3]):
        return True
    if named[0].endswith(("ed", "ing")) and _ends_with_measure(words):
        return True  # "copied 3 files in 2s"
    is_activity = named[0].endswith("ing") or named[0] in _ROUNDS
    if is_activity and any(map(str.isdigit, words)) and (": " not in text or "=" in text):
        return True  # "syncing shard 3", but not "page 3: too long"
    is_counter = any(word.count("/") == 1 and word.replace("/", "").isdigit() for word in words[:3])
    return is_counter or text.endswith(("%]", "%", "...", " ok", " done")) or _has_count(words)
