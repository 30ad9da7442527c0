"""NOTES.md as a list of blocks, which together are the file just as a person wrote it."""

from __future__ import annotations

import re

from agentmem.exceptions import BadInput
from agentmem.layers.layer import Document, Unreadable, short_hash, stamp_in, stamp_line, tidy
from agentmem.values.checks import check_name
from agentmem.values.text import typed_prose, without_colours

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import TypeAlias

    from agentmem.values import Notify

    Shown: TypeAlias = tuple[str, str | None, bool]  # a note's text, key and pin

# The kinds of block. The first three are notes. OTHER is a comment, a rule or front matter.
ITEM, PROSE, CODE, HEADING, OTHER = "item", "prose", "code", "heading", "other"

TITLE = "# Notes"
OTHER_NOTES = "Other notes"  # heads what `note` adds after a person's own text
MAX_LINES = 200_000

_FORMAT_1_HEADING = "## Older notes, out of the prompt"
_LONGEST_HEADING = 300
_PIECE = 1000  # A longer paragraph or table becomes several notes, so that some of it can fit.
_BULLET = r"([ \t]*)((?:[-*+\u2013\u2014·]|\d{1,9}[.)])[^\S\n]+|[•◦▪‣●○■][^\S\n]*)(?=\S)"
_TAG = r"(?i)\[(?:pinned|key:(?= *[^\]\s])([^\]\n]{1,1100}))\] +(?=\S)"
_FENCE = r"([ \t]*)(`{3,}(?=[^`]*$)|~{3,})"


class Block:
    """A heading, a note or the like. Its source has a newline for each blank line above it."""

    __slots__ = ("id", "kind", "source")

    def __init__(self, kind: str, source: str, id: str = "") -> None:
        self.kind, self.source, self.id = kind, source, id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Block) and (self.id, self.source) == (other.id, other.source)

    @property
    def text(self) -> str:
        return self.source.lstrip("\n")

    @property
    def gap(self) -> str:
        return self.source[: len(self.source) - len(self.text)]

    @property
    def name(self) -> str:
        """What stays the same wherever in the file it stands."""
        return self.id or self.text.rstrip()

    @property
    def level(self) -> int:
        """How deep a heading is, where 1 is the top."""
        text = self.text.strip()
        if "\n" in text:  # it is underlined
            return 1 if text.endswith("=") else 2
        return len(text) - len(text.lstrip("#"))

    @property
    def marker(self) -> str:
        """An item's indent with its bullet or number."""
        bullet = re.match(_BULLET, self.text) if self.kind == ITEM else None
        return bullet[0] if bullet else ""

    @property
    def is_our_heading(self) -> bool:
        return self.kind == HEADING and self.text.strip("# ") in (TITLE[2:], OTHER_NOTES)


class NotesDocument(Document):
    def __init__(self) -> None:
        super().__init__()
        self.blocks: list[Block] = []
        self.shown: dict[str, Shown] = {}  # by the text of each block that is a note


def note_id(text: str, key: str | None) -> str:
    return "n" + short_hash(f"key {key}" if key else f"text {text}", 10)


def render(revision: str, blocks: list[Block]) -> str:
    lines = [block.source for block in blocks]
    for at in range(1, len(blocks)):
        before, block = blocks[at - 1], blocks[at]
        # Where a note after a paragraph has gone, what follows must not read back as part of it.
        joins = block.kind == PROSE and len(before.text) <= _PIECE
        underlines = block.text.startswith("---") and not _is_sentence(before.text)
        if before.kind == PROSE and not block.gap and (joins or underlines):
            lines[at] = "\n" + block.source
    has_front_matter = bool(blocks) and _front_matter_end(blocks[0].source.split("\n")) > 0
    lines.insert(1 if has_front_matter else 0, stamp_line(revision))
    return "\n".join(lines) + "\n"


