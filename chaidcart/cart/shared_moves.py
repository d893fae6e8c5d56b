"""Splitting one large node on threads, once it has been searched."""

import numpy as np

from chaidcart.cart.coding import Coded
from chaidcart.cart.grafting import appended
from chaidcart.cart.job import Job
from chaidcart.cart.rows import rows_of, run_of
from chaidcart.cart.sending import move_orders, send_rows
from chaidcart.cart.state import NONE, Growth, Sample, Settings, Workspace
from chaidcart.cart.surrogates import (
    note_leanings,
    offer_surrogates,
    settle_surrogates,
    wants_surrogates,
)
from chaidcart.jit import brisk
from chaidcart.threads import Pool, even_slices


def split_together(job: Job, growth: Growth, pool: Pool, n_shares: int) -> Growth:
    """Give a lone node that is ready its children. One thread moves the rows themselves."""
    if job.surrogates:
        growth = _with_surrogates(job, growth, pool, n_shares)
    else:
        send_together(job, growth, pool, n_shares)
    orders, work = job.sample.orders, job.workspace_for(growth)
    growth = job._replace(sample=_without_orders(job.sample)).advance(growth, work, 1)

    def move_share(share: slice) -> None:
        own = job.sample._replace(orders=orders[share], spill=np.empty_like(job.sample.spill))
        _move_orders(own, job.settings, growth)

    pool.map(move_share, even_slices(len(orders), min(n_shares, len(orders))))
    return growth


def send_together(job: Job, growth: Growth, pool: Pool, n_shares: int) -> None:
    """Give a lone node's rows their sides, which is most of the work of a move."""
    node = growth.nodes[0]
    listed = job.coded.column[growth.splits["variable"][node["primary"]]] == NONE
    if not (node["sent"] or job.surrogates or listed):
        given = job.coded, _without_orders(job.sample), growth
        runs = even_slices(int(node["end"]), n_shares, int(node["start"]))
        pool.map(lambda r: _send_run(*given, job.workspace_for(growth), r.start, r.stop), runs)
        node["sent"] = True


def _without_orders(sample: Sample) -> Sample:
    """Kernels then read the codes, as a run of rows must, and leave the orders unmoved."""
    return sample._replace(orders=sample.orders[:0])


def _with_surrogates(job: Job, growth: Growth, pool: Pool, n_shares: int) -> Growth:
    """Each thread tries some of the variables, and then their offers are ranked together."""
    given = job.coded, job.sample, job.settings
    weights = _send_and_weigh(*given, job.workspace_for(growth), growth)
    first = growth.used["splits"][0]

    def offer(share: slice) -> Growth:
        own, work = job.start(job.root), job.workspace_for(growth)
        own.used["nodes"] = 0
        _offer(*given, work._replace(variables=work.variables[share]), growth, weights, own)
        return own

    if any(weights):
        for own in pool.map(offer, even_slices(len(job.coded.column), n_shares)):
            growth = appended(growth, own, job.coded.nominal, 1.0)
        _settle(job.coded, job.sample, job.workspace_for(growth), growth, first)
    growth.nodes["sent"][0] = True
    return growth


@brisk
def _send_run(
    coded: Coded, sample: Sample, growth: Growth, work: Workspace, start: int, end: int
) -> None:
    rows, split = rows_of(coded, sample, growth.nodes[0]), growth.splits[growth.nodes[0].primary]
    send_rows(coded, run_of(rows, rows.cases, start, end), sample.side, work, growth, split, False)


@brisk
def _send_and_weigh(
    coded: Coded, sample: Sample, settings: Settings, work: Workspace, growth: Growth
) -> tuple[float, float]:
    """The weight that the primary sends each way, or none if no surrogates are wanted."""
    node = growth.nodes[0]
    rows, split = rows_of(coded, sample, node), growth.splits[node.primary]
    send_rows(coded, rows, sample.side, work, growth, split, False)
    if not wants_surrogates(coded, settings, split):
        return 0.0, 0.0
    return note_leanings(rows, sample.side, settings, node)


@brisk
def _offer(
    coded: Coded,
    sample: Sample,
    settings: Settings,
    work: Workspace,
    growth: Growth,
    weights: tuple[float, float],
    own: Growth,
) -> None:
    rows, split = rows_of(coded, sample, growth.nodes[0]), growth.splits[growth.nodes[0].primary]
    offer_surrogates(coded, rows, sample.side, split.variable, weights, settings, work, own)


@brisk
def _settle(coded: Coded, sample: Sample, work: Workspace, growth: Growth, first: int) -> None:
    rows = rows_of(coded, sample, growth.nodes[0])
    settle_surrogates(coded, rows, sample.side, work, growth, np.uint32(0), first)


@brisk
def _move_orders(sample: Sample, settings: Settings, growth: Growth) -> None:
    node = growth.nodes[0]
    move_orders(sample, settings, node, growth.nodes[node.child].end)
