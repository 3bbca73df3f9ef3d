"""`compare`'s result as rows of text, the same on a terminal and in the report. The header comes first."""

from typing import Any

SIGNIFICANCE = 0.01
ATTACHMENT = "compare"  # the name under which an index keeps the result
Result = dict[str, Any]
Rows = list[list[str]]


def scope(result: Result) -> str:
    return (
        "Accuracy in percent: mean ± standard deviation over {splits} splits of {train:,} items to train and {test:,} "
        "to test, in {classes:,} classes and at most {dimensions} dimensions. Guessing in proportion gives {chance:.1f}"
        ", and the commonest class {commonest_class:.1f}. * marks the best and those not clearly below it "
        f"(one-tailed paired t-test, p = {SIGNIFICANCE})."
    ).format_map(result)


def accuracy_rows(result: Result) -> Rows:
    rows = [["method", *result["classifiers"], "shuffled labels"]]
    for method, cells in result["methods"].items():
        texts = [_cell(cells[name]) if name in cells else "" for name in result["classifiers"]]
        last = list(cells)[-1]
        rows.append([method, *texts, f"{cells[last]['shuffled']:.1f} ({last})"])
    return rows


def verdict(result: Result) -> str:
    """What side information did, under the classifier of the curves."""
    reference, classifier = result["reference"], result["curves"]["classifier"]
    if reference is None:
        return "Without pins, side information was not tried."
    others = {method: cells[classifier] for method, cells in result["methods"].items() if classifier in cells}
    rivals = [method for method in others if not method.startswith("lfda-side")]
    beaten = [method for method in rivals if others[method]["p_below_reference"] < SIGNIFICANCE]
    rest = [method for method in rivals if method not in beaten]
    parts = [f"is clearly ahead of {', '.join(beaten)}"] * bool(beaten)
    parts += [f"is not clearly ahead of {', '.join(rest)}"] * bool(rest)
    return f"Under {classifier}, {reference} {', and '.join(parts)}."


def curve_rows(result: Result) -> Rows:
    curves = result["curves"]
    rows = [[method, *(f"{value:.1f}" for value in values)] for method, values in curves["accuracy"].items()]
    return [[f"{curves['classifier']}, by dimensions", *map(str, curves["dimensions"])], *rows]


def _cell(cell: dict[str, Any]) -> str:
    return f"{cell['accuracy']:.1f} ± {cell['spread']:.1f}{'*' * (cell['p_below_best'] >= SIGNIFICANCE)}"
