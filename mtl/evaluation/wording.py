"""Scores as rows of text, the same on a terminal and in the report."""

from mtl.evaluation.by_labels import LabelScores
from mtl.evaluation.by_pins import PinScores
from mtl.evaluation.change import Change, Score

Rows = list[list[str]]
SYSTEMS = {
    "popular": "most popular",
    "content": "content alone",
    "co_pins": "co-pin baseline",
    "lists": "the given lists",
    "before": "before re-ranking",
    "after": "this index",
}
PIN_KEY = (
    "Recall is how much of a board's rest an item's list finds. Tail recall leaves out the most-pinned items, new "
    "items have no pins, and spread is the share of the collection that is listed. The co-pin baseline lists what "
    "shares most boards with the item, even on the word of one user: see rerank.min_users."
)


def label_rows(scores: LabelScores) -> Rows:
    """The header comes first. Means from a sample carry their 99% interval."""
    sampled = scores.queries < scores.population
    rows = [_row(_title(key, scores), change, sampled) for key, change in scores.measures.items()]
    return [["percent", "chance", "before", "after", "difference (99%)", "gain", "paired t-test"], *rows]


def other_label_rows(scores: LabelScores) -> Rows:
    rows = [
        [_title(key, scores), f"{score.mean:.2f}", f"{scores.measures[key].after:.2f}", *_lead(score)]
        for key, score in (scores.lists or {}).items()
    ]
    return [["percent", SYSTEMS["lists"], SYSTEMS["after"], "its lead (99%)", "paired t-test"], *rows]


def label_scope(scores: LabelScores) -> str:
    sample = f", sampled from {scores.population:,}" if scores.queries < scores.population else ""
    return f"{scores.basis} {scores.queries:,} queries{sample}; each is its own first hit."


def pin_rows(scores: PinScores) -> Rows:
    """A row for each system."""
    measures = [f"recall at {scores.top}", "tail recall", "new items", "spread"]
    rows = [["percent", *measures, "index's lead in recall (99%)", "paired t-test"]]
    for name, system in scores.systems.items():
        if name != "before" or system != scores.systems["content"]:
            means = [f"{score.mean:.2f}" if score else "-" for score in (system.recall, system.tail, system.new)]
            lead = ["", ""] if name == "after" else _lead(system.recall)
            rows.append([SYSTEMS[name], *means, f"{system.spread:.2f}", *lead])
    return rows


def pin_scope(scores: PinScores) -> str:
    return f"{scores.basis} {scores.queries:,} queries from {scores.boards:,} boards."


def _title(key: str, scores: LabelScores) -> str:
    titles = {"map": f"MAP at depth {scores.depth:,}", "bulls_eye": "bull's eye (recall at 40)"}
    return titles.get(key, key.replace("@", " at "))


def _lead(score: Score) -> list[str]:
    return [f"{score.lead:+.2f}{_plus_or_minus(score.lead_margin)}", _test(score) and f"index: {_test(score)}"]


def _test(score: Change | Score) -> str:
    return "" if score.p is None else f"{score.verdict}, p {'< 0.001' if score.p < 0.001 else f'= {score.p:.3f}'}"


def _row(title: str, change: Change, sampled: bool) -> list[str]:
    return [
        title,
        f"{change.baseline:.2f}",
        f"{change.before:.2f}{_plus_or_minus(change.before_margin) * sampled}",
        f"{change.after:.2f}{_plus_or_minus(change.after_margin) * sampled}",
        f"{change.after - change.before:+.2f}{_plus_or_minus(change.difference_margin)}",
        "" if change.gain is None else f"{change.gain:+.1f}%",
        _test(change),
    ]


def _plus_or_minus(margin: float | None) -> str:
    return "" if margin is None else f" ± {margin:.2f}"
