"""What the passes over persons keep from one to the next."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH
from ogive_engine.compiled import in_parallel, kernel, split_evenly
from ogive_engine.integrate.grid import MOST_NODES, SHARPEST, Grid, GridQuality
from ogive_engine.integrate.packing import Packing
from ogive_engine.integrate.posterior import STENCILS, Evidence

R = TypeVar("R")

_ROWS_PER_PERSON = 12  # what a posterior costs, apart from its rows
_MANY_ROWS = 50_000  # such a table can take hundreds of megabytes


class Windows:
    """The packed responses, with the nodes that each person's posterior needed last time."""

    def __init__(self, packing: Packing, group: Ints, grid: Grid) -> None:
        self.packing, self.group, self.grid, self.n_passes = packing, group, grid, 0
        self.ranges, self.tilt = np.zeros((len(group), 2), np.int16), np.zeros((len(group), 2))
        self.ranges[:, 1] = grid.size
        self._table, self._counts = packing.new_blocks(0), packing.new_blocks(0, 0)

    def evidence(
        self, grid: Grid, log_p: Floats, log_weights: Floats, *, passing: bool = False
    ) -> Evidence:
        """A `passing` one is spoilt by the next, which spares it fresh memory."""
        if grid != self.grid:  # each window keeps its place on the scale
            places = (self.grid.low + self.grid.spacing * self.ranges - grid.low) / grid.spacing
            n_blocks = grid.size // WIDTH
            blocks = np.round(places / WIDTH).clip([0, 1], [n_blocks - 1, n_blocks])
            blocks[:, 1] = np.maximum(blocks[:, 1], blocks[:, 0] + 1)
            self.ranges, self.grid, self.n_passes = (WIDTH * blocks).astype(np.int16), grid, 0
        packing = self.packing
        if passing and len(self._table) != grid.size // WIDTH:
            self._table = packing.new_blocks(grid.size)
        return Evidence(
            start=packing.start,
            rows=packing.rows,
            table=packing.by_blocks(
                log_p, self._table if passing else packing.new_blocks(grid.size)
            ),
            group=self.group,
            log_weights=log_weights,
            tilt=self.tilt,
            nodes=grid.nodes,
            windows=self.ranges,
            stencils=STENCILS,
        )

    def chunks(self, n_rows: Ints, n_posteriors: int = 1) -> list[tuple[int, int]]:
        """For threads, of persons with these numbers of rows. Each needs a table of its own."""
        work = np.cumsum(np.append(0, n_rows + _ROWS_PER_PERSON * n_posteriors))
        most = 2 if self.packing.n_rows > _MANY_ROWS else 4
        return split_evenly(work, max(30_000, 15 * self.packing.n_rows), most)

    def counted(self, count: Callable[[int, Floats], R], n_chunks: int) -> tuple[Floats, list[R]]:
        """Has each chunk, by its number, `count` into a table of its own. Gives the sum
        of the tables, (rows of categories, nodes), and whatever else each chunk found."""
        if self._counts.shape[:2] != (n_chunks, self.grid.size // WIDTH):
            self._counts = self.packing.new_blocks(self.grid.size, n_chunks)
        found = list(in_parallel(lambda at: count(at, self._counts[at]), range(n_chunks)))
        return self.packing.fold_blocks(self._counts, *span_of(self.ranges)), found

    def quality(self, n_refined: int, n_posteriors: int, at_edge: float) -> GridQuality:
        """Where the table is small beside the persons, more nodes cost less than interpolation."""
        is_slow = n_refined > max(0.3 * n_posteriors, 2 * self.packing.n_rows)
        return GridQuality(1.25 * SHARPEST * (is_slow and self.grid.size < 100), at_edge)


@kernel
def span_of(windows: Ints) -> tuple[int, int]:
    """The range of nodes that holds all these windows."""
    low, high = MOST_NODES, 0
    for at in range(len(windows)):
        low, high = min(low, windows[at, 0]), max(high, windows[at, 1])
    return low, high
