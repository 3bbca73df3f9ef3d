"""Simulated collections with known classes."""

import numpy as np

import mtl
from mtl.evaluation.measures import mean_average_precision


def blobs(classes, members, spread, seed=0, width=16):
    random, labels = np.random.default_rng(seed), np.arange(classes * members) % classes
    return random.normal(size=(classes, width))[labels] + spread * random.normal(size=(len(labels), width)), labels


def quality(data, labels, **settings):
    return mean_average_precision(mtl.rerank(data, **settings)[0], labels)


def assert_well_formed(neighbors, scores, size):
    count = len(neighbors)
    assert neighbors.shape == scores.shape == (count, min(size, count))
    assert (neighbors[:, 0] == np.arange(count)).all()
    assert 0 <= neighbors.min() <= neighbors.max() < count
    assert np.diff(np.sort(neighbors)).all()
    assert (scores[:, 0] == 1).all()
    assert (np.diff(scores) <= 0).all()
    assert scores.min() >= 0
