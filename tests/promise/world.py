"""Random scripts, and the small world that they act on.

Every step has one effect: it writes a value to `world/`, made from all that the step may depend on,
and notes that in a journal. A clean run, without agentmem, says what the world should be.
"""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

from agentmem import Memory

# effect NAME OWN_INPUT DEPENDENCY…   Faults strike before or after the effect, once.
EFFECT = r"""#!/bin/sh
root=${0%/*} name=$1 own=$2
shift 2
[ "$own" != - ] || own=$(cat)
[ "$own" != here ] || own=${PWD##*/}
strike() {
  [ -e "$root/../fault" ] && read -r who when what < "$root/../fault" || return 0
  [ "$who $when" = "$name $1" ] || return 0
  rm "$root/../fault"
  case $what in kill) kill -9 0 ;; timeout) exit 124 ;; *) exit 1 ;; esac
}
strike before
[ "$name" != pause"$own" ] || exit 0
value=$(cd "$root"; { echo "$name $own"; for each; do cat $each; done; } | cksum | tr -d ' ')
echo "$value" > "$root/world/$name"
echo "$name ${AGENTMEM_KEY:-none} $value" >> "$root/../journal"
strike after
echo "$value"
"""
FUNCTION = """\
import os, subprocess, sys
def effect(*words):
    if not os.path.exists("../clean"):
        os.environ["AGENTMEM_KEY"] = memory.show("/" + name)["key"]
    done = subprocess.run(["./effect", *words], stdout=subprocess.PIPE, text=True)
    if done.returncode == 124:
        raise TimeoutError
    done.check_returncode()
    return done.stdout.strip()
name, idempotent, *words = sys.argv[1:]
if os.path.exists("../clean"):
    effect(name, *words)
else:
    import agentmem
    try:
        (memory := agentmem.Memory()).step(name, effect, name, *words, idempotent=bool(idempotent))
    except agentmem.NeedsDecision as refusal:
        print(refusal.worded(lambda way: way.as_command()), file=sys.stderr)
        sys.exit(75)
"""
# What `run` and `each` come to when there is no memory.
WITHOUT_MEMORY = r"""#!/bin/bash
kind=$1
while [ "$1" != -- ]; do shift; done
shift
[ "$kind" = each ] || exec "$@"
while read -r item; do "${@//\{\}/$item}" < /dev/null || exit; done
"""
PLAIN = ["argument", "file", "variable"]
KINDS = [*PLAIN, "folder", "stdin", "pipe", "function", "nested", "each", "loop"]
INPUTS = ["argument", "file", "variable", "folder", "stdin"]


