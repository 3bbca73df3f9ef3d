"""Features of texts from a pretrained sentence model, pooled as its own files say."""

import json
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mtl.descriptors import models
from mtl.errors import InputError
from mtl.model import Array

MAX_TOKENS, LETTERS_PER_TOKEN = 512, 20
BATCH_TOKENS, LENGTH_STEP = 256, 8
POOLINGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}


@dataclass(frozen=True)
class _Model:
    tokenizer: Any
    network: Any
    pooling: str
    max_tokens: int


def embed_sentences(name: str, texts: list[str]) -> Array:
    """Unit vectors. A batch's shape depends only on a text's own length, so its sums do not depend on the others."""
    with models.turn:
        model = _load(name)
    return _embed(model, texts)


def _embed(model: _Model, texts: list[str]) -> Array:
    import torch

    with models.turn:
        cut = [text[: LETTERS_PER_TOKEN * model.max_tokens] for text in texts]
        tokens = model.tokenizer(cut, truncation=True, max_length=model.max_tokens)["input_ids"]
    by_length: dict[int, list[int]] = defaultdict(list)
    for row, ids in enumerate(tokens):
        by_length[min(-(-len(ids) // LENGTH_STEP) * LENGTH_STEP, model.max_tokens)].append(row)
    vectors = {}
    for length, rows in by_length.items():
        size = max(1, BATCH_TOKENS // length)
        for batch in (rows[first : first + size] for first in range(0, len(rows), size)):
            ids, mask = np.full((size, length), model.tokenizer.pad_token_id or 0), np.zeros((size, length), int)
            for place in range(size):
                own = tokens[batch[place % len(batch)]]
                ids[place, : len(own)], mask[place, : len(own)] = own, 1
            with models.inference():
                output = model.network(input_ids=torch.from_numpy(ids), attention_mask=torch.from_numpy(mask))
            for row, states in zip(batch, output.last_hidden_state.numpy(), strict=False):
                real = states[: len(tokens[row])]
                vector = real[0] if model.pooling == "cls" else getattr(real, model.pooling)(axis=0)
                vectors[row] = vector / np.linalg.norm(vector)
    return np.stack([vectors[row] for row in range(len(texts))])


@lru_cache(maxsize=1)
def _load(name: str) -> _Model:
    with models.loading(name, "a sentence model"):
        from transformers import AutoTokenizer

        network, tokenizer = models.network(name), AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        stated = (_json(name, "sentence_bert_config.json") or {}).get("max_seq_length") or MAX_TOKENS
        limit = min(stated, tokenizer.model_max_length, getattr(network.config, "max_position_embeddings", stated))
        model = _Model(tokenizer, network, _pooling(name), limit)
        _embed(model, ["a trial"])
    return model


def _pooling(name: str) -> str:
    """That of the sentence-transformers layout. A plain encoder gets the mean."""
    modes = ["mean"]
    for module in _json(name, "modules.json") or ():
        if (kind := module["type"].rpartition(".")[2]) == "Pooling":
            stated = _json(name, f"{module['path']}/config.json")
            flags = (key.removeprefix("pooling_mode_") for key, on in stated.items() if on and "_mode_" in key)
            modes = [POOLINGS.get(flag, flag) for flag in flags] or [str(stated["pooling_mode"])]
        elif kind not in ("Transformer", "Normalize"):
            raise InputError(f"{name}: has a {kind} layer, which mtl does not run", "choose another model")
    if len(modes) > 1 or modes[0] not in POOLINGS.values():
        raise InputError(f"{name}: pools by {', '.join(modes)}, and mtl by cls, mean or max", "choose another model")
    return modes[0]


def _json(name: str, file: str) -> Any:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        return json.loads(Path(Path(name, file) if Path(name).is_dir() else hf_hub_download(name, file)).read_bytes())
    except (FileNotFoundError, EntryNotFoundError):
        return None
