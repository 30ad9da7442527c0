"""Measures how well and how fast memories are recalled.

    python benchmarks/recall.py DATA [--chroma PYTHON] [--only quality|speed] [--size N]

DATA is a folder of JSON files, each with `memories` (`key`, `text`, and maybe `source` and `at`)
and `questions` (`query`, `relevant` keys). Files whose names begin alike, up to a dash, make one
row. PYTHON is an interpreter that has chromadb and tokenizers<1. Needs the `semantic` extra.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import islice, product
from pathlib import Path
from statistics import mean, median

import numpy as np
from huggingface_hub import hf_hub_download

from agentmem import Memory
from agentmem.memory import memory_of
from agentmem.project import Project
from agentmem.recall.embedder import Model
from agentmem.recall.labels import Labels
from agentmem.recall.model_files import DEFAULT, model_files
from agentmem.recall.rows import Rows, pages

MODES = {"built in": "off", "semantic": DEFAULT}
PEER = Path(__file__).with_name("recall_chroma.py")
CHROMA_FILES = ("config.json", "onnx/model.onnx", "special_tokens_map.json", "tokenizer.json",
                "tokenizer_config.json", "vocab.txt")  # fmt: skip
ROUNDS = 9
# A child's peak memory counts its parent's at the fork, so a small process starts and times it.
TIMER = """import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10))
sys.exit(bool(status))"""


def report_quality(files: list[Path], chroma: list[str] | None, scratch: Path) -> None:
    shares: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for path in files:
        data = json.loads(path.read_bytes())
        found = {}
        with Memory(scratch / path.stem, notify=lambda _: None) as memory:
            for item in data["memories"]:
                memory.remember(**item)
            for mode, model in MODES.items():
                os.environ["AGENTMEM_MODEL"] = model
                answers = (memory.recall(question["query"]) for question in data["questions"])
                found[mode] = [[hit["key"] for hit in hits] for hits in answers]
        if chroma:
            found["Chroma"] = json.loads(subprocess.check_output([*chroma, "answer", path]))
        for mode, answers in found.items():
            for keys, question in zip(answers, data["questions"], strict=True):
                relevant = set(question["relevant"])
                shares[path.stem.split("-")[0]][mode].append(
                    len(relevant & {*keys}) / len(relevant)
                )
    print("Recall@10")
    for name, modes in shares.items():
        figures = "   ".join(f"{mode} {mean(each):.3f}" for mode, each in modes.items())
        print(f"  {name:8} {len(modes['built in']):5} questions   {figures}")


def fill(folder: Path, texts: list[str], size: int, model: str, vectors: np.ndarray) -> None:
    """A store of `size` memories and keys, with a tenth as many fixed errors."""
    project = Project(folder, notify=lambda _: None)
    store, rows = project.store, Rows(project.store)
    with store.write("*"):  # directly, or building the store would take longer than all else
        for page in pages(range(size)):
            added = [
                Labels(source=f"chat-{n // 25}").new_row(f"{texts[n % len(texts)]} #{n}")
                for n in page
            ]
            rows.add(added)
            if not page[0]:
                rows.change_model(model)
            ids = [row.id for row in added]
            store.search.put_vectors(ids, vectors[np.array(page) % len(texts)])
            rows.mark_embedded(ids)
    keys = [{"command": "set", "key": f"key-{n}", "value": n} for n in range(size)]
    errors = [
        {
            "command": "log-error",
            "message": f"OSError: cannot mount the volume {name}",
            "fix": f"attach the disk {name} before the job",
        }
        for name in map("".join, islice(product("ghjklmnpqrst", repeat=5), size // 10))
    ]
    memory_of(project).batch(keys + errors)
    project.close()


def report_speed(files: list[Path], chroma: list[str] | None, scratch: Path, size: int) -> None:
    english = [json.loads(path.read_bytes()) for path in files if path.stem.startswith("locomo")]
    texts = [item["text"] for data in english for item in data["memories"]]
    queries = [question["query"] for data in english for question in data["questions"]]
    large, small = scratch / "large", scratch / "small"
    model = Model(*model_files(DEFAULT, print))
    start = time.perf_counter()
    vectors = model.embed(texts)
    print(f"Embedding: {len(texts) / (time.perf_counter() - start):.0f} memories a second")
    for folder, count in ((large, size), (small, 100)):
        fill(folder, texts, count, model.identity, vectors)

    # As pip installs it: a script that calls main(), and byte code that is already there.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")
    ours = [sys.executable, "-c", "from agentmem.cli import main; main()"]
    cases = {f"recall, {mode}": (model, large, [*ours, "recall"]) for mode, model in MODES.items()}
    for name, folder in (("large", large), ("small", small)):
        cases[f"context TASK, built in, {name}"] = ("off", folder, [*ours, "context"])
        cases[f"context TASK, semantic, {name}"] = (DEFAULT, folder, [*ours, "context"])
        cases[f"context, {name}"] = (DEFAULT, folder, [*ours, "context", None])
    if chroma:
        (scratch / "texts.json").write_text(json.dumps(texts))
        subprocess.run([*chroma, "fill", scratch / "texts.json", str(size)], check=True)
        cases["Chroma"] = ("off", large, [*chroma, "query"])

    runs = defaultdict(list)
    for query in queries[:: len(queries) // ROUNDS][: ROUNDS + 1]:
        for name, (model, folder, command) in cases.items():  # in turn, so noise hits all alike
            command = [*command, query] if command[-1] else command[:-1]
            settings = os.environ | {"AGENTMEM_MODEL": model, "AGENTMEM_DIR": str(folder)}
            timed = subprocess.check_output([sys.executable, "-Sc", TIMER, *command], env=settings)
            runs[name].append(tuple(map(float, timed.split())))
    seconds = {name: median(took for took, _ in each[1:]) for name, each in runs.items()}
    print(f"One new process a query: median of {ROUNDS} after a warm-up, and the peak memory")
    for name, each in runs.items():
        line = f"  {name:32} {seconds[name] * 1000:5.0f} ms {max(mb for _, mb in each[1:]):5.0f} MB"
        if chroma and name.startswith("recall"):
            line += f"   {seconds['Chroma'] / seconds[name]:.1f} times as fast as Chroma"
        print(line)


def chroma_command(python: str, scratch: Path) -> list[str]:
    """Chroma runs its default model its own way, but on the Hub's copy of the weights."""
    (scratch / "chroma/onnx").mkdir(parents=True)
    for name in CHROMA_FILES:
        shutil.copy(hf_hub_download(DEFAULT, name), scratch / "chroma/onnx")
    return [shutil.which(python) or python, str(PEER), str(scratch / "chroma")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--chroma", metavar="PYTHON")
    parser.add_argument("--only", choices=("quality", "speed"))
    parser.add_argument("--size", type=int, default=100_000)
    options = parser.parse_args()
    files = sorted(options.data.glob("*.json"))
    if not files:
        parser.error(f"{options.data} holds no JSON files")
    os.environ.pop("AGENTMEM_URL", None)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        chroma = options.chroma and chroma_command(options.chroma, scratch)
        if options.only != "speed":
            report_quality(files, chroma, scratch)
        if options.only != "quality":
            report_speed(files, chroma, scratch, options.size)


if __name__ == "__main__":
    main()
