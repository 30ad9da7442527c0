"""Masks what differs between two runs that fail alike: paths, times, ids and positions."""

from __future__ import annotations

import re

from agentmem.errors.personal import EMAIL

_ANY = "#"
# A port stands as "port=5432". Systems hand out those from 32768 up at random.
PORT = "port="
_FIRST_EPHEMERAL_PORT = 32768

# Folders whose layout is the machine's or the run's. Other paths (/etc/…, /api/…) are kept whole.
_LOCAL_ROOTS = (
    "/home/", "/Users/", "/root/", "/tmp/", "/var/tmp/", "/var/folders/", "/private/", "/builds/",
    "/build/", "/workspace/", "/workspaces/", "/work/", "/github/", "/__w/", "/app/", "/src/",
    "/code/", "/srv/", "/opt/", "/mnt/", "/usr/src/", "/var/lib/jenkins/", "/var/www/", "/nix/",
    "/run/user/", "/scratch/", "/runner/", "~/",
)  # fmt: skip
# Folders that are found inside a project, and are seldom the checkout itself.
_PROJECT_FOLDERS = {
    "config", "configs", "conf", "data", "dist", "docs", "input", "inputs", "output", "outputs",
    "logs", "templates", "static", "tests", "fixtures", "migrations", "scripts", "secrets", "prod",
    "production", "staging", "client", "server", "frontend", "backend", "train", "test",
}  # fmt: skip
# After these words a number is a position, a counter or an id, however small it is.
_COUNTERS = {
    "line", "lines", "column", "col", "char", "position", "pos", "offset", "row", "pid",
    "tid", "process", "thread", "goroutine", "worker", "attempt", "attempts", "retry", "try", "id",
    "job", "task", "run", "request", "record", "item", "order", "user", "batch", "chunk", "page",
    "session", "transaction", "iteration", "epoch", "seed", "total", "fd", "shard", "ms", "pytest",
    "index", "range", "length", "len", "make",
}  # fmt: skip
# After these a number is the point of the message, however large it is.
_CODES = {
    "code", "error", "err", "errno", "winerror", "status", "sqlstate", "state", "exit", "returned",
    "expected", "got", "received", "assert", "version", "with", "failed", "signal", "http", "cve",
    "rc",
}  # fmt: skip
_UNITS = {
    "ns", "us", "µs", "ms", "s", "m", "h", "sec", "secs", "second", "seconds", "min", "mins",
    "minute", "minutes", "hour", "hours", "milliseconds", "millis", "b", "kb", "mb", "gb", "tb",
    "kib", "mib", "gib", "tib", "bytes", "%", "attempts", "retries", "tries", "times", "more",
}  # fmt: skip
# Korean, Chinese and Japanese for seconds, minutes and times.
_CJK_UNITS = ("초", "밀리초", "분", "회", "秒", "毫秒", "ミリ秒", "分", "次", "回")
_NETWORK_WORDS = (
    "connect", "dial", "listen", "bind", "refused", "tcp", "timed out", "timeout", "reach",
    "address", "host", "socket", "server",
)  # fmt: skip
_SOURCE_ENDINGS = (
    ".py", ".js", ".ts", ".mjs", ".cjs", ".jsx", ".tsx", ".go", ".rs", ".rb", ".java", ".kt", ".c",
    ".cc", ".cpp", ".h", ".cs", ".php", ".lua", ".sql", ".ex", ".exs", ".scala", ".swift", ".sh",
    ".yml", ".yaml", ".json", ".conf", "file",
)  # fmt: skip
_PLACES = (" in", " at", " directory", "cwd")

_PATH = r"""(?<![\w/.:~>-])(?:file://|[A-Z]:|~)?/[^\s'"`:,;()\[\]<>’]+"""
_UUID = r"\w{8}-\w{4}-\w{4}-\w{4}-\w{12}"
_CLOCK = r"(?<!\d)\d\d?:\d\d:\d\d(?:[.,]\d+)?(?: ?(?:Z|[AP]M|[+-]\d\d:?\d\d|[A-Z]{2,3}T|UTC)\b)?"
_DATE = r"20\d\d[-/]\d\d[-/]\d\d(?:T\d\d[-_:]\d\d[-_:][\d._]+(?:Z|[+-]\d\d:?\d\d)?)?"
_NAMED_DATE = r"\b(?:[A-Z][a-z]{2},? +)?(?:\d\d?[ /])?(?:%s)[ /]+\d{1,4}\b"
_MONTHS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_TEMP_NAME = r"\b(?:tmp\.?[a-zA-Z0-9_]{8}(?:\w\w)?\b|cc\w{6}(?=\.))"
_WORD = r"((?:[0-9]+\.(?=[0-9]))*[A-Za-z0-9]+|%)"


