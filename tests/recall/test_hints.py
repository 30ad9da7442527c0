"""The memories and fixes that a prompt gets unasked."""

import json
import subprocess
import sys

import pytest
from conftest import ROOT

from agentmem.recall.hints import LONGEST, hints_for

SHOP = json.loads((ROOT / "fixtures/recall/prompts.json").read_bytes())


def hints(memory, prompt, shown=()):
    return hints_for(memory._project.store, memory._project.files, prompt, shown)


def test_most_related_prompts_get_their_hint_and_few_others_get_any(memory):
    related = []
    for item in SHOP["memories"]:
        memory.remember(item["text"])
        related += [(prompt, item["text"]) for prompt in item["prompts"]]
    for item in SHOP["fixes"]:
        memory.log_error(item["error"], fix=item["fix"])
        related += [(prompt, item["fix"]) for prompt in item["prompts"]]
    found = [p for p, text in related if any(text in hint.text for hint in hints(memory, p))]
    assert len(found) >= 0.6 * len(related)
    stray = [prompt for prompt in SHOP["unrelated"] if hints(memory, prompt)]
    assert len(stray) <= 0.05 * len(SHOP["unrelated"]), stray


def test_there_are_at_most_three_and_none_twice(memory):
    for name in ("north", "south", "east", "west"):
        memory.remember(f"The Kafka broker in the {name} is old. " + "More. " * 200)
    first = hints(memory, "restart the Kafka broker")
    second = hints(memory, "restart the Kafka broker", {hint.id for hint in first})
    assert (len(first), len(second)) == (3, 1)
    assert all(len(hint.text) < LONGEST + 50 for hint in first)


def test_notes_history_and_errors_without_a_fix_are_no_hints(memory):
    memory.note("The Kafka broker is precious")
    memory.log_error("TimeoutError: the Kafka broker is silent")
    memory.remember("The Kafka broker is in Oslo", key="place")
    memory.remember("Everything has moved", key="place")
    assert hints(memory, "restart the Kafka broker") == []


def test_the_class_of_an_exception_alone_brings_no_fix(memory):
    memory.log_error("KeyError: 'region'", fix="export AWS_REGION")
    assert hints(memory, "the tokenizer raises KeyError: 'vocabulary'") == []
    assert hints(memory, "the upload raises KeyError: 'region'")


def test_a_request_is_found_before_or_after_a_long_paste(memory):
    memory.remember("The Kafka broker needs its Zookeeper quorum restarted first")
    paste = (ROOT / "agentmem/recall/english.py").read_text() * 20
    request = "Please restart the Kafka broker and Zookeeper."
    assert hints(memory, paste) == []
    assert hints(memory, f"{request}\n\n{paste}")
    assert hints(memory, f"{paste}\n\n{request}")


@pytest.mark.parametrize("prompt", ["", "\0", "\ud800 kafka", '"*(', "% _ \\", "🙂" * 9000])
def test_any_prompt_is_answered(memory, prompt):
    memory.remember("Apples keep")
    memory.log_error("OSError: the disk is full", fix="empty the cache")
    assert hints(memory, prompt) == []


@pytest.mark.sqlite_only
def test_no_model_is_loaded(memory, monkeypatch):
    memory.remember("The Kafka broker is in Oslo")
    monkeypatch.delenv("AGENTMEM_MODEL")
    script = """import sys; from agentmem.project import Project
from agentmem.recall.hints import hints_for
project = Project(); print(len(hints_for(project.store, project.files, "Kafka broker")))
print({"numpy", "onnxruntime", "tokenizers", "typing"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"1\nset()\n"
