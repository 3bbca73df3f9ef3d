"""Features from a pretrained vision model, through the `models` extra."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mtl.errors import InputError

MAX_ASPECT = 4
_loading = threading.Lock()


def embed_image(name: str, image: Image.Image) -> NDArray[np.float32]:
    """The model's pooled output. One image at a time, since the sums of a batch depend on its size."""
    processor, model = load_model(name)
    import torch

    torch.set_num_threads(1)  # Dask owns the cores.
    with torch.inference_mode():
        output = model(**processor(images=_middle(image), return_tensors="pt", input_data_format="channels_last"))
    pooled = getattr(output, "pooler_output", None)
    return (output.last_hidden_state[:, 0] if pooled is None else pooled).flatten().numpy()


def load_model(name: str) -> tuple[Any, Any]:
    """The image processor and network of a Hugging Face name or folder, loaded once a process."""
    with _loading:
        return _load(name)


@lru_cache(maxsize=1)
def _load(name: str) -> tuple[Any, Any]:
    try:
        import torch
        import transformers
        from transformers.models.auto.image_processing_auto import AutoImageProcessor
    except ImportError as error:
        raise InputError(f"{name}: pretrained models need mtl's `models` extra: pip install '.[models]'") from error
    transformers.logging.disable_progress_bar()
    try:
        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False, backend="pil")
        # Weights in any other format are pickles, which can run code.
        model = transformers.AutoModel.from_pretrained(
            name, trust_remote_code=False, use_safetensors=True, dtype=torch.float32
        )
    except (OSError, ValueError) as error:
        raise InputError(f"{name}: cannot load this as an image model with safetensors weights: {error}") from error
    return processor, model.eval()


def _middle(image: Image.Image) -> Image.Image:
    """Processors enlarge the short side first, which would turn a thin strip into gigabytes."""
    width, height = (min(side, MAX_ASPECT * min(image.size)) for side in image.size)
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))
