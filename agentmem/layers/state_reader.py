"""Reads an edited STATE.md. Values are taken as typed: `no`, `1.10` and `0123` stay text."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from itertools import pairwise

import yaml
from frontmatter.default_handlers import YAMLHandler

from agentmem.exceptions import BadInput
from agentmem.layers.layer import STAMP, Document, Unreadable, paragraphs, stamp_in
from agentmem.layers.state_file import ABOVE, BEGIN, BELOW, BESIDE, END, MORE, OVER
from agentmem.values.checks import check_name
from agentmem.values.json import dump_json
from agentmem.values.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.layers.layer import Remark
    from agentmem.values import Json

MAX_FRONT_MATTER = 256 * 2**10  # characters; aliases may spell out as much again

_HASH = "\U0010fffd"  # stands for a `#` that is text, while YAML reads the line
_OURS = f"\n# {STAMP}"


def parse(text: str) -> Document:
    document = Document()
    lines = text.split("\n")
    headers = _headers(lines)
    if sum(len(line) + 1 for start, end in headers for line in lines[start:end]) > MAX_FRONT_MATTER:
        limit = f"{MAX_FRONT_MATTER:,} characters; agentmem set takes larger values"
        raise Unreadable(headers[0][0], f"the front matter is over the limit of {limit}")
    document.removes = False  # A tool that writes its own front matter may have dropped ours.
    for start, end in headers:
        header = "\n".join(lines[start:end]) + "\n"
        document.removes = document.removes or _OURS in f"\n{header}"
        _read_header(header, start + 1, document)
    if headers[1:]:
        document.warnings.append("STATE.md has several front matters, whose keys now share one")
    for start, end in reversed(headers):
        del lines[start - 1 : end + 1]
    if _OURS in "\n".join(["", *lines]):  # Read as prose, it would delete every key shown.
        raise Unreadable(1, "the front matter and its opening --- must come first")
    document.remarks += _read_body(lines)
    return document


def is_cut_short(raw: bytes) -> bool:
    """Whether this is the start of a file that we wrote, without its closing stamp."""
    text = raw.decode(errors="ignore").replace("\r", "")
    opening = f"---{_OURS}"
    if not text.startswith(opening):
        return opening.startswith(text)
    _, closed, body = text.partition("\n---")
    if not closed:
        return BEGIN not in text
    body = body.lstrip("\n")
    if not body.startswith(BEGIN):
        return bool(body) and BEGIN.startswith(body)
    *lines, last = body.removeprefix(BEGIN).split("\n")
    is_ours = all(line.startswith(">") or line in ("", END) for line in lines)
    return is_ours and last[:1] in (">", "<") and not last.endswith("-->")


def _headers(lines: list[str]) -> list[tuple[int, int]]:
    """The lines of the front matter, and of our own where another has come on top of it."""
    rules = [at for at, line in enumerate(lines) if YAMLHandler.FM_BOUNDARY.match(line)]
    if not rules or any(line.strip() for line in lines[: rules[0]]):
        return []
    if len(rules) == 1:
        raise Unreadable(rules[0] + 1, "the front matter has no closing ---")
    headers = [(rules[0] + 1, rules[1])]
    for start, end in pairwise(rules[2:]):
        if start > headers[-1][1] and _OURS in "\n".join(lines[start:end]):
            headers.append((start + 1, end))
    return headers


def _read_header(header: str, first_line: int, document: Document) -> None:
    keys: dict[int, str] = {}  # by the line on which each begins
    line = 0
    typed, header = header, "\n".join(map(_with_hashes_as_text, header.split("\n")))
    values = _Values(restore=header != typed)
    try:
        root = yaml.compose(header, yaml.BaseLoader)
        if root is not None and not isinstance(root, yaml.MappingNode):
            raise Unreadable(first_line + root.start_mark.line, "expected lines of `key: value`")
        for key_node, node in root.value if root else ():
            line = key_node.start_mark.line
            keys[line] = check_name(values.key(key_node), "key")
            document.entries.append((keys[line], dump_json(values.of(node), "a value").decode()))
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if error.context and "scanning" in error.context else None
        mark = mark or error.problem_mark
        cause = f"{error.problem}; put such a value in quotes"
        raise Unreadable(first_line + (mark.line if mark else 0), cause) from None
    except RecursionError:
        raise Unreadable(first_line + line, "a value is nested too deeply") from None
    except (yaml.YAMLError, BadInput, ValueError, OverflowError) as error:
        raise Unreadable(first_line + line, str(error).partition("\n")[0]) from None
    for place, comment in _comments(header, keys):
        document.remarks.append((place, comment := comment.replace(_HASH, "#")))
        if place.startswith(BESIDE) and f"  {comment}" not in typed:
            document.warnings.append(
                f"in STATE.md, {one_line(comment, 60)!r} after {place.removeprefix(BESIDE)!r} "
                "is a comment; put the whole value in quotes if it is part of it"
            )


def _with_hashes_as_text(line: str) -> str:
    """In `merge PR #12`, YAML sees a comment. We take `#` for one only if a space sets it apart."""
    value = line.partition(": ")[2] or line.lstrip("- ")
    if " #" not in line or line.lstrip().startswith("#") or value.lstrip()[:1] in "\"'[{|>":
        return line
    comment = re.search(r"\s\s#|\s#(?:\s|$)|\t#", line)
    end = comment.start() if comment else len(line)
    return line[:end].replace(" #", f" {_HASH}") + line[end:]


class _Values:
    """Turns YAML's nodes into JSON. A few lines of aliases can spell gigabytes, so it counts."""

    def __init__(self, *, restore: bool) -> None:
        self._restore = restore
        self._seen: set[int] = set()
        self._room = MAX_FRONT_MATTER

    def key(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise BadInput("a key that is not text; put the value in quotes")
        return self._text(node)

    def of(self, node: yaml.Node) -> Json:
        if isinstance(node, yaml.ScalarNode):
            return self._text(node) if node.style else _plain(self._text(node))
        if id(node) in self._seen:
            raise BadInput("an alias of a list or mapping; write the value out")
        self._seen.add(id(node))
        if isinstance(node, yaml.SequenceNode):
            return [self.of(item) for item in node.value]
        return {self.key(key): self.of(item) for key, item in node.value}

    def _text(self, node: yaml.ScalarNode) -> str:
        text: str = node.value
        if not node.tag.startswith("tag:yaml.org"):
            raise BadInput(f"YAML would drop {node.tag!r}; put the value in quotes")
        if id(node) in self._seen:
            self._room -= len(text)
            if self._room < 0:
                raise BadInput(f"aliases spell more than {MAX_FRONT_MATTER:,} characters")
        self._seen.add(id(node))
        return text.replace(_HASH, "#") if self._restore else text


def _plain(text: str) -> Json:
    """A number, true, false or null, if that prints again exactly as typed."""
    try:
        value = json.loads(text)
        return value if json.dumps(value, allow_nan=False) == text else text
    except ValueError:
        return text


def _comments(header: str, keys: dict[int, str]) -> list[Remark]:
    """YAML readers drop comments, so they are found between the tokens."""
    remarks = []
    starts = sorted(keys)
    at = line = 0
    for token in yaml.scan(header, yaml.BaseLoader):
        assert token.start_mark and token.end_mark
        for offset, gap in enumerate(header[at : token.start_mark.index].split("\n")):
            comment = gap.strip()
            if not comment.startswith("#") or comment.startswith(MORE) or stamp_in(comment):
                continue
            following = bisect_right(starts, line + offset)
            if at and not offset and line in keys:
                remarks.append((BESIDE + keys[line], comment))
            else:
                place = OVER + keys[starts[following]] if following < len(starts) else ""
                remarks.append((place, comment))
        if token.end_mark.index > at:
            at, line = token.end_mark.index, token.end_mark.line
    return remarks


def _read_body(lines: list[str]) -> list[Remark]:
    """A person's text, above and below our block. A doubled file has the block twice."""
    runs: list[list[str]] = [[]]  # the lines between one marker and the next
    in_block = False
    last_end = max((at for at, line in enumerate(lines) if _mark(line) == _mark(END)), default=0)
    for at, line in enumerate(lines):
        if _mark(line) in (_mark(BEGIN), _mark(END)):
            runs.append([])
            in_block = _mark(line) == _mark(BEGIN)
        # Our lines are all quoted, so any other in the block is someone's own, and moves out of it.
        elif not stamp_in(line) and not (in_block and line.startswith(">")):
            runs[-1].append(line)
            in_block = in_block and at < last_end
    below = [remark for run in runs[1:] for remark in paragraphs(BELOW, run)]
    return paragraphs(ABOVE, runs[0]) + below


def _mark(line: str) -> list[str]:
    return line.split(maxsplit=2)[:2]
