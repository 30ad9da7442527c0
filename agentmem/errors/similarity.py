"""Tells whether two errors with different fingerprints may yet have one cause.

One cause shows with more or fewer lines: a second failing test, a wrapper, a `| tail`. Two causes
often differ in a single word, such as the name of a module. So words may be added, and numbers may
change, but an error whose words are *replaced* in the other is not similar to it.
"""

from __future__ import annotations

from agentmem.errors.masks import PORT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

# The share of one error's words that the other must hold.
_ENOUGH = 0.85
_MOST_HEADS, _MOST_WORDS = 40, 400
_NAME_WEIGHT = 3

_SEPARATORS = str.maketrans(dict.fromkeys("\"'`‘’“”()[]{}<>,;|=*!?»", " "))
_NUMBERS = str.maketrans("", "", "0123456789#")
# Words that wrappers, log formats and versions of a tool add or drop.
_FILLERS = {
    "a", "an", "the", "of", "to", "in", "at", "on", "for", "is", "was", "by", "with", "from",
    "error", "err", "fatal", "failed", "fail", "caused", "exception", "uncaught", "line", "thread",
    "port",
}  # fmt: skip
# After these words a number says what went wrong.
_CODE_LABELS = {"code", "status", "errno", "error", "exit", "signal", "returned", "http", "rc"}
# Faults of the code itself, which are the same only in the same place.
_BUGS = (
    "assert", "typeerror", "attributeerror", "indexerror", "nullpointer", "nullreference", "nil",
    "unwrap", "nonetype", "zerodivision", "outofbounds", "syntaxerror", "recursion",
    "expect",
)  # fmt: skip
_LOOPBACK = {"localhost", "127.0.0.1", "0.0.0.0"}


