"""Bagging, random forests and extra trees."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from naive import mixed_table, outcome
from scipy import sparse, stats
from sklearn import ensemble, metrics
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import chaidcart as cc
from chaidcart.cart.codes import laid_by_row
from chaidcart.data.design import Design
from chaidcart.ensemble.sampling import Sampler

X, CLASS = make_classification(900, 8, n_informative=5, n_classes=3, flip_y=0.05, random_state=0)
F, NUMBER = make_friedman1(900, 8, noise=1.0, random_state=0)
TRAIN, TEST = slice(400), slice(400, None)


def own_rows(model, n_rows):
    """Members × rows: the times drawn, read from full trees fitted on y = row number."""
    drawn = np.zeros((len(model.members_), n_rows))
    for row, tree in zip(drawn, model.members_, strict=True):
        row[np.round(tree.predicted[tree.leaves]).astype(int)] = tree.n[tree.leaves]
    return drawn


def numbered(n_rows, fit=(), **settings):
    rows = np.arange(n_rows, dtype=float)
    with warnings.catch_warnings(action="ignore"):
        return cc.RandomForestRegressor(**settings).fit(rows[:, None], rows, **dict(fit))


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees", "Bagging"])
def test_quality_is_scikit_learns(family):
    for task, x, y in ("Classifier", X, CLASS), ("Regressor", F, NUMBER):
        ours = getattr(cc, family + task)(n_estimators=60).fit(x[TRAIN], y[TRAIN])
        peer = getattr(ensemble, family + task)(
            n_estimators=60, max_features=ours.max_features, random_state=0
        )
        expected = peer.fit(x[TRAIN], y[TRAIN]).score(x[TEST], y[TEST])
        assert ours.score(x[TEST], y[TEST]) == pytest.approx(expected, abs=0.03)


def test_soft_and_hard_votes_average_the_members():
    soft = cc.RandomForestClassifier(7, max_depth=3).fit(X, CLASS)
    hard = cc.RandomForestClassifier(7, max_depth=3, voting="hard").fit(X, CLASS)
    expected = np.mean([tree.predict_proba(X) for tree in soft.estimators_], axis=0)
    np.testing.assert_allclose(soft.predict_proba(X), expected)
    expected = np.mean([np.eye(3)[tree.predict(X)] for tree in soft.estimators_], axis=0)
    np.testing.assert_allclose(hard.predict_proba(X), expected)


def test_stages_are_the_smaller_forests():
    stages = list(cc.ExtraTreesRegressor(5).fit(F, NUMBER).staged_predict(F))
    np.testing.assert_array_equal(stages[2], cc.ExtraTreesRegressor(3).fit(F, NUMBER).predict(F))


def test_tied_variables_share_the_splits():
    twins = np.column_stack([F[:, 3], F[:, 3]])
    for model in cc.RandomForestRegressor(10, max_features=None), cc.BaggingRegressor(None, 10):
        splits = model.fit(twins, NUMBER).importance()["splits"]
        assert splits.min() > 0.45 * splits.sum()


def test_out_of_bag_figures_by_brute_force():
    y = np.arange(60.0)
    with pytest.warns(UserWarning, match="never out of bag"):
        model = cc.RandomForestRegressor(4, oob_score=True).fit(y[:, None], y)
    out = own_rows(model, 60) == 0
    each = np.array([tree.predict(y[:, None]) for tree in model.estimators_])
    with np.errstate(invalid="ignore"):
        running = np.cumsum(each * out, axis=0) / np.cumsum(out, axis=0)
    judged = out.any(axis=0)
    assert not judged.all()
    np.testing.assert_allclose(model.oob_prediction_, running[-1])
    np.testing.assert_allclose(model.oob_errors_, np.nanmean((running - y) ** 2, axis=1))
    assert model.oob_score_ == pytest.approx(metrics.r2_score(y[judged], running[-1, judged]))
    assert not hasattr(model.set_params(oob_score=False).fit(y[:, None], y), "oob_score_")


def test_out_of_bag_score_is_weighted_and_rows_keep_their_places():
    weight = np.random.default_rng(0).lognormal(size=900) * (np.arange(900) % 10 > 0)
    labels = np.array(["a", "b", "c"])[CLASS]
    model = cc.RandomForestClassifier(60, oob_score=True).fit(X, labels, weight)
    votes, kept = model.oob_decision_function_, weight > 0
    np.testing.assert_array_equal(np.isnan(votes[:, 0]), ~kept)
    figures = labels[kept], model.classes_[votes[kept].argmax(axis=1)]
    expected = metrics.accuracy_score(*figures, sample_weight=weight[kept])
    assert model.oob_score_ == pytest.approx(expected) == 1 - model.oob_errors_[-1]
    model.set_params(oob_score=metrics.balanced_accuracy_score).fit(X, labels, weight)
    expected = metrics.balanced_accuracy_score(*figures, sample_weight=weight[kept])
    assert model.oob_score_ == pytest.approx(expected)


def test_an_aggregated_table_has_the_out_of_bag_score_of_its_rows():
    x, y, frequency = np.array([[0], [0], [1], [1]]), [0, 1, 0, 1], [700, 300, 200, 800]
    model = cc.RandomForestClassifier(40, oob_score=True).fit(x, y, frequency=frequency)
    assert model.oob_score_ == pytest.approx(0.75)
    np.testing.assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.3, 0.8], atol=0.01)


@pytest.mark.parametrize(
    ("settings", "size", "repeats"),
    [
        ({}, 80, True),
        ({"max_samples": 30}, 30, True),
        ({"max_samples": 1.5}, 120, True),
        ({"max_samples": 0.5, "bootstrap": False}, 40, False),
        ({"bootstrap": False}, 80, False),
    ],
)
def test_sample_sizes(settings, size, repeats):
    drawn = own_rows(numbered(80, n_estimators=5, **settings), 80)
    assert (drawn.sum(axis=1) == size).all()
    assert (drawn.max() > 1) == repeats


def test_samples_keep_clusters_whole_within_strata():
    design = {"cluster": np.arange(96) // 4, "strata": np.arange(96) // 32}
    drawn = own_rows(numbered(96, design, n_estimators=10), 96).reshape(10, 3, 8, 4)
    assert (drawn == drawn[..., :1]).all() and (drawn == 0).any()
    assert (drawn.sum(axis=(2, 3)) == 32).all()


def test_clusters_do_not_flatter_the_out_of_bag_score():
    rng, cluster = np.random.default_rng(0), np.arange(1000) // 5
    x, y = rng.normal(size=(200, 4))[cluster], rng.integers(2, size=200)[cluster]
    model = cc.RandomForestClassifier(40, oob_score=True)
    assert model.fit(x, y).oob_score_ > 0.95
    assert model.fit(x, y, cluster=cluster).oob_score_ < 0.6


def test_weights_count_in_every_sample_whatever_their_scale():
    weight = np.where(np.arange(100) < 10, 21.0, 1.0)
    model = numbered(100, {"sample_weight": weight}, n_estimators=300)
    roots = [tree.predicted[0] for tree in model.members_]
    assert np.mean(roots) == pytest.approx(np.average(np.arange(100), weights=weight), rel=0.03)
    assert (own_rows(model, 100) == 0).mean(axis=0).min() > 0.07
    scaled = numbered(100, {"sample_weight": weight * 1e-6}, n_estimators=300)
    np.testing.assert_array_equal(own_rows(scaled, 100), own_rows(model, 100))


@pytest.mark.parametrize("units", [1.0, 50.0])
def test_weighted_draws_are_multinomial(units):
    rng, weight = np.random.default_rng(0), np.array([0, 0.5, 2, 0, 1.5, 2, 1, 2, 0])
    sampler = Sampler(Design(9, np.full(9, units)), weight)
    drawn = np.array([sampler.draw(rng) for _ in range(3000)])
    assert (drawn.sum(axis=1) == 9 * units).all()
    np.testing.assert_allclose(drawn.mean(axis=0), units * weight, rtol=0.08)
    np.testing.assert_allclose(drawn.var(axis=0), units * weight * (1 - weight / 9), rtol=0.12)


def test_class_weights():
    x, y = make_classification(3000, 6, weights=[0.92], flip_y=0.05, class_sep=0.6, random_state=1)

    def fitted(class_weight, sample_weight=None, **settings):
        model = cc.RandomForestClassifier(30, class_weight=class_weight, **settings)
        return model.fit(x[:1500], y[:1500], sample_weight)

    def recall(model):
        return metrics.recall_score(y[1500:], model.predict(x[1500:]))

    assert recall(fitted("balanced")) > recall(fitted(None)) + 0.03
    np.testing.assert_allclose(
        fitted({0: 1, 1: 5}).predict_proba(x), fitted(None, 1 + 4 * y[:1500]).predict_proba(x)
    )
    roots = [tree.value[0] for tree in fitted("balanced_subsample").members_]
    np.testing.assert_allclose(roots, 0.5)


def test_bagging_draws_variables_once_for_each_member():
    model = cc.BaggingRegressor(n_estimators=12, max_features=3).fit(F, NUMBER)
    chosen = [frozenset(tree.nodes()["variable"].dropna()) for tree in model.estimators_[:6]]
    assert {len(variables) for variables in chosen} == {3} and len(set(chosen)) > 3


def test_bagged_trees_keep_their_settings_but_are_not_cross_validated():
    noise = np.random.default_rng(0).integers(2, size=900)
    stumps = cc.BaggingClassifier(cc.CARTClassifier(max_depth=1), 5).fit(X, noise)
    assert [tree.get_n_leaves() for tree in stumps.estimators_] == [2] * 5
    limited = cc.BaggingClassifier(cc.CARTClassifier(nominal=["x0"]), 2, max_depth=2)
    limited.fit(np.round(X), CLASS)
    assert limited.estimators_[0].get_depth() == 2 and limited.schema_.nominal[0]


def test_bagged_costs_choose_the_class():
    costs = np.array([[0, 1, 1], [1, 0, 1], [9, 9, 0]])
    model = cc.BaggingClassifier(cc.CARTClassifier(costs=costs), 5).fit(X, CLASS)
    np.testing.assert_array_equal(model.predict(X), (model.predict_proba(X) @ costs).argmin(axis=1))


@pytest.mark.parametrize("guest", [LogisticRegression(), KNeighborsClassifier(), LinearSVC()])
def test_any_classifier_can_be_bagged(guest):
    labels = np.array(["a", "b", "c"])[CLASS]
    model = cc.BaggingClassifier(guest, 15, oob_score=True).fit(X, labels)
    alone = guest.fit(X, labels).score(X, labels)
    assert model.score(X, labels) == pytest.approx(alone, abs=0.03)
    assert alone - 0.1 < model.oob_score_ < alone + 0.01
    assert set(model.estimators_[0].predict(X)) == set(labels)
    assert not hasattr(model, "feature_importances_")


def test_a_guest_survives_samples_that_lack_a_class():
    y = np.append(np.ones(19, int), 0)
    model = cc.BaggingClassifier(LogisticRegression(), 10).fit(X[:20], y)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.predict_proba(X)[:, 1].mean() > 0.8


def test_guests_take_text_frames_and_sparse_input(tmp_path):
    frame = pd.DataFrame({"x": F[:, 0], "group": np.array(["a", "b", "c"])[CLASS]})
    y = 2 * F[:, 0] + np.array([0, 5, 1])[CLASS]
    by_name = make_column_transformer((OneHotEncoder(), ["group"]), remainder="passthrough")
    for guest in LinearRegression(), make_pipeline(by_name, LinearRegression()):
        model = cc.BaggingRegressor(guest, 3).fit(frame, y)
        np.testing.assert_allclose(model.predict(frame[["group", "x"]]), y, atol=1e-9)
    assert model.permutation_importance(frame, y, oob=True).index[0] == "group"
    with pytest.raises(TypeError, match="pickle"):
        model.save(tmp_path / "model.json")
    model = cc.BaggingRegressor(LinearRegression(), 3).fit(sparse.csr_array(F), F[:, 0])
    np.testing.assert_allclose(model.predict(sparse.csr_array(F)), F[:, 0], atol=1e-4)


def test_bagged_ensembles_are_saved(tmp_path):
    model = cc.BaggingClassifier(cc.AdaBoostClassifier(n_estimators=3), 2, max_features=0.5)
    model.fit(X, CLASS).save(tmp_path / "model.json")
    loaded = cc.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (cc.ExtraTreesClassifier(oob_score=True), "needs rows left out"),
        (cc.ExtraTreesClassifier(max_samples=901), "more than the 900 rows"),
        (cc.RandomForestClassifier(criterion="squared_error"), "criterion"),
        (cc.RandomForestClassifier(class_weight={0: -1}), "not negative"),
        (cc.BaggingClassifier(cc.CARTRegressor()), "needs a classifier"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, CLASS)


def in_every_layout(values):
    wide, frame = np.repeat(values, 2, axis=1), pd.DataFrame(values)
    frozen = values.copy()
    frozen.flags.writeable = False
    yield from (frozen, np.asfortranarray(values), wide[:, ::2], values[::-1].copy()[::-1])
    yield np.hstack([wide, values])[:, wide.shape[1] :]
    yield from (frame, pd.concat([frame, frame])[: len(frame)], frame.astype({2: "float32"}))
    yield pd.concat([frame[[j]].copy() for j in frame], axis=1)
    yield pd.DataFrame(wide).iloc[:, ::2]
    yield pd.DataFrame(values[:, ::-1].copy()).iloc[:, ::-1]
    yield pd.DataFrame(values, copy=False)


def test_extra_trees_are_the_same_however_the_values_lie_in_memory():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(70_000, 8)).astype(np.float32).astype(np.float64)
    y = values[:, 0] + values[:, 7] + rng.normal(size=len(values))
    values[rng.random(values.shape) < 0.02] = np.nan
    before = values.copy()
    model = cc.ExtraTreesRegressor(1, min_samples_leaf=200)
    first, *others = (model.fit(X, y).members_[0] for X in in_every_layout(values))
    for tree in others:
        assert np.array_equal(tree.splits.keys, first.splits.keys)
        assert np.array_equal(tree.value, first.value)
    leaves = model.estimators_[0].apply(pd.DataFrame(values))
    assert np.array_equal(np.bincount(leaves)[first.leaves], first.n[first.leaves])
    assert np.array_equal(values, before, equal_nan=True) and values.flags.writeable


@pytest.mark.parametrize("columns", [slice(None), slice(2, None)], ids=["mixed", "levels"])
@pytest.mark.parametrize("settings", [{}, {"max_leaf_nodes": 300}, {"max_bins": 9}])
def test_extra_trees_route_their_rows_as_they_counted_them(columns, settings):
    rng = np.random.default_rng(3)
    table = mixed_table(rng, 40_000)
    X, y = table.iloc[:, columns], outcome(rng, table, 0)
    for member in cc.ExtraTreesRegressor(2, max_features=2, **settings).fit(X, y).estimators_:
        by_leaf, tree = pd.Series(y).groupby(member.apply(X)), member.tree_
        assert len(tree.leaves) > 10 and np.array_equal(by_leaf.size(), tree.n[tree.leaves])
        np.testing.assert_allclose(by_leaf.mean(), tree.predicted[tree.leaves], atol=1e-12)


def test_extra_trees_with_max_bins_cut_at_random_between_bins():
    x = np.arange(1000.0)[:, None] ** 2
    model = cc.ExtraTreesRegressor(300, max_bins=4, max_depth=1).fit(x, x[:, 0])
    cuts, counts = np.unique([tree.splits.keys[0] for tree in model.members_], return_counts=True)
    assert np.array_equal(cuts, (x[249:-1:250, 0] + x[250::250, 0]) / 2)
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_fit_takes_at_most_twice_its_input_besides_the_model(family, dtype):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(100_000, 20))).astype({0: dtype})
    model, y = getattr(cc, family + "Regressor")(3, n_jobs=1), X[1] + rng.normal(size=len(X))
    model.fit(X, y)  # compiling is not counted
    tracemalloc.start()
    model.fit(X, y)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak - kept <= 2 * 8 * X.size


@pytest.mark.parametrize("n_columns", [1, 5, 20, 22])
@pytest.mark.parametrize("highest", [2**8 - 1, 2**16 - 1, 2**24 - 1, 2**24])
def test_codes_laid_by_row_are_all_there(n_columns, highest):
    codes = np.random.default_rng(0).integers(highest + 1, size=(n_columns, 201))
    codes[:, -1] = highest
    laid = laid_by_row(codes.astype(np.min_scalar_type(highest)), highest, 3)
    starts = np.arange(n_columns)[:, None] * laid.column_step + np.arange(201) * laid.row_step
    words = sum(laid.data[starts + byte].astype(np.int64) << 8 * byte for byte in range(4))
    assert np.array_equal(words & laid.mask, codes)


def test_extra_trees_do_not_depend_on_which_thread_grew_the_one_before():
    """A node here has about a quarter of the rows, where they stop being read in chunks."""
    rng, n = np.random.default_rng(0), 300_000
    values = rng.normal(size=(n, 3))
    values[:, 0] = np.arange(n) < 0.2575 * n
    y = 9 * values[:, 0] + values[:, 1] + rng.normal(size=n)
    model = cc.ExtraTreesRegressor(20, bootstrap=True, max_features=None, max_depth=2)
    one, two = (model.set_params(n_jobs=k).fit(values, y).importance() for k in (1, 2))
    assert one.equals(two)
