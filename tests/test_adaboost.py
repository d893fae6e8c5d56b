import numpy as np
import pytest
from scipy import stats
from sklearn import ensemble, tree
from sklearn.datasets import make_classification, make_friedman1

import chaidcart as cc
from chaidcart.data.design import Design
from chaidcart.ensemble.sampling import weighted_bootstrap
from chaidcart.threads import Pool

F, NUMBER = make_friedman1(1500, 6, noise=1.0, random_state=0)


@pytest.mark.parametrize(("n_classes", "rate"), [(2, 1.0), (4, 0.5)])
def test_samme_takes_scikit_learns_rounds(n_classes, rate):
    x, y = make_classification(500, 6, n_informative=4, n_classes=n_classes, random_state=0)
    x, weight = x.astype(np.float32), np.random.default_rng(0).uniform(1, 5, 500)
    settings = {"n_estimators": 25, "learning_rate": rate}
    peer = ensemble.AdaBoostClassifier(**settings).fit(x, y, weight)
    for base in None, tree.DecisionTreeClassifier(max_depth=1):
        ours = cc.AdaBoostClassifier(base, **settings).fit(x, y, weight)
        np.testing.assert_allclose(ours.estimator_errors_, peer.estimator_errors_)
        np.testing.assert_allclose(ours.estimator_weights_, peer.estimator_weights_)
        np.testing.assert_allclose(ours.decision_function(x), peer.decision_function(x), atol=1e-12)
        for method in "staged_predict", "staged_decision_function":
            stages = [list(getattr(model, method)(x)) for model in (ours, peer)]
            np.testing.assert_allclose(*stages, atol=1e-12)


def test_frequencies_are_repeated_rows():
    frequency = np.random.default_rng(0).integers(4, size=len(F))
    rows = np.repeat(np.arange(len(F)), frequency)
    y = NUMBER > 14
    counted = cc.AdaBoostClassifier(n_estimators=10).fit(F, y, frequency=frequency)
    repeated = cc.AdaBoostClassifier(n_estimators=10).fit(F[rows], y[rows])
    np.testing.assert_allclose(counted.estimator_weights_, repeated.estimator_weights_)


@pytest.mark.parametrize("rate", [0.01, 1.0])
def test_a_perfect_stump_stops_and_is_sure(rate):
    y = F[:, 0] > 0.5
    model = cc.AdaBoostClassifier(learning_rate=rate).fit(F, y)
    assert len(model.estimators_) == 1 and np.isfinite(model.estimator_weights_).all()
    np.testing.assert_allclose(model.predict_proba(F)[:, 1], y, atol=1e-6)
    model = cc.AdaBoostRegressor(learning_rate=rate).fit(y[:, None], 0.1 + y)
    assert model.estimator_errors_.tolist() == [0]
    np.testing.assert_allclose(model.predict(y[:, None]), 0.1 + y)


@pytest.mark.parametrize("shares", [[5, 5], [7, 3], [4, 4, 4], [1]])
def test_a_useless_learner_stops_at_the_class_shares(shares):
    y = np.repeat(np.arange(len(shares)), shares)
    model = cc.AdaBoostClassifier().fit(np.ones((len(y), 1)), y)
    assert len(model.estimators_) == 1
    np.testing.assert_allclose(model.predict_proba([[1.0]])[0], np.divide(shares, len(y)))
    assert np.isfinite(model.decision_function([[1.0]])).all()


def test_a_huge_learning_rate_stays_finite():
    model = cc.AdaBoostClassifier(n_estimators=200, learning_rate=1e4).fit(F, NUMBER > 14)
    assert np.isfinite(model.estimator_weights_).all()
    np.testing.assert_allclose(model.predict_proba(F).sum(axis=1), 1)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_follows_druckers_recipe(loss):
    model = cc.AdaBoostRegressor(n_estimators=8, loss=loss, learning_rate=0.7).fit(F, NUMBER)
    each = np.array([member.predict(F) for member in model.estimators_])
    weight, says = np.ones(len(F)), []
    for predicted in each:
        share = np.abs(predicted - NUMBER) / np.abs(predicted - NUMBER).max()
        losses = {"linear": share, "square": share**2, "exponential": 1 - np.exp(-share)}[loss]
        beta = 1 / (1 / np.average(losses, weights=weight) - 1)
        weight = weight * beta ** (0.7 * (1 - losses))
        says.append(-0.7 * np.log(beta))
    np.testing.assert_allclose(model.estimator_weights_, says)
    for count, stage in enumerate(model.staged_predict(F), 1):
        options = {"weights": says[:count], "method": "inverted_cdf"}
        np.testing.assert_array_equal(stage, np.quantile(each[:count], 0.5, axis=0, **options))
    np.testing.assert_array_equal(model.predict(F), stage)


