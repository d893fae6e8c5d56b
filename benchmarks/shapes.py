"""Exact CART and forests against scikit-learn on many shapes of data, on one thread."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import chaidcart as cc
from benchmarks.boosting import flights_table
from benchmarks.cart import UNPRUNED
from benchmarks.harness import continuous, report, seconds

ROWS, TRAINING, TREES = 240_000, 200_000, 4


def compare(case, x, y, weight=None, must=3):
    """Fit on five sixths of the rows. The peer gets text as ordinal codes, as its docs advise."""
    task, cut = "Regressor" if y.dtype.kind == "f" else "Classifier", len(y) * 5 // 6
    share = 1 / 3 if task == "Regressor" else "sqrt"
    pairs = {
        "tree": (getattr(tree, f"DecisionTree{task}")(), getattr(cc, f"CART{task}")(**UNPRUNED)),
        "forest": [
            getattr(library, f"RandomForest{task}")(TREES, max_features=share)
            for library in (ensemble, cc)
        ],
    }
    text = [
        c for c in getattr(x, "columns", []) if str(x[c].dtype) in ("str", "String", "category")
    ]
    weights = {} if weight is None else {"sample_weight": weight[:cut]}
    train, test = (x[:cut], y[:cut]), (x[cut:], y[cut:])
    for name, (peer, ours) in pairs.items():
        peer.set_params(random_state=0)
        if text:
            encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
            peer = make_pipeline(
                make_column_transformer((encoder, text), remainder="passthrough"), peer
            )
        ours.set_params(n_jobs=1).fit(x[:200], y[:200])
        times = [seconds(lambda m=m: m.fit(*train, **weights)) for m in (peer, ours)]
        note = f"score {ours.score(*test):.3f} against {peer.score(*test):.3f}"
        report(f"{case}: {name}", "scikit-learn", *times, must, note)


def targets():
    for name, n_classes in (
        ("regression", 0),
        ("2 classes", 2),
        ("7 classes", 7),
        ("50 classes", 50),
    ):
        compare(name, *continuous(ROWS, n_classes=n_classes))
    compare("weights", *continuous(ROWS), np.random.default_rng(1).lognormal(size=ROWS))


def columns():
    x, y = continuous(ROWS)
    compare("30% missing", x.mask(np.random.default_rng(1).random(x.shape) < 0.3), y)
    compare("skewed", np.exp(3 * x), y)
    order = np.r_[np.argsort(x["x0"][:TRAINING]), TRAINING:ROWS]
    trends = {name: np.sort(x[name]) for name in x.columns[10:]}
    compare("sorted", x.iloc[order].assign(**trends), y[order])


def few_values():
    for name, n_classes in ("", 2), (", regression", 0), (", 7 classes", 7):
        x, y = continuous(ROWS, n_classes=n_classes)
        compare(f"2 to 5 values{name}", x.round().clip(0, 1 + np.arange(20) % 4, axis=1), y)
    x, y = continuous(ROWS // 2, 60)
    compare("60 indicators, most of them rare", 1.0 * (x > np.where(np.arange(60) < 6, 0, 1.5)), y)


def wide():
    compare("1,000 columns", *continuous(6000, 1000))
    x, y = continuous(24_000, 300)
    x = x.to_numpy() * (np.abs(x.to_numpy()) > np.where(np.arange(300) < 6, 0.5, 2.4))
    compare("sparse, 300 columns, 3% filled", sparse.csr_array(x), y)


def word_counts():
    """Thirty words to a row, from a long-tailed vocabulary."""
    rng, n_rows = np.random.default_rng(0), 24_000
    rows = np.arange(n_rows, dtype=np.int32).repeat(30)
    for size in 10_000, 100_000:
        words = (size * rng.random(len(rows)) ** 3).astype(np.int32)
        x = sparse.csr_array((rng.integers(1, 4, len(rows)) * 1.0, (rows, words)), (n_rows, size))
        score = x @ rng.normal(size=size)
        y = (score > np.median(score)) * 1
        compare(f"counts of {size:,} words", x, y)
        models = (library.RandomForestClassifier(TREES, n_jobs=1) for library in (ensemble, cc))
        times = [seconds(partial(model.fit(x, y).predict, x)) for model in models]
        report(f"counts of {size:,} words: forest, predict", "scikit-learn", *times, 1)


def wide_prediction():
    x, y = continuous(6000, 1000)
    for name, rows in {"frame": x, "array": np.ascontiguousarray(x)}.items():
        times = []
        for library in ensemble, cc:
            model = library.RandomForestClassifier(10, n_jobs=1).fit(rows[:1000], y[:1000])
            times.append(seconds(lambda m=model, new=rows[1000:]: m.predict(new), 21))
        report(f"predict 5,000 × 1,000, {name}: ten trees", "scikit-learn", *times, 1)


def text():
    rng = np.random.default_rng(1)
    x, y = continuous(ROWS, 10, n_classes=0)
    for levels in 5, 12, 50, 1000:
        level = rng.integers(0, levels, ROWS)
        x[f"text{levels}"] = pd.Series(level).map("level {}".format)
        y += 0.5 * rng.normal(size=levels)[level]
    compare("text of up to 1,000 levels, pandas", x, (y > np.median(y)) * 1)
    compare("the same, regression, polars", pl.from_pandas(x), y)
    compare("the same, 7 classes", x, pd.qcut(y, 7, labels=False))


def flights():
    x, delay = flights_table()
    order = np.random.default_rng(0).permutation(len(x))
    compare("nycflights13, late or not", x.iloc[order], (delay[order] > 15) * 1)
    compare("nycflights13, 4 classes", x.iloc[order], np.digitize(delay[order], [-10, 0, 30]))
    compare("nycflights13, delay", x.iloc[order], delay[order])


def few_rows():
    compare("200 rows", *continuous(240, 10), must=1)


def many_rows():
    """Ten million rows, to depth 4, as scikit-learn needs minutes for more."""
    x, y = continuous(10_000_000, 6)
    models = (
        tree.DecisionTreeClassifier(max_depth=4),
        cc.CARTClassifier(max_depth=4, n_jobs=1, **UNPRUNED),
    )
    models[1].fit(x[:200], y[:200])
    times = [seconds(lambda m=m: m.fit(x, y), 1) for m in models]
    report("10M × 6, depth 4: tree", "scikit-learn", *times, 3)


CASES = [
    *(targets, columns, few_values, wide, word_counts),
    *(wide_prediction, text, flights, few_rows, many_rows),
]
