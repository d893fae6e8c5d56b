"""Inputs on which tree tools go wrong, for every estimator."""

import itertools
import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from estimators import FAMILIES, TREES, make, output, trees
from naive import mixed_table, outcome, same_partition
from scipy import sparse

import chaidcart as cc

every = pytest.mark.parametrize("family", FAMILIES)
single = pytest.mark.parametrize("family", TREES)
both = pytest.mark.parametrize("task", ["Classifier", "Regressor"])


def survey(task="Classifier", n_rows=600, seed=3):
    rng = np.random.default_rng(seed)
    X = mixed_table(rng, n_rows)
    y = 2.0 * (X["tied"] > 2) + 1.5 * (X["colour"] == "u") + X["real"].fillna(1)
    y = np.round(4 * (y.to_numpy() + rng.normal(size=n_rows)))
    return X, (y > 5).astype(int) if task == "Classifier" else y


def structure(model):
    """Each tree's variables and sizes, node by node."""
    return [(t.tree_.splits.variable.tolist(), t.tree_.n.tolist()) for t in trees(model)]


def grown(model):
    assert len(trees(model)[0].tree_) > 1
    return structure(model)


@every
def test_equal_variances_and_different_means_split(family):
    X = pd.DataFrame({"group": np.repeat(["a", "b"], 200)})
    y = np.tile([-1.0, 1.0], 200) + np.repeat([0, 3], 200)
    low, high = make(family, "Regressor").fit(X, y).predict(X.iloc[[0, -1]])
    assert high - low > 1


@every
@pytest.mark.parametrize("codes", [[10, 20, 40], [0.5, 1.5, 2.5]])
def test_ordinal_codes_matter_only_by_order(family, codes):
    rng = np.random.default_rng(0)
    level = rng.integers(0, 3, 600)
    y = rng.random(600) < 0.1 + 0.4 * level
    plain, coded = (pd.DataFrame({"x": np.array(c)[level]}) for c in ([1, 2, 3], codes))
    a, b = (make(family, ordinal=["x"]).fit(X, y) for X in (plain, coded))
    assert grown(a) == grown(b)
    np.testing.assert_array_equal(output(a, plain), output(b, coded))


@every
@pytest.mark.parametrize(("origin", "step"), [(1.7e9, 1), (20240101, 1), (1e-12, 1e-15)])
def test_cuts_are_exact_at_any_scale(family, origin, step):
    x = np.repeat(np.arange(10), 60)
    X, y = (origin + step * x)[:, None], x >= 5
    np.testing.assert_array_equal(make(family).fit(X, y).predict(X), y)


@every
@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-9)])
def test_shifting_or_scaling_the_target_keeps_the_partition(family, shift, scale):
    X, y = survey("Regressor")
    assert grown(make(family, "Regressor").fit(X, y * scale + shift)) == grown(
        make(family, "Regressor").fit(X, y)
    )


@every
@both
def test_the_scale_of_sampling_weights_does_not_matter(family, task):
    X, y = survey(task)
    weight = np.random.default_rng(0).lognormal(0, 0.4, len(y))
    plain, *scaled = (make(family, task).fit(X, y, weight * c) for c in (1, 1000, 1e-6))
    for model in scaled:
        assert grown(model) == grown(plain)
        np.testing.assert_allclose(output(model, X), output(plain, X), atol=1e-9)
        if family == "CHAID":
            np.testing.assert_allclose(model.nodes()["p_value"], plain.nodes()["p_value"])


NOT_RESAMPLED = [
    *itertools.product([*TREES, "GradientBoosting"], ["Classifier", "Regressor"]),
    ("AdaBoost", "Classifier"),
]


@pytest.mark.parametrize(("family", "task"), NOT_RESAMPLED)
@pytest.mark.parametrize("seed", range(2))
def test_frequencies_and_row_order_give_the_same_splits(family, task, seed):
    X, y = survey(task, 300, seed)
    rng = np.random.default_rng(seed)
    frequency = rng.integers(0, 5, 300)
    rows = rng.permutation(np.repeat(np.arange(300), frequency))
    table, expanded = make(family, task), make(family, task)
    assert grown(table.fit(X, y, frequency=frequency)) == grown(expanded.fit(X.iloc[rows], y[rows]))
    if family == "CART":
        pd.testing.assert_frame_equal(table.pruning_table(), expanded.pruning_table())


