"""One look for all figures, and one safe way to draw them."""

import threading
import warnings
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ogive_engine.report.blocks import Picture
from ogive_engine.report.names import short_names

BLUE, ORANGE, GREY, PALE, INK = "#1f5fa8", "#c8500a", "#8a94a0", "#e3e7ec", "#1c2530"
FAINT = "#5b6672"
_SERIES = [BLUE, "#d98a00", "#12866b", "#b0559a", "#56a6d8", "#8a5a2b", FAINT, "#9aa800"]
_MARKERS = "osD^vP"
WIDE, HALF = 9.0, 4.4  # inches
MOST_LABELS = 60
MOST_VECTOR_POINTS = 1_500

_STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    # The browser sets the text, in any script, and an id such as $x$ is no formula.
    "svg.fonttype": "none",
    "text.parse_math": False,
    "text.usetex": False,
    "svg.hashsalt": "ogive",
    "text.color": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.titley": 1.0,
    "legend.frameon": False,
    "savefig.dpi": 160,
    "savefig.bbox": None,
}
_ONE_AT_A_TIME = threading.Lock()


@contextmanager
def drawing() -> Iterator[None]:
    """All figures are made inside this: matplotlib's settings and fonts are shared by threads."""
    with _ONE_AT_A_TIME, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def new_axes(
    width: float,
    height: float,
    *,
    left: float = 0.7,
    right: float = 0.15,
    bottom: float = 0.55,
    top: float = 0.35,
) -> Axes:
    """Margins are given, in inches, because working them out doubles the time to draw."""
    box = (left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height)
    return Figure((width, height)).add_axes(box)


def as_url(axes: Axes) -> str:
    """For an <img>, in which nothing that an SVG holds can run."""
    figure, svg = axes.get_figure(root=True), BytesIO()
    assert figure is not None
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"


def picture(axes: Axes, title: str, *caption: str | bool) -> Picture:
    """The caption's sentences can be written as `is_drawn and "…"`."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    said = " ".join(sentence for sentence in caption if isinstance(sentence, str) and sentence)
    return Picture(as_url(axes), title, said, is_wide=figure.get_figwidth() > HALF)


def series(at: int) -> dict[str, Any]:
    """Told apart by shape as well, for grey print and colour-blind readers."""
    return {"color": colour(at), "marker": _MARKERS[at % len(_MARKERS)]}


def colour(at: int) -> str:
    return _SERIES[at % len(_SERIES)]


def labels(names: Iterable[str], most: int = 22) -> dict[str, str]:
    """By name: short, different from each other, and free of the characters that XML forbids."""
    return {
        name: "".join(c if c.isprintable() else " " for c in label)
        for name, label in short_names(names, most).items()
    }


def in_legend(label: str) -> str:
    """matplotlib leaves out a label that starts with an underscore."""
    return f" {label}"


def room_for(names: Sequence[str]) -> float:
    """The margin that `name_columns` needs."""
    return 0.3 + 0.07 * max(map(len, names))


def name_columns(axes: Axes, names: Sequence[str], colours: Sequence[str] = ()) -> None:
    """Writes a label under x = 0, 1, …, as plain text, which draws faster than ticks."""
    axes.set(xlim=(-0.7, len(names) - 0.3), xticks=[])
    below = axes.get_xaxis_transform()
    axes.vlines(range(len(names)), 0, 1, transform=below, color=PALE, linewidth=0.7, zorder=0)
    style: dict[str, Any] = {"rotation": 90, "ha": "center", "va": "top", "size": 8}
    for at, name in enumerate(names):
        axes.text(at, -0.015, name, transform=below, c=colours[at] if colours else INK, **style)


def legend_above(axes: Axes, columns: int = 6) -> None:
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0.1, fontsize=8.5,
        columnspacing=1.2, handletextpad=0.5,
    )  # fmt: skip


def span(values: ArrayLike, least: float = 1.0) -> tuple[float, float]:
    """Limits that show the values, except for any so far out that the rest would merge."""
    finite = np.asarray(values, np.float64).ravel()
    finite = finite[np.isfinite(finite)]
    if not len(finite):
        return -least / 2, least / 2
    low, high = np.quantile(finite, [0.15, 0.85])
    reach = 1.5 * max(high - low, least)
    low, high = max(finite.min(), low - reach), min(finite.max(), high + reach)
    margin = max(0.06 * (high - low), (least - high + low) / 2)
    return float(low - margin), float(high + margin)
