"""CART's search against brute force and scikit-learn."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from naive import best_gain, impurity, members, mixed_table, outcome, same_partition
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import chaidcart as cc
from chaidcart.cart import assembly, folding, growth, job, listing, sharing, space
from chaidcart.cart.state import Method
from chaidcart.data.ranks import dense_ranks, ranked
from chaidcart.threads import Pool
from chaidcart.tree.tree import Stop

TASKS = [("gini", 2), ("gini", 4), ("entropy", 2), ("entropy", 3), ("squared_error", 0)]
UNLIMITED = {"prune": None, "min_samples_split": 2, "min_samples_leaf": 1}


def cart(criterion, **parameters):
    model = cc.CARTRegressor if criterion == "squared_error" else cc.CARTClassifier
    return model(criterion=criterion, **{**UNLIMITED, **parameters})


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
def test_every_offer_is_the_best_that_brute_force_finds(criterion, n_classes, seed):
    rng = np.random.default_rng(seed)
    X = mixed_table(rng, 70)
    y = outcome(rng, X, n_classes)
    weight = rng.lognormal(size=70) if seed % 2 else None
    units = rng.integers(1, 4, 70) if seed % 3 == 0 else np.ones(70, int)
    leaf = int(rng.choice([1, 5, 14]))
    model = cart(criterion, max_depth=3, min_samples_leaf=leaf).fit(X, y, weight, frequency=units)
    mass = units * (1.0 if weight is None else weight / np.average(weight, weights=units))
    inside, nodes = members(model.tree_, model.apply(X)), model.nodes()
    assert (inside @ units == nodes["n"]).all()
    for node in model.tree_.inner:
        rows = inside[node]
        expected = [
            best_gain(X[c][rows], y[rows], mass[rows], units[rows], criterion, leaf) for c in X
        ]
        offered = model.candidates(node)["improvement"].reindex(X.columns, fill_value=0)
        np.testing.assert_allclose(offered, expected, atol=1e-9)
        sides = inside[model.tree_.children(node)]
        achieved = impurity(y[rows], mass[rows], criterion)
        achieved -= sum(impurity(y[side], mass[side], criterion) for side in sides)
        assert achieved == pytest.approx(max(expected)) == nodes["improvement"][node]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
@pytest.mark.parametrize("random_cuts", [False, True])
def test_forest_trees_make_the_best_split_of_their_variable(
    criterion, n_classes, seed, random_cuts
):
    rng = np.random.default_rng(seed)
    X = pd.concat(
        [mixed_table(rng, 90).add_suffix("_" * i) for i in range(1 + 2 * (seed % 2))], axis=1
    )
    y, units = outcome(rng, X, n_classes), rng.poisson(1, 90).astype(float)
    model = cart(criterion, max_features=1, min_samples_leaf=1 + seed)
    data = model._training_data(X, y)
    tree = model._grower(data, random_cuts=random_cuts)(units, None, seed)
    tree.check()
    inside = members(tree, tree.apply(data)) & (units > 0)
    np.testing.assert_array_equal(inside @ units, tree.n)
    assert tree.n.min() >= 1 + seed
    assert len(tree.inner) > 3
    for node in tree.inner:
        rows, column = inside[node], X.iloc[:, tree.splits.at(node)[0].variable]
        achieved = impurity(y[rows], units[rows], criterion)
        achieved -= sum(impurity(y[s], units[s], criterion) for s in inside[tree.children(node)])
        assert tree.improvement[node] == pytest.approx(achieved)
        if not random_cuts and node < 12:
            best = best_gain(column[rows], y[rows], units[rows], units[rows], criterion, 1 + seed)
            assert achieved == pytest.approx(best)


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
@pytest.mark.parametrize("limit", [{"max_depth": 5}, {"max_leaf_nodes": 17}])
def test_partitions_equal_scikit_learns(criterion, n_classes, limit):
    rng = np.random.default_rng(n_classes)
    X = rng.normal(size=(3000, 5)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=3000)
    y = np.digitize(y, np.linspace(-1, 1, n_classes - 1)) if n_classes else y
    weight, limits = rng.uniform(0.5, 2, 3000), {"min_samples_leaf": 25, **limit}  # so no gains tie
    peer = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    theirs = peer(criterion=criterion, **limits).fit(X, y, weight)
    assert same_partition(cart(criterion, **limits).fit(X, y, weight).apply(X), theirs.apply(X))


@pytest.mark.parametrize("parameters", [{}, {"missing": "surrogate"}, {"max_features": 2}])
def test_threads_change_no_bit(parameters, tmp_path):
    rng = np.random.default_rng(0)
    X = mixed_table(rng, 21_000)
    y, texts = outcome(rng, X, 3), []
    for n_jobs in (1, 3):
        model = cc.CARTClassifier(n_jobs=n_jobs, prune=1e-4, cv=3, **parameters).fit(X, y)
        model.set_params(n_jobs=1).save(tmp_path / "tree.json")
        texts.append((tmp_path / "tree.json").read_text())
    assert texts[0] == texts[1]
    leaves = model.tree_.leaves
    np.testing.assert_array_equal(np.bincount(model.apply(X))[leaves], model.tree_.n[leaves])


def test_bins_restrict_cuts_to_their_edges():
    x = np.arange(100.0)[:, None]
    model = cart("gini", max_bins=4, max_depth=1).fit(x, x[:, 0] > 29)
    assert model.nodes()["condition"][1] == "x0 ≤ 24.5"


def test_heuristic_above_sixteen_levels_finds_planted_groups():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 50, 20_000)
    y = np.where(level % 3 == 0, rng.integers(0, 2, 20_000), rng.integers(1, 5, 20_000))
    X = pd.DataFrame({"level": pd.Categorical(level)})
    assert same_partition(cart("gini", max_depth=1).fit(X, y).apply(X), level % 3 == 0)


def test_leaves_say_why_they_stopped():
    X, y = np.arange(40.0)[:, None], np.r_[np.zeros(20), np.arange(20) % 2]

    def reasons(**parameters):
        return set(cart("gini", **parameters).fit(X, y).nodes()["stopped"].dropna())

    assert reasons(max_depth=1) == {"pure", "depth limit"}
    assert reasons(max_leaf_nodes=2) == {"pure", "leaf limit"}
    assert reasons(min_samples_split=30) == {"pure", "too few rows"}
    assert reasons(prune=0.2) == {"pure", "pruned"}
    xor = cart("gini").fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert xor.nodes()["stopped"].tolist() == ["no gain"]


def test_first_split_is_made_and_survives_pruning():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"constant": 1, "signal": rng.normal(size=300), "noise": rng.normal(size=300)})
    model = cc.CARTClassifier(first_split="noise", prune=0.9).fit(X, X["signal"] > 0)
    assert model.nodes()["variable"][0] == "noise"
    assert model.candidates(0).index[0] == "signal"
    with pytest.raises(ValueError, match=r"'constant'.*constant"):
        cc.CARTClassifier(first_split="constant").fit(X, X["signal"] > 0)


def test_a_perfect_nominal_surrogate_is_kept_and_routes_missing_values():
    X = pd.DataFrame({"x": np.arange(40.0), "copy": np.repeat(list("abcd"), 10)})
    model = cc.CARTClassifier(missing="surrogate").fit(X, X["x"] >= 30)
    assert "surrogate copy: a, b, c | d; agreement 1.000" in model.summary(detail=True)
    new = pd.DataFrame({"x": np.nan, "copy": ["d", "a", None]})
    assert model.predict(new).tolist() == [True, False, False]


@pytest.mark.parametrize("seed", range(5))
def test_ranks_equal_numpys(seed):
    rng = np.random.default_rng(seed)
    crowded = 1 + rng.integers(0, 10**seed * 3, 3000) * 2.0**-52
    for values in (rng.normal(size=500).round(seed), np.r_[crowded, -1e300, 0.0, -0.0, 1e300]):
        values[rng.random(len(values)) < 0.1] = np.nan
        ranks = np.empty(len(values), np.uint32)
        distinct, expected = np.unique(values, return_inverse=True)
        assert dense_ranks(values, ranks) == len(distinct) - 1
        np.testing.assert_array_equal(ranks, expected)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
def test_counted_variables_offer_what_brute_force_finds(criterion, n_classes, seed):
    """Columns that are mostly one value, and enough levels to need the whole enumeration."""
    rng = np.random.default_rng(seed)
    rare = np.where(rng.random((3, 240)) < 0.1, rng.normal(size=(3, 240)).round(1), 0)
    X = pd.DataFrame(
        {"zero": rare[0], "absent": np.where(rare[1], rare[1], np.nan), "both": rare[2]}
    )
    X.loc[:5, "both"], X["nine"] = np.nan, rng.choice(list("abcdefghi"), 240)
    y = rare.sum(axis=0) * 3 + rng.normal(size=240)
    y = np.digitize(y, np.linspace(-1, 1, n_classes - 1)) if n_classes else y
    weight, leaf = rng.lognormal(size=240), [1, 4, 90][seed]
    model = cart(criterion, max_depth=2, min_samples_leaf=leaf).fit(X, y, weight)
    inside = members(model.tree_, model.apply(X))
    np.testing.assert_array_equal(inside.sum(axis=1), model.tree_.n)
    for node in model.tree_.inner:
        rows = inside[node]
        given = y[rows], weight[rows] / weight.mean(), np.ones(rows.sum()), criterion, leaf
        offered = model.candidates(node)["improvement"].reindex(X.columns, fill_value=0)
        np.testing.assert_allclose(offered, [best_gain(X[c][rows], *given) for c in X], atol=1e-9)


def test_best_first_growth_with_surrogates_keeps_each_nodes_own_offers():
    rng = np.random.default_rng(0)
    X = mixed_table(rng, 300)
    y = outcome(rng, X, 2)
    limited, whole = (cart("gini", missing="surrogate", max_leaf_nodes=n) for n in (9, None))
    for node in range(3):
        expected = whole.fit(X, y).candidates(node)
        pd.testing.assert_frame_equal(limited.fit(X, y).candidates(node), expected)


def grown_by(method, model, data, given, **options):
    grower = model._tree_grower(data, 1, **options)
    grower.method = method
    return grower.grow(*given, Pool(1), detailed=True)[0]


def assert_same_splits(found, expected):
    for table in "splits", "candidates":
        for name in "variable", "keys", "missing":
            pair = (getattr(getattr(tree, table), name) for tree in (found, expected))
            np.testing.assert_array_equal(*pair)
    np.testing.assert_allclose(found.improvement, expected.improvement, rtol=1e-8)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
@pytest.mark.parametrize("spreads", [[0, 1, 3, 30, 300, 0, 0, 1, 0, 0], [0, 1, 300], [1, 0.5, 1]])
def test_screening_grows_the_tree_that_sorted_scans_grow(criterion, n_classes, spreads, seed):
    """On nodes far too large for brute force, which holds the scans to account above."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(6000, len(spreads)))
    y = X[:, 0] * X[:, 2] + np.sin(3 * X[:, 1]) + rng.standard_t(3, 6000)
    y = np.digitize(y, np.linspace(seed - 1, 3, n_classes - 1)) if n_classes else y
    X = pd.DataFrame(np.where(spreads, (X * spreads).round(), X))
    X = X.mask(rng.random(X.shape) < rng.choice([0, 0.3], len(spreads)))
    model = cart(criterion, min_samples_leaf=int(rng.choice([1, 9])), max_depth=60)
    given = rng.poisson(1, 6000) * 1.0, rng.lognormal(size=6000) if seed % 2 else None, 0
    trees = (
        grown_by(method, model, model._training_data(X, y), given)
        for method in (Method.SCREENING, Method.PRESORTED)
    )
    assert_same_splits(*trees)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
