"""The weighted sum of an ensemble's members, a block of rows at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from chaidcart import threads
from chaidcart.data.dataset import Predictors
from chaidcart.data.schema import NEW_LEVEL, Array
from chaidcart.ensemble.packing import Packed, pack
from chaidcart.ensemble.walking import ANYTHING, CUTS, MISSING, TILE, add_trees

#: The cells in a block that stays in the processor's cache, and in the largest. Blocks are longer
#: for many separate columns, which cost a call each, and for trees that do not fit in the cache.
_CACHED_CELLS, _MOST_CELLS = 100_000, 1_000_000
_AMPLE_ROWS, _FEWEST_ROWS = 2048, 64

#: A lone tree gains nothing by the cache, and on short blocks threads would wait for each other.
_CELLS_READ_ONCE = 400_000

#: The blocks that a thread takes at once. Sparse ones cost more to set up.
_BLOCKS_PER_TASK, _SPARSE_BLOCKS_PER_TASK = 4, 128


class MemberSum:
    """Totals that begin at `start`, to which member t adds its output times `weights[t]`.

    A classifying member adds its probabilities, or with `votes` a one for the class that it
    predicts. Any other adds its number to total `columns[t]`. A row's total is added up in the
    members' order, so neither the thread count nor the other rows change a bit of it.
    """

    threaded = True

    def __init__(
        self,
        members: Sequence[Any],
        start: Array,
        weights: Array | None = None,
        columns: Array | None = None,
        votes: bool = False,
    ) -> None:
        self.members, self.votes = members, votes
        self.start = np.array(start, np.float64, ndmin=1)
        self.weights = np.ones(len(members)) if weights is None else np.array(weights, np.float64)
        self.columns = np.array(np.zeros(len(members)) if columns is None else columns, np.int64)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.members, self.start, self.weights, self.columns, self.votes)

    @cached_property
    def used(self) -> Array:
        """The positions of the variables that any member reads."""
        raise NotImplementedError

    def add(self, block: Array, totals: Array, members: range) -> None:
        """Add some members' outputs for a block of rows to their totals."""
        raise NotImplementedError

    def blocks(self, rows: Predictors, span: slice | None = None) -> Iterator[tuple[slice, Array]]:
        """Runs of rows, and their values as `used` variables × rows. Each overwrites the last."""
        first, last, _ = (span or slice(None)).indices(rows.n_rows)
        spans = _even_spans(first, last, self._block_rows(rows))
        if rows.sparse is not None:
            return _sparse_blocks(rows.sparse_rows[first:last][:, self.used], first, spans)
        return ((span, dense_block(rows, self.used, span)) for span in spans)

    def block_total(self, block: Array) -> Array:
        """Rows × totals for one of the `blocks`."""
        totals = np.zeros((block.shape[1], len(self.start)))
        if self.start.any():
            totals += self.start
        self.add(block, totals, range(len(self.members)))
        return totals

    def total(
        self,
        rows: Predictors,
        n_jobs: int | None = 1,
        finish: Callable[[Array], Array] = np.asarray,
    ) -> Array:
        """Rows × totals, or what `finish` makes of them, which it is given a block at a time."""
        if rows.n_rows == 0:
            return finish(np.empty((0, len(self.start))))

        tasks, n_threads = self._tasks(rows, n_jobs, len(self.members))
        done = threads.run(lambda t: [finish(s) for _, s in self.totals(rows, t)], tasks, n_threads)
        parts = [part for parts in done for part in parts]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def totals(self, rows: Predictors, span: slice) -> Iterator[tuple[slice, Array]]:
        """Each block of a run of rows in turn, with its rows × totals."""
        return ((own, self.block_total(block)) for own, block in self._inputs(rows, span))

    def stages(self, rows: Predictors, n_jobs: int | None = 1, step: int = 1) -> Iterator[Array]:
        """The totals after each `step` members: one array, updated in place."""
        totals = np.full((rows.n_rows, len(self.start)), self.start)
        tasks, n_threads = self._tasks(rows, n_jobs, step)
        kept = [None if rows.sparse is not None else list(self._inputs(rows, t)) for t in tasks]

        def work(members: range, k: int) -> None:
            for span, block in kept[k] or self._inputs(rows, tasks[k]):
                self.add(block, totals[span], members)

        for first in range(0, len(self.members), step):
            members = range(first, min(first + step, len(self.members)))
            threads.run(partial(work, members), range(len(tasks)), n_threads)
            yield totals

    def _inputs(self, rows: Predictors, span: slice) -> Iterator[tuple[slice, Any]]:
        """The rows in the form that `add` takes best."""
        return self.blocks(rows, span)

    @cached_property
    def _block_cells(self) -> int:
        return _CACHED_CELLS

    def _block_rows(self, rows: Predictors) -> int:
        width = len(self.used) + len(self.start)
        ample = _AMPLE_ROWS if isinstance(rows.columns, list) or rows.sparse is not None else TILE
        return max(self._block_cells // width, min(ample, _MOST_CELLS // width), _FEWEST_ROWS)

    def _tasks(self, rows: Predictors, n_jobs: int | None, depth: int) -> tuple[list[slice], int]:
        """Runs of rows for threads to send through `depth` members, and the number of threads."""
        n_threads = threads.thread_count(n_jobs, rows.n_rows * depth) if self.threaded else 1
        blocks = _BLOCKS_PER_TASK if rows.sparse is None else _SPARSE_BLOCKS_PER_TASK
        each = math.ceil(rows.n_rows / (n_threads * blocks * self._block_rows(rows)))
        return threads.even_slices(rows.n_rows, min(each * n_threads, rows.n_rows)), n_threads


class TreeSum(MemberSum):
    """A sum of `Tree`s, which are packed on first use."""

    @cached_property
    def used(self) -> Array:
        splits_on = np.zeros(len(self.members[0].schema.columns), bool)
        for tree in self.members:
            splits_on[tree.splits.variable] = True
        return np.flatnonzero(splits_on)

    @cached_property
    def _block_cells(self) -> int:
        cached = max(_CACHED_CELLS, _CELLS_READ_ONCE // len(self.members))
        return min(max(sum(map(len, self.members)), cached), _MOST_CELLS)

    @cached_property
    def _packed(self) -> Packed:
        return pack(self.members, self.used, self.votes)

    def add(self, block: Array, totals: Array, members: range) -> None:
        threads.checkpoint()
        trees, allow = (members.start, members.stop), self._allowance(block, members)
        add_trees(self._packed, trees, self.weights, self.columns, block, allow, totals)

    def _allowance(self, block: Array, members: range) -> Any:
        """What the walk must allow for. A block too wide to be worth scanning may hold anything."""
        steps = self._packed.depths[members.start : members.stop].sum()
        if len(block) > 4 * steps:
            return MISSING if self.members[0].schema.all_numeric else ANYTHING
        if np.isfinite(block).all():
            return CUTS
        return ANYTHING if (block == NEW_LEVEL).any() else MISSING


def _even_spans(first: int, last: int, most: int) -> list[slice]:
    return threads.even_slices(last, -(-(last - first) // most), first)


def dense_block(rows: Predictors, used: Array, span: slice) -> Array:
    """The values of a run of rows that are not sparse, as variables × rows."""
    if not isinstance(rows.columns, list):
        return np.ascontiguousarray(rows.columns.matrix[span].T[used], np.float64)
    block = np.empty((len(used), span.stop - span.start))
    for slot, j in enumerate(used.tolist()):
        block[slot] = rows.values(j, span)
    return block


def _sparse_blocks(matrix: Any, first: int, spans: list[slice]) -> Iterator[tuple[slice, Array]]:
    """Write each block's entries into zeros and wipe them after, so that zeros cost nothing."""
    width = matrix.shape[1]
    zeros = np.zeros(width * max((span.stop - span.start for span in spans), default=0))
    for span in spans:
        starts = matrix.indptr[span.start - first : span.stop - first + 1]
        count, entries = len(starts) - 1, slice(starts[0], starts[-1])
        cells = matrix.indices[entries] * np.int64(count)
        cells += np.repeat(np.arange(count), np.diff(starts))
        zeros[cells] = matrix.data[entries]
        yield span, zeros[: width * count].reshape(width, count)
        zeros[cells] = 0
