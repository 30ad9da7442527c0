"""Ages and excerpts, as the hooks word them."""

from __future__ import annotations

import time

from agentmem.redaction import redact, redact_key_blocks
from agentmem.values.text import counted, one_line, without_colours

# More is masked than is kept, so that no secret goes unrecognised for being cut in two.
_MARGIN = 2000


def ago(moment: float) -> str:
    seconds = time.time() - moment
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "less than a minute ago"


def excerpt(text: str, width: int) -> str:
    """One masked line. Of a long text it has the start and the end, where the outcome stands."""
    text = redact_key_blocks(text)
    reach = width + _MARGIN
    pieces = [text] if len(text) <= 2 * reach else [text[:reach], text[-reach:]]
    lines = [one_line(redact(without_colours(piece)), 4 * reach) for piece in pieces]
    if len(pieces) == 1 and len(lines[0]) <= width:
        return lines[0]
    return f"{lines[0][: width // 2]} … {lines[-1][-width // 2 :]}"
