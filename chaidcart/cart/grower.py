"""Growing CART trees on data that is coded once, on one thread or several."""

from functools import cached_property
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from chaidcart import threads
from chaidcart.cart.assembly import Assembler, Splits, shape_of
from chaidcart.cart.branches import grow_tree
from chaidcart.cart.codes import column_of
from chaidcart.cart.coding import Coded, code_predictors, with_rows
from chaidcart.cart.job import Job
from chaidcart.cart.measure import Criterion
from chaidcart.cart.rows import count_cases, fill_cases
from chaidcart.cart.sorting import sort_distinct, sort_positions
from chaidcart.cart.space import Room, sorting_space
from chaidcart.cart.state import (
    CASE,
    CENTRED,
    NONE,
    Method,
    Sample,
    Settings,
)
from chaidcart.cart.uncoded import has_numbers, uncoded
from chaidcart.data.dataset import Dataset
from chaidcart.data.schema import Array
from chaidcart.machine import aligned_empty
from chaidcart.threads import Pool
from chaidcart.tree.limits import NOT_FORCED, UNLIMITED, Limits, variables_per_split
from chaidcart.tree.split import offsets
from chaidcart.tree.tree import Tree

#: Keeping a variable sorted costs about this share of sorting it anew in each node.
_COST_OF_KEEPING_SORTED = 0.1

_FEW_VALUES, _FEW_CLASSES, _SHALLOW = 64, 12, 3

#: From this many cells, threads that would be idle share the variables of one node.
_CELLS_TO_SHARE = 1_000_000

#: A tree of more nodes gives up its room before it is assembled, so that it can take that memory.
_LARGE_TREE = 100_000

#: With more units or more variables than this, candidates would be most of the work and of the
#: model. Only nodes of some size then keep them, or only those near the root.
_MANY_UNITS, _CANDIDATES_FROM = 10_000, 20.0
_MANY_VARIABLES, _CANDIDATES_DOWN_TO = 1000, 4


