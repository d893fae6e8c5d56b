"""CHAID under sampling weights, strata and clusters."""

import json

import numpy as np
import pandas as pd
import pytest
from naive_chaid import design_p, mixed_sample, same_partition, two_way_splits

import chaidcart as cc

UNMERGED = {"method": "kass", "alpha_merge": 1, "alpha_split": 1, "min_samples_leaf": 1}


def chaid(y, **settings):
    return (cc.CHAIDRegressor if y.dtype.kind == "f" else cc.CHAIDClassifier)(**settings)


def design_of(kind, n):
    """The arguments of `fit`, and the same design spelt out row by row."""
    rng = np.random.default_rng(n)
    size = {"small": n // 2, "large": 24, "lonely": 24}.get(kind)
    cluster = rng.integers(size, size=n) if size else np.arange(n)
    strata = cluster % (1 if kind == "weights" else 4)
    if kind == "lonely":
        strata[cluster == 5] = 9
    given = {"sample_weight": rng.lognormal(0, 0.6, n)}
    given |= {} if kind == "weights" else {"strata": strata}
    given |= {"cluster": cluster} if size else {}
    return given, (given["sample_weight"], strata, cluster)


@pytest.mark.parametrize("kind", ["weights", "strata", "small", "large", "lonely"])
@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("method", ["binary", "kass", "exhaustive"])
def test_each_node_is_tested_as_a_domain_of_the_design(method, classes, kind):
    X, y = mixed_sample(classes, classes, n=1200)
    given, design = design_of(kind, len(y))
    model = chaid(y, method=method, alpha_split=1, max_depth=2).fit(X, y, **given)
    nodes, leaf = model.nodes(), model.apply(X)
    parent = nodes.parent.to_numpy(float)[leaf]
    child = np.where(parent == 0, leaf, parent)
    assert nodes.p_value[0] == pytest.approx(design_p(child, y, *design, child > 0), rel=1e-7)
    assert model.get_depth() == 2
    for node in np.unique(parent[parent > 0]):
        expected = design_p(leaf, y, *design, parent == node)
        assert nodes.p_value[node] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(("classes", "kind"), [(0, "large"), (2, "weights"), (3, "small")])
def test_each_variable_offers_its_smallest_design_based_p(classes, kind):
    X, y = mixed_sample(7, classes)
    given, design = design_of(kind, len(y))
    offers = chaid(y, adjust="none").fit(X, y, **given).candidates(0)
    for name in X:
        large = [s for s in two_way_splits(X[name]) if 50 <= s.sum() <= len(y) - 50]
        least = min(design_p(s, y, *design, s | ~s) for s in large)
        assert offers.p_value[name] == pytest.approx(least, rel=1e-7)


def test_tests_match_r(reference):
    for case in json.loads((reference / "survey.json").read_text())["cases"]:
        data = pd.read_csv(reference / "data" / case["data"]).dropna(subset=case["target"])
        given = {k: data[case[k]] for k in ("sample_weight", "strata", "cluster") if case[k]}
        X = data[[case["by"]]].astype("category")
        for column, level in (case["within"] or {}).items():
            X["within"] = data[column] == level
        model = cc.CHAIDClassifier(**UNMERGED, first_split=X.columns[-1])
        model.fit(X, data[case["target"]], **given)
        ours = model.candidates(2 if case["within"] else 0).loc[case["by"]]
        ours = ours[["statistic", "df", "df2", "p_value"]].tolist()
        assert ours == pytest.approx(list(case["test"].values()), rel=1e-8, abs=0)


def test_an_empty_cell_is_treated_as_r_treats_it():
    group = np.arange(300) % 3
    y = np.where(group == 0, 0, np.arange(300) % 7 // 5)
    given, design = design_of("large", 300)
    model = cc.CHAIDClassifier(**UNMERGED, max_depth=1).fit(group[:, None], y, **given)
    assert model.nodes().p_value[0] == pytest.approx(design_p(group, y, *design, group >= 0))


def test_ordered_classes_are_tested_by_their_mean_score():
    X, y = mixed_sample(8, 4, n=2000)
    labels = pd.Series(pd.Categorical.from_codes(y, ["low", "fair", "good", "best"], ordered=True))
    given, _ = design_of("small", len(y))
    ordered = cc.CHAIDClassifier().fit(X, labels, **given).candidates(0)
    scored = cc.CHAIDRegressor().fit(X, y, **given).candidates(0)
    pd.testing.assert_frame_equal(*(t.drop(columns="improvement") for t in (ordered, scored)))


@pytest.mark.parametrize("method", ["binary", "kass"])
@pytest.mark.parametrize("classes", [0, 2])
@pytest.mark.parametrize("kind", ["weights", "strata", "small"])
def test_scale_frequencies_and_zero_weights_change_nothing(method, classes, kind):
    X, y = mixed_sample(9, classes, n=800)
    given, _ = design_of(kind, len(y))
    frequency = np.random.default_rng(0).integers(3, size=len(y))
    rows = np.arange(len(y)).repeat(frequency)[::-1]
    model = chaid(y, method=method, alpha_split=1, rebin=True)
    expected = model.fit(X.iloc[rows], y[rows], **{k: v[rows] for k, v in given.items()}).nodes()
    assert len(expected) > 5
    for scale in (1000, 1e-6):
        scaled = given | {"sample_weight": given["sample_weight"] * scale * (frequency > 0)}
        nodes = model.fit(X, y, frequency=np.maximum(frequency, 1), **scaled).nodes()
        pd.testing.assert_frame_equal(nodes, expected, rtol=1e-7)

    data = model._training_data(
        X, y, given["sample_weight"], None, *map(given.get, ("strata", "cluster"))
    )
    regrown = model._grower(data)(frequency, given["sample_weight"], 0)
    assert regrown.details["p_value"] == pytest.approx(expected.p_value.to_numpy(), nan_ok=True)
    assert regrown.weight[0] == pytest.approx(frequency.sum())


def test_equal_weights_are_no_weights():
    X, y = mixed_sample(1, 2, n=2000)
    weighted = cc.CHAIDClassifier().fit(X, y, np.full(len(y), 3500.0))
    pd.testing.assert_frame_equal(weighted.nodes(), cc.CHAIDClassifier().fit(X, y).nodes())


@pytest.mark.parametrize("method", ["binary", "kass"])
@pytest.mark.parametrize("kind", [int, float])
def test_differences_between_single_clusters_are_no_evidence(method, kind):
    rng = np.random.default_rng(0)
    village = np.arange(30).repeat(200)
    y = (rng.random(len(village)) < rng.uniform(0.2, 0.8, 30)[village]).astype(kind)
    X = pd.DataFrame({"village": pd.Categorical(village), "size": rng.random(30)[village]})
    model = chaid(y, method=method, adjust="node")
    assert model.fit(X, y).get_n_leaves() > 1
    assert model.fit(X, y, cluster=village).get_n_leaves() == 1
    assert model.fit(X, y, cluster=village * 0).get_n_leaves() == 1


@pytest.mark.parametrize("method", ["binary", "kass", "exhaustive"])
@pytest.mark.parametrize("kind", [int, float])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_clear_effect_among_many_levels_is_found(method, kind, noise):
    rng = np.random.default_rng(0)
    level = rng.integers(90, size=6000)
    y = ((level % 3 == 0) ^ (rng.random(6000) < noise)).astype(kind)
    X = pd.DataFrame({"place": pd.Categorical(level)})
    model = chaid(y, method=method, max_depth=1).fit(X, y, **design_of("small", 6000)[0])
    assert same_partition(model.predict(X) > 0.5, level % 3 == 0)


def test_a_variable_of_many_levels_is_tested_by_design_and_pays_for_all_its_groupings():
    rng = np.random.default_rng(0)
    level = rng.integers(12, size=3000)
    y = (rng.random(3000) < 0.3 + 0.2 * (level % 2)) * 1
    given, design = design_of("large", 3000)
    X = pd.DataFrame({"place": pd.Categorical(level)})
    model = cc.CHAIDClassifier(adjust="predictor", max_depth=1).fit(X, y, **given)
    assert same_partition(model.apply(X), level % 2)
    expected = design_p(level % 2, y, *design, level >= 0)
    assert model.nodes().p_adjusted[0] == pytest.approx(expected * (2**11 - 1))


@pytest.mark.parametrize("seed", range(5))
def test_a_few_rows_that_hold_all_the_weight_prove_nothing(seed):
    rng = np.random.default_rng(seed)
    X, y, weight = rng.normal(size=(5000, 3)), rng.normal(size=5000), rng.lognormal(0, 40, 5000)
    assert cc.CHAIDRegressor().fit(X, y, weight).get_n_leaves() == 1
    assert cc.CHAIDClassifier().fit(X, y > 0, weight).get_n_leaves() == 1


def planted_steps(classes, steps, seed, n=20_000):
    """A target that rises with `steps`, in a design of few clusters."""
    rng = np.random.default_rng(seed)
    cluster = rng.integers(30, size=n)
    z = 0.5 * steps + rng.normal(0, 0.3, 30)[cluster] + rng.normal(size=n)
    y = np.digitize(z, [0.5, -0.5, -1][: classes - 1]) if classes else z
    return y, {"sample_weight": rng.lognormal(0, 0.5, n), "strata": cluster % 5, "cluster": cluster}


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("planted", [2, 3])
def test_exhaustive_merging_finds_the_planted_groups_among_few_clusters(classes, planted):
    level, found = np.arange(20_000) % 9, []
    for seed in range(10):
        y, design = planted_steps(classes, level % planted, seed)
        X = pd.DataFrame({"level": pd.Categorical(level)})
        leaf = chaid(y, method="exhaustive", max_depth=1).fit(X, y, **design).apply(X)
        found.append(same_partition(leaf, level % planted))
    assert sum(found) >= 7


@pytest.mark.parametrize("classes", [0, 2])
@pytest.mark.parametrize("missing_step", [1, 1.5])
def test_missing_values_stay_alone_only_if_they_differ(classes, missing_step):
    level, found = np.arange(20_000) % 3, []
    steps = np.array([0, 1, missing_step])[level]
    for seed in range(10):
        y, design = planted_steps(classes, steps, seed)
        X = pd.DataFrame({"x": np.array([0, 1, np.nan])[level]})
        leaf = chaid(y, method="kass", max_depth=1).fit(X, y, **design).apply(X)
        found.append(same_partition(leaf, steps))
    assert sum(found) >= 8


@pytest.mark.parametrize("method", ["kass", "exhaustive"])
@pytest.mark.parametrize("clusters", [8, 10, 12])
@pytest.mark.parametrize("ordered", [False, True])
def test_a_strong_effect_is_not_lost_to_more_groups_than_few_clusters_can_test(
    method, clusters, ordered
):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"strong": rng.normal(size=5000), "weak": rng.integers(2, size=5000)})
    y = 3 * X["strong"] + 0.5 * X["weak"] + rng.normal(size=5000)
    y = pd.qcut(y, 5, labels=range(5)) if ordered else y
    model = chaid(y, method=method, max_depth=1).fit(X, y, cluster=np.arange(5000) % clusters)
    assert model.nodes()["variable"][0] == "strong"
    assert model.get_n_leaves() == 1 + (clusters - 1) // 3


