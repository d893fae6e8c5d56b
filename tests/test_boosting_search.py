"""Boosting's kernels against plain NumPy: a naive booster that tries every split on the rows."""

import itertools

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax

import chaidcart as cc
from chaidcart.ensemble.boosting import binning, workspace
from chaidcart.ensemble.boosting.derivatives import exp
from chaidcart.ensemble.boosting.location import weighted_quantile
from chaidcart.ensemble.boosting.rows import keep_at_random


def mixed_table(rng, n):
    def holes(values):
        return pd.Series(values).mask(rng.random(n) < rng.choice([0, 0.2]))

    X = pd.DataFrame(
        {
            "fine": holes(rng.normal(size=n).round(2)),
            "coarse": holes(rng.integers(4, size=n) * 1.0),
            "grade": holes(pd.Categorical(rng.integers(5, size=n), ordered=True)),
            "group": holes(pd.Categorical(rng.integers(5, size=n))),
            "flag": holes(pd.Categorical(rng.integers(2, size=n))),
        }
    )
    numbers = X.astype(float).fillna(2.5).to_numpy()
    return X, np.sin(numbers * rng.normal(size=5)).sum(axis=1) + 0.5 * rng.normal(size=n)


def partitions(column):
    """Every left side that a column offers."""
    values = column.astype(float).to_numpy()
    missing, seen = np.isnan(values), np.unique(values[~np.isnan(values)])
    if column.dtype == "category" and not column.cat.ordered:
        sizes = range(1, len(seen) + 1)
        sides = [np.isin(values, s) for k in sizes for s in itertools.combinations(seen, k)]
    else:
        sides = [values <= cut for cut in seen]
    return [side | more for side in sides for more in (False, missing)]


def naive_tree(X, descent, curvature, units, p):
    """The leaves, as masks, of the tree that the parameters `p` describe."""

    def score(rows):
        shrunk = max(abs(descent[rows].sum()) - p["reg_alpha"], 0)
        return shrunk**2 / (curvature[rows].sum() + p["reg_lambda"])

    def big(rows):
        return (
            units[rows].sum() >= p["min_samples_leaf"]
            and curvature[rows].sum() >= p["min_child_weight"]
        )

    offers = [side for name in X for side in partitions(X[name])]

    def new_node(rows, depth):
        node = {"rows": rows, "depth": depth, "gain": 0, "children": []}
        for side in offers if depth < p["max_depth"] else []:
            if big(rows & side) and big(rows & ~side):
                gain = score(rows & side) + score(rows & ~side) - score(rows)
                if gain > node["gain"] + 1e-9:
                    node.update(gain=gain, side=side)
        return node

    def leaves(node):
        below = [leaf for child in node["children"] for leaf in leaves(child)]
        return below if len(below) > 2 or (below and node["gain"] >= p["gamma"]) else [node["rows"]]

    frontier = [root := new_node(np.ones(len(X), bool), 0)]
    while len(frontier) < (p["max_leaf_nodes"] or np.inf):
        at = int(np.argmax([node["gain"] for node in frontier]))
        if not frontier[at]["gain"]:
            break
        node = frontier.pop(at)
        sides = node["side"], ~node["side"]
        node["children"] = [new_node(node["rows"] & side, node["depth"] + 1) for side in sides]
        frontier += node["children"]
    return leaves(root)


def naive_scores(X, y, units, weight, p):
    mass = units * weight / np.average(weight, weights=units)
    mean = np.average(y, weights=mass)
    many = p["loss"] == "log_loss" and y.max() > 1
    if many:
        start = np.log(np.bincount(y, mass))
        start -= start.mean()
    elif p["loss"] in ("log_loss", "exponential"):
        start = [np.log(mean / (1 - mean)) / (1 + (p["loss"] == "exponential"))]
    else:
        start = [np.log(mean) if p["loss"] == "poisson" else mean]
    scores = np.tile(start, (len(y), 1))
    for _ in range(p["n_estimators"]):
        before = scores.copy()
        for k, f in enumerate(before.T):
            if many:
                share = softmax(before, axis=1)[:, k]
                descent, curvature = (y == k) - share, 1.5 * share * (1 - share)
            elif p["loss"] == "log_loss":
                descent, curvature = y - expit(f), expit(f) * expit(-f)
            elif p["loss"] == "exponential":
                curvature = np.exp(-(2 * y - 1) * f)
                descent = (2 * y - 1) * curvature
            elif p["loss"] == "poisson":
                descent, curvature = y - np.exp(f), np.exp(f)
            else:
                descent, curvature = y - f, np.ones(len(y))
            for rows in naive_tree(X, descent * mass, curvature * mass, units, p):
                total = (descent * mass)[rows].sum()
                total = np.sign(total) * max(abs(total) - p["reg_alpha"], 0)
                step = total / ((curvature * mass)[rows].sum() + p["reg_lambda"])
                scores[rows, k] += p["learning_rate"] * step
    return scores


