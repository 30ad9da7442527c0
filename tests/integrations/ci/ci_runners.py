"""Stand-ins for the runners of GitHub and GitLab, which play the real YAML in examples/ci/.

Shell steps run for real, each attempt in a folder of its own. Only the checkout, the cache and
the `${{ }}` expressions are imitated, which lets a test break the cache in ways that act cannot.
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
        script = script.replace("sleep 5", ":")  # this cache is never slow
        with (self.home / "log").open("w+") as log:  # a pipe would make us wait for orphans
            done = subprocess.run(
                ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
                cwd=self.workspace,
                env=os.environ
                | {"WORLD": str(self.service.world)}
                | self.environment
                | environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=120,
            )
            log.seek(0)
            self.log += log.read()
        assert "internal error" not in self.log, self.log
        return done.returncode == 0

    def save(self, key, path):
        root = self.workspace / path
        files = [file for file in [root, *root.rglob("*")] if file.is_file()]
        if files:
            content = {file.relative_to(self.workspace): file.read_bytes() for file in files}
            self.service.cache[key] = path, content

    def restore(self, key):
        for path, content in self.service.cache[key][1].items():
            (self.workspace / path).parent.mkdir(parents=True, exist_ok=True)
            (self.workspace / path).write_bytes(content)

    @property
    def ticket(self):
        return re.search(r"(\S+) agentmem settle STEP", self.summary)[1]


class Service:
    """What outlives a runner: the repository, the cache, and the world that the steps act on."""

    def __init__(self, folder):
        self.folder, self.cache, self.attempts = folder, {}, 0
        self.settings = {}  # the project's variables and secrets
        self.repository, self.world = folder / "repository", folder / "world"
        shutil.copytree(ROOT / "fixtures/ci/project", self.repository)
        (self.repository / ".git").mkdir()
        (self.repository / ".git/HEAD").write_text("ref: refs/heads/main\n")
        self.world.mkdir()
        (self.world / "log").touch()

    def effects(self):
        return (self.world / "log").read_text().splitlines()

    def count(self, effect):
        return sum(line.startswith(effect) for line in self.effects())

    def saved(self):
        """The content of the newest database in the cache."""
        files = (item for _, content in self.cache.values() for item in content.items())
        return [content for path, content in files if ".db" in path.name][-1]


class GitHub(Service):
    is_read_only = False

    def play(self, attempt, region="eu", run=7, restore_with=None, dies=False, script=None):
        job = load(EXAMPLES / "github-workflow.yml")["jobs"]["release"]
        steps = job["steps"]
        steps[1]["with"] |= restore_with or {}
        if script:
            steps[2:-1] = [{"run": line} for line in script]
        variables = {"ACTIONS": "true", "RUN_ID": run, "RUN_ATTEMPT": attempt, "JOB": "release"}
        played = GitHubAttempt(self, {f"GITHUB_{k}": str(v) for k, v in variables.items()})
        (played.home / "temp").mkdir()
        played.environment["RUNNER_TEMP"] = str(played.home / "temp")
        played.environment["GITHUB_WORKSPACE"] = str(played.workspace)
        context = {
            "github.run_attempt": str(attempt),
            "matrix.region": region,
            "toJSON(matrix)": json.dumps({"region": region}, indent=2),
        }
        for name, value in self.settings.items():
            context[f"vars.{name}"] = context[f"secrets.{name}"] = value
        played.environment |= played.expanded(job["env"], context)
        played.passed = played.steps(steps[:-1] if dies else steps, context)
        return played


class GitHubAttempt(Attempt):
    def steps(self, steps, context):
        passed = True
        for step in steps:
            condition = step.get("if", "always()" if passed else "''")
            if (passed or "always()" in condition) and self.evaluate(condition, context):
                outputs = {}
                succeeded = (self.run if "run" in step else self.use)(step, context, outputs)
                context |= {f"steps.{step.get('id')}.outputs.{k}": v for k, v in outputs.items()}
                context[f"steps.{step.get('id')}.outcome"] = "success" if succeeded else "failure"
                passed &= succeeded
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
            if given["key"] not in cache and not self.service.is_read_only:  # else it only warns
                self.save(given["key"], given["path"])
        elif action == "actions/cache/restore":
            # The exact key, or else the newest with the prefix, and with its path spelt the same.
            prefix = given.get("restore-keys", given["key"])
            keys = [k for k in cache if k.startswith(prefix) and cache[k][0] == given["path"]]
            if keys:
                found = given["key"] if given["key"] in keys else keys[-1]
                outputs["cache-matched-key"] = found
                outputs["cache-hit"] = json.dumps(found == given["key"])
                if "lookup-only" not in given:
                    self.restore(found)
        elif action != "actions/checkout":
            composite = load(ROOT / action / "action.yml")
            defaults = {k: v["default"] for k, v in composite.get("inputs", {}).items()}
            inputs = self.expanded(defaults, context) | given
            own = context | {f"inputs.{name}": value for name, value in inputs.items()}
            return self.steps(composite["runs"]["steps"], own)
        return True

    def expanded(self, mapping, context):
        def text(expression):
            value = self.evaluate(expression[1], context)
            return value if isinstance(value, str) else json.dumps(value)

        return {name: re.sub(r"\$\{\{ (.+?) }}", text, str(each)) for name, each in mapping.items()}

    def evaluate(self, expression, context):
        known = context | {f"env.{name}": value for name, value in self.environment.items()}
        python = expression.replace("&&", "and").replace("||", "or").replace("always()", "True")
        names = r"toJSON\(\w+\)|\w+(?:\.[\w-]+)+"
        return eval(re.sub(names, lambda name: repr(known.get(name[0], "")), python))


def assignments(file):
    values, lines = {}, iter(file.read_text().splitlines())
    for line in lines:
        name, operator, value = re.fullmatch(r"(\w+)(=|<<)(.*)", line).groups()
        values[name] = value if operator == "=" else "\n".join(iter(lines.__next__, value))
    return values


class GitLab(Service):
    def play(self, attempt, region="eu", run=7, dies=False, script=None, role="protected"):
        """`attempt` is None for a GitLab that does not count retries."""
        recipe = load(EXAMPLES / "gitlab-ci.yml")
        job = recipe[recipe["release"]["extends"]] | recipe["release"]
        played = Attempt(self, {})
        variables = {
            "GITLAB_CI": "true",
            "CI_PIPELINE_ID": str(run),
            "CI_PROJECT_DIR": str(played.workspace),
            "CI_JOB_ID": str(1000 + self.attempts),
            "CI_JOB_NAME": f"release: [{region}]",
            "CI_JOB_NAME_SLUG": f"release---{region}",
            "CI_JOB_RETRY_COUNT": str(attempt - 1) if attempt else "",
            "CI_NODE_INDEX": str(job["parallel"]["matrix"][0]["REGION"].index(region) + 1),
            "REGION": region,
        }
        own = {k: Template(v).substitute(variables) for k, v in job["variables"].items()}
        played.environment = own | variables | self.settings
        key = Template(job["cache"]["key"]).substitute(variables)
        if not job["cache"].get("unprotect"):
            key += f"-{role}"
        if key in self.cache:
            played.restore(key)
        played.passed = played.shell(
            "\n".join(job["before_script"] + (script or job["script"])), {}
        )
        if not dies:
            played.shell("\n".join(job["after_script"]), {})
            if played.passed or job["cache"].get("when") == "always":
                played.save(key, *job["cache"]["paths"])
            played.summary = (played.workspace / job["artifacts"]["paths"][0]).read_text()
        return played
