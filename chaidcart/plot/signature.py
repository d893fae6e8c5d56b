"""The signature plot: a tree whose leaves are the rows of a forest plot."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from chaidcart.data.schema import Array
from chaidcart.plot.branches import Branches
from chaidcart.plot.findings import Findings
from chaidcart.plot.lettering import Label
from chaidcart.plot.outline import Outline
from chaidcart.plot.parts import ClassBars, draw_notes, draw_title
from chaidcart.plot.sheet import Sheet
from chaidcart.plot.style import BAND, BLUE, BODY, INK, MUTED, RULE, SMALL
from chaidcart.tree.text import share_text

_GUTTER, _PANEL, _BARS, _HEADER, _HALF_ROW = 11.0, 170.0, 70.0, 14.0, 10.5


def signature_sheet(outline: Outline, findings: Findings) -> Sheet:
    return _Signature(outline, findings).sheet


class _Signature:
    def __init__(self, outline: Outline, findings: Findings) -> None:
        self.outline, self.findings, self.sheet = outline, findings, Sheet()
        self.rows = findings.reported.loc[outline.tips]
        self.training = findings.training.loc[outline.tips] if findings.held_out else None
        branches = Branches(outline, findings.reported["share"].loc[outline.nodes].to_dict())
        bars = ClassBars(outline.tree, findings.event) if findings.target.n_classes > 2 else None
        before, after = self._size_columns(), self._estimate_columns()
        self.overall = _heading(f"Overall {findings.number(findings.reported.attrs['overall'])}")
        self.ticks, self.tick_labels, self.panel_width = self._scale()
        self.left = branches.width + _span(before) + _GUTTER + self.tick_labels[0].width / 2
        right = self.left + self.panel_width + self.tick_labels[-1].width / 2
        width = right + _span(after) + (_BARS + _GUTTER) * bool(bars) + _GUTTER / 2

        top = draw_title(self.sheet, findings.title, width) + _HEADER + 8
        self.y = [top + branches.y[tip] for tip in outline.tips]
        self.header = min(self.y) - _HALF_ROW - 6
        for y in self.y:
            row = branches.width, y - _HALF_ROW, width - branches.width, 2 * _HALF_ROW
            self.sheet.fill(*row, fc=BAND)
        branches.draw(self.sheet, top)
        self._draw_columns(before, branches.width - _GUTTER / 2)
        self._draw_panel()
        self._draw_columns(after, right)
        if bars:
            left = width - _BARS - _GUTTER / 2
            self.sheet.write(_heading("Classes"), left, self.header, va="bottom")
            for tip, y in zip(outline.tips, self.y, strict=True):
                bars.draw(self.sheet, tip, left, y, _BARS)
            bars.draw_key(self.sheet, self.sheet.height + 8, width)
        draw_notes(self.sheet, self._notes(bool(bars)), width)

    def _size_columns(self) -> list[list[Label]]:
        outline, rows = self.outline, self.rows
        folds = [Label(outline.fold_text(tip), SMALL, MUTED) for tip in outline.tips]
        return [
            [_heading("Node"), *(Label(str(tip), BODY, MUTED) for tip in outline.tips)],
            *([[_heading("Folded"), *folds]] if any(fold.text for fold in folds) else []),
            [_heading("n"), *(Label(f"{n:,.0f}") for n in rows["n"])],
            [_heading("Share"), *(Label(share_text(share)) for share in rows["share"])],
        ]

    def _estimate_columns(self) -> list[list[Label]]:
        findings, rows = self.findings, self.rows
        estimates = [Label(findings.number(x), bold=True) for x in rows[findings.measure]]
        intervals = [
            Label(findings.interval(low, high), BODY - 0.5, MUTED)
            for low, high in zip(rows["ci_low"], rows["ci_high"], strict=True)
        ]
        columns = [[_heading(findings.measure.capitalize()), *estimates]]
        if rows["ci_low"].notna().any():
            columns.append([_heading("95% CI"), *intervals])
        if rows["small_base"].any():
            columns.append([Label(""), *(Label("†" * small) for small in rows["small_base"])])
        return columns

    def _draw_columns(self, columns: list[list[Label]], x: float) -> None:
        for heading, *cells in columns:
            x += _span([[heading, *cells]])
            self.sheet.write(heading, x, self.header, "right", "bottom")
            for cell, y in zip(cells, self.y, strict=True):
                self.sheet.write(cell, x, y, "right", "center")

    def _scale(self) -> tuple[Array, list[Label], float]:
        """Round ticks that span the estimates, their labels, and the width that those need."""
        parts = pd.concat([self.rows, self.training, self.findings.reported.iloc[:1]])
        estimates = parts[self.findings.measure].dropna()
        ends = pd.concat([estimates, parts["ci_low"], parts["ci_high"]])
        low, high = ends.min(), ends.max()
        if self.findings.measure == "rate":
            low, high = 0.0, min(high, 1.0) or 1.0
        elif reach := np.ptp(estimates):  # one wild interval must not flatten all the others
            low, high = max(low, estimates.min() - reach), min(high, estimates.max() + reach)
        elif low == high:
            low, high = low - (abs(low) or 1.0), high + (abs(high) or 1.0)
        ticks = np.array(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(0, high - low))
        step = ticks[1] - ticks[0]
        ticks = step * np.arange(np.floor(low / step), np.ceil(high / step - 1e-9) + 1)
        labels = [Label(text, SMALL, MUTED) for text in self.findings.tick_texts(ticks)]
        needed = (len(ticks) - 1) * (max(label.width for label in labels) + 8)
        return ticks, labels, max(_PANEL, needed, self.overall.width)

    def _at(self, value: float) -> float:
        position = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return self.left + self.panel_width * min(max(position, 0.0), 1.0)

    def _draw_panel(self) -> None:
        sheet, findings = self.sheet, self.findings
        top, bottom = min(self.y) - _HALF_ROW, max(self.y) + _HALF_ROW + 3
        for tick, label in zip(self.ticks, self.tick_labels, strict=True):
            sheet.line([self._at(tick)] * 2, [top, bottom], RULE, 0.6)
            sheet.write(label, self._at(tick), bottom + 2, ha="center")
        label, x = self.overall, self._at(findings.reported.attrs["overall"])
        sheet.line([x, x], [top - 4, bottom], INK, 0.8)
        x = np.clip(x, self.left + label.width / 2, self._at(np.inf) - label.width / 2)
        sheet.write(label, x, self.header, "center", "bottom")
        if self.training is None:
            self._draw_intervals(self.rows, 0.0, faint=False)
            return
        self._draw_intervals(self.training, -4.5, faint=True)
        self._draw_intervals(self.rows, 3.0, faint=False)
        x, y = self.left + self.panel_width / 2 - 68, bottom + 22
        for name, faint in ("Held-out", False), ("Training", True):
            self._draw_mark(x, x + 9, x + 18, y, faint)
            sheet.write(Label(name, SMALL), x + 23, y, va="center")
            x += 76

    def _draw_intervals(self, rows: pd.DataFrame, shift: float, faint: bool) -> None:
        figures = rows[["ci_low", self.findings.measure, "ci_high"]].to_numpy()
        for (low, estimate, high), y in zip(figures, np.add(self.y, shift), strict=True):
            if np.isnan(estimate):
                continue
            low, high = np.nan_to_num([low, high], nan=estimate)
            self._draw_mark(self._at(low), self._at(estimate), self._at(high), y, faint)
            slack = 1e-6 * (self.ticks[1] - self.ticks[0])
            ends = ("<", low, self.ticks[0] - low), (">", high, high - self.ticks[-1])
            for arrow, end, beyond in ends:
                if beyond > slack:
                    colour = MUTED if faint else BLUE
                    self.sheet.line([self._at(end)], [y], colour, 0, marker=arrow, markersize=3.5)

    def _draw_mark(self, low: float, centre: float, high: float, y: float, faint: bool) -> None:
        colour, stroke, size = (MUTED, 0.7, 4.0) if faint else (BLUE, 1.6, 5.2)
        self.sheet.line([low, high], [y, y], colour, stroke)
        self.sheet.dot(centre, y, colour, size, hollow=faint)

    def _notes(self, with_bars: bool) -> list[str]:
        measure, notes = self.findings.measure, []
        if self.findings.held_out:
            notes.append(f"n and {measure}s are of the held-out rows; shares are of all rows.")
            notes += ["Class bars are of the training rows."] * with_bars
        elif self.outline.splits and self.rows["ci_low"].notna().any():
            notes.append("The same rows chose the splits, so the intervals are optimistic.")
        if self.outline.splits:
            notes.append("Branch width shows share.")
        if self.outline.root:
            notes.append(f"Only the subtree at node {self.outline.root} is shown.")
        return (
            notes + self.outline.notes() + ["† Small base."] * bool(self.rows["small_base"].any())
        )


def _heading(text: str) -> Label:
    return Label(text, SMALL, MUTED, bold=True)


def _span(columns: list[list[Label]]) -> float:
    """The width of right-aligned columns. One without a heading stays close to the last."""
    return sum(
        max(cell.width for cell in column) + (_GUTTER if column[0].text else 4)
        for column in columns
    )
