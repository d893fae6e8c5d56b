"""Matching a file's columns, labels and codes to those of a fitted model."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from chaidcart.data.files import Options, Source
from chaidcart.data.schema import Column, Schema
from chaidcart.data.values import as_labels


def read_predictors(source: Source, options: Options, schema: Schema) -> pd.DataFrame:
    """The model's columns, each read as the model knows it."""
    if not schema.named and not set(schema.names) <= set(source.names):
        return source.typed(options)  # fitted on an array, so matched by position
    columns = [column for column in schema.columns if column.unused != "identifier"]
    names = {column.name: _name_in_file(column.name, source.names) for column in columns}
    text = [names[c.name] for c in columns if any(isinstance(level, str) for level in c.levels)]
    rows = source.typed(replace(options, columns=list(names.values()), text=text))
    codes = rows.attrs.get("codes", {})
    return pd.DataFrame(
        {c.name: _as_fitted(rows[names[c.name]], c, codes.get(names[c.name])) for c in columns}
    )


def _name_in_file(name: str, names: list[str]) -> str:
    """A name that differs only in letter case or outer spaces serves, if there is just one."""
    if name in names:
        return name
    alike = [other for other in names if other.strip().casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else name


def _as_fitted(values: pd.Series, column: Column, codes: dict[str, Any] | None) -> Any:
    """Labels where the model has labels and codes where it has codes, whichever the file holds."""
    by_trimmed = {str(level).strip(): level for level in column.levels}
    if not (codes or column.codes or by_trimmed.keys() != column.code_of.keys()):
        return values
    positions, levels, *_ = as_labels(values.array, column.name)
    stored = [(codes or {}).get(str(level), level) for level in levels]
    labels = [v if str(v) in column.code_of else by_trimmed.get(str(v), v) for v in levels]
    readings = [labels, stored]
    if column.codes:
        label_of = dict(zip(map(_code_key, column.codes), column.levels, strict=True))
        readings.append([label_of.get(_code_key(code), code) for code in stored])
    counts = np.bincount(positions[positions >= 0], minlength=len(levels))
    best = max(readings, key=lambda r: counts[[str(level) in column.code_of for level in r]].sum())
    if column.kind == "numeric":
        best = stored
    if best is not labels:
        warnings.warn(
            f"Column {column.name!r} was matched to the model by its codes.", stacklevel=2
        )
    return pd.Series(np.array([*best, None], dtype=object)[positions], values.index)


def _code_key(code: Any) -> Any:
    """One key for 2, "2" and "2.0"."""
    try:
        return float(code)
    except ValueError:
        return code
