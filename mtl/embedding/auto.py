"""The default projection: the directions on which items that are pinned together agree, if held-out items gain."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, eigh, qr
from scipy.sparse import csr_array

from mtl.embedding.eigen import with_fixed_signs
from mtl.embedding.holdout import gaps_between
from mtl.embedding.projection import Projection
from mtl.kernels.distance import unit_rows
from mtl.kernels.lots import mixed, uniform
from mtl.model import Array, Measure, Space, spans

SAMPLE_ITEMS, SAMPLE_VALUES = 16_384, 2**24  # items whose mates are read; feature values of those and their mates
MATES, LEARNED_MATES = 16, 8
DIMENSIONS, WIDEST, REDUCED = 128, 512, 384  # wider features are first reduced to their principal components
RIDGE = 0.3
CONTENT_SHARE, LABEL_SHARE = 0.25, 0.25  # of the projection's variance; of the affinity
HELD_SHARE, QUERIES, GALLERY, TOP = 0.2, 1000, 8192, 25
FEWEST_QUERIES, OVER_CHANCE, OVER_FEATURES = 20, 3.0, 2.0  # the last two are standard errors
COPIES = 30  # of a row, which make it a placeholder


class Mates(NamedTuple):
    """Some items, in order of their hashes, and those that are most pinned with each. All are input rows."""

    items: Array
    mates: Array  # padded with -1
    affinities: Array


@dataclass(frozen=True)
class Sample:
    rows: Array
    lots: Array
    labels: Array | None
    mates: Array  # for each row: places in `rows`, padded with -1
    affinities: Array

    @classmethod
    def of(cls, found: Mates, lots: Array, labels: Array | None, width: int) -> "Sample":
        """The first items, as many as fit with their mates."""
        table = np.column_stack([found.items, found.mates])[found.mates[:, 0] >= 0]
        affinities = found.affinities[found.mates[:, 0] >= 0]
        met = table[table >= 0]
        rows = met[np.sort(np.unique(met, return_index=True)[1])][: SAMPLE_VALUES // width]
        places = np.full(len(lots) + 1, -1)
        places[rows] = np.arange(len(rows))
        table = places[table]
        mates, values = np.full((len(rows), MATES), -1), np.zeros((len(rows), MATES), np.float32)
        kept = table[:, 0] >= 0
        mates[table[kept, 0]], values[table[kept, 0]] = table[kept, 1:], affinities[kept]
        return cls(rows, lots[rows], None if labels is None else labels[rows], mates, values)

    def graph(self, width: int, among: Array) -> csr_array:
        """The affinities to each row's first `width` mates, where both rows are `among` some."""
        mates = self.mates[:, :width]
        pairs = np.nonzero((mates >= 0) & among[:, None] & among[mates])
        return csr_array((self.affinities[pairs], (pairs[0], mates[pairs])), shape=(len(mates),) * 2)


def learn_from_mates(space: Space, sample: Sample, dimensions: int, seed: int) -> Projection:
    """A fifth of the items are held out with their pins and labels, as if new, and look for their mates."""
    if len(sample.rows) < FEWEST_QUERIES:
        return Projection(space.metric, facts={"reason": "too few pairs of items are pinned together"})
    x, origin, is_real = _read(space, sample.rows)
    is_held = uniform(mixed(sample.lots, seed)) < HELD_SHARE
    truth = sample.graph(MATES, is_real)[:, :GALLERY]
    queries = np.flatnonzero((is_held & (np.diff(truth.indptr) > 0))[:GALLERY])[:QUERIES]
    if len(queries) < FEWEST_QUERIES or not sample.graph(LEARNED_MATES, is_real & ~is_held).nnz:
        return Projection(space.metric, facts={"reason": "too few pairs of items are pinned together"})

    problem, measure = Problem.of(x, seed), "cosine" if space.metric == "cosine" else "euclidean"
    before = _recalls(x[:GALLERY] + origin.astype(np.float32) * (measure == "cosine"), space.metric, queries, truth)
    choices: dict[str, Array | None] = {"pins": None}
    if sample.labels is not None and len(np.unique(sample.labels[sample.labels >= 0])) > 1:
        choices["pins and labels"] = sample.labels
    found = {}
    for name, labels in choices.items():
        axes, centre = problem.solve(sample, is_real & ~is_held, labels, dimensions)
        found[name] = _recalls((problem.x[:GALLERY] - centre) @ axes.astype(np.float32), measure, queries, truth)
    name = max(found, key=lambda name: found[name].excess.sum())
    after = found[name]
    held_out = {"features": round(float(before.hits.mean()), 4), "embedding": round(float(after.hits.mean()), 4)}
    facts = {"held_out_mates": held_out}
    if _standard_errors(after.excess) < OVER_CHANCE or _standard_errors(after.excess - before.excess) < OVER_FEATURES:
        return Projection(space.metric, facts={"reason": "held-out items gained nothing clear from one", **facts})

    axes, centre = problem.solve(sample, is_real, choices[name], dimensions)
    components = np.ascontiguousarray(with_fixed_signs(problem.basis @ axes).T)
    origin, labels = origin + problem.inverse @ centre, choices[name]
    trained = None if labels is None else np.sort(sample.lots[labels >= 0])
    return Projection(space.metric, name, components, origin, facts=facts, angular=measure == "cosine", trained=trained)


