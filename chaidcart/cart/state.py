"""The arrays that the growing kernels work on."""

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from chaidcart.cart.codes import Codes
from chaidcart.data.schema import Array
from chaidcart.tree.candidates import Scratch
from chaidcart.tree.gain import Measure
from chaidcart.tree.limits import Limits

NONE = -1


class Method(Enum):
    """How an ordered variable's cut is found."""

    #: In batches, without sorting the node.
    SCREENING = auto()
    #: By scanning sorted rows, whose orders are kept from node to node, or made on demand.
    PRESORTED = auto()
    SORTING = auto()
    #: At random, for extra trees.
    RANDOM = auto()

    @property
    def scans(self) -> bool:
        return self in (Method.PRESORTED, Method.SORTING)


class Settings(NamedTuple):
    measure: Measure
    limits: Limits
    #: 0 for a numeric target.
    n_classes: int
    #: What each class's weight was multiplied by for the impurity.
    class_factor: Array
    variables_per_split: int
    #: Whether variables are tried in random order, which breaks ties by the seed.
    shuffle: bool
    seed: int
    #: Threads may share the variables of a node of this many rows or more.
    shared_from: float
    #: Nodes of this many units or more, down to this depth, keep every variable's offer.
    candidates_from: float
    candidates_down_to: int
    #: Nodes of this weighted impurity or less would be pruned whatever grew below them.
    least_impurity: float
    #: Whether the tree will route only rows of this data, and so needs few of its surrogates.
    own_rows_only: bool
    #: n·ln(n) for whole n, or empty where weights are not whole.
    n_log_n: Array


#: A row as a tree sees it. `weight` is its whole weight in the impurity.
CASE = np.dtype([("weight", "f8"), ("y", "f8"), ("units", "f8"), ("row", "u8")], align=True)

#: What the scan of one response reads of a row: its weight, and weight × (y − the node's mean).
#: For the scans of surrogates, y is 1 where the primary sends the row left and −1 where right.
CENTRED = np.dtype([("weight", "f8"), ("deviation", "f8")], align=True)


class Sample(NamedTuple):
    """One tree's rows. A node is a range of positions, and splitting it moves its rows.

    So a small node lies in a few cache lines, and threads on different nodes write nothing in
    common. They do read each other's `position`s, which stay within their own node's range.
    """

    cases: Array
    #: Only for scans: each position's CENTRED.
    centred: Array
    #: By position, the branch that a row takes.
    side: Array
    #: Only for scans that keep their orders: for each ordered variable, each node's positions
    #: sorted by code, with missing last. Then by position, where a row moves to, and spare room.
    orders: Array
    destination: Array
    spill: Array
    #: Only where some variables are listed: each row's position.
    position: Array


class Rows(NamedTuple):
    """A node's part of the sample: positions `start` up to `end` of these arrays."""

    start: int
    end: int
    cases: Array
    centred: Array
    orders: Array
    position: Array
    #: In whichever layout is faster to read for so many rows.
    codes: Codes


class Node(NamedTuple):
    """What a search needs of a node's target."""

    units: float
    weight: float
    #: A number, or two classes under Gini, is one response, taken about its mean. Otherwise each
    #: class that is present is a response.
    responses: int
    #: What the responses' sum of squares, or their entropy in nats, is multiplied by.
    scale: float
    #: For one response: its mean, as the first row's value and a shift, and its largest deviation.
    first: float
    shift: float
    reach: float
    #: For several: each class's response, and each response's share of the weight.
    response_of: Array
    shares: Array


#: An unusual value of a node's row: its code and position, and the variable's entry before it.
ENTRY = np.dtype([("key", "u8"), ("previous", "i8")], align=True)


class Workspace(NamedTuple):
    """One thread's space for searching a node."""

    variables: Array
    #: Rows of counts: the node's, the part of it being scanned, and its missing values.
    node: Array
    scanned: Array
    missing: Array
    #: As in `Node`, with each response's class and, in whole vectors, each class's weight.
    response_of: Array
    class_of: Array
    class_sums: Array
    shares: Array
    #: Counts by category, with each category's code and each code's category, and a bit
    #: for each code.
    counts: Array
    level_of: Array
    category_of: Array
    marks: Array
    #: The most levels that a batch has buckets for, and room for the shared search of counts.
    most_bucketed_levels: int
    scratch: Scratch
    #: For sorting: two rows of keys, the digit counts and the result.
    keys: Array
    digits: Array
    order: Array
    #: The node's ENTRY list, and the number of each variable's latest and then of the next.
    entries: Array
    latest: Array
    batch: Any
    #: The cases that are set aside while a node's are moved.
    aside: Array
    #: Where `Coded.copied`, the rows of the branch at hand.
    copies: Array
    #: Empty, unless threads share a node. Then it is the most that any of them is sure to gain.
    sure_gain: Array


NODE = np.dtype(
    [
        ("start", np.int32),
        ("end", np.int32),
        ("depth", np.int32),
        ("child", np.int32),
        # A position in `Growth.splits`.
        ("primary", np.int32),
        ("stopped", np.int8),
        ("fallback", np.int8),
        # Whether all its rows' sides are already in `Sample.side`, and any surrogates are found.
        ("sent", np.int8),
        ("impurity", np.float64),
    ],
    align=True,
)

SPLIT = np.dtype(
    [
        # An ordered split sends what is above its cut to branch 1, or to 0 if `reversed`. That is a
        # code, and the value lies between `low` and `high`. With no `high`, it is the value.
        ("cut", np.float64),
        # The gain, or for a surrogate the agreement.
        ("score", np.float64),
        ("adjusted", np.float64),
        # For a nominal split, these are its range in `Growth.levels`.
        ("low", np.int32),
        ("high", np.int32),
        # For a cut of sorted rows, how many lie below it.
        ("n_below", np.int32),
        ("variable", np.int32),
        ("missing", np.int8),
        ("reversed", np.int8),
    ]
)

#: Where a node's offers, and its surrogates, begin in `Growth.splits` and where they stop.
FIRST_OFFER, LAST_OFFER, FIRST_SURROGATE, LAST_SURROGATE = range(4)

#: How much of each array of a Growth is in use, its leaves, and the position up to which its rows
#: have been copied.
_COUNTS = "nodes", "splits", "levels", "pending", "ready", "leaves", "copied_to"
USED = np.dtype([(name, np.int64) for name in _COUNTS])


class Growth(NamedTuple):
    """A tree, or a branch of one, as far as it has grown."""

    nodes: Array
    #: For each node: units, weight, and each class's weight or else the mean.
    totals: Array
    #: For each node, unless the tree keeps only primary splits: FIRST_OFFER and the rest.
    ranges: Array
    #: Stacks of nodes: those yet to be searched, and those whose split is found but not made.
    pending: Array
    ready: Array
    splits: Array
    #: The levels of nominal splits, each as 2 × code + branch.
    levels: Array
    #: One USED record.
    used: Array


class Grown(NamedTuple):
    """The parts of a Growth that are in use."""

    nodes: Array
    totals: Array
    ranges: Array
    splits: Array
    levels: Array
