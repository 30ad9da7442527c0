"""The two indexes over `memories` that each database builds its own way.

They only propose candidates. Terms, scores and their fusion are the business of `recall/`, so
every database ranks alike. A term is opaque: up to 64 characters, none of them a space or a quote.
Writes happen inside the caller's transaction. Reads work before anything was written.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import TypeAlias

    import numpy as np
    from numpy.typing import NDArray

    Vectors: TypeAlias = NDArray[np.float32]  # one of length 1, or a row each
    Where: TypeAlias = tuple[str, Sequence[object]]  # SQL on `memories`, or "", and its values
    Entries: TypeAlias = Sequence[tuple[int, str]]  # ids, each with its terms joined by spaces


class Search:
    holds_vectors = True
    like = "lower({}) LIKE ?"  # tests a column against a lower-case pattern

    def add(self, entries: Entries) -> None:
        raise NotImplementedError

    def remove(self, entries: Entries) -> None:
        """Take entries, given exactly as they were added, out of both indexes."""
        raise NotImplementedError

    def change(self, changes: Sequence[tuple[int, str, str]]) -> None:
        """Replace each id's old terms by new ones. Its vector stays."""
        raise NotImplementedError

    def clear(self) -> None:
        """Empty both indexes."""
        raise NotImplementedError

    def scrub(self) -> None:
        """Wipe what removed entries and deleted rows left on disk. Called after the commit."""

    def ids_given(self) -> None:
        """Rows came with ids of their own, which the numbering of new rows must now pass."""

    def frequencies(self, terms: Sequence[str]) -> list[int]:
        """How many entries hold each term. A large count may be an estimate."""
        raise NotImplementedError

    def newest_with_each(self, terms: Sequence[str], limit: int) -> list[list[int]]:
        """For each term the entries that hold it, the newest first. It costs less than ranking."""
        raise NotImplementedError

    def with_any(self, weights: Mapping[str, float], where: Where, limit: int) -> list[int]:
        """The entries that best match the terms: by BM25, or by the sum of their weights."""
        raise NotImplementedError

    def with_all(self, terms: Sequence[str], where: Where, limit: int) -> list[int]:
        """The newest entries that hold every term."""
        raise NotImplementedError

    def put_vectors(self, ids: Sequence[int], vectors: Vectors) -> None:
        raise NotImplementedError

    def clear_vectors(self) -> None:
        """Make way for another model, whose vectors may have another length."""
        raise NotImplementedError

    def nearest(self, vector: Vectors, where: Where, limit: int) -> list[int]:
        raise NotImplementedError

    def cosines(self, vector: Vectors, ids: Sequence[int]) -> dict[int, float]:
        """For those of the entries that have a vector."""
        raise NotImplementedError
