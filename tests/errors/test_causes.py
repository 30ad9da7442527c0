"""Which lines tell a cause, and which errors are similar."""

import pytest

from agentmem.errors.digest import Digest
from agentmem.errors.personal import mask_personal
from agentmem.errors.similarity import most_similar


def traceback(error, *functions, statement="return row[key]"):
    frames = "".join(f'  File "/app/{f}.py", line 3, in {f}\n    {statement}\n' for f in functions)
    return f"Traceback (most recent call last):\n{frames}{error}\n"


def failed_test(name, assertion):
    return f"____ {name} ____\n\n>       check()\nE       {assertion}\n\ntest_a.py:3: Error\n"


def in_github(log):
    lines = [*log.splitlines(), "##[error]Process completed with exit code 2."]
    return "".join(f"2026-11-03T09:14:00.0010003Z {line}\n" for line in lines)


def is_similar(one, other):
    return most_similar(Digest(one).terms, [Digest(other).terms]) == 0


KEY = traceback("KeyError: 'id'", "main", "load")
HEADER = "a.c:1:10: fatal error: pq.h: No such file or directory\n    1 | #include <pq.h>\n"
UNUSED = "b.c:1:17: warning: unused variable 'x'\n    1 | int x;\n      |     ^\n"
TOTAL = failed_test("test_total", "assert 4 == 3")
MAVEN = """[INFO] BUILD FAILURE
[ERROR] COMPILATION ERROR :
[ERROR] /shop/src/main/java/Cart.java:[7,36] cannot find symbol
[ERROR]   symbol:   class %s
[ERROR] -> [Help 1]
[ERROR] Re-run Maven using the -X switch to enable full debug logging.
"""
NPM = """npm ERR! code ELIFECYCLE
npm ERR! errno 1
npm ERR! shop@1.0.0 test: `node a.js`
npm ERR! Failed at the shop@1.0.0 test script.
"""


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (KEY, traceback("KeyError: 'id'", "cron", "nightly", "load")),
        (KEY, f"ERROR no cache, going on\n{KEY}"),
        (KEY, in_github(KEY)),
        (KEY, "".join(KEY.splitlines(True)[-3:])),
        (HEADER, f"cc -c b.c\n{UNUSED}{HEADER}make: *** [Makefile:3: all] Error 1"),
        (TOTAL, f"test_b.py::test_errors PASSED [ 50%]\n{TOTAL}=== 1 failed, 9 passed in 2s ==="),
        ("the tag exists", in_github("the tag exists")),
        ("Error: no key", f"Error: no key\n{NPM}"),
        ("Error: no key", "#12 0.345 Error: no key"),
        ("cannot open café.txt", "cannot open cafe\u0301.txt"),
        ("connect to localhost:40001 failed", "connect to localhost:51234 failed"),
        ("error: no user ann@example.com", "error: no user bo@example.org"),
    ],
)
def test_what_surrounds_a_cause_leaves_its_fingerprint(one, other):
    assert Digest(one).fingerprint == Digest(other).fingerprint


@pytest.mark.parametrize(
    ("log", "title"),
    [
        (f"{HEADER}make: *** [all] Error 1", HEADER.partition("\n")[0]),
        (f"Error: no key\n{NPM}", "Error: no key"),
        (MAVEN % "Gson", "Cart.java:[7,36] cannot find symbol: class Gson"),
        (f"✓ reports an error\n{TOTAL}1 failed, 1 passed", "test_total: assert 4 == 3"),
        ("the tag exists\nmake: *** [all] Error 1", "the tag exists"),
        ("1,ann,42\ncat: a.csv: No such file or directory\n2,bo,7", "cat: a.csv: No such file or"),
    ],
)
def test_the_title_names_the_cause(log, title):
    assert Digest(log).title.startswith(title)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (TOTAL, TOTAL + failed_test("test_slug", "assert 'a' == 'b'")),
        (TOTAL, failed_test("test_total", "assert 5 == 3")),
        (KEY, "KeyError: 'id'"),
        ("Error: listen EADDRINUSE: address already in use :::3000", "listen EADDRINUSE"),
        ("a.ts(1,2): error TS2304: No name 'x'.", "b.ts:7:9 - error TS2304: No name 'x'."),
    ],
)
def test_one_cause_with_more_or_fewer_lines_is_similar(one, other):
    assert Digest(one).fingerprint != Digest(other).fingerprint
    assert is_similar(one, other)
    assert is_similar(other, one)


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ("ModuleNotFoundError: No module named '%s'", "pandas", "polars"),
        ("curl: (22) The requested URL returned error: %s", "401", "503"),
        (MAVEN, "Gson", "Logger"),
        ('╷\n│ Error: Missing argument\n│\n│ The argument "%s" is required.\n╵', "acl", "region"),
        ("[ERROR] the nightly import broke off\n" + traceback("KeyError: '%s'", "go"), "ab", "cd"),
        ("Error: Undefined variable.\n1 | a{color:%s}\n  |         ^^^^", "$brand", "$gap"),
        (failed_test("%s", "assert 4 == 3"), "test_total", "test_tax"),
        (TOTAL + failed_test("test_load", "KeyError: '%s'"), "host", "port_name"),
        ('  File "a.py", line 3, in %s\nTypeError: None is not callable', "load", "save"),
        ("curl: (7) Failed to connect to localhost port %s after 0 ms", "5432", "6379"),
        ("Error: connect ECONNREFUSED 127.0.0.1:%s", "5432", "6379"),
        ("dial tcp db:%s: connection refused", "5432", "6379"),
        ("dial tcp [::1]:%s: connection refused", "5432", "6379"),
        (
            traceback("ConnectionRefusedError: refused", "go", statement="dial(('localhost', %s))"),
            "5432",
            "6379",
        ),
    ],
)
def test_a_replaced_word_makes_another_cause(template, one, other):
    assert Digest(template % one).fingerprint != Digest(template % other).fingerprint
    assert not is_similar(template % one, template % other)


def test_a_part_of_two_causes_is_similar_to_neither():
    chains = [
        f"{traceback(root, 'load')}\nThe above exception was the direct cause:\n\n"
        + traceback("RuntimeError: the app cannot start", "main")
        for root in ("KeyError: 'db'", "OSError: full")
    ]
    end = Digest("RuntimeError: the app cannot start").terms
    assert most_similar(end, [Digest(chains[0]).terms]) == 0
    assert most_similar(end, [Digest(chain).terms for chain in chains]) is None


def test_errors_in_a_legacy_encoding_stay_apart():
    one, other = (f"Error: {text}".encode("cp1251") for text in ("нет файла", "нет связи"))
    assert Digest(one).fingerprint != Digest(other).fingerprint
    assert not is_similar(one, other)
    assert Digest(one.decode(errors="surrogateescape")).fingerprint == Digest(one).fingerprint


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("1,ann.lee+x@mail.example.com,4111 1111 1111 1111", "1,[e-mail],[card]"),
        ("5500-0000-0000-0004 and 378282246310005 12 29.", "[card] and [card] 12 29."),
        ("/home/ann/a.py, /Users/bo and C:\\Users\\Al Bo\\a", "~/a.py, ~ and ~\\a"),
        *(
            (text, text)
            for text in (
                "git@github.com:a/b.git, icon@2x.png and react@18.2.0",
                "order 4111111111111112 at 1767225600000",
                "https://example.com/home/page",
            )
        ),
    ],
)
def test_personal_details_are_masked_and_nothing_else(text, masked):
    assert mask_personal(text) == masked