@pytest.mark.parametrize("max_features", [None, 5])
def test_listing_unusual_values_changes_no_split(
    criterion, n_classes, max_features, seed, monkeypatch
):
    rng = np.random.default_rng(seed)
    filled = rng.random((1500, 40)) < rng.choice([0.003, 0.03, 0.08, 0.5], 40)
    X = np.where(filled, rng.normal(size=filled.shape).round(seed), 0.0)
    y = X @ rng.normal(size=40) + rng.normal(size=1500)
    y = np.digitize(y, np.linspace(-1, 1, n_classes - 1)) if n_classes else y
    X[filled & (rng.random(X.shape) < 0.1) & (np.arange(40) < 9)] = np.nan
    model = cart(criterion, max_features=max_features, min_samples_leaf=1 + seed)
    listed = [model.fit(form, y).tree_ for form in (X, sparse.csr_array(X))]
    # Without candidates to keep, a variable is passed over if a bound shows that it cannot win.
    data, weight = model._training_data(X, y), rng.lognormal(size=1500)
    bounded = model._grower(data)(None, weight, 0)
    monkeypatch.setattr(listing, "_UNUSUAL_SHARE", 0.0)
    whole = model._grower(data)(None, weight, 0)
    np.testing.assert_array_equal(bounded.splits.variable, whole.splits.variable)
    np.testing.assert_array_equal(bounded.splits.keys, whole.splits.keys)
    for tree in listed:
        assert_same_splits(tree, model.fit(X, y).tree_)


