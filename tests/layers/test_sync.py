"""The Markdown files under editors, git and kills."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentmem import BadInput, Memory
from agentmem.layers.sync import SyncedFile

STATE, NOTES, LOG = FILES = [Path(f".agentmem/{n}.md") for n in ("STATE", "NOTES", "ERROR_LOG")]


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new, 1))


def git(*words, cwd=None):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    return subprocess.check_output(["git", *identity, *words], text=True, cwd=cwd)


def commit():
    git("add", "-A")
    git("commit", "-qm", "work")


def contents(memory):
    return (
        memory.get(),
        sorted(note["text"] for note in memory.notes()),
        {error["title"]: error["fix"] for error in memory.errors()},
    )


@pytest.fixture
def filled(memory):
    memory.set("phase", "one")
    memory.set("owner", "kim")
    memory.note("use pnpm", key="pm")
    memory.note("be brief")
    memory.log_error("disk is full")
    memory.log_error("port is taken", fix="stop the old server")
    return contents(memory)


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [
        ("utf-8", "\n"),
        ("utf-8-sig", "\r\n"),
        ("utf-16", "\r\n"),
        ("utf-8", "\r"),
        ("utf-8", "  \n"),
    ],
)
def test_edits_are_taken_in_however_they_are_saved(memory, filled, encoding, newline):
    edit(STATE, "phase: one\nowner: kim", "phase: two\nversion: 1.10\n도시: [서울, no]")
    edit(NOTES, "use pnpm\n- be brief", "use yarn\n* [Pinned] two\n  lines")
    LOG.write_text(
        LOG.read_text().replace("Z)\n", "Z)\n**Fix:** prune\n", 1).replace("old", "other")
    )
    for file in FILES:
        file.write_bytes(file.read_text().replace("\n", newline).encode(encoding))
    assert contents(memory) == (
        {"phase": "two", "version": "1.10", "도시": ["서울", "no"]},
        ["two\nlines", "use yarn"],
        {"disk is full": "prune", "port is taken": "stop the other server"},
    )
    memory.log_error("a third")
    assert "a third" in LOG.read_text()


def test_an_instant_edit_of_the_same_size_is_seen_and_can_be_undone(memory):
    for _ in range(20):
        memory.set("k", "aa")
        edit(STATE, "k: aa", "k: bb")
        assert memory.get("k") == "bb"
        edit(STATE, "k: bb", "k: aa")
        assert memory.get("k") == "aa"


def test_a_list_may_be_indented_or_numbered(memory):
    memory.init()
    NOTES.write_text(NOTES.read_text() + "\n  - one\n    more\n  - two\n1. three\n")
    assert contents(memory)[1] == ["one\nmore", "three", "two"]


def test_renaming_a_key_that_is_shown_in_part_loses_nothing(memory, messages):
    memory.set("plan", "long " * 100)
    edit(STATE, "plan:", "roadmap:")
    assert memory.get() == {"plan": "long " * 100}
    assert "roadmap" in messages[-1]


def test_comments_from_two_copies_do_not_multiply(memory, filled):
    old = STATE.read_text()
    for comment in ("first", "second"):
        STATE.write_text(old.replace("phase: one", f"phase: one  # {comment}"))
        memory.get()
    for owner in "abc":
        STATE.write_text(STATE.read_text().replace("owner: ", f"owner: {owner}"))
        memory.get()
    assert [STATE.read_text().count(word) for word in ("first", "second")] == [1, 1]


def test_a_code_block_among_the_notes_stays_as_it_is(memory, filled):
    block = "```yaml\nsteps:\n- run: make\n\n- run: test\n```"
    NOTES.write_text(f"{NOTES.read_text()}\n{block}\n")
    memory.note("third")
    assert contents(memory)[1] == [block, "be brief", "third", "use pnpm"]
    assert block in NOTES.read_text()


def test_a_fix_may_be_typed_above_the_excerpt(memory):
    memory.log_error("error: two\nlines")
    edit(LOG, "Z)\n", "Z)\nFix: join them\n")
    [error] = memory.errors()
    assert (error["message"], error["fix"]) == ("error: two\nlines", "join them")


def test_removing_an_error_deletes_it_and_typing_one_adds_it(memory, filled):
    LOG.write_text("".join(x for x in LOG.read_text().splitlines(True) if "disk" not in x))
    with LOG.open("a") as file:
        file.write("\n## npm ERR! ERESOLVE\nFix: pass --legacy-peer-deps\n")
    assert "disk is full" not in contents(memory)[2]
    assert memory.log_error("npm ERR! ERESOLVE")["fix"] == "pass --legacy-peer-deps"


def test_own_text_and_comments_survive_writes_and_a_deletion(memory, filled):
    edit(STATE, "phase: one", "# why\nphase: one  # beside\n# last but one")
    edit(STATE, "<!-- agentmem:progress", "# Plan\n\n\n```\na\n\nb\n```\n\n<!-- agentmem:progress")
    edit(STATE, "> ## Progress\n", "> ## Progress\ntyped inside\n")
    edit(NOTES, "- be brief", "\n## Style\n\nSome prose.\n\n- be brief")
    for file in (STATE, LOG):
        file.write_text(file.read_text() + "\nat the end\n")
    for _ in range(2):
        memory.checkpoint("a")
        memory.set("phase", "two")
        memory.unset("owner")
        memory.set("owner", "lee")
        memory.note("third")
        state = STATE.read_text()
        assert "# why\nphase: two  # beside\n# last but one\nowner" in state
        assert "# Plan\n\n\n```\na\n\nb\n```\n\n<!--" in state
        assert state.endswith("typed inside\n\nat the end\n")
        assert "## Style\n\nSome prose.\n\n- be brief" in NOTES.read_text()
        assert "at the end" in LOG.read_text()
        assert memory.resume()["text"].startswith("# Plan")
        for file in FILES:
            file.unlink()


@pytest.mark.parametrize("ruin", [Path.unlink, lambda file: file.write_text(" \n")])
def test_a_missing_or_emptied_file_deletes_nothing_and_is_written_again(cli, memory, filled, ruin):
    for file in FILES:
        ruin(file)
    cli("checkpoint", "a")
    assert contents(memory) == filled
    assert all(x in f.read_text() for f, x in zip(FILES, ("kim", "brief", "stop"), strict=True))


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        (STATE, b"phase: one", b"phase: one: two", "line 3: mapping values"),
        (STATE, b"owner: kim", b'owner: "kim', "line 4"),
        (STATE, b"kim\n---", b"kim", "no closing"),
        (STATE, b"---\n#", b"A title\n---\n#", "must come first"),
        (STATE, b"kim", b"[" * 5000, "line"),
        (STATE, b"kim", b"&a [1]\nb: *a", "line 5: an alias"),
        (NOTES, b"- be", b"<<<<<<< HEAD\n- be", "line 5: a merge conflict"),
        (NOTES, b"brief", b"br\xe8f", "line 5: it is not UTF-8"),
        (LOG, b"# Error log", b">>>>>>> theirs", "line 1: a merge conflict"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_kept_named_and_stops_nothing(cli, memory, filled, file, old, new, cause):
    good = file.read_bytes()
    file.write_bytes(broken := good.replace(old, new))
    said = cli("checkpoint", "a").stderr
    assert file.name in said
    assert cause in said
    for words in (("set", "phase", "two"), ("note", "new"), ("log-error", "new")):
        cli(*words)
    assert file.read_bytes() == broken
    file.write_bytes(good.replace(b"kim", b"lee"))
    state, notes, errors = contents(memory)
    assert state == {"phase": "two", "owner": "lee" if file == STATE else "kim"}
    assert "new" in notes
    assert "new" in errors


def test_an_old_copy_changes_and_deletes_nothing_and_what_loses_is_kept(memory, filled, messages):
    old = {file: file.read_text() for file in FILES}
    memory.set("phase", "two")
    memory.unset("owner")
    memory.note("use yarn", key="pm")
    memory.forget("be brief")
    memory.log_error("newer")
    state, notes, errors = contents(memory)
    for file, text in old.items():
        file.write_text(text.replace("phase: one", "phase: typed\nunseen: x"))
    assert contents(memory) == (state | {"unseen": "x"}, notes, errors)
    [kept] = Path(".agentmem/conflicts").glob("STATE*")
    assert "phase: typed" in kept.read_text()
    assert any("phase" in message and kept.name in message for message in messages)


@pytest.mark.parametrize("killed_before", ["_replace", "_save_shadow"])
def test_a_file_left_stale_by_a_kill_undoes_nothing_and_can_be_edited(cli, killed_before):
    cli("set", "a", "one")
    cli("set", "b", "one")
    assert hasattr(SyncedFile, killed_before)
    program = f"""import os, agentmem, agentmem.layers.sync as sync
