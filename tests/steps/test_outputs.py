"""Output files: insisted on, watched, kept and put back."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from agentmem import NeedsDecision

BUILD = [
    "sh",
    "-c",
    "echo x >> builds; mkdir -p dist/lib; echo app > dist/app; echo 1 > dist/lib/a",
]


def builds():
    return Path("builds").read_text().count("x")


def test_a_command_that_does_not_make_its_output_stops_the_script(cli):
    words = ("run", "pack", "--output-file", "app.tar", "--", "true")
    assert "app.tar is missing" in cli(*words, expect=75).stderr
    cli(*words, expect=75)
    cli("settle", "pack", "--done")
    cli(*words)


@pytest.mark.parametrize(
    ("output", "damage", "said"),
    [
        ("dist", "rm dist/lib/a", "dist lacks lib/a"),
        ("dist", "rm -r dist", "dist is missing"),
        ("dist/app", ": > dist/app", "dist/app is empty"),
    ],
)
def test_a_lost_output_is_a_change(memory, output, damage, said):
    memory.run("build", BUILD, output_file=output)
    os.system("echo signed >> dist/app; touch dist/app.sig")
    assert memory.run("build", BUILD, output_file=output)["skipped"]
    assert memory.pending(["build"]) == []
    os.system(damage)
    assert memory.pending(["build"]) == ["build"] and memory.done("build")
    with pytest.raises(NeedsDecision, match=said):
        memory.run("build", BUILD, output_file=output)


def test_kept_outputs_come_back_as_they_were(memory):
    command = ["sh", "-c", f"{BUILD[2]}; chmod +x dist/app; ln -s app dist/latest; touch stamp"]
    options = {"output_file": ["dist", "stamp"], "keep_outputs": True}
    memory.run("build", command, **options)
    for damage in ("rm -r dist stamp", "rm dist/lib/a"):
        os.system(damage)
        assert memory.run("build", command, **options)["skipped"]
        assert Path("dist/lib/a").read_text() == "1\n" and Path("stamp").exists()
        assert os.access("dist/app", os.X_OK) and os.readlink("dist/latest") == "app"
    assert builds() == 1
    assert memory.doctor()["ok"]


def test_a_kept_file_never_comes_back_without_a_later_steps_change(memory):
    for _ in range(3):
        memory.run("build", BUILD, output_file="dist", keep_outputs=True)
        memory.run("sign", ["sh", "-c", "echo signed >> dist/app"])
        assert Path("dist/app").read_text() == "app\nsigned\n"
        shutil.rmtree("dist")
    assert builds() == 1


def test_outputs_past_the_limit_are_not_kept_and_so_not_faked(memory, monkeypatch, messages):
    monkeypatch.setattr("agentmem.steps.outputs.MAX_KEPT", 3)
    memory.run("build", BUILD, output_file="dist", keep_outputs=True)
    assert "not kept" in messages[-1]
    shutil.rmtree("dist")
    with pytest.raises(NeedsDecision, match="missing"):
        memory.run("build", BUILD, output_file="dist", keep_outputs=True)


def sh(script):
    return ["sh", "-c", script]


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("removal", ["rm dist/lib/a", "rm -r dist", "mv dist live"])
def test_what_a_later_step_removes_is_neither_lost_nor_put_back(memory, removal, keep):
    for _ in range(2):
        memory.run("build", BUILD, output_file="dist", keep_outputs=keep)
        memory.run("tidy", sh(removal))
        assert not Path("dist/lib/a").exists()
    assert builds() == 1 and memory.pending(["build"]) == []


def test_a_step_that_changed_an_output_is_stale_when_that_is_made_anew(memory):
    for _ in range(2):
        memory.run("build", BUILD, output_file="dist/app", idempotent=True)
        memory.run("sign", sh("echo signed >> dist/app"), idempotent=True)
        assert Path("dist/app").read_text() == "app\nsigned\n"
        shutil.rmtree("dist")


def test_kept_outputs_come_back_in_another_temp_folder(memory, monkeypatch):
    memory.init()
    for _ in range(2):
        with tempfile.TemporaryDirectory() as folder:
            monkeypatch.chdir(folder)
            step = memory.run("build", BUILD, output_file="dist", keep_outputs=True)
            assert Path("dist/app").exists()
    assert step["skipped"]
