"""Allocating what the growing kernels work in, since they allocate nothing themselves."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from chaidcart.cart.batch import STAGED, new_batch
from chaidcart.cart.buckets import bucket_count
from chaidcart.cart.coding import FEW_CODES, Coded
from chaidcart.cart.random_cuts import rows_at_hand
from chaidcart.cart.screening import MOST_COMPARISONS
from chaidcart.cart.sending import SET_ASIDE
from chaidcart.cart.sorting import MAX_DIGIT_BITS
from chaidcart.cart.state import (
    CASE,
    ENTRY,
    LAST_SURROGATE,
    NODE,
    NONE,
    SPLIT,
    USED,
    Grown,
    Growth,
    Method,
    Settings,
    Workspace,
)
from chaidcart.data.schema import Array
from chaidcart.lanes import LANES
from chaidcart.machine import aligned_empty
from chaidcart.tree.candidates import new_scratch
from chaidcart.tree.gain import RESPONSE

#: Listing one of a node's entries takes as long as checking this many of a variable's.
_COST_OF_LISTING = 4

#: Levels × classes of a nominal variable that is counted in buckets.
_MOST_CELLS = 4096

#: Steps × classes, each of which takes 200 bytes. With the most classes, a small node's steps fit.
_MOST_SUMS = 100_000

#: Kept space is this much larger than needed, since samples vary a little in size.
_SPARE = 1.03

#: A node's first position, the one after its last, and its depth.
Place = tuple[int, int, int]


class Room:
    """Space that one tree works in and, if it `keeps`, the next. Fresh memory is slow to touch."""

    def __init__(self, keeps: bool) -> None:
        self.keeps = keeps
        #: The arrays of the last tree, as far as they had to be enlarged.
        self.growth: Growth | None = None
        self._kept: dict[str, tuple[int, Any]] = {}

    def lend(self, name: str, rows: int, allocate: Callable[[int], Any]) -> Any:
        """Space for at least so many rows."""
        if not self.keeps:
            return allocate(rows)
        if name not in self._kept or self._kept[name][0] < rows:
            capacity = int(rows * _SPARE)
            self._kept[name] = capacity, allocate(capacity)
        return self._kept[name][1]

    @cached_property
    def for_threads(self) -> "Room":
        return _RoomOfEachThread(self.keeps)


class _RoomOfEachThread(threading.local, Room):
    """Lends each thread its own space."""

    __init__ = Room.__init__


def _most_levels(coded: Coded) -> int:
    return int(coded.missing_code[coded.slot == NONE].max(initial=2))


def sorting_space(size: int) -> tuple[Array, Array]:
    return np.empty((2, size + 1), np.uint64), np.empty(1 << MAX_DIGIT_BITS, np.uint32)


def new_workspace(coded: Coded, settings: Settings, method: Method, size: int) -> Workspace:
    """For nodes of up to `size` rows."""
    responses, levels = len(settings.measure.scale), _most_levels(coded)
    width, n_variables = RESPONSE + responses, len(coded.column)
    n_entries = (
        len(coded.unusual.by_row.other) * settings.variables_per_split // max(n_variables, 1)
    )
    staged = n_steps = bucketed = 0
    ordered = (coded.slot != NONE).any()
    if method is Method.SCREENING and ordered:
        codes = int(coded.missing_code[coded.slot != NONE].max(initial=0))
        n_steps = min(
            codes + 1,
            max(min(size, FEW_CODES), bucket_count(size, True), int(MOST_COMPARISONS**0.5) + 2),
        )
        n_steps = min(n_steps, _MOST_SUMS // responses)
        staged, bucketed = min(size, STAGED), size
    elif method is Method.RANDOM:
        staged, n_steps = min(size, rows_at_hand(coded.n_rows, False)), 2
    bucketed_levels = min(levels, _MOST_CELLS // responses)
    sorts = (ordered and method in (Method.SCREENING, Method.SORTING)) or len(coded.unusual.usual)
    keys, digits = sorting_space(size if sorts else 0)
    return Workspace(
        variables=np.arange(n_variables, dtype=np.uint32),
        node=np.empty(width),
        scanned=np.empty(width),
        missing=np.empty(width),
        response_of=np.zeros(responses, np.uint32),
        class_of=np.zeros(responses + 1),
        class_sums=aligned_empty((-(-responses // LANES) * LANES,)),
        shares=np.zeros(responses + 1),
        counts=aligned_empty((levels + 2 + LANES, width)),
        level_of=np.empty(levels + 1, np.int64),
        category_of=np.empty(levels + 1, np.int64),
        marks=np.zeros(levels // 64 + 1, np.uint64),
        most_bucketed_levels=bucketed_levels,
        scratch=new_scratch(levels, width),
        keys=keys,
        digits=digits,
        order=np.empty(size if method is Method.SORTING else 0, np.uint32),
        entries=np.empty(n_entries // _COST_OF_LISTING + bool(len(coded.unusual.usual)), ENTRY),
        latest=np.append(np.full(n_variables, NONE), 0),
        batch=new_batch(staged, n_steps, max(n_steps, bucketed_levels), responses, bucketed),
        aside=aligned_empty((min(size, SET_ASIDE),), CASE),
        copies=np.empty((0, 0)),
        sure_gain=np.empty(0),
    )


def new_growth(coded: Coded, settings: Settings, surrogates: bool, n_nodes: int) -> Growth:
    room, n_levels = 512 + n_nodes, int(coded.missing_code[coded.nominal].sum())
    ranged = surrogates or settings.candidates_from < np.inf
    return Growth(
        nodes=np.empty(room, NODE),
        totals=np.empty((room, RESPONSE + max(settings.n_classes, 1))),
        ranges=np.empty((room * ranged, LAST_SURROGATE + 1), np.int32),
        pending=np.empty(256, np.int32),
        ready=np.empty(256, np.int32),
        splits=np.empty(room // 2 + 16 * len(coded.column), SPLIT),
        levels=np.empty(room * bool(n_levels) + 16 * _most_levels(coded) + n_levels, np.int32),
        used=np.empty(1, USED),
    )


def new_node(place: Place, stopped: int = 0, impurity: float = 0.0) -> tuple:
    """A NODE without a split."""
    return *place, NONE, NONE, stopped, 0, False, impurity


def planted(growth: Growth, place: Place) -> Growth:
    """Start a tree of one pending node, over whatever was there."""
    growth.used[0] = 0
    growth.used["nodes"] = growth.used["pending"] = growth.used["leaves"] = 1
    growth.nodes[0], growth.pending[0] = new_node(place), 0
    return growth


def place_of_node(growth: Growth, node: int) -> Place:
    return growth.nodes[node].item()[:3]


def in_use(growth: Growth) -> Grown:
    nodes, splits, levels = growth.used[["nodes", "splits", "levels"]].item()
    by_node = growth.nodes[:nodes], growth.totals[:nodes], growth.ranges[:nodes]
    return Grown(*by_node, growth.splits[:splits], growth.levels[:levels])


def enlarged(growth: Growth, part: str, needed: int, finished: float) -> Growth:
    """With more room in a part that `used` counts: as much as the `finished` share suggests."""
    room, larger = int(needed * min(max(1.1 / finished, 1.3), 4)), {}
    for name in ("nodes", "totals", "ranges") if part == "nodes" else (part,):
        if len(old := getattr(growth, name)):
            larger[name] = new = np.empty((room, *old.shape[1:]), old.dtype)
            used = old[: growth.used[part][0]]
            # As bytes, since NumPy copies records field by field.
            new[: len(used)].view(np.uint8)[:] = used.view(np.uint8)
    return growth._replace(**larger)
