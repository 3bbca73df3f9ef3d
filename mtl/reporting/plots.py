"""Charts in one style, drawn without pyplot so that they touch no global state and need no display."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = ("#2563eb", "#ea580c", "#059669", "#db2777", "#7c3aed", "#ca8a04", "#0891b2", "#b91c1c", "#65a30d", "#78350f")
GREY, INK = "#c3c9d3", "#1b2330"
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "grid.color": "#eceff3",
    "legend.frameon": False,
    "text.color": INK,
    "xtick.color": "#5b6575",
    "ytick.color": "#5b6575",
}


@contextmanager
def figure(width: float, height: float) -> Iterator[Figure]:
    """A figure of so many inches. Save it before leaving, since the style is read as it is drawn."""
    with matplotlib.rc_context(_STYLE):
        yield Figure((width, height), layout="constrained")


def draw_curves(axes: Axes, x: Sequence[float], curves: Mapping[str, Sequence[float]], across: str, up: str) -> None:
    for name, values in curves.items():
        axes.plot(x, values, label=name, linewidth=1.8, marker="o" if len(x) <= 20 else None, markersize=3.5)
    axes.set(xlabel=across, ylabel=up)
