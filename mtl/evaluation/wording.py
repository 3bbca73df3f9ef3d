"""Scores as rows of text, the same on a terminal and in the report."""

from mtl.evaluation.by_labels import LabelScores
from mtl.evaluation.by_pins import PinScores
from mtl.evaluation.by_shelf import ShelfScores
from mtl.evaluation.change import Change, Score
from mtl.evaluation.shelf_measures import DEAD_PINS, LARGE_KIND, RARE_PINS

Rows = list[list[str]]
SYSTEMS = {
    "popular": "most popular",
    "content": "content alone",
    "co_pins": "co-pin baseline",
    "kind_best": "best of its kind",
    "lists": "the given lists",
    "before": "before re-ranking",
    "after": "this index",
}
PIN_KEY = (
    "Recall is how much of a board's rest an item's list finds. Tail recall leaves out the most-pinned items, new "
    "items have no pins, and spread is the share of the collection that is listed. The co-pin baseline lists what "
    "shares most boards with the item, even on the word of one user: see rerank.min_users."
)
SHELF_PURPOSES = {
    "related": "what the same people want, beyond what everyone wants",
    "together": "complements, of other kinds than the item's own",
    "similar": "substitutes, of the same kind, that sell",
}
MEANINGS = {
    "own": "how much of a held-out board an item's list finds, less what other items' lists find of it",
    "rare": f"own, for items with {RARE_PINS} pins or fewer",
    "commonest": "the share of lists that hold the commonest entry; lower is better",
    "complements": "other kinds that 100 lists find on a held-out board, less what other items' lists find",
    "switch": "how often an item's list holds the different one of its kind that the same user chose next",
    "same_kind": "the share of entries that are of the item's own kind",
    "dead": f"the share of places under best-sellers that are empty or have {DEAD_PINS} pins or fewer; lower is better",
}
PREDICTIVE = ("own", "rare", "complements", "switch")  # the others describe lists, and crown no winner
_NEEDS_KINDS = ("complements", "switch", "same_kind")
_NEEDS = {
    "own": "two held-out boards",
    "rare": f"two held-out boards, and an item on one with {RARE_PINS} pins or fewer",
    "complements": "two held-out boards",
    "switch": "pins with users and times, and a user who switched",
    "same_kind": f"a kind of more than {LARGE_KIND} items",
    "dead": f"best-sellers with more than {DEAD_PINS} pins",
}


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


def measure_name(measure: str) -> str:
    return measure.replace("_", " ")


def shelf_rows(scores: ShelfScores) -> Rows:
    """A row for each system, and a last one that sets the index against content alone."""
    rows = [["percent", *map(measure_name, scores.measures)]]
    for name, system in scores.systems.items():
        found = [system[measure] for measure in scores.measures]
        rows.append([SYSTEMS[name], *(f"{score.mean:.2f}" if score else "-" for score in found)])
    content = [scores.systems["content"][measure] for measure in scores.measures]
    return [*rows, ["index less content (99%)", *(_lead(score)[0] if score else "-" for score in content)]]


def shelf_notes(scores: ShelfScores) -> list[str]:
    """Say where the kinds come from, if that is not a named category, and why a measure is missing."""
    by_kind = [measure for measure in scores.measures if measure in _NEEDS_KINDS]
    missing = [measure for measure in scores.measures if scores.systems["after"][measure] is None]
    names = " and ".join(map(measure_name, by_kind))
    notes = []
    if by_kind and scores.kinds is None:
        notes.append(f"No kinds are known, so {names} cannot be measured: name a column in input.columns.category.")
        missing = [measure for measure in missing if measure not in by_kind]
    if by_kind and scores.kinds == "content":
        notes.append(
            f"For {names}, kinds are those that the ranking derived from the content, which favours it. "
            "For a stricter test, name a column in input.columns.category."
        )
    return notes + [f"{measure_name(measure).capitalize()} needs {_NEEDS[measure]}." for measure in missing]


def strongest_rival(scores: ShelfScores, measure: str) -> str:
    """Return the system, other than the index, with the highest mean."""
    means = {name: score.mean for name, system in scores.systems.items() if (score := system[measure])}
    return max((name for name in means if name != "after"), key=means.__getitem__)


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
