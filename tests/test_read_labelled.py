"""SPSS, Stata, SAS and Parquet files."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

import chaidcart as cc

pytestmark = pytest.mark.filterwarnings("error")

AGREE = {1: "Never", 2: "Sometimes", 3: "Always"}


def test_sav_labels_levels_and_user_missing(tmp_path):
    stored = pd.DataFrame(
        {
            "often": [3.0, 1, 9, 2, 1],
            "region": [20.0, 10, 30, 40, 10],
            "income": [0.0, 1500, 998, 2500, 99],
            "area": [7.0, 5, 7, 5, np.nan],
            "sex": ["m", "f", "x", "", "f"],
            "born": [date(1950, 1, 2)] * 4 + [None],
            "grade": [1.0, 2, 3, 2, 1],
        }
    )
    pyreadstat.write_sav(
        stored,
        tmp_path / "s.sav",
        column_labels={"often": "How often?"},
        variable_value_labels={
            "often": {**AGREE, 9: "Refused"},
            "region": {10: "West", 20: "Other", 30: "Other"},
            "income": {0: "No income", 998: "Refused"},
            "sex": {"m": "Male", "f": "Female"},
            "grade": AGREE,
        },
        missing_ranges={"often": [9], "income": [{"lo": 990, "hi": 999}], "sex": ["x"]},
        variable_measure={
            "often": "ordinal",
            "region": "nominal",
            "area": "nominal",
            "income": "scale",
            "grade": "scale",
        },
    )
    frame = cc.read(tmp_path / "s.sav")
    levels = list(AGREE.values())
    expected = {
        "often": pd.Categorical.from_codes([2, 0, -1, 1, 0], levels, ordered=True),
        "region": pd.Categorical.from_codes(
            [1, 0, 2, 3, 0], ["West", "Other (20)", "Other (30)", "40"]
        ),
        "income": [0, 1500, np.nan, 2500, 99],
        "area": pd.Categorical.from_codes([1, 0, 1, 0, -1], [5, 7]),
        "sex": pd.Categorical(["Male", "Female", None, None, "Female"]),
        "born": pd.to_datetime(stored.born),
        "grade": pd.Categorical.from_codes([0, 1, 2, 1, 0], levels, ordered=True),
    }
    assert_frame_equal(frame, pd.DataFrame(expected))
    assert frame.attrs["labels"] == {"often": "How often?"}
    assert frame.attrs["codes"]["often"] == {"Never": 1, "Sometimes": 2, "Always": 3}
    assert frame.attrs["codes"]["sex"] == {"Female": "f", "Male": "m"}
    assert cc.read(tmp_path / "s.sav", missing=["99"]).income.count() == 3


def test_dta_labels_in_code_order_and_lettered_missing(tmp_path):
    stored = pd.DataFrame({"often": [3, 1, "a", 2], "age": [30.0, 41, 99, 58]})
    pyreadstat.write_dta(
        stored,
        tmp_path / "s.dta",
        column_labels={"age": "Age"},
        variable_value_labels={"often": {**AGREE, "a": "Refused"}, "age": {99: "99 or more"}},
        missing_user_values={"often": ["a"]},
    )
    frame = cc.read(tmp_path / "s.dta")
    assert list(frame.often.cat.categories) == ["Never", "Sometimes", "Always"]
    assert frame.often.cat.codes.tolist() == [2, 0, -1, 1]
    assert frame.age.tolist() == [30, 41, 99, 58] and frame.attrs["labels"] == {"age": "Age"}


def test_sas():
    path = Path(__file__).parent / "data" / "people.sas7bdat"  # both files written by ReadStat
    labelled = cc.read(path, catalog=path.with_suffix(".sas7bcat"))
    assert labelled.sex.tolist() == ["Male", "Female", "Male"]
    frame = cc.read(path)
    expected = {"age": [31, np.nan, 58], "region": ["North", None, "South"], "sex": [1.0, 2, 1]}
    assert_frame_equal(frame, pd.DataFrame(expected))
    assert frame.attrs["labels"] == {"age": "Age in years"}


def test_parquet_keeps_order_labels_and_a_named_index(tmp_path):
    survey = cc.datasets.anes()
    survey.set_index("vote").to_parquet(tmp_path / "s.parquet")
    frame = cc.read(tmp_path / "s.parquet")
    assert_frame_equal(frame, survey)
    assert frame.attrs == survey.attrs
    pd.DataFrame({"a": [Decimal("1.10")], "b": [date(2024, 1, 2)]}).to_parquet(tmp_path / "d.pq")
    assert cc.read(tmp_path / "d.pq").iloc[0].tolist() == [1.1, pd.Timestamp(2024, 1, 2)]


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_missing_may_name_a_value_label(tmp_path, suffix):
    path = tmp_path / f"s.{suffix}"
    getattr(pyreadstat, f"write_{suffix}")(
        pd.DataFrame({"often": [1.0, 9, 3], "income": [9.0, 998, 2500]}),
        path,
        variable_value_labels={"often": {**AGREE, 9: "Refused"}, "income": {998: "Refused"}},
    )
    expected = {
        "often": pd.Categorical(["Never", None, "Always"], list(AGREE.values())),
        "income": [9, np.nan, 2500],
    }
    assert_frame_equal(cc.read(path, missing=["Refused"]), pd.DataFrame(expected))


def test_a_missing_code_spares_parquet_booleans(tmp_path):
    frame = pd.DataFrame({"n": [0, 2, 3], "a": [True, False, False], "b": [True, False, None]})
    frame.to_parquet(tmp_path / "s.parquet")
    expected = frame.assign(n=[np.nan, 2, 3])
    assert_frame_equal(cc.read(tmp_path / "s.parquet", missing=[0]), expected)


def test_a_parquet_folder_is_not_read_by_its_first_file_alone(tmp_path):
    with pytest.raises(ValueError, match="holds no Parquet file"):
        cc.read(tmp_path)
    pd.DataFrame({"a": [1]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"a": [2.5]}).to_parquet(tmp_path / "2.parquet")
    assert cc.read(tmp_path).a.tolist() == [1, 2.5]
    pd.DataFrame({"a": [2], "b": [3]}).to_parquet(tmp_path / "2.parquet")
    with pytest.raises(ValueError, match="'b' is in only one of"):
        cc.read(tmp_path)


def test_parquet_folders_named_by_value_are_columns(tmp_path):
    frame = pd.DataFrame({"a": [1, 2], "region": pd.Categorical(["North", "South"])})
    frame.to_parquet(tmp_path, partition_cols=["region"])
    assert_frame_equal(cc.read(tmp_path), frame)


def test_reference_csv_files_read_as_pandas_reads_them(reference):
    for path in sorted((reference / "data").glob("*.csv")):
        expected = pd.read_csv(path, keep_default_na=False, na_values=[""], engine="pyarrow")
        frame = cc.read(path)
        assert frame.shape == expected.shape, path.name
        for name in expected.select_dtypes("number"):
            if name in frame and frame[name].dtype != "str":
                np.testing.assert_array_equal(frame[name], expected[name])


def test_spss_sample_files(reference):
    employee = cc.read(reference / "data" / "employee.sav")
    assert employee.jobcat.value_counts(sort=False).tolist() == [363, 27, 84]
    assert employee.educ.cat.ordered and employee.salary.dtype == float
    assert cc.read(reference / "data" / "demo.sav").internet.isna().sum() == 255
