import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml

from chaidcart.export import tables

LABELS = [
    "$25k-$50k",
    "O'Brien",
    "<b>",
    "=1+1",
    'a"b',
    "a|b",
    "*x* _y_ [z](u)",
    "{=1}",
    "a\\b&amp;",
]


@pytest.fixture
def table():
    rate = np.linspace(0.1, 0.9, len(LABELS))
    rate[1] = np.nan
    return pd.DataFrame({"rule": LABELS, "ci_low": rate, "n": 12345.0}).rename_axis("node")


def test_markdown_renders_labels_as_they_are(table):
    page = MarkdownIt().enable("table").render(tables.to_markdown(table))
    for text in [*LABELS, "0.100", "12345", ""]:
        assert f">{escapeHtml(text)}</td>" in page
    assert ">node</th>" in page and ">ci_low</th>" in page


def test_latex_escapes_labels(table):
    table.loc[0, "rule"] = r"50% & a_b ≤ $3 \input{x}"
    text = tables.to_latex(table)
    assert r"0 & 50\% \& a\_b $\leq$ \$3 \textbackslash{}input\{x\} & 0.100 & 12345 \\" in text
    assert text.startswith(r"\begin{tabular}{rlrr}")


def test_excel_cells_are_text_and_numbers_never_formulas(table, tmp_path):
    tables.to_excel({"Segments": table}, tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx")["Segments"]
    assert [(c.value, c.data_type) for c in sheet["B"][1:]] == [(text, "s") for text in LABELS]
    assert [c.value for c in sheet["C"][:3]] == ["ci_low", 0.1, None]


def test_excel_refuses_to_cut_text_short(tmp_path):
    with pytest.raises(ValueError, match="'a' has text longer"):
        tables.to_excel(pd.DataFrame({"a": ["x" * 40_000]}), tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())


def test_csv_has_no_live_formulas(tmp_path):
    tables.to_csv(pd.DataFrame({"=a": ["=1+1", "@x", "-5", "a=b"], "b": -1}), tmp_path / "t.csv")
    rows = list(csv.reader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))
    assert [row[0] for row in rows] == ["'=a", "'=1+1", "'@x", "-5", "a=b"] and rows[1][1] == "-1"


def test_a_number_that_rounds_up_to_more_digits_stays_plain():
    table = pd.DataFrame({"a": [999.7, 99.97, 1234.5678, 0.5, -0.0]})
    cells = [line.strip("| ") for line in tables.to_markdown(table).splitlines()[2:]]
    assert cells == ["1000", "100", "1235", "0.500", "0"]
