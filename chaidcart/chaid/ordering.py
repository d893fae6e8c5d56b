"""Bringing each cluster's and each stratum's rows together, as a survey's tests need them."""

from typing import Any

import numpy as np

from chaidcart.data.design import Design
from chaidcart.data.schema import Array
from chaidcart.jit import lean
from chaidcart.threads import Pool, even_slices

#: A further thread keeps counts of its own, which pays only with so many rows to each.
_ROWS_PER_COUNT = 16


def design_order(design: Design, pool: Pool) -> Array | None:
    """The rows by stratum and cluster, and otherwise as they came; None if they are so already.

    This is a counting sort, in which each thread counts and places its own run of rows.
    """
    key = design.strata if design.cluster is None else design.cluster
    if key is None or (key[1:] >= key[:-1]).all():
        return None
    size, order = key.max() + 1, np.empty(len(key), np.uint32)
    parts = even_slices(len(key), min(pool.threads, len(key) // (_ROWS_PER_COUNT * size) + 1))
    counts = np.zeros((len(parts), size), np.int64)
    pool.map(lambda k: _count(key[parts[k]], counts[k]), range(len(parts)))
    ahead = np.ascontiguousarray(counts.T.cumsum().reshape(-1, len(parts)).T - counts)
    pool.map(lambda k: _place(key[parts[k]], parts[k].start, ahead[k], order), range(len(parts)))
    return order


@lean
def _count(keys: Array, counts: Array) -> None:
    for i in range(len(keys)):
        counts[np.uint64(keys[i])] += 1


@lean
def _place(keys: Array, first_row: int, ahead: Array, order: Array) -> None:
    for i in range(len(keys)):
        key = np.uint64(keys[i])
        order[np.uint64(ahead[key])] = first_row + i
        ahead[key] += 1


@lean
def _gather(column: Array, rows: Array, into: Array) -> None:
    for i in range(len(rows)):
        into[i] = column[rows[i]]


def in_order(
    order: Array, codes: Array, y: Array, design: Design, pool: Pool
) -> tuple[Array, Array, Design]:
    """Coded rows, their target and their design, put in an order at twice NumPy's speed."""
    given = codes, y, *design.parts
    moved: list[Any] = [None if part is None else np.empty_like(part) for part in given]
    # The widest go first, so that the threads end together.
    pairs = [*zip(given[1:], moved[1:], strict=True), *zip(codes, moved[0], strict=True)]
    pool.map(lambda pair: _gather(pair[0], order, pair[1]), [p for p in pairs if p[0] is not None])
    return moved[0], moved[1], Design(len(order), *moved[2:])
