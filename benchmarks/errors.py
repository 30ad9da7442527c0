"""Measures how well errors are grouped, and how long a 10 MB log takes.

    python benchmarks/errors.py fixtures/errors/tool-output.jsonl

Each line of the file is a JSON object with a `message` and the label of its `cause`.
"""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path

from agentmem.errors.excerpt import digest


def report_grouping(path: Path) -> None:
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    labelled = [(row["cause"], digest(row["message"]).fingerprint) for row in rows]
    groups_of: dict[str, set[str]] = defaultdict(set)
    causes_in: dict[str, set[str]] = defaultdict(set)
    for cause, group in labelled:
        groups_of[cause].add(group)
        causes_in[group].add(cause)
    # A message is right when its group holds all the messages of its cause, and no others.
    right = sum(len(groups_of[cause]) == len(causes_in[group]) == 1 for cause, group in labelled)
    merged = sorted({" + ".join(sorted(found)) for found in causes_in.values() if len(found) > 1})
    split = sorted(cause for cause, groups in groups_of.items() if len(groups) > 1)
    print(f"{len(rows)} messages, {len(groups_of)} causes")
    print(f"grouping accuracy: {right / len(rows):.3f}")
    print(f"merged causes: {', '.join(merged) or 'none'}")
    print(f"split causes: {', '.join(split) or 'none'}")


def report_speed() -> None:
    lines = [
        f"12:00:{n % 60:02} INFO copied part {n} of the archive, errors=0" for n in range(190_000)
    ]
    lines.insert(len(lines) // 2, "OSError: [Errno 28] No space left on device")
    log = "\n".join(lines)
    start = time.perf_counter()
    title = digest(log).title
    print(f"{len(log) / 1e6:.0f} MB log: {time.perf_counter() - start:.2f} s, titled {title!r}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure the grouping of errors.")
    parser.add_argument("path", type=Path, help="JSON Lines with `message` and `cause`")
    report_grouping(parser.parse_args().path)
    report_speed()