class World:
    def __init__(self, base, random):
        self.base, self.random = base, random
        self.project = base / "project0"
        for folder in ("world", "a", "b"):
            (self.project / folder).mkdir(parents=True)
        (base / "journal").touch()
        for name, text in (("effect", EFFECT), ("function.py", FUNCTION)):
            self.write(name, text)
        (self.project / "effect").chmod(0o755)
        (self.project / ".agentmem").mkdir()
        self.lines, self.earlier, self.fans = [], [], []
        self.effects = {}  # for the name of each effect, its step and whether that is idempotent
        self.asked = Counter()  # how often a person has said that a step is to run again
        self.piped = set()
        for name in INPUTS:
            self.write(name, "a")
        for name in ("each", "loop"):
            self.write(f"{name}.list", "x\ny\n")

    def write(self, name, text):
        (self.project / name).write_text(text)

    # Writing the script

    def add_step(self, kind=None):
        kind = kind or self.random.choice(KINDS)
        name = f"s{len(self.lines)}"
        if kind == "nested":
            inner = [
                self._plain(f"{name}n{n}", self.random.choice(PLAIN[1:]), f"{name}/")
                for n in range(2)
            ]
            self.write(f"{name}.sh", "\n".join(inner))
            line = f"agentmem run {name} {self._flag()} -- bash -e {name}.sh"
        elif kind in ("each", "loop"):
            line = self._fan_out(name, kind)
        else:
            line = self._plain(name, kind, "")
        self.lines.append(f"./effect pause{len(self.lines)} {len(self.lines)}\n{line}")
        self.write("script.sh", "\n".join(["set -eo pipefail", *self.lines, ""]))

    def _flag(self):
        return self.random.choice(["", "--idempotent"])

    def _plain(self, name, kind, scope):
        flag = self._flag()
        self.effects[name] = (scope + name, bool(flag))
        needs = " ".join(
            f"'world/{each}'" for each in self.earlier + [f"{fan}-*" for fan, _ in self.fans]
        )
        self.earlier.append(name)
        run, effect = f"agentmem run {name} {flag}", f"./effect {name}"
        python = sys.executable
        if kind in ("stdin", "pipe"):
            self.piped.add(name)
        return {
            "argument": f'{run} -- {effect} "$(cat argument)" {needs}',
            "file": f"{run} --input-file file -- {effect} . file {needs}",
            "variable": f"""{run} -- sh -c '{effect} "$TARGET" "$@"' sh {needs}""",
            "folder": f'(cd "$(cat folder)"; {run} -- .{effect} here {needs})',
            "stdin": f"{run} -- {effect} - {needs} < stdin",
            "pipe": f"cat stdin | {run} -- {effect} - {needs}",
            "function": f"""{python} function.py {name} '{flag}' "$(cat argument)" {needs}""",
        }[kind]

    def _fan_out(self, name, kind):
        flag, item = self._flag(), "{}" if kind == "each" else "$item"
        for each in "xyzw":
            self.effects[f"{name}-{each}"] = (f"{name}/{each}", bool(flag))
        same_item = [f"{fan}-{item}" for fan, its_kind in self.fans if its_kind == kind]
        needs = " ".join(f"world/{each}" for each in self.earlier + same_item)
        self.fans.append((name, kind))
        effect = f"./effect {name}-{item} . {needs}"
        if kind == "each":
            return f"agentmem each {name} {flag} -- {effect} < each.list"
        body = f"agentmem run {name}/$item {flag} -- {effect}"
        return f"cat loop.list | while read -r item; do {body}; done"

    # What happens between two starts

    def edit(self):
        name = self.random.choice(INPUTS)
        self.write(name, "b" if (self.project / name).read_text() == "a" else "a")

    def lengthen(self, kind):
        listed = (self.project / f"{kind}.list").read_text().split()
        self.write(f"{kind}.list", "\n".join("xyzw"[: len(listed) + 1]) + "\n")

    def move(self):
        self.project = self.project.rename(self.base / f"{self.project.name}0")

    def plan_fault(self, who, when, what):
        (self.base / "fault").write_text(f"{who} {when} {what}\n")

    def plan_any_fault(self):
        who = self.random.choice([name for name in self.effects if name[-1] not in "zw"])
        when, what = self.random.choice(
            [("before", "kill"), ("before", "fail"), ("after", "kill"), ("after", "timeout")]
        )
        # What a killed command had read from stdin is not on record.
        self.plan_fault(who, "before" if who in self.piped else when, what)

    # Running

    def start(self, project=None, **environment):
        project = project or self.project
        target = (project / "variable").read_text()
        return subprocess.run(
            ["bash", "script.sh"],
            cwd=project,
            env=os.environ | {"TARGET": target, "PWD": str(project), **environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            start_new_session=True,
            timeout=120,
        )

    def decide(self, said):
        """As an honest person would: look at the world, and paste what a refusal offers."""
        with Memory(self.project / ".agentmem", notify=len) as memory:
            for step in (unknown := memory.resume()["unknown"]):
                happened = [v for _, key, v in self.journal() if key == step["key"]]
                if not happened:
                    memory.settle(step["name"], failed=True)
                elif step["command"].startswith("effect("):
                    memory.settle(step["name"], done=True, data=happened[-1])
                else:
                    memory.settle(step["name"], done=True, stdout=f"{happened[-1]}\n")
        if not unknown and (way := re.search(r"run it again: +(agentmem settle /?(\S+) .*)", said)):
            subprocess.run(way[1], shell=True, cwd=self.project, check=True, capture_output=True)
            self.asked[way[2]] += 1

    def journal(self):
        return [line.split() for line in (self.base / "journal").read_text().splitlines()]

    def doubled(self):
        counts = Counter(name for name, *_ in self.journal())
        return [
            name
            for name, (step, is_idempotent) in self.effects.items()
            if not is_idempotent and counts[name] > 1 + self.asked[step]
        ]

    def values(self, project=None):
        return {
            path.name: path.read_text() for path in Path(project or self.project, "world").iterdir()
        }

    def values_of_a_clean_run(self):
        shutil.rmtree(clean := self.base / "apart", ignore_errors=True)
        shutil.copytree(
            self.project, clean / "project", ignore=shutil.ignore_patterns(".agentmem", "world")
        )
        (clean / "project/world").mkdir()
        (clean / "clean").touch()
        (clean / "agentmem").write_text(WITHOUT_MEMORY)
        (clean / "agentmem").chmod(0o755)
        done = self.start(clean / "project", PATH=f"{clean}:{os.environ['PATH']}")
        assert done.returncode == 0, done.stderr
        return self.values(clean / "project")
