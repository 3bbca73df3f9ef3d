"""Dense TF-IDF. Each word has a fixed random direction, from its hash, so cosines stay close to the sparse ones."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array
from xxhash import xxh3_128_digest

from mtl.model import Array

DIMENSIONS, SPREAD = 384, 8  # a word touches one value in each of SPREAD equal bands
BUCKETS = 2**20  # of the table of weights
WEIGHT_STEP = 1 / 10  # so that a weight fits a byte
UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"  # each of these letters counts as a word


def count_rows(texts: pa.Array) -> tuple[Array, Array]:
    """The bucket of each word, and how many of the texts hold that word."""
    counts, hashes = _word_counts(texts)
    return _buckets(hashes), np.bincount(counts.indices, minlength=len(hashes))


def weights_of(frequencies: Array, rows: int) -> Array:
    """Smoothed inverse document frequency, for each bucket."""
    return np.rint((1 + np.log((1 + rows) / (1 + np.minimum(frequencies, rows)))) / WEIGHT_STEP).astype(np.uint8)


def embed_tfidf(weights: Array, texts: pa.Array) -> Array:
    """Unit vectors; zeros for a text without words."""
    counts, hashes = _word_counts(texts)
    # Whole numbers, so that a sum does not depend on the order of words in the block.
    counts.data = np.rint(64 * (1 + np.log(counts.data))).astype(np.int64) * weights[_buckets(hashes)][counts.indices]
    band, codes = DIMENSIONS // SPREAD, hashes[:, :SPREAD].astype(np.int64)
    columns = codes % band + np.arange(SPREAD) * band
    signs = np.unpackbits(hashes[:, SPREAD : SPREAD + 1], axis=1).astype(np.int64) * 2 - 1
    starts = np.arange(len(hashes) + 1) * SPREAD
    directions = csr_array((signs.ravel(), columns.ravel(), starts), shape=(len(hashes), DIMENSIONS))
    sums = counts @ directions
    sums.data = sums.data.astype(np.float32)  # the matrix's own `astype` would sort it first
    vectors = sums.toarray()
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)
    return vectors


def _buckets(hashes: Array) -> Array:
    return hashes.view("<u4")[:, -1] % BUCKETS


def _word_counts(texts: pa.Array) -> tuple[csr_array, Array]:
    """Texts x words, and each word's 16 bytes of hash. Case, accents and punctuation do not count."""
    by_piece, pieces = _split(texts)  # the costly steps then see each distinct piece once
    pieces = pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(pieces, "NFKD")), r"[\x{300}-\x{36f}]", "")
    pieces = pc.replace_substring_regex(pc.replace_substring_regex(pieces, r"[^\pL\pM\pN]+", " "), UNSPACED, r" \1 ")
    by_word, words = _split(pieces)
    real = np.flatnonzero(pc.binary_length(words).to_numpy())
    hashes = b"".join(map(xxh3_128_digest, words.take(real).cast(pa.large_binary()).to_pylist()))
    return by_piece @ by_word[:, real], np.frombuffer(hashes, np.uint8).reshape(-1, 16)


def _split(texts: pa.Array) -> tuple[csr_array, pa.Array]:
    lists = pc.utf8_split_whitespace(texts)
    found = lists.flatten().dictionary_encode()
    entries = np.ones(len(found), np.int32), found.indices.to_numpy(), lists.offsets.to_numpy()
    return csr_array(entries, shape=(len(texts), len(found.dictionary)), copy=True), found.dictionary
