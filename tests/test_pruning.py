"""Pruning against a search over all subtrees, and cross-validation against refitting."""

import numpy as np
import pytest
from naive import impurity, members, mixed_table, outcome
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold
from sklearn.tree import DecisionTreeRegressor

import chaidcart as cc
from chaidcart.data.design import read_design
from chaidcart.data.encode import training_data
from chaidcart.data.folds import folds, resample

SMALL = {"min_samples_split": 2, "min_samples_leaf": 2}


def subtrees(tree, risk, node=0):
    """The (risk, splits) of every pruning of the branch at `node`."""
    found = [(risk[node], 0)]
    if tree.n_children[node]:
        left, right = (subtrees(tree, risk, child) for child in tree.children(node))
        found += [(a + b, i + j + 1) for a, i in left for b, j in right]
    return found


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("prune_on", ["impurity", "error"])
def test_each_cp_gives_the_smallest_best_subtree(seed, prune_on):
    rng = np.random.default_rng(seed)
    X = mixed_table(rng, 150)
    y = outcome(rng, X, 3)
    full = cc.CARTClassifier(prune=None, prune_on=prune_on, max_depth=4, **SMALL).fit(X, y)
    risk = [
        impurity(y[rows], np.ones(rows.sum()), "gini")
        if prune_on == "impurity"
        else rows.sum() - np.bincount(y[rows]).max()
        for rows in members(full.tree_, full.apply(X))
    ]
    options, table = np.array(subtrees(full.tree_, risk)), full.pruning_table()
    for cp in [*table["cp"], *(table["cp"][:-1] * (1 - 1e-6))]:
        cost = options[:, 0] / risk[0] + cp * options[:, 1]
        splits = options[cost <= cost.min() + 1e-12, 1].min()
        assert clone(full).set_params(prune=cp, cv=None).fit(X, y).get_n_leaves() == splits + 1
        row = table[table["cp"] <= cp].iloc[0]
        assert (row["splits"], row["error"] + cp * splits) == pytest.approx((splits, cost.min()))


def test_sequence_equals_scikit_learns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + rng.normal(size=1500)
    path = DecisionTreeRegressor(min_samples_leaf=10).cost_complexity_pruning_path(X, y)
    table = cc.CARTRegressor(prune=None, min_samples_leaf=10).fit(X, y).pruning_table()
    np.testing.assert_allclose(table["cp"][::-1], path.ccp_alphas / y.var(), atol=1e-12)
    np.testing.assert_allclose(table["error"][::-1], path.impurities / y.var())


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("clustered", [False, True])
def test_cross_validation_equals_refitting_each_fold(n_classes, clustered):
    rng = np.random.default_rng(n_classes)
    X = mixed_table(rng, 200)
    y, weight = outcome(rng, X, n_classes), rng.lognormal(0, 0.5, 200)
    unit = rng.integers(0, 30, 200) if clustered else np.arange(200)
    cv = GroupKFold(4) if clustered else KFold(4, shuffle=True, random_state=0)
    model = (cc.CARTClassifier if n_classes else cc.CARTRegressor)(cv=cv, max_depth=3)
    table = model.fit(X, y, weight, cluster=unit if clustered else None).pruning_table()

    criterion, cp = "gini" if n_classes else "squared_error", table["cp"].to_numpy()
    root = impurity(y, weight, criterion)
    for i, middle in enumerate([1e9, *np.sqrt(cp[1:] * cp[:-1])]):
        loss = np.zeros(200)
        for train, test in cv.split(X, y, unit if clustered else None):
            alpha = middle * root * weight[train].sum() / weight.sum()
            fold = clone(model).set_params(
                cv=None, prune=alpha / impurity(y[train], weight[train], criterion)
            )
            fold.fit(X.iloc[train], y[train], weight[train])
            if n_classes:
                loss[test] = ((fold.predict_proba(X.iloc[test]) - np.eye(3)[y[test]]) ** 2).sum(1)
            else:
                loss[test] = (fold.predict(X.iloc[test]) - y[test]) ** 2
        e = np.bincount(np.unique(unit, return_inverse=True)[1], weight * loss)
        assert table["cv_error"][i] == pytest.approx(e.sum() / root)
        assert table["cv_se"][i] == pytest.approx(np.sqrt(((e - e.mean()) ** 2).sum()) / root)

    best = table["cv_error"].idxmin()
    within = table["cv_error"] <= table["cv_error"][best] + table["cv_se"][best]
    assert model.get_n_leaves() == table["splits"][within].min() + 1
    model.set_params(prune="min").fit(X, y, weight, cluster=unit if clustered else None)
    assert model.get_n_leaves() == table["splits"][best] + 1


def test_noise_in_few_distinct_rows_is_pruned_away():
    """Folds must not copy each cell's rate, as dealing equal rows in turn would."""
    rng = np.random.default_rng(0)
    model = cc.CARTClassifier(prune="min")
    leaves = [
        model.fit(rng.integers(0, 3, (600, 3)), rng.random(600) < 0.5).get_n_leaves()
        for _ in range(20)
    ]
    assert np.median(leaves) == 1


@pytest.mark.parametrize("clustered", [False, True])
def test_folds_hold_out_every_unit_once(clustered):
    rng = np.random.default_rng(0)
    units, cluster = rng.integers(1, 9, 120), rng.integers(0, 25, 120) if clustered else None
    data = training_data(
        np.ones((120, 1)), np.ones(120), None, units, None, cluster, classify=False
    )
    training, held = np.array(list(folds(data, 7, rng, rng.integers(0, 9, 120)))).swapaxes(0, 1)
    assert (
        (held.sum(axis=0) == units).all() and (training + held == units).all() and held.min() == 0
    )
    if clustered:
        assert len(set(zip(cluster, held.argmax(axis=0), strict=True))) == len(set(cluster))
    else:
        assert np.ptp(held.sum(axis=1)) <= 1


@pytest.mark.parametrize("replace", [False, True])
def test_resamples_keep_clusters_whole_and_strata_in_proportion(replace):
    strata, cluster = np.repeat(np.arange(5), 24), np.tile(np.repeat(np.arange(8), 3), 5)
    design, _ = read_design(120, strata=strata, cluster=cluster)
    drawn = resample(design, np.random.default_rng(0), 0.5, replace).reshape(5, 8, 3)
    assert (drawn == drawn[:, :, :1]).all() and (drawn.sum(axis=(1, 2)) == 12).all()
    assert (drawn.max() > 1) == replace


@pytest.mark.parametrize("prune_on", ["impurity", "error"])
def test_a_large_tree_grown_again_for_its_candidates_is_the_same(prune_on, monkeypatch):
    rng = np.random.default_rng(0)
    X = mixed_table(rng, 3000)
    y, model = outcome(rng, X, 3), cc.CARTClassifier(prune="min", prune_on=prune_on)
    once = model.fit(X, y).summary(detail=True)
    monkeypatch.setattr("chaidcart.cart.grower._MANY_UNITS", 0)
    assert model.fit(X, y).summary(detail=True) == once and model.get_n_leaves() > 1
