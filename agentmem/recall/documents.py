"""A Markdown or text document, cut into sections that each make sense alone."""

from __future__ import annotations

import os
import re
from itertools import chain, pairwise

from agentmem.exceptions import BadInput
from agentmem.recall.rows import digest
from agentmem.values.text import decode, one_line, typed_prose

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from agentmem.store.folder import Folder
    from agentmem.values import Notify

MAX_BYTES = 16 * 2**20
MAX_LINES = 1_000_000
MAX_SECTIONS = 100_000
LONGEST_TITLE = 400  # characters of the outer headings, which every part repeats
LONGEST = 1000  # characters of a part: about what a sentence model reads
SHORTEST = 200

_HASHES = re.compile(r" {0,3}(#{1,6})\s+(\S.*)")
_UNDERLINE = re.compile(r" {0,3}(={3,}|-{3,})")
_FENCE = re.compile(r"\s*(`{3,}+(?!.*`)|~{3,})")
_BOLD = re.compile(r"\*\*([^*]+)\*\*:?")
_FRONT_MATTER = re.compile(r"\A---\n([\w-]+:.*?\n)---$", re.DOTALL | re.MULTILINE)
_BREAKS = (
    r"(?<=\n\n)",
    r"(?<=\n)(?=\s*(?:[-*•|]|\d+\.) )",
    r"(?<=[.!?]\s)|(?<=[。！？])",
    r"(?<=\n)",
)


def document_name(path: str | os.PathLike[str], folder: Folder) -> str:
    """The same from any working directory, and inside the project on any machine."""
    if _checked(path).startswith("/dev/"):
        raise BadInput("a document from a pipe needs a name: give --source")
    project = os.path.realpath(os.path.dirname(folder.path))
    return os.path.realpath(os.path.expanduser(path)).removeprefix(project + os.sep)


def read_document(path: str | os.PathLike[str], notify: Notify) -> str:
    try:
        with open(os.path.expanduser(_checked(path)), "rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise BadInput(f"{path} is larger than a document's limit of {MAX_BYTES // 2**20} MiB")
    try:
        text = decode(raw)
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not text in UTF-8 or UTF-16", "save it as UTF-8 text") from None
    if "\0" in text or text.startswith(("%PDF-", "{\\rtf")):
        raise BadInput(f"{path} is not plain text: it is PDF or RTF, or holds NUL bytes")
    if (text := text.replace("\r", "\n")).count("\n") > MAX_LINES:
        raise BadInput(f"{path} is longer than a document's limit of {MAX_LINES:,} lines")
    # Secrets are removed before it is cut, since one may span lines.
    return typed_prose(text, os.fspath(path), notify)


def sections(document: str) -> dict[str, str]:
    """Each part under its headings, by a name that edits elsewhere in the document leave alone."""
    found: dict[str, str] = {}
    for headings, body in _outline(document):
        title = " > ".join(headings)
        if len(title) > LONGEST_TITLE:  # the last heading is the nearest, and stays whole
            above = " > ".join(headings[:-1])[:LONGEST_TITLE]
            title = " > ".join(filter(None, (above, headings[-1])))
        parts = _parts(body)
        for part in parts:
            name = one_line(headings[-1], 80) if headings else ""
            if len(parts) > 1 or not name or name in found:
                name += f"~{digest(title + part)[:8]}"
            found[name] = f"{title}\n{part}".strip()
            if len(found) > MAX_SECTIONS:
                raise BadInput(f"the document has more than the limit of {MAX_SECTIONS:,} sections")
    return found


def _checked(path: str | os.PathLike[str]) -> str:
    try:
        if b"\0" not in os.fsencode(path):
            return os.fsdecode(path)
    except (TypeError, UnicodeError):
        pass
    raise BadInput(f"{path!r} is not the path of a file")


def _outline(document: str) -> Iterator[tuple[list[str], str]]:
    """Each body of text, with the headings above it. A heading over nothing is itself text."""
    lines = [line.rstrip() for line in _FRONT_MATTER.sub(r"\1", document).split("\n")]
    is_markdown = any(level for level, _ in _mark_headings(lines, plain=False))
    marked = _mark_headings(lines, plain=not is_markdown)
    above: dict[int, str] = {}
    body: list[str] = []
    for level, line in chain(marked, [(1, "")]):
        if not level:
            body.append(line)
            continue
        text = "\n".join(body).strip()
        if text or (above and level <= max(above)):
            yield list(above.values()), text
        above = {depth: title for depth, title in above.items() if depth < level} | {level: line}
        body = []


def _mark_headings(lines: list[str], plain: bool) -> Iterator[tuple[int, str]]:
    """Each line with its heading level, or 0. Plain text has capitals or colons for headings."""
    fence = ""
    underlined = False
    for before, line, after in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        opening = _FENCE.match(line)
        stands_out = 0 < len(line) <= LONGEST // 5 and line.lstrip()[0] not in "-*•|>"
        if underlined:
            underlined = False
        elif fence or opening:
            if not fence and opening:
                fence = opening[1]
            elif line.strip().startswith(fence) and not line.strip(" \t" + fence[0]):
                fence = ""
            yield 0, line
        elif (hashes := _HASHES.match(line)) and len(line) <= LONGEST:
            yield len(hashes[1]), re.sub(r"\s#+$", "", hashes[2]).strip()
        elif stands_out and not before and _UNDERLINE.fullmatch(after):
            underlined = True
            yield (1 if "=" in after else 2), line.strip()
        elif plain and (bold := _BOLD.fullmatch(line)):
            yield 1, bold[1]
        elif plain and stands_out and not before and _is_plain_heading(line.strip()):
            yield 1, line.strip(" \t:")
        else:
            yield 0, line


def _is_plain_heading(line: str) -> bool:
    return len(line) <= 50 and (line.endswith(":") or (line.isupper() and line[-1].isalpha()))


def _parts(text: str, breaks: tuple[str, ...] = _BREAKS) -> list[str]:
    """Text cut at its widest gaps that make it short enough."""
    if len(text) <= LONGEST:
        return [text]
    if not breaks:
        return list(_wrapped(text))
    parts = [""]
    cuts = chain([0], (gap.start() for gap in re.finditer(breaks[0], text)), [len(text)])
    for start, end in pairwise(cuts):
        piece = text[start:end]
        # Only a short part takes in the next, so that an edit moves no cut far from itself.
        if len(parts[-1]) < SHORTEST:
            parts[-1] += piece
        else:
            parts.append(piece)
    return [small for part in parts if part.strip() for small in _parts(part.strip(), breaks[1:])]


def _wrapped(text: str) -> Iterator[str]:
    """Text cut between words if it can be. `textwrap` takes quadratic time over a long word."""
    for part in re.finditer(rf"(?s)\S.{{,{LONGEST - 1}}}(?!\S)|\S{{{LONGEST}}}", text):
        yield " ".join(part[0].splitlines()).rstrip()