def normalize(line: str) -> str:
    """The line with "#" for whatever differs between two runs that fail alike."""
    if ":\\" in line:
        line = line.replace("\\\\", "/").replace("\\", "/")
    line = line.replace("[e-mail]", _ANY)
    if "@" in line:
        line = re.sub(EMAIL, _ANY, line)
    if ":(.text" in line:  # A linker gives an offset where it knows no line.
        line = re.sub(r":\(\.text[^() ]*\)", ":1", line)
    if "/" in line:
        line = re.sub(_PATH, _shorten_path, line).removeprefix("./").replace(" ./", " ")
    if "tmp" in line or ("cc" in line and (".o" in line or ".s" in line)):
        line = re.sub(_TEMP_NAME, _ANY, line)
    if line.count("-") >= 4:
        line = re.sub(_UUID, _ANY, line)
    if any(map(str.isdigit, line)):
        line = _mask_words(_mask_times(line))
    # Rules and pointers stretch with the terminal and with the code above them.
    return " ".join(word for word in line.split() if len(word) < 3 or word.strip("=_-^~!"))


def _shorten_path(match: re.Match[str]) -> str:
    path = match[0].removeprefix("file://")
    before = match.string[max(0, match.start() - 12) : match.start()].rstrip(" '\"`(‘")
    after = match.string[match.end() : match.end() + 6]
    for packages in ("/site-packages/", "/node_modules/"):
        if packages in path:
            return path.rpartition(packages)[2]
    is_source = after[:1] == ":" and (after[1:].lstrip("[")[:1].isdigit() or after == ": line")
    if not (is_source or path.startswith(_LOCAL_ROOTS) or path[1] == ":"):
        return path
    *folders, name = path.rstrip("/.").split("/")
    if "." not in name and (before.endswith(_PLACES) or before[-2:-1] == "."):
        return _ANY  # the place where it happened: the checkout, also as in "app v0.1.0 (…)"
    if folders[-1:] in (["tmp"], ["T"], ["Temp"]):
        name = _without_random_suffix(name)
    while len(folders) > 3 and folders[-1] in _PROJECT_FOLDERS and not is_source:
        name = f"{folders.pop()}/{name}"
    return name


def _without_random_suffix(name: str) -> str:
    """mkdtemp and its kin put six or more random characters after a prefix."""
    stem, dot, extension = name.partition(".")
    suffix = stem.rpartition("-")[2]
    is_word = suffix.replace("_", "").isalpha() and suffix[1:].islower()
    if len(suffix) < 6 or is_word or suffix == stem:
        return name
    return stem.removesuffix(suffix) + _ANY + dot + extension


def _mask_times(line: str) -> str:
    if "20" in line and (line.count("-") > 1 or line.count("/") > 1):
        line = re.sub(_DATE, _ANY, line)
    if line.count(":") > 1 and re.search(r":\d\d:\d\d", line):
        line = re.sub(_NAMED_DATE % _MONTHS, _ANY, re.sub(_CLOCK, _ANY, line))
    return line


def _mask_words(line: str) -> str:
    parts = ["", "", *re.split(_WORD, line), "", ""]  # words at odd places, gaps at even ones
    masked = parts.copy()
    is_about_network = any(map(line.lower().__contains__, _NETWORK_WORDS))
    for at in range(3, len(parts) - 2, 2):
        word = parts[at]
        if len(word) > 4 or not word.isalpha():
            previous, gap_before, _, gap_after, following = parts[at - 2 : at + 3]
            is_chained = masked[at - 2] == _ANY and gap_before in ("-", "/", ":", ",", "_")
            if word.isdigit() and _is_port(parts, at, is_about_network):
                is_ephemeral = int(word) >= _FIRST_EPHEMERAL_PORT
                masked[at] = f" {PORT}{_ANY if is_ephemeral else word} "
            elif word[0].isdigit() and not word.strip("0123456789."):
                is_volatile = _is_volatile(word, previous, gap_before, gap_after, following)
                masked[at] = _ANY if is_volatile or is_chained else word
            elif _is_measure(word) or _is_random(word, previous.lower(), gap_before, is_chained):
                masked[at] = _ANY
        if word.lower() in _UNITS and masked[at - 2] == _ANY and parts[at - 1] in ("", " "):
            masked[at - 1] = masked[at] = ""  # 900 ms and 1.2 s are the same to us
    return "".join(masked)


