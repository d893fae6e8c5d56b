"""CHAID against the PyPI package CHAID and scikit-learn, and under a survey design."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import chaidcart as cc
from benchmarks import harness
from benchmarks.harness import check, continuous, report, seconds

ANSWERS = [
    *("no", "yes", "Strongly agree", "Agree", "Neither agree nor disagree", "Disagree"),
    *("Strongly disagree", "North", "South East", "Other", "Don't know", "Refused"),
]


def nominal(n_rows, seed=0):
    """Twenty categorical columns of 2 to 12 levels, of which five move the event rate."""
    rng = np.random.default_rng(seed)
    codes = [rng.integers(levels, size=n_rows) for levels in np.resize(np.arange(2, 13), 20)]
    effects = codes[0] + codes[3] % 2 + (codes[7] % 3 == 0) + (codes[10] > 5) * (codes[12] > 0)
    X = pd.DataFrame({f"x{j}": pd.Categorical(column) for j, column in enumerate(codes)})
    return X, (rng.random(n_rows) < 0.15 + 0.1 * effects).astype(int)


fit_seconds = partial(harness.fit_seconds, repeats=7)


def log_loss(rates, y):
    return -np.log(np.where(y, rates, 1 - rates)).mean()


def against_pypi(n_rows, form="", labels=None):
    """The peer is single-threaded. Each tree's log loss on its rows stands for its quality."""
    from CHAID import Tree

    X, y = nominal(n_rows)
    if form:
        X = X.apply(lambda x: x.cat.rename_categories(labels or str).astype(str))
    frame, trees = (X if form else X.astype(int)).assign(y=y), []

    def peer():
        settings = {"max_depth": 3, "min_parent_node_size": 100, "min_child_node_size": 50}
        trees.append(Tree.from_pandas_df(frame, dict.fromkeys(X, "nominal"), "y", **settings))
        trees[-1].build_tree()

    theirs = seconds(peer, 3)
    their_loss = log_loss(pd.Series(y).groupby(trees[0].node_predictions()).transform("mean"), y)
    for method in ("binary", "kass"):
        for n_jobs, threads in (1, "one thread"), (None, "all threads"):
            model = cc.CHAIDClassifier(method, n_jobs=n_jobs)
            ours = fit_seconds(model, X, y)
            note = (
                f"log loss {log_loss(model.predict_proba(X)[:, 1], y):.4f}, peer {their_loss:.4f}"
            )
            report(
                f"{method}, {n_rows:,} × 20{f' {form}' if form else ''}, {threads}",
                "CHAID",
                theirs,
                ours,
                50,
                note,
            )


def hundred_thousand():
    against_pypi(100_000)


def text():
    against_pypi(100_000, "text")


def worded():
    against_pypi(100_000, "words", ANSWERS.__getitem__)


def million():
    against_pypi(1_000_000)


def million_text():
    against_pypi(1_000_000, "text")


def small():
    for classes, ours, peer in (
        (2, cc.CHAIDClassifier, DecisionTreeClassifier(max_depth=3)),
        (0, cc.CHAIDRegressor, DecisionTreeRegressor(max_depth=3)),
    ):
        X, y = continuous(1000, 10, classes)
        theirs = fit_seconds(peer, X, y, repeats=200)
        for method in ("binary", "kass", "exhaustive"):
            case = f"{ours.__name__}, {method}, 1,000 × 10"
            report(case, "scikit-learn", theirs, fit_seconds(ours(method), X, y, repeats=200), 1)


def design():
    """The time of a weighted, stratified, clustered fit over that of the plain one."""
    rng = np.random.default_rng(1)
    weight = rng.lognormal(0, 0.5, 100_000)
    for name, (X, y) in {"nominal": nominal(100_000), "numeric": continuous(100_000)}.items():
        for n_jobs, threads in (1, "one thread"), (None, "all threads"):
            model = cc.CHAIDClassifier(n_jobs=n_jobs)
            for clusters in (100, 2000, 20_000):
                cluster = rng.integers(clusters, size=len(y))
                ours = fit_seconds(model, X, y, weight, strata=cluster % 20, cluster=cluster)
                plain = fit_seconds(model, X, y)
                check(
                    f"100,000 × 20 {name}, {clusters:,} clusters, {threads}", ours / plain, 5, "×"
                )


def design_otherwise():
    """The same ratio for other targets and for the multiway methods, on one thread."""
    rng = np.random.default_rng(1)
    weight, noise = rng.lognormal(0, 0.5, 100_000), rng.normal(size=100_000)
    for name, (X, y) in {"nominal": nominal(100_000), "numeric": continuous(100_000)}.items():
        fits = {
            "regression": (cc.CHAIDRegressor(n_jobs=1), y + 0.3 * noise),
            "4 classes": (cc.CHAIDClassifier(n_jobs=1), 2 * y + (noise > 0)),
            "7 classes": (
                cc.CHAIDClassifier(n_jobs=1),
                np.digitize(y + noise, np.arange(-2, 4) / 2),
            ),
            "kass": (cc.CHAIDClassifier("kass", n_jobs=1), y),
            "exhaustive": (cc.CHAIDClassifier("exhaustive", n_jobs=1), y),
        }
        for kind, (model, target) in fits.items():
            for clusters in (100, 2000, 20_000):
                cluster = rng.integers(clusters, size=len(y))
                ours = fit_seconds(model, X, target, weight, strata=cluster % 20, cluster=cluster)
                ratio = ours / fit_seconds(model, X, target)
                check(f"{name}, {kind}, {clusters:,} clusters", ratio, 5, "×")


def many_levels():
    """One node's merging of 1,000 levels."""
    rng = np.random.default_rng(2)
    level = rng.integers(1000, size=100_000)
    X = pd.DataFrame({"place": pd.Categorical(level)})
    z = rng.normal(0, 0.3, 1000)[level] + rng.normal(size=len(level))
    grade = np.digitize(z, [-1, 0, 0.5, 1])
    targets = {
        "two classes": (cc.CHAIDClassifier, z > 0),
        "five classes": (cc.CHAIDClassifier, grade),
        "ordered classes": (cc.CHAIDClassifier, pd.Categorical(grade, ordered=True)),
        "numeric": (cc.CHAIDRegressor, z),
    }
    for method in ("kass", "exhaustive"):
        for name, (estimator, y) in targets.items():
            taken = fit_seconds(estimator(method, max_depth=1), X, y, repeats=1)
            check(f"{method}, 1,000 levels, {name}", taken, 1, " s")


CASES = [
    hundred_thousand,
    text,
    worded,
    million,
    million_text,
    small,
    design,
    design_otherwise,
    many_levels,
]
