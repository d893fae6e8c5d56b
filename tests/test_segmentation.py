import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from test_segments import BUYS, DESIGN, SPEND, X
from test_survey import textbook

import chaidcart as cc
from chaidcart.analysis import wording

DATA = X.assign(buys=BUYS)
SURVEY = DATA.assign(w=DESIGN["sample_weight"], h=DESIGN["strata"], psu=DESIGN["cluster"])
ROLES = {"weight": "w", "strata": "h", "cluster": "psu"}


def design_of(frame):
    return {"sample_weight": frame["w"], "strata": frame["h"], "cluster": frame["psu"]}


def test_the_tree_grows_on_one_part_and_is_reported_on_the_other():
    result = cc.segment(DATA, "buys")
    table, held, leaf = result.table, result.held_out, result.model.apply(DATA)
    assert held.sum() == 450 and "the rarer class" in str(result) and result.event == "yes"
    by_hand = cc.CHAIDClassifier().fit(X[~held], BUYS[~held])
    pd.testing.assert_frame_equal(result.model.nodes(), by_hand.nodes())
    assert table.index.equals(by_hand.segments().index)
    np.testing.assert_allclose(table["train_rate"], by_hand.segments()["rate"])
    np.testing.assert_allclose(table["share"], np.bincount(leaf)[table.index] / len(DATA))
    honest = ["n", "rate", "se", "ci_low", "ci_high", "lift", "event_share"]
    expected = by_hand.segments(X[held], BUYS[held]).loc[table.index, honest]
    pd.testing.assert_frame_equal(table[honest], expected)
    assert (table["n"] + table["train_n"]).equals(table["total_n"])
    assert result.nodes["rate"][0] == (BUYS[held] == "yes").mean()
    assert all(rule in str(result) for rule in table["rule"])
    pd.testing.assert_frame_equal(result.gains(), by_hand.gains(X[held], BUYS[held]))


def test_the_settings_repeat_the_result_and_the_seed_changes_it():
    result = cc.segment(SURVEY, "buys", nominal="grade", **ROLES)
    again = cc.segment(SURVEY, model=clone(result.model), **result.settings)
    pd.testing.assert_frame_equal(result.table, again.table)
    assert (cc.segment(SURVEY, "buys", random_state=1, **ROLES).held_out != result.held_out).any()


def test_clusters_are_held_out_whole():
    survey = SURVEY.assign(psu=np.arange(len(X)) % 25)
    result = cc.segment(survey, "buys", **ROLES)
    held = survey[result.held_out]
    assert (pd.Series(result.held_out).groupby([survey["h"], survey["psu"]]).nunique() == 1).all()
    assert result.model.feature_names_in_.tolist() == list(X) and "whole clusters" in str(result)
    expected = result.model.segments(held, held["buys"], **design_of(held))
    np.testing.assert_allclose(result.table["ci_low"], expected["ci_low"][result.table.index])


def test_with_few_clusters_each_part_is_a_domain():
    survey = SURVEY.assign(psu=SURVEY["psu"] % 4)
    survey.loc[:9, "psu"] = np.arange(10, 20)  # clusters that cannot be in both parts
    result = cc.segment(survey, "buys", **ROLES)
    assert "split within clusters" in str(result)
    for leaf, se in result.table["se"].items():
        inside = (result.model.apply(survey) == leaf) & result.held_out
        design = (column.to_numpy() for column in design_of(survey).values())
        assert se == pytest.approx(textbook(inside, (BUYS == "yes").to_numpy(float), *design)[1])


def test_an_aggregated_table_is_held_out_by_its_units():
    table = DATA.assign(old=X["age"] > 50).value_counts(["old", "region", "buys"]).reset_index()
    result = cc.segment(table, "buys", frequency="count")
    assert (result.table["n"].sum(), result.table["train_n"].sum()) == (450, 1050)
    assert (result.held_out < table["count"]).all() and len(result.table) > 2
    expected = result.model.segments(table, table["buys"], frequency=result.held_out)
    np.testing.assert_allclose(result.table["se"], expected["se"][result.table.index])


def test_without_a_holdout_the_output_says_it_is_optimistic():
    result = cc.segment(SURVEY, "buys", holdout=0, **ROLES)
    expected = cc.CHAIDClassifier().fit(X, BUYS, **DESIGN).segments()
    pd.testing.assert_frame_equal(result.table[list(expected)], expected)
    assert "optimistic" in str(result) and "optimistic" not in str(cc.segment(DATA, "buys"))
    assert set(result.splits["verdict"]) == {"not checked"}


