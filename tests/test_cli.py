"""The command line, run in this process."""

import csv
import hashlib
import json
import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import duckdb
import numba
import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

import chaidcart as cc
from chaidcart.cli import main
from chaidcart.cli.console import announcing_compilation


@pytest.fixture(scope="module")
def survey():
    rng, n = np.random.default_rng(0), 1200
    frame = pd.DataFrame(
        {
            "region": rng.choice(["North", "South", "[red]East"], n),
            "age": rng.integers(18, 80, n),
            "size": rng.choice(["low", "mid", "high"], n),
            "w": rng.uniform(1, 3, n).round(2),
        }
    )
    rate = 0.1 + 0.4 * (frame.region == "North") + 0.3 * (frame.age > 50)
    return frame.assign(buy=np.where(rng.random(n) < rate, "Yes", "No"))


@pytest.fixture(scope="module")
def fitted(survey, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    survey.to_csv(folder / "s.csv", index=False)
    arguments = [
        "fit",
        folder / "s.csv",
        "--target",
        "buy",
        "--exclude",
        "w",
        "--out",
        folder / "a",
    ]
    assert main(list(map(str, arguments))) == 0
    return folder


@pytest.fixture
def run(fitted, tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that has the survey, s.csv, and its study, a."""
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        capsys.readouterr()
        found, printed = main(command.split(" ")), capsys.readouterr()
        assert found == status, printed
        return printed

    return run


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_demo_as_a_program_under_an_ascii_locale(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = subprocess.run([sys.executable, "-m", "chaidcart", "demo"], capture_output=True)
    assert (
        done.stdout.decode().splitlines()
        == cc.segment(cc.datasets.anes(), "vote").summary().splitlines()
    )


def test_compiling_is_announced_once_and_only_when_it_happens(capsys):
    kernel = numba.njit(lambda x: x + 1)
    for values, count in ((1, 1.5), 1), ((2, 2.5), 0):
        with announcing_compilation():
            assert [kernel(value) - value for value in values] == [1, 1]
        assert capsys.readouterr().err.count("Compiling") == count


def test_fit_prints_what_segment_gives(run, survey):
    printed = run(
        "fit s.csv --target buy --event No --weight w --nominal age --ordinal size=low,mid,high "
        "--method cart --max-depth 2 --prune none --set criterion=entropy --holdout 0.4 --seed 3"
    )
    model = cc.CARTClassifier(max_depth=2, prune=None, criterion="entropy", random_state=3)
    kinds = {"nominal": ["age"], "ordinal": {"size": ["low", "mid", "high"]}}
    result = cc.segment(
        survey, "buy", event="No", weight="w", model=model, holdout=0.4, random_state=3, **kinds
    )
    assert printed.out == result.summary() + "\n"


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("buy --method kass", "CHAIDClassifier"),
        ("age --method exhaustive", "CHAIDRegressor"),
        ("buy --method bagging --n-estimators 3 --set estimator=chaid", "BaggingClassifier"),
        ("age --method random_forest --n-estimators 3", "RandomForestRegressor"),
        ("buy --method extra-trees --n-estimators 3", "ExtraTreesClassifier"),
        ("buy --method adaboost --n-estimators 3 --max-depth 2", "AdaBoostClassifier"),
        ("buy --method boosting --n-estimators 3 --learning-rate .5", "GradientBoostingClassifier"),
    ],
)
def test_every_method_fits_verifies_and_scores(run, survey, tmp_path, options, name):
    run(f"fit s.csv --out a --target {options}")
    model = cc.load("a/model.json")
    assert type(model).__name__ == name
    assert (tmp_path / "a/segments.sql").exists() == hasattr(model, "to_sql")
    assert "Verified" in run("verify a").out
    run("score a s.csv --out t.parquet")
    assert pd.read_parquet("t.parquet").prediction.tolist() == model.predict(survey).tolist()


def test_the_study_folder(run, survey, tmp_path):
    record = json.loads((tmp_path / "a/record.json").read_text())
    assert (
        {path.name for path in (tmp_path / "a").iterdir()}
        == set(record["files"])
        >= {"report.html", "tree.svg"}
    )
    assert record["data"]["sha256"] == hashlib.sha256((tmp_path / "s.csv").read_bytes()).hexdigest()
    assert record["seed"] == 0 and record["versions"]["chaidcart"] == cc.__version__
    result = cc.segment(survey.drop(columns="w"), "buy")
    assert pd.read_csv("a/segments.csv").rule.tolist() == result.table.rule.tolist()
    scored = (
        duckdb.connect().register("data", survey).sql((tmp_path / "a/segments.sql").read_text())
    )
    assert scored.df().segment.tolist() == result.model.apply(survey).tolist()


def test_verify_says_what_differs(run, survey, tmp_path):
    survey.assign(age=survey.age + 1).to_csv("s.csv", index=False)
    text = run("verify a", 1).out
    assert "data has changed" in text and "differ: 'age'." in text and "tree has changed" in text
    survey.assign(w=0).to_csv("s.csv", index=False)
    assert "values in use are the same" in run("verify a", 1).out
    survey.drop(columns="buy").to_csv("s.csv", index=False)
    assert "no column 'buy'" in run("verify a", 1).out
    survey.to_csv("moved.csv", index=False)
    run("verify a --data moved.csv")
    cc.CHAIDClassifier(max_depth=0).fit(survey[["age"]], survey.buy).save("a/model.json")
    text = run("verify a --data moved.csv", 1).out
    assert "node 0 was a leaf" in text and "data has changed" not in text
    (tmp_path / "a/model.json").write_text("{")
    assert "saved model has changed" in run("verify a --data moved.csv", 1).out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit s.csv --target Buyy --out b/c", "Did you mean 'buy'?"),
        ("fit s.csv --target buy --predictors age,regoin", "Did you mean 'region'?"),
        ("fit s.csv --target buy --event yes --out a", "Did you mean 'Yes'?"),
        ("fit s.csv --target buy --method kas", "Did you mean 'kass'?"),
        ("fit s.csv --target buy --max-depth -1", "max_depth"),
        ("fit s.csv --target buy --prune min", "no parameter of --method binary called 'prune'"),
        ("fit s.csv --target buy --ordinal size", "--ordinal 'size=lowest,...,highest'"),
        ("fit s.csv --target buy --holdout half", "--holdout"),
        ("fit s.csv --target buy --dialect postgre --out b", "Did you mean postgres?"),
        ("fit s.csv --target buy --encoding utf-32", '--encoding "cp1252"'),
        ("fit s.csv --target buy --out s.csv", "is a file"),
        ("fit a/segments.csv --target rate --out a", "would change the input"),
        ("fit s.csv", "--target"),
        ("fit gone.csv --target buy", "no file 'gone.csv'"),
        ("score a s.csv --out a/../s.csv", "would change the input"),
        ("score a s.csv --out a/model.json", "would change the input"),
        ("score a s.csv --out t.doc", "ends in"),
        ("score a a/segments.csv --out t.csv", "no column 'region'"),
        ("score s.csv s.csv --out t.csv", "not a model file"),
        ("verify .", "no record.json"),
        ("verify a --jobs 0", "--jobs"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(run, tmp_path, command, message):
    before = contents(tmp_path)
    [line] = [line for line in run(command, 2).err.splitlines() if "Compiling" not in line]
    assert line.startswith("Error: ") and message in line
    assert contents(tmp_path) == before


def test_a_failure_while_writing_keeps_the_earlier_study(run, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    before = contents(tmp_path)
    monkeypatch.setattr(cc.Segmentation, "report", full_disk)
    for out in "a", "b/c":
        run(f"fit s.csv --target age --out {out}", 2)
    assert contents(tmp_path) == before


def test_a_seed_given_with_set_is_not_ignored_silently(run):
    assert "no effect. Use --seed." in run("fit s.csv --target buy --set random_state=5").err


def test_verify_finds_the_catalog_from_another_folder(run, tmp_path, monkeypatch):
    for path in (Path(__file__).parent / "data").glob("people.sas7b*"):
        shutil.copy(path, tmp_path)
    run("fit people.sas7bdat --catalog people.sas7bcat --target sex --holdout 0 --out b")
    monkeypatch.chdir("b")
    assert "Verified" in run("verify .").out


def test_verify_without_dask_is_an_error_and_not_a_difference(run, survey, tmp_path, monkeypatch):
    (tmp_path / "parts").mkdir()
    survey.to_parquet("parts/0.parquet")
    monkeypatch.setattr("chaidcart.cli.cluster.find_spec", lambda name: None)
    assert "need Dask" in run("verify a --data parts", 2).err


def test_files_of_the_user_are_not_replaced(run, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert "not from an earlier study" in run("fit s.csv --target buy --out .", 2).err


def test_score_keeps_text_as_written_and_counts_fallbacks(run, tmp_path):
    lines = [
        "\ufeffid;segment;age ;SIZE;region;note",
        "007;x;30,50;low;North;NA",
        '008;y;70;low;Mars;"a;b"',
        "1e3;z;n/a;mid;South;1,10",
    ]
    (tmp_path / "w.csv").write_bytes("\r\n".join(lines).encode())
    printed = run("score a/model.json w.csv --out t.csv")
    assert "Read 3 rows" in printed.out and "fallback: 2 rows" in printed.out
    assert "'Mars'" in printed.err and "tree_" in printed.err
    written = (tmp_path / "t.csv").read_bytes().decode().split("\r\n")
    assert [line.rsplit(";", 4)[0] for line in written[:-1]] == lines
    scored, model = cc.read("t.csv").rename(columns={"SIZE": "size"}), cc.load("a/model.json")
    with pytest.warns(UserWarning, match="Mars"):
        assert (scored.tree_segment == model.apply(scored)).all()
        assert (scored.tree_probability_Yes == model.predict_proba(scored)[:, 1]).all()


def test_score_takes_the_missing_codes_of_the_fit(run, survey):
    unknown = survey.assign(age=survey.age.mask((survey.age > 50) & (survey.index % 2 == 0)))
    unknown.fillna(-99).to_csv("w.csv", index=False)
    run("fit w.csv --target buy --na -99 --out b")
    assert "as in the fit: -99" in run("score b w.csv --out t.csv").out
    scored, model = pd.read_csv("t.csv"), cc.load("b/model.json")
    assert (scored.segment == model.apply(unknown)).all()
    assert (scored.segment != model.apply(scored)).any() and (scored.age == -99).any()


def test_score_names_the_columns_of_a_file_without_a_header(run, survey):
    survey.to_csv("w.csv", index=False, header=False)
    run("fit w.csv --header-line 0 --target column_5 --out b")
    run("score b w.csv --header-line 0 --out t.csv")
    own = cc.read("w.csv", header_line=0)
    assert_frame_equal(pd.read_csv("t.csv").iloc[:, :5], own)


@pytest.mark.parametrize("data", ["w.tsv", "w.parquet"])
def test_a_list_of_answers_is_not_taken_for_a_decimal_comma(run, survey, data):
    rows = survey.assign(answers="1,2")
    rows.to_csv("w.tsv", sep="\t", index=False)
    rows.to_parquet("w.parquet")
    run(f"score a {data} --out t.tsv")
    scored = pd.read_csv("t.tsv", sep="\t", engine="pyarrow")
    assert_frame_equal(scored[list(rows)], rows)
    expected = cc.load("a/model.json").predict_proba(survey)[:, 1]
    assert scored.probability_Yes.tolist() == expected.tolist()


def test_score_names_a_class_that_the_encoding_lacks(run, survey, tmp_path):
    cc.CHAIDClassifier().fit(survey[["age"]], survey.buy.replace("No", "Nő")).save("m.json")
    message = run("score m.json s.csv --encoding cp1252 --out t.csv", 2).err
    assert "cp1252, which cannot write the 'ő'" in message and not (tmp_path / "t.csv").exists()


def test_score_keeps_cells_and_labels_as_text(run, survey, tmp_path):
    cc.CARTClassifier().fit(survey[["age"]], np.where(survey.age > 50, "=1+1", "b")).save("m.json")
    rows = [["age", "code", "day"], [60, "007", date(2024, 1, 2)], [20, 7, "soon"]]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("w.xlsx")
    run("score m.json w.xlsx --out t.xlsx")
    sheet = openpyxl.load_workbook("t.xlsx").active
    assert [row[:3] for row in sheet.values] == list(openpyxl.load_workbook("w.xlsx").active.values)
    assert (sheet["E2"].value, sheet["E2"].data_type) == ("=1+1", "s")
    run("score m.json w.xlsx --out t.csv")
    first = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))[1]
    assert first[:3] + first[4:5] == ["60", "007", "2024-01-02", "'=1+1"]


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_score_matches_codes_to_labels_and_keeps_a_file_s_labels(run, survey, suffix):
    labels = {1: "North", 2: "South", 3: "[red]East"}
    codes = survey.assign(region=survey.region.map({v: k for k, v in labels.items()}).astype(float))
    write, read = (getattr(pyreadstat, f"{verb}_{suffix}") for verb in ("write", "read"))
    missing = {"missing_ranges": {"w": [2.0]}} if suffix == "sav" else {}
    write(
        codes,
        f"w.{suffix}",
        column_labels={"age": "Years"},
        variable_value_labels={"region": labels},
        **missing,
    )
    codes.to_csv("codes.csv", index=False)
    leaves = cc.load("a/model.json").apply(survey).tolist()

    run(f"score a w.{suffix} --out t.{suffix}")
    scored, meta = read(f"t.{suffix}", user_missing=True)
    assert_frame_equal(scored[list(codes)], codes, check_dtype=False)
    assert scored.segment.tolist() == leaves and meta.variable_value_labels["region"] == labels
    assert meta.column_names_to_labels["age"] == "Years" and bool(meta.missing_ranges) == bool(
        missing
    )
    run(f"score a w.{suffix} --out t.csv")
    assert_frame_equal(pd.read_csv("t.csv")[list(survey)], survey)

    X = cc.read(f"w.{suffix}")[["region", "age"]]
    for train, data in (X, "codes.csv"), (codes[list(X)], f"w.{suffix}"):
        model = cc.CHAIDClassifier().fit(train, survey.buy)
        model.save("m.json")
        assert "by its codes" in run(f"score m.json {data} --out t.{suffix}").err
        assert read(f"t.{suffix}")[0].segment.tolist() == model.apply(train).tolist()


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_score_copies_parquet_to_a_statistics_file(run, survey, suffix):
    rows = survey.assign(day=pd.Timestamp("2024-01-02"), w=survey.w.mask(survey.age < 30))
    rows.to_parquet("w.parquet")
    run(f"score a/model.json w.parquet --out t.{suffix}")
    assert_frame_equal(cc.read(f"t.{suffix}")[list(rows)], rows, check_dtype=False)
    survey.assign(key=2**60 + 1).to_parquet("long.parquet")
    run(f"score a/model.json long.parquet --out t.{suffix}")
    assert set(cc.read(f"t.{suffix}").key) == {str(2**60 + 1)}
