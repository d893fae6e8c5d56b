"""The rows that each member of an ensemble is fitted on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from chaidcart.data.dataset import Dataset
from chaidcart.data.design import Design
from chaidcart.data.folds import resample
from chaidcart.data.schema import Array
from chaidcart.jit import lean
from chaidcart.lanes import LANES, load
from chaidcart.machine import lowest_bit
from chaidcart.threads import Pool, fixed_blocks

#: No unit is drawn more than twice on average, so each is out of e⁻² (one in seven) of the bags.
FASTEST_RATE = 2.0

#: Where all units would be taken, those of a class this light would still win leaves of their own.
NEGLIGIBLE = 1e-3


class Sampler:
    """Draws `share` of the units, with or without replacement.

    A tree with pure leaves all but ignores weights, so a bootstrap draws each unit at the rate of
    its weight (of mean 1). A unit heavier than `fastest` carries the excess into the tree. Samples
    with strata or clusters, or without replacement, follow the design and carry all the weight.
    There, a unit lighter than `lightest` is given that weight, and kept correspondingly seldom.
    """

    def __init__(
        self,
        design: Design,
        weight: Array | None,
        share: float = 1.0,
        replace: bool = True,
        fastest: float = FASTEST_RATE,
        lightest: float = 0.0,
    ) -> None:
        self.design, self.share, self.replace = design, share, replace
        #: The weight of a drawn unit.
        self.weight = None if weight is None or weight.min() == weight.max() else weight
        self._expected = self._kept = None
        if self.weight is not None and replace and not design.is_grouped:
            self._expected = _rates(design, np.minimum(self.weight, fastest))
            heavy = self.weight.max() / fastest > 1
            self.weight = np.maximum(self.weight / fastest, 1) if heavy else None
        elif self.weight is not None and self.weight.min() < lightest:
            self._kept = np.minimum(self.weight / lightest, 1)
            self.weight = np.maximum(self.weight, lightest)

    @property
    def takes_all(self) -> bool:
        return self.share == 1 and not self.replace

    def draw(self, rng: np.random.Generator) -> Array:
        """The number of units drawn from each row."""
        if self._expected is not None:
            count = max(1, round(self.share * self._expected.sum()))
            return _draw_by_rate(self._expected, count, rng)
        if self.takes_all:
            units = self.design.frequency
            drawn = np.broadcast_to(1.0, self.design.n_rows) if units is None else units
        else:
            drawn = resample(self.design, rng, self.share, self.replace)
        if self._kept is None:
            return drawn
        thinned = rng.binomial(drawn.astype(np.int64), self._kept).astype(np.float64)
        return thinned if thinned.any() else drawn

    def left_out(self, drawn: Array, rng: np.random.Generator) -> Array:
        """The rows that are out of bag. A row of many units is, if its first unit is."""
        units = self.design.frequency
        if units is None or self.design.cluster is not None:
            return np.flatnonzero(drawn == 0)
        chance = (1 - 1 / units) ** drawn if self.replace else 1 - drawn / units
        return np.flatnonzero(rng.random(len(units)) < chance)


def weighted_bootstrap(
    design: Design, weight: Array, rng: np.random.Generator, pool: Pool
) -> tuple[Array, Array | None]:
    """The units drawn from each row at the full rate of its weight, and the weight they carry."""
    blocks = fixed_blocks(design.n_rows)
    if len(blocks) == 1 or design.is_grouped:
        sampler = Sampler(design, weight, fastest=np.inf)
        return sampler.draw(rng), sampler.weight
    drawn, seed = np.empty(design.n_rows), int(rng.integers(2**62))

    def note_rates(block: slice) -> float:
        drawn[block] = _rates(design.take(block), weight[block])
        return drawn[block].sum()

    def draw(k: int) -> None:
        own = np.random.default_rng([seed, k])
        drawn[blocks[k]] = _draw_by_rate(drawn[blocks[k]], counts[k], own) if counts[k] else 0

    totals = np.array(pool.map(note_rates, blocks))
    counts = rng.multinomial(round(design.n_units), totals / totals.sum())
    pool.map(draw, range(len(blocks)))
    return drawn, None


def _rates(design: Design, weight: Array) -> Array:
    """The weights are rounded, so that their scale cannot change a draw."""
    rates = weight.astype(np.float32).astype(np.float64)
    return rates if design.frequency is None else design.frequency * rates


def _draw_by_rate(rates: Array, count: int, rng: np.random.Generator) -> Array:
    """Multinomial counts, in proportion to the rates."""
    if count > 2 * len(rates):
        return rng.multinomial(count, rates / rates.sum()).astype(np.float64)
    # NumPy's multinomial draws a binomial for each row, which is slower than sorting few points.
    points, ends = np.ones(count + LANES), np.cumsum(rates)
    rng.random(out=points[:count]).sort()
    ends /= ends[-1]
    _count_points(points, ends)
    return ends


@lean
def _count_points(points: Array, ends: Array) -> None:
    """Replace each of the ascending ends by the number of points from the one before up to it.

    The points ascend too, and are followed by a vector of those that no end exceeds.
    """
    passed = 0
    for i in range(len(ends)):
        before, step = passed, LANES
        while step == LANES:
            step = lowest_bit(~(load(points[np.uint64(passed) :], 0) < ends[i]))
            passed += step
        ends[i] = passed - before


def class_weighted(data: Dataset, class_weight: Any, units: Array, weight: Array | None) -> Array:
    """The weights of these units times those of their classes, with mean 1."""
    classes: Any = data.schema.target.classes
    totals = np.bincount(data.y, units if weight is None else units * weight, len(classes))
    if isinstance(class_weight, Mapping):
        factors = compute_class_weight(dict(class_weight), classes=classes, y=classes)
        if not (np.isfinite(factors).all() and factors.min() >= 0 and factors.any()):
            raise ValueError("class_weight must be finite, not negative, and not all zero.")
    else:
        factors = 1 / np.where(totals > 0, totals, np.inf)
    factors *= units.sum() / (factors @ totals)
    return factors[data.y] if weight is None else factors[data.y] * weight
