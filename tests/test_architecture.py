"""Imports point one way, and each table, driver and system call has one home."""

import ast
import re
from graphlib import TopologicalSorter

import pytest
from conftest import ROOT

from agentmem.store.sqlite.store import empty_database

pytestmark = pytest.mark.sqlite_only

# Each may import from itself and from what comes after it.
ORDER = [
    "__main__", "cli", "integrations", "__init__", "memory", "batch", "results", "tree", "project",
    "upkeep", "recall", "layers", "errors", "steps", "store", "process", "values", "redaction",
    "exceptions", "ways",
]  # fmt: skip
HOMES = {
    "sqlite3": "store",
    "sqlite_utils": "store",
    "psycopg": "store",
    "typer": "cli",
}


def at_run_time(node):
    """The nodes below `node`, apart from those that only a type checker reads."""
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and getattr(child.test, "id", "") == "TYPE_CHECKING"):
            yield child
            yield from at_run_time(child)


def modules():
    for path in sorted((ROOT / "agentmem").rglob("*.py")):
        part = path.relative_to(ROOT / "agentmem").parts[0].removesuffix(".py")
        yield path, part, list(at_run_time(ast.parse(path.read_text())))


def imports():
    for path, part, nodes in modules():
        for node in nodes:
            if isinstance(node, ast.Import):
                yield from ((path, part, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield path, part, [*node.module.split("."), node.names[0].name]


def test_imports_point_one_way():
    for path, part, (package, *rest) in imports():
        if package == "agentmem":
            target = rest[0] if rest[0] in ORDER else "__init__"
            assert ORDER.index(target) >= ORDER.index(part), f"{path} imports {target}"


def test_drivers_and_terminal_libraries_stay_at_home():
    for path, part, (package, *_) in imports():
        assert HOMES.get(package, part) == part, f"{path} imports {package}"


def test_features_never_print():
    for path, part, nodes in modules():
        if ORDER.index(part) > ORDER.index("memory") and part != "project":
            assert not any(getattr(node, "id", "") == "print" for node in nodes), path


def test_no_modules_import_each_other_on_loading():
    graph = {}
    for path, _, _ in modules():
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        at_top = [n for n in ast.parse(path.read_text()).body if isinstance(n, ast.ImportFrom)]
        graph[name] = {
            target
            for n in at_top
            for target in (n.module, *(f"{n.module}.{a.name}" for a in n.names))
        }
    assert len(list(TopologicalSorter(graph).static_order())) >= len(graph)


POSIX_MODULES = {
    "fcntl", "signal", "_signal", "termios", "tty", "pty", "select", "resource", "pwd", "grp",
    "psutil", "ctypes",
}  # fmt: skip
POSIX_CALLS = {
    "fork", "register_at_fork", "uname", "statvfs", "kill", "killpg", "posix_spawn", "posix_spawnp",
    "waitpid", "waitid", "setsid", "getpgrp", "getpgid", "getsid", "tcgetpgrp", "openpty", "pread",
    "pwrite", "major", "minor", "getuid", "geteuid", "fchown", "chown", "mkfifo", "pidfd_open",
}  # fmt: skip


def test_what_only_posix_has_stays_in_process():
    strays = [
        f"{path}: {name}"
        for path, part, (name, *_) in imports()
        if part != "process" and name in POSIX_MODULES
    ]
    strays += [
        f"{path}: os.{node.attr}"
        for path, part, nodes in modules()
        for node in nodes
        if part != "process" and isinstance(node, ast.Attribute) and node.attr in POSIX_CALLS
        if getattr(node.value, "id", "") == "os"
    ]
    assert strays == []


OWNERS = {
    "steps/table.py": "steps sessions losses",
    "steps/payloads.py": "payloads payload_uses",
    "steps/logs/table.py": "logs",
    "errors/table.py": "errors error_places fixes error_terms",
    "layers/layer.py": "revisions remarks removed",
    "layers/note_table.py": "notes",
    "layers/state.py": "state",
    "recall/note_vectors.py": "note_vectors",
    "recall/rows.py": "memories recall_marks",
}
OWNER_OF = {table: module for module, tables in OWNERS.items() for table in tables.split()}
# These define the tables, or do for them what each database does its own way.
BELOW_THE_TABLES = re.compile(r"store/(migrations/|views|\w+/(search|salvage|leases)\.py)")


def tables_named(nodes):
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            if "Example" not in node.value:  # which may show a user's own query
                yield from re.findall(r"\b(?:FROM|INTO|UPDATE|JOIN) (?:\S*\.)?(\w+)", node.value)
        elif isinstance(node, ast.Call):
            called = getattr(node.func, "attr", getattr(node.func, "id", ""))
            if called in ("insert", "update", "walk"):
                yield from (each.value for each in node.args[:2] if isinstance(each, ast.Constant))


def test_each_tables_sql_stands_in_one_module():
    tables = {name for (name,) in empty_database().execute("SELECT tbl_name FROM sqlite_master")}
    assert tables - {"sqlite_sequence"} <= OWNER_OF.keys()
    strays = {
        (module, table)
        for path, _, nodes in modules()
        if not BELOW_THE_TABLES.match(module := path.relative_to(ROOT / "agentmem").as_posix())
        for table in tables_named(nodes)
        if OWNER_OF.get(table, module) != module
    }
    assert strays == set()
