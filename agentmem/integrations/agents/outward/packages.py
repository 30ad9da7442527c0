"""Publishing a package, whose target is its name and version."""

from __future__ import annotations

import json
import os
import re

from agentmem.integrations.agents.outward.actions import Action

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.integrations.agents.outward.invocation import Invocation

    Package = tuple[str, str]  # its name and its version; either may be empty

_FOLDER_OPTIONS = ("-C", "--prefix", "--dir", "--cwd", "--directory", "--project")
_MEMBER_OPTIONS = ("-w", "--workspace", "-F", "--filter", "-p", "--package", "-pl")
_REGISTRY_OPTIONS = (
    "--registry", "--repository", "--repository-url", "--publish-url", "--index", "--host",
    "--source",
)  # fmt: skip
_OTHER_OPTIONS = """
    --tag --access --otp --token -u --username --password -k --api-key -s --manifest-path
    --features --config-file --new-version -x
"""
_WITH_VALUES = " ".join([*_FOLDER_OPTIONS, *_MEMBER_OPTIONS, *_REGISTRY_OPTIONS, _OTHER_OPTIONS])
_LOOKS = (
    "cat", "grep", "jq", "head", "ls", "echo", "test", "node -p", "npm view", "npm info",
    "npm show", "npm pkg get", "pnpm view", "pip index",
)  # fmt: skip
_GRADLE_FILES = ("gradle.properties", "build.gradle", "build.gradle.kts")
_PYTHON = ("twine", "uv", "poetry", "hatch", "flit", "pdm")
_JAVA = ("mvn", "mvnw", "gradle", "gradlew")
# The words after the program that mean publishing, where they are not just `publish`.
_VERBS = {
    "yarn": ("publish", "npm publish"),
    "twine": ("upload",),
    "gem": ("push",),
    "nuget": ("push",),
    "dotnet": ("nuget push",),
    "dart": ("pub publish",),
    "flutter": ("pub publish",),
}
_MANIFESTS = {
    "cargo": "Cargo.toml",
    "dart": "pubspec.yaml",
    "flutter": "pubspec.yaml",
    "deno": "deno.json",
}


def action_of(call: Invocation) -> Action | None:
    operands = _after_the_verb(call)
    is_dry_run = call.has("-n") and call.command.program in ("cargo", "dart", "flutter")
    variables = {name.lower(): value for name, value in call.variables.items()}
    is_dry_run = is_dry_run or variables.get("npm_config_dry_run") in ("true", "1")
    if operands is None or is_dry_run or call.has("-h"):
        return None
    folder = call.path(call.value(*_FOLDER_OPTIONS) or ".")
    if manifest := call.value("--manifest-path"):
        folder = os.path.dirname(call.path(manifest))
    name, version = _package(call, folder, operands)
    if version.endswith("SNAPSHOT"):
        return None  # a snapshot is meant to be published again and again
    name = " ".join(_members(call)) or name or os.path.basename(folder)
    summary = f"publish {name} {version}".strip()
    as_on_disk = Action(summary, "package", name, _registry(call), version=version)
    earlier = [command.words for command in call.earlier]
    git = {word for words in earlier if words[:1] == ["git"] for word in words}
    bumps = _may_bump_version(call)
    if call.has_run or not (bumps or git & {"checkout", "switch", "pull"}):
        return as_on_disk
    # The version is known only afterwards. Until then, the same line is the same action.
    action = Action(f"publish {name}", "package", name, earlier)
    action.provisional = True
    if "pull" in git and not bumps:
        action.likely = as_on_disk
    return action


def _after_the_verb(call: Invocation) -> list[str] | None:
    """The operands of a command that publishes, and None for any other."""
    program = call.command.program
    operands = call.operands(_WITH_VALUES + (" -r" if program in _PYTHON else ""))
    if program in _JAVA:
        verb = "deploy" if program.startswith("mvn") else "publish"
        return [] if verb in operands and not call.has("-m") else None
    if program == "yarn" and operands[:1] == ["workspace"]:
        operands = operands[2:]
    for words in map(str.split, _VERBS.get(program, ("publish",))):
        if operands[: len(words)] == words:
            return operands[len(words) :]
    return None


