"""What a second thread gains on large fits. Boosting has its own case."""

import numpy as np
from scipy import sparse

import chaidcart as cc
from benchmarks.cart import UNPRUNED
from benchmarks.chaid import nominal
from benchmarks.harness import check, continuous, seconds


def speed_up(case, model, x, y, **design):
    """The medians of five fits each, taken in turn, after one that is not counted."""

    def fit_seconds(n_jobs):
        return seconds(lambda: model.set_params(n_jobs=n_jobs).fit(x, y, **design), 1)

    fit_seconds(2)
    one, two = np.median([(fit_seconds(1), fit_seconds(2)) for _ in range(5)], axis=0)
    check(f"{case}, two threads", one / two, 1.7, "×", at_least=True)


def chaid():
    speed_up("CHAID, 4M × 20 numbers", cc.CHAIDClassifier(), *continuous(4_000_000))
    speed_up("CHAID, 10M × 20 categoricals", cc.CHAIDClassifier(), *nominal(10_000_000))


def survey():
    rng = np.random.default_rng(1)
    weight, cluster = rng.lognormal(0, 0.5, 2_000_000), rng.integers(2000, size=2_000_000)
    design = {"sample_weight": weight, "strata": cluster % 20, "cluster": cluster}
    for name, draw in ("numbers", continuous), ("categoricals", nominal):
        speed_up(f"survey CHAID, 2M × 20 {name}", cc.CHAIDClassifier(), *draw(2_000_000), **design)


def cart():
    x, y = continuous(2_000_000)
    for name, depth in ("depth 8", 8), ("fully grown", None):
        speed_up(f"CART, {name}, 2M × 20", cc.CARTClassifier(max_depth=depth, **UNPRUNED), x, y)
    model = cc.CARTClassifier(max_depth=8, **UNPRUNED)
    speed_up("CART, depth 8, 2M × 20 array", model, np.ascontiguousarray(x), y)
    speed_up("CART, depth 8, 2M × 20 categoricals", model, *nominal(2_000_000))
    speed_up("CART, 10 folds, 500k × 20", cc.CARTClassifier(), *continuous(500_000))


def cart_options():
    x, y = continuous(2_000_000)
    options = {
        "depth 3": {"max_depth": 3},
        "32 leaves": {"max_leaf_nodes": 32},
        "depth 5, surrogates": {"max_depth": 5, "missing": "surrogate"},
    }
    for name, given in options.items():
        speed_up(f"CART, {name}, 2M × 20", cc.CARTClassifier(**given, **UNPRUNED), x, y)
    model = cc.CARTClassifier(max_depth=8, **UNPRUNED)
    speed_up("CART, depth 8, a rare class, 2M × 20", model, x, y & (x["x0"] > 2))
    x = sparse.random_array((1_000_000, 300), density=0.03, format="csr", rng=0)
    score = x @ np.random.default_rng(0).normal(size=300)
    speed_up("CART, depth 8, sparse 1M × 300", model, x, score > np.median(score))


def ensembles():
    x, y = continuous(1_000_000)
    speed_up("forest of 8, 1M × 20", cc.RandomForestClassifier(8), x, y)
    speed_up("8 extra trees, 1M × 20", cc.ExtraTreesClassifier(8), x, y)
    speed_up("AdaBoost, 20 stumps, 1M × 20", cc.AdaBoostClassifier(n_estimators=20), x, y)
    for name, member in ("CART", cc.CARTClassifier(max_depth=3)), ("CHAID", cc.CHAIDClassifier()):
        model = cc.AdaBoostClassifier(member, n_estimators=10)
        speed_up(f"AdaBoost, 10 {name} trees of depth 3, 1M × 20", model, x, y)
    x, y = continuous(1_000_000, n_classes=0)
    speed_up("AdaBoost.R2, 20 stumps, 1M × 20", cc.AdaBoostRegressor(n_estimators=20), x, y)


CASES = [chaid, survey, cart, cart_options, ensembles]
