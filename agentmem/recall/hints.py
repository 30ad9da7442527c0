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
from agentmem.recall.budget import CUT_SHORT, labelled
from agentmem.recall.english import is_everyday
from agentmem.recall.stores import replaced_at, stores_with_memories
from agentmem.recall.terms import first_line_and_rest, subjects, terms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from agentmem.layers.files import Files
    from agentmem.recall.rows import Rows
    from agentmem.results import ErrorResult
    from agentmem.store.base import Store

MOST_HINTS = 3
LONGEST = 600  # characters of one hint
MAX_PROMPT = 2000  # characters that are read from each end of a prompt
MAX_TERMS = 30  # of a prompt's start; its first and last lines may each add half as many
MAX_MATCHES = 200  # the newest memories that one term proposes
CANDIDATES = 12
SIFTING_TERMS = 4
EVERYDAY = 0.35  # the weight of a word such as file or error, where a special one has 1
LATER_LINES = 0.5  # what a word counts for after a text's first line
_IN_EVERY_ERROR = ("fail", "file")


class Hint:
    __slots__ = ("id", "strength", "text")

    def __init__(self, id: str, text: str, strength: float) -> None:
        self.id = id  # the same for as long as the memory or error lives
        self.text = text
        self.strength = strength


def hints_for(store: Store, files: Files, prompt: str, shown: Collection[str] = ()) -> list[Hint]:
    """Up to three, best first, and none whose id is in `shown`."""
    topic = _Topic(prompt, stores_with_memories(store, quiet=True), ErrorTable(store).count())
    if topic.strength(topic.weights, ()) < 1:  # not even a text with all of its words would do
        return []
    hints = _memories(topic)
    for error, strength in _fixes(files, topic, least=1):
        text = _shortened(f"{error['title']}\nfix: {error['fix']}", "errors")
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
    found = sorted(_fixes(files, topic, least=0), key=lambda each: -each[1])
    return [error for error, strength in found if strength]


class _Topic:
    """What a prompt is about: its subjects, each weighed by how much sharing it would tell."""

    def __init__(self, prompt: str, stores: list[Rows], errors: int) -> None:
        passages = _passages(prompt.strip())
        wanted = list(dict.fromkeys(term for passage in passages for term in passage))
        # For each store and term, the newest memories that hold it.
        self.holders: dict[Rows, dict[str, list[int]]] = {}
        counts = dict.fromkeys(wanted, 0)
        size = 0
        for rows in stores if wanted else ():
            found = rows.store.search.newest_with_each(wanted, MAX_MATCHES)
            self.holders[rows] = dict(zip(wanted, found, strict=True))
            size += (held := rows.rough_size())
            for term, ids in self.holders[rows].items():
                is_all = len(ids) < MAX_MATCHES
                counts[term] += len(ids) if is_all else len(ids) * held // (ids[0] - ids[-1] + 1)
        self.weights = {term: _weight(term, counts[term], size) for term in wanted}
        self._passages = [
            (passage, _needed(size + errors, sum(self.weights[term] for term in passage)))
            for passage in passages
        ]

    def strength(self, first: Collection[str], rest: Collection[str]) -> float:
        """From the terms of a text's first line and of its rest. At 1 it is worth a hint."""
        shared = {term: self.weights[term] * LATER_LINES for term in self.weights.keys() & rest}
        shared |= {term: self.weights[term] for term in self.weights.keys() & first}
        return max(
            sum(shared.get(term, 0) for term in passage) / needed
            for passage, needed in self._passages
        )


def _passages(prompt: str) -> list[list[str]]:
    """The subjects of a prompt, and of the lines where a request stands beside pasted text."""
    start = prompt[:MAX_PROMPT].encode(errors="replace").decode()
    passages = [subjects(start)[:MAX_TERMS]]
    if "\n" in prompt:
        end = prompt[-MAX_PROMPT:].encode(errors="replace").decode()
        lines = (start.partition("\n")[0], end.rpartition("\n")[2])
        passages += [subjects(line)[: MAX_TERMS // 2] for line in lines]
    return passages


def _weight(term: str, count: int, size: int) -> float:
    """At most 1, for a word that is special both in English and among these memories."""
    if term.endswith(("error", "except")):  # the other parts of KeyError say all that it says
        return 0
    size += 50  # a few texts say little about how rare a word is
    rarity = log(size / min(max(count, 1), size)) / log(size)
    is_crumb = term.isdigit() or (len(term) < 3 and term.isascii() and term.isalpha())
    return rarity * (EVERYDAY if is_crumb or is_everyday(term) else 1)


def _needed(texts: int, prompt_weight: float) -> float:
    """The weight that a text must share. More texts and longer prompts share more by chance.

    Among thirty texts, one special word does for a prompt of two. Two everyday words never do.
    """
    for_store = 0.22 * log10(max(texts, 1) / 30)
    for_prompt = max(0.9 * log10(max(prompt_weight, 1)), prompt_weight / 8)
    return max(0.72 + for_store + for_prompt, 2 * EVERYDAY + 0.05)


def _memories(topic: _Topic) -> list[Hint]:
    hints = []
    now = time.time()
    for rows, holders in topic.holders.items():
        shared: dict[int, float] = {}
        # A common term's newest holders are an arbitrary few, so they are the last resort.
        rare = {term: ids for term, ids in holders.items() if 0 < len(ids) < MAX_MATCHES}
        for term, ids in (rare or holders).items():
            weight = topic.weights[term]
            for id in ids:
                shared[id] = shared.get(id, 0) + weight
        best = sorted(shared, key=shared.__getitem__, reverse=True)[:CANDIDATES]
        others = [other for other in topic.holders if other is not rows]
        for row in sorted(rows.with_ids(best), key=lambda row: -row.id):
            if row.is_current(now) and not any(replaced_at(row, other) for other in others):
                text = _shortened(labelled(row.result()), "recall")
                strength = topic.strength(*first_line_and_rest(row.terms))
                hints.append(Hint(f"memory:{row.uid}", text, strength))
    return hints


def _fixes(files: Files, topic: _Topic, least: float) -> list[tuple[ErrorResult, float]]:
    """The database sifts errors by a few words, and we judge what is left."""
    telling = [term for term, weight in topic.weights.items() if weight]
    telling.sort(key=lambda term: (is_everyday(term), -len(term), term))
    # A stem may end in an i that its word lacks, as retri does.
    starts = {term: term.removesuffix("i") or term for term in telling}
    words = list(starts.values())[:SIFTING_TERMS]
    judged = []
    for error, steps in Failures(files).fixed_mentioning(words, CANDIDATES) if words else ():
        first, rest = f"{error['title']} {steps}", error["fix"] or ""
        # Stemming is slow, so it is spared where even the letters fall short.
        letters = f"{first} {rest}".lower()
        if topic.strength([term for term in telling if starts[term] in letters], ()) >= least:
            judged.append((error, topic.strength(terms(first), terms(rest))))
    return judged


def _shortened(text: str, command: str) -> str:
    return text if len(text) <= LONGEST else text[:LONGEST] + CUT_SHORT.format(command)
