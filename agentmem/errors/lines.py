"""Says what each line of an output is, taken by itself."""

from __future__ import annotations

import re
from itertools import pairwise

from agentmem.errors import vocabulary

# The kinds of line, from those that say least about a cause to those that say most.
BLANK, CODE, FRAME, CHATTER, WARNING, WRAPPER, PLAIN, SUSPECT, TEST, ERROR, EXCEPTION = range(11)

# What some tools put before every line of their report.
_MARKS = ("[ERROR]", "[error]", "npm error", "npm ERR!", "E  ")
_PUNCTUATION = "[](){}<>:;,.!?*#=-_|'\"`"
_RULES = "^~-=_|*#.+ ─━⎯│╷╵╭╮╰╯{}[](),;"
_LEADING_TIME = r"\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d[\d.,:+Z-]*\]? ?"
# GitHub's command line, Docker's builder, and Docker Compose.
_RUNNER_PREFIX = r"[^\t]+\t[^\t]+\t(?=\d{4}-)|#\d+ \d+\.\d+ |[a-z][\w.-]*[-_]\d+ +\| "
_TALLY = r"\b(?:\d+ (?:pass|fail|error|warning|test|skip|problem)\w*|(?:error|fail)\w*[=:] ?\d+\b)"


class Line:
    """A line without its time and its tool's mark. `at` is its place in the output."""

    __slots__ = ("at", "indent", "kind", "mark", "text", "words")

    def __init__(self, at: int, raw: str) -> None:
        raw = _without_prefix(raw)
        self.at = at
        self.mark = next((mark for mark in _MARKS if (raw + "  ").startswith(mark)), "")
        raw = raw[len(self.mark) :]
        self.text = raw.strip()
        self.indent = len(raw) - len(raw.lstrip())
        self.words = _split(self.text[:1000])
        self.kind = _kind(self)


def _without_prefix(line: str) -> str:
    may_have_prefix = line.count("\t") > 1 or line[:1] == "#" or " | " in line[:40]
    if may_have_prefix and (prefix := re.match(_RUNNER_PREFIX, line)):
        line = line[prefix.end() :]
    if line[:2].lstrip("[").isdigit() and (time := re.match(_LEADING_TIME, line)):
        line = line[time.end() :]
    if line.startswith("│"):  # a box around a message
        line = line[2:].removesuffix("│")
    return line.removeprefix("##[error]")


def _split(text: str) -> list[str]:
    spaced = text.lower().replace(":", " ").replace("[", " ")
    return [word for part in spaced.split() if (word := part.strip(_PUNCTUATION))]


def _kind(line: Line) -> int:
    text, words = line.text, line.words
    lowered = text.lower()
    if not text or (text.startswith("[… ") and text.endswith(" …]")):
        return BLANK
    if not text.strip(_RULES) or _is_listing(text):
        return CODE
    if text.startswith(("^-", "^ ", "^^", "^~")) and len(words) > 2:
        return SUSPECT  # a remark on the code above it
    if _is_frame(text, line.indent):
        return FRAME
    if _is_aside(" ".join(lowered[:60].split()), text) or _is_passed_test(lowered, words):
        return CHATTER
    level = _level(text, words)
    if level in (WARNING, CHATTER):
        return level
    is_exception = names_exception(text)
    if _is_wrapper(lowered, words, is_exception) or _is_npm_field(line):
        return WRAPPER
    if is_exception:
        return EXCEPTION
    if _is_failed_test(text, lowered):
        return TEST
    if level == ERROR or line.mark or any(map(lowered.__contains__, vocabulary.FAILURE_PHRASES)):
        return ERROR
    first = text.partition(" ")[0]
    if not line.indent and _is_position(first):
        return ERROR  # Compilers and linters name a position only to find fault with it.
    if not vocabulary.FAILURE_WORDS.isdisjoint(words):
        return SUSPECT
    if _is_progress(lowered, words):
        return CHATTER
    # Unix tools put their name before a complaint, in any language.
    is_complaint = first.endswith(":") and first[:-1].isalnum() and first.islower()
    return SUSPECT if is_complaint and not line.indent and len(words) > 3 else PLAIN


def _is_position(word: str) -> bool:
    """As in `src/a.py:12:5:`."""
    *file, row, column, end = f":::{word}".split(":")
    return not end and row.isdigit() and column.isdigit() and "." in file[-1]


def _is_listing(text: str) -> bool:
    """Whether the line shows source code behind a line number and a bar."""
    number, bar, _ = text.lstrip("> ").replace("│", "|").partition("|")
    return bool(bar) and (not number or number.strip().isdigit())


def _is_frame(text: str, indent: int) -> bool:
    first, _, rest = text.partition(" ")
    if first == "File":
        return rest.startswith('"') and ", line " in rest
    if first in ("at", "from", "❯", "-->"):
        return indent > 0 and ("(" in rest or ":" in rest or first == "-->")
    if first == "...":
        return rest[:1].isdigit()
    if first[:1] == "#" and first[1:].isdigit():
        return "(" in rest or rest == "{main}"
    return ".py:" in first and first.endswith(":") and rest.startswith("in ")


