"""Choosing a node's split: each variable offers its best, and the greatest gain wins."""

import numpy as np

from chaidcart.cart.batch import ABSENT, ACHIEVED, HOPE, UPPER_HALF, Batch, Lineup
from chaidcart.cart.coding import Coded
from chaidcart.cart.cuts import centre_rows, offer_scanned
from chaidcart.cart.levels import count_levels, count_together
from chaidcart.cart.offers import keep_split, offer_pair, record_levels
from chaidcart.cart.random_cuts import (
    draw_cuts,
    draw_subset,
    offer_drawn,
    rows_at_hand,
    send_by_lane,
)
from chaidcart.cart.screening import Screened, offer_screened, screen
from chaidcart.cart.state import NONE, Growth, Node, Rows, Settings, Workspace
from chaidcart.cart.steps import choose_steps
from chaidcart.cart.unusual import list_entries, offer_unusual
from chaidcart.data.hashing import scramble, uniform
from chaidcart.data.schema import Array
from chaidcart.jit import inline
from chaidcart.lanes import LANES, in_all_lanes, largest, load, where
from chaidcart.machine import lowest_bit
from chaidcart.tree.candidates import best_subset, clear
from chaidcart.tree.gain import LIGHTEST, TIE, Measure, beats
from chaidcart.tree.limits import NOT_FORCED

#: A gain below this share of the node's impurity is rounding error.
NEGLIGIBLE = 1e-12

#: A gain below this share of another loses to it, however their sums were rounded.
_NEAR = 0.999


@inline
def keeps_offers(settings: Settings, units: float, depth: int) -> bool:
    return units >= settings.candidates_from and depth <= settings.candidates_down_to


