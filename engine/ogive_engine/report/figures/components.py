"""Logistic mixtures: the density against the data, its ridgelines, and EM's conditioning."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ogive_engine.arrays import Floats
from ogive_engine.mixtures.logistic.distribution import Mixture
from ogive_engine.report.blocks import Picture
from ogive_engine.report.figures import canvas
from ogive_engine.report.figures.canvas import BLUE, HALF, INK, ORANGE, PALE
from ogive_engine.schema.logistic_mixtures import Histogram, LogisticMixtureFit

# Each contour encloses this share of the fitted distribution.
_ENCLOSED = np.array([0.95, 0.8, 0.6, 0.4, 0.2])
_MOST_RIDGELINES = 6
_BADGE = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "edgecolor": INK, "linewidth": 0.6}


def density(result: LogisticMixtureFit, columns: list[int]) -> Picture:
    """Of one column or two, over the data if the result has their histogram."""
    mixture = Mixture.of(result.components).marginal(columns)
    data = next((found for found in result.histograms or [] if found.columns == columns), None)
    if data:
        ends = np.array([(edges[0], edges[-1]) for edges in data.edges])
    else:
        low, high = (mixture.locations + side * mixture.scales for side in (-5, 5))
        ends = np.column_stack([low.min(axis=0), high.max(axis=0)])
    names = [result.columns[at] for at in columns]
    labels = canvas.labels(result.columns, 40)
    if len(columns) == 1:
        axes = canvas.new_axes(HALF, 2.4, left=0.15, top=0.35 if len(mixture.weights) < 7 else 0.55)
        _draw_margin(axes, mixture, data, np.linspace(ends[0, 0], ends[0, 1], 200))
    else:
        axes = canvas.new_axes(HALF, 4.0, left=0.8, top=0.1)
        _draw_contours(axes, mixture, data, ends)
        _draw_shape(axes, result, columns)
        axes.set(ylim=ends[1], ylabel=labels[names[1]])
    axes.set(xlim=ends[0], xlabel=labels[names[0]])
    axes.locator_params(nbins=5)
    return canvas.picture(axes, " and ".join(names))


def _draw_margin(axes: Axes, mixture: Mixture, data: Histogram | None, nodes: Floats) -> None:
    if data:
        heights = np.divide(data.counts, np.sum(data.counts) * np.diff(data.edges[0]))
        axes.stairs(heights, data.edges[0], fill=True, color=PALE)
    terms = mixture.terms(nodes[:, None])
    total = np.exp(terms.log_density)
    for at, share in enumerate(terms.memberships):
        axes.plot(nodes, share * total, color=canvas.colour(at), linewidth=1.1, label=at + 1)
    axes.plot(nodes, total, color=INK, linewidth=1.6)
    axes.set_ylim(bottom=0)
    axes.yaxis.set_visible(False)
    axes.spines["left"].set_visible(False)
    canvas.legend_above(axes)


def _draw_contours(axes: Axes, mixture: Mixture, data: Histogram | None, ends: Floats) -> None:
    if data:
        counts = np.sqrt(np.transpose(data.counts))
        axes.pcolormesh(*data.edges, counts, cmap="Greys", vmax=2.2 * counts.max(), rasterized=True)
    x, y = np.meshgrid(*(np.linspace(low, high, 90) for low, high in ends))
    heights = mixture.log_density(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    sample = mixture.sample(4_000, np.random.default_rng(0))
    levels = np.unique(np.quantile(mixture.log_density(sample), 1 - _ENCLOSED))
    axes.contour(x, y, heights, levels, colors=BLUE, linewidths=0.9, linestyles="solid")


def _draw_shape(axes: Axes, result: LogisticMixtureFit, columns: list[int]) -> None:
    for ridgeline in result.ridgelines or []:
        axes.plot(*np.transpose(ridgeline.points)[columns], color=ORANGE, linewidth=1.2)
    if result.modes:
        axes.plot(*np.transpose(result.modes)[columns], "*", color=ORANGE, ms=13, mec="white")
    for number, component in enumerate(result.components, 1):
        place = component.location[columns[0]], component.location[columns[1]]
        axes.annotate(
            str(number), place, (9, 7), textcoords="offset points", weight="bold", bbox=_BADGE
        )


def elevation(result: LogisticMixtureFit) -> Picture | None:
    if not result.ridgelines:
        return None
    axes = canvas.new_axes(HALF, 3.0, top=0.5)
    for at, line in enumerate(result.ridgelines[:_MOST_RIDGELINES]):
        name = "{} to {}".format(*(position + 1 for position in line.components))
        axes.plot(line.alpha, line.log_density, color=canvas.colour(at), label=name)
    axes.set(xlabel="From one component to the other", ylabel="Log density")
    canvas.legend_above(axes, 3)
    caption = "A dip between two components means that each has a peak of its own."
    if len(result.ridgelines) > _MOST_RIDGELINES:
        caption += f" The first {_MOST_RIDGELINES} of {len(result.ridgelines)} pairs are shown."
    return canvas.picture(axes, "Height along the ridgelines", caption)


def conditioning(result: LogisticMixtureFit) -> Picture | None:
    path = [(at.iteration, at.constrained, at.em_equivalent) for at in result.path or []]
    if not path:
        return None
    iteration, *numbers = np.array(path, np.float64).T
    axes = canvas.new_axes(HALF, 3.0, top=0.5)
    for at, name in enumerate(["Constrained Hessian", "EM-equivalent"]):
        axes.plot(iteration, np.log10(numbers[at]), label=name, markersize=3, **canvas.series(at))
    axes.set(xlabel="EM iteration", ylabel="Condition number", ylim=(0, max(axes.get_ylim()[1], 1)))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_formatter(lambda power, _: f"{10**power:.4g}")
    canvas.legend_above(axes, 2)
    caption = "The lower the EM-equivalent number, the faster EM closes in."
    return canvas.picture(axes, "Conditioning along the EM path", caption)
