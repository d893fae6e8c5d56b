"""Delimited text and workbooks, as people save them."""

import bz2
import csv
import gzip
import io
import random
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import chaidcart as cc

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = pd.DataFrame(
    {
        "region": ["Zürich", "East, far", "NA", "None", None, 'a"b'],
        "age": [31, 45, 27, 60, 52, 19],
        "income": [1200.5, np.nan, 980.25, 15000.0, -3.0, 0.5],
        "zip": ["01234", "20001", "01234", "99999", "20001", "00501"],
        "joined": pd.to_datetime(["2024-01-31", "2023-02-01"] * 3),
        "member": [True, False] * 3,
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
LINES = TEXT.splitlines()


@pytest.fixture
def read(tmp_path):
    def read(content, name="survey.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return cc.read(tmp_path / name, **options)

    return read


def saved(**options):
    return CLEAN.to_csv(index=False, lineterminator="\n", **options)


VARIANTS = {
    "clean": TEXT,
    "semicolons": saved(sep=";"),
    "tabs": saved(sep="\t"),
    "bars": saved(sep="|"),
    "decimal commas": saved(sep=";", decimal=","),
    "quoted decimal commas": saved(decimal=","),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "BOM": "\ufeff" + TEXT,
    "no last line end": TEXT.rstrip(),
    "blank rows": "\n\n" + "\n\n".join(LINES) + "\n   \n,,,,,\n",
    "titles": "Survey of 2024\nWave 2, final\n\n" + TEXT,
    "padded titles": "Survey,,,,,\nExported,2024-05-01,,,,\n,,,,,\n" + TEXT,
    "Excel's hint": "sep=;\n" + saved(sep=";"),
    "spaces": saved(sep="\t", quoting=csv.QUOTE_ALL).replace("\t", " , "),
    "trailing separator": TEXT.replace("\n", ",\n"),
    "trailing separator in rows": LINES[0] + "\n" + ",\n".join(LINES[1:]) + ",\n",
    "trailing separator in header": TEXT.replace("\n", ",\n", 1),
    "repeated header": "\n".join([*LINES[:3], LINES[0], *LINES[3:]]),
    "joined files with BOMs": "\n".join([*LINES[:3], "\ufeff" + LINES[0], *LINES[3:]]),
    "decomposed accents": TEXT.replace("ü", "u\u0308"),
    "thousands": TEXT.replace("1200.5", '"1,200.5"').replace("15000.0", '"15,000"'),
    "thousands points": saved(sep=";", decimal=",").replace("1200,5", "1.200,5"),
    "accounts": TEXT.replace("-3.0", "($3.00)").replace("980.25", "$980.25"),
    "minus sign": TEXT.replace("-3.0", "−3.0"),
    "day first": saved(date_format="%d/%m/%Y"),
    "month first": saved(date_format="%m/%d/%Y"),
    "month names": saved(date_format="%d %b %Y"),
    "capitals": TEXT.replace("True", "TRUE").replace("False", "false"),
    **{mark: TEXT.replace("45,,", f"45,{mark},") for mark in ["NA", "n/a", ".", "#NULL!", " "]},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_frame(read, variant):
    assert_frame_equal(read(VARIANTS[variant]), CLEAN)


def test_compressed_and_capital_extensions(read):
    assert_frame_equal(read(gzip.compress(TEXT.encode()), "s.csv.gz"), CLEAN)
    assert_frame_equal(read(TEXT, "S.CSV"), CLEAN)
    assert_frame_equal(read(gzip.compress(TEXT.encode()), "S.CSV.GZ"), CLEAN)
    assert_frame_equal(read(bz2.compress(TEXT.encode()), "S.CSV.BZ2"), CLEAN)


def test_the_frame_can_be_edited(read):
    frame = read(TEXT)
    frame.iloc[0] = frame.iloc[2]
    assert frame.iloc[0].equals(frame.iloc[2])


@pytest.mark.parametrize("mark", ".,")
def test_a_decimal_that_first_appears_late(read, mark):
    frame = read("a;b\n" + "1;x\n" * 30_000 + f"2{mark}5;y\n")
    assert frame.a.sum() == 30_002.5


def test_floats_are_read_to_the_last_bit(read):
    values = np.random.default_rng(0).normal(size=3000) * 10.0 ** np.arange(-150, 150).repeat(10)
    assert (read(pd.DataFrame({"x": values}).to_csv(index=False)).x == values).all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n\n3,4,5\n6,7\n", "line 4 has 3 cells, not 2"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 cells, not 3"),
        ("a,b\nx,y,z\np,q,r\n", "line 2 has 3 cells, not 2"),
        ("a,b,c\nx,1,2\nEast, far,1,\ny,2,3\n", "line 3 has 4 cells"),
        ("a,b\n" + "1,2,\n" * 300 + "3,4,5\n", "line 302 has 3 cells, not 2"),
        ('Title\n\na,b\n1,"two\nlines"\n2\n3,x\n', "line 6 has 1 cell,"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3 is not closed"),
        ('a;b\n1;"x\n2;y\n3;z\n', "line 2 is not closed"),
        ('a,b\n1,x\n2,"y', "line 3 is not closed"),
        ('a,b\n1,"x\n2,"y"\n3,z\n', "line 2 is not closed"),
        ('"a,b\n1,2\n', "line 1 is not closed"),
        ('a,b\n1,"x\n' + "2,y\n" * 50_000, "line 2 is not closed"),
        ("a,b\n1.5,x\n\n,\nabout 3,y\n2.5,z\n", "'a' holds numbers, but line 5 has 'about 3'"),
        ("a,b\n2024-01-01,x\n2024-02-30,y\n", "'a' holds dates, but line 3"),
        ("a;b\n" + "".join(f"{k}.5;x\n{k},5;y\n" for k in range(9)), "line 3 has '0,5'"),
        ("a,a\n1,2\n", "2 columns are called 'a'"),
        ("a,b\n", "no rows"),
        ("", "empty"),
        ("\n \n", "empty"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_name_the_place(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a;b\n1,234;x\n2,500;y\n", {"decimal": ","}, [1.234, 2.5]),
        ("a;b\n1.234;x\n2.500;y\n", {"decimal": ","}, [1234, 2500]),
        ('a,b\n"1,234",x\n980,y\n', {"decimal": "."}, [1234, 980]),
        ('a,b\n"1,2",0.5\n"2,3",1.5\n', {"decimal": "."}, ["1,2", "2,3"]),
        ("a,b\n01/02/2024,x\n", {"date_order": "dmy"}, [pd.Timestamp(2024, 2, 1)]),
        ("a,b\n01/02/2024,x\n", {"date_order": "mdy"}, [pd.Timestamp(2024, 1, 2)]),
        ("a,b\nZürich,1\n".encode("cp1252"), {"encoding": "cp1252"}, ["Zürich"]),
        ("a\tb\nZürich\t1\n".encode("utf-16"), {"encoding": "utf-16"}, ["Zürich"]),
        ("a,b\nx,1\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, ["x"]),
        ("5.1,3.5,x\n4.9,3.0,x\n", {"header_line": 0}, [5.1, 4.9]),
        ("a,b\n1.5,x\n?,x\n2.5,y\n", {"missing": ["?"]}, [1.5, np.nan, 2.5]),
        ("a,b\n1.5,x\n1.5b,x\n2.5,y\n", {"text": ["a"]}, ["1.5", "1.5b", "2.5"]),
    ],
)
def test_doubt_names_the_option_that_settles_it(read, content, options, expected):
    with pytest.raises(ValueError, match=f"{next(iter(options))}="):
        read(content)
    np.testing.assert_equal(read(content, **options).iloc[:, 0].tolist(), expected)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b\n1.234,x\n2.500,y\n", [1.234, 2.5]),
        ("a;b\n1,234;0,5\n2,500;1\n", [1.234, 2.5]),
        ("a;b\n1.234;0,5\n2.500;1\n", [1234, 2500]),
        ("a\nx\ny\n", ["x", "y"]),
        ("a,b\n(1),x\n(2),x\n", ["(1)", "(2)"]),
        ("a,b\n9007199254740993,x\n,y\n", ["9007199254740993", np.nan]),
        ("a,b\n9007199254740993,x\n1,y\n", [9007199254740993, 1]),
        ("a,b\n008.45,x\n250.01,y\n", ["008.45", "250.01"]),
        ("a,b\n2024-01-01T12:00+02:00,x\n", [pd.Timestamp(2024, 1, 1, 10)]),
        ('a,b\n"two\nlines",x\n', ["two\nlines"]),
        (",x\n0,a\n1,b\n", [0, 1]),
        ("Title\n\nsurvived,age\nsurvived,1\ndied,2\n", ["survived", "died"]),
        ("My survey, 2024\n\na,b\n1,2\n3,4\n", [1, 3]),
        ("My survey, wave two, final\n\na,b\n1,2\n3,4\n", [1, 3]),
        ("Survey; wave 2\na;b;c\n1;2;3\n4;5;6\n", [1, 4]),
        ("Income, net;Age, years\n1,5;2,5\n3,5;4,5\n", [1.5, 3.5]),
        ("a,b|c,d\n1,x|y,2\n3,y|z,4\n", [1, 3]),
        ("a,b,\nNA,x\n1,y\n2,z\n", [np.nan, 1, 2]),
        ("2019,b\n\nn/a,x\n1,y\n2,z\n", [np.nan, 1, 2]),
        ("0,1,2\n0.5,1,2\n", [0.5]),
        ("land,2019,2021\nx,1,2\n", ["x"]),
        ("a,b\nTotal,1\nPartial,2\nTotal,3\n", ["Total", "Partial", "Total"]),
    ],
)
def test_first_column(read, content, expected):
    np.testing.assert_equal(read(content).iloc[:, 0].tolist(), expected)


@pytest.mark.parametrize(
    ("content", "message", "expected"),
    [
        ("a\nNew York\nnew york\nNewYork\n", "'New York' and 'new york' and 'NewYork'", None),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4, a row of totals", ["x", "y"]),
        ("a\n1\n2\n1\n3+\n", "line 5 has '3\\+'.*read as text", ["1", "2", "1", "3+"]),
        ("a\n1/31/99\n", "two-digit years", [pd.Timestamp(1999, 1, 31)]),
    ],
)
def test_notes(read, content, message, expected):
    with pytest.warns(UserWarning, match=message):
        assert read(content).a.tolist() == (expected or content.splitlines()[1:])


def test_columns_spares_the_others_from_judgement(read):
    assert list(read("a,b\n1.5,x\n?,x\n2.5,y\n", columns=["b"])) == ["b"]
    with pytest.raises(ValueError, match="Did you mean 'income'"):
        read(TEXT, columns=["Incme"])


def workbook(*sheets, merge=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    if merge:
        sheet.merge_cells(merge)
    book.save(content := io.BytesIO())
    return content.getvalue()


ROWS = [list(CLEAN), *CLEAN.astype(object).where(CLEAN.notna(), None).values.tolist()]


@pytest.mark.parametrize(
    "sheets",
    [
        [ROWS],
        [[["Survey"], [], *([None, *row] for row in ROWS)]],
        [[["Read me"], ["Wave 2"]], ROWS],
        [list(csv.reader(LINES))],
    ],
)
def test_workbooks_give_the_clean_frame(read, sheets):
    assert_frame_equal(read(workbook(*sheets), "s.xlsx"), CLEAN)


def test_workbook_particulars(read):
    two = workbook([["name", "meaning"], ["age", "years"]], ROWS)
    with pytest.raises(ValueError, match="sheet="):
        read(two, "s.xlsx")
    assert_frame_equal(read(two, "s.xlsx", sheet="Sheet1"), CLEAN)
    mixed = workbook([["a", "b", "c"], [1.234, "0,5", "x"], ["n/a", "1,5", None]], merge="C2:C3")
    expected = pd.DataFrame({"a": [1.234, np.nan], "b": [0.5, 1.5], "c": ["x", "x"]})
    assert_frame_equal(read(mixed, "s.xlsx"), expected)


@pytest.mark.parametrize("suffix", ["xlsx", "sav", "dta", "sas7bdat", "parquet", "json", "csv.gz"])
def test_a_file_of_another_format_is_refused(read, suffix):
    with pytest.raises(ValueError, match=r"cannot be read|damaged|extension"):
        read(TEXT, f"s.{suffix}")


def test_random_tables_survive_random_dialects(read):
    words = ["a", "b c", "x,y", "p;q", "u|v", 'say "hi"', "two\nlines", "NA", "é", "=1+1", None]
    for seed in range(150):
        rng = np.random.default_rng(seed)
        n = rng.integers(2, 30)
        makers = [
            lambda: ["word", *rng.choice(words, n - 1)],  # noqa: B023
            lambda: rng.integers(-5000, 5000, n),  # noqa: B023
            lambda: [0.25, *rng.choice([np.nan, *rng.normal(0, 99, 5).round(3)], n - 1)],  # noqa: B023
        ]
        frame = pd.DataFrame(
            {f"v{j}": makers[rng.integers(3)]() for j in range(rng.integers(2, 6))}
        )
        frame = frame.dropna(how="all").reset_index(drop=True)
        text = rng.choice(["", "\ufeff", "A title\n\n"]) + frame.to_csv(
            index=False,
            sep=rng.choice(list(",;\t|")),
            decimal=rng.choice(list(".,")),
            lineterminator=rng.choice(["\n", "\r\n", "\n\n"]),
            quoting=int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        )
        assert_frame_equal(read(text), frame, check_exact=True, obj=f"seed {seed}")


def test_damaged_text_gives_a_frame_or_our_own_message(read):
    pieces = [
        *',;\t|"\n\r .-0e(%\0',
        "\xa0",
        "٣",
        "²",
        "NA",
        "Total",
        "1/2/2024",
        "1e999",
        "9" * 30,
    ]
    frames = 0
    for seed in range(500):
        rng = random.Random(seed)
        text = rng.choice(list(VARIANTS.values()))
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 0, 1, 9, 999]) :]
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                frames += len(read(text)) > 0
        except ValueError as error:
            assert type(error) is ValueError and str(error)[0].isalnum(), seed
            assert str(error).endswith(".") and "\n" not in str(error), seed
    assert 100 < frames < 450


@pytest.mark.parametrize("title", ["Survey of 2024\n\n", "Survey\nWave two\n\n", ""])
def test_a_title_above_a_single_column_of_numbers_is_left_out(title, tmp_path):
    (tmp_path / "a.csv").write_text(title + "age\n31\n45\n31\n")
    assert cc.read(tmp_path / "a.csv").to_dict("list") == {"age": [31, 45, 31]}


@pytest.mark.parametrize(
    ("text", "line", "names"),
    [
        ("Survey\nage\n31\n45\n31\n", 2, ["age"]),
        ("# wave 2, final\nname,town\nAnn,Oslo\nBob,Oslo\n", 2, ["name", "town"]),
        ("Survey\n\nname\nAnn\nBob\n", 3, ["name"]),
        ("Survey\ncolour\nred\nblue\nred\nblue\n", 2, ["colour"]),
        ("who,,\nAnn,Oslo,red\nBob,Rome,blue\n", 1, ["who", "column_2", "column_3"]),
    ],
)
def test_a_row_that_may_be_title_or_header_is_not_guessed(text, line, names, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ValueError, match=r"may be on line 1, or on line [23] .* header_line="):
        cc.read(tmp_path / "a.csv")
    assert cc.read(tmp_path / "a.csv", header_line=line).columns.tolist() == names


AGES = "region,age\nNorth,31\nSouth,45\nNorth,22\nSouth,2\n"


@pytest.mark.parametrize(
    "footer",
    [
        "Source: ONS,\n",
        ",\nNotes:,\nAdults only,\n",
        "Total,100\n* Provisional figures,\n",
        "\nFigures may not sum due to rounding,\n",
    ],
)
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_footnotes_are_left_out_with_a_warning(footer, suffix, tmp_path):
    path = tmp_path / f"a{suffix}"
    if suffix == ".csv":
        path.write_text(AGES + footer)
    else:
        rows = pd.Series((AGES + footer).splitlines()).str.split(",", expand=True)
        rows.to_excel(path, header=False, index=False)
    with pytest.warns(UserWarning, match="footnote|totals") as caught:
        frame = cc.read(path)
    assert "footnote" in str(caught[0].message)
    assert frame["age"].tolist() == [31, 45, 22, 2] and frame["age"].dtype == np.int64


@pytest.mark.parametrize("last", ["West", "North", "Yorkshire and Humber", "#1042", "*"])
def test_a_last_row_with_one_answer_is_kept(last, tmp_path):
    (tmp_path / "a.csv").write_text(f"{AGES}{last},\n")
    assert cc.read(tmp_path / "a.csv")["region"].tolist() == ["North", "South"] * 2 + [last]


@pytest.mark.parametrize(
    ("above", "first_name"),
    [("# wave 2, final\n", "region"), ("##a,b\n# c, d\n\n", "region"), ("# ", "# region")],
)
def test_comments_as_wide_as_the_table_are_not_its_header(above, first_name, tmp_path):
    (tmp_path / "a.csv").write_text(above + AGES)
    expected = {first_name: ["North", "South"] * 2, "age": [31, 45, 22, 2]}
    assert cc.read(tmp_path / "a.csv").to_dict("list") == expected


@pytest.mark.parametrize(
    "text",
    [
        "#id,colour\nA1,teal\nA2,red\nA3,red\n",
        "# name,born\nAnn,1990\nBob,1985\nCy,1971\n",
        "# of kids,rooms\n2,3\n0,1\n4,6\n",
        "#tag,n\n#a,1\n#b,2\nother,n/a\nmore,4\n",
        "# x,y\n1.5e+00,2.5e-01\n3.5e+00,4.5e-01\n",
        "#item,share\nA,12%\nB,3%\n",
        "#id,score\nA1,NA\nA2,3\nA3,4\n",
        "#SampleID,Barcode\nfirst,ACGT\nsecond,TTGA\n",
        "country,gdp\nPeru,1\nChad,2\nSaint Vincent and the Grenadines,\nSpain,\n",
        "answer,n\n(a) Very good,1\n(b) Quite good,2\n(c) Not good,\n",
        "comment,score\n,1\n,2\n,3\nI did not like it,\n",
        AGES + "Somewhere in the far north,\nNorth,\n",
    ],
)
def test_rows_that_only_resemble_notes_are_kept(text, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    frame, (header, *rows) = cc.read(tmp_path / "a.csv"), text.splitlines()
    assert frame.columns.tolist() == header.split(",") and len(frame) == len(rows)