@pytest.mark.parametrize("seed", range(30))
def test_boosting_equals_a_naive_booster(seed):
    rng = np.random.default_rng(seed)
    X, signal = mixed_table(rng, n := 70)
    loss, y = [
        ("squared_error", signal),
        ("poisson", rng.poisson(np.exp(signal / 2))),
        ("log_loss", (signal > np.median(signal)) * 1),
        ("exponential", (signal > np.median(signal)) * 1),
        ("log_loss", pd.qcut(signal, 3, labels=False)),
    ][seed % 5]
    p = {
        "loss": loss,
        "n_estimators": 2,
        "learning_rate": 0.2,
        "max_depth": rng.choice([2, 3]),
        "max_leaf_nodes": rng.choice([None, 3, 5]),
        "reg_lambda": rng.choice([0, 2.0]),
        "reg_alpha": rng.choice([0, 0.4]),
        "gamma": rng.choice([0, 2.0]),
        "min_samples_leaf": rng.choice([1, 9]),
        "min_child_weight": rng.choice([0, 1.7]),
    }
    units, weight = rng.integers(1, 2 + 2 * (seed % 2), size=n), rng.uniform(0.3, 3, size=n)
    if seed % 5 < 2:
        fitted = cc.GradientBoostingRegressor(**p).fit(X, y, weight, frequency=units).predict(X)
        scores = np.log(fitted) if loss == "poisson" else fitted
    else:
        model = cc.GradientBoostingClassifier(**p).fit(X, y, weight, frequency=units)
        scores = model.decision_function(X)
    np.testing.assert_allclose(scores, naive_scores(X, y, units, weight, p).squeeze(), atol=1e-9)


def test_gamma_prunes_backward_so_a_weak_split_above_strong_ones_stays():
    X = np.array(list(itertools.product([0.0, 1.0], repeat=2)) * 10)
    y = (X[:, 0] != X[:, 1]) + 0.01 * X[:, 0]
    settings = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "max_depth": 2}
    kept = cc.GradientBoostingRegressor(gamma=4.0, **settings).fit(X, y)
    np.testing.assert_allclose(kept.predict(X), y, atol=1e-12)
    assert kept.estimators_[0].nodes().improvement[0] == pytest.approx(0.001)
    pruned = cc.GradientBoostingRegressor(gamma=6.0, **settings).fit(X, y)
    assert pruned.estimators_[0].nodes().stopped.tolist() == ["pruned"]


@pytest.mark.parametrize("leaves", [None, 24])
def test_small_panels_and_few_kept_histograms_change_nothing(monkeypatch, leaves):
    X, y = mixed_table(np.random.default_rng(1), 600)
    model = cc.GradientBoostingRegressor(n_estimators=3, max_depth=None, max_leaf_nodes=leaves)
    expected = model.fit(X, y).predict(X)
    monkeypatch.setattr(binning, "_PANEL_CELLS", 12)
    monkeypatch.setattr(workspace, "_HISTOGRAM_BYTES", 0)
    np.testing.assert_array_equal(model.fit(X, y).predict(X), expected)


@pytest.mark.parametrize("seed", range(4))
def test_sparse_input_gives_the_dense_model(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(900, 8)) * (rng.random((900, 8)) < [0, 0.01, 0.1, 0.1, 0.3, 0.5, 0.9, 1])
    X[:, 2] = X[:, 2] > 0
    y = np.abs(X).sum(axis=1) + rng.normal(size=900)
    X[rng.random(X.shape) < 0.02 * (seed % 2)] = np.nan
    units = rng.integers(3, size=900) if seed > 1 else None
    model = cc.GradientBoostingRegressor(n_estimators=8, max_depth=5, max_bins=40, subsample=0.8)
    expected = model.fit(X, y, frequency=units).predict(X)
    matrix = sparse.csr_array(X)
    np.testing.assert_array_equal(model.fit(matrix, y, frequency=units).predict(matrix), expected)


def test_exp_is_accurate():
    x = np.random.default_rng(0).uniform(-300, 300, 2000)
    compiled = numba.njit(lambda value: exp(value))
    np.testing.assert_allclose([compiled(value) for value in x], np.exp(x), rtol=1e-15)


def test_weighted_quantile_is_that_of_the_repeated_values():
    rng = np.random.default_rng(0)
    for _ in range(300):
        n, share = rng.integers(1, 30), rng.choice([0.125, 0.25, 0.5, 0.875])
        values, counts = rng.integers(8, size=n) * 1.0, rng.integers(1, 4, size=n)
        expected = np.quantile(np.repeat(values, counts), share, method="averaged_inverted_cdf")
        assert weighted_quantile(values, counts * 0.1, share) == expected


def test_selection_sampling_is_exact_and_even():
    state, times = np.zeros(1, np.uint64), np.zeros(12)
    for _ in range(3000):
        marks = np.array([0.0, *[1] * 10, 0])
        keep_at_random(marks, 10, 3, state)
        assert marks.sum() == 3
        times += marks
    np.testing.assert_allclose(times / 3000, [0, *[0.3] * 10, 0], rtol=0.1)
