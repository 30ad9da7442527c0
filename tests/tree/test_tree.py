"""The tree: its shape, its folds, and its three forms."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import sys
import termios
from collections import Counter
from itertools import pairwise

import pytest
from conftest import wait_until
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from agentmem.tree import pages, window
from agentmem.tree.drawing import plain_lines
from agentmem.tree.folding import folded
from agentmem.tree.layout import FAN, Row, laid_out
from agentmem.tree.mermaid import mermaid_lines
from agentmem.tree.outline import outline as outline_of
from agentmem.tree.wording import duration


def record(memory, *steps):
    """Checkpoints from `name`, `name:status` or `name:status:parent`."""
    fields = ("name", "status", "parent")
    requests = [dict(zip(fields, step.split(":"), strict=False)) for step in steps]
    answers = memory.batch([request | {"command": "checkpoint"} for request in requests])
    assert all(answer["ok"] for answer in answers)


def drawn(memory, **options):
    return "\n".join(plain_lines(outline_of(memory._project, **options)))


def shape(memory):
    """Each row's branches, sign and name."""
    rows = re.findall(r"^[▶ ] +?\d* ((?:[│├╰─ ]{2})*[✓✗?●○◇⋮] \S+)", drawn(memory), re.MULTILINE)
    return [row.lstrip() if row.lstrip()[0] in "◇⋮" else row for row in rows]


def at_terminal(*words, columns=80):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, columns, 0, 0))
    environment = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "NO_COLOR")}
    with subprocess.Popen(
        ["agentmem", *words], stdin=theirs, stdout=theirs, env=environment | {"TERM": "xterm"}
    ):
        os.close(theirs)
        content = b""
        try:
            while piece := os.read(ours, 2**16):
                content += piece
        except OSError:  # how Linux says that the other end is closed
            pass
    os.close(ours)
    return content.decode().replace("\r\n", "\n")


def test_a_whole_story(memory):
    record(memory, "fetch", "build:failed", "build", "plan-a", "more")
    memory.rewind("build")
    record(memory, "mirror/eu", "mirror/us:failed", "mirror/ap", "tag:failed", "tag")
    memory.checkpoint("announce", status="started", why="tell the list")
    assert drawn(memory).splitlines() == [
        "Session default",
        "",
        "   1 ✓ fetch",
        "   2 ├─✗ build      failed, retried",
        "   3 ✓ build",
        "   4 ├─○ plan-a     abandoned",
        "   5 │ ○ more       abandoned",
        "     ◇ mirror/      2 done, 1 failed",
        "   6 ├─✓ mirror/eu",
        "   7 ├─✗ mirror/us  failed",
        "   8 ├─✓ mirror/ap",
        "     │",
        "   9 ├─✗ tag        failed, retried",
        "  10 ✓ tag",
        "▶ 11 ? announce     started  tell the list",
        "",
        "5 done, 1 unknown, 1 failed, 2 retried, 2 abandoned",
        "▶ resumes at step 11, announce, which needs a decision",
        "  it happened:  agentmem settle announce --done",
        "  it did not:   agentmem settle announce --failed",
    ]


def test_an_empty_project_says_so_and_stays_empty(cli):
    assert "has no steps yet" in cli("tree").stdout
    assert cli.json("tree") == []
    assert not os.listdir()


def test_an_empty_session_points_to_the_last_one(memory):
    record(memory, "fetch")
    name = memory.finish()["name"]
    assert f"agentmem tree --session {name}" in drawn(memory)
    finished = drawn(memory.in_session(name))
    assert "(finished)" in finished
    assert "▶" not in finished


def test_a_rewind_is_a_fork_even_before_work_goes_on(memory):
    record(memory, "a", "b", "c")
    memory.rewind("a")
    assert shape(memory) == ["✓ a", "╰─○ b", "  ○ c"]
    assert "▶ resumes after step 1, a" in drawn(memory)


def test_chosen_parents_fork_and_the_latest_branch_stays_flat(memory):
    record(memory, "root", "left", "right:done:root", "left-2:done:left")
    assert shape(memory) == ["✓ root", "├─✓ right", "✓ left", "✓ left-2"]


def test_going_on_from_a_chosen_item_names_it(memory):
    record(memory, "try/a", "try/b", "refine:done:try/a")
    assert re.search("✓ refine +after step 1", drawn(memory))