def _is_aside(start: str, text: str) -> bool:
    if start.startswith("agentmem: "):
        return any(remark in text for remark in vocabulary.OWN_REMARKS)
    return start.startswith(vocabulary.ASIDES) or ": note: " in text or ": In function" in text


def _is_passed_test(lowered: str, words: list[str]) -> bool:
    if lowered.startswith(vocabulary.PASSED_TEST_STARTS) or lowered.endswith("... ok"):
        return True
    return lowered.endswith("%]") or ("::" in lowered and words[-1:] in (["passed"], ["skipped"]))


def _is_failed_test(text: str, lowered: str) -> bool:
    if lowered.startswith(vocabulary.FAILED_TEST_STARTS) or text.startswith(
        ("FAILED ", "ERROR: test")
    ):
        return True
    number, bracket, name = text.partition(") ")
    is_numbered = bool(bracket and name) and number.isdigit()
    return is_numbered or text.endswith((" FAILED", " ... FAIL", " ... ERROR"))


def _level(text: str, words: list[str]) -> int | None:
    """The kind that the line gives itself, as with `warning:` or `[INFO]`."""
    for position, word in enumerate(words[:8]):
        if word in vocabulary.ERROR_LEVELS:
            if position < 3 or _is_label(word, text):
                return ERROR
        elif word in vocabulary.WARNING_LEVELS or word.endswith("warning"):
            if position < 3 or _is_label(word, text):
                return WARNING
        elif word in vocabulary.QUIET_LEVELS and (position == 0 or word.upper() in text):
            return CHATTER
    return None


def _is_label(word: str, text: str) -> bool:
    lowered = text.lower()
    return f"{word}:" in lowered or word.upper() in text or f"- {word} " in lowered


def names_exception(text: str) -> bool:
    """Whether the line begins as a report of an exception does."""
    if "Error" not in text and "Exception" not in text and "Interrupt" not in text:
        return False
    if text.startswith(("Exception in thread ", "Exception: ")):
        return True
    name, _, rest = text.removeprefix("Caused by: ").partition(" ")
    is_named = name.rstrip(":").endswith(("Error", "Exception", "Interrupt"))
    is_followed = name.endswith(":") or not rest or rest.startswith("[")
    return is_named and is_followed and name.rstrip(":") not in ("Error", "Exception")


def _is_wrapper(lowered: str, words: list[str], is_exception: bool) -> bool:
    if any(map(lowered.__contains__, vocabulary.WRAPPERS)):
        return not any(map(lowered.__contains__, vocabulary.FAILURE_PHRASES))
    if is_exception:
        return False
    names_only_a_file = (
        lowered.startswith("fail ") and "." in lowered and len(words) < 5 and ">" not in lowered
    )
    if names_only_a_file or lowered.startswith(("fail\t", "snapshots:", "● test suite failed")):
        return True
    if lowered.startswith("failed to execute goal") and lowered.endswith(":"):
        return True
    if _has_count(words):
        rest = _split(re.sub(_TALLY, "", lowered[:1000]))
        return vocabulary.FAILURE_WORDS.isdisjoint(set(rest) - vocabulary.VAGUE_WORDS)
    # A number may be the status that tells one failure from another.
    return vocabulary.VAGUE_WORDS.issuperset(words) and bool(words)


def _is_npm_field(line: Line) -> bool:
    """Whether npm only says which script failed, and how it ended."""
    is_field = line.text.startswith(vocabulary.NPM_FIELDS) or (
        "@" in line.text and ": `" in line.text
    )
    return line.mark.startswith("npm") and is_field


def _has_count(words: list[str]) -> bool:
    """Whether the line is a tally: "1 failed, 3 passed", "errors: 0"."""
    return any(
        (
            word.isdigit()
            and after.startswith(vocabulary.COUNTED)
            and after.isalpha()
            and (len(word) < 3 or after.endswith(("s", "passed", "passing")))
            and (
                at == 0
                or words[at - 1] in vocabulary.BEFORE_COUNTS
                or words[at - 1].startswith("pass")
            )
        )
        or (word in ("errors", "failures", "fail") and after.isdigit())
        for at, (word, after) in enumerate(pairwise(words))
    )


def _is_progress(lowered: str, words: list[str]) -> bool:
    if any(map(lowered.__contains__, vocabulary.METERS)) or not lowered.strip(".fesx"):
        return True
    named = [word for word in words[:5] if not word[0].isdigit()]
    if not named:
        return "%" in lowered or "/" in lowered or len(words) > 3
    if named[0] in vocabulary.PROGRESS_WORDS:
        return True
    if named[0].endswith(("ed", "ing")) and _ends_with_measure(words):
        return True  # "copied 3 files in 2s"
    is_activity = named[0].endswith("ing") or named[0] in vocabulary.ROUNDS
    if is_activity and any(map(str.isdigit, words)) and (": " not in lowered or "=" in lowered):
        return True  # "syncing shard 3", but not "page 3: too long"
    is_counter = any(word.count("/") == 1 and word.replace("/", "").isdigit() for word in words[:3])
    return is_counter or lowered.endswith(("%", "...", " ok", " done"))


def _ends_with_measure(words: list[str]) -> bool:
    ending = "".join(words[-2:])
    number = ending.rstrip("kmgibs")
    return number != ending and number[-1:].isdigit()
