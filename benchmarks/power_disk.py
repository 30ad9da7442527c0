"""A model of a disk, fed by strace, that gives the states which a power cut could leave.

It promises no more than POSIX does. A file's content is safe once that file was synced, and a
name once its folder was. Any other change may or may not have reached the disk, in any order.
"""

import os
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

CALLS = [
    "open",
    "openat",
    "creat",
    "write",
    "pwrite64",
    "sendfile",
    "lseek",
    "ftruncate",
    "fsync",
    "fdatasync",
    "rename",
    "renameat",
    "renameat2",
    "link",
    "linkat",
    "unlink",
    "unlinkat",
    "mkdir",
    "mkdirat",
    "rmdir",
]
STRACE = ["strace", "-f", "--seccomp-bpf", "-qq", "-z", "-y", "-xx", "-s", "99999999"]
STRACE += ["-e", "signal=none", "-e", "trace=" + ",".join(f"?{call}" for call in CALLS)]
SECTOR = 512
_LINE = re.compile(r"\d+ +(\w+)\((.*)\) += (\d+)(?:<(.*)>)?")
_QUOTED = re.compile(r'([<"])([\\x0-9a-f]*)[>"](\(deleted\))?')


class Call(NamedTuple):
    name: str
    arguments: list[str]  # as strace wrote them, without strings and paths
    paths: list[str]
    data: bytes
    result: int


def calls_in(trace: Path, root: Path) -> Iterator[Call]:
    """The successful calls that concern something under `root`."""
    inside = "".join(f"\\x{byte:02x}" for byte in bytes(root))
    with trace.open() as lines:
        for line in lines:
            if inside not in line or not (found := _LINE.match(line)):
                continue
            name, arguments, result, opened = found.groups()
            paths, data = [], b""
            for bracket, text, deleted in _QUOTED.findall(arguments):
                if bracket == '"' and "write" in name:
                    data = _unhex(text)[: int(result)]
                elif bracket == '"' and name.endswith(("at", "at2")):  # relative to the one before
                    paths[-1] = os.path.join(paths[-1], os.fsdecode(_unhex(text)))
                else:
                    paths.append("" if deleted else os.fsdecode(_unhex(text)))
            paths = [os.fsdecode(_unhex(opened))] if opened else paths
            if any(path == str(root) or path.startswith(f"{root}/") for path in paths):
                yield Call(name, _QUOTED.sub("", arguments).split(", "), paths, data, int(result))


def _unhex(text: str) -> bytes:
    return bytes.fromhex(text.replace("\\x", ""))


class File:
    def __init__(self) -> None:
        self.now = bytearray()
        self.synced = b""
        self.unsynced: list[tuple[int, bytes | None]] = []  # None cuts the file to that length
        self.positions: dict[str, int] = {}  # of each descriptor that does not append

    def change(self, at: int, data: bytes | None) -> None:
        _apply(self.now, at, data)
        self.unsynced.append((at, data))

    def sync(self) -> None:
        self.synced, self.unsynced = bytes(self.now), []

    def after_cut(self, chance: random.Random) -> bytes:
        content = bytearray(self.synced)
        fate = chance.choice(["old", "new", "short", "holes"])
        if fate == "new":
            return bytes(self.now)
        sectors = [part for change in self.unsynced for part in _sectors(*change)]
        if fate == "short":
            sectors = sectors[: chance.randint(0, len(sectors))]
        for at, data in sectors if fate != "old" else ():
            if fate == "short" or chance.random() < 0.7:
                _apply(content, at, data)
            elif data and at + len(data) > len(content):  # The length was saved, but not the data.
                _apply(content, at + len(data), None)
        if fate == "short" and len(content) > len(self.synced):  # It may end at any byte.
            del content[chance.randint(len(self.synced), len(content)) :]
        return bytes(content)


def _apply(content: bytearray, at: int, data: bytes | None) -> None:
    content.extend(bytes(max(at - len(content), 0)))
    if data is None:
        del content[at:]
    else:
        content[at : at + len(data)] = data


