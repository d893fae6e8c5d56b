from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pictures import HOSTILE, QUESTION, awkward_survey, faults, words
from scipy.stats import chi2_contingency
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score

import chaidcart as cc
from chaidcart.plot.style import unlisted_figures


@pytest.fixture(autouse=True)
def _no_pyplot():
    with unlisted_figures():
        yield


@pytest.fixture(scope="module")
def rows():
    survey = cc.datasets.anes()
    return survey.drop(columns="vote"), survey["vote"]


@pytest.fixture(scope="module")
def cart(rows):
    return cc.CARTClassifier().fit(*rows)


@pytest.fixture(scope="module")
def awkward():
    data = awkward_survey(1500)
    X, y = data.drop(columns="answer"), data["answer"]
    return cc.CARTClassifier(prune=0.003).fit(X, y), X, y


def curves(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def ticks_by_row(ax):
    return [sorted(segment[0, 0] for segment in row.get_segments()) for row in ax.collections]


CHARTS = {
    "gains": lambda m, X, y, **ax: cc.plot.gains(m, X, y, **ax),
    "lift": lambda m, X, y, **ax: cc.plot.lift(m, **ax),
    "importance": lambda m, X, y, **ax: cc.plot.importance(m, **ax),
    "pruning": lambda m, X, y, **ax: cc.plot.pruning(m, **ax),
    "candidates": lambda m, X, y, **ax: cc.plot.candidates(m, **ax),
    "dependence": lambda m, X, y, **ax: cc.plot.partial_dependence(m, X, "job", **ax),
    "hostile levels": lambda m, X, y, **ax: cc.plot.partial_dependence(m, X, "income", **ax),
    "confusion": lambda m, X, y, **ax: cc.plot.confusion(m, X, y, **ax),
    "regions": lambda m, X, y, **ax: cc.plot.regions(m, X, y, variables=["job", "income"], **ax),
}


@pytest.mark.parametrize("name", CHARTS)
def test_charts_of_awkward_labels_are_clear_and_take_axes(awkward, name):
    assert faults(CHARTS[name](*awkward)) == []
    ax = Figure((9, 7)).add_subplot()
    assert CHARTS[name](*awkward, ax=ax) is ax
    assert ax.figure.axes == [ax]


def test_labels_reach_the_charts_as_they_are(awkward):
    assert QUESTION in words(cc.plot.importance(awkward[0]))
    assert {*HOSTILE, QUESTION, "_no", "$1-$2 <b>"} <= set(words(CHARTS["regions"](*awkward)))


def test_gains_and_lift_pass_through_each_segment(cart):
    table = cart.segments()
    for draw, wanted in [
        (cc.plot.gains, table["cumulative_event_share"]),
        (cc.plot.lift, table["cumulative_event_share"] / table["cumulative_share"]),
    ]:
        curve = curves(draw(cart))["Training"]
        assert np.interp(table["cumulative_share"], *curve.T) == pytest.approx(wanted, abs=0.003)


def test_importance_and_pruning_show_their_tables(cart):
    total = cart.importance()["total_reduction"].sort_values(ascending=False)
    ax = cc.plot.importance(cart, top=3)
    assert [bar.get_width() for bar in ax.patches] == total[:3].tolist()
    assert "Variable importance, top 3 of 9" in words(ax)
    shown, table = curves(cc.plot.pruning(cart)), cart.pruning_table()
    assert shown["Cross-validated ± 1 SE"].T.tolist() == [[*table.splits + 1], [*table.cv_error]]
    assert shown[f"Kept: {cart.get_n_leaves()} leaves"][0, 0] == cart.get_n_leaves()


def test_every_grouping_gets_its_own_p_value():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"half": rng.integers(2, size=1500), "g": rng.choice([*"abcd", None], 1500)})
    y = rng.random(1500) < 0.1 + 0.5 * X["half"] + 0.15 * (X["g"] == "a")
    model = cc.CHAIDClassifier().fit(X, y)
    inside, level = X["half"] == 1, X["g"].fillna("m")
    wanted = [
        -np.log10(chi2_contingency(pd.crosstab(level[inside].isin(group), y[inside]), False)[1])
        for size in range(1, 5)
        for group in combinations("abcd", size)
    ]
    assert ticks_by_row(cc.plot.candidates(model, 2, X=X, y=y))[0] == pytest.approx(sorted(wanted))
    with pytest.raises(ValueError, match="same X, y and design"):
        cc.plot.candidates(model, 2, X=X[:900], y=y[:900])


