"""The report's charts, as data: URLs. Users' text never enters one: the page draws the legends that hold it."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from mtl.embedding.projection import project_rows
from mtl.evaluation.by_labels import Judged
from mtl.evaluation.evaluate import Evaluation
from mtl.index import Index
from mtl.model import Array
from mtl.reporting.examples import data_url
from mtl.reporting.plots import COLOURS, GREY, INK, draw_curves, figure

MAX_POINTS, MAX_VALUES = 3_000, 20_000_000
WIDTH, HEIGHT = 5.0, 3.6


@dataclass(frozen=True)
class Map:
    """Items in two dimensions."""

    image: str
    axes: str  # what the two dimensions are
    points: int
    legend: list[tuple[str, str]]  # class and colour


def curves(x: Sequence[float], named: Mapping[str, Sequence[float]], across: str, up: str, log: bool = False) -> str:
    with figure(WIDTH, HEIGHT) as picture:
        axes = picture.subplots()
        draw_curves(axes, x, named, across, up)
        if log:
            axes.set_yscale("symlog", linthresh=1)  # a count may be 0
        if len(named) > 1:
            axes.legend(fontsize=8)
        return _encoded(picture)


def each_query(judged: Judged, depth: int) -> str:
    with figure(WIDTH, HEIGHT) as picture:
        axes, every = picture.subplots(), -(-len(judged.queries) // MAX_POINTS)
        axes.plot([0, 100], [0, 100], color=INK, linewidth=0.8)
        before, after = judged.before[::every], judged.after[::every]
        colours = np.select([after > before, after < before], [COLOURS[2], COLOURS[1]], GREY)
        axes.scatter(before, after, s=_dot_size(len(before)), c=colours, alpha=0.6, linewidths=0)
        axes.set(xlabel=f"average precision at depth {depth:,}, before", ylabel="after")
        return _encoded(picture)


def item_map(index: Index, evaluation: Evaluation) -> Map | None:
    """The first descriptor's embedding, or else its principal components. Ranked lists have neither."""
    from sklearn.decomposition import PCA

    space, projection, judged = index.spaces[0], evaluation.built.projections[0], evaluation.judged
    # Only queries are drawn: an embedding separates the items whose labels it learned from, whatever those labels are.
    rows = np.random.default_rng(index.config.seed).permutation(judged.queries if judged else len(index))
    rows = rows[: min(MAX_POINTS, MAX_VALUES // space.values.shape[1])]
    if space.metric == "lists" or len(rows) < 3:
        return None
    values = space.values.take(rows, axis=0)
    if projection.components is not None and len(projection.components) > 1:
        points = project_rows(projection, values)[:, -len(projection.components) :]
        meaning = f"The first two dimensions of the {projection.method} embedding"
    elif np.count_nonzero(np.ptp(values, axis=0)) > 1:
        points = PCA(2, random_state=0).fit_transform(values)
        meaning = f"Two principal components of the {'features' if space.has_features else 'distances'}"
    else:
        return None
    colours, legend = _colours(judged, rows) if judged else (COLOURS[0], [])
    with figure(WIDTH, HEIGHT) as picture:
        axes = picture.subplots()
        axes.scatter(points[:, 0], points[:, 1], s=_dot_size(len(rows)), c=colours, alpha=0.75, linewidths=0)
        axes.set_axis_off()
        return Map(_encoded(picture), meaning, len(rows), legend)


def _colours(judged: Judged, rows: Array) -> tuple[Array, list[tuple[str, str]]]:
    """The commonest classes have a colour each, and the others share grey."""
    counts = np.bincount(judged.labels[rows])
    commonest = np.argsort(-counts, kind="stable")[: min(len(COLOURS), np.count_nonzero(counts))]
    palette = np.full(len(counts), GREY)
    palette[commonest] = COLOURS[: len(commonest)]
    legend = [(judged.names[label], palette[label]) for label in commonest.tolist()]
    return palette[judged.labels[rows]], legend + [("other classes", GREY)] * bool(
        counts.sum() > counts[commonest].sum()
    )


def _dot_size(count: int) -> float:
    return float(np.clip(12_000 / count, 6, 22))


def _encoded(picture: Figure) -> str:
    picture.savefig(encoded := io.BytesIO(), format="png", dpi=200, metadata={"Software": None})
    return data_url("image/png", encoded.getvalue())
