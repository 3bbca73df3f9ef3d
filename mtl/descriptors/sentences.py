"""Features of texts from a pretrained sentence model, as the sentence-transformers library runs it."""

import threading
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mtl.descriptors import models
from mtl.descriptors.checkpoints import Checkpoint
from mtl.errors import InputError
from mtl.model import Array

MOST_TOKENS = 2**15  # for a model that states no limit
LETTERS_PER_TOKEN = 20  # more than any text has, so cutting a huge one first only saves the tokenizer's time
BATCH_TOKENS = 256
TRIAL = ["A short text to try a model on."]


def checked_dimensions(checkpoint: Checkpoint) -> int:
    """Return the length of the model's vectors, or refuse the model.

    The library fills in missing weights at random, which shows as a difference between two loads.
    """
    with models.turn:
        first = _embed(_load(checkpoint), TRIAL)
        second = _embed(_load_once(checkpoint), TRIAL)
    if not np.array_equal(first, second):
        raise InputError(f"{checkpoint.name}: lacks weights, which would be random", "choose another model")
    return first.shape[1]


def embed_sentences(checkpoint: Checkpoint, texts: list[str], prompt: str | None = None) -> Array:
    """Return a unit vector for each text (texts x dimensions). Without a `prompt`, the model's default one is used."""
    with models.turn:
        model = _load_once(checkpoint)
    return _embed(model, texts, prompt)


def _embed(model: Any, texts: list[str], prompt: str | None = None) -> Array:
    """Sums depend on a batch's shape. So that a vector depends on its text alone, the text's length sets the shape."""
    if prompt is None:
        prompt = model.prompts.get(model.default_prompt_name)
    most_letters = LETTERS_PER_TOKEN * min(model.max_seq_length or MOST_TOKENS, MOST_TOKENS)
    texts = [text[:most_letters] for text in texts]
    by_length: dict[int, list[int]] = defaultdict(list)
    for row, length in enumerate(_token_counts(model, texts, prompt)):
        by_length[length].append(row)

    vectors: dict[int, Array] = {}
    for length, rows in by_length.items():
        size = max(1, BATCH_TOKENS // max(length, 1))
        repeats = [rows[0]] * (-len(rows) % size)  # they fill the last batch
        batches = [texts[row] for row in rows + repeats]
        with models.inference():
            found = model.encode(
                batches, prompt=prompt, batch_size=size, normalize_embeddings=True, show_progress_bar=False
            )
        vectors.update(zip(rows, found, strict=False))
    return np.stack([vectors[row] for row in range(len(texts))])


def _token_counts(model: Any, texts: list[str], prompt: str | None) -> list[int]:
    """A static model pads nothing and has no mask. Its sums do not depend on the batch, so any count serves."""
    mask = model.preprocess(texts, prompt=prompt).get("attention_mask")
    return [1] * len(texts) if mask is None else mask.sum(dim=1).tolist()


def _load(checkpoint: Checkpoint) -> Any:
    with models.needing_extra(checkpoint.name):
        import torch
        from sentence_transformers import SentenceTransformer

    with models.loading(checkpoint.name, "a sentence model"), checkpoint.opened() as folder:
        _refuse_pickles(folder)
        weights = {"use_safetensors": True, "dtype": torch.float32}
        model = SentenceTransformer(
            str(folder), device="cpu", local_files_only=True, trust_remote_code=False, model_kwargs=weights
        )
        models.detached(model)
        _tokenize_in_turn(model)
        _embed(model, TRIAL)  # a model of another kind may load, and fail only here
    return model


_load_once = lru_cache(maxsize=1)(_load)


def _refuse_pickles(folder: Path) -> None:
    """The library would read a later layer's weights from a pickle."""
    for pickle in folder.rglob("pytorch_model.bin"):
        if not any(pickle.parent.glob("*.safetensors")):
            raise ValueError(f"{pickle.relative_to(folder)} is a pickle")


def _tokenize_in_turn(model: Any) -> None:
    """A tokenizer is not safe between threads. The network is, and takes most of the time."""
    lock = threading.Lock()
    preprocess = model.preprocess

    def in_turn(*arguments: Any, **options: Any) -> Any:
        with lock:
            return preprocess(*arguments, **options)

    model.preprocess = in_turn
