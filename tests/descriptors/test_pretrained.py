"""Needs the `models` extra. The checkpoints are tiny, and made here."""

import json

import numpy as np
import pytest
from PIL import Image
from skimage import data

from mtl.descriptors import pretrained
from mtl.descriptors.registry import find_descriptor
from mtl.errors import InputError

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
TINY = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
VISION = TINY | {"image_size": 32, "patch_size": 8}
PHOTO = Image.fromarray(data.astronaut())


def saved(model, folder, processor="ViTImageProcessor"):
    model.save_pretrained(folder)
    settings = {"image_processor_type": processor, "size": {"height": 32, "width": 32}, "do_center_crop": False}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return str(folder)


def pixels(name):
    return pretrained.load_model(find_descriptor(name).checkpoint)[0](images=PHOTO, return_tensors="pt")["pixel_values"]


def test_a_classifier_is_described_by_its_own_weights_alone(tmp_path):
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**VISION)).eval()
    name = saved(model, tmp_path)
    expected = model.vit(pixels(name)).last_hidden_state[0, 0].detach()
    np.testing.assert_allclose(find_descriptor(name).compute(PHOTO), expected, atol=1e-5)
    assert np.isfinite(find_descriptor(name).compute(Image.new("RGB", (1024, 1), "red"))).all()


def test_clip_gives_its_image_embedding(tmp_path):
    model = transformers.CLIPModel(transformers.CLIPConfig(text_config=TINY, vision_config=VISION, projection_dim=8))
    name = saved(model.eval(), tmp_path, "CLIPImageProcessor")
    expected = model.visual_projection(model.vision_model(pixels(name)).pooler_output)[0].detach()
    np.testing.assert_allclose(find_descriptor(name).compute(PHOTO), expected, atol=1e-5)


def test_missing_pickled_or_randomly_masked_weights_are_refused(tmp_path):
    model = transformers.ViTModel(transformers.ViTConfig(**VISION))
    saved(model, tmp_path / "missing")
    transformers.ViTConfig(**VISION | {"num_hidden_layers": 2}).save_pretrained(tmp_path / "missing")
    saved(model, tmp_path / "pickled")
    (tmp_path / "pickled/model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "pickled/pytorch_model.bin")
    saved(transformers.ViTMAEModel(transformers.ViTMAEConfig(**VISION)), tmp_path / "masked")
    for name, message in {"missing": "would be random", "pickled": "safetensors", "masked": "each time"}.items():
        with pytest.raises(InputError, match=message):
            find_descriptor(str(tmp_path / name))


def test_a_process_follows_a_folder_that_changes_between_commands_and_not_within_one(tmp_path):
    config = transformers.ViTConfig(**VISION)
    old = find_descriptor(saved(transformers.ViTModel(config), tmp_path / "model"))
    before = old.compute(PHOTO)
    other = saved(transformers.ViTModel(config), tmp_path / "other")
    with (tmp_path / "model/model.safetensors").open("r+b") as weights:  # in place, under the loaded model
        weights.write((tmp_path / "other/model.safetensors").read_bytes())
    np.testing.assert_array_equal(old.compute(PHOTO), before)
    after = find_descriptor(str(tmp_path / "model")).compute(PHOTO)
    np.testing.assert_array_equal(after, find_descriptor(other).compute(PHOTO))