def _sectors(at: int, data: bytes | None) -> Iterator[tuple[int, bytes | None]]:
    if data is None:
        yield at, None
        return
    for start in range(-(at % SECTOR), len(data), SECTOR):
        yield at + max(start, 0), data[max(start, 0) : start + SECTOR]


class Folder:
    def __init__(self) -> None:
        self.now: dict[str, File | Folder | None] = {}
        self.synced: dict[str, File | Folder | None] = {}
        self.unsynced: list[dict[str, File | Folder | None]] = []  # each lands whole or not at all

    def change(self, names: dict) -> None:
        self.now |= names
        self.unsynced.append(names)

    def sync(self) -> None:
        self.synced, self.unsynced = dict(self.now), []

    def after_cut(self, chance: random.Random) -> dict:
        names, share = dict(self.synced), chance.choice([0, 0.5, 1, 1])
        for change in self.unsynced:
            if chance.random() < share:
                names |= change
        return names


class Disk:
    """It begins as the empty folder `root`."""

    def __init__(self, root: Path) -> None:
        self.root, self._top = root, Folder()

    def play(self, call: Call) -> None:
        name, arguments, paths, data, result = call
        node = self._find(paths[0])
        if name.startswith(("open", "creat")):
            self._open(paths[0], "O_CREAT|O_TRUNC" if name == "creat" else str(arguments), result)
        elif name.startswith("mkdir"):
            self._name(paths[0], Folder())
        elif name.startswith(("unlink", "rmdir")):
            self._name(paths[0], None)
        elif name.startswith("link"):
            self._name(paths[1], node)
        elif name.startswith("rename"):
            self._rename(*paths)
        elif not node:
            pass  # a file without a name, such as a temporary one
        elif name in ("fsync", "fdatasync"):
            node.sync()
        elif name == "ftruncate":
            node.change(int(arguments[1]), None)
        elif name == "pwrite64":
            node.change(int(arguments[3]), data)
        elif name == "lseek":
            if isinstance(node, File) and arguments[0] in node.positions:
                node.positions[arguments[0]] = result
        else:
            at = node.positions.get(arguments[0], len(node.now))
            if name == "sendfile":
                data = bytes(self._find(paths[1]).now[at : at + result])
            node.change(at, data)
            if arguments[0] in node.positions:
                node.positions[arguments[0]] += result

    def files(self, below: str, chance: random.Random | None = None) -> dict[str, bytes | None]:
        """Each path's content, or None for a folder: after a power cut, or without `chance` now."""
        found: dict[str, bytes | None] = {}

        def visit(path: str, node: File | Folder) -> None:
            state = node.after_cut(chance) if chance else node.now
            found[path] = bytes(state) if isinstance(node, File) else None
            for name, child in state.items() if isinstance(node, Folder) else ():
                if child:
                    visit(f"{path}/{name}", child)

        visit(below, self._top.now[below])
        return found

    def _open(self, path: str, flags: str, descriptor: int) -> None:
        if "O_CREAT" in flags and not self._find(path):
            self._name(path, File())
        if isinstance(file := self._find(path), File) and "O_RDONLY" not in flags:
            if "O_TRUNC" in flags and file.now:
                file.change(0, None)
            file.positions.pop(str(descriptor), None)
            if "O_APPEND" not in flags:
                file.positions[str(descriptor)] = 0

    def _rename(self, old: str, new: str) -> None:
        node = self._find(old)
        if os.path.dirname(old) == os.path.dirname(new):
            names = {os.path.basename(old): None, os.path.basename(new): node}
            self._find(os.path.dirname(new)).change(names)
        else:
            self._name(old, None)
            self._name(new, node)

    def _name(self, path: str, node: File | Folder | None) -> None:
        if folder := self._find(os.path.dirname(path)):
            folder.change({os.path.basename(path): node})

    def _find(self, path: str) -> File | Folder | None:
        if not Path(path).is_relative_to(self.root):
            return None
        node = self._top
        for name in Path(path).relative_to(self.root).parts:
            node = node.now.get(name) if isinstance(node, Folder) else None
        return node
