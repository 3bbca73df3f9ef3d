"""Two simulated half-moons in three pictures: Euclidean neighbours, the correlation graph, re-ranked neighbours."""

import tomllib
from typing import BinaryIO

import click
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from sklearn.datasets import make_moons

from mtl.config import THRESHOLD_UNIT, Neighbors, Rerank, parse
from mtl.correlation_graph.results import Graph
from mtl.evaluation.measures import Hits
from mtl.model import Array, Space
from mtl.pipeline.ranking import rank, search
from mtl.reporting.plots import COLOURS, GREY, INK, figure
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import in_memory


def draw_list(axes: Axes, points: Array, ranked: Array, moons: Array, title: str) -> None:
    crossed = ranked[moons[ranked] != moons[ranked[0]]]
    for chosen, colour in ((slice(None), GREY), (ranked, COLOURS[0]), (crossed, COLOURS[1])):
        axes.scatter(points[chosen, 0], points[chosen, 1], s=14, color=colour, linewidths=0)
    axes.scatter(points[ranked[0], 0], points[ranked[0], 1], s=220, marker="*", color=INK, edgecolors="white")
    axes.set_title(f"{title}\n{len(crossed)} of the star's {len(ranked)} nearest cross the gap")


def draw_graph(axes: Axes, points: Array, graph: Graph, threshold: float) -> None:
    offsets, targets, levels = graph.edges(slice(0, len(points)))
    passed = graph.sweep.first + graph.sweep.step * (levels.astype(int) - 1) >= round(threshold * THRESHOLD_UNIT)
    edges = np.column_stack([np.repeat(np.arange(len(points)), np.diff(offsets)), targets])[passed]
    axes.add_collection(LineCollection(list(points[edges]), colors=COLOURS[0], linewidths=0.3, alpha=0.35))
    axes.scatter(points[:, 0], points[:, 1], s=5, color=INK, linewidths=0, zorder=3)
    axes.set_title(f"Correlation graph\nedges at threshold {threshold}")


@click.command(help=__doc__)
@click.argument("config", type=click.File("rb"))
@click.option("--output", required=True, type=click.Path(dir_okay=False), help="The picture: .png, .svg or .pdf.")
def main(config: BinaryIO, output: str) -> None:
    settings = tomllib.load(config)
    points, moons = make_moons(settings["points"], noise=settings["noise"], random_state=settings["seed"])
    reranking = parse(Rerank, settings["rerank"] | {"method": "correlation-graph"}, config.name)
    with thread_runner() as runner:
        run_stage, whole_moon = in_memory(runner), Neighbors(size=len(points) // 2, search="exact")
        ranking = rank(run_stage, search(run_stage, [Space(points, "euclidean")], whole_moon, 0), reranking)
    assert ranking.graph
    lists = {"Euclidean": ranking.initial.neighbors[:], "Re-ranked": ranking.lists.neighbors[:]}
    for name, ranked in lists.items():
        share = Hits.of(ranked, moons).precision(whole_moon.size).mean()
        print(f"{name}: {share:.1f}% of each point's {whole_moon.size} nearest are on its moon")
    tip = np.where(moons == 0, points[:, 0], -np.inf).argmax()  # reaches into the other moon
    with figure(11, 3.2) as picture:
        left, middle, right = panels = picture.subplots(1, 3, sharex=True, sharey=True)
        for axes, (name, ranked) in zip((left, right), lists.items(), strict=True):
            draw_list(axes, points, ranked[tip], moons, name)
        draw_graph(middle, points, ranking.graph, settings["threshold"])
        for axes in panels:
            axes.set_aspect("equal")
            axes.set_axis_off()
        right.text(1, 0, "simulated points", ha="right", size=8, color="grey", transform=right.transAxes)
        picture.savefig(output, dpi=100, bbox_inches="tight")


if __name__ == "__main__":
    main()
