"""The descriptors by name, each with the metric that suits its values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mtl.descriptors import colour, pretrained, texture
from mtl.descriptors.checkpoints import Checkpoint, find_checkpoint
from mtl.descriptors.gist import gist
from mtl.descriptors.images import open_image
from mtl.descriptors.shape import shape
from mtl.errors import InputError


@dataclass(frozen=True)
class Descriptor:
    compute: Callable[[Image.Image], NDArray]
    metric: str
    keep_alpha: bool = False
    checkpoint: Checkpoint | None = None

    def describe(self, reference: Path) -> NDArray[np.float32]:
        """One image's vector. Raises InputError, naming the image, if it cannot be described."""
        image = open_image(reference, keep_alpha=self.keep_alpha)
        try:
            return self.compute(image).astype(np.float32)
        except InputError as error:
            raise InputError(f"{reference}: {error}") from error


BUILT_IN = {
    "gist": Descriptor(gist, "euclidean"),
    "gch": Descriptor(colour.gch, "manhattan"),
    "bic": Descriptor(colour.bic, "manhattan"),
    "acc": Descriptor(colour.acc, "manhattan"),
    "lbp": Descriptor(texture.lbp, "manhattan"),
    "las": Descriptor(texture.las, "manhattan"),
    "shape": Descriptor(shape, "manhattan", keep_alpha=True),
}


def find_descriptor(name: str) -> Descriptor:
    """A built-in descriptor, or a pretrained model if the name has a slash."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    checkpoint = find_checkpoint(name, list(BUILT_IN), "facebook/dinov2-small")
    pretrained.load_model(checkpoint)  # Fails once here, and not for every image.
    return Descriptor(partial(pretrained.embed_image, checkpoint), "cosine", checkpoint=checkpoint)
