"""The commands and their options. The work is imported by each command, so --help is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer

import chaidcart
from chaidcart.cli.console import announcing_compilation, import_sklearn

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="rich")

COLUMNS, DESIGN, MODEL, FILE, OUTPUT = "Columns", "Survey design", "Model", "Reading", "Output"


def option(panel: str, metavar: str, words: str, *flags: str, **more: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=words, rich_help_panel=panel, **more)


def _check_jobs(jobs: int | None) -> int | None:
    if jobs == 0:
        raise typer.BadParameter("Give 1 or more, or leave it out to use all cores.")
    return jobs


Text = str | None
Texts = list[str] | None
Count = int | None
Data = Annotated[
    Path,
    typer.Argument(
        help="A .csv, .tsv, .xlsx, .sav, .dta, .sas7bdat or .parquet file, or a folder or "
        "quoted glob of Parquet files."
    ),
]
Study = Annotated[
    Path | None, option(OUTPUT, "DIR", "Write the model, report, tables, picture, SQL and record.")
]
Jobs = Annotated[
    Count,
    option(
        MODEL, "N", "Threads. By default, all cores.", "--jobs", "--n-jobs", callback=_check_jobs
    ),
]
Scheduler = Annotated[Text, option(MODEL, "ADDRESS", "The Dask scheduler to work on.")]
Encoding = Annotated[Text, option(FILE, "NAME", "The encoding, if not UTF-8, such as cp1252.")]
Sep = Annotated[Text, option(FILE, "CHAR", "The separator, or the word tab.")]
Decimal = Annotated[Text, option(FILE, ".|,", "The decimal mark.")]
DateOrder = Annotated[Text, option(FILE, "dmy|mdy", "How to read 01/02/2024.")]
HeaderLine = Annotated[Count, option(FILE, "N", "The line of the column names; 0 for none.")]
Sheet = Annotated[Text, option(FILE, "NAME", "The worksheet.")]
Na = Annotated[Texts, option(FILE, "VALUE", "A further value that means missing. Repeatable.")]
KeptText = Annotated[Texts, option(FILE, "A,B", "Columns to keep as text.")]
Catalog = Annotated[Text, option(FILE, "FILE", "The .sas7bcat file of a SAS file's value labels.")]

_READING = ("encoding", "sep", "decimal", "date_order", "header_line", "sheet", "text", "catalog")
_SETTINGS = (
    *("target", "event", "predictors", "exclude", "nominal", "ordinal", "task"),
    *("weight", "frequency", "strata", "cluster", "holdout"),
)
_PARAMETERS = (
    *("max_depth", "min_samples_split", "min_samples_leaf", "max_leaf_nodes", "first_split"),
    *("alpha_split", "alpha_merge", "adjust", "bins", "criterion", "prune", "missing"),
    *("n_estimators", "learning_rate", "max_bins"),
)


def _given(values: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: values[name] for name in names if values[name] is not None}


def _reading(values: dict[str, Any]) -> dict[str, Any]:
    reading = _given(values, _READING) | ({"missing": values["na"]} if values["na"] else {})
    return reading | ({"sep": "\t"} if values["sep"] in ("tab", r"\t") else {})


def _show_version(asked: bool) -> None:
    if asked:
        print(f"chaidcart {chaidcart.__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Find the segments of a population with CHAID or CART, and check them on held-out rows."""


@app.command()
def demo(out: Study = None) -> None:
    """Segment the 1996 American National Election Study by expected vote."""
    import_sklearn()
    from chaidcart.cli import study
    from chaidcart.cli.plan import Plan

    with announcing_compilation():
        study.fit(None, Plan({"target": "vote"}), out)


