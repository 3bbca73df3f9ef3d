"""Needs the `models` extra. The checkpoints are tiny and untrained, and made here."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client

from mtl.descriptors import sentences, table
from mtl.descriptors.checkpoints import find_checkpoint
from mtl.errors import InputError, MtlError
from mtl.runtime.runner import open_runner
from tests.job.shop import dask_cluster, free_port

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
library = pytest.importorskip("sentence_transformers")
hub = pytest.importorskip("huggingface_hub")
TINY = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
WORDS = ["red", "blue", "mug", "lamp", "large", "small"]
TEXTS = [" ".join(np.random.default_rng(seed).choice(WORDS, 1 + seed % 19)) for seed in range(40)]
SETTINGS = "config_sentence_transformers.json"


def save_model(folder, pooling="mean", dense=False):
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    encoder = folder.with_name("encoder")
    transformers.BertModel(transformers.BertConfig(**TINY, vocab_size=len(words))).save_pretrained(encoder)
    transformers.BertTokenizer(vocab={word: number for number, word in enumerate(words)}).save_pretrained(encoder)
    modules = [Transformer(str(encoder)), Pooling(32, pooling), *([Dense(32, 16)] if dense else [])]
    library.SentenceTransformer(modules=modules, device="cpu").save(str(folder), create_model_card=False)
    return folder


def edit(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def expected(folder, prompt=None):
    model = library.SentenceTransformer(str(folder), device="cpu", local_files_only=True)
    return model.encode(TEXTS, prompt=prompt, normalize_embeddings=True)


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "model")


@pytest.fixture
def describe(tmp_path):
    def features(descriptor, texts=TEXTS, output="out", prompt=None, client=None):
        source = tmp_path / "texts.csv"
        source.write_text("\n".join(["name", *texts]))
        with open_runner(client=client) as runner:
            table.describe_table(str(source), ["name"], str(descriptor), tmp_path / output, runner, prompt=prompt)
        return np.load(tmp_path / output / "features.npy")

    return features


@pytest.mark.parametrize("layout", [{}, {"pooling": "cls", "dense": True}])
def test_vectors_are_the_librarys_whatever_their_batch_or_thread(tmp_path, layout):
    folder = save_model(tmp_path / "model", **layout)
    checkpoint = find_checkpoint(str(folder), [], "")
    together = sentences.embed_sentences(checkpoint, TEXTS)
    np.testing.assert_allclose(together, expected(folder), atol=1e-5)
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda text: sentences.embed_sentences(checkpoint, [text])[0], TEXTS))
    np.testing.assert_array_equal(together, alone)


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("sentence_bert_config.json", {"max_seq_length": 16}),
        (SETTINGS, {"prompts": {"item": "small red "}, "default_prompt_name": "item"}),
        (SETTINGS, {"truncate_dim": 8}),
    ],
)
def test_a_models_own_settings_count_and_a_change_of_them_embeds_again(model, describe, file, settings):
    before = describe(model)
    edit(model / file, **settings)
    after = describe(model)
    assert not np.array_equal(after, before)
    np.testing.assert_allclose(after, expected(model), atol=1e-5)


def test_a_given_prompt_replaces_the_default_and_is_recorded(tmp_path, model, describe):
    plain = describe(model)
    prefixed = describe(model, [f"blue {text}" for text in TEXTS], "prefixed")
    edit(model / SETTINGS, prompts={"item": "small red "}, default_prompt_name="item")
    np.testing.assert_array_equal(describe(model, prompt=""), plain)
    np.testing.assert_array_equal(describe(model, prompt="blue "), prefixed)
    assert json.loads((tmp_path / "out/descriptor.json").read_text())["prompt"] == "blue "


def test_random_pickled_or_damaged_weights_and_foreign_code_are_refused(tmp_path, describe):
    whole = save_model(tmp_path / "model", dense=True)
    missing, pickled, damaged, foreign = (shutil.copytree(whole, tmp_path / name) for name in "abcd")
    edit(missing / "config.json", num_hidden_layers=2)
    (pickled / "2_Dense/model.safetensors").unlink()
    torch.save({}, pickled / "2_Dense/pytorch_model.bin")
    (damaged / "model.safetensors").write_bytes(b"half")
    (foreign / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (foreign / "modules.json").write_text(json.dumps([{"name": "0", "path": "", "type": "own.Layer"}]))
    causes = {missing: "would be random", pickled: "is a pickle", damaged: "cannot load", foreign: "third-party code"}
    for folder, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            describe(folder)
    assert not (tmp_path / "ran").exists()


def test_a_standing_clusters_workers_follow_a_changed_folder(model, describe):
    with dask_cluster(1) as (address, _), Client(address, set_as_default=False) as client:
        describe(model, client=client)
        save_model(model)
        np.testing.assert_allclose(describe(model, client=client), expected(model), atol=1e-5)


def test_files_that_differ_from_the_clients_are_never_loaded(model):
    checkpoint = find_checkpoint(str(model), [], "")
    edit(model / SETTINGS, truncate_dim=8)
    with pytest.raises(MtlError, match="not those that the command began with"):
        sentences.embed_sentences(checkpoint, TEXTS)


def test_an_unreachable_hub_is_an_error_and_offline_mode_records_the_revision(tmp_path, model, describe, monkeypatch):
    commit = "a" * 40
    cached = tmp_path / "cache/models--shop--tiny"
    snapshot = shutil.copytree(model, cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commit)
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(hub.constants, "ENDPOINT", f"http://127.0.0.1:{free_port()}")

    (snapshot / "modules.json").unlink()  # the library would guess this model's layers, without a word
    with pytest.raises(MtlError, match="cannot get it from the Hugging Face Hub") as raised:
        describe("shop/tiny")
    assert raised.value.exit_status == 1
    assert not (tmp_path / "out").exists()

    shutil.copy(model / "modules.json", snapshot)
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    for name in ("shop/tiny", f"shop/tiny@{commit}"):
        np.testing.assert_allclose(describe(name), expected(model), atol=1e-5)
        record = json.loads((tmp_path / "out/descriptor.json").read_text())
        assert (record["descriptor"], record["revision"]) == ("shop/tiny", commit)


def test_a_model_embeds_each_text_once_through_failures_and_changes(tmp_path, model, describe, monkeypatch):
    seen = []
    embed = table._embed_sentences

    def watched(checkpoint, prompt, texts):
        if "fail" in texts.to_pylist():
            raise OSError("interrupted")
        seen.extend(texts.to_pylist())
        return embed(checkpoint, prompt, texts)

    for name, value in {"_embed_sentences": watched, "MODEL_TASK_ROWS": 2, "TASKS_AT_ONCE": 1}.items():
        monkeypatch.setattr(table, name, value)
    with pytest.raises(OSError, match="interrupted"):
        describe(model, [*WORDS[:2], "fail"])
    describe(model, WORDS[:4])
    again = describe(model, WORDS[::-1])
    assert (sorted(seen), list(tmp_path.glob("out/.texts-*"))) == (sorted(WORDS), [])
    np.testing.assert_array_equal(again, describe(model, WORDS[::-1], "fresh"))