@pytest.mark.parametrize("node", [0, 2])
@pytest.mark.parametrize(
    "model",
    [
        cc.CHAIDClassifier(adjust="none"),
        cc.CHAIDClassifier(adjust="none", rebin=True),
        cc.CARTClassifier(prune=None, max_depth=2, priors=[0.8, 0.2], criterion="entropy"),
        cc.CARTClassifier(prune=None, max_depth=2, missing="surrogate"),
    ],
)
def test_the_best_of_every_candidate_is_the_one_offered(rows, model, node):
    X, y = rows[0][["party", "age", "tv_news"]], rows[1]
    X, units = X.assign(age=X["age"].mask(X.index % 5 == 0)), X.index % 3
    table = model.fit(X, y, frequency=units).candidates(node)
    offered = -table["log10_p_adjusted"] if "p_value" in table else table["improvement"]
    assert [bar.get_width() for bar in cc.plot.candidates(model, node).patches] == [*offered]
    ticks = ticks_by_row(cc.plot.candidates(model, node, X=X, y=y, frequency=units))
    assert [row[-1] for row in ticks] == pytest.approx([*offered])


def test_error_by_depth_agrees_with_cross_val_score(rows):
    model, cv = cc.CARTClassifier(prune=None), KFold(4)
    ax = cc.plot.error_by_depth(model, *rows, depths=[1, 4], cv=cv)
    assert faults(ax) == []
    model.set_params(max_depth=4)
    shown = curves(ax)
    wanted = 1 - cross_val_score(model, *rows, cv=cv).mean()
    assert shown["Cross-validated ± 1 SE"][1] == pytest.approx([4, wanted])
    assert shown["Training"][1] == pytest.approx([4, 1 - model.fit(*rows).score(*rows)])


def test_error_by_rounds_ends_at_the_forests_scores(rows):
    (X, y), weight = rows, np.arange(244) % 3
    forest = cc.RandomForestClassifier(n_estimators=15, oob_score=True).fit(X[:700], y[:700])
    ax = cc.plot.error_by_rounds(forest, X[700:], y[700:], sample_weight=weight)
    shown = curves(ax)
    assert shown["Given rows"][-1] == pytest.approx(
        [15, 1 - forest.score(X[700:], y[700:], weight)]
    )
    assert shown["Out of bag"][-1] == pytest.approx([15, 1 - forest.oob_score_])
    assert faults(ax) == []
    assert "Party identification" in words(cc.plot.importance(forest.permutation_importance(X, y)))
    assert forest.estimators_[0].plot(max_leaves=3).texts
    with pytest.raises(ValueError, match="estimators_"):
        cc.plot.tree(forest)


def test_error_by_rounds_shows_the_curve_that_boosting_kept(rows):
    model = cc.GradientBoostingClassifier(n_estimators=40, learning_rate=0.5, cv=3).fit(*rows)
    shown = curves(cc.plot.error_by_rounds(model))
    assert shown["Cross-validated ± 1 SE"][:, 1].tolist() == model.loss_curve_["cv"].tolist()
    assert shown[f"Kept: {model.n_estimators_} rounds"][0, 0] == model.n_estimators_
    assert "95% CI" not in words(model.estimators_[0].plot())  # a step has no interval
    with pytest.raises(ValueError, match="Pass X and y"):
        cc.plot.error_by_rounds(model.set_params(cv=None, n_estimators=2).fit(*rows))