@every
@both
def test_rows_of_zero_weight_leave_no_trace(family, task):
    X, y = survey(task)
    weight = np.random.default_rng(0).integers(0, 3, len(y)).astype(float)
    X.loc[weight == 0, "colour"], y[weight == 0] = "only here", 77
    kept = weight > 0
    a, b = (
        make(family, task).fit(X, y, weight),
        make(family, task).fit(X[kept], y[kept], weight[kept]),
    )
    np.testing.assert_array_equal(output(a, X[kept]), output(b, X[kept]))


@every
@pytest.mark.parametrize(("bad", "cause"), [(-1, "negative"), (np.nan, "NaN"), (0, "zero")])
def test_bad_weights_are_refused(family, bad, cause):
    X, y = survey()
    with pytest.raises(ValueError, match=cause):
        make(family).fit(X, y, np.r_[bad, np.full(599, bool(bad))])


@every
@both
def test_a_missing_target_is_counted_and_refused(family, task):
    X, y = survey(task)
    with pytest.raises(ValueError, match=r"'vote' is missing.* 17 of 600"):
        make(family, task).fit(X, pd.Series(y, name="vote").mask(np.arange(600) < 17))


def spellings():
    """One table with missing values, in many dtypes."""
    rng = np.random.default_rng(0)
    absent = rng.random((3, 700)) < 0.2
    number, day = rng.integers(0, 9, (2, 700))
    plain = pd.DataFrame(
        {
            "number": np.where(absent[0], np.nan, number),
            "text": pd.Series(rng.choice(["b", "a", "c"], 700)).mask(absent[1]),
            "day": pd.Series(pd.Timestamp("2024-02-25") + pd.to_timedelta(day, "D")).mask(
                absent[2]
            ),
        }
    )
    risk = 0.3 * (absent[0] | (number > 5)) + 0.3 * absent[1] + 0.35 * (day > 4)
    objects = plain.astype(object)
    tables = [
        plain.convert_dtypes(),
        plain.copy().convert_dtypes(dtype_backend="pyarrow"),  # pandas 3.0 overwrites its NaT
        plain.astype({"text": "category", "day": "datetime64[s]", "number": "float32"}),
        plain.assign(day=plain["day"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        plain.assign(day=plain["day"].dt.date),
        *(objects.where(plain.notna(), blank) for blank in (None, np.nan, pd.NA, pd.NaT)),
        pl.from_pandas(plain),
    ]
    return plain, rng.random(700) < risk, tables


@every
def test_dtypes_and_kinds_of_missing_value_give_one_tree(family):
    plain, y, tables = spellings()
    model = make(family).fit(plain, y)
    for table in tables:
        assert grown(make(family).fit(table, y)) == grown(model)
        np.testing.assert_array_equal(output(model, table), output(model, plain))


@every
@both
def test_empty_and_constant_columns_are_unused(family, task):
    X, y = survey(task)
    padded = X.assign(empty=np.nan, nothing=None, one=1.0, same="a")
    model = make(family, task).fit(padded, y)
    assert not model.feature_importances_[-4:].any()
    np.testing.assert_array_equal(output(model, padded), output(make(family, task).fit(X, y), X))
    alone = make(family, task).fit(padded.iloc[:, -4:], y)
    assert len(trees(alone)[0].tree_) == 1 and np.isfinite(output(alone, padded)).all()


@every
@both
@pytest.mark.parametrize("n_rows", [1, 200])
def test_one_class_or_one_row_gives_one_node_that_says_why(family, task, n_rows):
    X = survey()[0][:n_rows]
    model = make(family, task).fit(X, np.full(n_rows, 7))
    np.testing.assert_allclose(model.predict(X), 7)
    for tree in trees(model):
        assert len(tree.nodes()) == 1 and tree.nodes()["stopped"][0] in tree.summary()


@every
def test_infinite_values_name_their_column(family):
    X, y = survey()
    bad = X.assign(real=X["real"].mask(np.arange(600) == 5, -np.inf))
    for columns in (list(X), ["tied", "real"]):
        with pytest.raises(ValueError, match="'real' holds infinite"):
            make(family).fit(bad[columns], y)
        with pytest.raises(ValueError, match="'real' holds infinite"):
            make(family).fit(X[columns], y).predict(bad[columns])


@every
def test_unseen_values_take_the_largest_child_and_new_levels_warn_once(family):
    X = pd.DataFrame({"region": np.repeat(["north", "south"], [150, 450])})
    model = make(family).fit(X, X["region"] == "north")
    with pytest.warns(UserWarning, match=r"'region'.* 2 rows") as caught:
        said = output(model, pd.DataFrame({"region": ["south", None, "east", "west"]}))
    assert len(caught) == 1
    if family != "AdaBoost":  # whose weights change which child is the larger
        assert (said == said[0]).all()
    numbers = pd.DataFrame({"x": np.repeat([0.0, 1.0], [450, 150])})
    said = output(make(family).fit(numbers, numbers["x"] > 0), pd.DataFrame({"x": [0, np.nan]}))
    np.testing.assert_array_equal(said[0], said[1])


@every
def test_columns_match_by_name_and_categories_by_label(family):
    X, y = survey()
    X["code"] = pd.Categorical(np.where(y, 2, np.arange(600) % 3))
    model = make(family).fit(X, y)
    changed = X.assign(
        extra="x",
        code=X["code"].astype(float),
        colour=pd.Categorical(X["colour"], [*"zyxwvu", "never used"]),
        grade=X["grade"].astype(object),
    )
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(output(model, changed.iloc[:, ::-1]), output(model, X))
    with pytest.raises(ValueError, match="'tied'"):
        model.predict(X.drop(columns="tied"))
    with pytest.raises(ValueError, match="'tied' appears 2 times"):
        model.predict(pd.concat([X, X["tied"]], axis=1))
    with pytest.raises(ValueError, match="'real' must hold numbers"):
        model.predict(X.assign(real="high"))


@every
def test_labels_that_look_missing_stay_distinct(family):
    labels = ["NA", "None", "nan", "missing", None]
    X = pd.DataFrame({"x": np.repeat(np.array(labels, object), 120)})
    for label in labels:
        y = np.array(
            [value == label for value in X["x"].astype(object).where(X["x"].notna(), None)]
        )
        model = make(family, **({} if family in TREES else {"n_estimators": 20})).fit(X, y)
        np.testing.assert_array_equal(model.predict(X), y)
        if family in TREES:
            rule = "x is missing" if label is None else f'x = "{label}"'
            assert rule in model.nodes()["condition"].tolist()


@every
def test_identifiers_are_left_out_unless_listed(family, tmp_path):
    X, y = survey(n_rows=200)
    X["name"] = [f"person {i}" for i in range(200)]
    with pytest.warns(UserWarning, match="'name' is left out"):
        model = make(family).fit(X, y)
    np.testing.assert_array_equal(model.predict(X.drop(columns="name")), model.predict(X))
    model.save(tmp_path / "model.json")
    assert "person" not in (tmp_path / "model.json").read_text()
    with warnings.catch_warnings(action="error"):
        assert not make(family, nominal=["name"]).fit(X, y).schema_.columns[-1].unused
        assert not make(family).fit(X, y, frequency=np.full(200, 3)).schema_.columns[-1].unused


@every
def test_fifty_levels_and_five_classes(family):
    level = np.random.default_rng(0).integers(0, 50, 3000)
    X = pd.DataFrame({"x": level.astype(str)})
    assert make(family).fit(X, level % 5).score(X, level % 5) > 0.75


def test_default_cart_keeps_a_split_that_changes_no_prediction():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"group": np.repeat(["a", "b"], 500), "noise": rng.normal(size=1000)})
    y = rng.random(1000) < np.repeat([0.02, 0.3], 500)
    assert same_partition(cc.CARTClassifier().fit(X, y).apply(X), X["group"])


