"""Measures how often a prompt gets hints: rightly if it is related, and at all if it is not.

    python benchmarks/recall_hints.py [DATA]

DATA is laid out as for recall.py. Each of its files is a store whose own questions are the related
prompts. The unrelated ones are the coding requests in fixtures/recall/prompts.json, docstrings of
Python's standard library, and the questions of each other file.
"""

import json
import random
import re
import sys
import sysconfig
import tempfile
from pathlib import Path

from agentmem.memory import memory_of
from agentmem.project import Project
from agentmem.recall.hints import hints_for
from agentmem.recall.rows import Rows

SHOP = json.loads((Path(__file__).parent.parent / "fixtures/recall/prompts.json").read_bytes())


def fill_shop(project: Project) -> list[tuple[str, set[str]]]:
    """Store the fixture's memories and fixes. Returns each prompt with the hint that it needs."""
    memory, related = memory_of(project), []
    for item in SHOP["memories"]:
        (row,) = Rows(project.store).with_ids([memory.remember(item["text"])["id"]])
        related += [(prompt, {f"memory:{row.uid}"}) for prompt in item["prompts"]]
    for item in SHOP["fixes"]:
        error = memory.log_error(item["error"], fix=item["fix"])
        related += [(prompt, {f"fix:{error['fingerprint']}"}) for prompt in item["prompts"]]
    return related


def fill(project: Project, data: dict) -> list[tuple[str, set[str]]]:
    memory_of(project).batch([{"command": "remember", **item} for item in data["memories"]])
    ids = {row.key: f"memory:{row.uid}" for row in Rows(project.store).all()}
    return [(each["query"], {ids[key] for key in each["relevant"]}) for each in data["questions"]]


def docstrings() -> list[str]:
    files = sorted(Path(sysconfig.get_paths()["stdlib"]).glob("*.py"))
    found = [text for path in files for text in re.findall(r'(?s)"""(.+?)"""', path.read_text())]
    return random.Random(1).sample(found, 300)


def hinted(project: Project, prompt: str) -> set[str]:
    return {hint.id for hint in hints_for(project.store, project.files, prompt)}


def share(outcomes: list[object]) -> str:
    return f"{len(list(filter(None, outcomes))) / len(outcomes):.1%} of {len(outcomes)}"


def main() -> None:
    files = sorted(Path(sys.argv[1]).glob("*.json")) if sys.argv[1:] else []
    sets = {path.stem: json.loads(path.read_bytes()) for path in files}
    for name in ("shop", *sets):
        others = {"coding": SHOP["unrelated"], "docstrings": docstrings()}
        for other in sorted(sets.keys() - {name}):
            queries = [each["query"] for each in sets[other]["questions"]]
            others[other] = queries[:200]
        with tempfile.TemporaryDirectory() as folder:
            project = Project(folder, notify=lambda _: None)
            related = fill(project, sets[name]) if name in sets else fill_shop(project)
            right = share([hinted(project, prompt) & wanted for prompt, wanted in related])
            stray = (
                f"{kind} {share([hinted(project, prompt) for prompt in prompts])}"
                for kind, prompts in others.items()
            )
            print(f"{name}: a right hint for {right}; unrelated: {', '.join(stray)}", flush=True)
            project.close()


if __name__ == "__main__":
    main()
