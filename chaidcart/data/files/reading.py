"""`read`: one entry point for every format."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from chaidcart.data.files.options import Options
from chaidcart.data.files.source import Source

DELIMITED = (".csv", ".tsv", ".txt", ".tab", ".psv", ".dat", ".gz", ".bz2")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb")
LABELLED = (".sav", ".zsav", ".dta", ".sas7bdat")
PARQUET = (".parquet", ".pq")


def read(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    encoding: str | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    header_line: int | None = None,
    sheet: str | int | None = None,
    text: Collection[str] = (),
    missing: Collection[str | float] = (),
    catalog: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, SPSS, Stata, SAS or Parquet file into a DataFrame.

    Where a file can be read in two ways, a ValueError names the place and the option that settles
    it. Value labels become categoricals in code order. `attrs["labels"]` holds the variable labels
    as {column: label}, and `attrs["codes"]` the stored codes as {column: {label: code}}.

    Parameters
    ----------
    path : path
        The file. Its extension gives the format.
    columns : list of str, optional
        Read only these columns.
    encoding : str, optional
        The encoding of a text file that is not UTF-8, or of a statistics file that misstates it.
    sep : str, optional
        The separator. By default a comma, semicolon, tab or bar, whichever the rows agree on.
    decimal : "." or ",", optional
        The decimal mark, where the numbers do not show it.
    date_order : "dmy" or "mdy", optional
        How to read 01/02/2024, where no date in the column shows it.
    header_line : int, optional
        The line or sheet row that holds the column names, from 1; 0 if there is none.
    sheet : str or int, optional
        A worksheet's name, or its position from 0.
    text : list of str
        Columns of a text file or workbook to keep as text, whatever they hold.
    missing : list
        Further values that mean missing, such as "-" or -99.
    catalog : path, optional
        The .sas7bcat file with the value labels of a SAS file.
    """
    options = Options(
        columns=None if columns is None else _listed(columns),
        encoding=encoding,
        sep=sep,
        decimal=decimal,
        date_order=date_order,
        header_line=header_line,
        sheet=sheet,
        text=_listed(text),
        missing=_listed(missing),
        catalog=catalog,
    )
    return load(Path(path).expanduser(), options).typed(options)


def _listed(values: Any) -> list[Any]:
    return list(values) if pd.api.types.is_list_like(values) else [values]


def load(path: Path, options: Options) -> Source:
    """Parse a file. Each format's library is imported only for its own files."""
    suffix = path.suffix.lower()
    if not path.exists():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")
    if suffix in PARQUET or path.is_dir():
        from chaidcart.data.files.parquet import ParquetFile, read_table

        return ParquetFile(read_table(path))
    if not path.stat().st_size:
        raise ValueError("The file is empty.")
    if suffix in DELIMITED:
        from chaidcart.data.files.delimited import DelimitedFile

        return DelimitedFile(path, options)
    if suffix in WORKBOOKS:
        from chaidcart.data.files.workbook import Worksheet

        return Worksheet(path, options)
    if suffix in LABELLED:
        from chaidcart.data.files.labelled import LabelledFile

        return LabelledFile(path, options)
    raise ValueError(
        f"The extension of {path.name!r} is none that can be read: .csv, .tsv, .txt, .xlsx, .sav, "
        ".dta, .sas7bdat or .parquet."
    )