def test_a_failure_that_work_went_past_is_not_where_it_resumes(memory):
    record(memory, "a", "lint:failed", "b")
    assert "▶ resumes after step 3, b" in drawn(memory)
    record(memory, "item/1:failed", "item/2", "item/3:failed")
    assert "▶ resumes at step 4, item/1" in drawn(memory)


def test_work_does_not_resume_inside_a_done_step(memory):
    memory.step("deploy", lambda: memory.checkpoint("optional", status="failed"))
    assert "▶ resumes after step 1, deploy" in drawn(memory)


def test_nested_steps_lie_inside_the_attempt_that_made_them(memory):
    def deploy(works):
        memory.checkpoint("migrate")
        memory.step("restart", lambda: 1 / works)

    with pytest.raises(ZeroDivisionError):
        memory.step("deploy", deploy, 0)
    record(memory, "cleanup")  # its parent is deploy/migrate, yet it is not nested
    assert shape(memory) == ["✗ deploy", "│ ✓ deploy/migrate", "│ ✗ deploy/restart", "✓ cleanup"]
    memory.step("deploy", deploy, 1)
    assert shape(memory)[-3:] == ["✓ deploy", "  ✓ deploy/migrate", "  ✓ deploy/restart"]


def test_a_failure_shows_its_error_and_fix_once(memory):
    for name in ("sync/a", "sync/b"):
        memory.run(name, ["sh", "-c", "echo 'error: no route' >&2; exit 3"])
    memory.fix("last", "start the VPN")
    text = drawn(memory)
    assert re.search(r"sync/a +\d.* failed \(exit 3\)\n.* error: no route\n.* fix: start the", text)
    assert re.search(r"sync/b .* as step 1\n\n", text)


def test_a_running_step_shows_its_host_until_it_is_killed(cli, memory):
    runner = cli.start("run", "serve", "--", "sleep", "60")
    wait_until(lambda: memory.resume()["running"])
    assert "▶" not in drawn(memory)
    record(memory, *(f"step-{n}" for n in range(600)))
    assert re.search(f"● serve .* running on {re.escape(os.uname().nodename)}", drawn(memory))
    cli.kill(runner)
    wait_until(lambda: memory.resume()["unknown"])
    assert re.search(r"\? serve +interrupted", drawn(memory))


def test_retries_and_fan_outs_make_no_staircase(memory):
    parts = ("s{}:failed", "s{}", "f{}/a", "f{}/b")
    record(memory, *(part.format(n) for n in range(400) for part in parts))
    [rows] = outline_of(memory._project, all=True).pages()
    assert sum(row.is_step for row in rows) == 1600
    assert max(row.depth for row in rows) == 1


def test_a_long_chain_folds_around_its_troubles(memory):
    troubles = {3: ":failed", 300: ":started", 900: ":failed"}
    record(memory, *(f"step-{n}{troubles.get(n, '')}" for n in range(1, 1001)))
    text = drawn(memory)
    assert len(text.splitlines()) < 35
    for expected in ("✗ step-3 ", "? step-300 ", "✗ step-900 ", "✓ step-1000", "steps up to 500"):
        assert expected in text
    assert "997 done, 1 unknown, 2 failed" in text
    assert drawn(memory, all=True).count("step-") == 1000 + 1  # and the closing line


def test_many_failures_stay_bounded_and_are_counted_exactly(memory):
    record(memory, "start", *(f"item/{n}:{'failed' if n % 2 else 'done'}" for n in range(1500)))
    outline = outline_of(memory._project)
    shown = sum(row.state == "failed" for row in outline.rows)
    in_folds = sum(row.tally["failed"] for row in outline.rows if row.state == "fold")
    assert shown + in_folds == 750
    text = drawn(memory)
    assert len(text.splitlines()) < 120
    assert "751 done, 750 failed\n▶ resumes at step 3, item/1" in text
    assert re.search("◇ item/ +750 done, 750 failed", text)


@pytest.mark.sqlite_only
def test_the_work_does_not_grow_with_the_session(memory):
    def instructions():
        ticks = []
        memory._project.store.connection().set_progress_handler(lambda: ticks.append(1), 100)
        outline_of(memory._project)
        return len(ticks)

    record(memory, "first:failed", *(f"a{n}" for n in range(600)))
    small = instructions()
    record(memory, *(f"b{n}" for n in range(3000)))
    assert instructions() <= small * 1.05


