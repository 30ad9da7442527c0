"""A sentence model on ONNX Runtime. Only the `semantic` extra can import this module."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read on import

import numpy as np
import onnxruntime
import tokenizers
from xxhash import xxh3_64

from agentmem.recall.model_files import ModelUnavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentmem.store.search import Vectors

MAX_TOKENS = 256
TOKENS_AT_ONCE = 1024
_PROVIDERS = ["CPUExecutionProvider"]
_UNRELATED = ("Rain is likely tomorrow.", "The invoice was paid.", "She plays the violin.")


class Model:
    def __init__(self, tokenizer: str, weights: str) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # we report failures ourselves
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self.identity = _identity(tokenizer, weights)
            with ThreadPoolExecutor(1) as pool:  # the two take equally long, and free the GIL
                loading = pool.submit(lambda: tokenizers.Tokenizer.from_file(tokenizer).compile())
                self._session = onnxruntime.InferenceSession(weights, options, _PROVIDERS)
            self._tokenizer = loading.result()
            probes = self.embed(_UNRELATED)
        except Exception as error:  # neither library has a base class for its errors
            raise ModelUnavailable(f"cannot load {weights}: {error}") from None
        # Models differ in what they give unrelated sentences: MiniLM about 0, E5 about 0.75.
        self._chance = max(
            0.0, float(np.mean((probes @ probes.T)[np.triu_indices(len(probes), 1)]))
        )

    def embed(self, texts: Sequence[str]) -> Vectors:
        """A row of length 1 for each text."""
        limit = tokenizers.Truncation(MAX_TOKENS)
        tokens = [self._tokenizer.encode(t, padding=None, truncation=limit).ids for t in texts]
        order = sorted(range(len(texts)), key=lambda n: -len(tokens[n]))  # little padding
        batches = []
        start = 0
        while start < len(order):
            end = start + TOKENS_AT_ONCE // len(tokens[order[start]])
            batches.append(self._run([tokens[n] for n in order[start:end]]))
            start = end
        return np.concatenate(batches)[np.argsort(order)]

    def closeness(self, cosine: float) -> float:
        """From 0 for unrelated texts to 1 for the same, whatever the model."""
        return max(0.0, (cosine - self._chance) / (1 - self._chance))

    def can_read(self, text: str) -> bool:
        """A model spells out a script it never learnt, and then finds all its sentences alike."""
        tokens = self._tokenizer.tokenize(text, add_special_tokens=False, padding=None)
        pieces = [token.lstrip("#▁Ġ") for token in tokens if token[0] not in "[<"]
        in_words = sum(len(piece) for piece in pieces if len(piece) > 1 and piece.isalpha())
        return in_words > sum(map(str.isalpha, text)) * 0.4

    def _run(self, batch: list[list[int]]) -> Vectors:
        ids, mask = np.zeros((2, len(batch), len(batch[0])), np.int64)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)] = tokens
            mask[row, : len(tokens)] = 1
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        inputs = {wanted.name: given[wanted.name] for wanted in self._session.get_inputs()}
        vectors = self._session.run(None, inputs)[0]
        if vectors.ndim == 3:  # one a token: take their mean
            vectors = np.einsum("btd,bt->bd", vectors, mask.astype(np.float32))
        unit: Vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(
            np.float32
        )
        return unit


def _identity(*paths: str) -> str:
    """A hash of samples from all over the files: a name could come to mean other weights."""
    content = xxh3_64()
    for path in paths:
        size = os.path.getsize(path)
        with open(path, "rb") as file:
            for offset in range(0, size, size // 64 + 1):
                file.seek(offset)
                content.update(file.read(2**14))
    return content.hexdigest()
