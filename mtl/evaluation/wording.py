"""Scores as rows of text, the same on a terminal and in the report."""

from mtl.evaluation.by_labels import LabelScores
from mtl.evaluation.by_pins import PinScores
from mtl.evaluation.change import Change

Rows = list[list[str]]


def label_rows(scores: LabelScores) -> Rows:
    """The header comes first. Means from a sample carry their 99% interval."""
    sampled = scores.queries < scores.population
    titles = {"map": f"MAP at depth {scores.depth:,}", "bulls_eye": "bull's eye (recall at 40)"}
    rows = [_row(titles.get(key, key.replace("@", " at ")), change, sampled) for key, change in scores.measures.items()]
    return [_header("chance"), *rows]


def label_scope(scores: LabelScores) -> str:
    sample = f", sampled from {scores.population:,}" if scores.queries < scores.population else ""
    return f"{scores.basis} {scores.queries:,} queries{sample}; each is its own first hit."


def pin_rows(scores: PinScores) -> Rows:
    coverage = [f"{scores.coverage[key]:.2f}" for key in ("baseline", "before", "after")]
    return [
        _header("most popular"),
        _row(f"board recall at {scores.top}", scores.recall, sampled=True),
        [f"items in any top {scores.top}", *coverage, "", "", ""],
    ]


def pin_scope(scores: PinScores) -> str:
    return f"{scores.basis} {scores.queries:,} queries from {scores.boards:,} boards."


def _header(baseline: str) -> list[str]:
    return ["percent", baseline, "before", "after", "difference (99%)", "gain", "paired t-test"]


def _row(title: str, change: Change, sampled: bool) -> list[str]:
    test = "" if change.p is None else f"{change.verdict}, p {'< 0.001' if change.p < 0.001 else f'= {change.p:.3f}'}"
    return [
        title,
        f"{change.baseline:.2f}",
        f"{change.before:.2f}{_plus_or_minus(change.before_margin) * sampled}",
        f"{change.after:.2f}{_plus_or_minus(change.after_margin) * sampled}",
        f"{change.after - change.before:+.2f}{_plus_or_minus(change.difference_margin)}",
        "" if change.gain is None else f"{change.gain:+.1f}%",
        test,
    ]


def _plus_or_minus(margin: float | None) -> str:
    return "" if margin is None else f" ± {margin:.2f}"