def test_a_split_replicates_reverses_or_cannot_be_told():
    held = cc.segment(DATA, "buys").held_out
    old, stump = X["age"] > 50, cc.CARTClassifier(max_depth=1)

    def verdict(held_out_target):
        data = DATA.assign(buys=np.where(held, held_out_target, old))
        return cc.segment(data, "buys", model=stump).splits["verdict"].item()

    assert (verdict(old), verdict(~old)) == ("replicated", "reversed")
    assert verdict(X.index == X.index[held & old][0]) == "too few rows"


@pytest.mark.parametrize("y", [(BUYS == "yes").astype(float), SPEND + 1e6])
def test_a_two_way_split_is_tested_by_its_design_based_difference(y):
    survey = SURVEY.assign(buys=y, psu=np.arange(len(X)) % 25)
    stump = cc.CARTClassifier if y.nunique() == 2 else cc.CARTRegressor
    result = cc.segment(survey, "buys", model=stump(max_depth=1), **ROLES)
    held = survey[result.held_out]
    w, y, high = held["w"], held["buys"], result.model.apply(held) == result.table.index[0]
    means = [np.average(y[side], weights=w[side]) for side in (high, ~high)]
    score = w * np.where(high, (y - means[0]) / w[high].sum(), (means[1] - y) / w[~high].sum())
    totals = score.groupby([held["h"], held["psu"]]).sum().groupby(level=0)
    by_design = (totals.size() * totals.var()).sum()
    spread = np.average((y - np.average(y, weights=w)) ** 2, weights=w)
    pooled = spread * sum((w[side] ** 2).sum() / w[side].sum() ** 2 for side in (high, ~high))
    t = (means[0] - means[1]) / np.sqrt(max(by_design, pooled))
    split = result.splits.loc[0]
    assert split["difference"] == pytest.approx(means[0] - means[1])
    assert split["train_difference"] == pytest.approx(
        np.ptp(result.table.filter(regex="train_[rm]"))
    )
    assert split["p_holdout"] == pytest.approx(
        stats.t.sf(t, (totals.size() - 1).sum()), rel=1e-6, abs=0
    )


@pytest.mark.parametrize("shares", [None, [0.5, 0.5], [0.95, 0.05], [0.25] * 4])
def test_splits_of_noise_replicate_no_more_than_the_level_allows(shares):
    rng, n = np.random.default_rng(0), 20_000
    noise = pd.DataFrame(rng.normal(size=(n, 3))).assign(w=rng.lognormal(0, 0.7, n))
    noise["y"] = rng.choice(len(shares), n, p=shares) if shares else rng.lognormal(size=n)
    model = (cc.CARTClassifier if shares else cc.CARTRegressor)(prune=None)
    replicated = cc.segment(noise, "y", weight="w", model=model).splits["verdict"] == "replicated"
    assert len(replicated) > 400
    assert replicated.sum() <= stats.binom.ppf(0.99, len(replicated), 0.05)


def test_a_split_without_held_out_events_has_no_difference():
    held = cc.segment(DATA, "buys").held_out
    data = DATA.assign(buys=BUYS.mask(held, "no"))
    splits = cc.segment(data, "buys", model=cc.CARTClassifier(prune=None)).splits
    assert (splits["difference"].dropna() == 0).all() and set(splits["verdict"]) == {"too few rows"}


def test_a_multiway_split_of_classes_other_than_the_event_replicates():
    y = X["region"].where(np.arange(len(X)) % 10 > 0, "other")
    result = cc.segment(X.assign(y=y), "y", model=cc.CHAIDClassifier(method="kass", max_depth=1))
    assert (result.event, len(result.table)) == ("other", 4)
    assert result.splits["verdict"].item() == "replicated" and "% north" in str(result)


def test_rows_and_columns_that_are_left_out_are_named():
    survey = SURVEY.assign(row=np.arange(1, len(X) + 1), name=[f"p{i}" for i in range(len(X))])
    survey.loc[:6, ["buys", "w"]] = None
    survey.loc[7:9, "w"] = 0
    with pytest.warns(UserWarning, match="'name' is left out"):
        result = cc.segment(survey, "buys", **ROLES)
    text = result.summary()
    assert "7 rows with a missing target" in text and "3 rows with zero weight" in text
    assert "row (row number), name (identifier)" in text and "Read 1,500 rows" in text
    assert result.columns.query("role == 'predictor'").index.tolist() == list(X)
    assert result.columns["kind"][["age", "region", "grade"]].tolist() == [
        "numeric",
        "nominal",
        "ordinal",
    ]
    pd.testing.assert_frame_equal(result.table, cc.segment(SURVEY[10:], "buys", **ROLES).table)


