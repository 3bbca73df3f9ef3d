"""A network of one hidden layer, which corrects the prior log-odds that a candidate shares the query's next board."""

from itertools import cycle, pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from mtl.kernels.jit import kernel
from mtl.model import Array
from mtl.pins.signals import PRIOR, SIGNALS

HIDDEN = 16
BATCHES, UPDATES, RATE, DECAY = 128, 768, 0.02, 0.001


class Network(NamedTuple):
    """All float32. Signals are first clipped to the range that was trained on."""

    bounds: Array  # 2 x SIGNALS
    first: Array  # (SIGNALS + 1) x (HIDDEN + 1): the last row is the bias, and the last column skips the layer
    second: Array

    @classmethod
    def untrained(cls) -> "Network":
        return cls(*(np.zeros(shape, np.float32) for shape in ((2, SIGNALS), (SIGNALS + 1, HIDDEN + 1), HIDDEN)))


class Examples(NamedTuple):
    logs: Array  # pairs x SIGNALS
    hits: Array  # the weight of the query's held-out boards that hold the candidate
    trials: Array  # and of them all
    lots: Array


def fit(examples: Examples, seed: int) -> Network:
    """Adam on the logistic loss. Pairs go to batches by hash, so that a few more pins move the weights little."""
    batch = (examples.lots % np.uint64(BATCHES)).astype(np.uint8)
    order = np.argsort(batch, kind="stable")
    logs, hits, trials = (values[order] for values in examples[:3])
    batches = [slice(*pair) for pair in pairwise(np.searchsorted(batch[order], np.arange(BATCHES + 1)))]
    is_real = np.abs(logs) < 40  # a radius may be zero or infinite
    bounds = np.array([logs.min(0, initial=40, where=is_real), logs.max(0, initial=-40, where=is_real)])
    clipped = np.clip(logs, *bounds)
    some = clipped[: max(batches[BATCHES // 8].start, 1000)].astype(np.float64)
    mean, spread = some.mean(axis=0), some.std(axis=0) + 0.05
    x = np.ones((len(logs), SIGNALS + 1), np.float32)
    x[:, :-1] = (clipped - mean.astype(np.float32)) / spread.astype(np.float32)
    prior, scale = logs[:, PRIOR], BATCHES / hits.sum(dtype=np.float64)
    hits, trials = (hits * scale).astype(np.float32), (trials * scale).astype(np.float32)

    rng = np.random.default_rng(seed)
    weights = np.zeros((SIGNALS + 2, HIDDEN + 1), np.float32)
    first, second = weights[:-1], weights[-1, :HIDDEN]
    first[:, :HIDDEN] = rng.normal(0, np.r_[[0.1] * SIGNALS, 0.5][:, None], (SIGNALS + 1, HIDDEN))
    second[:] = np.resize([0.1, -0.1], HIDDEN)
    # It starts from the same chance for every candidate.
    first[PRIOR, HIDDEN], first[-1, HIDDEN] = -spread[PRIOR], np.log(hits.sum() / trials.sum()) - mean[PRIOR]
    start, decay = weights * (np.arange(HIDDEN + 1) == HIDDEN), np.full(weights.shape, DECAY, np.float32)
    decay[SIGNALS] = 0
    gradient, momentum, variance = (np.zeros_like(weights) for _ in range(3))
    for step, rows in zip(range(1, UPDATES + 1), cycle(batches), strict=False):
        inner = x[rows] @ first
        root = np.sqrt(np.square(inner) + 1)
        hidden = (inner + root)[:, :HIDDEN] / 2
        error = trials[rows] * expit(prior[rows] + inner[:, HIDDEN] + hidden @ second) - hits[rows]
        slopes = (inner / root + 1) * (weights[-1] / 2)
        slopes[:, HIDDEN] = 1
        gradient[:-1], gradient[-1, :HIDDEN] = x[rows].T @ (slopes * error[:, None]), error @ hidden
        gradient += decay * (weights - start)
        momentum += 0.1 * (gradient - momentum)
        variance += 0.01 * (np.square(gradient) - variance)
        rate = RATE * (1 - step / UPDATES) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        weights -= rate * momentum / (np.sqrt(variance) + 1e-6)
    slopes = first[:-1] / spread[:, None]
    return Network(bounds, np.vstack([slopes, first[-1] - mean @ slopes]).astype(np.float32), second.copy())


@kernel
def corrections(network: Network, logs: Array, size: int, inner: Array, out: Array) -> None:
    """What the network adds to the prior of the first `size` columns of `logs`, which it clips."""
    bounds, first, second = network
    for signal in range(SIGNALS):
        low, high = bounds[0, signal], bounds[1, signal]
        for column in range(size):
            logs[signal, column] = min(max(logs[signal, column], low), high)
    for unit in range(HIDDEN, -1, -1):
        inner[:size] = first[SIGNALS, unit]
        for signal in range(SIGNALS):
            weight = first[signal, unit]
            for column in range(size):
                inner[column] += weight * logs[signal, column]
        if unit == HIDDEN:
            out[:size] = inner[:size]
            continue
        weight = second[unit] / np.float32(2)
        for column in range(size):
            out[column] += weight * (inner[column] + np.sqrt(inner[column] * inner[column] + np.float32(1)))