def test_a_chain_with_missing_parents_stays_flat(memory):
    record(memory, "a", "b", "c", "d", "e")
    with memory._project.ledger.write():
        memory._project.store.execute("DELETE FROM steps WHERE name IN ('a', 'c')")
    assert shape(memory) == ["✓ b", "✓ d", "✓ e"]


@settings(max_examples=60)
@given(st.randoms(use_true_random=True), st.integers(1, 150))
def test_every_step_is_drawn_or_counted_once(random, size):
    steps = []
    for number in range(1, size + 1):
        state = random.choice(["done"] * 9 + ["failed", "unknown", "retried", "abandoned"])
        steps.append(step := Row(state, number))
        step.name = random.choice(["", "", "a/", "b/"]) + str(number)
        step.parent = random.choice([number - 1] * 3 + [random.randrange(number)]) or None
        step.enclosing = random.choice([None] * 9 + [step.parent, random.randrange(number) or None])
    steps = [step for step in steps if random.random() > 0.05]
    rows = laid_out(steps)
    assert sorted(row.number for row in rows if row.is_step) == [step.number for step in steps]
    short = folded(rows, None)
    counted = Counter()
    for row in short:
        counted.update(() if row.state == FAN else row.tally or [row.state])
    assert counted == Counter(step.state for step in steps)
    assert all(step in short for step in steps if step.state in ("failed", "unknown"))
    depths = [0, *(row.depth for row in short)]
    assert all(below <= above + 1 for above, below in pairwise(depths))


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, ""), (1e-5, "1ms"), (0.9999, "1.0s"), (59.99, "1m00s"), (3599.9, "1h00m"), (2e5, "2d07h")],
)
def test_durations(seconds, text):
    assert duration(seconds) == text


@pytest.mark.parametrize("columns", [60, 80])
def test_a_terminal_gets_colour_and_straight_columns(memory, columns):
    for name in ("내려받기", "build", "긴-이름-" * 20 + "끝.txt"):
        memory.step(name, lambda: None, why="이유가 길다 " * 30)
    memory.run("배포", ["sh", "-c", f"echo 'error: {'실패했다 ' * 20}END' >&2; exit 1"])
    painted = at_terminal("tree", columns=columns)
    lines = re.sub(r"\x1b\[[\d;]*m", "", painted).splitlines()
    assert "\x1b[32m✓" in painted
    assert max(map(cell_len, lines)) <= columns
    times = [found for line in lines if (found := re.match(r".* [\d.]+m?s ", line))]
    assert len(times) == 4
    assert len({cell_len(found[0]) for found in times}) == 1
    assert "끝.txt" in painted
    assert "END" in painted


def test_users_text_is_shown_as_it_is(cli, memory):
    name = "[/tmp/x] list[str] :warning: [bold]"
    memory.checkpoint(name, status="failed", why="\x1b]0;title\x07\x1b[2J\nnext")
    for text in (at_terminal("tree", columns=120), cli("tree").stdout):
        assert name in text
        assert r"\x1b]0;title\x07\x1b[2J next" in text


