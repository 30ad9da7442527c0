"""The few memories and fixes that are worth adding to a prompt unasked.

A hook asks before every prompt, so nothing here loads a model or writes to a store. Most prompts
have nothing to do with what is stored, so a text needs far better evidence than in `recall`, where
someone has asked for the best there is. benchmarks/recall_hints.py measures the trade.
"""

from __future__ import annotations

import time
from math import log, log10

from agentmem.errors.table import ErrorTable
from agentmem.layers.failures import Failures
from agentmem.recall.budget import labelled
from agentmem.recall.english import is_everyday
from agentmem.recall.rows import ANY
from agentmem.recall.stores import replaced_at, stores_with_memories
from agentmem.recall.terms import first_line_and_rest, subjects, terms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from agentmem.layers.files import Files
    from agentmem.recall.rows import Rows
    from agentmem.results.errors import ErrorResult
    from agentmem.store.base import Store

MOST_HINTS = 3
LONGEST = 600  # characters of one hint
MAX_PROMPT = 4000  # characters that are read from each end of a prompt
MAX_TERMS = 40
MAX_MATCHES = 3000  # how many matches the index is asked to rank
CANDIDATES = 12
SIFTING_TERMS = 4
EVERYDAY = 0.35  # the weight of a word such as file or error, where a special one has 1
LATER_LINES = 0.5  # what a word counts for after a text's first line
_IN_EVERY_ERROR = ("error", "fail", "except", "file")


class Hint:
    __slots__ = ("id", "strength", "text")

    def __init__(self, id: str, text: str, strength: float) -> None:
        self.id = id  # the same for as long as the memory or error lives
        self.text = text
        self.strength = strength


def hints_for(store: Store, files: Files, prompt: str, shown: Collection[str] = ()) -> list[Hint]:
    """Up to three, best first, and none whose id is in `shown`."""
    stores = stores_with_memories(store, quiet=True)
    topic = _Topic(prompt, stores, ErrorTable(store).count())
    hints = [hint for rows in stores for hint in _memories(rows, stores, topic)]
    for error, strength in _fixes(files, topic):
        text = _shortened(f"{error['title']}\nfix: {error['fix']}", "agentmem errors")
        hints.append(Hint(f"fix:{error['fingerprint']}", text, strength))
    hints = sorted((hint for hint in hints if hint.strength >= 1), key=lambda hint: -hint.strength)
    # A far weaker match does not move up when the best was shown before.
    best = [hint for hint in hints if hint.strength >= hints[0].strength / 2]
    distinct = {hint.text: hint for hint in best}
    return [hint for hint in distinct.values() if hint.id not in shown][:MOST_HINTS]


def related_fixes(files: Files, task: str) -> list[ErrorResult]:
    """Fixed errors whose title, fix or step shares any subject with a task, best first."""
    topic = _Topic(task, [], 0)
    for term in _IN_EVERY_ERROR:
        topic.weights.pop(term, None)
    found = _fixes(files, topic)
    return [error for error, strength in sorted(found, key=lambda each: -each[1]) if strength]


class _Topic:
    """What a prompt is about: its subjects, each weighed by how much sharing it would tell."""

    def __init__(self, prompt: str, stores: list[Rows], errors: int) -> None:
        if len(prompt) > 2 * MAX_PROMPT:  # the request stands before or after what was pasted
            prompt = f"{prompt[:MAX_PROMPT]} {prompt[-MAX_PROMPT:]}"
        wanted = subjects(prompt.encode(errors="replace").decode())
        if len(wanted) > MAX_TERMS:
            wanted = wanted[: MAX_TERMS * 3 // 4] + wanted[-MAX_TERMS // 4 :]
        self._size = sum(rows.rough_size() for rows in stores)
        self.counts = dict.fromkeys(wanted, 0)
        for rows in stores if wanted else ():
            for term, count in zip(wanted, rows.store.search.frequencies(wanted), strict=True):
                self.counts[term] += count
        self.weights = {term: self._weight(term) for term in wanted}
        self._needed = _needed(self._size + errors, sum(self.weights.values()))

    def strength(self, first: Collection[str], rest: Collection[str]) -> float:
        """From the terms of a text's first line and of its rest. At 1 it is worth a hint."""
        in_first, in_rest = self.weights.keys() & first, self.weights.keys() & rest
        shared = sum(self.weights[term] for term in in_first)
        shared += sum(self.weights[term] for term in in_rest - in_first) * LATER_LINES
        return shared / self._needed

    def _weight(self, term: str) -> float:
        """At most 1, for a word that is special both in English and in this store."""
        size = self._size + 50  # a few texts say little about how rare a word is
        rarity = log(size / min(max(self.counts[term], 1), size)) / log(size)
        return rarity * (EVERYDAY if is_everyday(term) or _is_crumb(term) else 1)


def _needed(texts: int, prompt_weight: float) -> float:
    """The weight that a text must share. More texts and longer prompts share more by chance."""
    for_store = log10(max(texts, 1) / 30)
    for_store *= 0.22 if texts > 30 else 0.4
    for_prompt = max(0.9 * log10(max(prompt_weight, 1)), prompt_weight / 8)
    return max(0.72 + for_store + for_prompt, 2 * EVERYDAY + 0.05)


def _is_crumb(term: str) -> bool:
    return term.isdigit() or (len(term) < 3 and term.isascii() and term.isalpha())


def _memories(rows: Rows, stores: list[Rows], topic: _Topic) -> list[Hint]:
    held = sorted((count, term) for term, count in topic.counts.items() if count)
    rare: dict[str, float] = {}
    room = MAX_MATCHES
    for count, term in held:
        if (room := room - count) >= 0:
            rare[term] = topic.weights[term]
    search = rows.store.search
    ids = set(search.with_any(rare, ANY, CANDIDATES) if rare else ())
    if len(rare) < len(held) and len(held) > 1:
        ids.update(search.with_all([term for _, term in held], ANY, MOST_HINTS))
    now = time.time()
    return [
        Hint(
            f"memory:{row.uid}",
            _shortened(labelled(row.result()), "agentmem recall"),
            topic.strength(*first_line_and_rest(row.terms)),
        )
        for row in sorted(rows.with_ids(ids), key=lambda row: -row.id)
        if row.is_current(now)
        and not any(replaced_at(row, other) for other in stores if other is not rows)
    ]


def _fixes(files: Files, topic: _Topic) -> list[tuple[ErrorResult, float]]:
    """The database sifts errors by a few words, and we judge what is left."""
    telling = sorted(topic.weights, key=lambda term: (is_everyday(term), -len(term), term))
    # A stem may end in an i that its word lacks, as retri does.
    words = [term.removesuffix("i") or term for term in telling[:SIFTING_TERMS]]
    return [
        (error, topic.strength(terms(f"{error['title']} {steps}"), terms(error["fix"] or "")))
        for error, steps in (Failures(files).fixed_mentioning(words, CANDIDATES) if words else ())
    ]


def _shortened(text: str, command: str) -> str:
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}… ({command} shows the rest)"
