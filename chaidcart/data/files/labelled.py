"""SPSS, Stata and SAS files: their labels, measurement levels and user-missing codes."""

from collections import Counter
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from chaidcart.data.files.options import Options
from chaidcart.data.files.source import Source
from chaidcart.data.schema import as_level


class LabelledFile(Source):
    def __init__(self, path: Path, options: Options) -> None:
        self.stored, self.meta = _read_stored(path, options)
        self.names, self.suffix = list(self.stored), path.suffix.lower().replace(".zsav", ".sav")

    def _convert(self, options: Options) -> pd.DataFrame:
        return _to_frame(self.stored, self.meta, options)

    def values(self) -> pd.DataFrame:
        """Labels in place of codes, also for user-missing answers."""
        meta = copy(self.meta)
        meta.missing_ranges = {}
        frame = _to_frame(self.stored, meta, Options())
        for name, values in frame.select_dtypes(float).items():
            if (values.dropna() % 1 == 0).all() and not (values.abs() > 2**53).any():
                frame[name] = values.astype("Int64")
        return frame


def _read_stored(path: Path, options: Options) -> tuple[pd.DataFrame, Any]:
    """The codes as the file stores them, and pyreadstat's description of the variables."""
    suffix, encoding = path.suffix.lower(), options.encoding
    try:
        if suffix == ".dta":
            return pyreadstat.read_dta(path, encoding=encoding, user_missing=True)
        if suffix != ".sas7bdat":
            return pyreadstat.read_sav(path, encoding=encoding, user_missing=True)
        frame, meta = pyreadstat.read_sas7bdat(path, encoding=encoding)
        if options.catalog:
            formats = pyreadstat.read_sas7bcat(options.catalog, encoding=encoding)[1].value_labels
            meta.variable_value_labels = {
                name: formats[used]
                for name, used in meta.variable_to_label.items()
                if used in formats
            }
        return frame, meta
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        hint = " Name its encoding with encoding=." if "cod" in str(error).lower() else ""
        raise ValueError(f"The file cannot be read as {suffix} ({error}).{hint}") from None


def _to_frame(stored: pd.DataFrame, meta: Any, options: Options) -> pd.DataFrame:
    columns, codes = {}, {}
    for name in options.chosen(list(stored)):
        letters = meta.missing_user_values.get(name)  # Stata's .a to .z
        values = _typed(stored[name].mask(stored[name].isin(letters)) if letters else stored[name])
        labels = {  # Stata labels its missing values .a to .z by letter
            code: label
            for code, label in meta.variable_value_labels.get(name, {}).items()
            if isinstance(code, str) == (values.dtype == "str")
        }
        named = [code for code, label in labels.items() if label.strip() in options.missing_text]
        ranges = [*meta.missing_ranges.get(name, []), *({"lo": c, "hi": c} for c in named)]
        values = values.mask(_is_missing(values, ranges, options))
        labels = {
            code: label
            for code, label in labels.items()
            if not _is_missing(pd.Series([code]), ranges, options).item()
        }
        measure = meta.variable_measure.get(name)
        # Scoring code must know of text that has user-missing values.
        coded = bool(labels) or (values.dtype == "str" and bool(ranges))
        if values.dtype.kind != "M" and _is_categorical(values, labels, measure, coded):
            order = sorted({*labels, *values.dropna().unique().tolist()})
            levels = _level_names(order, labels)
            positions = pd.Index(order).get_indexer(values)
            ordered = measure == "ordinal" or (measure == "scale" and values.dtype != "str")
            values = pd.Categorical.from_codes(positions, levels, ordered)
            if coded:
                codes[name] = dict(zip(levels, map(as_level, order), strict=True))
        columns[name] = values
    frame = pd.DataFrame(columns)
    labels = meta.column_names_to_labels
    frame.attrs["labels"] = {name: labels[name] for name in frame if labels.get(name)}
    frame.attrs["codes"] = codes
    return frame


def _typed(values: pd.Series) -> pd.Series:
    """pyreadstat gives dates, times of day and Stata's integers with gaps as Python objects."""
    kind = pd.api.types.infer_dtype(values, skipna=True)
    if kind in ("date", "datetime"):
        return pd.to_datetime(values)
    if kind == "time":
        return pd.to_timedelta(values.map(str, na_action="ignore")).dt.total_seconds()
    if kind == "string":
        return values.astype("str").str.strip().replace("", np.nan)
    return values.astype(float) if values.dtype == object else values


def _is_missing(values: pd.Series, ranges: list[dict[str, Any]], options: Options) -> pd.Series:
    if values.dtype == "str":
        return values.isin([*(span["lo"].strip() for span in ranges), "", *options.missing_text])
    missing = pd.Series(False, index=values.index)
    if values.dtype.kind in "iuf":
        missing |= values.isin(options.missing_numbers)
        for span in ranges:
            missing |= values.between(span["lo"], span["hi"])
    return missing


def _is_categorical(
    values: pd.Series, labels: dict[Any, str], measure: str | None, coded: bool
) -> bool:
    """The measurement level decides; without one, labels on most of the values do.

    SPSS calls every number a scale until told otherwise, so a scale with a label on every value
    is an ordered list of answers.
    """
    if values.dtype == "str":
        return coded or measure == "ordinal"
    if measure in ("nominal", "ordinal"):
        return True
    if not labels:
        return False
    labelled = pd.Series(values.dropna().unique()).isin(list(labels))
    return bool(labelled.all() if measure == "scale" else not labelled.mean() < 2 / 3)


def _level_names(codes: list[Any], labels: dict[Any, str]) -> list[Any]:
    """A code without a label is its own name, and codes that share a label stay apart."""
    if not labels:
        return [as_level(code) for code in codes]
    names = [labels.get(code, "").strip() or str(as_level(code)) for code in codes]
    uses = Counter(names)
    return [
        name if uses[name] == 1 else f"{name} ({as_level(code)})"
        for name, code in zip(names, codes, strict=True)
    ]
