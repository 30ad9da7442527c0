"""When a script ends with 0, the world is as one clean run would have left it.

PROMISE_SCRIPTS=200 makes the run longer.
"""

import os
import random

import pytest
from world import World

SCRIPTS = int(os.environ.get("PROMISE_SCRIPTS", 6))
# A command on PostgreSQL takes several times as long to start.
seeds = pytest.mark.parametrize(
    "seed",
    [pytest.param(n, marks=[pytest.mark.sqlite_only] if n % 6 else []) for n in range(SCRIPTS)],
)


@pytest.fixture
def world(tmp_path, seed, cli):
    world = World(tmp_path, random.Random(seed))
    for _ in range(world.random.randint(3, 5)):
        world.add_step()
    return world


def expect_a_clean_end(world):
    assert world.values() == world.values_of_a_clean_run()
    assert world.doubled() == []
    effects = world.journal()
    again = world.start()
    assert (again.returncode, world.journal()) == (0, effects), again.stderr


@seeds
def test_exit_0_means_right_through_kills_timeouts_and_edits(world, cli):
    chance = world.random.random
    for _ in range(3):
        for start in range(60):
            if start < 3 and chance() < 0.5:
                world.plan_any_fault()
            if start < 3 and chance() < 0.6:
                world.random.choice(
                    [world.edit, world.edit, world.move, lambda: world.lengthen("each")]
                )()
            done = world.start()
            (world.base / "fault").unlink(missing_ok=True)
            if done.returncode == 0:
                break
            assert "internal error" not in done.stderr
            if done.returncode == 75:
                world.decide(done.stderr)
        assert done.returncode == 0, done.stderr
        expect_a_clean_end(world)
        world.edit()


@seeds
def test_a_script_that_can_safely_go_on_is_never_refused(world, cli):
    for stop in range(1, len(world.lines)):
        world.plan_fault(f"pause{stop}", "before", "kill")
        done = world.start()
        assert done.returncode == -9, done.stderr
        if world.random.random() < 0.5:
            world.move()
        if world.random.random() < 0.4:
            world.add_step()
        for kind in ("each", "loop"):
            later = [f"s{n}" for n in range(stop - 1)]  # a step after these is done already
            if not any(name in later and its_kind == kind for name, its_kind in world.fans):
                world.lengthen(kind)
    done = world.start()
    assert done.returncode == 0, done.stderr
    expect_a_clean_end(world)
    assert len({name for name, *_ in world.journal()}) == len(world.journal())