@pytest.mark.parametrize("clusters", [300, 30_000])
def test_a_long_survey_fit_has_the_right_estimates_on_any_threads(clusters):
    rng, n = np.random.default_rng(0), 510_000
    X, cluster = rng.integers(4, size=(n, 5)) * 1.0, rng.integers(clusters, size=n)
    y, weight = (X[:, 0] + X[:, 1]) / 9 + rng.normal(size=n), rng.lognormal(size=n)
    design = {"sample_weight": weight, "strata": cluster % 7, "cluster": cluster}
    one, three = (
        cc.CHAIDRegressor("kass", max_depth=2, n_jobs=n_jobs).fit(X, y, **design)
        for n_jobs in (1, 3)
    )
    assert one.candidates(1).equals(three.candidates(1)) and len(one.candidates(0)) == 5
    assert one.segments().equals(three.segments())
    pd.testing.assert_frame_equal(one.segments(), one.segments(X, y, **design), rtol=1e-9)


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize(
    "settings", [{}, {"method": "kass", "max_leaf_nodes": 7}, {"rebin": True, "max_depth": 4}]
)
def test_kept_estimates_are_those_of_the_training_rows_routed_anew(classes, settings):
    X, y = mixed_sample(1, classes, n=3000)
    given = design_of("small", len(y))[0]
    model = chaid(y, alpha_split=1, **settings).fit(X, y, **given)
    assert model.get_n_leaves() > 4
    pd.testing.assert_frame_equal(model.segments(), model.segments(X, y, **given))
