"""CHAID as scikit-learn estimators."""

import math
from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from chaidcart.chaid.chooser import ChaidChooser
from chaidcart.chaid.domains import Domains
from chaidcart.chaid.offers import FIGURES, NODE, NONE, PREDICTOR, Rule
from chaidcart.chaid.ordering import design_order, in_order
from chaidcart.chaid.risk import risk
from chaidcart.data.dataset import Dataset
from chaidcart.data.design import Design
from chaidcart.data.schema import MAX_LEVELS, Array, Target
from chaidcart.model.tree import Grower, TreeClassifier, TreeModel, TreeRegressor, cost_matrix
from chaidcart.segments.estimates import keeping, leaf_totals, node_estimates
from chaidcart.stats.independence import ANOVA, LIKELIHOOD, PEARSON, ROW_EFFECTS
from chaidcart.stats.totals import Totals
from chaidcart.threads import SMALL_JOB, Pool, even_slices, thread_count
from chaidcart.tree.counting import (
    Layout,
    MemoryRows,
    RebinnedRows,
    binned_variables,
    code_rows,
    find_layout,
)
from chaidcart.tree.levelwise import RowSource, grow
from chaidcart.tree.limits import Limits, limits_of
from chaidcart.tree.tree import Tree

if TYPE_CHECKING:
    from chaidcart.partitioned.data import PartitionedData

#: A survey's rows are totalled in blocks, which are the same for any number of threads.
_BLOCK_ROWS = 250_000

_PARAMETERS = """

    Parameters
    ----------
    method : "binary", "kass" or "exhaustive"
        Split in two, or into the groups that remain when alike categories are merged.
    bins : int
        The number of equally filled bins that a numeric variable is cut into.
    rebin : bool
        Make the bins again in each node, and not once on all rows.
    alpha_split : float
        A node splits if its best adjusted p-value is at most this.
    alpha_merge : float
        With "kass", two groups merge if their p-value is above this. Under a survey design, it
        also decides whether missing values join a group of an ordered variable.
    test : "pearson" or "likelihood"
        The chi-square for a nominal target. Ordered classes and numbers have their own tests.
    adjust : "auto", "node", "predictor" or "none"
        "predictor" multiplies p by the groupings that the variable offered. "node" also multiplies
        by the variables tested, and guards against small samples. "auto" is "node" for the binary
        method, and otherwise "predictor", as in SPSS.
    max_depth : int or None
        The depth limit, the root being at 0.
    min_samples_split, min_samples_leaf : int or float
        The fewest rows in a node that splits and in a leaf, as a count or a fraction of all rows.
    max_leaf_nodes : int or None
        A limit on leaves. The split of smallest adjusted p is made first.
    first_split : str, int or None
        A variable that splits the root, whatever its p-value.{costs}
    nominal, ordinal : list of columns, or for ordinal a dict of columns to their levels in order
        Kinds that override the dtypes.
    random_state : int or None
        Unused, since CHAID draws nothing at random.
    n_jobs : int or None
        Threads; by default all available cores.
    verbose : int or bool
        Unused, since a fit is brief.
    """
_COSTS = """
    costs : array of classes × classes, or None
        The cost of predicting the column's class for a row of the row's class, in the order of
        `classes_`. It sets each leaf's predicted class and the risk, but not the splits."""


class _Coded(NamedTuple):
    """Training rows as categories, with each cluster's and stratum's rows together."""

    codes: Array
    layout: Layout
    y: Array
    design: Design
    #: The columns as they were before binning, where they are to be binned again.
    columns: Any
    #: The position of each row in the dataset.
    order: Array | slice


