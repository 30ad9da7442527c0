"""What ERROR_LOG.md gets, and what is read from it."""

import gzip
import io
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT
from markdown_it import MarkdownIt

from agentmem import Memory

LOG = Path(".agentmem/ERROR_LOG.md")
KEPT_BY_HAND = """\
# Pitfalls

What went wrong here before.

## Monday

### 1. Port in use
- **Error:** `listen EADDRINUSE`
- **Root cause:** a second server
- **Resolution:** stop the old dev server
- **Date:** 2026-01-05

###\xa0Tests share rows
**Fix**: clear the tables first

Unrelated prose.

#### Missing header
##### Error message
```text
# not a heading
fatal error: openssl/ssl.h: No such file or directory
Fix: not a fix
```
##### Suggested fix
install libssl-dev


then build again

Slow start
----------
WORKAROUND:
```sh
make warm
```

## Others

| # | Problem | Cause | Solution |
|---|:--|---|---|
| 1 | lockfile is stale | a merge | run `pnpm install` |
| 2 | `a \\| b: broken pipe` | head | set pipefail off |
| 3 | flaky login | ? | TBD |

Error: disk quota exceeded
Fix: prune images

Error: no route to host
Fix: start the VPN

### Still a mystery
It hangs on Fridays.
"""
FIXES = {
    "Port in use": "stop the old dev server",
    "Tests share rows": "clear the tables first",
    "Missing header": "install libssl-dev\n\n\nthen build again",
    "Slow start": "make warm",
    "lockfile is stale": "run `pnpm install`",
    "a | b: broken pipe": "set pipefail off",
    "disk quota exceeded": "prune images",
    "no route to host": "start the VPN",
}
FORMAT_1 = """\
# Error log

## a0123456789abc `KeyError: 'id'` (2026-01-05T10:00:00Z)

    9abc| Traceback (most recent call last):
    9abc|   File "/home/ann/app.py", line 3, in load
    9abc|     return row["id"]
    9abc| KeyError: 'id'

Fix for a0123456789abc (1f2e):

    1f2e| rename the column
    1f2e| and load again

## a1123456789abd `connect to localhost:5432: connection refused` (2026-01-05T10:00:01Z)

Fix for a1123456789abd: `start it`

<!-- agentmem:revision 0123456789ab -->
"""


def fixes(memory):
    return {error["title"]: error["fix"] for error in memory.errors()}


def write_log(text, **options):
    LOG.parent.mkdir(exist_ok=True)
    LOG.write_text(text, **options)


def git(*words):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run(["git", *identity, *words], check=True, capture_output=True)


def commit():
    git("add", "-A")
    git("commit", "-m", "more")


@pytest.fixture
def clone(new_store, tmp_path, messages):
    """Opens a memory that has only the file."""

    def opened():
        new_store()
        folder = tmp_path / f"clone{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        shutil.copy(LOG, folder)
        return Memory(folder, notify=messages.append)

    return opened


def test_a_captured_error_enters_the_file_with_its_fix_and_only_its_cause(cli, clone):
    Path("users.csv").write_text("1,Ann Lee,ann@example.com,4111 1111 1111 1111\n")
    command = ["sh", "-c", "cat users.csv /home/ann/gone.csv users.csv >&2"]
    cli("init")
    empty = LOG.read_text()
    output = cli("run", "join", "--", *command, expect=1).stderr.partition("agentmem:")[0]
    cli("log-error", "another")
    cli("compact")
    assert "gone.csv" not in LOG.read_text()
    [error] = cli.json("errors", "gone.csv")
    assert "Ann Lee" in error["message"]
    assert "gone.csv" in Path(".agentmem/STATE.md").read_text()

    said = cli("fix", error["fingerprint"], "ask ops@example.com for it").stderr
    assert "cat: ~/gone.csv: No such file" in said
    assert "ask [e-mail] for it" in said
    added = LOG.read_text().removeprefix(empty)
    assert not any(private in added for private in ("Ann", "@example", "4111", "/home/ann"))
    assert cli.json("errors", "gone.csv")[0]["fix"] == "ask ops@example.com for it"
    with clone() as other:
        assert other.log_error(output)["fix"] == "ask [e-mail] for it"
        assert other.log_error(f"{output}cp: x: Permission denied")["similar"]


def test_logging_a_captured_error_writes_only_what_was_logged(memory):
    memory.run("a", ["sh", "-c", "echo 'Ann Lee' >&2; echo 'fatal: no key' >&2; exit 1"])
    assert memory.log_error("fatal: no key")["count"] == 2
    assert "no key" in LOG.read_text()
    assert "Ann Lee" not in LOG.read_text()


def test_a_captured_error_stays_private_through_export_and_repair(memory, new_store, tmp_path):
    memory.run("a", ["sh", "-c", "echo 'fatal: row of Ann' >&2; exit 1"])
    memory.log_error("KeyError: 'id'", fix="rename it")
    memory.export(exported := io.BytesIO())
    new_store()
    with Memory(tmp_path / "other") as other:
        other.import_(io.BytesIO(exported.getvalue()))
        other.doctor(repair=True)
        assert other.log_error("KeyError: 'id'\nOSError: full\nfatal: x y")["similar"]
        assert other.errors("Ann")
    assert "Ann" not in (tmp_path / "other/ERROR_LOG.md").read_text()


