"""Runs a small job twice, and draws its tree: python docs/tree_picture.py > docs/tree.svg"""

import io
import os
import re
import subprocess
import tempfile

from rich.console import Console
from rich.terminal_theme import TerminalTheme

from agentmem import Memory
from agentmem.cli.tree import paint
from agentmem.tree.outline import outline

NIGHTLY = """
agentmem run fetch --why "get today's listings" -- sleep "$FETCH"
seq 240 | agentmem each score --jobs 8 --retries 1 --retry-delay 0 -- sh -c '
  sleep 0.05
  [ "$TROUBLE" ] || exit 0
  case $0 in
    *7) mkdir "tried-$0" 2> /dev/null && exit 1 ;;
    *40 | *80 | *20) echo "ValueError: the listing has no price" >&2; exit 1 ;;
  esac
  exit 0' {}
agentmem run report --why "sum up the scores" -- sleep 0.4
agentmem run upload --retries 1 --retry-delay 0 -- sh -c '
  sleep 0.5; [ "$TROUBLE" ] && mkdir tried 2> /dev/null || exit 0
  echo "curl: (22) The requested URL returned error: 503" >&2; exit 22'
agentmem run announce --why "mail 40,000 subscribers" -- sh -c '
  sleep 0.6; [ -z "$TROUBLE" ] || kill -9 $$'
"""

# Black, red, green, yellow, blue, magenta, cyan and white.
COLOURS = ["484f58", "ff7b72", "3fb950", "e3b341", "58a6ff", "d2a8ff", "39c5cf", "e6edf3"]
THEME = TerminalTheme((13, 17, 23), (230, 237, 243), [tuple(bytes.fromhex(c)) for c in COLOURS])
# Rich's own template fetches a font, which GitHub does not allow an image to do.
TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
text {{ font: {char_height}px Menlo, "DejaVu Sans Mono", Consolas, monospace }}
{styles}
</style>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{matrix}</g>
</svg>"""

os.environ.pop("AGENTMEM_URL", None)
with tempfile.TemporaryDirectory() as folder:
    for night in ({"FETCH": "0.5", "TROUBLE": ""}, {"FETCH": "2", "TROUBLE": "yes"}):
        environment = os.environ | night | {"AGENTMEM_DIR": f"{folder}/.agentmem"}
        job = ["agentmem", "job", "nightly", "--", "sh", "-c", NIGHTLY]
        subprocess.run(job, cwd=folder, env=environment, capture_output=True)
    console = Console(file=io.StringIO(), record=True, width=110)
    with Memory(f"{folder}/.agentmem", notify=lambda message: None) as memory:
        [run] = memory.sessions(problems=True)
        memory.fix(memory.errors("no price")[0]["fingerprint"], "skip listings that are sold out")
        paint(outline(memory.in_session(run["name"])._project), console)
picture = console.export_svg(title="agentmem tree", theme=THEME, code_format=TEMPLATE)
print(re.sub(r' clip-path="[^"]*"', "", picture))