@inline
def search_node(
    coded: Coded,
    rows: Rows,
    node: Node,
    settings: Settings,
    work: Workspace,
    growth: Growth,
    record: np.record,
    place_missing: bool,
    sides: Array,
    screens: bool | None,
    scans: bool | None,
    at_random: bool | None,
) -> None:
    """Set the node's primary split, or NONE, and keep the other offers if they are wanted.

    Variables beyond `variables_per_split` are tried only for as long as none has offered a split.

    Threads may share a large node's variables, and the outcome must not show it. So its variables
    are searched `apart`: no offer depends on those before it, and the winner is chosen at the end.
    """
    used, variables, measure, batch = growth.used[0], work.variables, settings.measure, work.batch
    forced = settings.limits.first_split if record.depth == 0 else NOT_FORCED
    keep = keeps_offers(settings, node.units, record.depth)
    apart = rows.end - rows.start >= settings.shared_from and forced < 0
    skims = apart and not keep  # variables that cannot win are passed over
    # The stream depends on the node alone, so threads may take nodes in any order.
    state = scramble(scramble(settings.seed + rows.start) ^ np.uint64(rows.end))
    primary, first_offer, first_level = NONE, used.splits, used.levels
    floor = best = NEGLIGIBLE * record.impurity
    if (
        screens is not None
        and not keep
        and forced < 0
        and _is_plain_pair(rows, node, measure, work)
    ):
        _split_pair(coded, rows, settings, work, growth, record, state)
        return
    listed = NONE
    if at_random is None and len(work.entries):
        listed = list_entries(coded, rows, work)
    if scans is not None:
        centre_rows(rows, node, work)
    tried, wanted, settled = 0, min(settings.variables_per_split, len(variables)), False
    winning_lane, winners, at_hand = NONE, Lineup(0, False, False), False  # for random cuts
    while tried < len(variables) and not (settled or (tried >= wanted and primary != NONE)):
        first, tried = tried, min(tried + LANES, wanted if tried < wanted else len(variables))
        if settings.shuffle:
            _draw_variables(variables, first, tried, state)
        lineup, waiting = _line_up(coded, rows, first, tried, listed, work)
        screened, rival, hopeful = Screened(0, 0, False, in_all_lanes(0.0)), 0.0, lineup.lanes
        if scans is None and lineup.lanes:
            if screens is not None:
                screened = screen(rows, lineup, keep, node, measure, batch)
            if at_random is not None:
                winning_lane, stream = NONE, ~state + np.uint64(first)
                at_hand = rows.end - rows.start <= rows_at_hand(coded.n_rows, lineup.doubled)
                screened = draw_cuts(rows, at_hand, lineup, node, measure, batch, stream)
            competing = not (keep or apart) and forced < 0 and first < wanted
            hopeful, rival = _shortlist(lineup, screened, competing, floor if keep else best, batch)
        levelled = count_together(coded, rows, first, waiting, node, work)
        waiting |= hopeful
        while waiting and not settled:
            lane, waiting = lowest_bit(waiting), waiting & waiting - 1
            v = variables[np.uint64(first + lane)]
            eligible = forced < 0 or forced == v
            if not (eligible or keep):
                continue
            split = growth.splits[np.uint64(used.splits)]
            to_beat = floor if keep else best * (1 - TIE * apart)
            split.variable, split.reversed, split.score = v, False, 0.0
            if hopeful >> lane & 1:
                bar = floor if apart else max(to_beat, rival)
                if screens is not None and not (skims and _is_outdone(lane, lineup, best, work)):
                    given = lane, bar, screened, lineup, rows, node, measure, work
                    offer_screened(coded, split, *given)
                if scans is not None:
                    offer_scanned(coded, split, place_missing, bar, rows, node, settings, work)
                if at_random is not None:
                    offer_drawn(coded, split, lane, batch)
            elif coded.nominal[v]:
                size = count_levels(coded, v, lane, levelled, rows, work)
                if not place_missing:
                    clear(work.counts[size])
                _offer_levels(split, size, to_beat, state, measure, work, growth, at_random)
            elif at_random is None:
                offer_unusual(coded, split, listed, to_beat, rows, node, measure, work)
            if beats(split.score, to_beat):
                if not (keep or apart):
                    used.splits, used.levels = first_offer, first_level
                keep_split(coded, growth, split)
                if eligible and beats(split.score, best):
                    primary, best = used.splits - 1, split.score
                    winning_lane, winners = lane if hopeful >> lane & 1 else NONE, lineup
                    settled = first >= wanted or not (keep or apart or beats(record.impurity, best))
    if apart and primary != NONE:
        primary = first_of_the_best(growth.splits, first_offer, used.splits)
        if skims and not len(work.sure_gain):  # else all offers are still wanted
            winner, primary = growth.splits[primary], first_offer
            used.splits, used.levels = first_offer, first_level
            keep_split(coded, growth, winner)
    record.primary = primary
    if at_random is not None and at_hand and winning_lane != NONE:
        own = sides[np.uint64(rows.start) : np.uint64(rows.end)]
        record.sent = send_by_lane(growth.splits[primary], winning_lane, own, winners, batch)
    if settings.shuffle:
        _put_back(variables, tried)


@inline
def _achieved(lineup: Lineup, batch: Batch) -> float:
    """The gain that one of a batch's lanes is sure to offer."""
    return largest(where(lineup.lanes, load(batch.lanes, ACHIEVED), 0.0))


@inline
def _shortlist(
    lineup: Lineup, screened: Screened, competing: bool, to_beat: float, batch: Batch
) -> tuple[int, float]:
    """The lanes worth an offer and, if they are `competing`, the gain that one is sure to offer."""
    rival = _achieved(lineup, batch) if competing else 0.0
    hopeful = lineup.lanes & (load(batch.lanes, HOPE) > max(rival * (1 - TIE), to_beat))
    if hopeful & ~screened.coarse:
        choose_steps(screened.n_steps, lineup.any_missing, screened.folded, screened.most, batch)
    return hopeful, rival


@inline
def _is_outdone(lane: int, lineup: Lineup, best: float, work: Workspace) -> bool:
    """Whether a lane cannot come near what is sure to be gained, here or on another thread."""
    sure = max(best, _achieved(lineup, work.batch))
    if len(work.sure_gain):  # if two threads write at once, the lesser may stay, which does no harm
        sure = work.sure_gain[0] = max(work.sure_gain[0], sure)
    return work.batch.lanes[HOPE, lane] < _NEAR * sure


