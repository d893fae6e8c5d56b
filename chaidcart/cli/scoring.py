"""`score`: a copy of a file with each row's segment, prediction and probabilities."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import chaidcart
from chaidcart.analysis.wording import counted
from chaidcart.cli.cluster import is_collection
from chaidcart.cli.copies import check_format, write_copy
from chaidcart.cli.matching import read_predictors
from chaidcart.cli.record import RECORD, read_record
from chaidcart.cli.streaming import STREAMED, check_streamed, in_turn, write_pieces
from chaidcart.cli.study import MODEL, refuse_overwriting
from chaidcart.data.dataset import Predictors
from chaidcart.data.encode import encode, warn_of_new_levels
from chaidcart.data.files import Options, Source, load
from chaidcart.data.files.parquet import ParquetFile
from chaidcart.data.files.pieces import ParquetPieces, Piece, files_of
from chaidcart.data.files.reading import PARQUET
from chaidcart.data.schema import Array, as_level
from chaidcart.export.criteria import output_prefix
from chaidcart.model.tree import TreeModel
from chaidcart.tree.rules import printable


class Tally(NamedTuple):
    """What was read and added, for the closing message."""

    own_names: list[str]
    added_names: list[str]
    n_rows: int
    n_fallbacks: int


class Scored(NamedTuple):
    added: pd.DataFrame
    n_fallbacks: int
    #: For each of the model's columns, the rows with a level that it never saw.
    n_new: Array


def score(
    saved: Path, data: Path, out: Path, reading: dict[str, Any], jobs: int | None, client: Any
) -> None:
    saved = saved / MODEL if saved.is_dir() else saved
    refuse_overwriting([out], [saved, data, *files_of(data)])
    parquet_to_stream = data.suffix.lower() in PARQUET and out.suffix.lower() in STREAMED
    streamed = client is not None or is_collection(data) or parquet_to_stream
    (check_streamed if streamed else check_format)(out)
    model = chaidcart.load(saved).set_params(n_jobs=jobs)
    if not reading.get("missing") and (missing := _missing_at_fit(saved)):
        print(printable(f"Taken as missing, as in the fit: {', '.join(map(str, missing))}."))
        reading = reading | {"missing": missing}
    options = Options(**reading)
    if streamed:
        tally = _score_pieces(model, data, options, out, client)
    else:
        tally = _score_whole(model, data, options, out)
    _print_tally(model, tally, out)


def _missing_at_fit(saved: Path) -> list[Any]:
    """A study's `--na` values. Scored as numbers, codes such as -99 would take wrong branches."""
    if saved.name != MODEL or not (saved.parent / RECORD).is_file():
        return []
    return read_record(saved.parent)["reading"].get("missing", [])


def _print_tally(model: Any, tally: Tally, out: Path) -> None:
    print(f"Read {counted(tally.n_rows, 'row')} and {counted(len(tally.own_names), 'column')}.")
    columns = [column for column in model.schema_.columns if column.unused != "identifier"]
    width = max((len(printable(column.name)) for column in columns), default=0)
    for column in columns:
        print(f"  {printable(column.name):{width}}  {column.kind}")
    rows = counted(tally.n_fallbacks, "row")
    if isinstance(model, TreeModel):
        cause = " (a missing value or a level that a node never saw took its largest child)"
        print(f"Routed by a fallback: {rows}{cause if tally.n_fallbacks else ''}.")
    else:
        print(f"Open to a fallback, for a new level or gap: {rows}.")
    print(printable(f"Wrote {out}, adding {', '.join(tally.added_names)}."))


def _score_whole(model: Any, data: Path, options: Options, out: Path) -> Tally:
    source = load(data, options)
    added, n_fallbacks, _ = _scored(model, source, options, warn=True)
    write_copy(source, options, added, out)
    return Tally(source.names, list(added), len(added), n_fallbacks)


def _score_pieces(model: Any, data: Path, options: Options, out: Path, client: Any) -> Tally:
    dataset = ParquetPieces(data)
    no_rows, n_fallbacks, n_new = _scored(model, dataset.empty, options, warn=False)
    n_rows = 0

    def task(piece: Piece) -> tuple[ParquetFile, Scored]:
        source = piece.read()
        return source, _scored(model, source, options, warn=False)

    def tallied() -> Iterator[tuple[ParquetFile, pd.DataFrame]]:
        nonlocal n_rows, n_fallbacks, n_new
        for source, scored in in_turn(task, dataset.pieces, client):
            n_rows += len(scored.added)
            n_fallbacks += scored.n_fallbacks
            n_new += scored.n_new
            yield source, scored.added

    write_pieces(tallied() if dataset.pieces else [(dataset.empty, no_rows)], options, out)
    warn_of_new_levels({model.schema_.names[j]: int(n_new[j]) for j in np.flatnonzero(n_new)})
    return Tally(dataset.names, list(no_rows), n_rows, n_fallbacks)


def _scored(model: Any, source: Source, options: Options, warn: bool) -> Scored:
    schema = model.schema_
    rows = read_predictors(source, options, schema)
    coded = encode(schema, rows, type(model).__name__, warn)
    added, n_fallbacks = _predictions(model, rows, coded)
    n_new = [
        np.count_nonzero(coded.columns[j] > len(column.levels)) if column.levels else 0
        for j, column in enumerate(schema.columns)
    ]
    prefix = output_prefix(list(added), source.names)
    return Scored(added.add_prefix(prefix), n_fallbacks, np.array(n_new))


def _predictions(model: Any, rows: pd.DataFrame, coded: Predictors) -> tuple[pd.DataFrame, int]:
    """The columns to add, and the number of rows routed by a fallback."""
    classes = model.schema_.target.classes
    if isinstance(model, TreeModel):
        leaves, fell_back = model.tree_.route(coded, model.n_jobs)
        added = {"segment": leaves, "prediction": model.tree_.prediction[leaves]}
        probabilities = model.tree_.value[leaves]
    else:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # given on encoding
            added = {"prediction": model.predict(rows)}
            probabilities = np.empty(0) if classes is None else model.predict_proba(rows)
        fell_back = np.zeros(len(rows), bool)
        for j in model.schema_.usable:
            column, values = model.schema_.columns[j], coded.columns[j]
            if column.kind != "numeric":
                fell_back |= values >= len(column.levels) + column.has_missing
            elif not column.has_missing:
                fell_back |= np.isnan(values)
    for k in model.schema_.target.order:
        added[f"probability_{as_level(classes[k])}"] = probabilities[:, k]
    return pd.DataFrame(added), int(fell_back.sum())
