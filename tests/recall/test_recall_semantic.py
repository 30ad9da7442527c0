"""Recall by meaning, with the real model."""

import json
import shutil
import socket
from pathlib import Path

import pytest

from agentmem.recall.model_files import DEFAULT, model_files

pytest.importorskip("onnxruntime")

FACTS = ("We always use pnpm", "Alice is allergic to peanuts", "Never release on a Friday")


@pytest.fixture(autouse=True)
def facts(memory, monkeypatch):
    """Written as if before the extra was installed."""
    for fact in FACTS:
        memory.remember(fact)
    monkeypatch.delenv("AGENTMEM_MODEL")
    if not memory._project.store.search.holds_vectors:
        pytest.skip("this PostgreSQL has no pgvector")


def best(memory, query, **filters):
    return [hit["text"] for hit in memory.recall(query, **filters)][:1]


def test_meaning_finds_what_shares_no_word(memory, cli):
    assert cli.json("recall", "Which package manager?")[0]["text"] == "We always use pnpm"
    assert cli.json("recall", "Which package manager?", env={"AGENTMEM_MODEL": "off"}) == []
    memory.note("Reply in Portuguese")
    assert best(memory, "what language do I answer with") == ["Reply in Portuguese"]
    assert best(memory, "food intolerance", kind="fact") == [FACTS[1]]
    assert best(memory, "food intolerance", kind="decision") == []


def test_context_takes_only_what_is_near(memory):
    assert "pnpm" in memory.context("Which package manager?")["text"]
    assert "Memories" not in memory.context("Explain the causes of the French Revolution")["text"]


def test_superseded_and_forgotten_memories_lose_their_vectors(memory):
    memory.remember("The office dog is a beagle", key="pet")
    assert best(memory, "puppy") == ["The office dog is a beagle"]
    memory.remember("Invoices are due monthly", key="pet")
    assert "beagle" not in str(memory.recall("puppy"))
    memory.forget(1)
    assert "pnpm" not in str(memory.recall("Which package manager?"))


def test_an_english_model_does_not_judge_korean(memory):
    memory.remember("오늘 날씨가 좋다")
    memory.remember("데이터베이스를 백업합니다")
    assert [hit["text"] for hit in memory.recall("백업")] == ["데이터베이스를 백업합니다"]


def test_vectors_of_two_models_never_mix(memory, monkeypatch):
    # The same weights behind a shuffled vocabulary: a model whose vectors mean something else.
    tokenizer, weights = model_files(DEFAULT, print)
    spec = json.loads(Path(tokenizer).read_bytes())
    vocabulary = spec["model"]["vocab"]
    words = list(vocabulary)[2000:]
    vocabulary |= dict(zip(words, [vocabulary[word] for word in reversed(words)], strict=True))
    Path("other").mkdir()
    Path("other/tokenizer.json").write_text(json.dumps(spec))
    shutil.copy(weights, "other/model.onnx")
    from_default = memory.recall("Which package manager?")

    monkeypatch.setenv("AGENTMEM_MODEL", "./other")
    memory.remember("Bob sails", key="new")
    from_other = memory.recall("Which package manager?")
    assert from_other != from_default
    for number, fact in enumerate(FACTS, 1):  # embedded anew, they rank as those of a fresh store
        memory.forget(number)
        memory.remember(fact)
    afresh = memory.recall("Which package manager?")
    assert [hit["text"] for hit in afresh] == [hit["text"] for hit in from_other]

    monkeypatch.delenv("AGENTMEM_MODEL")
    assert best(memory, "Which package manager?") == [FACTS[0]]


def test_a_killed_embedding_goes_on_where_it_stopped(memory):
    memory.batch([{"command": "remember", "text": f"row {n}"} for n in range(700)])

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        memory.recall("anything", progress=interrupt)
    memory.batch([{"command": "remember", "text": f"line {n}"} for n in range(300)])
    seen = []
    memory.recall("anything", progress=lambda *at: seen.append(at))
    assert seen == [(500, 503), (503, 503)]


def test_the_model_downloads_once_with_notice(cli, tmp_path):
    empty = {"HF_HUB_CACHE": str(tmp_path / "hub")}
    assert f"downloading the model {DEFAULT}" in cli("recall", "pnpm", env=empty).stderr
    again = cli("recall", "Which package manager?", env=empty | {"HF_HUB_OFFLINE": "1"})
    assert "pnpm" in again.stdout
    assert again.stderr == ""


def test_without_its_model_recall_says_so_and_goes_on(cli, tmp_path):
    Path("broken").mkdir()
    for name in ("tokenizer.json", "model.onnx"):
        Path("broken", name).write_text("junk")
    offline = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    for env in (offline, {"AGENTMEM_MODEL": "./missing"}, {"AGENTMEM_MODEL": "broken"}):
        done = cli("recall", "pnpm", env=env)
        assert "keyword-only" in done.stderr
        assert "We always use pnpm" in done.stdout


@pytest.mark.sqlite_only
def test_a_store_that_cannot_be_written_still_answers(memory, cli):
    memory.close()
    lock = Path(memory.dir, "local/lock")
    lock.unlink()
    lock.mkdir()  # unlike a read-only mode, this stops root too
    done = cli("recall", "pnpm")
    assert "cannot write" in done.stderr
    assert "We always use pnpm" in done.stdout


@pytest.mark.sqlite_only
def test_a_silent_server_is_given_up(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hub = f"http://127.0.0.1:{silent.getsockname()[1]}"
        env = {"HF_ENDPOINT": hub, "HF_HUB_CACHE": str(tmp_path / "hub"), "NO_PROXY": "127.0.0.1"}
        done = cli("recall", "pnpm", env=env)
    assert "timed out" in done.stderr
    assert "We always use pnpm" in done.stdout


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    ("variable", "value", "below"),
    [
        ("HUGGINGFACE_HUB_CACHE", "~/cache", ""),
        ("HF_HOME", "$HOME/cache", "hub"),
        ("XDG_CACHE_HOME", "~/cache", "huggingface/hub"),
    ],
)
def test_the_hubs_cache_settings_are_honoured(tmp_path, monkeypatch, variable, value, below):
    repository = Path(model_files(DEFAULT, print)[0]).parents[2]
    cache = tmp_path / "cache" / below
    cache.mkdir(parents=True)
    (cache / repository.name).symlink_to(repository)
    for name in ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv(variable, value)
    assert model_files(DEFAULT, pytest.fail)[0].startswith(str(cache))


@pytest.mark.sqlite_only
def test_an_old_tokenizers_means_keywords_only_and_is_said_once(cli, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/tokenizers.py").write_text('__version__ = "0.22.1"')
    env = {"PYTHONPATH": str(tmp_path / "old"), "HF_HUB_CACHE": str(tmp_path / "hub")}
    first, second = (cli("recall", "pnpm", env=env) for _ in range(2))
    assert "needs tokenizers 1 or later, not 0.22.1" in first.stderr
    assert (second.stdout, second.stderr) == (first.stdout, "")
    assert not (tmp_path / "hub").exists()