def _is_port(parts: list[str], at: int, is_about_network: bool) -> bool:
    """Whether the number `parts[at]` is a port, and not a line of a file."""
    previous, before, number, after, following = parts[at - 2 : at + 3]
    if not 1 < len(number) < 6:
        return False
    if previous.lower() in ("port", "pgsql"):
        return len(before) <= 4
    if previous == "localhost" or (previous.count(".") == 3 and previous[0].isdigit()):
        return before == ":" or before.replace(" ", "") in ("',", '",')
    if before.endswith(("]:", "::", " :")):
        return is_about_network
    if before != ":" or (after == ":" and following.isdigit()):
        return False
    host = "".join(parts[max(0, at - 14) : at - 1]).rpartition(" ")[2]
    if "://" in host:
        return "/" not in host.partition("://")[2]
    is_source = host.endswith(_SOURCE_ENDINGS) or not host.rpartition("/")[2].islower()
    return is_about_network and not is_source


def _is_volatile(number: str, previous: str, before: str, after: str, following: str) -> bool:
    """Whether a bare number is a position, id or measure, and not a code or a version."""
    label = previous.lower() if len(before) <= 4 else ""
    has_unit = following.lower() in _UNITS and after in ("", " ")
    if has_unit or after.lstrip().startswith(_CJK_UNITS):
        return True
    if previous == "ERROR" and before == " [" and len(number) >= 4:
        return True  # a process id after the log level
    if after == ":" and following.isdigit() and "." not in number and label not in _CODES:
        return True  # a line and its column, as in (12:5)
    if number.count(".") == 3:
        return before.endswith("(")  # what a host name resolved to this time
    if "." in number:
        return label in ("in", "after", "took", "time", "elapsed") or len(number) > 12
    if label in _CODES or (previous.isupper() and before == "-") or "==" in before:
        return False
    if before.endswith(":") and (before != ":" or not previous.isalpha()):
        return True  # <stdin>:3
    if before == ":" or (before in ("(", ":[") and after == ","):
        return len(number) > 1 or after[:1] in (":", ",", ")", "]", "", " ")  # app.c:12, a.ts(3,5)
    if before == "(" and previous in ("c", "cpp", "h", "php", "cs", "pas"):
        return True  # main.c(12)
    is_status = len(number) == 3 and number[0] in "45" and label in ("request", "page")
    return len(number) >= 4 or (label in _COUNTERS and not is_status)


def _is_measure(word: str) -> bool:
    """30s, 1.5GB or 2m13s."""
    unit = word.lstrip("0123456789.")
    if unit[:1] in ("h", "m") and unit[1:2].isdigit():
        unit = unit.lstrip("0123456789.hm") or unit[-1]
    return unit != word and unit.lower() in _UNITS and unit not in ("b", "B")


def _is_random(word: str, label: str, before: str, is_chained: bool) -> bool:
    """Whether a word is a hash, an address or a generated id."""
    if word.startswith("0x"):  # eight digits or fewer may be an error code
        return len(word) > 10 or label in ("at", "addr", "address", "pc") or before.endswith("+")
    is_hex = not word.lower().strip("0123456789abcdef")
    if is_chained and before == "-" and len(word) == 5:
        return not word.isalpha() or set(word).isdisjoint("aeiou")  # the end of a pod's name
    if word.isalpha() and (word[1:].islower() or word.isupper()):
        return is_hex and len(word) >= 7
    if label in _CODES:
        return False
    if (is_hex and (len(word) >= 7 or before == "@")) or label in ("id", "req", "requestid"):
        return len(word) >= 6
    if len(word) < 10 or "." in word:
        return False
    # Names are made of a few long pieces (Base64Encoder), random strings of many short ones.
    kinds = "".join("0" if char.isdigit() else "A" if char.isupper() else "a" for char in word)
    pieces = 1 + sum(map(kinds.count, ("aA", "a0", "A0", "0a", "0A", "AAa")))
    return len(word) < pieces * (4.5 if len(word) >= 16 and "0" in kinds else 3)
