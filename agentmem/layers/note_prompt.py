"""Which notes fit the prompt, and their text there, which is as their author wrote it."""

from __future__ import annotations

from agentmem.layers.note_file import HEADING, ITEM, OTHER, PROSE, with_marker
from agentmem.layers.note_layout import bare_headings, with_headings
from agentmem.values.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping

    from agentmem.layers.note_file import Block

BUDGET = 4000
_LARGE = BUDGET // 4  # Such a note is passed over when it does not fit, so that others still can.
_LARGEST_WHOLE = BUDGET // 2
_BARE_HEADINGS = 300  # characters of headings that have nothing under them


class Needs:
    """What must be in the prompt along with a note, for the note to keep its meaning.

    That is its headings, the paragraph that leads up to it, and the rest of its numbered list.
    """

    def __init__(self, blocks: list[Block], lengths: Mapping[str, int]) -> None:
        self._lengths = dict(lengths)
        self._needs: dict[str, set[str]] = {}
        self._before: dict[str, str] = {}  # in a run too long to go whole, so that it has no holes
        self.headings = {block.name for block in blocks if block.kind == HEADING}
        self._lengths |= {name: len(name) for name in self.headings}
        headings_of = {}
        for block, headings in with_headings(blocks):
            headings_of[id(block)] = [each.name for each in headings if not each.is_our_heading]
        lead: list[str] = []
        is_label = False  # whether the lead, such as `**Never**`, also leads up to paragraphs
        for group in _groups(blocks):
            first, ids = group[0], [block.id for block in group]
            if first.kind == HEADING:
                lead = []
                continue
            ends_as_label = group[-1].text.rstrip().endswith((":", "**"))
            if first.kind == PROSE and (ends_as_label or not is_label):
                lead = []
            is_whole = self.size(ids) <= _LARGEST_WHOLE
            together = {*headings_of[id(first)], *lead, *(ids if is_whole else ids[:1])}
            if not is_whole:
                self._before.update(zip(ids[1:], ids, strict=False))
            for each in ids:
                if each in self._needs:  # it stands in several places
                    self._needs[each] = self._needs[each] | {*headings_of[id(first)], *lead}
                else:
                    self._needs[each] = together
            if first.kind == PROSE and self.size(ids[-1:]) <= _LARGEST_WHOLE:
                lead = [*lead[:1], *(ids if is_whole else ids[-1:])]
                is_label = ends_as_label or (is_label and len(lead) > len(ids))

    def __contains__(self, id: str) -> bool:
        return id in self._needs

    def size(self, names: Iterable[str]) -> int:
        return sum(self._lengths.get(name, 0) for name in names)

    def of(self, id: str) -> set[str]:
        """The ids of those notes and the texts of those headings, apart from the note itself."""
        return (self._needs.get(id, set()) | {self._before.get(id, id)}) - {id}


def _groups(blocks: list[Block]) -> Iterator[list[Block]]:
    """Runs that are read as one: a numbered list, or text that goes on without a blank line."""
    group: list[Block] = []
    for block in blocks:
        if block.kind == OTHER:
            continue
        if group and not _goes_on(group[-1], block):
            yield group
            group = []
        group.append(block)
    if group:
        yield group


def _goes_on(before: Block, block: Block) -> bool:
    if block.kind == PROSE:
        return before.kind in (PROSE, ITEM) and not block.gap
    return block.marker.strip()[:1].isdigit() and before.marker.strip()[:1].isdigit()


def chosen(notes: Iterable[tuple[str, int, bool]], needs: Needs) -> list[set[str]]:
    """What each note that fits brings into the prompt: itself, and what it needs.

    `notes` gives the id, length and pin of each, with the pinned ones first and then the newest.
    """
    taken: set[str] = set()
    result = []
    room = BUDGET
    for id, length, pinned in notes:
        if id in taken:
            continue
        needed = needs.of(id) - taken if id in needs else set()
        cost = length + needs.size(needed) if needed else length
        if pinned or cost <= room:
            result.append(needed | {id})
            taken |= result[-1]
            room -= cost
        elif cost <= _LARGE or room <= 0:
            break
    return result


def written(blocks: list[Block], texts: Mapping[str, str]) -> str:
    """The notes that have a text in `texts`, in the file's order and under their headings."""
    lines: list[str] = []
    shown: set[int] = set()  # the headings that are out already
    seen: set[tuple[str, ...]] = set()  # so that a doubled file says each thing once
    last = previous = None  # the block that was written last, and the one before in the file
    bare, room = set(map(id, bare_headings(blocks))), _BARE_HEADINGS
    for block, headings in with_headings(blocks):
        place = (*(heading.name for heading in headings), block.marker.strip(), block.id)
        is_note = block.id in texts and place not in seen
        if is_note or (id(block) in bare and (room := room - len(block.name)) >= 0):
            seen.add(place)
            for heading in headings:
                # Our own heading is of use only to end a section of someone else's.
                if id(heading) not in shown and (lines or not heading.is_our_heading):
                    lines += ["", printable(heading.name)]
                    last = heading
                shown.add(id(heading))
        if is_note:
            is_next = last is previous and not block.gap
            if last and not is_next and not last.kind == block.kind == ITEM:
                lines.append("")
            text, last = texts[block.id], block
            lines.append(with_marker(block.marker, text) if block.kind == ITEM else text)
        previous = block
    return "\n".join(lines).lstrip("\n")
