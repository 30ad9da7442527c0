"""Runs a small release, and draws its tree: python docs/tree_picture.py > docs/tree.svg"""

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

RELEASE = """
export AGENTMEM_SESSION=release AGENTMEM_DIR=.agentmem
agentmem run freeze --why "no more merges" -- sleep 0.2
agentmem run changelog --why "tell users what changed" -- sleep 0.5
agentmem run test --why "the whole suite" -- sleep 3
agentmem run build/linux -- sleep 1.8 & sleep 0.2
agentmem run build/macos -- sleep 2.4 & sleep 0.2
agentmem run build/source -- sleep 0.7 & wait
agentmem run sign --why "prove that it is ours" -- sleep 0.4
agentmem run upload --why "publish the packages" --retries 1 -- sh -c '
  sleep 1; mkdir tried 2> /dev/null || exit 0
  echo "curl: (22) The requested URL returned error: 503" >&2; exit 22'
agentmem run mirror/eu -- sleep 0.8 & sleep 0.2
agentmem run mirror/us -- sleep 1.1 & wait
agentmem run announce --why "mail 40,000 subscribers" -- sh -c 'sleep 0.6; kill -9 $$'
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
    subprocess.run(["sh", "-c", RELEASE], cwd=folder, capture_output=True)
    console = Console(file=io.StringIO(), record=True, width=88)
    with Memory(f"{folder}/.agentmem", "release") as memory:
        paint(outline(memory._project), console)
picture = console.export_svg(title="agentmem tree", theme=THEME, code_format=TEMPLATE)
print(re.sub(r' clip-path="[^"]*"', "", picture))