@pytest.mark.parametrize(
    ("values", "left_out"),
    [
        (np.arange(100.0), True),
        (np.random.default_rng(0).permutation(100) + 1, True),
        (np.arange(100) * 3 // 2, True),
        (np.arange(100) // 2, False),
        (np.arange(100) ** 2, False),
        (np.arange(100) + 0.5, False),
    ],
)
def test_only_a_row_number_is_taken_for_one(values, left_out):
    data = DATA[:100].assign(x=values)
    assert ("x" not in cc.segment(data, "buys").settings["predictors"]) == left_out
    assert cc.segment(data, "buys", predictors=["x"]).settings["predictors"] == ["x"]
    assert "x" in cc.segment(data.assign(f=5), "buys", frequency="f").settings["predictors"]


@pytest.mark.parametrize(
    ("y", "options", "task"),
    [
        (BUYS == "yes", {}, "classification"),
        ((BUYS == "yes") + 0.5, {}, "classification"),
        ((BUYS == "yes").astype("Int64").mask(X.index < 5), {}, "classification"),
        (X["grade"], {}, "classification"),
        (X["age"] // 20, {}, "regression"),
        (X["age"] // 20, {"task": "classification"}, "classification"),
        (X["age"] // 20, {"ordinal": ["y"]}, "classification"),
        (X["age"] // 20, {"model": cc.CARTClassifier()}, "classification"),
        (BUYS == "yes", {"task": "regression"}, "regression"),
    ],
)
def test_the_task_is_chosen_and_named(y, options, task):
    result = cc.segment(X.assign(y=y), "y", **options)
    assert result.task == task and task in str(result) and len(result.table) > 1
    assert ("mean" if task == "regression" else "rate") in result.table


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "buy"}, "Did you mean 'buys'"),
        ({"weight": "W"}, "Did you mean 'w'"),
        ({"weight": "noise"}, "weight column 'noise' is missing"),
        ({"cluster": "noise"}, "cluster column 'noise' is missing"),
        ({"frequency": "w"}, "whole numbers"),
        ({"predictors": ["age", "buys"]}, "is the target"),
        ({"predictors": []}, "No column"),
        ({"event": "maybe"}, "Its classes are no, yes"),
        ({"holdout": 30}, "holdout is a share"),
        ({"task": "ranking"}, "task must be"),
        ({"task": "regression", "model": cc.CARTClassifier()}, "does classification"),
        ({"model": LogisticRegression()}, "single tree"),
        ({"data": "survey.csv"}, "chaidcart.read"),
        ({"data": SURVEY[:0]}, "No row"),
        ({"data": SURVEY[["age", "age", "buys"]]}, "appears 2 times"),
    ],
)
def test_a_faulty_call_names_its_cause(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cc.segment(**{"data": SURVEY, "target": "buys"} | options)


@pytest.mark.parametrize("target", ["buys", "age"])
@pytest.mark.parametrize("n", [1, 2, 3, 12])
@pytest.mark.parametrize("roles", [{}, ROLES])
def test_a_tiny_sample_gives_one_segment_and_says_why(target, n, roles):
    result = cc.segment(SURVEY[:n], target, **roles)
    assert len(result.table) == 1 and result.splits.empty and "No segments" in str(result)


def test_a_class_that_is_only_held_out_does_no_harm():
    y = BUYS.mask(X.index == cc.segment(DATA, "buys").held_out.argmax(), "once")
    for model in (None, cc.CARTClassifier(costs=1 - np.eye(3))):
        table = cc.segment(X.assign(y=y), "y", event="yes", model=model).table
        assert len(table) > 1 and table["rate_once"] @ table["n"] == pytest.approx(1)


def test_a_stratum_with_one_cluster_is_noted():
    survey = SURVEY.assign(psu=SURVEY["psu"].where(SURVEY["h"] > 0, 0))
    assert "1 stratum has a single cluster" in str(cc.segment(survey, "buys", **ROLES))


def test_an_ensemble_is_scored_and_says_that_it_has_no_segments():
    forest = cc.RandomForestClassifier(n_estimators=10)
    result = cc.segment(DATA, "buys", model=forest)
    assert "not a single tree" in result.summary() and result.table.empty
    assert result.performance["auc"] > 0.65 and not hasattr(forest, "schema_")
    for needs_a_tree in (result.gains, result.stability, lambda: result.select(0.5)):
        with pytest.raises(ValueError, match="not a single tree"):
            needs_a_tree()


def test_labels_cannot_move_the_terminal():
    data = DATA.replace({"north": "\x1b[2J", "yes": "\x1b[H"}).rename(columns={"age": "a\x1bge"})
    result = cc.segment(data, "buys")
    assert "\x1b" not in f"{result.summary()}{result.select(0.5)}{result.stability(2)}"


def test_a_pickled_result_keeps_its_figures_and_not_its_rows():
    result = cc.segment(pd.concat([DATA] * 40), "buys", model=cc.CHAIDClassifier(max_depth=2))
    pickled = pickle.dumps(result)
    assert len(pickled) < 40_000 and str(pickle.loads(pickled)) == str(result)


def test_a_result_is_edited_on_its_training_rows_and_checked_again():
    result = cc.segment(SURVEY, "buys", **ROLES)
    edited = result.collapse(0).split(0, "age", cuts=[50])
    held = SURVEY[result.held_out & (X["age"] > 50)]
    assert edited.table["rate"].iloc[0] == pytest.approx(
        np.average(held["buys"] == "yes", weights=held["w"])
    )
    assert edited.splits.loc[0, ["verdict", "manual"]].tolist() == ["replicated", True]
    assert "edited by hand" in str(edited) and "edited" not in str(result)


def test_a_selection_is_made_on_training_rates_and_reported_held_out():
    result = cc.segment(DATA, "buys")
    chosen = result.select(rate=result.table["train_rate"].iloc[1])
    assert chosen.segments == result.table.index[:2].tolist()
    assert chosen.mask(DATA).mean() == pytest.approx(chosen.share)


def test_performance_is_weighted_and_held_out():
    result = cc.segment(SURVEY, "buys", weight="w")
    held = SURVEY[result.held_out]
    truth, rate = held["buys"] == "yes", result.model.predict_proba(held)[:, 1]
    for name, score in {"auc": roc_auc_score, "brier": brier_score_loss}.items():
        assert result.performance[name] == pytest.approx(
            score(truth, rate, sample_weight=held["w"])
        )


@pytest.mark.parametrize("holdout", [0, 0.3])
@pytest.mark.parametrize("classify", [False, True])
def test_the_comparison_shows_what_a_stump_leaves_out(classify, holdout):
    rng = np.random.default_rng(0)
    y = (X["age"] - 50) / 9 + 3 * (X["region"] == "north") + rng.normal(size=len(X))
    stump = (cc.CHAIDClassifier if classify else cc.CHAIDRegressor)(max_depth=1)
    data = X.assign(y=y > 1 if classify else y)
    comparison = cc.segment(data, "y", model=stump, holdout=holdout).compare()
    scores = comparison.performance
    loss = scores["brier"] if classify else scores["rmse"] ** 2
    assert scores.index[:2].tolist() == ["tree", "random forest"] and "regression" in str(
        comparison
    )
    np.testing.assert_allclose(scores["loss_reduction"], loss["tree"] - loss, atol=1e-12)
    assert (scores["ci_low"][1:] > 0).all()
    assert classify or scores["rmse"].iloc[2] == pytest.approx(1, abs=0.1)
    assert set(comparison.importance.index[:2]) == {"age", "region"}
    assert comparison.importance.query("in_tree").index.tolist() == ["age"]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_held_out_mean_reaches_further_toward_a_long_tail(sign):
    survey = SURVEY.assign(buys=1e6 + sign * np.exp(3 * SPEND))
    result = cc.segment(survey, "buys", weight="w")
    held = survey[result.held_out]
    student = result.model.segments(held, held["buys"], sample_weight=held["w"])
    tail, other = ["ci_high", "ci_low"][::sign]
    for node, leaves in {0: student.index, student.index[0]: student.index[:1]}.items():
        rows, ours = held[np.isin(result.model.apply(held), leaves)], result.nodes.loc[node]
        scores = rows["w"] * (rows["buys"] - ours["mean"]) / rows["w"].sum()
        margin = stats.t.ppf(0.975, len(rows) - 1) * ours["se"]
        allowance = (scores**3).sum() / ours["se"] ** 2 * 1.44715
        assert ours[tail] - ours["mean"] == pytest.approx(sign * margin + allowance, rel=1e-5)
    np.testing.assert_allclose(result.table[other] - 1e6, student[other][result.table.index] - 1e6)


def test_a_forests_out_of_bag_rows_are_its_training_rows():
    result = cc.segment(DATA, "buys", model=cc.RandomForestClassifier(40, oob_score=True))
    assert len(result.model.oob_decision_function_) == result.sample.train_n


def test_a_pickled_result_leaves_behind_a_design_given_as_arrays():
    data = cc.datasets.anes()
    homes = [f"household {row // 8}" for row in range(len(data))]
    result = cc.segment(data, "vote", cluster=pd.Series(homes))
    stored = pickle.dumps(result)
    assert b"household 1" not in stored
    assert pickle.loads(stored).methods() == result.methods()


def test_a_weight_column_of_text_is_named():
    with pytest.raises(ValueError, match=r"^Column 'party' must hold numbers"):
        cc.segment(cc.datasets.anes(), "vote", weight="party")


def two_groups(sizes, events):
    """Counts of events in groups "a" and "b", as a table with frequencies."""
    counts = [*events, *np.subtract(sizes, events)]
    return pd.DataFrame({"group": list("abab"), "y": [1, 1, 0, 0], "count": counts})


@pytest.mark.parametrize(
    ("events", "top", "bottom"),
    [
        ((30_000, 1_000), "30.0%", "1.0%"),
        ((1_000, 10), "1.00%", "0.01%"),
        ((100, 0), "0.100%", "0.000%"),
        ((99_990, 99_500), "99.99%", "99.50%"),
    ],
)
def test_rates_near_either_end_get_more_decimals(events, top, bottom):
    data = two_groups([100_000] * 2, events)
    result = cc.segment(data, "y", event=1, frequency="count", holdout=0)
    assert f" {top} in the top one of 2 segments and {bottom} in the bottom" in result.finding


def test_a_selection_shows_a_rare_rate():
    result = cc.segment(two_groups([100_000] * 2, [40, 0]), "y", frequency="count", holdout=0)
    assert str(result.select(share=0.5)) == "50.0% of the population, rate 0.040%:\n[1] group = a"


@pytest.mark.parametrize(
    ("n", "shown"), [(50, "0.0%  0.0% to 7.1%"), (1000, "0.00%  0.00% to 0.37%")]
)
def test_without_events_the_interval_sets_the_decimals(n, shown):
    data = two_groups([n // 2] * 2, [0, 0]).astype({"y": "category"})
    data.loc[0, "count"] = 1
    model = cc.CHAIDClassifier(min_samples_split=2000)
    model.fit(data[["group"]], data["y"], frequency=data["count"])
    table = model.segments(data[["group"]][2:], data["y"][2:], frequency=data["count"][2:])
    assert shown in wording.aligned(wording.segments_for_reading(table))


def test_a_tiny_segment_is_not_printed_as_none_of_the_population():
    result = cc.segment(two_groups([60, 999_940], [50, 1000]), "y", frequency="count", holdout=0)
    assert "The top segment is 0.006% of the population" in result.finding
    assert " 0.006%  " in str(result)
    assert str(result.select(rate=0.5)).startswith("0.006% of the population, rate 83.3%:")


def test_bagging_of_another_librarys_estimator_prints_and_compares():
    model = cc.BaggingClassifier(LogisticRegression(), n_estimators=3)
    result = cc.segment(DATA, "buys", predictors=["age"], model=model)
    auc = roc_auc_score(
        BUYS[result.held_out], result.model.predict_proba(X[["age"]][result.held_out])[:, 1]
    )
    assert f"Held-out performance: auc {auc:.4g}," in result.summary()
    comparison = result.compare()
    assert comparison.performance.loc["BaggingClassifier", "auc"] == pytest.approx(auc)
    assert list(comparison.importance) == ["average_reduction", "splits", "total_reduction"]


def test_the_finding_calls_no_segment_top_whose_better_has_no_held_out_rows():
    result = cc.segment(DATA, "buys")
    result.table.loc[result.table.index[0], "rate"] = np.nan
    assert f"top one of the {len(result.table) - 1} segments with such rows" in result.finding