class _CHAID(TreeModel):
    method: str
    bins: int
    rebin: bool
    alpha_split: float
    alpha_merge: float
    test: str
    adjust: str

    _parameter_constraints: ClassVar = {
        **TreeModel._parameter_constraints,
        "method": [StrOptions({"binary", "kass", "exhaustive"})],
        "bins": [Interval(Integral, 2, MAX_LEVELS, closed="both")],
        "rebin": ["boolean"],
        "alpha_split": [Interval(Real, 0, 1, closed="both")],
        "alpha_merge": [Interval(Real, 0, 1, closed="both")],
        "test": [StrOptions({"pearson", "likelihood"})],
        "adjust": [StrOptions({"auto", "node", "predictor", "none"})],
    }

    def __init__(
        self,
        method: str = "binary",
        *,
        bins: int = 10,
        rebin: bool = False,
        alpha_split: float = 0.05,
        alpha_merge: float = 0.05,
        test: str = "pearson",
        adjust: str = "auto",
        max_depth: int | None = 3,
        min_samples_split: float = 100,
        min_samples_leaf: float = 50,
        max_leaf_nodes: int | None = None,
        first_split: str | int | None = None,
        nominal: Any = None,
        ordinal: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    @property
    def risk_(self) -> float:
        """The mean loss on the training rows: errors or their costs, or squared error."""
        return risk(self._tree)[0]

    @property
    def risk_se_(self) -> float:
        """The standard error of `risk_` in a simple random sample, as SPSS gives it."""
        return risk(self._tree)[1]

    def _summary_notes(self) -> list[str]:
        mean, se = risk(self._tree)
        error = "" if math.isnan(se) else f" (standard error {se:.3g} in a simple random sample)"
        return [f"Risk on the training rows: {mean:.4g}{error}."]

    def _fit(self, data: Dataset) -> None:
        """A survey's estimates come from the rows as growth left them, which spares routing."""
        if not data.design.is_survey:
            self.tree_ = self._grow(data)
            return
        with self._pool(data) as pool:
            coded = self._code(data, pool)
            source = self._source(coded, None, pool)
            tree = self._grow_in_memory(source, pool, to_leaves=True)

            def total(block: slice) -> Totals:
                rows = source.leaves(block), coded.y[block], coded.design.take(block)
                return leaf_totals(tree, *rows, cubes=False)

            parts = pool.map(total, even_slices(data.n_rows, math.ceil(data.n_rows / _BLOCK_ROWS)))
        totals = parts[0] if len(parts) == 1 else Totals.merged(parts)
        self.tree_ = keeping(tree, node_estimates(tree, totals))

    def _grow(self, data: Dataset) -> Tree:
        with self._pool(data) as pool:
            return self._grow_in_memory(self._source(self._code(data, pool), None, pool), pool)

    def _grower(self, data: Dataset, pool: Pool | None = None) -> Grower:
        with self._pool(data) as coders:
            coded = self._code(data, coders)
        pool = pool or Pool(1)

        def regrow(frequency: Array | None, weight: Array | None, seed: int) -> Tree:
            units, weight = (
                None if amounts is None else np.asarray(amounts, np.float64)[coded.order].copy()
                for amounts in (frequency, weight)
            )
            design = replace(coded.design, frequency=units, weight=weight)
            rows = np.flatnonzero(mass := design.mass())
            if weight is not None:
                weight *= design.units()[rows].sum() / mass.sum()
            codes = coded.codes.copy() if self.rebin else coded.codes
            source = self._source(coded._replace(codes=codes, design=design), rows, pool)
            return replace(self._grow_in_memory(source, pool), candidates=None)

        return regrow

    def _pool(self, data: Dataset) -> Pool:
        """Counting a cell is far less work than binning it or finding its design's products."""
        light = not data.design.is_survey and not binned_variables(data.schema)
        cells = data.n_rows * len(data.columns)
        return Pool(thread_count(self.n_jobs, cells / 30 if light else cells))

    def _code(self, data: Dataset, pool: Pool) -> _Coded:
        bins = int(self.bins)
        layout = find_layout(data, bins, pool, min(bins, data.n_rows) if self.rebin else 0)
        movers = pool if data.n_rows > 2 * SMALL_JOB else Pool(1)
        codes, order = code_rows(data, layout, pool), design_order(data.design, movers)
        if order is None:
            return _Coded(codes, layout, data.y, data.design, data.columns, slice(None))
        columns = data.take(order).columns if self.rebin else None
        codes, y, design = in_order(order, codes, data.y, data.design, movers)
        return _Coded(codes, layout, y, design, columns, order)

    def _source(self, coded: _Coded, rows: Array | None, pool: Pool) -> MemoryRows:
        """The listed rows, or all."""
        rows = np.arange(len(coded.y), dtype=np.uint32) if rows is None else rows
        design = _without_equal_weights(coded.design, rows)
        held = coded.codes, coded.layout, coded.y, design, rows, pool
        return (
            RebinnedRows(coded.columns, int(self.bins), *held) if self.rebin else MemoryRows(*held)
        )

    def _grow_in_memory(self, source: MemoryRows, pool: Pool, to_leaves: bool = False) -> Tree:
        design, rows = source.design, source.rows(0)
        n_units = len(rows) if design.frequency is None else design.frequency[rows].sum()
        limits = limits_of(self, source.layout.schema, n_units)
        domains = Domains(source) if design.is_survey else None
        return self._grow_from(source, limits, domains, pool, to_leaves)

    def _needs_memory(self) -> str | None:
        if self.rebin:
            return "rebin=True would sort the raw values again in every node. Raise bins instead."
        return None

    def _grow_partitioned(self, data: "PartitionedData") -> Tree:
        from chaidcart.partitioned.coding import code_parts
        from chaidcart.partitioned.domains import rows_and_domains

        limits = limits_of(self, data.schema, data.n_units)
        coded, layout = code_parts(data, int(self.bins), keep_few=False)
        source, domains = rows_and_domains(data, coded, layout, limits.max_depth)
        with Pool(thread_count(self.n_jobs)) as pool:
            return self._grow_from(source, limits, domains, pool)

    def _grow_from(
        self, source: RowSource, limits: Limits, domains: Any, pool: Pool, to_leaves: bool = False
    ) -> Tree:
        layout, schema = source.layout, source.layout.schema
        costs = cost_matrix(getattr(self, "costs", None), schema.target)
        chooser = ChaidChooser(
            layout,
            self._rule(schema.target, limits.min_leaf),
            self.method != "binary",
            self.alpha_split,
            limits.first_split,
            domains,
            pool,
        )
        tree = grow(source, chooser, FIGURES, limits, to_leaves)
        return tree if costs is None else replace(tree, costs=costs)

    def _rule(self, target: Target, min_leaf: float) -> Rule:
        test = LIKELIHOOD if self.test == "likelihood" else PEARSON
        auto = NODE if self.method == "binary" else PREDICTOR
        return Rule(
            ANOVA if target.classes is None else ROW_EFFECTS if target.ordinal else test,
            {"auto": auto, "node": NODE, "predictor": PREDICTOR, "none": NONE}[self.adjust],
            min_leaf,
            math.log(self.alpha_merge) if self.alpha_merge > 0 else -math.inf,
            self.method == "exhaustive",
        )


def _without_equal_weights(design: Design, rows: Array) -> Design:
    """Weights that are all equal say nothing of the design, and must change no p-value."""
    weight = design.weight
    if weight is not None and np.ptp(weight if len(rows) == len(weight) else weight[rows]) == 0:
        return replace(design, weight=None)
    return design


class CHAIDClassifier(TreeClassifier, _CHAID):
    __doc__ = "A tree of the splits that differ most significantly in their class shares."
    __doc__ += _PARAMETERS.format(costs=_COSTS)

    _parameter_constraints: ClassVar = {
        **_CHAID._parameter_constraints,
        "costs": ["array-like", None],
    }

    def __init__(
        self,
        method: str = "binary",
        *,
        bins: int = 10,
        rebin: bool = False,
        alpha_split: float = 0.05,
        alpha_merge: float = 0.05,
        test: str = "pearson",
        adjust: str = "auto",
        max_depth: int | None = 3,
        min_samples_split: float = 100,
        min_samples_leaf: float = 50,
        max_leaf_nodes: int | None = None,
        first_split: str | int | None = None,
        costs: Any = None,
        nominal: Any = None,
        ordinal: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())


class CHAIDRegressor(TreeRegressor, _CHAID):
    __doc__ = "A tree of the splits that differ most significantly in their means."
    __doc__ += _PARAMETERS.format(costs="")