def test_an_entry_renders_as_its_title_its_output_and_its_fix(memory):
    memory.log_error("<b>a</b> &amp;\n\nfatal: no `key`", fix="run `make key`")
    html = MarkdownIt().render(LOG.read_text())
    assert "<h2><code>fatal: no `key`</code> (b" in html
    assert "&lt;b>a&lt;/b> &amp;amp;\n" in html
    assert ":</strong> run <code>make key</code></p>" in html


@pytest.mark.parametrize("saved", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
def test_a_hand_kept_log_is_read_and_what_is_not_is_named(memory, messages, saved):
    write_log(KEPT_BY_HAND, **saved)
    assert fixes(memory) == FIXES
    unread = [message for message in messages if "is not read" in message]
    assert [message.split("'")[1] for message in unread] == ["flaky login", "Still a mystery"]
    error = memory.log_error("Error: listen EADDRINUSE: address already in use :::3000")
    assert error["similar"]["fix"] == "stop the old dev server"
    assert memory.log_error("disk quota exceeded")["fix"] == "prune images"


def test_compact_leaves_a_persons_text_as_it_is(memory, clone):
    write_log(KEPT_BY_HAND)
    memory.log_error("a stale error\nwith two lines")
    memory.log_error("a fixed error", fix="mend it")
    ending = "\n## My own\n\nSolution: mine\n"
    LOG.write_text(LOG.read_text() + ending)
    memory.fix(memory.errors("Slow start")[0]["fingerprint"], "make warmer")
    memory.compact(older_than=0)
    text = LOG.read_text()
    assert text.startswith(KEPT_BY_HAND + "\n## `a fixed error`")
    assert ending in text
    assert (text.count("agentmem:revision"), text.count("stale error")) == (1, 0)
    expected = FIXES | {"a fixed error": "mend it", "My own": "mine", "Slow start": "make warmer"}
    for _ in range(2):
        with clone() as other:
            assert fixes(memory) == fixes(other) == expected
        LOG.unlink()
        memory.log_error("a fixed error")


@pytest.mark.parametrize("typed_on", ["main", "side"])
@pytest.mark.parametrize("read_first", [True, False])
def test_a_merge_never_puts_a_fix_under_another_error(cli, new_store, typed_on, read_first):
    git("init", "-b", "main")
    cli("log-error", "fatal: the first")
    commit()
    git("branch", "side")
    for branch in ("side", "main"):
        git("checkout", branch)
        git("clean", "-fdx", "-e", ".gitignore")
        new_store()
        if branch == typed_on:
            cli("errors")
            LOG.write_text(LOG.read_text() + "Fix: for the first\n")
            if read_first:
                cli("errors")
        else:
            cli("log-error", "fatal: the second")
        commit()
    git("merge", "side")
    listed = cli("errors", "--json")
    found = {error["title"]: error["fix"] for error in cli.json("errors")}
    assert found["fatal: the second"] is None
    assert found["fatal: the first"] == "for the first" or "is not read" in listed.stderr
    assert found["fatal: the first"] or not read_first
    cli("compact")
    assert not cli.json("errors", "second", "--fixed")


def test_fixes_in_a_file_of_format_1_still_show(memory):
    write_log(FORMAT_1)
    lines = ['  File "/app/app.py", line 9, in load', '    return row["id"]', "KeyError: 'id'"]
    error = memory.log_error("\n".join(lines))
    assert (error["fingerprint"], error["count"]) == ("a0123456789abc", 2)
    assert error["fix"] == "rename the column\nand load again"
    for port in (5432, 6379):  # which that format took for one error
        error = memory.log_error(f"connect to localhost:{port}: connection refused")
        assert (error["fix"], error["similar"]["fix"]) == (None, "start it")
    memory.compact()
    assert LOG.read_text().startswith(FORMAT_1.partition("<!--")[0])


@pytest.mark.sqlite_only
def test_fixes_in_a_store_of_format_1_still_show(memory):
    LOG.parent.mkdir()
    stored = (ROOT / "fixtures/stores/format-1/memory.db.gz").read_bytes()
    Path(".agentmem/memory.db").write_bytes(gzip.decompress(stored))
    [old] = memory.errors(fixed=True)
    error = memory.log_error(old["message"])
    assert (error["fingerprint"], error["fix"]) == (old["fingerprint"], old["fix"])


def test_a_mask_in_a_typed_fix_is_named(memory, messages):
    memory.log_error("fatal: denied", fix="use password=hunter22")
    LOG.write_text(LOG.read_text() + "\n## No login\nFix: use password=hunter33\n")
    assert set(fixes(memory).values()) == {"use password=[redacted]"}
    assert len([message for message in messages if "looks like a secret" in message]) == 2