@app.command()
def fit(
    data: Data,
    target: Annotated[str, option(COLUMNS, "NAME", "The outcome.")],
    event: Annotated[Text, option(COLUMNS, "CLASS", "The class to rate; else the rarest.")] = None,
    predictors: Annotated[Texts, option(COLUMNS, "A,B", "Use only these predictors.")] = None,
    exclude: Annotated[Texts, option(COLUMNS, "A,B", "Leave these columns out.")] = None,
    nominal: Annotated[Texts, option(COLUMNS, "A,B", "Unordered categories.")] = None,
    ordinal: Annotated[
        Texts, option(COLUMNS, "A,B", "Ordered categories. For text: NAME=low,middle,high.")
    ] = None,
    task: Annotated[Text, option(COLUMNS, "TASK", "classification or regression.")] = None,
    weight: Annotated[Text, option(DESIGN, "NAME", "Sampling weights.")] = None,
    frequency: Annotated[Text, option(DESIGN, "NAME", "Counts of identical rows.")] = None,
    strata: Annotated[Text, option(DESIGN, "NAME", "Strata.")] = None,
    cluster: Annotated[Text, option(DESIGN, "NAME", "Clusters, within strata.")] = None,
    holdout: Annotated[float, option(DESIGN, "SHARE", "The share of rows held out.")] = 0.3,
    method: Annotated[
        str,
        option(
            MODEL,
            "NAME",
            "binary, kass or exhaustive (CHAID); cart; or bagging, forest, extra-trees, adaboost "
            "or boosting.",
            "--method",
        ),
    ] = "binary",
    max_depth: Annotated[Text, option(MODEL, "N", "Levels below the root, or none.")] = None,
    min_samples_split: Annotated[Text, option(MODEL, "N", "Rows to split, or a share.")] = None,
    min_samples_leaf: Annotated[Text, option(MODEL, "N", "Rows in a leaf, or a share.")] = None,
    max_leaf_nodes: Annotated[Text, option(MODEL, "N", "The most leaves.")] = None,
    first_split: Annotated[Text, option(MODEL, "NAME", "The variable to split on first.")] = None,
    alpha_split: Annotated[Text, option(MODEL, "P", "CHAID: the level for splitting.")] = None,
    alpha_merge: Annotated[Text, option(MODEL, "P", "CHAID: the level for merging.")] = None,
    adjust: Annotated[Text, option(MODEL, "HOW", "CHAID: auto, node, predictor or none.")] = None,
    bins: Annotated[Text, option(MODEL, "N", "CHAID: bins of a numeric predictor.")] = None,
    criterion: Annotated[Text, option(MODEL, "NAME", "CART: gini or entropy.")] = None,
    prune: Annotated[Text, option(MODEL, "HOW", "CART: 1se, min, a cp value or none.")] = None,
    missing: Annotated[Text, option(MODEL, "HOW", "CART: learn or surrogate.")] = None,
    max_bins: Annotated[Text, option(MODEL, "N", "CART, boosting: bins of a number.")] = None,
    n_estimators: Annotated[Text, option(MODEL, "N", "Ensembles: the number of trees.")] = None,
    learning_rate: Annotated[Text, option(MODEL, "RATE", "Boosting: the shrinkage.")] = None,
    others: Annotated[
        Texts, option(MODEL, "NAME=VALUE", "Any other parameter of the model. Repeatable.", "--set")
    ] = None,
    seed: Annotated[
        int, option(MODEL, "N", "Seeds the holdout and the model.", "--seed", "--random-state")
    ] = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    out: Study = None,
    dialect: Annotated[str, option(OUTPUT, "NAME", "The SQL's dialect.")] = "postgres",
    table: Annotated[str, option(OUTPUT, "NAME", "The table that the SQL reads.")] = "data",
    encoding: Encoding = None,
    sep: Sep = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    header_line: HeaderLine = None,
    sheet: Sheet = None,
    na: Na = None,
    text: KeptText = None,
    catalog: Catalog = None,
) -> None:
    """Grow a tree on a file, and print its segments best first."""
    values = dict(locals())
    import_sklearn()
    from chaidcart.cli import study
    from chaidcart.cli.cluster import connected
    from chaidcart.cli.plan import Plan, parse_parameters

    parameters = parse_parameters(_given(values, _PARAMETERS), others or [])
    settings, reading = _given(values, _SETTINGS), _reading(values)
    plan = Plan(settings, method, parameters, reading, seed, partitioned=scheduler is not None)
    with announcing_compilation(), connected(scheduler, data):
        study.fit(data, plan, out, jobs, dialect, table)


@app.command()
def score(
    model: Annotated[Path, typer.Argument(help="A model.json, or the folder that holds it.")],
    data: Data,
    out: Annotated[
        Path, option(OUTPUT, "FILE", "A .csv, .tsv, .xlsx, .sav, .dta or .parquet file.")
    ],
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    encoding: Encoding = None,
    sep: Sep = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    header_line: HeaderLine = None,
    sheet: Sheet = None,
    na: Na = None,
    catalog: Catalog = None,
) -> None:
    """Copy a file, adding each row's segment, prediction and probabilities."""
    reading = _reading(locals() | {"text": None})
    import_sklearn()
    from chaidcart.cli import scoring
    from chaidcart.cli.cluster import connected

    with announcing_compilation(), connected(scheduler, data) as client:
        scoring.score(model, data, out, reading, jobs, client)


@app.command()
def verify(
    folder: Annotated[Path, typer.Argument(help="A folder that fit --out wrote.")],
    data: Annotated[Path | None, option(FILE, "FILE", "The data file, if it has moved.")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Regrow a study from its record. Exits with 1 if the data or the tree has changed."""
    import_sklearn()
    from chaidcart.cli import verifying

    with announcing_compilation():
        if not verifying.verify(folder, data, jobs, scheduler):
            raise typer.Exit(1)
