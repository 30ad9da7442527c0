"""The methods of `Memory` that keep notes and state."""

from __future__ import annotations

from agentmem.exceptions import NotFound
from agentmem.memory.part import Part
from agentmem.values import ABSENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.values import Json, Record


class LayerMethods(Part):
    def init(self) -> Record:
        def create() -> Record:
            with self._project.store.write("init"):
                return {"dir": self._project.dir}

        return self._project.files.write(create, *self._project.files.synced)

    def note(
        self, text: str, *, key: str | None = None, pin: bool = False, unpin: bool = False
    ) -> Record:
        notes = self._project.files.notes
        text, key = notes.checked(text, key)
        pinned = pin if pin or unpin else None
        return self._project.files.write(lambda: notes.add(text, key, pinned), "notes")

    def notes(self) -> list[Record]:
        self._project.files.read("notes")
        return self._project.files.notes.all()

    def set(self, key: str, value: Json = ABSENT, *, increment: bool = False) -> Record:
        change = self._project.files.state.prepare(key, value, increment=increment)
        return self._project.files.write(change, "state")

    def get(self, key: str | None = None, default: Json = None, *, masked: bool = False) -> Json:
        """A key's value, or `default`. Without a key, all of the state."""
        self._project.files.read("state")
        if key is None:
            return self._project.files.state.newest(None, masked=masked)
        value = self._project.files.state.get(key, masked=masked)
        return default if value is ABSENT else value

    def unset(self, key: str) -> Record:
        if self.get(key, ABSENT) is ABSENT:
            raise NotFound(f"there is no key {key!r}")
        return self._project.files.write(lambda: self._project.files.state.unset(key), "state")