class Terms:
    """The words of a cause: of each finding's line, the lead first; of the rest; of its places."""

    __slots__ = ("details", "heads", "places", "words")

    def __init__(self, heads: list[set[str]], details: set[str], places: set[str]) -> None:
        self.heads, self.details, self.places = heads, details, places
        self.words = details.union(*heads)

    @staticmethod
    def of(heads: list[str], details: list[str], places: list[str]) -> Terms:
        """From lines that are masked already."""
        files: set[str] = set()
        distinct = list(dict.fromkeys(heads))
        del distinct[_MOST_HEADS // 2 : -_MOST_HEADS // 2]
        head_words = [set(sorted(_words(head, files))[:_MOST_WORDS]) for head in distinct]
        rest = [word for line in dict.fromkeys(details) for word in sorted(_words(line, files))]
        ports = {word for place in places for word in place.split() if word.startswith(PORT)}
        frames = {place.replace(" ", "_")[:100] for place in places[: 2 * _MOST_HEADS]}
        return Terms(head_words, {*rest[:_MOST_WORDS], *ports}, frames or files)

    @staticmethod
    def load(text: str) -> Terms:
        details, _, rest = text.partition("\n")
        places, *heads = (set(line.split()) for line in rest.split("\n"))
        return Terms(heads, set(details.split()), places)

    def dump(self) -> str:
        return "\n".join(
            " ".join(sorted(each)) for each in (self.details, self.places, *self.heads)
        )

    def with_lines(self, lines: list[str]) -> Terms:
        """These terms, and each of the lines as a further finding, in no place."""
        return Terms([*self.heads, *(_words(line, set()) for line in lines)], set(), set())

    def keys(self, limit: int) -> list[str]:
        """The words to look it up by: those of the lead first, and names before plain words."""
        found: dict[str, None] = {}
        for words in (*self.heads[:1], *self.heads[:0:-1], self.details):
            found.update(dict.fromkeys(sorted(words, key=lambda w: (-_weight(w), -len(w), w))))
        return list(found)[:limit]

    def ports(self) -> set[str]:
        return {word for word in self.words if word.startswith(PORT)}

    def service_ports(self) -> set[str]:
        return {port for port in self.ports() if port[-1].isdigit()}

    def without_ports(self) -> Terms:
        ports = self.ports()
        return Terms([head - ports for head in self.heads], self.details - ports, self.places)


def most_similar(error: Terms, others: list[Terms]) -> int | None:
    """The index of the one among `others` that is most like `error`, if any is alike enough."""
    scores = [(likeness(error, other), -at) for at, other in enumerate(others)]
    ranked = [-at for score, at in sorted(scores, reverse=True) if score]
    if not ranked:
        return None
    best = others[ranked[0]]
    if not is_within(best, error):
        # The error is only a part of the best. If it is a part of another cause too, it is unclear.
        for rival in (others[at] for at in ranked[1:]):
            is_as_close = likeness(error, rival) > 0.8 * likeness(error, best)
            if is_as_close and not likeness(best, rival):
                return None
    return ranked[0]


def likeness(one: Terms, other: Terms) -> float:
    """0 for different causes, and up to 1 for the same words."""
    ports, other_ports = one.ports(), other.ports()
    if ports and other_ports and ports.isdisjoint(other_ports):
        return 0
    if _differ_by_a_name(one, other) or not (is_within(one, other) or is_within(other, one)):
        return 0
    return _total(one.words & other.words) / _total(one.words | other.words)


def is_within(part: Terms, whole: Terms) -> bool:
    """Whether `whole` has the lead of `part` in one of its lines, and nearly all of its words."""
    lead = part.heads[0] if part.heads else set()
    if not lead or _total(part.words & whole.words) < _ENOUGH * _total(part.words):
        return False
    heads = whole.heads
    if _is_elsewhere(part, whole):
        if _depends_on_place(lead):
            return False
        heads = heads[:1]
    return any(lead <= head | whole.details and _is_gist(lead & head, head) for head in heads)


def _is_gist(words: set[str], line: set[str]) -> bool:
    """Whether these of a line's words are enough to stand for it, as EADDRINUSE alone is."""
    has_code = any(len(word) > 4 and word.isupper() and "_" not in word for word in words)
    return has_code or 2 * _total(words) >= min(_total(line), 12)


def _differ_by_a_name(one: Terms, other: Terms) -> bool:
    """Whether they are one message with a word or two replaced, however long that message is."""
    only_one, only_other = len(one.words - other.words), len(other.words - one.words)
    is_short = len(one.heads) == len(other.heads) <= 2
    return is_short and 0 < only_one <= 3 and 0 < only_other <= 3


def _is_elsewhere(one: Terms, other: Terms) -> bool:
    """Whether they arose in different places. One place may be a frame and its statement."""
    shared = len(one.places & other.places)
    return shared < min(len(one.places), len(other.places), 2)


def _depends_on_place(lead: set[str]) -> bool:
    return len(lead) < 2 or any(bug in word.lower() for word in lead for bug in _BUGS)


def _words(line: str, files: set[str]) -> set[str]:
    """The line's words without its numbers, but for ports and codes. Positions go to `files`."""
    words = set()
    previous = ""
    if " … " in line:  # The words on both sides of a cut are broken.
        start, *rest = line.split(" … ")
        line = " ".join([start.rpartition(" ")[0], *(part.partition(" ")[2] for part in rest)])
    if "[rejected]" in line:
        line = "rejected " + line.rpartition("(")[2]  # git's reason, whatever the branch
    program, label, message = line.partition(": error: ")
    if label and program.isidentifier():
        line = message  # psql and pg_dump fail alike
    line = line.replace(": line #", ":#").replace("(#,", ":#,").replace(":[#", ":#")
    for piece in line.replace(PORT, "\0").translate(_SEPARATORS).split():
        if piece.startswith("\0"):
            words.add(PORT + piece[1:7])
            continue
        file, position, _ = piece.partition(":#")
        if position and file != "#":
            files.add(file.rpartition("/")[2][:100])
            piece = piece.rpartition("#")[2]
        for part in piece.split(":"):
            word = _word(part.strip(".-+_/#"), previous)
            previous = part.lower()
            if word and word not in _FILLERS and word not in _LOOPBACK:
                words.add(word[:64])
    return words


def _word(text: str, previous: str) -> str:
    if text.isdigit():
        is_status = len(text) == 3 and text[0] in "45"
        return text if is_status or previous in _CODE_LABELS else ""
    if not any(map(str.isalpha, text)):
        return ""
    if text.endswith(("Error", "Exception")):
        return text.rpartition(".")[2]  # Some formats leave the module out.
    if "." in text and any(char.isdigit() for char in text.partition(".")[0][-1:]):
        return text.translate(_NUMBERS).strip(".-")  # a version, or a name with one
    return text.lower() if text[1:].islower() or text.lower() in _FILLERS else text


def _weight(word: str) -> int:
    return 1 if word.isalpha() and word.islower() else _NAME_WEIGHT


def _total(words: Iterable[str]) -> int:
    return sum(map(_weight, words))