def item(id: str, shown: Shown, replacing: Block | None = None) -> Block:
    """A note as a bullet. It keeps the place and the marker of the block that it replaces."""
    text, key, pinned = shown
    text = re.sub(r"<(\\*!--)", r"<\\\1", text)  # a comment would hide what follows it
    if re.match(_TAG, text.lstrip("\\")) or _is_rule(f"- {text}".partition("\n")[0]):
        text = "\\" + text
    lines = text.split("\n")
    if len(lines) > 1:
        # git's union merge joins two notes at a shared first or last line, or four shared in a row.
        for at in {*range(0, len(lines), 3), len(lines) - 1}:
            lines[at] += f" <!-- {id[-4:]} -->"
    tags = ("[pinned] " if pinned else "") + (f"[key: {key}] " if key else "")
    gap, marker = (replacing.gap, replacing.marker) if replacing else ("", "")
    return Block(ITEM, gap + with_marker(marker or "- ", tags + "\n".join(lines)), id)


def with_marker(marker: str, text: str) -> str:
    indent = marker[: len(marker) - len(marker.lstrip())]
    return marker + re.sub(r"\n(?=.)", f"\n{indent}  ", text)


def parse(text: str) -> NotesDocument:
    if text.count("\n") > MAX_LINES:
        raise Unreadable(MAX_LINES + 1, f"the limit is {MAX_LINES:,} lines")
    document = NotesDocument()
    lines = without_colours(text).split("\n")
    lines = [line if line.strip() else "" for line in lines if not stamp_in(line)]
    if _front_matter_end(lines):
        document.warnings.append("the front matter of NOTES.md stays, but is not a note")
    for kind, gap, source in _split(lines):
        document.blocks += _read(Block(kind, gap + source), document)
    document.blocks = _in_first_order(document.blocks)
    # A list that `note` has made ends with its newest. People begin with what matters most.
    added: list[tuple[str, Shown]] = []
    written: list[tuple[str, Shown]] = []
    in_our_list = True
    for block in document.blocks:
        is_dash = block.marker == "- "
        in_our_list = block.is_our_heading or (in_our_list and (is_dash or block.kind == OTHER))
        if block.id:
            (added if in_our_list else written).append((block.id, document.shown[block.text]))
    document.entries = written[::-1] + added
    return document


def _read(block: Block, document: NotesDocument) -> Iterator[Block]:
    """The block as it is stored, without secrets, and in pieces if it is long prose."""
    notify = document.warnings.append
    if block.kind == ITEM:
        typed, key, pinned = _read_item(block)
        shown = (tidy(_masked(typed, notify)), key, pinned)
        block.id = note_id(shown[0], key) if shown[0] else ""
        if not block.id:
            block.kind = OTHER
        elif shown[0] != tidy(typed):
            block = item(block.id, shown, block)
        document.shown[block.text] = shown
        yield block
        return
    gap, text = block.gap, _masked(block.text, notify)
    for piece in _pieces(text) if block.kind == PROSE else [text]:
        if block.kind in (PROSE, CODE) and (note := tidy(piece)):
            document.shown[piece] = (note, None, False)
            yield Block(block.kind, gap + piece, note_id(note, None))
        else:
            yield Block(HEADING if block.kind == HEADING else OTHER, gap + piece)
        gap = ""


def _masked(text: str, notify: Notify) -> str:
    masked = typed_prose(text, "NOTES.md", notify)
    return text if masked == text.strip() else masked


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while (end := text.find("\n", start + _PIECE + 1)) > 0:
        yield text[start:end]
        start = end + 1
    yield text[start:]


def _read_item(block: Block) -> Shown:
    marker, key, pinned = block.marker, None, False
    indent = marker[: len(marker) - len(marker.lstrip())]
    text = block.text[len(marker) :].replace(f"\n{indent}", "\n")
    text = re.sub(r" <!-- [0-9a-f]{4} -->", "", text)
    at, tags = 0, re.compile(_TAG)
    while tag := tags.match(text, at):
        try:
            key = check_name(tag[1], "key") if tag[1] else key
        except BadInput:  # It cannot be a key, so it is part of the text.
            break
        pinned, at = pinned or not tag[1], tag.end()
    text = text[at:]
    bare = text.lstrip("\\")
    if text != bare and (tags.match(bare) or _is_rule(f"- {bare}".partition("\n")[0])):
        text = text[1:]
    return re.sub(r"<\\(\\*!--)", r"<\1", re.sub(r"\n(?:  ?|\t)", "\n", text)), key, pinned


