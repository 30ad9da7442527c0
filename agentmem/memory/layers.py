"""The methods of `Memory` that keep notes and state."""

from __future__ import annotations

from agentmem.exceptions import BadInput, NotFound
from agentmem.memory.part import Part
from agentmem.values import ABSENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.results.layers import InitResult, NoteResult, SavedNote, SetResult, UnsetResult
    from agentmem.values import Json


class LayerMethods(Part):
    def init(self) -> InitResult:
        """Create the memory's folder and its three Markdown files. The first write does so too.

        Example:
            assert memory.init()["dir"] == memory.dir
        """

        def create() -> InitResult:
            with self._project.store.write("init"):
                return {"dir": self._project.dir}

        return self._project.files.write(create, *self._project.files.synced)

    def note(
        self, text: str, *, key: str | None = None, pin: bool = False, unpin: bool = False
    ) -> SavedNote:
        """Keep a rule for every prompt. It replaces any note with the same `key`.

        When the prompt is full, the oldest notes leave it, unless they have a `pin`.

        Example:
            memory.note("Use npm", key="package-manager", pin=True)
            assert memory.note("Use pnpm", key="package-manager")["pinned"]
        """
        if pin and unpin:
            raise BadInput("a note cannot be both pinned and unpinned; give only one of the two")
        notes = self._project.files.notes
        text, key = notes.checked(text, key)
        pinned = pin if pin or unpin else None
        return self._project.files.write(lambda: notes.add(text, key, pinned), "notes")

    def notes(self) -> list[NoteResult]:
        """All notes, the oldest first, including those that have left the prompt.

        Example:
            memory.note("Be brief")
            assert [note["text"] for note in memory.notes()] == ["Be brief"]
        """
        self._project.files.read("notes")
        return self._project.files.notes.all()

    def set(self, key: str, value: Json = ABSENT, *, increment: bool = False) -> SetResult:
        """Set a key of the project's state to any JSON value.

        With `increment`, add `value`, or else 1, in one step that no other writer can split.

        Example:
            memory.set("limits", {"workers": 8})
            assert memory.set("attempts", increment=True)["value"] == 1
        """
        change = self._project.files.state.prepare(key, value, increment=increment)
        return self._project.files.write(change, "state")

    def get(self, key: str | None = None, default: Json = None, *, masked: bool = False) -> Json:
        """A key's value, or `default`. Without a key, all of the state.

        With `masked`, values come without their secrets, in the form that a prompt may get.

        Example:
            assert memory.get("phase", "start") == "start"
        """
        self._project.files.read("state")
        if key is None:
            return self._project.files.state.newest(None, masked=masked)
        value = self._project.files.state.get(key, masked=masked)
        return default if value is ABSENT else value

    def unset(self, key: str) -> UnsetResult:
        """Remove a key. Raises NotFound if there is none.

        Example:
            memory.set("phase", "testing")
            memory.unset("phase")
        """
        if self.get(key, ABSENT) is ABSENT:
            raise NotFound(f"there is no key {key!r}")
        return self._project.files.write(lambda: self._project.files.state.unset(key), "state")