@pytest.mark.parametrize("entries", [1, 300])
def test_sparse_columns_ranked_in_runs_give_the_dense_tree(entries, monkeypatch):
    monkeypatch.setattr(listing, "_ENTRIES_PER_RUN", entries)
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 9, (3000, 40)) * (rng.random((3000, 40)) < rng.choice([0.03, 0.5], 40))
    X, y = np.where(X == 8, np.nan, X), X.sum(axis=1) + rng.normal(size=3000)
    model = cart("squared_error", max_depth=7, min_samples_leaf=5, n_jobs=2)
    listed = model.fit(sparse.csr_array(X), y).tree_
    monkeypatch.setattr(listing, "_UNUSUAL_SHARE", 0)
    assert_same_splits(listed, model.fit(X, y).tree_)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_long_arrays_blocks_are_described_as_one(order):
    X = np.zeros((300_000, 5), order=order)
    X[:200_000, 0], X[:, 1], X[-1, 2], X[150_000:, 3] = np.nan, np.nan, np.nan, 1
    model = cart("squared_error", max_depth=1, n_jobs=2).fit(X, X[:, 3])
    assert [(column.has_missing, column.unused) for column in model.schema_.columns] == [
        (True, None), (True, "all missing"), (True, None), (False, None), (False, "constant"),
    ]  # fmt: skip
    X[100_000, 4] = -np.inf
    with pytest.raises(ValueError, match="'x4' holds infinite"):
        model.fit(X, X[:, 3])


