"""All estimators on random schemas, in forked workers, in threads and from a read-only install."""

import multiprocessing
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from estimators import FAMILIES, TREES, make, output, trees
from naive import mixed_table, outcome

import chaidcart as cc


def random_column(rng, n_rows):
    size = int(rng.choice([1, 2, 5, 18, 300]))
    level = rng.integers(0, size, n_rows)
    makers = [
        lambda: rng.normal(size=n_rows) * 10.0 ** rng.integers(-12, 12),
        lambda: level,
        lambda: np.where(rng.random(n_rows) < 0.9, 0, level),
        lambda: level % 2 == 0,
        lambda: [f"O'{i % 25}" for i in level],
        lambda: pd.Categorical(level % 30, ordered=True),
        lambda: pd.Timestamp("2020-01-01") + pd.to_timedelta(level, "D"),
    ]
    column = pd.Series(makers[rng.integers(len(makers))]())
    return column.mask(rng.random(n_rows) < rng.choice([0, 0, 0.1, 0.6]))


def random_settings(rng, family, n_rows):
    choices = {
        "CHAID": {"method": ["binary", "kass", "exhaustive"], "alpha_split": [0.5, 1.0]},
        "CART": {"missing": ["learn", "surrogate"], "prune": [None, "min"], "max_bins": [None, 8]},
    }.get(family, {"n_estimators": [1, 4]})
    if family in TREES:
        choices |= {
            "min_samples_split": [2],
            "min_samples_leaf": [1, 4],
            "max_leaf_nodes": [None, 6],
        }
    design = {
        "sample_weight": rng.lognormal(size=n_rows),
        "frequency": rng.integers(1, 4, n_rows),
        "strata": np.arange(n_rows) % 3,
        "cluster": rng.integers(0, 12, n_rows),
    }
    return (
        {name: values[rng.integers(len(values))] for name, values in choices.items()},
        {name: values for name, values in design.items() if rng.random() < 0.3},
    )


@pytest.mark.filterwarnings("ignore:Column")
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize("family", FAMILIES)
def test_random_schemas(family, task, seed, tmp_path):
    rng = np.random.default_rng([seed, FAMILIES.index(family), len(task)])
    n_rows = int(rng.choice([25, 150, 500]))
    both = pd.DataFrame(
        {f"v{j}": random_column(rng, 2 * n_rows) for j in range(rng.integers(1, 7))}
    )
    X = both[:n_rows]
    y = pd.factorize(X["v0"])[0] % 3 + rng.normal(size=n_rows)
    y = np.digitize(y, [0.5, 1.5][: rng.integers(1, 3)]) if task == "Classifier" else y
    settings, design = random_settings(rng, family, n_rows)
    model = make(family, task, **settings).fit(X, y, **design)

    model.save(tmp_path / "model.json")
    said = output(model, both)
    assert np.isfinite(said).all()
    np.testing.assert_array_equal(output(cc.load(tmp_path / "model.json"), both), said)
    if task == "Classifier":
        np.testing.assert_allclose(said.sum(axis=1), 1)

    member = trees(model)[-1]
    nodes, leaves = member.nodes(), member.apply(both)
    assert nodes["stopped"][leaves].notna().all()
    below = nodes.groupby("parent")["n"].sum()
    assert below.tolist() == nodes["n"][below.index].tolist()
    if family in TREES:
        reached = np.bincount(leaves[:n_rows], design.get("frequency"), len(nodes))
        np.testing.assert_array_equal(reached, nodes["n"].where(nodes["stopped"].notna(), 0))
    with duckdb.connect() as database:
        database.register("data", both.assign(row=range(len(both))))
        scored = database.sql(member.to_sql("duckdb")).df().sort_values("row")
    np.testing.assert_array_equal(scored["segment"], leaves)


def fit_on_threads(family):
    rng = np.random.default_rng(0)
    X = mixed_table(rng, 21_000)
    model = make(family, n_jobs=2, **({"max_depth": 4} if family != "AdaBoost" else {}))
    return output(model.fit(X, outcome(rng, X, 2)), X)


@pytest.fixture(scope="module")
def expected():
    return [fit_on_threads(family) for family in FAMILIES]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_forked_workers(expected):
    with (
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),
        multiprocessing.get_context("fork").Pool(2) as pool,
    ):
        np.testing.assert_array_equal(pool.map_async(fit_on_threads, FAMILIES).get(120), expected)


def test_concurrent_fits(expected):
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(fit_on_threads, FAMILIES * 2)), expected * 2)


def test_kernels_run_where_no_cache_is_writable():
    code = """
import tempfile
def refuse(*arguments, **options):
    raise PermissionError
tempfile.TemporaryFile = refuse  # how numba finds out whether it may write to a folder
import numpy as np
from chaidcart.stats.independence import column_total
print(column_total(np.full((2, 1), 0.25), 0), column_total.stats.cache_path)
"""
    options = {"cwd": Path(cc.__file__).parents[1], "text": True, "env": os.environ}
    assert subprocess.check_output([sys.executable, "-c", code], **options).split() == [
        "0.5",
        "None",
    ]


def test_an_edit_to_an_imported_kernel_makes_the_cache_stale(tmp_path):
    package = tmp_path / "chaidcart"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "jit.py").write_bytes(Path(cc.__file__).with_name("jit.py").read_bytes())
    kernel = "from chaidcart.jit import jit\n{}\n@jit\ndef {}():\n    return {}\n"
    (package / "outer.py").write_text(kernel.format("from chaidcart.inner import f", "g", "f()"))
    command = [sys.executable, "-B", "-c", "from chaidcart.outer import g; print(g())"]
    for answer in "12":
        (package / "inner.py").write_text(kernel.format("", "f", answer))
        assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == answer


def test_a_cache_that_names_a_class_of_an_earlier_release_is_stale(tmp_path, monkeypatch):
    source = """
from typing import NamedTuple
from chaidcart.jit import lean
class Before(NamedTuple):
    number: int
@lean
def double(given):
    return 2 * given.number
def run():
    print(double(Before(21)))
"""
    command = [sys.executable, "-B", "-c", "import kernels; kernels.run()"]
    monkeypatch.setenv("PYTHONPATH", str(Path(cc.__file__).parents[1]))
    for name in "Before", "After":
        (tmp_path / "kernels.py").write_text(source.replace("Before", name))
        assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == "42"