@single
@pytest.mark.parametrize("seed", range(3))
def test_ties_go_to_the_first_column_and_the_lowest_cut(family, seed):
    x = np.random.default_rng(seed).permutation(np.repeat([0.0, 1.0, 2.0], 200))
    X = pd.DataFrame({"first": x, "second": -x, "third": x})
    nodes = make(family, max_depth=1).fit(X, x == 1, np.full(600, 0.1)).nodes()
    assert (nodes["variable"][0], nodes["n"][1]) == ("first", 200)


def test_a_tree_thousands_of_levels_deep(tmp_path):
    X, y = np.arange(3000.0)[:, None], np.arange(3000) % 2
    model = cc.CARTClassifier(prune=None, min_samples_split=2, min_samples_leaf=1).fit(X, y)
    assert model.get_depth() == 2999 and len(model.summary().splitlines()) == 6000
    assert len(model.segments()) == 3000
    model.save(tmp_path / "deep.json")
    np.testing.assert_array_equal(cc.load(tmp_path / "deep.json").predict(X), y)


@single
@pytest.mark.parametrize(
    "values", [(0.002, 0.003), (1.0000001, 1.0000002), (0.1, np.nextafter(0.1, 1))]
)
def test_a_printed_cut_routes_the_training_rows(family, values):
    X = np.repeat(values, 100)[:, None]
    model = make(family).fit(X, X[:, 0] > values[0])
    cut = float(re.fullmatch("x0 ≤ (.*)", model.nodes()["condition"][1])[1])
    assert values[0] <= cut < values[1]