def test_regions_show_each_models_own_predictions():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = np.where(X[:, 0] + 2 * X[:, 1] > 0, "up", "down")
    models = {"Tree": cc.CARTClassifier().fit(X, y), "Logistic": LogisticRegression().fit(X, y)}
    panels = cc.plot.regions(models, X, y)
    assert faults(panels) == []
    for ax, model in zip(panels, models.values(), strict=True):
        left, right, bottom, top = ax.images[0].get_extent()
        cells = ax.images[0].get_array()
        up, across = (np.indices(cells.shape).reshape(2, -1) + 0.5) / len(cells)
        centres = np.column_stack([left + across * (right - left), bottom + up * (top - bottom)])
        assert (model.classes_[cells.ravel()] == model.predict(centres)).all()
        assert sorted(map(tuple, ax.collections[-1].get_offsets())) == sorted(
            map(tuple, X[y == "up"])
        )
    with pytest.raises(ValueError, match="2 models but 1 Axes"):
        cc.plot.regions(models, X, y, ax=panels[0])


def test_partial_dependence_agrees_with_scikit_learn():
    X = np.random.default_rng(0).normal(size=(300, 3))
    model = cc.CARTRegressor(prune=None).fit(X, X[:, 0] * X[:, 1] + X[:, 1])
    grid, shown = cc.plot.partial_dependence(model, X, 1).lines[0].get_xydata().T
    assert shown == pytest.approx(
        partial_dependence(model, X, [1], custom_values={1: grid})["average"][0]
    )


def test_dates_are_drawn_as_dates():
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=900), "x": np.arange(900) % 7})
    model = cc.CARTRegressor().fit(X, y := (X["day"] > "2021-03-01") * 1.0)
    ax = cc.plot.partial_dependence(model, X, "day")
    days, shown = ax.lines[0].get_xydata().T
    assert abs(days[np.argmax(shown > 0.5)] - np.datetime64("2021-03-01").astype(int)) < 10
    for picture in ax, cc.plot.regions(model, X, y):
        assert "2021" in words(picture)
        assert faults(picture) == []


def test_confusion_keeps_the_order_of_the_categories(rows):
    X, y = rows[0].drop(columns="party"), rows[0]["party"]
    model = cc.CARTClassifier().fit(X, y)
    ax, order = cc.plot.confusion(model, X, y), y.cat.categories
    wanted = pd.crosstab(y, model.predict(X)).reindex(columns=order, fill_value=0)
    assert ax.images[0].get_array().tolist() == wanted.to_numpy().tolist()
    assert [" ".join(tick.get_text().split()) for tick in ax.get_yticklabels()] == [*order]
    assert faults(ax) == []


def test_large_numbers_are_written_out_but_years_are_not_separated():
    X = pd.DataFrame({"year": np.arange(1950, 2020).repeat(3)})
    ax = cc.plot.partial_dependence(cc.CARTRegressor().fit(X, 2e9 * (X["year"] > 1980)), X, "year")
    assert {"1980", "1,000,000,000"} <= set(words(ax))
    assert faults(ax) == []


def test_error_by_depth_names_a_model_without_a_depth(rows):
    with pytest.raises(ValueError, match="AdaBoostClassifier has no max_depth"):
        cc.plot.error_by_depth(cc.AdaBoostClassifier(), *rows)


def test_error_by_depth_takes_a_segmentation(rows):
    result = cc.segment(cc.datasets.anes(), "vote")
    shown = curves(cc.plot.error_by_depth(result, *rows, depths=[1], cv=2))
    error = 1 - cc.CHAIDClassifier(max_depth=1).fit(*rows).score(*rows)
    assert shown["Training"][0] == pytest.approx([1, error])


def test_an_event_may_be_named_as_it_was_to_segment(rows):
    X, y = rows
    result = cc.segment(X.assign(dole=(y == "Dole").astype(int)), "dole", event="1")
    assert cc.plot.gains(result, event="1").get_title("left") == "Gains: dole = 1"
    with pytest.raises(ValueError, match="This result's event is 1"):
        cc.plot.gains(result, event="0")


def test_regions_refuse_one_column_given_by_name_and_by_position(rows, cart):
    with pytest.raises(ValueError, match="Name the two columns"):
        cc.plot.regions(cart, *rows, variables=["age", list(rows[0]).index("age")])
