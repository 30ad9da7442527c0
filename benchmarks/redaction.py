"""Measures redaction in both directions, and looks for inputs that crash it or make it slow.

python benchmarks/redaction.py planted                  made-up secrets in the fixture's places
python benchmarks/redaction.py gitleaks gitleaks.toml   a made-up secret for each of its rules
python benchmarks/redaction.py harmless FOLDER…         the lines of prose and code that change
python benchmarks/redaction.py fuzz                     random and repetitive text
"""

import argparse
import os
import random
import re
import string
import time
import tomllib
import warnings
from pathlib import Path
from re import _parser

from agentmem.redaction import redact

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures/secrets"
KINDS = {
    "prose": (".md", ".rst", ".txt"),
    "code": (".py", ".js", ".ts", ".sh", ".go", ".java", ".yml", ".yaml", ".toml", ".xml"),
}
ALPHANUMERIC = string.ascii_letters + string.digits


def lines_of(name):
    lines = (FIXTURES / name).read_text().splitlines()[1:]
    return [line.replace("⏎", "\n") for line in lines]


def survives(secret, masked):
    """Whether any ten characters in a row, of the secret's second half, are still there."""
    half = secret[max(0, min(len(secret) // 2, len(secret) - 10)) :]
    return any(half[start : start + 10] in masked for start in range(max(1, len(half) - 9)))


def planted(chance, _paths):
    forms = {
        "32 letters and digits": lambda: "".join(chance.choices(ALPHANUMERIC, k=32)),
        "32 hex digits": lambda: chance.randbytes(16).hex(),
        "40 of base64": lambda: "".join(chance.choices(ALPHANUMERIC + "+/", k=40)),
        "a word and a number": lambda: f"Hunter{chance.randrange(10, 9999)}",
    }
    for name, make in forms.items():
        trials = [(place, make()) for place in lines_of("places.txt") for _ in range(20)]
        texts = [(secret, place.replace("⟨⟩", secret)) for place, secret in trials]
        missed = [text for secret, text in texts if survives(secret, redact(text))]
        yield f"{name}: {len(texts) - len(missed):,} of {len(texts):,} removed", missed


def gitleaks(chance, paths):
    """A rule that needs a keyword nearby is tried as NAME=value, named after the rule."""
    rules = [rule for rule in tomllib.loads(paths[0].read_text())["rules"] if "regex" in rule]
    public = [rule for rule in rules if re.search(r"-id$|public|-pub-", rule["id"])]
    missed = []
    for rule in (rule for rule in rules if rule not in public):
        samples = [sample(rule, chance) for _ in range(20)]
        if left := [text for secret, text in samples if survives(secret, redact(text))]:
            missed.append(f"{rule['id']} ({len(left)} of 20): {left[0]!r}")
    tried = len(rules) - len(public)
    yield f"{len(rules)} rules, of which {len(public)} find ids or public keys", []
    yield f"{tried - len(missed)} of the other {tried} had all 20 samples removed", missed


def sample(rule, chance):
    pattern = rule["regex"].replace("(?i)", "").replace(r"\z", "$")
    pattern = pattern.replace("[[:alnum:]]", "[A-Za-z0-9]")
    groups = {}
    with warnings.catch_warnings(action="ignore"):
        text = generate(_parser.parse(pattern), chance, groups)
    secret = max(groups.values(), key=len, default="")
    if r"[\w.-]{0,50}?" in pattern:
        return secret, f"{rule['id'].upper().replace('-', '_')}={secret}"
    return secret if len(secret) >= 10 else text, f"error: rejected {text} by the server"


def generate(parsed, chance, groups):
    """A random text that a parsed pattern matches."""
    text = ""
    for operation, argument in parsed:
        match str(operation):
            case "LITERAL":
                text += chr(argument)
            case "IN" | "ANY" | "NOT_LITERAL":
                one = re._compiler.compile(
                    _parser.SubPattern(parsed.state, [(operation, argument)])
                )
                allowed = [char for char in ALPHANUMERIC + "_-+/=." if one.match(char)]
                text += chance.choice(allowed or [c for c in string.printable if one.match(c)])
            case "BRANCH":
                text += generate(chance.choice(argument[1]), chance, groups)
            case "SUBPATTERN":
                text += (inner := generate(argument[3], chance, groups))
                if argument[0]:
                    groups[argument[0]] = inner
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, repeated = argument
                count = least if str(operation) == "MIN_REPEAT" else min(most, least + 12)
                text += "".join(generate(repeated, chance, groups) for _ in range(count))
    return text


def harmless(_chance, folders):
    """Every change counts against us, though some of these files do hold made-up secrets."""
    files = sorted(path for folder in folders for path in folder.rglob("*") if path.is_file())
    for kind, suffixes in KINDS.items():
        texts = (path.read_text(errors="replace") for path in files if path.suffix in suffixes)
        lines = {line for text in texts for line in text.splitlines() if 0 < len(line) < 300}
        near = [line for line in lines if re.search("(?i)passw|secret|token|key|auth|cred", line)]
        changed = sorted(f"{line}\n  -> {new}" for line in lines if (new := redact(line)) != line)
        counts = f"{len(lines):,} distinct lines, {len(near):,} with a word such as 'token'"
        yield f"{kind}: {counts}, {len(changed):,} changed", changed


def fuzz(chance, _paths):
    """Repeats random mixtures of the fixtures' pieces, and compares two sizes' CPU time."""
    corpus = lines_of("places.txt") + lines_of("harmless.txt")
    source = "".join(
        path.read_text() for path in Path(redact.__code__.co_filename).parent.glob("*.py")
    )
    pieces = re.findall(r"\w+|\W", " ".join(corpus)) + re.findall(r'"([^"\n]{2,24})"', source)
    pieces += [line[: chance.randint(1, len(line))] for line in corpus for _ in range(8)]
    pieces += [*"\\'\"\n\r\t\0\ud800İ", "-----BEGIN PRIVATE KEY-----"] * 30
    slow, worst = [], 0.0
    for _ in range(3000):
        opening, unit, end = (
            "".join(chance.choices(pieces, k=chance.randint(1, 3))) for _ in "abc"
        )
        small, large = (opening + unit * (size // len(unit)) + end for size in (10_000, 80_000))
        if (seconds := cpu_time(small)) > 0.002:
            worst = max(worst, longer := cpu_time(large))
            if longer > 20 * seconds:
                slow.append(f"{longer:.2f} s: {opening!r} + {unit!r} * n + {end!r}")
    yield f"3,000 texts, {len(slow)} worse than linear; the slowest 80 kB took {worst:.2f} s", slow


def cpu_time(text):
    start = time.process_time()
    redact(text)
    return time.process_time() - start


def main():
    measures = {measure.__name__: measure for measure in (planted, gitleaks, harmless, fuzz)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("measure", choices=measures)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--show", action="store_true", help="list what went wrong")
    options = parser.parse_args()
    os.environ.clear()  # so that this machine's own secrets play no part
    for figure, cases in measures[options.measure](random.Random(options.seed), options.paths):
        print(figure, *(cases if options.show else ()), sep="\n")


if __name__ == "__main__":
    main()
