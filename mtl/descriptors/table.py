"""Describes a table's texts, and writes the files that `mtl run` needs. A second run embeds only new texts."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from mtl.descriptors import origin, output, sentences, tfidf
from mtl.descriptors.catalogue import read_text_table
from mtl.descriptors.checkpoints import Checkpoint, find_checkpoint
from mtl.errors import InputError
from mtl.model import Array, spans
from mtl.runtime.code import shaping
from mtl.runtime.runner import Runner
from mtl.storage import records
from mtl.storage.atomic import replacing

EXAMPLE = "sentence-transformers/all-MiniLM-L6-v2"
MEMO = ".texts.npz"  # which text each row of features.npy describes, and how
UNFINISHED = re.compile(r"\.texts-[0-9a-f]{32}\.npy")
WORD_TASK_ROWS, MODEL_TASK_ROWS, TASKS_AT_ONCE = 4096, 256, 32
MOST_NEW = 1 / 4  # of the texts, before words are counted again
log = logging.getLogger("mtl")


@dataclass(frozen=True)
class DescribedTable:
    rows: int
    dimensions: int
    embedded: int  # the rows that an earlier description did not hold


@dataclass(frozen=True)
class _Embedder:
    embed: Callable[[pa.Array], Array]
    dimensions: int
    identity: str  # equal for embedders that give equal vectors
    memo: dict[str, Any]
    is_slow: bool


def describe_table(
    url: str,
    text: Sequence[str],
    descriptor: str,
    folder: Path,
    runner: Runner,
    id_column: str | None = None,
    prompt: str | None = None,
) -> DescribedTable:
    """Write features.npy, items.csv and config.toml into `folder`, once all of them are complete.

    A model reads the `prompt` before each text, in place of its own default one.
    """
    model = None if descriptor == "tfidf" else find_checkpoint(descriptor, ["tfidf"], EXAMPLE)
    table = read_text_table(url, text, id_column)
    texts, count = table.texts, len(table.texts)
    filled = pc.match_substring_regex(texts, r"[\pL\pN]").to_numpy(zero_copy_only=False)
    if (empty := count - int(filled.sum())) > count / 2:
        raise InputError(f"{table.name}: {empty:,} of {count:,} rows have no text in {', '.join(text)}")
    if empty:
        log.warning("%s: %s rows have no text, so only pins can place them", table.name, f"{empty:,}")
    with output.drafting(folder, [MEMO, origin.FILE], "cosine", **table.roles) as streams:
        keys, memo = _keys(texts), _read_memo(folder)
        known = pc.index_in(keys, pa.array(memo.get("keys", []), pa.uint64())).fill_null(-1).to_numpy()
        embedder = _by_model(model, prompt) if model else _by_words(texts, int((known < 0).sum()), memo, runner)
        if str(memo.get("identity")) != embedder.identity:
            known = np.full(count, -1)
        output.write_npy_header(streams[output.FEATURES], count, embedder.dimensions)
        for rows in _batches(runner, "embedding", count, MODEL_TASK_ROWS if model else WORD_TASK_ROWS):
            vectors, old = np.zeros((rows.stop - rows.start, embedder.dimensions), "<f4"), known[rows] >= 0
            if old.any():
                vectors[old] = np.load(folder / output.FEATURES, mmap_mode="r")[known[rows][old]]
            if len(new := np.flatnonzero(~old & filled[rows])):
                vectors[new] = _embed(embedder, texts.take(new + rows.start), folder, runner)
            streams[output.FEATURES].write(vectors.data)
        table.write_items(streams[output.ITEMS])
        origin.write(streams[origin.FILE], descriptor, model, prompt)
        features = output.written_digest(streams[output.FEATURES])
        np.savez(streams[MEMO], keys=keys, identity=embedder.identity, features=features, **embedder.memo)
    for path in folder.iterdir():
        if UNFINISHED.fullmatch(path.name):
            path.unlink()
    return DescribedTable(count, embedder.dimensions, int((known < 0).sum()))


def _by_words(texts: pa.Array, new: int, memo: dict[str, Any], runner: Runner) -> _Embedder:
    """Words keep their weights until many texts are new, so that the other rows' vectors stay as they are."""
    weights, uncounted = memo.get("weights"), int(memo.get("uncounted", 0)) + new
    if weights is None or uncounted > MOST_NEW * len(texts):
        frequencies, uncounted = np.zeros(tfidf.BUCKETS, np.int64), 0
        for rows in _batches(runner, "counting words in", len(texts), WORD_TASK_ROWS):
            blocks = [texts.take(np.arange(b.start, b.stop)) for b in spans(rows.stop, WORD_TASK_ROWS, rows.start)]
            for buckets, counts in runner.map(tfidf.count_rows, blocks):
                np.add.at(frequencies, buckets, counts)
        weights = tfidf.weights_of(frequencies, len(texts))
    identity, memo = (
        records.fingerprint([shaping(tfidf.__name__), weights]),
        {"weights": weights, "uncounted": uncounted},
    )
    return _Embedder(partial(tfidf.embed_tfidf, weights), tfidf.DIMENSIONS, identity, memo, is_slow=False)


def _by_model(checkpoint: Checkpoint, prompt: str | None) -> _Embedder:
    """The digest covers the model's settings too, such as its token limit, its pooling and its own prompts."""
    dimensions = sentences.checked_dimensions(checkpoint)
    identity = records.fingerprint([shaping(sentences.__name__), checkpoint.digest, prompt])
    return _Embedder(partial(_embed_sentences, checkpoint, prompt), dimensions, identity, {}, is_slow=True)


def _embed_sentences(checkpoint: Checkpoint, prompt: str | None, texts: pa.Array) -> Array:
    return sentences.embed_sentences(checkpoint, texts.to_pylist(), prompt)


def _embed(embedder: _Embedder, texts: pa.Array, folder: Path, runner: Runner) -> Array:
    """A model's batches are kept until the description is complete, so that an interrupted one resumes."""
    if not embedder.is_slow:
        blocks = [texts.take(np.arange(b.start, b.stop)) for b in spans(len(texts), WORD_TASK_ROWS)]
        return np.concatenate(runner.map(embedder.embed, blocks))
    kept = folder / f".texts-{records.fingerprint([embedder.identity, _keys(texts)])}.npy"
    if not kept.exists():
        order = np.argsort(pc.binary_length(texts).to_numpy(), kind="stable")  # like lengths fill a model's batches
        found = runner.map(embedder.embed, [texts.take(order[b]) for b in spans(len(texts), MODEL_TASK_ROWS)])
        with replacing(kept) as stream:
            np.save(stream, np.concatenate(found)[np.argsort(order)])
    return np.load(kept)


def _batches(runner: Runner, verb: str, count: int, task_rows: int) -> Iterator[slice]:
    """As many rows as the client holds at once, each range with its own progress."""
    for rows in spans(count, task_rows * TASKS_AT_ONCE):
        runner.progress.start(f"{verb} rows {rows.start + 1:,} to {rows.stop:,} of {count:,}")
        try:
            yield rows
        finally:
            runner.progress.finish()


def _keys(texts: pa.Array) -> Array:
    blocks = (texts[rows].cast(pa.large_binary()).to_pylist() for rows in spans(len(texts), WORD_TASK_ROWS))
    return np.concatenate([np.fromiter(map(xxhash.xxh3_64_intdigest, block), np.uint64) for block in blocks])


def _read_memo(folder: Path) -> dict[str, Any]:
    with suppress(FileNotFoundError), np.load(folder / MEMO) as memo:
        if memo["features"] == output.digest(folder / output.FEATURES):
            return dict(memo)
    return {}
