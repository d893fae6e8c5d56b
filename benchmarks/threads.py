"""What a second thread gains on large fits. Unpruned CART and boosting have their own cases."""

import chaidcart as cc
from benchmarks.chaid import nominal
from benchmarks.harness import check, continuous, seconds


def speed_up(case, model, x, y):
    model.fit(x[:20_000], y[:20_000])
    one, two = (seconds(lambda n=n: model.set_params(n_jobs=n).fit(x, y), 7, 6) for n in (1, 2))
    check(f"{case}, two threads", one / two, 1.7, "×", at_least=True)


def chaid():
    speed_up("CHAID, 4M × 20 numbers", cc.CHAIDClassifier(), *continuous(4_000_000))
    speed_up("CHAID, 10M × 20 categoricals", cc.CHAIDClassifier(), *nominal(10_000_000))


def pruned():
    speed_up("CART, 10 folds, 500k × 20", cc.CARTClassifier(), *continuous(500_000))


def ensembles():
    x, y = continuous(1_000_000)
    speed_up("forest of 8, 1M × 20", cc.RandomForestClassifier(8), x, y)
    speed_up("8 extra trees, 1M × 20", cc.ExtraTreesClassifier(8), x, y)
    speed_up("AdaBoost, 20 stumps, 1M × 20", cc.AdaBoostClassifier(n_estimators=20), x, y)


CASES = [chaid, pruned, ensembles]
