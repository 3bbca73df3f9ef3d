"""Needs the `models` extra. The checkpoints are tiny, and made here."""

import json

import numpy as np
import pytest
from PIL import Image
from skimage import data

from mtl.descriptors import pretrained, sentences, table
from mtl.descriptors.registry import find_descriptor
from mtl.errors import InputError
from mtl.runtime.runner import thread_runner

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
TINY = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
VISION = TINY | {"image_size": 32, "patch_size": 8}
PHOTO = Image.fromarray(data.astronaut())
WORDS = ["red", "blue", "mug", "lamp", "large", "small"]


def saved(model, folder, processor="ViTImageProcessor"):
    model.save_pretrained(folder)
    settings = {"image_processor_type": processor, "size": {"height": 32, "width": 32}, "do_center_crop": False}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return str(folder)


def pixels(name):
    return pretrained.load_model(name)[0](images=PHOTO, return_tensors="pt")["pixel_values"]


def test_a_classifier_is_described_by_its_own_weights_alone(tmp_path):
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**VISION)).eval()
    name = saved(model, tmp_path)
    expected = model.vit(pixels(name)).last_hidden_state[0, 0].detach()
    np.testing.assert_allclose(find_descriptor(name).compute(PHOTO), expected, atol=1e-5)
    assert np.isfinite(pretrained.embed_image(name, Image.new("RGB", (1024, 1), "red"))).all()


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


def sentence_model(folder, mode="mean_tokens", last="Normalize"):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    model = transformers.BertModel(transformers.BertConfig(**TINY, vocab_size=len(words))).eval()
    tokenizer = transformers.BertTokenizer(vocab={word: number for number, word in enumerate(words)})
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    modules = {"Transformer": "", "Pooling": "1_Pooling", last: "2"}
    (folder / "modules.json").write_text(json.dumps([{"type": f"models.{k}", "path": p} for k, p in modules.items()]))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps({f"pooling_mode_{mode}": True}))
    return lambda text: model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].detach().numpy()


@pytest.mark.parametrize("mode", ["mean_tokens", "cls_token"])
def test_sentences_are_pooled_as_the_model_says_whatever_their_batch(tmp_path, mode):
    states, rng = sentence_model(tmp_path, mode), np.random.default_rng(0)
    texts = [" ".join(rng.choice(WORDS, rng.integers(1, 20))) for _ in range(40)]
    for text, vector in zip(texts, sentences.embed_sentences(str(tmp_path), texts), strict=True):
        expected = states(text).mean(axis=0) if mode == "mean_tokens" else states(text)[0]
        np.testing.assert_allclose(vector, expected / np.linalg.norm(expected), atol=1e-5)
        np.testing.assert_array_equal(vector, sentences.embed_sentences(str(tmp_path), [text])[0])


@pytest.mark.parametrize(("layout", "message"), [({"last": "Dense"}, "a Dense layer"), ({"mode": "odd"}, "by odd")])
def test_a_layer_that_is_not_run_is_refused(tmp_path, layout, message):
    sentence_model(tmp_path, **layout)
    with pytest.raises(InputError, match=message):
        sentences.embed_sentences(str(tmp_path), ["mug"])


def test_a_model_embeds_each_text_once_through_failures_and_changes(tmp_path, monkeypatch):
    sentence_model(model := tmp_path / "model")
    seen, embed = [], table._embed_sentences

    def watched(name, texts):
        if "fail" in texts.to_pylist():
            raise OSError("interrupted")
        seen.extend(texts.to_pylist())
        return embed(name, texts)

    def describe(texts, folder="out"):
        (tmp_path / "t.csv").write_text("\n".join(["name", *texts]))
        with thread_runner() as runner:
            table.describe_table(str(tmp_path / "t.csv"), ["name"], str(model), tmp_path / folder, runner)
        return np.load(tmp_path / folder / "features.npy")

    for name, value in {"_embed_sentences": watched, "MODEL_TASK_ROWS": 2, "TASKS_AT_ONCE": 1}.items():
        monkeypatch.setattr(table, name, value)
    with pytest.raises(OSError, match="interrupted"):
        describe([*WORDS[:2], "fail"])
    describe(WORDS[:4])
    again = describe(WORDS[::-1])
    assert (sorted(seen), list(tmp_path.glob("out/.texts-*"))) == (sorted(WORDS), [])
    np.testing.assert_array_equal(again, describe(WORDS[::-1], "fresh"))
