"""A LangGraph checkpoint saver that keeps each thread in the step tree."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from os import PathLike
from threading import Lock
from typing import TYPE_CHECKING, Any, Self

from agentmem.exceptions import BadInput

try:
    from langchain_core.runnables import RunnableConfig
    from langgraph.checkpoint.base import (
        BaseCheckpointSaver,
        ChannelVersions,
        Checkpoint,
        CheckpointMetadata,
        CheckpointTuple,
        get_checkpoint_id,
        get_checkpoint_metadata,
    )
    from langgraph.checkpoint.serde.base import SerializerProtocol
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "the saver needs LangGraph: run pip install '.[langgraph]' in a clone of agentmem",
        name=error.name,
    ) from None

from agentmem.integrations.langgraph.codec import Codec, progress, step_name
from agentmem.integrations.langgraph.history import Threads
from agentmem.integrations.langgraph.pruning import dispensable, outdated
from agentmem.integrations.langgraph.stops import Stop, stop_in
from agentmem.project import Project
from agentmem.steps.functions.graph_threads import PREFIX, session_of
from agentmem.steps.functions.surroundings import follow_into_threads

if TYPE_CHECKING:
    from agentmem.integrations.langgraph.history import Address, Entry


class AgentmemSaver(BaseCheckpointSaver[int]):
    """For sync and async graphs. Thread `T` is the session `langgraph:T` of the memory in `dir`."""

    def __init__(
        self, dir: str | PathLike[str] | None = None, *, serde: SerializerProtocol | None = None
    ) -> None:
        super().__init__(serde=serde)
        self._project = Project(dir)
        self._threads = Threads(self._project.store, self._project.files.refresh)
        # LangGraph saves in the background, so a task's writes can overtake their checkpoint.
        # Nothing could read them without it, so they wait here and share its commit.
        self._early: dict[Address, list[bytes]] = {}
        self._early_stops: dict[Address, list[Stop]] = {}
        self._early_lock = Lock()
        self.read_from_format_1: set[str] = set()  # ids of checkpoints; see graph_threads.py
        follow_into_threads()

    def close(self) -> None:
        self._project.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        address = thread, namespace, id = _address(config)
        entry = self._threads.get(address) if id else self._latest(thread, namespace)
        if entry and not entry.step.tick:
            self.read_from_format_1.add(entry.address[2])
        return entry and self._tuple(entry)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        given = (config or {}).get("configurable", {})
        id, wanted = given.get("checkpoint_id"), (filter or {}).items()
        entries = self._threads.newest_first(
            _thread(given["thread_id"]) if "thread_id" in given else None,
            given.get("checkpoint_ns"),
            before=get_checkpoint_id(before) if before else None,
            limit=None if id or wanted else limit,
        )

        def matches(entry: Entry) -> bool:
            if id and entry.address[2] != id:
                return False
            metadata = self._metadata(entry) if wanted else {}
            return all(metadata.get(key) == value for key, value in wanted)

        found = (self._tuple(entry) for entry in entries if matches(entry))
        yield from islice(found, limit and max(limit, 0))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread, namespace, parent_id = _address(config)
        address = (thread, namespace, checkpoint["id"])
        parent = self._threads.get((thread, namespace, parent_id)) if parent_id else None
        state = self._codec.state(checkpoint)
        record = self._codec.metadata_record(get_checkpoint_metadata(config, metadata))
        with self._early_lock:
            self._threads.put(
                address,
                name=step_name(namespace, checkpoint, metadata, parent.label if parent else {}),
                under=parent or self._caller(thread, metadata),
                label={"parent": parent_id or None, **progress(checkpoint)},
                state=state,
                log=[record, *self._early.get(address, ())],
            )
            self._early.pop(address, None)
            for stop in self._early_stops.pop(address, ()):
                self._show(address, stop)
        return _config(address)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        address = _address(config)
        record = self._codec.writes_record(writes, task_id, task_path)
        # What stops a subgraph stops the node that holds it too, and is shown there.
        stop = None if address[1] else stop_in(writes, task_path)
        with self._early_lock:
            if not self._threads.append(address, record):
                self._early.setdefault(address, []).append(record)
                if stop:
                    self._early_stops.setdefault(address, []).append(stop)
            elif stop:
                self._show(address, stop)

    def delete_thread(self, thread_id: str) -> None:
        self._threads.delete(_thread(thread_id))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        runs = set(map(str, run_ids))

        def of_runs(entries: Iterable[Entry]) -> Sequence[Entry]:
            return [each for each in entries if str(self._metadata(each).get("run_id")) in runs]

        for thread in {each.address[0] for each in of_runs(self._threads.newest_first())}:
            self._threads.delete(thread, partial(dispensable, self._threads, self._codec, of_runs))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._threads.copy(_thread(source_thread_id), _thread(target_thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy not in ("keep_latest", "delete"):
            raise BadInput(f"the strategy is keep_latest or delete, not {strategy!r}")
        if isinstance(thread_ids, str):  # its letters would each be taken for a thread
            raise BadInput("prune takes a list of thread ids")
        for thread_id in thread_ids:
            if strategy == "delete":
                self.delete_thread(thread_id)
            else:
                self._threads.delete(
                    _thread(thread_id), partial(dispensable, self._threads, self._codec, outdated)
                )

    # The async methods run the ones above off the event loop.

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while each := await asyncio.to_thread(next, found, None):
            yield each

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await asyncio.to_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)

    @property
    def _codec(self) -> Codec:
        return Codec(self.serde)  # `with_allowlist` gives a copy of the saver another serde

    def _show(self, address: Address, stop: Stop) -> None:
        entry = self._latest(*address[:2])
        # A handler of the error may have taken the thread on already.
        if entry and entry.address == address:
            name = stop.node or ", ".join(entry.label["sent"]) or "task"
            is_private = hasattr(self.serde, "cipher")
            session = session_of(address[0])
            fields = stop.fields(self._project.files, session, name, is_private=is_private)
            self._threads.add_stop(entry, name, fields)

    def _latest(self, thread: str, namespace: str) -> Entry | None:
        return next(self._threads.newest_first(thread, namespace, limit=1), None)

    def _metadata(self, entry: Entry) -> CheckpointMetadata:
        return self._codec.metadata(self._threads.log(entry))

    def _checkpoint(self, entry: Entry) -> Checkpoint:
        return self._codec.checkpoint(self._threads.state(entry))

    def _tuple(self, entry: Entry) -> CheckpointTuple:
        log = self._threads.log(entry)
        return CheckpointTuple(
            config=_config(entry.address),
            checkpoint=self._checkpoint(entry),
            metadata=self._codec.metadata(log),
            parent_config=_config(entry.parent) if entry.label["parent"] else None,
            pending_writes=self._codec.writes(log),
        )

    def _caller(self, thread: str, metadata: CheckpointMetadata) -> Entry | None:
        """The checkpoint from which a subgraph was entered, or until that is saved the latest."""
        if not (outer := metadata.get("parents")):
            return None
        namespace = max(outer, key=len)
        return self._threads.get((thread, namespace, outer[namespace])) or self._latest(
            thread, namespace
        )


def _thread(thread_id: object) -> str:
    return f"{PREFIX}{thread_id}"


def _address(config: RunnableConfig) -> Address:
    given = config["configurable"]
    namespace, id = given.get("checkpoint_ns") or "", given.get("checkpoint_id") or ""
    return _thread(given["thread_id"]), namespace, str(id)


def _config(address: Address) -> RunnableConfig:
    thread, namespace, id = address
    thread_id = thread.removeprefix(PREFIX)
    return {
        "configurable": {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": id}
    }