@dataclass(frozen=True)
class Problem:
    """The sample in coordinates whose ridge is the identity: `x = features @ basis`, and back by `inverse`."""

    x: Array
    basis: Array
    inverse: Array

    @classmethod
    def of(cls, x: Array, seed: int) -> "Problem":
        # Loud columns are scaled down to the median. Quiet ones are not scaled up, which would inflate rare words.
        spread = x.std(axis=0, dtype=np.float64)
        spread = np.maximum(spread, np.median(spread[spread > 0]) if spread.any() else 1)
        x = x / spread.astype(np.float32)
        if x.shape[1] <= WIDEST:
            return cls(x, np.diag(1 / spread), np.diag(spread))
        axes = np.random.default_rng(seed).standard_normal((x.shape[1], REDUCED), np.float32)
        for _ in range(2):
            axes = qr(x.T @ (x @ axes), mode="economic")[0]
        return cls(x @ axes, axes / spread[:, None], axes * spread[:, None])

    def solve(self, sample: Sample, among: Array, labels: Array | None, dimensions: int) -> tuple[Array, Array]:
        """The axes and the centre that some of the rows teach."""
        graph = sample.graph(LEARNED_MATES, among)
        mass = (graph.sum(axis=0) + graph.sum(axis=1)) / 2
        centre = mass @ self.x / mass.sum()
        x, identity = self.x - centre, np.eye(len(centre))
        agreement = (x.T @ (graph @ x)).astype(np.float64)
        agreement = (agreement + agreement.T) / 2
        if labels is not None:
            agreement += LABEL_SHARE * (_between_classes(x, labels, mass) - agreement)
        x *= np.sqrt(mass)[:, None]
        total = (x.T @ x).astype(np.float64) + 1e-12 * identity
        values, axes = eigh(agreement, total + RIDGE * total.trace() / len(total) * identity)

        # Pins may be coarser than "related", so the features' own distances keep a share.
        learned, own = (axes * np.maximum(values, 0)) @ axes.T, self.inverse.T @ self.inverse
        metric = CONTENT_SHARE * own / (own * total).sum()
        metric += (1 - CONTENT_SHARE) * learned / max((learned * total).sum(), 1e-30)
        root = cholesky(mass.sum() * (metric + 1e-12 * metric.trace() * identity), lower=True)
        return root @ eigh(root.T @ total @ root, driver="evd")[1][:, ::-1][:, :dimensions], centre


def _between_classes(x: Array, labels: Array, mass: Array) -> Array:
    """The agreement that would follow if each labelled row's mates were all of its class."""
    rows = np.flatnonzero((labels >= 0) & (mass > 0))
    classes = np.unique(labels[rows], return_inverse=True)[1]
    members = csr_array((mass[rows], (classes, rows)), shape=(classes.max(initial=0) + 1, len(x)))
    sums, totals = (members @ x).astype(np.float64), np.maximum(members.sum(axis=1), 1e-30)
    return (sums.T / totals) @ sums * (mass.sum() / totals.sum())


def _read(space: Space, rows: Array) -> tuple[Array, Array, Array]:
    """The rows less their mean as float32, that mean, and which rows are no placeholder."""
    values = space.values.take(rows, axis=0)
    strips = list(spans(len(rows), 2**18 // values.shape[1] + 1))
    x, sums = (
        np.empty(values.shape, np.float32),
        values @ np.sqrt(np.arange(2, values.shape[1] + 2, dtype=values.dtype)),
    )
    _, kinds, copies = np.unique(sums, return_inverse=True, return_counts=True)
    is_real = (copies[kinds] < COPIES) & values.any(axis=1) | (values.shape[1] < 8)
    first = None
    for strip in strips:
        part = unit_rows(values[strip]) if space.metric == "cosine" else values[strip].astype(np.float64)
        first = part.mean(axis=0) if first is None else first
        x[strip] = part - first
    mean = x.mean(axis=0, dtype=np.float64)
    x -= mean
    return x, first + mean, is_real


class _Recalls(NamedTuple):
    hits: Array  # the share of each query's affinity that its nearest rows hold
    excess: Array  # and that, less what those rows would hold by their popularity alone


def _recalls(x: Array, metric: Measure | str, queries: Array, truth: csr_array) -> _Recalls:
    x = x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-30) if metric == "cosine" else x
    shares = csr_array(truth / np.maximum(truth.sum(axis=1), 1e-30)[:, None])
    chances, hits, chance = shares.sum(axis=0) / shares.sum(), [], []
    for part in np.array_split(queries, len(queries) // 256 + 1):
        gaps = -x[part] @ x.T if metric == "cosine" else gaps_between(x[part], x, metric == "manhattan")
        gaps[np.arange(len(part)), part] = np.inf
        found = np.argpartition(gaps, TOP, axis=1)[:, :TOP]
        hits.append(np.take_along_axis(shares[part].toarray(), found, axis=1).sum(axis=1))
        chance.append(chances[found].sum(axis=1))
    return _Recalls(np.concatenate(hits), np.concatenate(hits) - np.concatenate(chance))


def _standard_errors(values: Array) -> float:
    """How far their mean is above zero."""
    return float(values.mean() * np.sqrt(len(values)) / (values.std() + 1e-12))
