"""A network of one hidden layer, which corrects the prior log-odds that a candidate shares the query's next board."""

from itertools import cycle, pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from mtl.kernels.jit import kernel
from mtl.model import Array
from mtl.pins.signals import PRIOR

HIDDEN = 16
DIRECT = HIDDEN  # the column of the first layer that skips the hidden one
BATCHES = 128
UPDATES = 768
RATE = 0.01  # a higher rate lets a few more pins lead to quite another network
WEIGHT_DECAY = 0.0003
LARGEST_LOG = 40  # beyond it are only the logarithms of a radius of zero or infinity


class Network(NamedTuple):
    """All arrays are float32. Signals are first clipped to the range that was trained on."""

    bounds: Array  # 2 x signals
    first: Array  # (signals + 1) x (HIDDEN + 1); the last row is the bias
    second: Array  # HIDDEN

    @classmethod
    def untrained(cls) -> "Network":
        return cls(np.zeros((2, 1), np.float32), np.zeros((2, HIDDEN + 1), np.float32), np.zeros(HIDDEN, np.float32))


class Examples(NamedTuple):
    """A row for each pair of a query and a candidate."""

    logs: Array  # pairs x signals
    hits: Array  # the weight of the query's held-out boards that hold the candidate
    trials: Array  # and of them all
    hashes: Array


def fit(examples: Examples, seed: int) -> Network:
    """Minimise the logistic loss. Pairs go to batches by hash, so that a few more pins move the weights little."""
    batch_numbers = (examples.hashes % np.uint64(BATCHES)).astype(np.uint8)
    order = np.argsort(batch_numbers, kind="stable")
    batch_starts = np.searchsorted(batch_numbers[order], np.arange(BATCHES + 1))
    batches = [slice(start, stop) for start, stop in pairwise(batch_starts)]
    logs = examples.logs[order]
    per_batch = BATCHES / examples.hits.sum(dtype=np.float64)
    hits = (examples.hits[order] * per_batch).astype(np.float32)
    trials = (examples.trials[order] * per_batch).astype(np.float32)

    is_real = np.abs(logs) < LARGEST_LOG
    lowest = logs.min(axis=0, initial=LARGEST_LOG, where=is_real)
    highest = logs.max(axis=0, initial=-LARGEST_LOG, where=is_real)
    clipped = np.clip(logs, lowest, highest)
    some = clipped[: max(batches[BATCHES // 8].start, 1000)].astype(np.float64)
    mean = some.mean(axis=0)
    spread = some.std(axis=0) + 0.05
    inputs = np.ones((len(logs), logs.shape[1] + 1), np.float32)
    inputs[:, :-1] = (clipped - mean.astype(np.float32)) / spread.astype(np.float32)

    # The rows of `weights` are those of the first layer, and then the second layer.
    signal_count = logs.shape[1]
    bias_row = signal_count
    weights = np.zeros((signal_count + 2, HIDDEN + 1), np.float32)
    deviations = np.r_[[0.1] * signal_count, 0.5][:, None]
    weights[:-1, :HIDDEN] = np.random.default_rng(seed).normal(0, deviations, (signal_count + 1, HIDDEN))
    weights[-1, :HIDDEN] = np.resize([0.1, -0.1], HIDDEN)
    # It starts by cancelling the prior, so that every candidate has the same chance.
    weights[PRIOR, DIRECT] = -spread[PRIOR]
    weights[bias_row, DIRECT] = np.log(hits.sum() / trials.sum()) - mean[PRIOR]
    _descend(weights, inputs, logs[:, PRIOR], hits, trials, batches)

    slopes = weights[:bias_row] / spread[:, None]
    first = np.vstack([slopes, weights[bias_row] - mean @ slopes]).astype(np.float32)
    return Network(np.array([lowest, highest]), first, weights[-1, :HIDDEN].copy())


def _descend(weights: Array, inputs: Array, priors: Array, hits: Array, trials: Array, batches: list[slice]) -> None:
    """Update the weights in place, by Adam with a falling rate."""
    anchor = weights * (np.arange(HIDDEN + 1) == DIRECT)  # what weight decay pulls towards
    decay = np.full(weights.shape, WEIGHT_DECAY, np.float32)
    decay[-2] = 0  # the bias
    momentum = np.zeros_like(weights)
    variance = np.zeros_like(weights)
    for step, rows in zip(range(1, UPDATES + 1), cycle(batches), strict=False):
        gradient = _gradient(weights, inputs[rows], priors[rows], hits[rows], trials[rows])
        gradient += decay * (weights - anchor)
        momentum += 0.1 * (gradient - momentum)
        variance += 0.01 * (np.square(gradient) - variance)
        rate = RATE * (1 - step / UPDATES) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        weights -= rate * momentum / (np.sqrt(variance) + 1e-6)


def _gradient(weights: Array, inputs: Array, priors: Array, hits: Array, trials: Array) -> Array:
    """Return the gradient of one batch's loss. The activation is (x + sqrt(x^2 + 1)) / 2, a smooth rectifier."""
    inner = inputs @ weights[:-1]
    root = np.sqrt(np.square(inner) + 1)
    hidden = (inner + root)[:, :HIDDEN] / 2
    errors = trials * expit(priors + inner[:, DIRECT] + hidden @ weights[-1, :HIDDEN]) - hits
    slopes = (inner / root + 1) * (weights[-1] / 2)
    slopes[:, DIRECT] = 1
    gradient = np.zeros_like(weights)
    gradient[:-1] = inputs.T @ (slopes * errors[:, None])
    gradient[-1, :HIDDEN] = errors @ hidden
    return gradient


@kernel
def corrections(network: Network, logs: Array, count: int, inner: Array, out: Array) -> None:
    """Write what the network adds to the prior of the first `count` columns of `logs`, which it clips in place."""
    bounds, first, second = network
    signal_count = bounds.shape[1]  # an older network reads fewer signals than there are
    for signal in range(signal_count):
        lowest = bounds[0, signal]
        highest = bounds[1, signal]
        for column in range(count):
            logs[signal, column] = min(max(logs[signal, column], lowest), highest)
    for unit in range(DIRECT, -1, -1):
        inner[:count] = first[signal_count, unit]
        in_fours = signal_count - signal_count % 4
        for signal in range(0, in_fours, 4):  # four at a time, so that `inner` is read and written less often
            a, b, c, d = first[signal, unit], first[signal + 1, unit], first[signal + 2, unit], first[signal + 3, unit]
            for column in range(count):
                first_two = a * logs[signal, column] + b * logs[signal + 1, column]
                last_two = c * logs[signal + 2, column] + d * logs[signal + 3, column]
                inner[column] += first_two + last_two
        for signal in range(in_fours, signal_count):
            weight = first[signal, unit]
            for column in range(count):
                inner[column] += weight * logs[signal, column]
        if unit == DIRECT:
            out[:count] = inner[:count]
            continue
        weight = second[unit] / np.float32(2)
        for column in range(count):
            out[column] += weight * (inner[column] + np.sqrt(inner[column] * inner[column] + np.float32(1)))
