"""The time that the command takes to start, and the peak memory of a fit."""

import os
import subprocess
import sys
import tempfile
import tracemalloc

import numpy as np
from joblib import cpu_count

import chaidcart as cc
from benchmarks.cart import UNPRUNED
from benchmarks.chaid import nominal
from benchmarks.harness import check, continuous, seconds


def start_up():
    with tempfile.TemporaryDirectory() as cache:

        def demo():
            command = [sys.executable, "-m", "chaidcart", "demo"]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run(command, env=environment, check=True, capture_output=True)

        check("chaidcart demo, first ever", seconds(demo, 1), 20, " s")
        check("chaidcart demo, later", seconds(demo, 3, budget=10), 3, " s")


def memory():
    """What a fit allocates at its peak, less the model that it keeps, over the input as float64."""
    numbers, levels = continuous(200_000), nominal(200_000)
    rng = np.random.default_rng(1)
    cluster = rng.integers(2000, size=200_000)
    survey = {"sample_weight": rng.lognormal(size=200_000), "cluster": cluster}
    cases = {
        "CHAID, numbers": (cc.CHAIDClassifier(), numbers, {}),
        "CHAID, text": (cc.CHAIDClassifier(), (levels[0].astype(str), levels[1]), {}),
        "CHAID, survey design": (cc.CHAIDClassifier(), numbers, survey),
        "CART, pruned": (cc.CARTClassifier(), numbers, {}),
        "CART, fully grown": (cc.CARTClassifier(**UNPRUNED), numbers, {}),
        "CART, categories": (cc.CARTClassifier(), levels, {}),
        "CART, regression": (cc.CARTRegressor(), continuous(200_000, n_classes=0), {}),
        "ExtraTreesClassifier, categories": (cc.ExtraTreesClassifier(6, n_jobs=1), levels, {}),
    }
    for task, data in ("Classifier", numbers), ("Regressor", continuous(200_000, n_classes=0)):
        for family in "RandomForest", "ExtraTrees", "Bagging", "AdaBoost":
            for n_jobs in sorted({1, cpu_count()}):
                model = getattr(cc, family + task)(n_estimators=6, n_jobs=n_jobs)
                cases[f"{family + task}, {n_jobs} thread(s)"] = model, data, {}
    for name, (model, (X, y), design) in cases.items():
        model.fit(X, y, **design)  # compiling is not counted
        tracemalloc.start()
        model.fit(X, y, **design)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        check(f"{name}, 200,000 × 20", (peak - kept) / (8 * X.size), 2, "×")


CASES = [start_up, memory]
