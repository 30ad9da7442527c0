"""No output and no ERROR_LOG.md crashes its reader, or takes more work than its size calls for."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentmem.errors.digest import Digest
from agentmem.errors.similarity import Terms, likeness
from agentmem.layers.error_compaction import compacted
from agentmem.layers.error_reader import Log
from agentmem.layers.layer import stamp_in

pytestmark = pytest.mark.sqlite_only

OUTPUT = [
    "\n", " ", "  ", "\t", ":", "1", "²", "٣", "5432", "port ", "localhost", "/", "@", "a.b", "1h",
    "E   ", "[ERROR] ", "npm ERR! ", "KeyError: ", "error: ", "warning: ", "● ", " at ", "--> ",
    'File "', '", line ', "^", "|", "> ", "____", "(", ")", "Caused by: ", " … ", "port=", "#",
]  # fmt: skip
MARKDOWN = [
    "\n", "\n\n", " ", "#", "## ", "### ", "Fix", "Error", ":", "**", "`", "```", "|", "|---|",
    "- ", "---", "===", "x", "a0123456789abc", " for ", " (b0123456789abc, 2026-01-05T10:00:00Z)",
    "<!--9abc-->", "    9abc| ", "</pre>", "<!-- agentmem:revision 1 -->",
    "<details><summary>Output of b0123456789abc</summary><pre>",
]  # fmt: skip


@settings(max_examples=300)
@given(st.lists(st.sampled_from(OUTPUT), max_size=30).map("".join) | st.binary())
def test_any_output_is_read(output):
    digest = Digest(output)
    assert digest.title.strip()
    assert Terms.load(digest.terms.dump()).words == digest.terms.words
    assert likeness(digest.terms, digest.terms) in (0, 1)


@settings(max_examples=300)
@given(st.lists(st.sampled_from(MARKDOWN), max_size=30).map("".join))
def test_any_markdown_is_read(text):
    log = Log(text, lambda line: True)
    assert all(id.partition(" ")[0].isalnum() and entry for id, entry in log.entries)
    theirs = [line for at, line in enumerate(log.lines) if line and at not in log.owners]
    left = compacted(log, lambda id: False).split("\n")
    assert [line for line in left if line and not stamp_in(line)] == theirs


def test_no_repetition_is_slow():
    """Work that grew with the square of any of these would take minutes, far past the limit."""
    script = r"""
import resource
resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
from agentmem.errors.digest import Digest
from agentmem.errors.personal import mask_personal
from agentmem.layers.error_reader import Log
for piece in ("1h", "a@", "a.", "/a", "1 ", "1:", "`", " ", "E   x\n", "KeyError: 1\n"):
    Digest("error " + piece * (60_000 // len(piece)) + "x")
    mask_personal("@/home/" + piece * 100_000)
for start in ("## a0123456789abc ", "## ", "Fix: ", "## x\nFix: y\n", "|a|Fix|\n|-|-|\n"):
    for piece in ("`", " ", "*", " (", "|", "\n"):
        Log(start + piece * 100_000 + "x", lambda line: False)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
