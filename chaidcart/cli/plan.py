"""What `fit` was asked to do, as plain data that a record can hold and `verify` can run again."""

import csv
import json
import warnings
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

import chaidcart
from chaidcart.analysis.finding import segment
from chaidcart.analysis.roles import CLASSIFICATION, DESIGN_ROLES, choose_task, only
from chaidcart.analysis.segmentation import Segmentation
from chaidcart.cli.cluster import is_collection, require_dask
from chaidcart.data.files import Options, Source, load
from chaidcart.data.files.options import require
from chaidcart.data.files.pieces import ParquetPieces
from chaidcart.data.schema import no_such
from chaidcart.data.table import is_dask

_METHODS = {
    **dict.fromkeys(["binary", "chaid", "kass", "exhaustive"], "CHAID"),
    "cart": "CART",
    "bagging": "Bagging",
    **dict.fromkeys(["forest", "random-forest", "rf"], "RandomForest"),
    "extra-trees": "ExtraTrees",
    "adaboost": "AdaBoost",
    **dict.fromkeys(["boosting", "gradient-boosting"], "GradientBoosting"),
}


def parse_parameters(named: dict[str, str], assignments: list[str]) -> dict[str, Any]:
    """Options and NAME=VALUE pairs, with each value read as JSON where it is that."""
    texts = dict(named)
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE, not {assignment!r}.")
        texts[name.strip().replace("-", "_")] = text
    for name, flag in ("random_state", "--seed"), ("n_jobs", "--jobs"):
        if name in texts:
            warnings.warn(f"--set {name} has no effect. Use {flag}.", stacklevel=2)
    return {name: _value(name, text) for name, text in texts.items()}


def _value(name: str, text: str) -> Any:
    if name in ("first_split", "adjust"):  # a column's name, and a parameter that takes "none"
        return text
    try:
        return json.loads(
            {"none": "null", "true": "true", "false": "false"}.get(text.lower(), text)
        )
    except ValueError:
        try:
            return float(text)
        except ValueError:
            return text


def _split(text: str) -> list[str]:
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True))]


def _columns(given: list[str], names: Collection[str]) -> list[str]:
    """Column names from repeated or comma-separated options. A name may itself hold a comma."""
    chosen = [name for text in given for name in ([text] if text in names else _split(text))]
    require(chosen, names)
    return chosen


def _orders(given: list[str], names: Collection[str]) -> dict[str, list[str] | None]:
    orders: dict[str, list[str] | None] = {}
    for text in given:
        name, equals, levels = text.partition("=")
        if equals and text not in names:
            orders |= dict.fromkeys(_columns([name], names), _split(levels))
        else:
            orders |= dict.fromkeys(_columns([text], names))
    return orders


@dataclass(frozen=True)
class Plan:
    #: The options that name columns, with `event`, `task` and `holdout`.
    settings: dict[str, Any]
    method: str = "binary"
    parameters: dict[str, Any] = field(default_factory=dict)
    #: The arguments of `chaidcart.read`.
    reading: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    #: Whether even a single Parquet file is read through Dask, whose holdout is its own.
    partitioned: bool = False

    def __post_init__(self) -> None:
        _family(self.method)
        if not 0 <= self.seed < 2**32:
            raise ValueError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}.")

    def needs_dask(self, path: Path) -> bool:
        return self.partitioned or is_collection(path)

    def run(self, path: Path | None, jobs: int | None) -> tuple[pd.DataFrame, Segmentation]:
        """Read a file, or with no path the demo survey, and segment it."""
        if path is None:
            frame, settings = chaidcart.datasets.anes(), dict(self.settings)
        else:
            frame, settings = self._read(path)
        y = frame[settings["target"]]
        if is_dask(y):
            from chaidcart.analysis.partitioned import distinct_values

            y = distinct_values(y)
        y = y.dropna()
        if pd.api.types.is_bool_dtype(y) and "event" in settings:
            settings["event"] = settings["event"].capitalize()
        if "task" not in settings and len(y):
            declared = [*settings.get("nominal", ()), *settings.get("ordinal", ())]
            settings["task"] = choose_task(y, y.name in declared)
        kind = "Classifier" if settings.get("task") == CLASSIFICATION else "Regressor"
        model = _estimator(self.method, kind, self.parameters)
        model.set_params(random_state=self.seed, n_jobs=jobs)
        return frame, segment(frame, model=model, random_state=self.seed, **settings)

    def _read(self, path: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
        """The columns in use, so that a fault in another is no obstacle, and their roles."""
        options, settings = Options(**self.reading), dict(self.settings)
        source: Source | ParquetPieces
        if self.needs_dask(path):
            require_dask()
            source = ParquetPieces(path)
        else:
            source = load(path, options)
        names = source.names
        roles = [settings[role] for role in ("target", *DESIGN_ROLES) if role in settings]
        require(roles, names)
        excluded = _columns(settings.pop("exclude", []), names)
        used = [n for n in _columns(settings.get("predictors", names), names) if n not in excluded]
        if "predictors" in settings:
            settings["predictors"] = used
        wanted = {*used, *roles}
        if "nominal" in settings:
            settings["nominal"] = [n for n in _columns(settings["nominal"], names) if n in wanted]
        if "ordinal" in settings:
            settings["ordinal"] = only(_orders(settings["ordinal"], names), wanted)
        columns, text = [n for n in names if n in wanted], _columns(list(options.text), names)
        return source.typed(replace(options, columns=columns, text=text)), settings


def _family(method: str) -> str:
    by_letters = {name.replace("-", ""): family for name, family in _METHODS.items()}
    family = by_letters.get(method.lower().replace("-", "").replace("_", ""))
    if family is None:
        error = no_such("method", method, _METHODS)
        raise ValueError(f"{error} Choose from {', '.join(_METHODS)}.")
    return family


def _estimator(method: str, kind: str, parameters: dict[str, Any]) -> Any:
    """The model. Parameters that bagging or AdaBoost lacks go to its `estimator`, a tree."""
    model = getattr(chaidcart, _family(method) + kind)()
    if method.lower() in ("kass", "exhaustive"):
        model.set_params(method=method.lower())
    known = model.get_params(deep=False)
    own = {name: value for name, value in parameters.items() if name in known}
    rest = {name: value for name, value in parameters.items() if name not in known}
    if "estimator" in known and (rest or "estimator" in own):
        base = str(own.get("estimator", "cart"))
        if _family(base) not in ("CHAID", "CART"):
            raise ValueError(f"The estimator must be cart or a kind of CHAID, not {base!r}.")
        stump = {"max_depth": 1} if _family(method) == "AdaBoost" else {}
        own["estimator"] = _estimator(base, kind, stump | rest)
    elif rest:
        raise no_such(f"parameter of --method {method} called", next(iter(rest)), known)
    return model.set_params(**own)
