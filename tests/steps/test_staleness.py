"""Which steps follow which, and when they go stale."""

import io
from pathlib import Path

import pytest

from agentmem import Memory, NeedsDecision


@pytest.fixture
def run(memory):
    """Runs a step whose result is `result`, again if that differs. Says whether it ran."""

    def run(name, result=0, **options):
        command = ["echo", str(result)]
        return not memory.run(name, command, **{"idempotent": True} | options)["skipped"]

    return run


def stale(memory):
    current = [step["name"] for step in memory.tree() if not step["superseded"]]
    return {name for name in current if memory.show(name)["stale"]}


def test_what_follows_a_step_with_another_outcome_is_stale(memory, run, messages):
    for name in ("fetch", "transform", "load", "mail"):
        run(name)
    run("transform", 1)
    assert stale(memory) == {"load", "mail"}
    with pytest.raises(NeedsDecision, match="'transform' has run again"):
        run("load", idempotent=False)
    assert memory.done("load") and "stale" in messages[-1]
    assert memory.pending(["fetch", "transform", "load"]) == ["load"]
    assert run("load") and run("mail")
    assert stale(memory) == set()


def test_the_same_outcome_makes_nothing_stale_nor_does_a_return_to_it(memory, run):
    run("a"), run("b")
    run("a", again=True)
    assert stale(memory) == set()
    run("a", 1)
    run("a", 0)
    assert stale(memory) == set()


def test_an_outcome_outlives_failures_compaction_and_export(memory, run, new_store):
    run("a"), run("b")
    memory.run("a", ["false"], idempotent=True)
    memory.compact(older_than=0)
    memory.export(backup := io.BytesIO())
    new_store()
    with Memory("other") as other:
        other.import_(io.BytesIO(backup.getvalue()))
        other.run("a", ["echo", "1"])
        assert stale(other) == {"b"}


def test_with_output_files_only_their_content_is_the_outcome(memory, run):
    def build(content, noise):
        script = f"echo {noise}; echo {content} > app"
        memory.run("build", ["sh", "-c", script], output_file="app", idempotent=True)

    build("one", 1), run("upload")
    build("one", 2)
    assert stale(memory) == set()
    build("two", 2)
    assert stale(memory) == {"upload"}


def test_making_a_file_again_undoes_what_a_later_step_did_to_it(memory):
    build = ["sh", "-c", "echo app > app"]
    memory.run("build", build, output_file="app")
    memory.run("sign", ["sh", "-c", "echo signed >> app"])
    memory.run("build", build, output_file="app", again=True)
    assert stale(memory) == {"sign"}


def test_an_item_follows_only_its_own_earlier_items(memory, run):
    for name in ("setup", "fetch/x", "fetch/y", "mail/x", "mail/y", "report"):
        run(name)
    run("fetch/x", 1)
    assert stale(memory) == {"mail/x", "report"}
    run("setup", 1)
    assert stale(memory) == {"fetch/x", "fetch/y", "mail/x", "mail/y", "report"}


def test_an_item_follows_all_of_a_fan_out_that_has_no_twin_of_it(memory, run):
    run("app/build"), run("prod/deploy")
    run("app/build", 1)
    assert stale(memory) == {"prod/deploy"}


def test_steps_that_went_past_a_failed_item_are_stale_once_it_is_done(memory, run):
    memory.run("fetch/x", ["test", "-e", "up"])
    run("fetch/y"), run("report")
    Path("up").touch()
    memory.run("fetch/x", ["test", "-e", "up"])
    assert stale(memory) == {"report"}


def test_after_says_exactly_what_a_step_follows(memory, run, messages):
    run("a"), run("b"), run("item/1")
    run("on-a", after="a"), run("alone", after="0"), run("on-items", after="item/")
    run("b", 1, after="0")
    assert stale(memory) == {"item/1"}
    run("a", 1), run("item/2")
    assert stale(memory) == {"item/1", "on-a", "on-items"}
    run("typo", after="c")
    assert "'c', which has not run" in messages[-1]


def test_an_input_that_is_another_steps_output_says_what_it_follows(memory, run):
    run("docs")
    memory.run("build", ["touch", "app"], output_file="app")
    run("upload", input_file="app")
    run("docs", 1)
    assert stale(memory) == {"build"}