def test_sparse_input_is_not_made_dense():
    X = sparse.random_array((50_000, 100_000), density=2e-5, rng=0, format="csc")
    y = X[:, :50_000].sum(axis=1) > 0.5
    model = cc.RandomForestClassifier(2, max_depth=6).fit(X, y)
    assert all(len(tree.inner) >= 6 for tree in model.members_)
    with pytest.raises(ValueError, match="made dense"):
        model.set_params(max_bins=10).fit(X, y)


@pytest.mark.parametrize("distinct", [1, 5, 4000, 9000, [0, 1], [-0.0, 3, 61], [1, 62], [2, 0.5]])
def test_long_columns_are_ranked_as_numpy_ranks_them(distinct):
    rng, pool = np.random.default_rng(0), distinct
    if isinstance(distinct, int):
        pool = np.r_[rng.normal(size=distinct), 0.0, -0.0, np.nan, -np.nan]
    values, ranks = rng.choice(pool, 30_000), np.empty(30_000, np.uint32)
    expected = np.unique(values, return_inverse=True)
    count, table = ranked(values, ranks, 10_000)
    np.testing.assert_array_equal(ranks, expected[1])
    np.testing.assert_array_equal(table, expected[0][:count])
    assert count == np.count_nonzero(~np.isnan(expected[0]))


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"missing": "surrogate"},
        {"prune": 1e-3, "cv": 2},
        {"max_leaf_nodes": 12},
        {"max_leaf_nodes": 12, "max_features": 9},
        {"max_leaf_nodes": 12, "missing": "surrogate"},
    ],
)
def test_threads_that_share_a_nodes_variables_change_no_bit(parameters, tmp_path, monkeypatch):
    monkeypatch.setattr("chaidcart.cart.grower._CELLS_TO_SHARE", 0)
    monkeypatch.setattr(folding, "_LARGE", 0)
    monkeypatch.setattr(assembly, "_CUTS_PER_VARIABLE", 1)
    monkeypatch.setattr(assembly, "_CACHED_CUTS", 500)
    rng = np.random.default_rng(1)
    X = pd.concat([mixed_table(rng, 6000).add_suffix("_" * i) for i in range(5)], axis=1)
    y, texts = outcome(rng, X, 0), set()
    for n_jobs in (1, 2, 4):
        model = cart("squared_error", n_jobs=n_jobs, max_depth=5, **parameters)
        model.fit(X.iloc[:, ::-1], y).set_params(n_jobs=1).save(tmp_path / "tree.json")
        texts.add((tmp_path / "tree.json").read_text())
    assert len(texts) == 1