@pytest.mark.parametrize("depth", [1, 3, None])
def test_r2_is_as_good_as_scikit_learns(depth):
    ours = cc.CARTRegressor(max_depth=depth, min_samples_split=2, min_samples_leaf=1)
    peer = tree.DecisionTreeRegressor(max_depth=depth)

    def score(kind, base):
        models = [kind(base, random_state=seed).fit(F[:500], NUMBER[:500]) for seed in range(4)]
        return np.mean([model.score(F[500:], NUMBER[500:]) for model in models])

    expected = score(ensemble.AdaBoostRegressor, peer)
    assert score(cc.AdaBoostRegressor, ours) == pytest.approx(expected, abs=0.03)


def test_importance_is_weighted_by_round():
    model = cc.AdaBoostClassifier(n_estimators=12).fit(F, NUMBER > 14)
    pairs = zip(model.estimator_weights_, model.estimators_, strict=True)
    expected = sum(say * stump.importance()["total_reduction"] for say, stump in pairs)
    np.testing.assert_allclose(model.importance()["total_reduction"][expected.index], expected)


@pytest.mark.parametrize("model", [cc.AdaBoostClassifier, cc.AdaBoostRegressor])
def test_blocks_of_rows_change_only_rounding_and_threads_nothing(model, monkeypatch):
    X, y = make_classification(6000, random_state=0)
    given = {"sample_weight": np.linspace(1, 3, 6000), "frequency": 1 + np.arange(6000) % 3}
    # Without strata, a regressor's blocks draw their own samples.
    strata = np.arange(6000) % 2 if model is cc.AdaBoostRegressor else None

    def errors(n_jobs, strata=None):
        fitted = model(n_estimators=8, n_jobs=n_jobs).fit(X, y, **given, strata=strata)
        return fitted.estimator_errors_

    whole = errors(1, strata)
    monkeypatch.setattr("chaidcart.threads._BLOCK_ROWS", 700)
    np.testing.assert_allclose(errors(1, strata), whole, rtol=1e-10)
    np.testing.assert_array_equal(errors(3, strata), errors(1, strata))
    np.testing.assert_array_equal(errors(3), errors(1))


@pytest.mark.parametrize("member", [cc.CHAIDClassifier(), cc.CARTClassifier(max_leaf_nodes=5)])
def test_threads_that_share_each_member_change_no_bit(member):
    X, y = make_classification(220_000, 10, random_state=0)
    one, three = (cc.AdaBoostClassifier(member, n_estimators=3, n_jobs=n) for n in (1, 3))
    assert np.array_equal(one.fit(X, y).estimator_errors_, three.fit(X, y).estimator_errors_)


@pytest.mark.parametrize("frequency", [None, 1.0 + np.arange(60) % 9])
def test_a_sample_drawn_in_blocks_is_multinomial_on_any_threads(frequency, monkeypatch):
    monkeypatch.setattr("chaidcart.threads._BLOCK_ROWS", 16)
    design, weight = Design(60, frequency), np.linspace(0.02, 1, 60) ** 2

    def draws(n_threads):
        rng = np.random.default_rng(0)
        with Pool(n_threads) as pool:
            return np.array([weighted_bootstrap(design, weight, rng, pool)[0] for _ in range(500)])

    drawn, shares = draws(1), design.units() * weight / (design.units() @ weight)
    assert np.array_equal(draws(3), drawn) and (drawn.sum(axis=1) == design.n_units).all()
    assert stats.chisquare(drawn.sum(axis=0), shares * drawn.sum()).pvalue > 0.001
    last_block = stats.binom(design.n_units, shares[45:].sum())
    assert drawn[:, 45:].sum(axis=1).var() == pytest.approx(last_block.var(), rel=0.2)
