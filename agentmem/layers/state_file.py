"""Writes STATE.md, without a YAML library: JSON is YAML, and every checkpoint comes here."""

from __future__ import annotations

import json

from agentmem.layers.layer import STAMP, by_place, stamp_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.layers.layer import Remark

BEGIN = "<!-- agentmem:progress is rewritten at each write; your own text goes above or below -->"
END = "<!-- agentmem:end -->"
MORE = "# agentmem: "

# The places of remarks: in the body, or in the front matter above or beside a key.
ABOVE, BELOW, OVER, BESIDE = "above", "below", "over ", "beside "

_WIDTH = 200
CUT = " not shown]"
_YAML_WORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}


def shown(masked: str) -> str:
    """The JSON that stands for a value in the file."""
    if "\\ud" in masked.replace("\\\\", ""):  # YAML cannot spell half a surrogate pair
        return f'"[a value that is not UTF-8,{CUT}"'
    if len(masked) <= _WIDTH:
        return masked
    start = json.loads(masked) if masked[0] == '"' else masked
    return json.dumps(f"{start[:100]}… [the rest{CUT}", ensure_ascii=False)


def user_text(remarks: list[Remark]) -> str:
    return "\n\n".join(text for place, text in remarks if place in (ABOVE, BELOW))


def render(
    revision: str, values: dict[str, str], count: int, remarks: list[Remark], progress: list[str]
) -> str:
    places = {ABOVE, BELOW, *(side + key for key in values for side in (OVER, BESIDE))}
    texts = by_place(remarks, places if remarks else ())
    lines = ["---", f"# {STAMP}{revision}"]
    for key, value in values.items():
        beside = texts.get(BESIDE + key, [])
        lines += texts.get(OVER + key, []) + beside[1:]  # two on a line would read back as one
        line = f"{_yaml(json.dumps(key, ensure_ascii=False))}: {_yaml(value)}"
        lines.append("  ".join([line, *beside[:1]]))
    lines += texts.get("", [])
    if count > len(values):
        lines.append(f"{MORE}{count - len(values):,} older keys are not shown; see agentmem get")
    block = "\n".join([BEGIN, *(f"> {line}".rstrip() for line in progress), END])
    body = [*texts.get(ABOVE, []), f"{block}\n{stamp_line(revision)}", *texts.get(BELOW, [])]
    return "\n".join([*lines, "---", "", "\n\n".join(body), ""])


def is_all_ours(text: str) -> bool:
    """Whether a file that `render` gave has no text of a person's after its front matter."""
    return f"\n---\n\n{BEGIN}" in text and text.rstrip("\n").rpartition("\n")[0].endswith(END)


def _yaml(value: str) -> str:
    """JSON as YAML. Words lose their quotes where no YAML reader could mistake them."""
    text = value[1:-1]
    if (
        value[0] == '"'
        and text[:1].isalpha()
        and text.lower() not in _YAML_WORDS
        and not text.endswith(" ")
        and text.translate(_PLAIN).isalnum()
    ):
        return text
    if value.isprintable():
        return value
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in value)


_PLAIN = dict.fromkeys(b" _-./")
