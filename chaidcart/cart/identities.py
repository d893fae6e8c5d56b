"""A hash of each row's values, by which folds are dealt whatever the order of the rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from chaidcart.cart.coding import Coded, codes_of
from chaidcart.data.dataset import Dataset
from chaidcart.data.hashing import scramble
from chaidcart.data.ranks import dense_ranks
from chaidcart.data.schema import Array, Schema
from chaidcart.data.values import sort_key
from chaidcart.jit import lean


@lean
def _mix_in(hashes: Array, codes: Array) -> None:
    for row in range(len(hashes)):
        hashes[row] = scramble(hashes[row] ^ np.uint64(codes[row]))


def row_identities(data: Dataset, coded: Coded) -> Array:
    """They ignore the values' scale, dtype and order of categories."""
    codes = partial(codes_of, coded)
    hashes = predictor_hashes(data.schema, data.n_rows, codes, lambda v: np.bincount(codes(v)) > 0)
    return with_outcomes(hashes, data.y, data.design.weight)


def predictor_hashes(
    schema: Schema, n_rows: int, coded: Callable[[int], Array], occurs: Callable[[int], Array]
) -> Array:
    """Hash the usable variables. `occurs(v)` marks the codes of an ordinal one that any row has."""
    hashes = np.zeros(n_rows, np.uint64)
    for v, j in enumerate(schema.usable):
        codes, levels = np.ascontiguousarray(coded(v), np.uint32), schema.columns[j].levels
        if schema.nominal[j]:
            by_label = sorted(range(len(levels)), key=lambda code: sort_key(levels[code]))
            codes = np.argsort([*by_label, len(levels)]).astype(np.uint32)[codes]
        elif levels:
            codes = (np.cumsum(occurs(v)) - 1).astype(np.uint32)[codes]
        _mix_in(hashes, codes)
    return hashes


def with_outcomes(hashes: Array, y: Array, weight: Array | None) -> Array:
    """Mix the ranks of the target and the weights into the hashes."""
    ranks = np.empty(len(hashes), np.uint32)
    for values in (y, weight):
        if values is not None and dense_ranks(values, ranks) > 1:
            _mix_in(hashes, ranks)
    return hashes
