"""Taking times and printing tables."""

import statistics
import subprocess
import sys
import time
from itertools import count

# A child's peak memory starts at that of what forked it, so a bare interpreter does the forking.
_PEAK = """import os, sys
usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", usage[1], usage[2].ru_maxrss, file=sys.stderr)"""
_serial = count(int(time.time()) * 10**6)


def unique():
    return next(_serial)


class Process:
    """A command line in a folder. `{n}`, in its stdin too, is new each time; `{w}` is a word."""

    def __init__(self, folder, *words, stdin=b"", every=1):
        self.folder, self.words, self.stdin, self.every = folder, words, stdin, every

    def __call__(self, *prefix):
        n = str(unique())
        word = n.translate(str.maketrans("0123456789", "ghijklmnop"))
        words = [str(each).replace("{n}", n).replace("{w}", word) for each in self.words]
        streams = {"stdin": self.stdin or subprocess.DEVNULL}
        if self.stdin and isinstance(self.stdin, bytes):
            streams = {"input": self.stdin.replace(b"{n}", n.encode())}
        done = subprocess.run(
            [*prefix, *words], cwd=self.folder, stdout=subprocess.DEVNULL, stderr=-1, **streams
        )
        assert done.returncode in (0, 1, 75), (words, done.stderr)
        assert b"Traceback" not in done.stderr, done.stderr
        return done.stderr

    def megabytes(self):
        status, peak = self(sys.executable, "-S", "-c", _PEAK).split()[-2:]
        assert int(status) in (0, 256, 75 * 256), self.words
        return int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def medians(jobs, rounds):
    """Each job's median seconds. They take turns, so that a slow moment falls on all alike."""
    times = {name: [] for name in jobs}
    for round in range(-1, rounds):
        for name, job in jobs.items():
            if round < 0 or round % getattr(job, "every", 1) == 0:
                start = time.perf_counter()
                job()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each[1:]) for name, each in times.items()}  # the first warms up


def table(title, headers, rows):
    print(f"\n### {title}\n")
    for row in (headers, ["---"] * len(headers), *rows):
        print("|", " | ".join(_cell(cell) for cell in row), "|", flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
    return str(value)
