"""Where each note stands in NOTES.md: under which headings, and after which other text."""

from __future__ import annotations

from collections import Counter

from agentmem.layers.note_file import HEADING, ITEM, OTHER, OTHER_NOTES, TITLE, Block

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterator


def with_added(blocks: list[Block], added: list[Block]) -> list[Block]:
    """The layout with notes that have no place yet.

    They go in a list of our own, since a person's heading, such as `Never`, would change them.
    """
    blocks = blocks or [Block(HEADING, TITLE)]
    if not added:
        return blocks
    end, in_list, named = 0, True, False  # where our last list ends; whether it is `Other notes`
    for at, block in enumerate(blocks):
        if block.is_our_heading:
            in_list, named = True, OTHER_NOTES in block.text
        elif block.kind != OTHER and block.marker.rstrip() not in ("-", "*", "+"):
            in_list = False
        if in_list and block.kind != OTHER:
            end = at + 1
    is_indented_after = end < len(blocks) and blocks[end].text[:1].isspace()  # It would join in.
    if (is_indented_after or not named) and any(block.kind != OTHER for block in blocks[end:]):
        blocks = [*blocks, _other_notes(blocks)]
        end = len(blocks)
    end = end or len(blocks)
    if blocks[end - 1].kind != ITEM:
        added = [Block(ITEM, "\n" + added[0].source, added[0].id), *added[1:]]
    return blocks[:end] + added + blocks[end:]


def _other_notes(blocks: list[Block]) -> Block:
    """Our heading, at a level that ends every section but the one of the file's title."""
    headings = [block for block in blocks if block.kind == HEADING]
    if len(headings) > 1 and headings[0].level == 1:
        headings = headings[1:]
    level = min((block.level for block in headings if not block.is_our_heading), default=2)
    return Block(HEADING, f"\n{'#' * min(level, 2)} {OTHER_NOTES}")


def with_headings(blocks: list[Block]) -> Iterator[tuple[Block, tuple[Block, ...]]]:
    """Each block with the headings that it stands under. A heading stands under itself too."""
    headings: tuple[Block, ...] = ()
    for block in blocks:
        if block.kind == HEADING:
            headings = (*(above for above in headings if above.level < block.level), block)
        yield block, headings


def heading_over(blocks: list[Block], id: str) -> str | None:
    """The person's heading under which a note stands, if it does."""
    for block, headings in with_headings(blocks):
        if block.id == id and headings and not headings[-1].is_our_heading:
            return headings[-1].name
    return None


def places(blocks: list[Block]) -> list[str]:
    """A name for each block that changes when it is reworded or moved under another heading."""
    return [
        f"{headings[-1].name if headings else ''}\n{block.text.rstrip()}"
        for block, headings in with_headings(blocks)
    ]


def without_empty(blocks: list[Block], may_go: Callable[[Block], bool]) -> list[Block]:
    """Leave out the headings that may go and have nothing under them."""
    kept: list[Block] = []
    for block in reversed(blocks):
        is_heading = block.kind == HEADING
        is_empty = is_heading and (
            not kept or (kept[-1].kind == HEADING and kept[-1].level <= block.level)
        )
        if not (is_empty and may_go(block)):
            kept.append(block)
    return kept[::-1]


def without_places(blocks: list[Block], gone: set[str]) -> list[Block]:
    """Leave out the blocks in these places. A heading stays while anything stands under it."""
    going = {
        id(block) for block, place in zip(blocks, places(blocks), strict=True) if place in gone
    }
    kept = [block for block in blocks if block.kind == HEADING or id(block) not in going]
    return without_empty(kept, lambda heading: id(heading) in going)


def bare_headings(blocks: list[Block]) -> list[Block]:
    """A person's headings with nothing under them, which may say something all by themselves."""
    kept = set(map(id, without_empty(blocks, lambda heading: True)))
    return [block for block in blocks if id(block) not in kept and not block.is_our_heading]


def merged(found: list[Block], held: list[Block], known: Collection[str]) -> list[Block]:
    """The file's layout, with the blocks that only the store holds, each in its own section.

    `known` names the blocks that the file's author has seen, and so has left out on purpose.
    """
    names = {block.name for block in found}
    sections = _sections(found)
    after: dict[object, list[Block]] = {}  # what to put after a block, by its section and name
    new: dict[int, list[Block]] = {}  # sections that the file lacks, by the position they go to
    ends = _section_ends(found)
    at = len(sections[()])
    for key, blocks in _sections(held).items():
        if key in sections:
            here, last = {block.name for block in sections[key]}, ""
            for block in blocks:
                if block.name in here:
                    last = block.name
                elif block.name not in names:
                    after.setdefault((key, last), []).append(block)
            at = ends[key]
            continue
        # It must not come between a heading of the file and that heading's subsections.
        while at < len(found) and (found[at].kind != HEADING or found[at].level > blocks[0].level):
            at += 1
        lacking = [block for block in blocks[1:] if block.name not in names]
        new.setdefault(at, []).extend([Block(HEADING, f"\n{blocks[0].text}"), *lacking])

    result, at = after.pop(((), ""), []), 0
    for key, blocks in sections.items():
        for block in blocks:
            result += [*new.get(at, []), block, *after.pop((key, block.name), [])]
            at += 1
    inserted = {id(block) for blocks in new.values() for block in blocks}
    bare = {heading.name for heading in bare_headings(held)} - names - set(known)
    return without_empty(
        result + new.get(at, []),
        lambda heading: id(heading) in inserted and heading.name not in bare,
    )


def _sections(blocks: list[Block]) -> dict[tuple[object, ...], list[Block]]:
    """Each heading with the blocks up to the next one. The key tells equal headings apart."""
    key: tuple[object, ...] = ()
    sections: dict[tuple[object, ...], list[Block]] = {key: []}
    seen: Counter[tuple[str, ...]] = Counter()
    for block, headings in with_headings(blocks):
        if block.kind == HEADING:
            path = tuple(heading.name for heading in headings)
            seen[path] += 1
            sections[key := (path, seen[path])] = []
        sections[key].append(block)
    return sections


def _section_ends(blocks: list[Block]) -> dict[tuple[object, ...], int]:
    ends, end = {}, 0
    for key, section in _sections(blocks).items():
        ends[key] = end = end + len(section)
    return ends
