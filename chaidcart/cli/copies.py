"""Writing a file again with columns added, and its own as they were."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from chaidcart.data.files import Options, Source
from chaidcart.data.files.cells import GridFile
from chaidcart.data.files.parquet import ParquetFile
from chaidcart.export import tables
from chaidcart.output import replacing

_FORMATS = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".sav", ".dta")


def check_format(out: Path) -> None:
    if out.suffix.lower() not in _FORMATS or out.is_dir():
        raise ValueError(f"--out takes a file that ends in one of {', '.join(_FORMATS)}.")


def write_copy(source: Source, options: Options, added: pd.DataFrame, out: Path) -> None:
    suffix = out.suffix.lower()
    with replacing(out) as draft:
        if suffix == ".xlsx":
            tables.to_excel({"Scored": _beside(source.cells(), added)}, draft)
        elif suffix == ".parquet":
            _beside(source.values(), added).to_parquet(draft, index=False)
        elif suffix in (".sav", ".dta"):
            _write_labelled(source, added, draft)
        else:
            write_delimited(source, options, added, draft)


def _beside(own: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    joined = pd.concat([own, added], axis=1)
    joined.attrs = own.attrs
    return joined


def write_delimited(
    source: Source, options: Options, added: pd.DataFrame, path: Path, append: bool = False
) -> None:
    """In the separator, encoding, line ends and decimal mark of a delimited source."""
    own, style = source.text(), source.style
    separator = "\t" if path.suffix.lower() == ".tsv" else style.separator
    commas = separator != "," and isinstance(source, GridFile) and _has_decimal_commas(own)
    decimal = options.decimal or ("," if commas else ".")
    try:
        _beside(own, added.apply(_as_text, decimal=decimal)).to_csv(
            path,
            index=False,
            mode="a" if append else "w",
            header=not append and [*(style.header or own), *added],
            sep=separator,
            decimal=decimal,
            encoding=style.encoding,
            lineterminator=style.line_end,
        )
    except UnicodeEncodeError as error:
        raise ValueError(
            f"The copy keeps the file's encoding, {style.encoding}, which cannot write the "
            f"{error.object[error.start]!r} in a class of the model. Save the data as UTF-8, or "
            "give --out an .xlsx file."
        ) from None


def _has_decimal_commas(text: pd.DataFrame) -> bool:
    """Beside a plain fraction such as 2.5, "1,234" is thousands and "1,2" a list of answers."""

    def found(pattern: str) -> bool:
        return any(cells.str.fullmatch(pattern).any() for _, cells in text.head(1000).items())

    return found(r" *-?\d+,\d+ *") and not found(r" *-?\d+\.(\d\d?|\d{4,}) *")


def _as_text(column: pd.Series, decimal: str) -> pd.Series:
    """Write each distinct value once, since a tree gives few."""
    if column.dtype.kind not in "Of":
        return column
    text = tables.defused if column.dtype.kind == "O" else lambda x: str(x).replace(".", decimal)
    codes, distinct = pd.factorize(column)
    cells = np.array([*map(text, distinct.tolist()), None], object)
    return pd.Series(cells[codes], column.index, object)


def _storable(source: Source) -> pd.DataFrame:
    """The columns for pyreadstat, which knows no Arrow types and would round long identifiers."""
    exact = source.values()
    own = source.typed(Options()) if isinstance(source, ParquetFile) else exact
    for name, values in exact.items():
        if values.dtype.kind in "iu" and not values.dropna().between(-(2**53), 2**53).all():
            own[name] = values.astype(object).map(str, na_action="ignore")
    return own


def _write_labelled(source: Source, added: pd.DataFrame, path: Path) -> None:
    import pyreadstat

    from chaidcart.data.files.labelled import LabelledFile

    spss = path.suffix.lower() == ".sav"
    names = [re.sub(r"\W", "_", name) for name in added]
    if (
        len({name.lower() for name in names}) < len(names)
        or max(len(n.encode()) for n in names) > 32
    ):
        names = [
            re.sub(r"(probability_).*", rf"\g<1>{k}", n, flags=re.S) for k, n in enumerate(names)
        ]
    labels = dict(zip(names, added, strict=True))
    described: dict[str, Any] = {}
    if isinstance(source, LabelledFile) and source.suffix == path.suffix.lower():
        own, meta = source.stored, source.meta
        labels |= meta.column_names_to_labels
        described = {
            "file_label": meta.file_label or "",
            "variable_value_labels": meta.variable_value_labels,
            "variable_format": meta.original_variable_types,
        }
        if spss:
            described["missing_ranges"] = meta.missing_ranges
            described["variable_measure"] = meta.variable_measure
            described["variable_display_width"] = meta.variable_display_width
            described["note"] = meta.notes or None
        else:
            described["missing_user_values"] = meta.missing_user_values
    else:
        own = _storable(source)
        labels |= own.attrs.get("labels", {})
    write = pyreadstat.write_sav if spss else pyreadstat.write_dta
    try:
        write(_beside(own, added.set_axis(names, axis=1)), path, column_labels=labels, **described)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(f"The data cannot be written as {path.suffix} ({error}).") from None