@pytest.mark.parametrize("depth", [1, 4])
@pytest.mark.parametrize("n_classes", [0, 2, 15])
def test_threads_that_share_a_large_sparse_node_change_no_bit(n_classes, depth):
    X = sparse.random_array((500_000, 30), density=0.08, format="csr", rng=0)
    y = X @ np.arange(30.0)
    y = np.digitize(y, np.linspace(5, 60, n_classes - 1)) if n_classes else y
    model = cart("gini" if n_classes else "squared_error", max_depth=depth)
    one, three = (model.set_params(n_jobs=n_jobs).fit(X, y).tree_ for n_jobs in (1, 3))
    assert_same_splits(one, three)
    assert np.array_equal(one.value, three.value)


@pytest.mark.parametrize("shared_from", [1, 40])
def test_threads_keep_the_order_of_many_tied_best_splits(shared_from):
    """Every node at a depth gains the same, and more wait than there is room for at first."""
    X = np.arange(4096)[:, None] >> np.arange(12) & 1
    model, trees = cart("squared_error", max_leaf_nodes=700), []
    grower = model._tree_grower(model._training_data(X, X @ 2.0 ** np.arange(12)), 1)
    grower.settings = grower.settings._replace(shared_from=float(shared_from))
    for n_threads in 1, 3:
        with Pool(n_threads) as pool:
            trees.append(grower.grow(None, None, 0, pool)[0])
    assert len(trees[1].leaves) == 700
    for part in "n_children", "value", "stopped":
        assert np.array_equal(getattr(trees[0], part), getattr(trees[1], part))


@pytest.mark.parametrize("column", ["sorted", "gappy", "level"])
@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
def test_a_large_stumps_leaves_are_the_sums_of_their_rows(criterion, n_classes, column):
    rng, n = np.random.default_rng(n_classes), 110_000
    x = np.sort(rng.normal(size=n)) if column == "sorted" else rng.normal(size=n)
    y = x + rng.normal(size=n)
    y = np.digitize(y, np.linspace(-1, 1, n_classes - 1)) if n_classes else y + 1e6
    y[x < 0] = y.min()  # so one leaf is pure
    values = {"gappy": np.where(x > 2, np.nan, x), "level": pd.Categorical(np.floor(x * 2))}
    X = pd.DataFrame({"x": np.sign(x) * (1 + (x > 1)) if column == "sorted" else values[column]})
    weight, units = rng.lognormal(size=n), rng.integers(1, 4, n)
    model = cart(criterion, max_depth=1, n_jobs=1).fit(X, y, weight, frequency=units)
    tree, leaves, mass = (
        model.tree_,
        model.apply(X),
        units * weight / np.average(weight, None, units),
    )
    for leaf in 1, 2:
        own, outcomes = mass[leaves == leaf], y[leaves == leaf]
        means = np.eye(n_classes)[outcomes] if n_classes else outcomes[:, None]
        assert tree.n[leaf] == units[leaves == leaf].sum()
        assert tree.weight[leaf] == pytest.approx(own.sum(), 1e-12)
        np.testing.assert_allclose(tree.value[leaf], np.average(means, 0, own), 1e-12, 1e-12)
        spread = impurity(outcomes - y.min(), own, criterion) / own.sum()
        assert tree.impurity[leaf] == pytest.approx(spread, 1e-9, 1e-12)
        assert tree.stopped[leaf] == (Stop.DEPTH_LIMIT if np.ptp(outcomes) else Stop.PURE)
    shared = model.set_params(n_jobs=3).fit(X, y, weight, frequency=units).tree_
    assert np.array_equal(shared.value, tree.value)
    assert np.array_equal(shared.impurity, tree.impurity)


def test_a_large_stumps_impurity_loses_nothing_to_a_mean_far_from_zero():
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(110_000, 1)), 1e14
    y = X[:, 0] + rng.normal(size=len(X)) + offset
    model = cart("squared_error", max_depth=1).fit(X, y)
    variances = [np.var(y[model.apply(X) == leaf] - offset) for leaf in (1, 2)]
    np.testing.assert_allclose(model.tree_.impurity[1:], variances, 1e-12)


