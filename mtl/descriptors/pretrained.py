"""Features from a pretrained vision model, through the `models` extra."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mtl.descriptors import models
from mtl.descriptors.checkpoints import Checkpoint
from mtl.errors import InputError

MAX_ASPECT = 4


def embed_image(checkpoint: Checkpoint, image: Image.Image) -> NDArray[np.float32]:
    """The model's pooled output. One image at a time, since the sums of a batch depend on its size."""
    return _embed(*load_model(checkpoint), image)


def _embed(processor: Any, model: Any, image: Image.Image) -> NDArray[np.float32]:
    forward = getattr(model, "get_image_features", model)  # CLIP and its kin have a text half too
    with models.inference():
        output = forward(**processor(images=_middle(image), return_tensors="pt", input_data_format="channels_last"))
    pooled = getattr(output, "pooler_output", None)
    return (output.last_hidden_state[:, 0] if pooled is None else pooled).flatten().numpy()


def load_model(checkpoint: Checkpoint) -> tuple[Any, Any]:
    """Return the image processor and the network, which a process loads once for each checkpoint."""
    with models.turn:
        return _load(checkpoint)


@lru_cache(maxsize=1)
def _load(checkpoint: Checkpoint) -> tuple[Any, Any]:
    name = checkpoint.name
    with models.loading(name, "an image model"), checkpoint.opened() as folder:
        from transformers.models.auto.image_processing_auto import AutoImageProcessor

        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False, backend="pil")
        model = models.detached(models.network(name, folder))
        trial = Image.radial_gradient("L").convert("RGB")
        if not np.array_equal(_embed(processor, model, trial), _embed(processor, model, trial)):
            raise InputError(f"{name}: gives one image different features each time", "choose another model")
    return processor, model


def _middle(image: Image.Image) -> Image.Image:
    """Processors enlarge the short side first, which would turn a thin strip into gigabytes."""
    width, height = (min(side, MAX_ASPECT * min(image.size)) for side in image.size)
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))
