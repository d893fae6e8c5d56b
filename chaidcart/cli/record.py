"""A study's record: its data, plan and versions, which `fit` writes and `verify` reads."""

import hashlib
import json
import os
import platform
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

import chaidcart
from chaidcart.analysis.segmentation import Segmentation
from chaidcart.cli.plan import Plan
from chaidcart.data.files.pieces import files_of
from chaidcart.data.table import is_dask

RECORD = "record.json"
_FORMAT = "chaidcart record 1"


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD
    if not path.is_file():
        raise ValueError(f"{folder} has no {RECORD}. Give a folder that fit --out wrote.")
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is cut short or damaged: {error}") from None
    if not isinstance(record, dict) or record.get("format") != _FORMAT:
        raise ValueError(f"{path} is not a record that this version of chaidcart can read.")
    return record


def make_record(
    data: Path | None, frame: pd.DataFrame, plan: Plan, result: Segmentation, out: Path
) -> dict[str, Any]:
    catalog = plan.reading.get("catalog")
    return {
        "format": _FORMAT,
        "data": {"paths": _places(data, out), "sha256": file_digest(data), **fingerprint(frame)},
        **({"catalog_paths": _places(Path(catalog), out)} if catalog else {}),
        **asdict(plan),
        "resolved": {
            "segment": result.settings,
            "model": type(result.model).__name__,
            "parameters": result.model.get_params(),
        },
        "versions": versions(),
    }


def _places(path: Path | None, out: Path) -> list[str]:
    """Where an input is: relative to the study first, so that the two can move together."""
    if path is None:
        return []
    here, there = out.resolve(), path.resolve()
    relative = [os.path.relpath(there, here)] if here.drive == there.drive else []
    return [*relative, str(there)]


def file_digest(path: Path | None) -> str | None:
    """The SHA-256 of a file or, for a folder or glob, of its files one after another."""
    if path is None:
        return None
    digest = hashlib.sha256()
    for part in files_of(path):
        with part.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def fingerprint(frame: pd.DataFrame) -> dict[str, Any]:
    """Enough to say which columns of a changed file differ, and nothing of what they hold."""
    if is_dask(frame):
        from chaidcart.partitioned.partitions import Partitions

        parts = Partitions.of_frames(lambda frames: fingerprint(frames[0]), [frame]).collect()
        joined = pd.DataFrame([part["columns"] for part in parts])
        return fingerprint(joined) | {"rows": sum(part["rows"] for part in parts)}
    hashes = {name: pd.util.hash_pandas_object(frame[name], index=False) for name in frame}
    digests = {
        name: hashlib.sha256(h.to_numpy().tobytes()).hexdigest()[:16] for name, h in hashes.items()
    }
    return {"rows": len(frame), "columns": digests}


def versions() -> dict[str, str]:
    libraries = "numpy", "scipy", "pandas", "numba", "scikit-learn", "pyarrow", "pyreadstat"
    own = {"chaidcart": chaidcart.__version__, "python": platform.python_version()}
    return own | {name: version(name) for name in libraries}
