"""The default projection: learned from a sample of items and their mates, and used if held-out items gain by it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mtl.embedding.agreement import REDUCED, Coordinates, agreeing_axes
from mtl.embedding.eigen import with_fixed_signs
from mtl.embedding.holdout import gaps_between
from mtl.embedding.projection import Projection
from mtl.kernels.distance import unit_rows
from mtl.kernels.lots import mixed, uniform
from mtl.model import PLACEHOLDER_WIDTH, Array, Space, spans

SAMPLE_ITEMS, SAMPLE_VALUES = 16_384, 2**24  # items whose mates are read; feature values of those and their mates
TYPICAL_ITEMS = 4096
MATES = 16
DIMENSIONS = 128  # or a third of the features' own, up to REDUCED
HELD_SHARE, QUERIES, GALLERY, TOP = 0.3, 1500, 6000, 10
FEWEST_QUERIES, OVER_CHANCE, OVER_FEATURES = 30, 4.0, 1.0  # the last two are standard errors
LEAST_GAIN = 1.1  # times what the features find: less is not worth a search of its own, nor the detail that it blurs
UNKNOWN_FROM_TO = 0.25, 0.5  # shares of items without mates


class Links(NamedTuple):
    """A row of mates for each of some items."""

    mates: Array  # padded with -1
    affinities: Array

    def graph(self, among: Array) -> csr_array:
        """Return the affinities between the rows that are `among` some. The mates must be row numbers."""
        pairs = np.nonzero((self.mates >= 0) & among[:, None] & among[self.mates])
        return csr_array((self.affinities[pairs], (pairs[0], self.mates[pairs])), shape=(len(self.mates),) * 2)


class Mates(NamedTuple):
    """Some items, in order of their hashes, and those that are most pinned with each. All are input rows."""

    items: Array
    taught: Links  # what the projection learns from
    judged: Links  # and what it must find: the latest mates where pins have times, and otherwise the same ones


@dataclass(frozen=True)
class Sample:
    rows: Array
    lots: Array
    labels: Array | None
    taught: Links  # for each row, with places in `rows` as mates
    judged: Links
    typical: Array  # rows drawn without regard to pins
    unknown: float  # see `agreeing_axes`

    @classmethod
    def of(cls, found: Mates, lots: Array, labels: Array | None, width: int, pinned: float, seed: int) -> "Sample":
        """Take the first items, as many as fit with their mates. `pinned` is the share of all items that have pins."""
        table = np.column_stack([found.items, found.taught.mates, found.judged.mates])
        has_mates = table[:, 1:].max(axis=1) >= 0
        met = table[(table >= 0) & has_mates[:, None]]
        rows = met[np.sort(np.unique(met, return_index=True)[1])][: SAMPLE_VALUES // width]
        places = np.full(len(lots) + 1, -1)  # the last is that of padding
        places[rows] = np.arange(len(rows))
        is_kept = places[found.items] >= 0

        def by_place(links: Links) -> Links:
            placed = Links(np.full((len(rows), MATES), -1), np.zeros((len(rows), MATES), np.float32))
            placed.mates[places[found.items[is_kept]]] = places[links.mates[is_kept]]
            placed.affinities[places[found.items[is_kept]]] = links.affinities[is_kept]
            return placed

        without_mates = 1 - pinned * np.count_nonzero(found.taught.mates[:, 0] >= 0) / max(len(found.items), 1)
        return cls(
            rows=rows,
            lots=lots[rows],
            labels=None if labels is None else labels[rows],
            taught=by_place(found.taught),
            judged=by_place(found.judged),
            typical=np.argsort(mixed(lots, seed))[: min(TYPICAL_ITEMS, SAMPLE_VALUES // (4 * width))],
            unknown=float(np.interp(without_mates, UNKNOWN_FROM_TO, (0, 1))),
        )


class Recalls(NamedTuple):
    hits: Array  # the share of each query's affinity that its nearest rows hold
    excess: Array  # and that, less what those rows would hold by their popularity alone


def learn_from_mates(space: Space, sample: Sample, dimensions: int | str, seed: int) -> Projection:
    """Some of the items are held out with their pins and labels, as if new, and look for their mates."""
    too_few = Projection(space.metric, facts={"reason": "too few pairs of items are pinned together"})
    if len(sample.rows) < FEWEST_QUERIES:
        return too_few
    coordinates = Coordinates.of(_prepared(space.values.take(sample.typical, axis=0), space.metric), seed)
    x, gallery, is_real = _read(space, sample.rows, coordinates)
    is_held = uniform(mixed(sample.lots, seed + 1)) < HELD_SHARE
    whole = sample.taught.graph(is_real)
    known = sample.taught.graph(is_real & ~is_held)
    truth = sample.judged.graph(is_real)[:, :GALLERY]
    queries = np.flatnonzero((is_held & (np.diff(truth.indptr) > 0))[:GALLERY])[:QUERIES]
    if len(queries) < FEWEST_QUERIES or not known.nnz:
        return too_few

    usual, unknown = int(np.clip(gallery.shape[1] // 3, DIMENSIONS, REDUCED)), sample.unknown
    # Items without mates may be told apart by just the directions that the others do not use.
    width = round(usual + unknown * (x.shape[1] - usual)) if dimensions == "auto" else int(dimensions)
    angular, own = space.metric == "cosine", coordinates.metric
    choices: dict[str, Array | None] = {"pins": None}
    if sample.labels is not None and len(np.unique(sample.labels[sample.labels >= 0])) > 1:
        choices["pins and labels"] = sample.labels
    found = {}
    for name, labels in choices.items():
        axes, centre = agreeing_axes(x, known, labels, own, width, unknown)
        z = (x[:GALLERY] - centre) @ axes.astype(np.float32)
        found[name] = _recalls(z, "cosine" if angular else "euclidean", queries, truth)
    name = max(found, key=lambda name: found[name].excess.sum())
    before, after = _recalls(gallery, space.metric, queries, truth), found[name]
    facts = {"held_out_mates": {"features": float(before.hits.mean()), "embedding": float(after.hits.mean())}}
    beats_chance = _standard_errors(after.excess) >= OVER_CHANCE
    beats_features = _standard_errors(after.excess - LEAST_GAIN * before.excess) >= OVER_FEATURES
    if not (beats_chance and beats_features):
        return Projection(space.metric, facts={"reason": "held-out items gained nothing clear from one", **facts})

    labels = choices[name]
    axes, origin = coordinates.in_features(*agreeing_axes(x, whole, labels, own, width, unknown))
    components = np.ascontiguousarray(with_fixed_signs(axes).T)
    trained = None if labels is None else np.sort(sample.lots[labels >= 0])
    return Projection(space.metric, name, components, origin, facts=facts, angular=angular, trained=trained)


def _prepared(values: Array, metric: str) -> Array:
    return unit_rows(values) if metric == "cosine" else values.astype(np.float64)


def _read(space: Space, rows: Array, coordinates: Coordinates) -> tuple[Array, Array, Array]:
    """The rows in those coordinates; the first of them as features; and which have content."""
    values = space.values.take(rows, axis=0)
    parts = []
    gallery = []
    offset, unit = (0, 1) if space.metric == "cosine" else (coordinates.origin, coordinates.spread.max())
    for strip in spans(len(rows), 2**17 // values.shape[1] + 1):
        features = _prepared(values[strip], space.metric)
        parts.append(coordinates.apply(features))
        gallery.append(((features[: max(GALLERY - strip.start, 0)] - offset) / unit).astype(np.float32))
    is_real = values.any(axis=1) | (values.shape[1] < PLACEHOLDER_WIDTH)
    del values
    return np.concatenate(parts), np.concatenate(gallery), is_real


def _recalls(x: Array, metric: str, queries: Array, truth: csr_array) -> Recalls:
    x = x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-30) if metric == "cosine" else x
    shares = csr_array(truth / np.maximum(truth.sum(axis=1), 1e-30)[:, None])
    chances, hits, chance = shares.sum(axis=0) / shares.sum(), [], []
    for part in np.array_split(queries, len(queries) // 256 + 1):
        gaps = -x[part] @ x.T if metric == "cosine" else gaps_between(x[part], x, metric == "manhattan")
        gaps[np.arange(len(part)), part] = np.inf
        found = np.argpartition(gaps, TOP, axis=1)[:, :TOP]
        hits.append(np.take_along_axis(shares[part].toarray(), found, axis=1).sum(axis=1))
        chance.append(chances[found].sum(axis=1))
    return Recalls(np.concatenate(hits), np.concatenate(hits) - np.concatenate(chance))


def _standard_errors(values: Array) -> float:
    """How far their mean is above zero."""
    return float(values.mean() * np.sqrt(len(values)) / (values.std() + 1e-12))
