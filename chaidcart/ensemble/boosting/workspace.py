"""The memory that the threads of one fit share. It is allocated once and serves every tree."""

from typing import NamedTuple

import numpy as np

from chaidcart.data.schema import Array
from chaidcart.ensemble.boosting.binning import Layout
from chaidcart.ensemble.boosting.coding import Codes
from chaidcart.ensemble.boosting.nodes import NODE, Records
from chaidcart.ensemble.boosting.search import RULE, Desk, new_desk
from chaidcart.ensemble.boosting.team import new_board
from chaidcart.machine import aligned_empty
from chaidcart.tree.limits import Limits

#: Rows are differentiated in blocks of this size, whatever the number of threads.
BLOCK = 1024

#: Histograms kept for subtraction may fill this many bytes, or as many as the codes do.
_HISTOGRAM_BYTES = 2**24

#: The settings and progress of the tree being grown.
PLAN = np.dtype(
    [
        *[(name, int) for name in ("max_depth", "max_leaves", "best_first", "n_offered")],
        *[(name, float) for name in ("learning_rate", "l1", "l2", "gamma", "min_curvature")],
        # The loss, the row of `scores` that the tree adds to, and its class.
        *[("kind", int), ("parameter", float), ("n_scores", int), ("score_row", int), ("k", int)],
        # Fixed-point units in one unit of descent and of curvature.
        *[("descent_scale", float), ("curvature_scale", float)],
        *[(name, int) for name in ("n_growing", "n_nodes", "n_pending", "n_entries", "n_free")],
    ]
)

#: The task in hand and its arguments.
JOB = np.dtype(
    [(name, int) for name in ("task", "start", "stop", "column", "counted", "sibling", "partials")]
)


class Workspace(NamedTuple):
    layout: Layout
    codes: Codes
    # One record each of RULE, PLAN and JOB, and the board on which jobs are posted.
    rule: Records
    plan: Records
    job: Records
    board: Array
    # Over rows. `scores` has a row for each score of each model; empty amounts are ones.
    y: Array
    scores: Array
    log_total: Array
    frequency: Array
    weight: Array
    pairs: Array
    rows: Array
    spare: Array
    #: A sparse column spread over the rows while it parts them.
    spread: Array
    #: For each block, its float sums and its fixed-point sums.
    block_sizes: Array
    block_totals: Array
    # Over threads.
    blocks: Array
    n_left: Array
    partials: Array
    desk: Desk
    #: The column at which each thread's share of the cells starts.
    shares: Array
    # Over nodes and splits.
    nodes: Records
    histograms: Array
    #: For two siblings, each column's gain.
    gains: Array
    goes_right: Array


def new_workspace(
    layout: Layout,
    codes: Codes,
    y: Array,
    frequency: Array | None,
    weight: Array | None,
    limits: Limits,
    n_scores: int,
    n_models: int,
    n_threads: int,
) -> Workspace:
    n_rows, n_cells = len(y), int(layout.first_cell[-1])
    most_cells = int(np.diff(layout.first_cell).max(initial=2))
    n_units = n_rows if frequency is None else frequency.sum()
    possible = max(1, min(n_rows, int(n_units / limits.min_leaf), 2 ** min(limits.max_depth, 40)))
    leaves, best_first = min(limits.max_leaves, possible), limits.max_leaves < possible
    waiting = leaves if best_first else min(limits.max_depth, n_rows.bit_length())
    affordable = max(_HISTOGRAM_BYTES, 4 * codes.by_column.nbytes) // (16 * n_cells + 1)
    plan = np.zeros(1, PLAN)
    plan[["max_depth", "max_leaves", "best_first"]] = limits.max_depth, leaves, best_first
    n_blocks = -(-n_rows // BLOCK)
    return Workspace(
        layout,
        codes,
        rule=np.zeros(1, RULE),
        plan=plan,
        job=np.zeros(1, JOB),
        board=new_board(n_threads),
        y=y,
        scores=np.empty((n_models * n_scores, n_rows)),
        log_total=np.empty(n_rows if n_scores > 1 else 0),
        frequency=np.empty(0) if frequency is None else frequency.copy(),
        weight=np.empty(0) if weight is None else np.require(weight, float, ("C", "W")),
        pairs=aligned_empty((2 * n_rows,), np.int64),
        rows=np.empty(n_rows, np.uint32),
        spare=np.empty(n_rows, np.uint32),
        spread=np.zeros(n_rows if len(codes.row_start) else 0, np.uint16),
        block_sizes=np.empty((n_blocks, 3)),
        block_totals=np.empty((n_blocks, 2), np.int64),
        blocks=np.empty((n_threads, 2, BLOCK)),
        n_left=np.zeros(n_threads, np.int64),
        partials=aligned_empty((n_threads - 1, 2 * n_cells), np.int64),
        desk=new_desk(n_threads, most_cells),
        shares=_shares(layout, n_threads),
        nodes=np.zeros(2 * leaves, NODE),
        histograms=aligned_empty((2 + min(waiting, max(affordable, 4)), 2 * n_cells), np.int64),
        gains=np.zeros((2, len(layout.nominal))),
        goes_right=np.zeros(2 * most_cells, np.uint8),
    )


def _shares(layout: Layout, n_threads: int) -> Array:
    middles = (layout.first_cell[:-1] + layout.first_cell[1:]) / 2
    return middles.searchsorted(np.linspace(0, layout.first_cell[-1], n_threads + 1))
