"""Loads a Hugging Face model through the `models` extra: no code from its repository, and no random weight."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mtl.errors import InputError

UNUSED_WEIGHTS = ("mask_token", "num_batches_tracked")  # they serve only in training
turn = threading.RLock()  # neither loading nor a tokenizer is safe between threads


def model_name(name: str, built_in: list[str], example: str) -> str:
    """A local model gets its absolute path, for workers that started in another folder."""
    if "/" not in name:
        raise InputError(f"unknown descriptor {name!r}: use {', '.join(built_in)}, or a model such as {example}")
    return str(Path(name).resolve()) if Path(name).is_dir() else name


@contextmanager
def loading(name: str, kind: str) -> Iterator[None]:
    try:
        import torch  # noqa: F401
        import transformers
    except ImportError:
        raise InputError(f"{name}: pretrained models need mtl's `models` extra", "pip install '.[models]'") from None
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # `network` judges missing weights itself
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, TypeError, RuntimeError, AttributeError, KeyError, ImportError) as error:
        raise InputError(f"{name}: cannot load this as {kind} with safetensors weights: {error}") from error


def network(name: str) -> Any:
    """A classifier's checkpoint has no pooler, which is then dropped. Any other missing weight is an error."""
    import torch
    import transformers

    # Weights in any other format are pickles, which can run code.
    model, found = transformers.AutoModel.from_pretrained(
        name, trust_remote_code=False, use_safetensors=True, dtype=torch.float32, output_loading_info=True
    )
    missing = sorted(key for key in found["missing_keys"] if not key.endswith(UNUSED_WEIGHTS))
    if lacking := [key for key in missing if not key.startswith("pooler.")]:
        raise InputError(f"{name}: lacks {len(lacking):,} weights, such as {lacking[0]}, which would be random")
    if missing:
        model.pooler = None
    return model.eval()


@contextmanager
def inference() -> Iterator[None]:
    import torch

    torch.set_num_threads(1)  # Dask owns the cores
    with torch.inference_mode():
        yield