def _split(lines: list[str]) -> Iterator[tuple[str, str, str]]:
    """The kind of each block, the blank lines above it, and its text."""
    if at := _front_matter_end(lines):
        yield OTHER, "", "\n".join(lines[:at])
    unclosed: set[str] = set()  # Looking again for an end that is missing would be quadratic.
    gap = 0
    while at < len(lines):
        if not lines[at]:
            at, gap = at + 1, gap + 1
            continue
        kind, end = _marked_block(lines, at, unclosed) or _paragraph(lines, at, unclosed)
        yield kind, "\n" * gap, "\n".join(lines[at:end])
        at, gap = end, 0


def _marked_block(lines: list[str], at: int, unclosed: set[str]) -> tuple[str, int] | None:
    """The kind and the end of the block that begins at a line, unless that is plain prose."""
    line = lines[at]
    if _is_rule(line) or line.strip() == "-":
        return OTHER, at + 1
    if len(line) <= _LONGEST_HEADING and re.match(r" {0,3}#{1,6}(?:\s|$)", line):
        return HEADING, at + 1
    if bullet := re.match(_BULLET, line):
        end, deeper = at + 1, (bullet[1] + " ", bullet[1] + "\t")
        for below in range(at + 1, len(lines)):
            if lines[below].startswith(deeper):
                end = below + 1
            elif lines[below]:
                break
        return ITEM, end
    if (fence := re.match(_FENCE, line)) and fence[2][0] not in unclosed:
        for below in range(at + 1, len(lines)):
            if lines[below].startswith((fence[0], fence[2])):
                return CODE, below + 1
        unclosed.add(fence[2][0])
    if line.lstrip().startswith("<!--"):
        for below in range(at, len(lines)):
            if below > at and "<!--" in lines[below]:
                break
            if "-->" in lines[below]:
                is_all = not lines[below].partition("-->")[2].strip()
                return (OTHER, below + 1) if is_all else None
    return None


def _paragraph(lines: list[str], at: int, unclosed: set[str]) -> tuple[str, int]:
    end = at + 1
    underline = lines[end].strip() if end < len(lines) else ""
    if len(underline) > 2 and set(underline) in ({"="}, {"-"}) and not _is_sentence(lines[at]):
        return HEADING, end + 1
    while end < len(lines) and lines[end] and not _marked_block(lines, end, unclosed):
        end += 1
    return PROSE, end


def _is_sentence(text: str) -> bool:
    """Above a rule, such text is more likely a note than an underlined heading."""
    return len(text) > _LONGEST_HEADING or "\n" in text or text.rstrip().endswith((".", "!", "。"))


def _is_rule(line: str) -> bool:
    marks = line.strip().replace(" ", "")
    return marks == "⸻" or (len(marks) > 2 and marks[0] in "-*_" and not marks.strip(marks[0]))


def _front_matter_end(lines: list[str]) -> int:
    if len(lines) > 2 and lines[0].rstrip() == "---" and re.match(r"[a-z][\w-]*:", lines[1]):
        return next((at + 1 for at in range(2, len(lines)) if lines[at].rstrip() == "---"), 0)
    return 0


def _in_first_order(blocks: list[Block]) -> list[Block]:
    """Format 1 moved the start of a long file to its end, under a heading. This moves it back."""
    names = [block.name for block in blocks]
    if _FORMAT_1_HEADING not in names:
        return blocks
    cut, title = names.index(_FORMAT_1_HEADING), 1 if names[0] == TITLE else 0
    older = [block for block in blocks[cut:] if block.name != _FORMAT_1_HEADING]
    newer = blocks[title:cut]
    if older and newer and older[-1].kind == newer[0].kind == ITEM:
        newer[0].source = newer[0].text
    return blocks[:title] + older + newer
