"""CART against the trees that R's rpart grew."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit

import chaidcart as cc
from chaidcart.cart import assembly

CASES = [
    *("car90_anova", "cu_multiclass_gini", "hitters_anova", "kyphosis_gini", "kyphosis_loss"),
    *("kyphosis_prior_information", "nhanes_weighted_anova", "stagec_gini", "titanic_gini"),
    "wbc_information",
]


def with_strict_cuts(assemble):
    def strict(*given):
        tree = assemble(*given)
        splits = tree.splits
        ordered = np.repeat(~tree.schema.nominal[splits.variable], np.diff(splits.start))
        np.nextafter(splits.keys, -np.inf, out=splits.keys, where=ordered & (splits.keys < np.inf))
        return tree

    return strict


@pytest.fixture(params=CASES, scope="module")
def regrown(request, reference):
    case = json.loads((reference / "rpart" / f"{request.param}.json").read_text())
    levels = case["levels"] or {}
    data = pd.read_csv(
        reference / "data" / case["data"],
        dtype=dict.fromkeys(levels, str),
        keep_default_na=False,
        na_values=[""],
    )
    kept = np.array([leaf is not None for leaf in case["leaf_of_row"]])
    data = data[kept]
    X, y = data[list(case["predictors"])].copy(), data[case["target"]]
    for name, kind in case["predictors"].items():
        if kind != "numeric":
            X[name] = pd.Categorical(X[name], levels[name], ordered=kind == "ordinal")
    if case["classes"]:
        y = pd.Categorical(y.astype(str), case["classes"])
    y = np.log(y) if case["log_target"] else y
    weight = data[case["sample_weight"]] if case["sample_weight"] else None
    cv = PredefinedSplit(np.array(case["folds"])[kept].astype(int))
    model = getattr(cc, case["estimator"])(**case["params"], cv=cv).fit(X, y, weight)
    # rpart sends a held-out value that lies exactly on a cut to the right, and we to the left.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assembly.Assembler, "tree", with_strict_cuts(assembly.Assembler.tree))
        case["ours_with_strict_cuts"] = clone(model).fit(X, y, weight).pruning_table()
    theirs = np.array(case["leaf_of_row"])[kept].astype(int)
    return request.param, case, model, model.apply(X), theirs


def test_rows_fall_into_the_same_leaves(regrown):
    *_, ours, theirs = regrown
    assert len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs))


def test_cp_table(regrown):
    name, case, model, *_ = regrown
    table, expected = model.pruning_table(), pd.DataFrame(case["cptable"])
    if name == "titanic_gini":  # rpart only approximates the weakest link here
        expected["cp"] = expected["cp"].mask(np.isclose(expected["cp"], 0.011333, 1e-4), 0.0115)
    assert table["splits"].tolist() == expected["nsplit"].tolist()
    np.testing.assert_allclose(table["cp"], expected["cp"], rtol=1e-9)
    np.testing.assert_allclose(table["error"], expected["rel_error"], rtol=1e-9)


def test_cross_validation(regrown):
    name, case, *_ = regrown
    table, expected = case["ours_with_strict_cuts"], pd.DataFrame(case["cptable"])
    if name == "kyphosis_loss":  # rpart transposes the costs, so that even its root is not 1
        assert table["cv_error"][0] == pytest.approx(1)
        return
    if name == "cu_multiclass_gini":  # in one fold's largest tree, rpart drops the best surrogate
        table, expected = table[:-1], expected[:-1]
    np.testing.assert_allclose(table["cv_error"], expected["xerror"], rtol=1e-9)
    if not case["sample_weight"]:  # rpart takes weights for frequencies
        np.testing.assert_allclose(table["cv_se"], expected["xstd"], rtol=1e-9)


def test_importance_credits_surrogates(regrown):
    _, case, model, *_ = regrown
    expected = pd.Series(case["importance"]).reindex(model.feature_names_in_, fill_value=0)
    np.testing.assert_allclose(model.feature_importances_, expected / expected.sum(), atol=1e-9)


def test_root_competitors_and_surrogates(regrown):
    _, case, model, *_ = regrown
    root, offers = case["nodes"][0], model.candidates(0)["improvement"]
    expected = pd.Series({s["var"]: s["improve"] for s in [root["split"], *root["competitors"]]})
    ours = offers[expected.index]
    np.testing.assert_allclose(ours / offers.iloc[0], expected / expected.iloc[0], rtol=1e-9)
    surrogates = {model.schema_.names[s.variable]: s.figures for s in model.tree_.splits.at(0)[1:]}
    assert list(surrogates) == [s["var"] for s in root["surrogates"]]
    for s in root["surrogates"]:
        assert surrogates[s["var"]] == pytest.approx({"agree": s["agree"], "adj": s["adj"]})
