"""Which of a thread's checkpoints can be deleted."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from agentmem.integrations.langgraph.codec import Codec
from agentmem.integrations.langgraph.history import Entry, Threads


def outdated(newest_first: Sequence[Entry]) -> list[Entry]:
    """All but the latest of each namespace."""
    latest = {entry.address[1]: entry for entry in reversed(newest_first)}
    return [entry for entry in newest_first if entry is not latest[entry.address[1]]]


def dispensable(
    threads: Threads,
    codec: Codec,
    choose: Callable[[Sequence[Entry]], Sequence[Entry]],
    entries: Sequence[Entry],
) -> list[Entry]:
    """The chosen entries, but for those that a `DeltaChannel` of another is rebuilt from."""
    chosen = {each.address: each for each in choose(entries)}
    deltas = {
        channel
        for each in entries
        for channel in codec.metadata(threads.log(each)).get("counters_since_delta_snapshot", ())
    }

    def unsaved(entry: Entry, channels: set[str]) -> set[str]:
        if not channels:
            return channels
        checkpoint = codec.checkpoint(threads.state(entry))
        written = channels & checkpoint["channel_versions"].keys()
        return written - checkpoint["channel_values"].keys()

    needed = set()
    for entry in entries:
        if entry.address not in chosen and entry.parent in chosen:
            channels = deltas
            while (channels := unsaved(entry, channels)) and entry.parent in chosen:
                entry = chosen[entry.parent]
                needed.add(entry.address)
    return [entry for address, entry in chosen.items() if address not in needed]