def test_a_pipe_gets_whole_plain_lines_without_rich(memory):
    memory.checkpoint("n" * 300, why="w" * 300)
    command = [sys.executable, "-X", "importtime", "-m", "agentmem", "tree"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert f"{'n' * 300}  {'w' * 300}\n" in done.stdout
    assert not re.search(r"\| +(rich|typer)$", done.stderr, re.MULTILINE)


def test_json_is_every_step_without_its_data(cli, memory):
    memory.checkpoint("a", data=1)
    memory.checkpoint("b")
    steps = cli.json("tree")
    assert [(step["number"], step["parent"]) for step in steps] == [(1, None), (2, 1)]
    assert "data" not in steps[0]


def test_mermaid_has_the_trees_edges(memory):
    record(memory, "a", "b:failed", "b", "f/1", "f/2", "c")
    edges = [line.strip() for line in mermaid_lines(outline_of(memory._project)) if "->" in line]
    assert edges == [
        "session --> s1",
        "s1 -.-> s2",
        "s1 --> s3",
        "s3 --> group3",
        "group3 --> s4",
        "group3 --> s5",
        "s5 --> s6",
    ]


def test_mermaid_reads_nothing_into_names_and_holds_no_secret(cli, memory):
    memory.checkpoint('"] --> x["<img src=x> `a` %%{init: {}}%% $$b$$ fa:fa-x #9829; 한글')
    memory.checkpoint("ghp_" + "a1B2" * 9)
    text = cli("tree", "--format", "mermaid").stdout
    label = re.search(r's1\["(.*)"\]:::done', text)[1]
    assert re.fullmatch(r"[\w ✓-]+", re.sub(r"#\d+;", "", label))
    assert "한글" in label
    assert "a1B2" not in text


def test_an_unknown_format_is_refused(cli):
    assert "text or mermaid" in cli("tree", "--format", "dot", expect=2).stderr


@pytest.mark.parametrize("huge", [100, window.HUGE])
def test_every_fan_out_of_a_long_pipeline_has_exact_totals(memory, monkeypatch, huge):
    monkeypatch.setattr(window, "HUGE", huge)
    retried = [f"score/{n}:failed" for n in range(0, 900, 9)]
    record(memory, "fetch", *retried, *(f"score/{n}" for n in range(900)), "merge")
    record(memory, *(f"{fan}/{n}" for n in range(700) for fan in ("mail", "log")), "report")
    text = drawn(memory)
    assert re.findall(r"◇ (\w+)/ +(.*)", text) == [
        ("score", "900 done, 100 retried"),
        ("mail", "700 done"),
        ("log", "700 done"),
    ]
    assert [name for name in re.findall(r"✓ (\S+)", text) if "/" not in name] == [
        "fetch",
        "merge",
        "report",
    ]
    assert "✗" not in text
    assert re.search("score/0 +attempt 2", text)
    assert len(text.splitlines()) < 35


def test_a_fan_out_groups_its_failures_by_error_with_their_fix(memory):
    def score(n):
        if n % 10 == 1:
            raise ValueError("the page has no title")
        if n % 100 == 2:
            raise PermissionError("the key was revoked")

    for n in range(300):
        try:
            memory.step(f"score/{n}", score, n)
        except (ValueError, PermissionError):
            pass
    memory.fix(memory.errors("revoked")[0]["fingerprint"], "make a new key")
    text = drawn(memory)
    assert "267 done, 33 failed" in text
    assert re.search(r"no title\n(.*as step 2\n){2}.*⋮ 27 more +failed like step 2\n", text)
    assert re.search(r"was revoked\n.*fix: make a new key\n.*2 more +failed like step 3\n", text)


def test_a_retry_that_succeeded_is_folded_into_its_item(memory):
    record(memory, "f/a:failed", "f/b", "f/a:failed", "f/a")
    assert shape(memory) == ["◇ f/", "├─✓ f/b", "╰─✓ f/a"]
    assert re.search("2 done, 2 retried\n.*\n.*f/a +attempt 3", drawn(memory))
    assert drawn(memory, all=True).count("f/a  failed, retried") == 2


@pytest.mark.sqlite_only
@settings(max_examples=25)
@given(st.randoms(use_true_random=True))
def test_rows_and_folds_add_up_to_the_whole_session(memory, monkeypatch, random):
    monkeypatch.setattr(window, "HUGE", random.choice([100, 10_000]))
    memory = memory.in_session(f"s{random.random()}")
    steps = []
    for stage in range(random.randint(1, 6)):
        prefixes = random.choice([[""], [f"a{stage}/"], [f"a{stage}/", f"b{stage}/"], ["again/"]])
        for n in range(random.choice([1, 5, 70, 400])):
            status = random.choice(["done"] * 8 + ["failed", "started"])
            steps.append(f"{random.choice(prefixes)}{stage}-{n}:{status}")
    record(memory, *steps)
    outline = outline_of(memory._project)
    counted = Counter()
    for row in outline.rows:
        counted.update(() if row.state in (FAN, "earlier") else row.stands_for())
    assert all(counted[state] == outline.totals[state] for state in ("failed", "unknown"))
    assert outline.rows[0].state == "earlier" or counted["done"] == outline.totals["done"]
    names = Counter(step.partition("/")[0] for step in steps)
    for fan in (row for row in outline.rows if row.state == FAN):
        assert fan.tally.total() == names[fan.name.partition("/")[0]]


def test_all_draws_the_same_a_page_at_a_time(memory, monkeypatch):
    record(memory, *(part.format(n) for n in range(20) for part in ("s{}:failed", "s{}")))
    record(memory, *(f"f/{n}" for n in range(45)), *(f"t{n}" for n in range(20)))
    whole = drawn(memory, all=True)
    monkeypatch.setattr(pages, "PAGE", 10)
    assert len(list(outline_of(memory._project, all=True).pages())) > 10
    assert drawn(memory, all=True).split() == whole.split()


def test_a_stale_step_says_why(memory):
    for number in (1, 2):
        memory.step("build", lambda number: number, number, idempotent=True)
        if number == 1:
            memory.step("ship", lambda: None)
    text = drawn(memory)
    assert re.search(r"↻ ship .* stale\n.*'build' has run again", text)
    assert "2 done (1 stale)" in text


def test_a_waiting_step_is_where_work_resumes(cli, memory):
    memory.checkpoint("build")
    cli("wait", "approve", "--why", "Ship 1.4?", expect=75)
    text = drawn(memory)
    assert re.search(r"◷ approve .* waiting  Ship 1.4\?", text)
    assert "1 done, 1 waiting\n▶ resumes at step 2, approve, which waits" in text
    assert "agentmem settle approve --done" in text


def test_a_reader_that_has_seen_enough_gets_no_message(memory):
    record(memory, *(f"{'n' * 200}{n}" for n in range(600)))
    done = subprocess.run("agentmem tree --all | head -1", shell=True, capture_output=True)
    assert (done.stdout, done.stderr) == (b"Session default\n", b"")


def test_watching_shows_each_change_and_follows_the_session_in_use(cli, memory):
    memory.in_session("nightly").checkpoint("first")
    watcher = cli.start("tree", "--watch")
    assert any(b"first" in line for line in watcher.stdout)
    memory.in_session("nightly").checkpoint("second")
    assert any(b"second" in line for line in watcher.stdout)


@pytest.mark.parametrize(("count", "why"), [(499, None), (520, None), (450, "#" * 100)])
def test_mermaid_stays_within_what_it_draws(cli, memory, count, why):
    memory.batch([{"command": "checkpoint", "name": f"s{n}", "why": why} for n in range(count)])
    text = cli("tree", "--all", "--format", "mermaid").stdout
    assert text.count("->") <= 500
    assert len(text) < 50_000
    assert f"s{count - 1}" in text
    assert set(re.findall(r"(\w+) -\.?->", text)) <= set(re.findall(r"(\w+)\(?\[", text))


def test_a_langgraph_thread_shows_only_its_own_nodes(cli, memory):
    from langgraph.graph import StateGraph

    from agentmem.integrations.langgraph import AgentmemSaver

    graph = StateGraph(dict).add_node("plan", lambda state: state).set_entry_point("plan")
    with AgentmemSaver() as saver:
        graph.compile(saver).invoke({}, {"configurable": {"thread_id": "t"}})
    [thread] = memory.sessions()
    text = cli("tree", "--session", thread["name"]).stdout
    assert "✓ plan" in text
    assert "__start__" not in text
    assert f"{text.count('✓')} done" in text
    assert "data" not in cli("resume", "--session", thread["name"]).stdout


def test_errors_that_differ_only_in_their_items_name_are_one_group(memory):
    def convert(name):
        raise ValueError(f"corrupt image {name}")

    record(memory, *(f"thumb/fine-{n}" for n in range(100)))
    for name in (f"{a}{b}.png" for a in "abcdefghi" for b in "abcdefghij"):
        with pytest.raises(ValueError, match="corrupt"):
            memory.step(f"thumb/{name}", convert, name)
    text = drawn(memory)
    assert text.count("corrupt image") == 3
    assert re.search("87 more +failed like step 101", text)


def test_a_question_after_failed_items_shows_how_to_answer_it(cli, memory):
    record(memory, "f/a:failed", "f/b")
    cli("wait", "approve", expect=75)
    assert "agentmem settle approve --done" in drawn(memory)
