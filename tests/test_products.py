"""The design products that CHAID tests read, against dense totals by unit, cluster and stratum."""

import numpy as np
import pytest

from chaidcart.stats.design_based import ALONE, TOGETHER
from chaidcart.stats.products import (
    NO_CLUSTERS,
    Entries,
    Strata,
    lay_out,
    products_of,
    sum_products,
)


def starts(labels):
    return np.flatnonzero(np.diff(labels, prepend=-1, append=-1))


@pytest.mark.parametrize("seed", range(24))
def test_products_of_short_and_long_runs_are_those_of_dense_totals(seed):
    rng = np.random.default_rng(seed)
    numeric, clustered, counted = seed % 2, seed // 2 % 3, seed // 6 % 2
    width, per_row = (2, 2) if numeric else (int(rng.integers(2, 5)), 1)
    cluster = np.repeat(np.arange(30), rng.choice([1, 2, 3, 8, 40], 30))
    stratum = np.cumsum(rng.random(30) < 0.5)[cluster]
    n, levels = len(cluster), rng.integers(1, 9, 4)
    codes = rng.integers(levels[:, None], size=(4, n)).astype(np.uint8)
    units = rng.integers(1, 4, n).astype(float) if counted else np.ones(n)
    rows = np.arange(n, dtype=np.uint32).repeat(per_row)
    slot = (np.tile([0, 1], n) if numeric else rng.integers(width, size=n)).astype(np.int32)
    values = rng.normal(size=len(rows))
    inflation, centring = rng.random((2, stratum.max() + 1))
    present, variables = np.unique(stratum), [3, 0, 2]
    positions = [rng.permutation(levels[j]).astype(np.int32) // 2 for j in variables]

    cells = lay_out(variables, positions, width, n)
    sums = sum_products(
        Entries(rows, slot, values, units[: n * counted], codes.ravel()),
        cells,
        starts(cluster[rows]) if clustered else NO_CLUSTERS,
        Strata(starts(stratum[rows]), inflation[present], centring[present]),
    )

    for v, j in enumerate(variables):
        groups, weighing = positions[v].max() + 1, 1 if numeric else width
        dense = np.zeros((n, groups, width))
        dense[rows, positions[v][codes[j, rows]], slot] = values

        def products(label, scale, dense=dense):
            shared = (label[:, None] == label) * scale
            return np.einsum("ij,igk,jhm->ghkm", shared, dense, dense, optimize=True)

        alone = products(np.arange(n), inflation[stratum] / units)
        together = products(cluster, inflation[stratum]) if clustered else alone
        covariance = together - products(stratum, centring[stratum])
        found = products_of(sums, cells.first[v], groups, width, weighing)
        assert np.allclose(found[:, :, :-2], covariance.reshape(groups, groups, -1))
        for column, expected in (TOGETHER, together), (ALONE, alone):
            assert np.allclose(found[:, :, column], expected[..., :weighing, :weighing].sum((2, 3)))