def _members(call: Invocation) -> list[str]:
    """The packages of a workspace that are picked by name."""
    if call.words[1:2] == ["workspace"]:
        return call.words[2:3]
    return [] if call.command.program in _PYTHON else call.values(*_MEMBER_OPTIONS)


def _registry(call: Invocation) -> str:
    """Nothing for the default one."""
    short = ["-r"] if call.command.program in _PYTHON else []
    named = call.value(*_REGISTRY_OPTIONS, *short) or ""
    return "" if named == "pypi" or "//registry.npmjs.org" in named else named


def _may_bump_version(call: Invocation) -> bool:
    """Whether an earlier command of the line may give the package another version."""
    for command in call.earlier:
        if command.program != "git" and (command.stdout_file or not _only_looks(command.words)):
            text = " ".join([*command.words, command.stdin, command.stdout_file]).lower()
            if re.search(r"(?<!-)version|bump|package\.json|\.toml", text):
                return True
    return False


def _only_looks(words: list[str]) -> bool:
    return not words or any(words[: len(each)] == each for each in map(str.split, _LOOKS))


def _package(call: Invocation, folder: str, operands: list[str]) -> Package:
    program = call.command.program
    if program in _PYTHON:
        return _python_package(call, folder, operands)
    if program in _JAVA:
        pom = re.sub(r"(?s)<parent>.*?</parent>", "", call.read(f"{folder}/pom.xml"))
        gradle = "\n".join(call.read(f"{folder}/{name}") for name in _GRADLE_FILES)
        return "", _first(r"<version>([^<]*)", pom) or _declared("version", gradle)
    if operands and not os.path.isdir(call.path(operands[0])):
        return _newest_archive(call, operands)
    folder = os.path.join(folder, *operands[:1])
    for member in _members(call)[:1]:
        places = [
            f"{folder}/{above}/{member.rpartition('/')[2]}" for above in ("packages", "crates")
        ]
        folder = next(filter(os.path.isdir, [f"{folder}/{member}", *places]), folder)
    manifest = _MANIFESTS.get(program, "package.json")
    text = call.read(f"{folder}/{manifest}")
    if not manifest.endswith(".json"):
        return _declared("name", text), _declared("version", text) or _shared_version(call, folder)
    try:
        fields = dict(json.loads(text))
    except (ValueError, TypeError):
        return "", ""
    return str(fields.get("name", "")), str(fields.get("version", ""))


def _shared_version(call: Invocation, folder: str) -> str:
    """That of the Cargo workspace around the folder."""
    for above in (".", "..", "../..", "../../.."):
        shared = call.read(f"{folder}/{above}/Cargo.toml").partition("[workspace.package]")[2]
        if version := _declared("version", shared):
            return version
    return ""


def _python_package(call: Invocation, folder: str, files: list[str]) -> Package:
    """Named files say the most, unless the line has yet to build them."""
    manifest = call.read(f"{folder}/pyproject.toml")
    project = manifest.partition("[project]")[2] or manifest.partition("[tool.poetry]")[2]
    project = project.partition("\n[")[0]
    declared = _declared("name", project), _declared("version", project)
    built = _newest_archive(call, files or [f"{folder}/dist/*"])
    builds = any("build" in command.words for command in call.earlier) and not call.has_run
    if builds and not declared[1]:
        built = built[0], ""
    name, version = built if (files and built[1] and not builds) or not declared[1] else declared
    return re.sub(r"[-_.]+", "-", name or declared[0]).lower(), version


def _newest_archive(call: Invocation, patterns: list[str]) -> Package:
    """From a file's name, such as shop-1.4.0.tar.gz or Shop.1.4.0.nupkg."""
    from glob import glob

    files = [file for pattern in patterns for file in glob(call.path(pattern))]
    name = os.path.basename(max(files, key=os.path.getmtime) if files else patterns[0])
    found = re.match(r"(.+?)[-.](\d.*?)(-(py|cp)\d.*\.whl|\.tar\.gz|\.[a-z]+)$", name)
    return (found[1], found[2]) if found else ("", "")


def _declared(key: str, manifest: str) -> str:
    return _first(rf"""(?m)^{key} *[=:] *["']?([\w@][^"'\s]*)""", manifest)


def _first(pattern: str, text: str) -> str:
    found = re.search(pattern, text)
    return found[1] if found else ""
