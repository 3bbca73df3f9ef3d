"""Loads a Hugging Face model through the `models` extra: no code from its repository, and no random weight."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mtl.errors import InputError, MtlError

LOADING_ERRORS = (OSError, ValueError, TypeError, RuntimeError, AttributeError, KeyError, ImportError)
UNUSED_WEIGHTS = ("mask_token", "num_batches_tracked")  # they serve only in training
turn = threading.RLock()  # loading is not safe between threads


@contextmanager
def needing_extra(name: str) -> Iterator[None]:
    """Wrap the imports of the `models` extra."""
    try:
        yield
    except ImportError:
        raise InputError(f"{name}: pretrained models need mtl's `models` extra", "pip install '.[models]'") from None


@contextmanager
def loading(name: str, kind: str) -> Iterator[None]:
    with needing_extra(name):
        import torch  # noqa: F401
        import transformers
        from safetensors import SafetensorError
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # we judge missing weights ourselves
    try:
        yield
    except MtlError:
        raise
    except (*LOADING_ERRORS, SafetensorError) as error:
        raise InputError(f"{name}: cannot load this as {kind} with safetensors weights: {error}") from error


def network(name: str, folder: Path) -> Any:
    """A classifier's checkpoint has no pooler, which is then dropped. Any other missing weight is an error."""
    import torch
    import transformers

    # Weights in any other format are pickles, which can run code.
    model, found = transformers.AutoModel.from_pretrained(
        folder, trust_remote_code=False, use_safetensors=True, dtype=torch.float32, output_loading_info=True
    )
    missing = sorted(key for key in found["missing_keys"] if not key.endswith(UNUSED_WEIGHTS))
    if lacking := [key for key in missing if not key.startswith("pooler.")]:
        raise InputError(f"{name}: lacks {len(lacking):,} weights, such as {lacking[0]}, which would be random")
    if missing:
        model.pooler = None
    return model.eval()


def detached(model: Any) -> Any:
    """Copy a model's weights into memory. They are loaded as a map of their file, and would change with it."""
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = tensor.data.clone()
    return model


@contextmanager
def inference() -> Iterator[None]:
    import torch

    torch.set_num_threads(1)  # Dask owns the cores
    with torch.inference_mode():
        yield
