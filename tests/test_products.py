"""The design products that CHAID tests read, against dense totals by unit, cluster and stratum."""

import numpy as np
import pytest

from chaidcart.stats.design_based import ALONE, TOGETHER
from chaidcart.stats.products import (
    NO_CLUSTERS,
    Strata,
    SurveyRows,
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
    width = 2 if numeric else int(rng.integers(2, 5))
    cluster = np.repeat(np.arange(150), rng.choice([1, 2, 3, 5, 14], 150))
    stratum = np.cumsum(rng.random(150) < 0.5)[cluster]
    n, levels = len(cluster), rng.integers(1, 9, 4)
    codes = rng.integers(levels[:, None], size=(4, n)).astype(np.uint8)
    units = rng.integers(1, 4, n).astype(float) if counted else np.ones(n)
    rows = np.flatnonzero(rng.random(n) < 0.9).astype(np.uint32)
    mass, numbers, classes = (
        rng.random(n),
        rng.normal(size=n),
        rng.integers(width, size=n, dtype="i4"),
    )
    amounts = np.column_stack([mass, mass * (numbers - 0.25)])
    if not numeric:
        amounts = mass[:, None] * np.eye(width)[classes]
    response = (classes[:0], numbers) if numeric else (classes, numbers[:0])
    inflation, centring = rng.random((2, stratum.max() + 1))
    present, variables = np.unique(stratum[rows]), [3, 0, 2]
    positions = [rng.permutation(levels[j]).astype(np.int32) // 2 for j in variables]

    cells = lay_out(variables, positions, width, n)
    sums = sum_products(
        SurveyRows(rows, codes.ravel(), mass, units[: n * counted], *response, 0.25),
        cells,
        starts(cluster[rows]) if clustered else NO_CLUSTERS,
        Strata(starts(stratum[rows]), inflation[present], centring[present]),
    )

    for v, j in enumerate(variables):
        groups, weight_cells = positions[v].max() + 1, 1 if numeric else width
        dense = np.zeros((n, groups, width))
        dense[rows, positions[v][codes[j, rows]]] = amounts[rows]

        def products(label, scale, dense=dense):
            shared = (label[:, None] == label) * scale
            return np.einsum("ij,igk,jhm->ghkm", shared, dense, dense, optimize=True)

        alone = products(np.arange(n), inflation[stratum] / units)
        together = products(cluster, inflation[stratum]) if clustered else alone
        covariance = together - products(stratum, centring[stratum])
        found = products_of(sums, cells.first[v], groups, width, weight_cells)
        assert np.allclose(found[:, :, :-2], covariance.reshape(groups, groups, -1))
        for column, expected in (TOGETHER, together), (ALONE, alone):
            assert np.allclose(
                found[:, :, column], expected[..., :weight_cells, :weight_cells].sum((2, 3))
            )
