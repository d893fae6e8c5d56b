"""Grouping a numeric column into bins of about equal size, by SPSS's rank rule."""

from typing import NamedTuple

import numpy as np

from chaidcart.jit import jit


class Bins(NamedTuple):
    """The smallest and the largest value observed in each bin. Bin i is (high[i-1], high[i]]."""

    low: np.ndarray
    high: np.ndarray


@jit
def _bin_bounds(
    values: np.ndarray, counts: np.ndarray, total: float, bins: int, bounds: np.ndarray
) -> int:
    """Fill `bounds` (low, high) and return the number of occupied bins. No counts means ones."""
    occupied, start, below, next_bin = 0, 0, 0.0, 0.0
    while start < len(values):
        stop = start + 1
        while stop < len(values) and values[stop] == values[start]:
            stop += 1
        tied = 0.0 if len(counts) else float(stop - start)
        for i in range(start, min(stop, len(counts))):
            tied += counts[i]
        scaled_rank = (below + (tied + 1) / 2) * bins
        if scaled_rank >= next_bin * (total + 1) and next_bin < bins:
            next_bin = np.floor(scaled_rank / (total + 1)) + 1
            bounds[0, occupied] = values[start]
            occupied += 1
        bounds[1, occupied - 1] = values[start]
        below += tied
        start = stop
    return occupied


def rank_bins(
    values: np.ndarray, counts: np.ndarray | None, bins: int, *, keep_few: bool = False
) -> Bins:
    """Bins of ascending float64 `values`, none missing, which occur `counts` times (default once).

    Of N values, one of mid-rank R goes to bin floor(R * bins / (N + 1)), and empty bins vanish.
    With `keep_few`, a column of at most `bins` distinct values gets a bin for each.
    """
    if keep_few:
        changes = values[1:] != values[:-1]
        if np.count_nonzero(changes) < bins:
            distinct = np.concatenate([values[:1], values[1:][changes]])
            return Bins(distinct, distinct)
    counts = np.empty(0) if counts is None else np.asarray(counts, np.float64)
    total = float(counts.sum() if len(counts) else len(values))
    bounds = np.empty((2, min(bins, len(values))))
    occupied = _bin_bounds(values, counts, total, bins, bounds)
    return Bins(bounds[0, :occupied], bounds[1, :occupied])


def find_bins(
    column: np.ndarray, frequency: np.ndarray | None, bins: int, *, keep_few: bool = False
) -> Bins:
    """`rank_bins` of a column as it comes: any real dtype, any order, NaN for missing."""
    if frequency is None:
        values = np.sort(column).astype(np.float64, copy=False)
    else:
        order = np.argsort(column)
        values, frequency = column[order].astype(np.float64, copy=False), frequency[order]
    valid = values.searchsorted(np.nan)
    counts = None if frequency is None else frequency[:valid]
    return rank_bins(values[:valid], counts, bins, keep_few=keep_few)


@jit
def _search_edges(column: np.ndarray, high: np.ndarray, missing: int, codes: np.ndarray) -> None:
    """Bisect a block of values one step at a time, so that no step waits for the one before."""
    size = 1
    while size < len(high):
        size *= 2
    edges = np.empty(size)
    for i in range(size):
        edges[i] = high[i] if i < len(high) - 1 else np.inf
    found = np.empty(512, np.uint32)
    for start in range(0, len(column), 512):
        block, out = column[start : start + 512], codes[start : start + 512]
        for i in range(len(block)):
            found[i] = 0
        step = size // 2
        while step:
            probes = edges[step - 1 :]
            for i in range(len(block)):
                found[i] += np.uint32(step) * np.uint32(block[i] > probes[found[i]])
            step //= 2
        for i in range(len(block)):
            out[i] = found[i] if block[i] == block[i] else missing


def read_only_floats(numbers: np.ndarray) -> np.ndarray:
    """As contiguous float64, so that one compiled form serves read-only and writable arrays."""
    values = np.ascontiguousarray(numbers, np.float64).view()
    values.flags.writeable = False
    return values


def bin_codes(
    column: np.ndarray, high: np.ndarray, out: np.ndarray, missing: int | None = None
) -> np.ndarray:
    """Write each value's bin into `out`, a contiguous unsigned array, and return it.

    Values above the last edge join the last bin. NaN gets `missing`, by default `len(high)`.
    """
    values = read_only_floats(column)
    _search_edges(values, high, len(high) if missing is None else missing, out)
    return out
