"""What the backward filter needs in order to go back a few rows.

The longer a chaotic orbit, the nearer it comes to a turning value, and the finer the lumps must be
there. But only there: a long series is taken with the lumps of a shorter one, and when some meet
the end of a branch, the pass goes back a few rows and takes those again more finely, as often
as it must.
"""

import math
from typing import NamedTuple

from dynzoo.filters.cells import CELL_FIELDS
from dynzoo.filters.observation import BOUNDED
from dynzoo.filters.passes import Losses
from dynzoo.filters.resolution import merge_gap
from dynzoo.jit import Array, routine

FINER = 0.1  # on the lumps of a whole series: the finest with which rows are taken again
REFINING = 0.03  # on the lumps, each time that the same rows are taken again
SHRINKING = 0.5  # nats a row. Slower maps do as well, since the finest lumps are seldom needed
EASY_ROWS = 600  # the series whose lumps serve a longer one between its near misses
AT_EDGE = 0.01  # the share of a step's mass that sends a pass back, at accuracy 0


class Mark(NamedTuple):
    """A row to which a pass can go back, and all that it knew before that row."""

    k: int
    slot: int  # where the cells are saved
    size: int
    slack: float
    log_scale: float
    losses: Losses


@routine
def coarse_and_fine(rows: int, thin_attractor: bool) -> tuple[float, float, float]:
    """Two factors on the gap at which lumps merge, and the rows that shrink one to the other."""
    coarse, fine = max(merge_gap(EASY_ROWS) / merge_gap(rows), 1.0), FINER
    if thin_attractor:  # on which lumps are finer as it is
        coarse, fine = max(merge_gap(2 * EASY_ROWS) / merge_gap(rows), 1.0), 1.0
    if BOUNDED:  # whose edges cut the lumps at every row
        coarse = fine = 1.0
    return coarse, fine, math.log(coarse / fine) / SHRINKING


@routine
def copy_cells(cells: Array, target: Array) -> None:
    for i in range(len(cells)):
        for field in range(CELL_FIELDS):
            target[i, field] = cells[i, field]
