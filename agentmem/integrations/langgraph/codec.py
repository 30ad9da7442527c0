"""How a checkpoint becomes an entry of a thread: its bytes, and the name of its step."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from langgraph.checkpoint.base import WRITES_IDX_MAP, Checkpoint, CheckpointMetadata, PendingWrite
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import TASKS
from ormsgpack import packb, unpackb


class Codec:
    """A checkpoint is the entry's state. Its metadata and its tasks' writes are the log."""

    def __init__(self, serde: SerializerProtocol) -> None:
        self._dump, self._load = serde.dumps_typed, serde.loads_typed

    def state(self, checkpoint: Checkpoint) -> bytes:
        return packb(self._dump(checkpoint))

    def checkpoint(self, state: bytes) -> Checkpoint:
        checkpoint: Checkpoint = self._load(tuple(unpackb(state)))
        return checkpoint

    def metadata_record(self, metadata: CheckpointMetadata) -> bytes:
        return packb({"metadata": self._dump(metadata)})

    def metadata(self, log: Iterable[bytes]) -> CheckpointMetadata:
        *_, last = (record["metadata"] for record in map(unpackb, log) if "metadata" in record)
        metadata: CheckpointMetadata = self._load(tuple(last))
        return metadata

    def writes_record(self, writes: Sequence[tuple[str, Any]], task: str, path: str) -> bytes:
        numbered = [
            (WRITES_IDX_MAP.get(channel, index), channel, self._dump(value))
            for index, (channel, value) in enumerate(writes)
        ]
        return packb({"task": task, "path": path, "writes": numbered})

    def writes(self, log: Iterable[bytes]) -> list[PendingWrite]:
        """The writes in the order in which LangGraph applies them."""
        kept: dict[tuple[str, int], tuple[Any, ...]] = {}
        for record in map(unpackb, log):
            for index, channel, value in record.get("writes", ()):
                task = record["task"]
                # A result stands once it is saved; an error, interrupt or answer is replaced.
                if index < 0 or (task, index) not in kept:
                    kept[task, index] = (record["path"], task, index, channel, tuple(value))
        return [
            (task, channel, self._load(value))
            for _, task, _, channel, value in sorted(kept.values())
        ]


def progress(checkpoint: Checkpoint) -> dict[str, Any]:
    """What `step_name` needs to know about a parent, so that its state need not be read."""
    sends = checkpoint["channel_values"].get(TASKS) or ()
    return {
        "seen": max(_seen(checkpoint).values(), default=0),
        "sent": sorted({send.node for send in sends if hasattr(send, "node")}),
    }


def step_name(
    namespace: str, checkpoint: Checkpoint, metadata: CheckpointMetadata, parent: dict[str, Any]
) -> str:
    """The nodes that ran since the parent, or else `input`, `update` or `fork`."""
    name: str = metadata.get("source") or "checkpoint"
    if name == "loop":
        nodes = {node for node, seen in _seen(checkpoint).items() if seen > parent.get("seen", 0)}
        name = ", ".join(sorted(nodes.union(parent.get("sent", ())))) or name
    subgraphs = [part.partition(":")[0] for part in namespace.split("|") if part]
    return "/".join([*subgraphs, name])


def _seen(checkpoint: Checkpoint) -> dict[str, int]:
    """The newest version that has triggered each node. Versions count up across channels."""
    return {
        node: max((each for each in versions.values() if isinstance(each, int)), default=0)
        for node, versions in checkpoint["versions_seen"].items()
        if node == "__start__" or not node.startswith("__")
    }
