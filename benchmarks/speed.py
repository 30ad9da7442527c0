"""Times every command on an empty and a large store, beside the peers, and prints Markdown.

It installs a byte-compiled copy of this checkout and the peers into a virtual environment under
--work, and keeps the large store there for the next run.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = ["langgraph", "langgraph-checkpoint-sqlite", "dbos"]
PARTS = ["processes", "commands", "hooks", "lists", "rates", "interfaces", "bulk"]
QUIET = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false", "DO_NOT_TRACK": "1"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"some of: {' '.join(PARTS)}")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "agentmem-bench"))
    parser.add_argument("--scale", type=float, default=1, help="of the large store, such as 0.1")
    options = parser.parse_args()
    venv = options.work.resolve() / "venv"
    if Path(sys.prefix) == venv:
        import measures

        measures.report(options.parts, venv.parent, options.scale)
        return

    unwanted = ("AGENTMEM_", "PYTHON", "GITHUB_", "GITLAB_", "DBOS", "OTEL_")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)} | QUIET
    environment["PATH"] = f"{venv}/bin{os.pathsep}{os.environ['PATH']}"
    python = venv / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    install = [python, "-m", "pip", "install", "--quiet", f"{HERE.parent}[mcp]", *PEERS]
    subprocess.run(install, check=True, env=environment, stdout=sys.stderr)
    os.execve(python, [python, __file__, *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
