"""The real actions under act, and the real recipe under gitlab-ci-local, with no Docker."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from ci_runners import EXAMPLES, Service
from conftest import ROOT

pytestmark = pytest.mark.sqlite_only

ONE_RELEASE = ["build eu", "upload eu app-0", "announce https://eu.example.com/2 app-0"]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on PATH")


@pytest.fixture
def service(tmp_path):
    service = Service(tmp_path)
    shutil.rmtree(service.repository / ".git")
    (service.world / "mail-is-down").touch()
    return service


def commit(repository):
    git = "git -c user.name=a -c user.email=a@example.com"
    script = f"git init -q && git add . && {git} commit -qm example"
    subprocess.run(script, shell=True, cwd=repository, check=True)


def play(service, *command):
    """With a home of its own, so that no personal settings or caches play a part."""
    (home := service.folder / "home").mkdir(exist_ok=True)
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "AGENTMEM_MODEL": "off"}
    return subprocess.run(
        command,
        cwd=service.repository,
        env=environment | {"ACT_DISABLE_VERSION_CHECK": "1", "WORLD": str(service.world)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )


@needs("act")
def test_two_attempts_of_the_actions_under_act(service):
    shutil.copytree(ROOT / ".github/actions", service.repository / ".github/actions")
    (workflows := service.repository / ".github/workflows").mkdir()
    shutil.copy(EXAMPLES / "github-workflow.yml", workflows)
    commit(service.repository)
    modules = Path(shutil.which("act")).parent.parent / "lib/node_modules"
    options = f"""push -P ubuntu-latest=-self-hosted --container-daemon-socket -
        --action-offline-mode --cache-server-addr 127.0.0.1 --artifact-server-addr 127.0.0.1
        --matrix region:eu --env GITHUB_RUN_ID=100 --secret AGENTMEM_ENCRYPTION_KEY={"k" * 32}"""
    act = ["act", *options.split(), "--env", f"TEST_NODE_MODULES={modules}"]
    act += ["--local-repository", f"actions/cache@v5={ROOT}/fixtures/ci/cache-action"]

    first = play(service, *act, "--env", "GITHUB_RUN_ATTEMPT=1")
    assert first.returncode
    assert service.effects() == ONE_RELEASE[:2], first.stdout
    (service.world / "mail-is-down").unlink()
    second = play(service, *act, "--env", "GITHUB_RUN_ATTEMPT=2")
    assert second.returncode == 0, second.stdout
    assert service.effects() == ONE_RELEASE


@needs("gitlab-ci-local")
def test_two_attempts_of_the_recipe_under_gitlab_ci_local(service):
    shutil.copy(EXAMPLES / "gitlab-ci.yml", service.repository / ".gitlab-ci.yml")
    commit(service.repository)
    local = ["gitlab-ci-local", "--force-shell-executor", "release: [eu]"]
    local += ["--variable", "CI_PIPELINE_ID=100", "--variable", "GITLAB_CI=true", "--variable"]

    first = play(service, *local, "CI_JOB_RETRY_COUNT=0")
    assert first.returncode
    assert service.effects() == ONE_RELEASE[:2], first.stdout
    (service.world / "mail-is-down").unlink()
    # This executor works in place and has no cache, so all else is taken away, as on a new runner.
    clean = ["git", "clean", "-qdfx", "--exclude", "cache"]
    subprocess.run(clean, cwd=service.repository, check=True)
    second = play(service, *local, "CI_JOB_RETRY_COUNT=1")
    assert second.returncode == 0, second.stdout
    assert service.effects() == ONE_RELEASE
