"""Needs the `models` extra, and downloads facebook/dinov2-small."""

import numpy as np
import pytest
from PIL import Image
from skimage import data

from mtl.descriptors.pretrained import embed_image, load_model
from mtl.descriptors.registry import find_descriptor
from mtl.errors import InputError

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")
MODEL = "facebook/dinov2-small"


def test_two_views_of_one_scene_are_closest(tmp_path):
    descriptor, vectors = find_descriptor(MODEL), []
    for pixels in (data.astronaut(), data.astronaut()[60:, :-60][:, ::-1], data.camera()):
        Image.fromarray(pixels).save(tmp_path / "a.png")
        vectors.append(descriptor.describe(tmp_path / "a.png"))
    first, second, other = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert (descriptor.metric, first.shape) == ("cosine", (384,))
    assert first @ second > 0.8 > 0.4 > first @ other


def test_a_thin_strip_is_described():
    assert np.isfinite(embed_image(MODEL, Image.new("RGB", (1024, 1), "red"))).all()


def test_pickled_weights_are_refused(tmp_path):
    processor, model = load_model(MODEL)
    processor.save_pretrained(tmp_path)
    model.config.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        find_descriptor(str(tmp_path))
