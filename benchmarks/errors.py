"""Measures how often an error shows the right fix, and how long an 11 MB log takes to read.

    python benchmarks/errors.py fixtures/errors/tool-output.jsonl

Each line of the file is a JSON object with a `message` and the label of its `cause`.
docs/errors.md explains the figures.
"""

import argparse
import json
import os
import time
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from agentmem import Memory
from agentmem.errors.digest import Digest

FOLDS = 5


def read_causes(path):
    causes = defaultdict(list)
    for row in map(json.loads, path.read_bytes().splitlines()):
        causes[row["cause"]].append(row["message"])
    return causes


def shown_fixes(fixed, asked):
    """In a new store that has a fix for each of `fixed`: (cause, tier, the fix) for each asked."""
    with TemporaryDirectory() as folder, Memory(folder, notify=lambda _: None) as memory:
        for cause, message in fixed.items():
            memory.log_error(message, fix=cause)
        for cause, message in asked:
            error = memory.log_error(message)
            if error["fix"]:
                yield cause, "exact", error["fix"]
            elif error["similar"]:
                yield cause, "similar", error["similar"]["fix"]


def measure_fixes(causes):
    """Counts of repeats by what they showed, and of causes never seen that showed any fix."""
    first = {cause: messages[0] for cause, messages in causes.items() if messages[1:]}
    repeats = [(cause, message) for cause in first for message in causes[cause][1:]]
    counts = Counter(repeats=len(repeats), causes=len(causes))
    for cause, tier, fix in shown_fixes(first, repeats):
        counts[f"{'right' if fix == cause else 'wrong'}, {tier}"] += 1
    # Each cause in turn plays one that was never seen, beside four fifths of the others.
    for fold in range(FOLDS):
        unseen = {cause: causes[cause][0] for cause in [*causes][fold::FOLDS]}
        others = {cause: message for cause, message in first.items() if cause not in unseen}
        counts["strays"] += len(list(shown_fixes(others, unseen.items())))
    return counts


def measure_grouping(causes):
    """The share of messages whose group is exactly their cause, and the causes that are merged."""
    groups_of = {
        cause: {Digest(message).fingerprint for message in messages}
        for cause, messages in causes.items()
    }
    causes_in = defaultdict(list)
    for cause, groups in groups_of.items():
        for group in groups:
            causes_in[group].append(cause)
    right = sum(
        len(causes[cause])
        for cause, (group, *more) in groups_of.items()
        if not more and len(causes_in[group]) == 1
    )
    merged = sorted(" + ".join(found) for found in causes_in.values() if found[1:])
    return right / sum(map(len, causes.values())), merged


def report(path):
    causes = read_causes(path)
    counts = measure_fixes(causes)
    print(f"{path.name}: {counts['causes']} causes, {counts['repeats']} repeats")
    for outcome in ("right, exact", "right, similar", "wrong, exact", "wrong, similar"):
        print(f"  {outcome}: {counts[outcome] / max(counts['repeats'], 1):.1%}")
    print(f"  a fix for a cause never seen: {counts['strays'] / counts['causes']:.1%}")
    accuracy, merged = measure_grouping(causes)
    print(f"  grouping accuracy: {accuracy:.3f}; merged: {', '.join(merged) or 'none'}")


def report_speed():
    lines = [
        f"12:00:{n % 60:02} INFO copied part {n} of the archive, errors=0" for n in range(190_000)
    ]
    lines.insert(len(lines) // 2, "OSError: [Errno 28] No space left on device")
    log = "\n".join(lines)
    start = time.process_time()
    title = Digest(log).title
    print(f"{len(log) / 1e6:.0f} MB log: {time.process_time() - start:.2f} s, titled {title!r}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure how errors are matched.")
    parser.add_argument("paths", nargs="+", type=Path, help="JSON Lines with `message` and `cause`")
    os.environ.pop("AGENTMEM_URL", None)  # Every trial needs an empty store of its own.
    for path in parser.parse_args().paths:
        report(path)
    report_speed()
