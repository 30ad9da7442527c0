"""Stand-ins for the runners of GitHub and GitLab, which play the real YAML in examples/ci/.

Shell steps run for real, each attempt in a folder of its own. Only the checkout, the cache and
the `${{ }}` expressions are imitated.
"""

import json
import os
import re
import shutil
import subprocess
from string import Template

import yaml
from conftest import ROOT

EXAMPLES = ROOT / "examples/ci"


def load(path):
    return yaml.safe_load(path.read_text())


class Attempt:
    def __init__(self, service, environment):
        self.service = service
        service.attempts += 1
        self.home = service.folder / f"runner-{service.attempts}"
        self.workspace = self.home / "checkout"
        shutil.copytree(service.repository, self.workspace)
        self.environment = environment
        self.log = self.summary = ""
        self.passed = True

    def shell(self, script, environment):
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
            cwd=self.workspace,
            env=os.environ | {"WORLD": str(self.service.world)} | self.environment | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        self.log += done.stdout
        return done.returncode == 0

    def save(self, key, paths):
        found = [path for path in paths if (self.workspace / path).exists()]
        if found:
            self.service.cache[key] = paths, {p: (self.workspace / p).read_bytes() for p in found}

    def restore(self, key):
        for path, content in self.service.cache[key][1].items():
            (self.workspace / path).parent.mkdir(exist_ok=True)
            (self.workspace / path).write_bytes(content)


class Service:
    """What outlives a runner: the repository, the cache, and the world that the steps act on."""

    def __init__(self, folder):
        self.folder, self.cache, self.attempts = folder, {}, 0
        self.repository, self.world = folder / "repository", folder / "world"
        shutil.copytree(ROOT / "fixtures/ci/project", self.repository)
        (self.repository / ".git").mkdir()
        self.world.mkdir()
        (self.world / "log").touch()

    def effects(self):
        return (self.world / "log").read_text().splitlines()


class GitHub(Service):
    def play(self, attempt, region="eu", run=7, restore_with=None, dies=False):
        job = load(EXAMPLES / "github-workflow.yml")["jobs"]["release"]
        job["steps"][1]["with"] = restore_with or {}
        variables = {"ACTIONS": "true", "RUN_ID": run, "RUN_ATTEMPT": attempt, "JOB": "release"}
        played = GitHubAttempt(self, {f"GITHUB_{k}": str(v) for k, v in variables.items()})
        played.environment["GITHUB_WORKSPACE"] = str(played.workspace)
        context = {
            "github.run_attempt": str(attempt),
            "matrix.region": region,
            "toJSON(matrix)": json.dumps({"region": region}, indent=2),
        }
        played.environment |= played.expanded(job["env"], context)
        played.passed = played.steps(job["steps"][: -1 if dies else None], context)
        return played


class GitHubAttempt(Attempt):
    def steps(self, steps, context):
        passed = True
        for step in steps:
            condition = step.get("if", "")
            if (passed or "always()" in condition) and self.holds(condition, context):
                outputs = {}
                passed &= (self.run if "run" in step else self.use)(step, context, outputs)
                context |= {f"steps.{step.get('id')}.outputs.{k}": v for k, v in outputs.items()}
        return passed

    def run(self, step, context, outputs):
        assert "${{" not in step["run"], "a value pasted into a script could be run as code"
        names = ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STEP_SUMMARY")
        files = {name: self.home / name for name in names}
        for file in files.values():
            file.write_text("")
        variables = {name: str(file) for name, file in files.items()}
        passed = self.shell(step["run"], variables | self.expanded(step.get("env", {}), context))
        outputs |= assignments(files["GITHUB_OUTPUT"])
        self.environment |= assignments(files["GITHUB_ENV"])
        self.summary += files["GITHUB_STEP_SUMMARY"].read_text()
        return passed

    def use(self, step, context, outputs):
        action, given = step["uses"].partition("@")[0], self.expanded(step.get("with", {}), context)
        cache = self.service.cache
        if action == "actions/cache/save":
            assert given["key"] not in cache, "an entry cannot be changed"
            self.save(given["key"], given["path"].splitlines())
        elif action == "actions/cache/restore":
            # The newest entry with that prefix, and with its paths spelt the same.
            for key in reversed(cache):
                same_paths = cache[key][0] == given["path"].splitlines()
                if key.startswith(given["restore-keys"]) and same_paths:
                    self.restore(key)
                    outputs["cache-matched-key"] = key
                    break
        elif action != "actions/checkout":
            composite = load(ROOT / action / "action.yml")
            defaults = {k: v["default"] for k, v in composite.get("inputs", {}).items()}
            inputs = self.expanded(defaults, context) | given
            own = context | {f"inputs.{name}": value for name, value in inputs.items()}
            return self.steps(composite["runs"]["steps"], own)
        return True

    def holds(self, condition, context):
        tests = [each for each in condition.split(" && ") if each not in ("", "always()")]
        pairs = (re.fullmatch(r"(\S+) != '(.*)'", each).groups() for each in tests)
        return all(self.value(name, context) != other for name, other in pairs)

    def expanded(self, mapping, context):
        return {
            name: re.sub(r"\$\{\{ (\S+) }}", lambda found: self.value(found[1], context), text)
            for name, text in mapping.items()
        }

    def value(self, name, context):
        if name.startswith("env."):
            return self.environment.get(name.removeprefix("env."), "")
        return context.get(name, "") if name.startswith("steps.") else context[name]


def assignments(file):
    values, lines = {}, iter(file.read_text().splitlines())
    for line in lines:
        name, operator, value = re.fullmatch(r"(\w+)(=|<<)(.*)", line).groups()
        values[name] = value if operator == "=" else "\n".join(iter(lines.__next__, value))
    return values


class GitLab(Service):
    def play(self, attempt, region="eu", run=7, dies=False):
        recipe = load(EXAMPLES / "gitlab-ci.yml")
        job = recipe[recipe["release"]["extends"]] | recipe["release"]
        variables = {
            "GITLAB_CI": "true",
            "CI_PIPELINE_ID": str(run),
            "CI_JOB_ID": str(1000 + self.attempts),
            "CI_JOB_NAME": f"release: [{region}]",
            "CI_JOB_NAME_SLUG": f"release---{region}",
            "CI_NODE_INDEX": str(job["parallel"]["matrix"][0]["REGION"].index(region) + 1),
            "REGION": region,
        }
        played = Attempt(self, job["variables"] | variables)
        key = Template(job["cache"]["key"]).substitute(variables)
        if key in self.cache:
            played.restore(key)
        played.passed = played.shell("\n".join(job["before_script"] + job["script"]), {})
        if not dies:
            played.shell("\n".join(job["after_script"]), {})
            if played.passed or job["cache"].get("when") == "always":
                played.save(key, job["cache"]["paths"])
            played.summary = (played.workspace / job["artifacts"]["paths"][0]).read_text()
        return played
