"""Imports point one way, and only the outer layers print or see a driver."""

import ast

import pytest
from conftest import ROOT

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
    "rich": "cli",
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
