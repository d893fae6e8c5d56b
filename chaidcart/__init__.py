"""CHAID and CART segmentation trees with honest inference, and ensembles built on them."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_FAMILIES = {
    "CHAID": "chaid.estimators",
    "CART": "cart.estimators",
    "Bagging": "ensemble.bagging",
    "RandomForest": "ensemble.forest",
    "ExtraTrees": "ensemble.forest",
    "AdaBoost": "ensemble.adaboost",
    "GradientBoosting": "ensemble.boosting.estimators",
}
_HOMES = {
    **{f + task: home for f, home in _FAMILIES.items() for task in ("Classifier", "Regressor")},
    "load": "model.saving",
    "read": "data.files",
    "segment": "analysis.finding",
    "Segmentation": "analysis.segmentation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import each public name on first use, so that a call loads only what it needs."""
    if name in ("datasets", "plot"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