def test_checkpoints_are_never_stale_and_make_none_so(memory, run):
    memory.checkpoint("cursor", data=1)
    run("a")
    memory.checkpoint("note")
    memory.checkpoint("cursor", data=2)
    assert stale(memory) == set()
    run("a", 1)
    assert stale(memory) == set()


class TestNestedSteps:
    def deploy(self, memory, *arguments, **options):
        return memory.run("deploy", ["sh", "-e", "deploy.sh", *arguments], **options)["exit_code"]

    @pytest.fixture(autouse=True)
    def script(self):
        Path("deploy.sh").write_text("agentmem run push -- sh -c 'echo x >> pushed'\ntest -e up\n")

    def pushes(self):
        return Path("pushed").read_text().count("x")

    def test_a_plain_restart_skips_them_and_so_does_a_mended_script(self, memory):
        assert self.deploy(memory) == 1
        Path("up").touch()
        assert self.deploy(memory) == 0
        with open("deploy.sh", "a") as file:
            file.write("touch mended\n")
        assert self.deploy(memory, idempotent=True) == 0
        assert Path("mended").exists() and self.pushes() == 1

    @pytest.mark.parametrize("was_done", [True, False])
    def test_another_request_makes_them_stale(self, memory, was_done):
        if was_done:
            Path("up").touch()
        self.deploy(memory, "1.4")
        for _ in range(2):  # a restart after the refusal must not forget it
            assert self.deploy(memory, "1.5", idempotent=True) == 75
        memory.settle("deploy/push", failed=True)
        Path("up").touch()
        assert (self.deploy(memory, "1.5"), self.pushes()) == (0, 2)

    @pytest.mark.parametrize("nested", ["run a -- sh -c 'kill -9 $$'", "wait a"])
    def test_it_is_not_skipped_over_a_nested_step_that_needs_a_decision(self, memory, nested):
        Path("deploy.sh").write_text(f"agentmem {nested} || true\n")
        for _ in range(2):
            with pytest.raises(NeedsDecision, match="'deploy/a' in it needs a decision"):
                self.deploy(memory)
        memory.settle("deploy/a", done=True)
        assert self.deploy(memory) == 0

    def test_the_way_on_after_a_kill_leads_into_it(self, memory):
        Path("deploy.sh").write_text("agentmem run a -- sh -c 'kill -9 $$'\n")
        self.deploy(memory)
        with pytest.raises(NeedsDecision) as refusal:
            self.deploy(memory)
        assert [
            (way.arguments, *way.options) for way in refusal.value.ways if way.command == "settle"
        ][:3] == [(("deploy/a",), "done"), (("deploy/a",), "failed"), (("deploy",), "failed")]

    def test_rewinding_into_it_does_not_bring_an_older_attempt_back(self, memory):
        Path("deploy.sh").write_text("agentmem run a --idempotent -- true\n")
        self.deploy(memory)
        with open("deploy.sh", "a") as file:
            file.write("agentmem run b -- true\nagentmem run c -- true\n")
        self.deploy(memory, again=True)
        forecast = memory.rewind("deploy/b", dry_run=True)
        assert memory.done("deploy/c")
        assert memory.rewind("deploy/b") == forecast | {"dry_run": False}
        assert sorted(forecast["repeats"]) == ["deploy", "deploy/c"]
        assert self.deploy(memory) == 0 and memory.done("deploy/c")


@pytest.mark.sqlite_only
def test_a_step_that_outlives_its_session_is_not_its_own_parent(cli, memory):
    variable = cli("run", "start", "--", "printenv", "AGENTMEM_STEP").stdout
    cli("finish")
    cli("checkpoint", "tick", env={"AGENTMEM_STEP": variable})
    assert [(step["parent"], step["enclosing"]) for step in memory.tree()] == [(None, None)]


@pytest.mark.sqlite_only
def test_deciding_costs_the_same_however_many_steps_there_are(memory):
    def instructions(tag):
        ticks = []
        memory._project.store.connection().set_progress_handler(lambda: ticks.append(1), 10)
        for name in ("first", "item/0", "last", f"item/new{tag}"):
            memory.step(name, int, idempotent=True)
        memory._project.store.connection().set_progress_handler(None, 0)
        return len(ticks)

    def work(count):
        memory.step("first", int)
        for value in (count, count + 1):
            for n in range(1, count):
                memory.step(f"item/{n}", int, value, idempotent=True)
        instructions(count)
        memory._project.files.close()

    work(10)
    small = instructions("a")
    work(400)
    assert instructions("b") <= small * 1.5