sync.SyncedFile.{killed_before} = lambda *_: os.kill(os.getpid(), 9)
agentmem.Memory().set("a", "two")"""
    assert subprocess.run(["python", "-c", program]).returncode == -9
    edit(STATE, "b: one", "b: edited")
    assert cli.json("get") == {"a": "two", "b": "edited"}
    assert "a: two" in STATE.read_text()


def test_an_append_cut_short_is_completed(cli):
    cli("log-error", "first")
    shadow = Path(".agentmem/local/ERROR_LOG.md.shadow")
    header, size = shadow.read_bytes()[:512], LOG.stat().st_size
    cli("log-error", "second\nerror")
    whole = LOG.read_text()
    os.truncate(LOG, size + 30)
    with shadow.open("r+b") as file:
        file.write(header)
    assert [error["message"] for error in cli.json("errors")] == ["second\nerror", "first"]
    assert LOG.read_text().startswith(whole)


@pytest.mark.sqlite_only
def test_the_files_outlive_a_deleted_database(cli, memory, filled):
    memory.close()
    os.unlink(".agentmem/memory.db")
    cli("checkpoint", "a")
    with Memory() as fresh:
        assert contents(fresh) == filled


def test_a_link_in_place_of_a_file_is_not_followed(cli):
    cli("init")
    Path("private").write_text("- private\n")
    LOG.unlink()
    LOG.symlink_to("../private")
    assert "link" in cli("log-error", "boom").stderr
    assert Path("private").read_text() == "- private\n"


class TestInGit:
    @pytest.fixture(autouse=True)
    def repository(self, project):
        git("init", "-qb", "main")
        git("commit", "-qm", "start", "--allow-empty")

    def test_steps_and_state_never_dirty_the_work_tree(self, cli):
        cli("checkpoint", "a")
        cli("set", "k", "v")
        assert git("status", "--porcelain") == ""
        cli("log-error", "boom")
        commit()
        cli("checkpoint", "b")
        cli("log-error", "boom")
        assert git("status", "--porcelain") == ""
        assert [Path(name).name for name in git("ls-files").split()] == [
            ".gitattributes",
            "ERROR_LOG.md",
            "NOTES.md",
        ]

    def test_a_checkout_loses_nothing_and_stays_clean(self, cli, memory, filled):
        commit()
        git("checkout", "-qb", "feature")
        memory.note("from the branch")
        memory.log_error("from the branch")
        commit()
        edit(NOTES, "- be brief", "- be brief\n- by hand")
        commit()
        everything = contents(memory)
        assert git("status", "--porcelain") == ""
        for place in ("main", "main~", "feature~", "feature", "main"):
            git("checkout", "-q", place)
            cli("checkpoint", "a")
            assert contents(memory) == everything
            assert git("status", "--porcelain") == ""

    def test_an_edit_can_be_undone_by_hand(self, memory, filled):
        commit()
        edit(NOTES, "- be brief", "- be brief\n- a whim")
        assert "a whim" in contents(memory)[1]
        edit(NOTES, "\n- a whim", "")
        assert contents(memory) == filled

    @pytest.mark.sqlite_only
    def test_two_clones_work_without_the_database_and_merge(self, project, filled):
        commit()
        trace = "Traceback (most recent call last):\n" + "".join(
            f'  File "app.py", line 1, in f{n}\n    f{n + 1}()\n' for n in range(4)
        )
        for side in ("left", "right"):
            git("clone", "-q", ".", f"../{side}")
            with Memory(project.parent / side / ".agentmem") as clone:
                assert contents(clone)[1:] == filled[1:]
                clone.note(f"a\nb\nc\nd\ne\nfrom {side}\n\nthe end")
                clone.log_error("seen on\nboth sides", fix=f"{side}\nthen make")
                clone.log_error(f"{trace}KeyError: '{side}'", fix=f"fix\nfrom {side}")
            git("commit", "-qam", side, cwd=f"../{side}")
        for side in ("left", "right"):
            git("pull", "-q", "--no-rebase", "--no-edit", f"../{side}")
        shutil.rmtree("../left")
        git("clone", "-q", ".", "../left")
        for folder in (project, project.parent / "left"):
            with Memory(folder / ".agentmem") as merged:
                assert len(merged.notes()) == 4
                assert len(merged.errors()) == 5
                [both] = merged.errors("both")
                assert both["message"] == "seen on\nboth sides"
                assert both["fix"] in ("left\nthen make", "right\nthen make")
                for side in ("left", "right"):
                    assert f"a\nb\nc\nd\ne\nfrom {side}\n\nthe end" in contents(merged)[1]
                    [error] = merged.errors(f"KeyError {side}")
                    assert error["message"] == f"{trace}KeyError: '{side}'"
                    assert error["fix"] == f"fix\nfrom {side}"


pieces = st.sampled_from(
    [*"ab 1.#:-'\"`\\[]{}<\n\t\r\x85\u2028\ufeff한😀", "<!--", "[pinned] ", "no"]
)
texts = st.lists(pieces, max_size=8).map("".join)
values = st.recursive(
    texts
    | st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)


@pytest.mark.sqlite_only
@settings(max_examples=150)
@given(key=texts, value=values, text=texts)
def test_the_files_alone_give_back_what_was_written(tmp_path_factory, key, value, text):
    first, second = tmp_path_factory.mktemp("first"), tmp_path_factory.mktemp("second")
    with Memory(first) as written, Memory(second) as read:
        for write in (
            lambda: written.set(key, value),
            lambda: written.note(text, key=key or None),
            lambda: written.log_error(text, fix=key),
        ):
            try:
                write()
            except BadInput:
                pass
        for file in first.glob("*.md"):
            shutil.copy(file, second)
        assert contents(read) == contents(written)