def test_small_nodes_of_wide_sparse_data_are_not_shared(monkeypatch):
    X = sparse.random_array((2000, 50_000), density=1e-3, format="csr", rng=0)
    shared = []
    monkeypatch.setattr("chaidcart.cart.branches.search_together", lambda *a: shared.append(a))
    model = cart("squared_error", max_leaf_nodes=20, n_jobs=2).fit(X, X.sum(axis=1))
    assert len(model.tree_.leaves) == 20
    assert not shared


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_even_shares_of_a_large_nodes_variables_change_no_bit(n_classes):
    """Every column comes twice, so the threads' offers tie."""
    rng = np.random.default_rng(n_classes)
    X = pd.concat([mixed_table(rng, 120_000).add_suffix("_" * i) for i in range(2)], axis=1)
    y, X = outcome(rng, X, n_classes), pd.concat([X, X.add_prefix("again_")], axis=1).iloc[:, ::-1]
    stump = cart("gini" if n_classes else "squared_error", max_depth=1)
    data, weight = stump._training_data(X, y), rng.lognormal(size=len(X))
    grower = stump._tree_grower(data, 1)
    assert sharing._shares(grower, (0, len(X), 0), 2, True) == [slice(0, 10), slice(10, 20)]
    alone = grower.grow(None, weight, 0, Pool(1))[0]
    for n_threads in 2, 3, 4:
        with Pool(n_threads) as pool:
            shared = grower.grow(None, weight, 0, pool)[0]
        assert shared.splits.variable == alone.splits.variable < 10
        assert np.array_equal(shared.splits.keys, alone.splits.keys)
        assert np.array_equal(shared.improvement, alone.improvement)


@pytest.mark.parametrize("missing", ["learn", "surrogate"])
@pytest.mark.parametrize("light", [1e-8, 3e-8, 1e-6])
def test_threads_choose_alike_among_chains_of_near_ties(missing, light):
    """The columns agree but for rows so light that neighbouring cuts differ by about a tie."""
    rng, n = np.random.default_rng(0), 130_000
    x = rng.normal(size=n)
    y, inner = (x > 0) ^ (rng.random(n) < 0.1), abs(x) < 0.3
    X = np.column_stack([np.where(inner, rng.uniform(-0.3, 0.3, n), x) for _ in range(8)])
    stump, chosen = cart("gini", max_depth=1, missing=missing), set()
    grower = stump._tree_grower(stump._training_data(X, y), 1)
    for n_threads in 1, 2, 2, 3, 3, 4, 4:
        with Pool(n_threads) as pool:
            splits = grower.grow(None, np.where(inner, light, 1.0), 0, pool)[0].splits
        chosen.add((splits.variable[0], splits.keys[0]))
    assert len(chosen) == 1


@pytest.mark.parametrize("parameters", [{}, {"missing": "surrogate"}, {"max_leaf_nodes": 400}])
def test_rows_reach_their_leaves_however_few_are_set_aside(parameters, monkeypatch):
    rng = np.random.default_rng(0)
    X = mixed_table(rng, 3000).assign(rare=(rng.random(3000) < 0.05) * rng.random(3000))
    model, y = cart("gini", **parameters), outcome(rng, X, 3)
    expected = model.fit(X, y).apply(X)
    monkeypatch.setattr(space, "SET_ASIDE", 10)
    leaves, tree = model.fit(X, y).apply(X), model.tree_
    assert np.array_equal(leaves, expected)
    assert np.array_equal(np.bincount(leaves)[tree.leaves], tree.n[tree.leaves])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_tree_as_deep_as_its_rows_are_many(sign):
    """Each value is so far above the last that it is split off alone."""
    X, y = sign * np.arange(400.0)[:, None], 2.6 ** np.arange(-200.0, 200)
    model = cart("squared_error").fit(X, y)
    assert model.tree_.depth.max() > 350 and np.array_equal(model.predict(X), y)


@pytest.mark.parametrize("seed", range(4))
def test_the_heuristic_groups_counted_rows_as_it_does_repeated_ones(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"level": pd.Categorical(rng.integers(80, size=150))})
    y, units = rng.integers(9, size=150), rng.integers(1, 9, 150)
    rows = np.arange(150).repeat(units)
    counted = cart("gini").fit(X, y, frequency=units).tree_
    assert_same_splits(counted, cart("gini").fit(X.iloc[rows], y[rows]).tree_)


