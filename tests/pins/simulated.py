"""Simulated collections with boards, built in memory."""

from dataclasses import replace

import numpy as np

from mtl.config import Config, parse
from mtl.inputs.catalogue import number_items
from mtl.model import Pins, Space
from mtl.pipeline.build import build
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import in_memory
from mtl.storage.views import input_rows


def collection(spread, count=1200, classes=12):
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=count)
    return rng.normal(size=(classes, 8))[labels] + spread * rng.normal(size=(count, 8)), labels


def boards(topics, purity, count=500, size=12, seed=1):
    """Items and board numbers. Popularity is heavy-tailed."""
    rng = np.random.default_rng(seed)
    popularity, drawn = rng.lognormal(size=len(topics)), []
    for topic in rng.choice(topics, count):
        on_topic = popularity * (topics == topic)
        chances = purity * on_topic / on_topic.sum() + (1 - purity) * popularity / popularity.sum()
        drawn.append(rng.choice(len(topics), size, p=chances))
    return np.concatenate(drawn), np.arange(count).repeat(size)


def pins_of(item, board, user=None, weight=None):
    columns = np.array([item, board, board if user is None else user], np.int32)
    (item, board, owner), first = np.unique(columns, axis=1, return_index=True)
    users = 0 if user is None else int(owner.max(initial=0)) + 1
    weight = None if weight is None else np.float32(weight)[first]
    return Pins(item, board, None if user is None else owner, int(board.max(initial=0)) + 1, users, weight=weight)


def settings(**sections):
    return parse(Config, {"output": "unused", "input": {"features": "unused"}, "neighbors": {"size": 60}, **sections})


def built(x, pins, labels=None, lots=None, kept=(), metric="euclidean", columns=None, **sections):
    """`columns` are fields of the catalogue."""
    config = settings(**sections)
    catalogue = replace(number_items(None, len(x)), lots=lots, **(columns or {}))
    with thread_runner() as runner:
        [result] = build(in_memory(runner), [Space(x, metric)], labels, pins, config, kept, catalogue).values()
    return result


def lists_of(result):
    """Neighbours and scores by input row."""
    order = result.ranking.searched[0].order
    return input_rows(order, result.lists.neighbors[order.positions]), result.lists.scores[order.positions]


def first_ten(x, pins, **options):
    return lists_of(built(x, pins, **options))[0][:, 1:11]


def precision(lists, labels):
    return 100 * ((labels[lists] == labels[:, None]) & (lists >= 0)).mean()
