"""Waits until any of some descriptors can be read."""

from __future__ import annotations

import select

_MOST_FOR_SELECT = 1024


class Waiting:
    """Linux's epoll names descriptors in the order in which they became ready, as a log needs."""

    def __init__(self, descriptors: list[int]) -> None:
        self._epoll = select.epoll() if hasattr(select, "epoll") else None
        self._descriptors: set[int] = set()
        for descriptor in descriptors:
            self.add(descriptor)

    def add(self, descriptor: int) -> None:
        if self._epoll:
            self._epoll.register(descriptor, select.POLLIN)
        self._descriptors.add(descriptor)

    def remove(self, descriptor: int) -> None:
        if self._epoll:
            self._epoll.unregister(descriptor)
        self._descriptors.remove(descriptor)

    def keep(self, descriptor: int, *, wanted: bool) -> None:
        if wanted != (descriptor in self._descriptors):
            (self.add if wanted else self.remove)(descriptor)

    def wait(self, seconds: float) -> list[int]:
        seconds = max(seconds, 0)
        if self._epoll:
            return [descriptor for descriptor, _ in self._epoll.poll(seconds, 4)]
        if max(self._descriptors, default=0) < _MOST_FOR_SELECT:  # macOS cannot poll a terminal
            return select.select(self._descriptors, [], [], seconds)[0]
        polling = select.poll()
        for descriptor in self._descriptors:
            polling.register(descriptor, select.POLLIN)
        return [descriptor for descriptor, _ in polling.poll(seconds * 1000)]

    def close(self) -> None:
        if self._epoll:
            self._epoll.close()
