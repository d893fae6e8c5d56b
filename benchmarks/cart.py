"""One CART tree against scikit-learn, XGBoost's exact method and R's rpart."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from joblib import cpu_count
from sklearn import tree

import chaidcart as cc
from benchmarks.harness import check, continuous, fit_seconds, report, seconds

THREADS = sorted({1, cpu_count()})
UNPRUNED = {"prune": None, "min_samples_split": 2, "min_samples_leaf": 1}

RPART = """
library(rpart)
read <- function(i) data.frame(matrix(readBin(commandArgs(TRUE)[i], "double", 1e8), ncol = 21))
train <- read(1); test <- read(2); train$X21 <- factor(train$X21)
took <- system.time(fit <- rpart(X21 ~ ., train))[["elapsed"]]
cat(took, mean(predict(fit, test, type = "class") == test$X21))
"""


def against_scikit_learn():
    """scikit-learn grows a tree on one thread only."""
    (x, y), test = continuous(200_000), continuous(50_000, seed=1)
    for name, depth in ("depth 8", 8), ("fully grown", None):
        peer = tree.DecisionTreeClassifier(max_depth=depth, random_state=0)
        theirs = seconds(lambda peer=peer: peer.fit(x, y), 3, budget=8)
        for threads in THREADS:
            ours = cc.CARTClassifier(max_depth=depth, n_jobs=threads, **UNPRUNED)
            took = fit_seconds(ours, x, y)
            note = f"score {ours.score(*test):.3f} against {peer.score(*test):.3f}"
            report(f"CART, {name}, {threads} thread(s)", "scikit-learn", theirs, took, 12, note)


def against_xgboost():
    from xgboost import XGBClassifier

    (x, y), test = continuous(200_000), continuous(50_000, seed=1)
    one_tree = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "min_child_weight": 0}
    for threads in THREADS:
        peer = XGBClassifier(tree_method="exact", max_depth=8, n_jobs=threads, **one_tree)
        ours = cc.CARTClassifier(max_depth=8, n_jobs=threads, **UNPRUNED)
        times = [fit_seconds(model, x, y) for model in (peer, ours)]
        note = f"score {ours.score(*test):.3f} against {peer.score(*test):.3f}"
        report(f"CART, depth 8, {threads} thread(s)", "XGBoost exact", *times, 3, note)


def against_rpart():
    """Both with their defaults, and then ours with rpart's. R times only its own fit."""
    if not shutil.which("Rscript"):
        print("R is not installed: skipped.")
        return
    (x, y), test = continuous(200_000), continuous(50_000, seed=1)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("train", "test")]
        for path, part in zip(paths, [(x, y), test], strict=True):
            np.column_stack(part).T.tofile(path)
        command = ["Rscript", "-e", " ; ".join(RPART.strip().splitlines()), *paths]
        theirs, score = map(float, subprocess.check_output(command).split())
    like_rpart = {"prune": 0.01, "prune_on": "error", "missing": "surrogate", "max_depth": 30}
    for name, settings in ("defaults", {}), ("rpart's settings", like_rpart):
        for threads in THREADS:
            ours = cc.CARTClassifier(n_jobs=threads, **settings)
            took = fit_seconds(ours, x, y)
            note = f"score {ours.score(*test):.3f} against {score:.3f}"
            report(f"CART, 10 folds, {name}, {threads} thread(s)", "rpart", theirs, took, 5, note)


def small_data():
    for task, n_classes in ("Classifier", 2), ("Regressor", 0):
        frame, y = continuous(1000, 10, n_classes)
        models = getattr(tree, f"DecisionTree{task}")(), getattr(cc, f"CART{task}")(**UNPRUNED)
        for form, x in ("frame", frame), ("array", frame.to_numpy()):
            times = [seconds(lambda m=m, x=x, y=y: m.fit(x, y), 51) for m in models]
            report(f"CART{task}, fit 1,000 × 10, {form}", "scikit-learn", *times, 1)
            times = [seconds(lambda m=m, row=x[:1]: m.predict(row), 201) for m in models]
            report(f"CART{task}, predict one row, {form}", "scikit-learn", *times, 1)


def scaling():
    """Ten times the rows, by the medians of five fits."""
    small, large = continuous(200_000), continuous(2_000_000)
    for name, depth in ("depth 8", 8), ("fully grown", None):
        model = cc.CARTClassifier(max_depth=depth, n_jobs=1, **UNPRUNED)
        ratio = fit_seconds(model, *large, budget=30) / fit_seconds(model, *small)
        check(f"CART, {name}, 2M rows over 200k", ratio, 15, "×")


CASES = [against_scikit_learn, against_xgboost, against_rpart, small_data, scaling]