def test_a_wide_tree_keeps_candidates_near_its_root_or_where_it_is_pruned():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 1001)), rng.normal(size=200)
    for prune, deepest in (None, 4), (1e-4, np.inf):
        tree = cart("squared_error", prune=prune, cv=None).fit(X, y).tree_
        offers, depth = np.diff(tree.candidates.first)[tree.inner], tree.depth[tree.inner]
        assert depth.max() > 4
        np.testing.assert_array_equal(offers, np.where(depth <= deepest, 1001, 1))


@pytest.mark.parametrize("lightness", [1e-6, 1e-9])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_very_light_side_is_cut_off_where_it_begins(lightness, n_classes):
    """Rounding in its weight is far beyond a tie, so no sum may be trusted to equal another."""
    x = np.arange(400.0)
    for seed in range(30):
        rng = np.random.default_rng(seed)
        y = (x >= 360) * rng.integers(1, n_classes, 400)
        weight = rng.uniform(0.5, 1.5, 400) * np.where(y, lightness, 1)
        tree = cart("gini", max_depth=1).fit(x[:, None], y, weight).tree_
        assert tree.n.tolist() == [400, 360, 40]
        assert tree.splits.keys[0] == 359.5


def test_many_classes_need_little_room_and_get_the_best_cut():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 2))
    y = (rng.integers(600, size=40_000) * (X[:, 1] > 0.3) + rng.integers(9, size=40_000)) % 600
    model, given = cart("gini", max_depth=2), (None, None, 0)
    data = model._training_data(X, y)
    scanned = grown_by(Method.PRESORTED, model, data, given)
    model.fit(X[:999], y[:999])  # compiling is not counted
    tracemalloc.start()
    screened = grown_by(Method.SCREENING, model, data, given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    assert_same_splits(screened, scanned)


def test_frequencies_too_great_to_add_exactly_are_refused():
    with pytest.raises(ValueError, match="frequency adds up to"):
        cart("gini").fit([[0], [1]], [0, 1], frequency=[2.0**53, 1])


@pytest.mark.parametrize("options", [{}, {"missing": "surrogate"}])
def test_a_tree_grown_in_used_space_is_the_same(options):
    rng = np.random.default_rng(0)
    X = mixed_table(rng, 900)
    model = cart("gini", max_features=3, **options)
    data = model._training_data(X, outcome(rng, X, 3))
    grow = model._grower(data)
    for seed, rate in enumerate([1.0, 0.1, 3.0, 1.0]):
        units = rng.poisson(rate, 900).astype(float)
        used, fresh = grow(units, None, seed), model._grower(data)(units, None, seed)
        np.testing.assert_array_equal(used.value, fresh.value)
        np.testing.assert_array_equal(used.splits.keys, fresh.splits.keys)


def test_the_kernel_returns_for_ctrl_c_as_often_as_its_variables_cost(monkeypatch):
    X = sparse.random_array((300, 20_000), density=5e-4, rng=0, format="csc")
    calls, kernel = [], growth.grow
    monkeypatch.setattr(job, "_CELLS_PER_CALL", 1_000_000)
    monkeypatch.setattr(growth, "grow", lambda *given: calls.append(1) or kernel(*given))
    tree = cart("gini", n_jobs=1).fit(X, np.arange(300) % 2).tree_
    assert len(calls) > len(tree.inner) / 20 > 5


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("criterion", "n_classes"), [("gini", 3), ("squared_error", 0)])
def test_threads_that_halve_a_batch_change_no_bit(criterion, n_classes, seed):
    rng, n = np.random.default_rng(seed), 170_000
    steps = rng.choice([2, 4, 300, 3000, n], (6, 8, 13, 23)[seed])
    steps[-3:] = [n, 2, 12] if seed else [2, 2, 4]
    X = np.floor(rng.random((n, len(steps))) ** rng.choice([1, 30], len(steps)) * steps)
    y = X[:, -1] / steps[-1] + rng.normal(size=n)
    X[rng.random(n) < 0.1, -2] = np.nan
    y, weight = np.digitize(y, [0, 1]) if n_classes else y, rng.lognormal(size=n)
    gains = [
        cart(criterion, max_depth=1, n_jobs=n_jobs).fit(X, y, weight).candidates(0)["improvement"]
        for n_jobs in (1, 2, 6)
    ]
    assert gains[0].equals(gains[1]) and gains[0].equals(gains[2])


def test_a_rare_class_is_not_printed_as_none():
    model = cart("gini").fit(np.zeros((2, 1)), ["common", "rare"], frequency=[49_999, 1])
    assert "rare 0.002%" in model.summary()
