"""`fit`, and the folder that it writes."""

import json
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from chaidcart.analysis.segmentation import Segmentation
from chaidcart.cli.plan import Plan
from chaidcart.cli.record import RECORD, make_record, read_record
from chaidcart.data.files.pieces import files_of
from chaidcart.export import tables
from chaidcart.tree.rules import printable

MODEL = "model.json"
#: All that a study may hold. The record goes last, so that it vouches for a whole folder.
FILES = (
    *(MODEL, "report.html", "segments.csv", "segments.xlsx", "segments.sql", "segments.sps"),
    *("tree.svg", "importance.csv", "importance.svg", RECORD),
)


def fit(
    data: Path | None,
    plan: Plan,
    out: Path | None,
    jobs: int | None = None,
    dialect: str = "postgres",
    table: str = "data",
) -> None:
    if out is not None:
        from chaidcart.export.sql import dialect_named

        dialect_named(dialect)
        earlier = _check_folder(out, data)
    frame, result = plan.run(data, jobs)
    summary = result.summary()
    if out is not None:
        home = next(folder for folder in [out, *out.absolute().parents] if folder.is_dir())
        with tempfile.TemporaryDirectory(dir=home, prefix=".draft-") as draft:
            _write(Path(draft), result, data, dialect, table)
            written = [name for name in FILES if name == RECORD or Path(draft, name).exists()]
            record = make_record(data, frame, plan, result, out) | {"files": written}
            Path(draft, RECORD).write_text(json.dumps(record, indent=2, default=repr) + "\n")
            out.mkdir(parents=True, exist_ok=True)
            for name in earlier.difference(written):  # it would describe the new study wrongly
                (out / name).unlink(missing_ok=True)
            for name in written:
                Path(draft, name).replace(out / name)
        summary += f"\n\nWrote {', '.join(written)} in {printable(str(out))}."
    print(summary)


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Links and other spellings of a path count, and so does a place inside an input folder."""
    existing = [path for path in inputs if path.exists()]
    for output in outputs:
        places = [place for place in [output, *output.resolve().parents] if place.exists()]
        for path in existing:
            if any(place.samefile(path) for place in places):
                raise ValueError(
                    f"Writing {output} would change the input {path}. Choose another --out."
                )


def _check_folder(out: Path, data: Path | None) -> set[str]:
    """The files of an earlier study in the folder, which are the only ones that may be replaced."""
    if not next(place for place in [out, *out.absolute().parents] if place.exists()).is_dir():
        raise ValueError(f"--out takes a folder, but {out} is a file or lies within one.")
    refuse_overwriting([out / name for name in FILES], [data, *files_of(data)] if data else [])
    earlier = read_record(out).get("files", []) if (out / RECORD).exists() else []
    for name in FILES:
        if (out / name).is_dir() or ((out / name).exists() and name not in earlier):
            raise ValueError(f"{out / name} is not from an earlier study. Choose another --out.")
    return {name for name in FILES if name in earlier}


def _write(folder: Path, result: Segmentation, data: Path | None, dialect: str, table: str) -> None:
    from chaidcart.plot.style import unlisted_figures

    model = result.model
    model.save(folder / MODEL)
    result.report(folder / "report.html")
    with unlisted_figures(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure: Any = result.plot().figure
        figure.savefig(folder / ("tree.svg" if result.is_tree else "importance.svg"))
    if not result.is_tree:
        tables.to_csv(model.importance(), folder / "importance.csv")
        return
    tables.to_csv(result.table, folder / "segments.csv")
    tables.to_excel({"Segments": result.table, "Splits": result.splits}, folder / "segments.xlsx")
    (folder / "segments.sql").write_bytes(f"{model.to_sql(dialect, table)};\n".encode())
    if data is not None and data.suffix.lower() in (".sav", ".zsav"):
        (folder / "segments.sps").write_bytes(model.to_spss().encode())
