"""The report: one HTML file with no script and nothing to fetch."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from mtl.evaluation import compare_wording, wording
from mtl.evaluation.evaluate import Evaluation, chosen_shelves, content_lists
from mtl.evaluation.lists import before_and_after, coverage, filtered_lists, shown_lists, top_of
from mtl.index import Index
from mtl.reporting import charts
from mtl.reporting.examples import gallery
from mtl.reporting.sweep import sweep_counts
from mtl.runtime.workspace import RunStage
from mtl.storage.versions import input_hashes

MAX_CLASSES, MAX_TEXT = 200, 120


def render(index: Index, evaluation: Evaluation, stages: RunStage, shelf: str | None = None) -> str:
    """Show every shelf of the index, or the one that is named."""
    shelves = chosen_shelves(index, shelf)
    index = index.on_shelf(shelf)
    environment = Environment(
        loader=PackageLoader("mtl.reporting"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["short"] = lambda text: text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}…"
    environment.filters["thousands"] = "{:,}".format
    labels, judged = evaluation.labels, evaluation.judged
    content = (evaluation.content or content_lists(index, stages)) if index.pins else None
    before = filtered_lists(index, before_and_after(index.built)[0])
    return environment.get_template("report.html").render(
        name="/".join(str(index.store.root).split("/")[-2:]),
        manifest=index.manifest,
        facts=_facts(index),
        wording=wording,
        labels=labels,
        classes=sorted(labels.classes[:MAX_CLASSES], key=lambda one: one.before - one.after) if labels else [],
        pins=evaluation.pins,
        shelves=evaluation.shelves,
        titled=index.catalogue.titles is not None,
        top=top_of(index),
        coverage=[coverage(lists, index.order) for lists in (before, shown_lists(index))],
        gallery=gallery(shelves, before_and_after(evaluation.built), judged, content),
        each_query=charts.each_query(judged, labels.depth) if judged and labels else None,
        item_map=charts.item_map(index, evaluation),
        sweep=sweep_counts(index, stages),
        curves=charts.curves,
        comparison=_comparison(index),
    )


def _facts(index: Index) -> dict[str, str]:
    built, settings = index.built, index.config
    recalls = [one.cells.recall for one in built.ranking.searched if one.cells]
    search = f"approximate search at recall {min(recalls):.3f}" if recalls else "exact search"
    return {
        "Descriptors": "; ".join(f"{space.values.shape[1]:,} values, {space.metric}" for space in index.spaces),
        "Embedding": " / ".join(projection.summary for projection in built.projections),
        "Neighbours": f"{index.neighbors.shape[1]:,} for each item, {search}",
        "Re-ranking": settings.rerank.method,
        "Pins": "none"
        if not index.pins
        else "used in re-ranking"
        if settings.rerank.uses_pins
        else "not used in re-ranking",
    }


def _comparison(index: Index) -> dict[str, Any] | None:
    """What `mtl compare` left with the index, if it was for the same inputs."""
    attached = index.store.attachment(compare_wording.ATTACHMENT)
    if not attached or attached["inputs"] != input_hashes(index.manifest["inputs"]):
        return None
    result = attached["result"]
    curves = result["curves"]
    return {
        "scope": compare_wording.scope(result),
        "rows": compare_wording.accuracy_rows(result),
        "verdict": compare_wording.verdict(result),
        "image": charts.curves(
            curves["dimensions"], curves["accuracy"], "dimensions", f"{curves['classifier']} accuracy"
        ),
    }