class TreeGrower:
    """Grows unpruned trees on any weighting of one dataset. Threads may share it."""

    def __init__(
        self,
        data: Dataset,
        criterion: Criterion,
        limits: Limits,
        *,
        max_features: Any = None,
        max_bins: int | None = None,
        surrogates: bool = False,
        random_cuts: bool = False,
        shuffle_ties: bool = False,
        many_trees: bool = False,
        n_threads: int = 1,
    ) -> None:
        self.data, self.criterion, usable = data, criterion, data.schema.usable
        if limits.first_split != NOT_FORCED:
            limits = limits._replace(first_split=int(np.searchsorted(usable, limits.first_split)))
        tried = variables_per_split(max_features, len(usable) or 1)
        deep = limits.max_depth > _SHALLOW
        if random_cuts and max_bins is None and has_numbers(data.schema):
            coded, values = uncoded(data, deep and limits.max_leaves == UNLIMITED, n_threads)
            self.method = Method.RANDOM
        else:
            coded, values = code_predictors(data, max_bins, surrogates or random_cuts, n_threads)
            given = coded, criterion, limits, tried, surrogates
            self.method = Method.RANDOM if random_cuts else _exact_method(*given)
            if deep and not self.method.scans:
                coded = with_rows(coded, tried == len(usable), n_threads)
        self.coded, self.assembler = coded, Assembler(data, coded, values, criterion, surrogates)
        factor = criterion.impurity_factor
        shuffle = shuffle_ties or random_cuts or tried < len(usable)
        self.settings = Settings(
            criterion.measure(limits.min_leaf),
            limits,
            criterion.n_classes,
            class_factor=np.ones(1) if (factor == 1).all() else factor,
            variables_per_split=tried,
            shuffle=shuffle,
            seed=0,
            shared_from=np.inf if shuffle else _CELLS_TO_SHARE / max(len(usable), 1),
            candidates_from=np.inf,
            candidates_down_to=UNLIMITED,
            least_impurity=0.0,
            own_rows_only=False,
            n_log_n=np.empty(0),
        )
        #: How large a tree has been. Room for as large a one spares copying as it grows.
        self._nodes_per_row = 0.0
        self._many_trees = many_trees
        self._spare_rooms: SimpleQueue[Room] = SimpleQueue()

    def grow(
        self,
        frequency: Array | None,
        weight: Array | None,
        seed: int,
        pool: Pool,
        *,
        detailed: bool = False,
        candidates_from: float | None = None,
        least_impurity: float = 0.0,
        fold: bool = False,
    ) -> tuple[Tree, Array]:
        """A tree, and each node's weight × impurity. `detailed` keeps the candidate splits."""
        settings = self.settings._replace(
            seed=int(seed),
            least_impurity=float(least_impurity),
            own_rows_only=fold,
            **self._candidate_limits(detailed, candidates_from),
        )
        try:
            room = self._spare_rooms.get_nowait()
        except Empty:
            room = Room(keeps=self._many_trees)
        sample = self._sample(frequency, weight, room, pool)
        whole_weights = weight is None and len(settings.class_factor) == 1
        if (
            self.criterion.entropy
            and self.method.scans
            and whole_weights
            and sample.cases["units"].sum() < len(self._n_log_n)
        ):
            settings = settings._replace(n_log_n=self._n_log_n)
        surrogates = self.assembler.surrogates
        job = Job(self.coded, sample, settings, self.method, surrogates, self._nodes_per_row, room)
        nodes, totals, ranges, splits, levels = grow_tree(job, pool)
        self._nodes_per_row = max(self._nodes_per_row, len(nodes) / len(sample.side))
        if len(nodes) > _LARGE_TREE:
            room = Room(keeps=self._many_trees)
        del sample, job  # each step frees what it has read, to keep the peak low
        shape = shape_of(nodes)
        del nodes
        sums = self.assembler.sums(shape, totals, whole_weights)
        del totals
        tables = self.assembler.tables(shape, Splits(ranges, splits, levels), detailed, pool)
        del ranges, splits, levels
        self._spare_rooms.put(room)
        return self.assembler.tree(shape, sums, tables), shape.impurity

    def _candidate_limits(self, detailed: bool, candidates_from: float | None) -> dict[str, Any]:
        if candidates_from is not None:
            return {"candidates_from": candidates_from}
        if not detailed:
            return {}
        return {
            "candidates_from": _CANDIDATES_FROM if self._is_long else 0.0,
            "candidates_down_to": _CANDIDATES_DOWN_TO if self._is_wide else UNLIMITED,
        }

    @property
    def _is_long(self) -> bool:
        return self.data.design.n_units > _MANY_UNITS

    @property
    def _is_wide(self) -> bool:
        return len(self.coded.column) > _MANY_VARIABLES

    @property
    def spares_candidates(self) -> bool:
        """Whether a `detailed` tree lacks some, unless it is told which nodes want them."""
        return self._is_long or self._is_wide

    @cached_property
    def _n_log_n(self) -> Array:
        counts = np.arange(self.data.n_rows + 1.0)
        return counts * np.log(np.maximum(counts, 1))

    def _sample(
        self, frequency: Array | None, weight: Array | None, room: Room, pool: Pool
    ) -> Sample:
        amounts = [
            np.empty(0) if given is None else np.require(given, float, ("C", "W"))
            for given in (frequency, weight)
        ]
        parts = threads.even_slices(self.data.n_rows, pool.threads)
        ends = offsets(pool.map(lambda part: count_cases(*amounts, part.start, part.stop), parts))
        if (size := int(ends[-1])) == 0:
            raise ValueError("A tree has no rows to grow on: all have a weight of zero.")
        cases = room.lend("cases", size, lambda rows: aligned_empty((rows,), CASE))[:size]
        known = *amounts, self.data.y, self.settings.class_factor
        pool.map(
            lambda k: fill_cases(cases[ends[k] : ends[k + 1]], parts[k].start, *known),
            range(len(parts)),
        )
        orders, moved = np.empty((0, 0), np.uint32), 0
        if self.method is Method.PRESORTED:
            orders, moved = self._orders(cases, pool), size
        position = np.empty(0, np.int32)
        if len(self.coded.unusual.usual):
            position = np.full(self.data.n_rows, NONE, np.int32)
            position[cases["row"]] = np.arange(size)
        side, moves = np.empty(size, np.int8), np.empty((2, moved), np.uint32)
        centred = np.empty(size * self.method.scans, CENTRED)
        return Sample(cases, centred, side, orders, moves[0], moves[1], position)

    def _orders(self, cases: Array, pool: Pool) -> Array:
        """Sort the rows by each ordered variable."""
        ordered = np.flatnonzero(self.coded.slot != NONE)
        orders = np.empty((len(ordered), len(cases)), np.uint32)

        def sort(part: int) -> None:
            keys, digits = sorting_space(len(cases) if self.coded.has_ties[ordered].any() else 0)
            slots = np.empty(self.data.n_rows, np.uint32)
            for slot in range(part, len(ordered), pool.threads):
                threads.checkpoint()
                codes = column_of(self.coded.by_variable, self.coded.column[ordered[slot]])
                if self.coded.has_ties[ordered[slot]]:
                    sort_positions(codes, cases, 0, keys, digits, orders[slot])
                else:
                    sort_distinct(codes, cases, slots, orders[slot])

        pool.map(sort, range(pool.threads))
        return orders


def _exact_method(
    coded: Coded, criterion: Criterion, limits: Limits, tried: int, surrogates: bool
) -> Method:
    """With many classes, sorted orders win in deep trees, unless most variables have few values."""
    sizes = coded.missing_code[coded.slot != NONE]
    few_values = 2 * np.count_nonzero(sizes <= _FEW_VALUES) > len(sizes)
    shallow = limits.max_depth <= _SHALLOW
    if not surrogates and (few_values or shallow or criterion.n_classes <= _FEW_CLASSES):
        return Method.SCREENING
    keeping_pays = surrogates or tried >= _COST_OF_KEEPING_SORTED * len(coded.column)
    return Method.PRESORTED if keeping_pays else Method.SORTING
