import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from chaidcart.data.design import read_design
from chaidcart.stats.survey import domain_means, simple_means
from chaidcart.stats.totals import Nesting, Totals


def estimate(domain, y, n_classes, weight=None, frequency=None, strata=None, cluster=None):
    design, _ = read_design(len(y), weight, frequency, strata, cluster)
    parts = design.frequency, design.weight, design.strata, design.cluster
    totals = Totals.of_rows(np.asarray(domain), np.asarray(y), n_classes, *parts)
    return domain_means(totals, totals.stratum_sizes(), Nesting.apart(max(domain) + 1))


def textbook(inside, y, weight, strata, cluster):
    """A domain's mean, its linearised standard error and its degrees of freedom, row by row."""
    mean = np.average(y[inside], weights=weight[inside])
    score = pd.Series(inside * weight * (y - mean) / weight[inside].sum())
    variance = 0.0
    for _, totals in score.groupby([strata, cluster]).sum().groupby(level=0):
        variance += len(totals) * totals.var() if len(totals) > 1 else totals.iloc[0] ** 2
    units = len(set(zip(strata[inside], cluster[inside], strict=True)))
    return mean, np.sqrt(variance), units - len(set(strata[inside]))


def test_rates_and_intervals_match_r(reference):
    for case in json.loads((reference / "survey.json").read_text())["cases"]:
        data = pd.read_csv(reference / "data" / case["data"]).dropna(subset=case["target"])
        domain, levels = pd.factorize(data[case["by"]], sort=True)
        for name, level in (case["within"] or {}).items():
            domain = np.where(data[name] == level, domain, len(levels))
        y = (data[case["target"]] == case["event"]).astype(int)
        design = {key: data.get(case[key]) for key in ("strata", "cluster")}
        found = estimate(domain, y, 2, data[case["sample_weight"]], **design)
        ours = np.array(
            [found.n, found.mean[:, 1], found.se[:, 1], found.df, *found.rate_interval(1)]
        )
        theirs = pd.DataFrame(case["groups"])[["n", "rate", "se", "df", "ci_low", "ci_high"]]
        np.testing.assert_allclose(ours.T[: len(levels)], theirs, rtol=1e-10)


@pytest.mark.parametrize("seed", range(16))
def test_any_design_gives_the_textbook_variance(seed):
    rng, n = np.random.default_rng(seed), 150
    n_classes = (3 if seed % 3 else 11) * (seed & 1)
    stratified, clustered, repeated = seed & 2, seed & 4, seed & 8
    domain, weight = rng.integers(4, size=n), rng.lognormal(size=n)
    y = rng.integers(n_classes, size=n) if n_classes else rng.normal(size=n)
    strata, cluster = rng.integers(5, size=n), rng.integers(6, size=n)
    strata[0] = 5  # a stratum of one row, and so of one cluster
    frequency = rng.integers(1, 4, size=n) if repeated else None
    found = estimate(
        *(domain, y, n_classes, weight, frequency),
        *(strata if stratified else None, cluster if clustered else None),
    )
    rows = np.repeat(np.arange(n), frequency if repeated else 1)
    strata = strata[rows] * bool(stratified)
    cluster = cluster[rows] if clustered else np.arange(len(rows))
    for d in range(4):
        for k in range(n_classes or 1):
            response = (y == k if n_classes else y)[rows].astype(float)
            expected = textbook(domain[rows] == d, response, weight[rows], strata, cluster)
            assert (found.mean[d, k], found.se[d, k], found.df[d]) == pytest.approx(expected)


@pytest.mark.parametrize("cluster", [None, np.arange(90) % 12])
def test_totals_add_across_chunks(cluster):
    rng = np.random.default_rng(0)
    columns = rng.integers(3, size=90), rng.normal(size=90), rng.random(90), np.arange(90) % 4

    def totals(rows):
        domain, y, weight, strata = (column[rows] for column in columns)
        psu = None if cluster is None else cluster[rows]
        return Totals.of_rows(domain, y, 0, None, weight, strata, psu)

    whole = totals(slice(None))
    merged = Totals.merged([totals(slice(a, b)) for a, b in [(0, 7), (7, 7), (7, 90)]])
    first, second = (domain_means(t, t.stratum_sizes(), Nesting.apart(3)) for t in (whole, merged))
    for ours, theirs in zip(first, second, strict=True):
        np.testing.assert_allclose(ours, theirs)


def test_a_simple_sample_needs_only_its_moments():
    rng = np.random.default_rng(1)
    domain, y = rng.integers(3, size=60), rng.normal(size=60)
    groups = pd.Series(y).groupby(domain)
    mean, spread = (s.to_numpy()[:, None] for s in (groups.mean(), groups.var(ddof=0)))
    short = simple_means(groups.size().to_numpy(float), mean, spread, 60)
    for ours, theirs in zip(short, estimate(domain, y, 0), strict=True):
        np.testing.assert_allclose(ours, theirs)


def test_the_mean_of_a_simple_sample_has_students_interval():
    y = np.random.default_rng(2).normal(size=12)
    low, high = estimate([0] * 12, y, 0).mean_interval()
    assert (low[0], high[0]) == pytest.approx(tuple(stats.ttest_1samp(y, 0).confidence_interval()))


def test_a_rate_of_zero_or_one_has_the_exact_interval():
    low, high = estimate([0] * 20 + [1] * 10, [0] * 20 + [1] * 10, 2).rate_interval(1)
    assert (low[0], high[0]) == pytest.approx(tuple(stats.binomtest(0, 20).proportion_ci()))
    assert (low[1], high[1]) == pytest.approx(tuple(stats.binomtest(10, 10).proportion_ci()))


def test_a_domain_inside_one_cluster_is_one_observation():
    cluster = np.arange(200) // 40
    found = estimate(np.minimum(cluster, 1), np.arange(200) % 3 == 0, 2, cluster=cluster)
    low, high = found.rate_interval(1)
    assert np.isnan(found.se[0, 1]) and found.effective_n[0, 1] == 1
    assert high[0] - low[0] > 0.95 > 0.3 > high[1] - low[1]