@inline
def first_of_the_best(splits: Array, first: int, stop: int) -> int:
    """The first of these offers that ties with the greatest."""
    greatest = 0.0
    for s in range(first, stop):
        greatest = max(greatest, splits[s]["score"])
    while beats(greatest, splits[first]["score"]):
        first += 1
    return first


@inline
def _offer_levels(
    split: np.record,
    size: int,
    to_beat: float,
    state: np.uint64,
    measure: Measure,
    work: Workspace,
    growth: Growth,
    at_random: bool | None,
) -> None:
    """Offer a grouping of the levels that were just counted."""
    if at_random is None:
        split.score = best_subset(work.counts, size, measure, work.scratch, to_beat)
    else:
        own = scramble(state - np.uint64(split.variable + 1))
        split.score = draw_subset(size, measure, work, own)
    if beats(split.score, to_beat):
        record_levels(growth, split, size, work)


@inline
def _is_plain_pair(rows: Rows, node: Node, measure: Measure, work: Workspace) -> bool:
    """Whether the node is two rows that any difference in their columns may part."""
    if rows.end - rows.start != 2 or len(work.entries):
        return False
    first, second = rows.cases[np.uint64(rows.start)], rows.cases[np.uint64(rows.start + 1)]
    heavy = min(first.weight, second.weight) > LIGHTEST * node.weight
    return heavy and min(first.units, second.units) >= measure.min_rows


@inline
def _split_pair(
    coded: Coded,
    rows: Rows,
    settings: Settings,
    work: Workspace,
    growth: Growth,
    record: np.record,
    state: np.uint64,
) -> None:
    """Every split of two rows is perfect, so the first wins. A third of a full tree's are such."""
    used, variables, tried = growth.used[0], work.variables, 0
    split, record.primary = growth.splits[np.uint64(used.splits)], NONE
    while tried < len(variables) and record.primary == NONE:
        if settings.shuffle:
            _draw_variables(variables, tried, tried + 1, state)
        split.variable, split.reversed, split.score = variables[tried], False, record.impurity
        tried += 1
        if offer_pair(coded, split, rows, growth):
            record.primary = used.splits
            keep_split(coded, growth, split)
    if settings.shuffle:
        _put_back(variables, tried)


@inline
def _line_up(
    coded: Coded, rows: Rows, first: int, stop: int, listed: int, work: Workspace
) -> tuple[Lineup, int]:
    """Give lanes to some of `work.variables`: the ordered ones, and those that are counted."""
    lanes = counted = 0
    any_missing = False
    for lane in range(LANES):
        work.batch.offsets[lane] = 0  # idle lanes are read too
    for lane in range(stop - first):
        v = work.variables[np.uint64(first + lane)]
        ordered = coded.slot[v] != NONE
        work.batch.offsets[lane] = max(coded.column[v], 0) * rows.codes.column_step
        work.batch.lanes[ABSENT, lane] = coded.missing_code[v]
        any_missing |= ordered & coded.has_missing[v]
        lanes |= ordered << lane
        counted |= (coded.nominal[v] | (not ordered) & (work.latest[v] >= listed)) << lane
    return Lineup(lanes, any_missing, not lanes & UPPER_HALF), counted


@inline
def _draw_variables(variables: Array, first: int, stop: int, state: np.uint64) -> None:
    """Take the next steps of a Fisher–Yates shuffle."""
    for i in range(np.uint64(first), np.uint64(stop)):
        other = i + np.uint64(int(uniform(scramble(state + i)) * (len(variables) - np.int64(i))))
        variables[i], variables[other] = variables[other], variables[i]


@inline
def _put_back(variables: Array, drawn: int) -> None:
    """Undo a shuffle of which this many steps were taken."""
    for i in range(drawn):
        place = np.uint64(variables[i]) if variables[i] >= drawn else np.uint64(i)
        variables[place], variables[i] = place, i