@single
def test_dates_print_as_dates_and_control_characters_are_spelled_out(family):
    day = pd.Series(np.repeat(pd.to_datetime(["2024-03-01", "2024-03-02"]), 100))
    assert "day ≤ 2024-03-01:" in make(family).fit(day.to_frame("day"), day.dt.day).summary()
    X = pd.DataFrame({"x": np.repeat(["\x1b[2J", "a\nb"], 100)})
    assert make(family).fit(X, X["x"]).summary().replace("\n", "").isprintable()


@every
def test_limits_are_refused_with_what_to_do(family):
    X = pd.DataFrame({"zip": pd.Categorical(np.arange(140_000) // 2)})
    with pytest.raises(ValueError, match=r"'zip' has 70,000 levels.*Merge"):
        make(family).fit(X, np.arange(140_000) % 2)
    X = np.zeros((2002, 1))
    with pytest.raises(ValueError, match=r"1,001 classes.*regressor"):
        make(family).fit(X, np.arange(2002) // 2)
    with pytest.raises(ValueError, match=r"continuous.*regressor"):
        make(family).fit(X, np.arange(2002) % 3 / 2)


def test_mistyped_and_unordered_columns_are_explained():
    X, y = survey()
    with pytest.raises(ValueError, match="Did you mean 'colour'"):
        cc.CARTClassifier(nominal=["color"]).fit(X, y)
    with pytest.raises(ValueError, match="'colour' holds text, so its order"):
        cc.CARTClassifier(ordinal=["colour"]).fit(X, y)
    with pytest.raises(ValueError, match="'colour' leaves out"):
        cc.CARTClassifier(ordinal={"colour": ["u"]}).fit(X, y)


@every
def test_sparse_input_gives_the_dense_result(family):
    rng = np.random.default_rng(0)
    X = rng.integers(-2, 5, (500, 4)) * (rng.random((500, 4)) < 0.4)
    y = X[:, 0] + rng.normal(size=500) > 0.5
    dense, thin = make(family).fit(X, y), make(family).fit(sparse.csr_array(X), y)
    assert grown(dense) == grown(thin)
    np.testing.assert_allclose(output(thin, sparse.csc_matrix(X)), output(dense, X))


@every
def test_fitting_changes_no_input(family):
    rng = np.random.default_rng(0)
    X = mixed_table(rng, 300)
    given = X, outcome(rng, X, 0), rng.lognormal(size=300)
    copies = [part.copy() for part in given]
    make(family, "Regressor").fit(*given).predict(X)
    assert all(pd.DataFrame(a).equals(pd.DataFrame(b)) for a, b in zip(given, copies, strict=True))


@pytest.mark.parametrize(("fitted", "given"), [(bool, int), (bool, float), (int, bool)])
def test_booleans_match_zero_and_one(fitted, given):
    X, y = pd.DataFrame({"owns": [True] * 60 + [False] * 90}), ["a"] * 60 + ["b"] * 90
    model = cc.CHAIDClassifier(nominal=["owns"]).fit(X.astype(fitted), y)
    assert model.predict(X.astype(given)).tolist() == y
