"""Timing two programs in one run, and the data that the benchmarks share."""

import statistics
import time

import numpy as np
import pandas as pd

#: The comparisons that fell short of their required ratio in this run.
misses = []


def seconds(work, repeats=5, budget=4.0):
    """The median time of `work()`. Slow work is repeated less, to stay near the budget."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def fit_seconds(model, *data, repeats=5, budget=4.0, **design):
    """A first fit is not counted. It is of all the data, since large fits compile more kernels."""
    model.fit(*data, **design)
    return seconds(lambda: model.fit(*data, **design), repeats, budget)


def report(case, peer, peer_seconds, our_seconds, must=None, note=""):
    """Print one comparison. The ratio is the peer's time over ours."""
    ratio = peer_seconds / our_seconds
    verdict = "" if must is None else f"must {must:g}×: {'ok' if ratio >= must else 'MISSED'}"
    if must is not None and ratio < must:
        misses.append(case)
    print(
        f"{case:<52} {our_seconds:9.4g} s  {peer:<14}{peer_seconds:9.4g} s {ratio:7.2f}×  "
        f"{verdict} {note}".rstrip(),
        flush=True,
    )


def check(case, measured, limit, unit="", at_least=False):
    """Print a figure that has a limit rather than a peer."""
    met = measured >= limit if at_least else measured <= limit
    if not met:
        misses.append(case)
    bound = f"{'at least' if at_least else 'at most'} {limit:g}{unit}"
    print(f"{case:<52} {measured:9.3g}{unit}  {bound}: {'ok' if met else 'MISSED'}", flush=True)


def continuous(n_rows, n_columns=20, n_classes=2, seed=0):
    """Normal predictors and a noisy target that depends on six. No classes means regression."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, n_columns))
    y = x[:, 0] + x[:, 1] * x[:, 2] + np.sin(2 * x[:, 3]) + 0.5 * np.abs(x[:, 4]) - 0.5 * x[:, 5]
    y += rng.normal(size=n_rows)
    if n_classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    return pd.DataFrame(x, columns=[f"x{j}" for j in range(n_columns)]), y
