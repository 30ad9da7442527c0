"""The sessions of a LangGraph thread: one for its checkpoints, and one for its nodes' steps."""

from __future__ import annotations

from agentmem.steps.functions.surroundings import follow_into_threads, graph_config
from agentmem.values.checks import check_name
from agentmem.values.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.steps.ledger import Ledger

PREFIX = "langgraph:"  # keeps threads apart from the user's own sessions
STEPS = "~steps"
LONGEST_NAME = 200


def session_of(thread: str) -> str:
    """The thread's name if a session can have it, or else its readable part and its hash."""
    name = check_name(one_line(thread, LONGEST_NAME), "thread name")
    return name if name == thread and "~" not in name else f"{name}~{short_hash(thread)}"


def session_in_node(ledger: Ledger) -> str | None:
    """Where the steps of this ledger's caller belong, if it is a node of a thread."""
    config = graph_config()
    if not config or ledger.name.startswith(PREFIX):
        return None
    follow_into_threads()
    # A node that format 1 left halfway has its steps where that put them.
    old = getattr(config.get("__pregel_checkpointer"), "read_from_format_1", ())
    if any(id in old for id in config.get("checkpoint_map", {}).values()):
        return None
    session = session_of(f"{PREFIX}{config['thread_id']}") + STEPS
    return f"{session}:{ledger.name}" if ledger.named else session


def short_hash(text: str) -> str:
    from xxhash import xxh3_64_hexdigest

    return xxh3_64_hexdigest(text.encode(errors="surrogatepass"))
