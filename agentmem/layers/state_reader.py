"""Reads an edited STATE.md. Values are taken as typed: `no`, `1.10` and `0123` stay text."""

from __future__ import annotations

import json
from bisect import bisect_right

import yaml
from frontmatter.default_handlers import YAMLHandler

from agentmem.exceptions import BadInput
from agentmem.layers.layer import STAMP, Document, Unreadable, paragraphs, stamp_in
from agentmem.layers.state_file import ABOVE, BEGIN, BELOW, BESIDE, END, MORE, OVER
from agentmem.values.checks import check_name
from agentmem.values.json import dump_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.layers.layer import Remark
    from agentmem.values import Json


def parse(text: str) -> Document:
    document = Document()
    handler = YAMLHandler()
    body = text.lstrip()
    if handler.detect(body):
        opening = text.count("\n", 0, len(text) - len(body)) + 1
        try:
            header, rest = handler.split(body)
        except ValueError:
            raise Unreadable(opening, "the front matter has no closing ---") from None
        _read_header(header, opening + body.count("\n", 0, body.index(header, 3)), document)
        body = rest
    elif f"\n# {STAMP}" in f"\n{body}":  # read as prose, it would delete every key shown
        raise Unreadable(1, "the front matter and its opening --- must come first")
    document.remarks += _read_body(body.split("\n"))
    return document


def _read_header(header: str, first_line: int, document: Document) -> None:
    keys: dict[int, str] = {}  # by the line on which each begins
    line = 0
    try:
        root = yaml.compose(header, yaml.BaseLoader)
        if root is not None and not isinstance(root, yaml.MappingNode):
            raise Unreadable(first_line + root.start_mark.line, "expected lines of `key: value`")
        seen: set[int] = set()
        for key_node, node in root.value if root else ():
            line = key_node.start_mark.line
            keys[line] = check_name(key_node.value, "key")
            document.entries.append((keys[line], dump_json(_value(node, seen), "a value").decode()))
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if error.context and "scanning" in error.context else None
        mark = mark or error.problem_mark
        raise Unreadable(first_line + (mark.line if mark else 0), f"{error.problem}") from None
    except (yaml.YAMLError, BadInput, RecursionError) as error:
        raise Unreadable(first_line + line, str(error).partition("\n")[0]) from None
    document.remarks += _comments(header, keys)


def _value(node: yaml.Node, seen: set[int]) -> Json:
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.style else _plain(node.value)
    if id(node) in seen:  # a few lines of these can spell gigabytes
        raise BadInput("an alias of a list or mapping; write the value out")
    seen.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, seen) for item in node.value]
    if not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
        raise BadInput("a key that is not text; put the value in quotes")
    return {key.value: _value(item, seen) for key, item in node.value}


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
    lines = [line for line in lines if not stamp_in(line)]
    marks, begin = list(map(_mark, lines)), _mark(BEGIN)
    start = marks.index(begin) if begin in marks else len(lines)
    end = start + 1
    if _mark(END) in marks[end:]:
        end = marks.index(_mark(END), end)
    else:
        while end < len(lines) and lines[end].startswith(">"):
            end += 1
    # Our lines are all quoted, so any other in the block is someone's own, and moves out of it.
    strays = [line for line in lines[start + 1 : end] if not line.startswith(">")]
    below = [line for line in lines[end:] if _mark(line) != _mark(END)]
    return paragraphs(ABOVE, lines[:start]) + paragraphs(BELOW, strays) + paragraphs(BELOW, below)


def _mark(line: str) -> list[str]:
    return line.split(maxsplit=2)[:2]
