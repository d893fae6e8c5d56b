"""Running the growing kernel over one tree's sample, and giving it room as it asks."""

from functools import partial
from typing import NamedTuple

import numpy as np

from chaidcart import threads
from chaidcart.cart import growth as kernel
from chaidcart.cart.codes import as_codes
from chaidcart.cart.coding import Coded
from chaidcart.cart.space import Place, Room, enlarged, new_growth, new_workspace, planted
from chaidcart.cart.state import NONE, Growth, Method, Sample, Settings, Workspace
from chaidcart.data.schema import Array
from chaidcart.machine import aligned_empty

#: Cells that a kernel works through before Python may look for Ctrl-C.
_CELLS_PER_CALL = 40_000_000

#: A tree gets room for this many times the nodes of earlier ones, or for two to a row.
_HEADROOM = 1.05

_FULL = {
    kernel.NEEDS_NODES: "nodes",
    kernel.NEEDS_SPLITS: "splits",
    kernel.NEEDS_LEVELS: "levels",
    kernel.NEEDS_PENDING: "pending",
    kernel.NEEDS_READY: "ready",
}


class Job(NamedTuple):
    """One tree to grow."""

    coded: Coded
    sample: Sample
    settings: Settings
    method: Method
    surrogates: bool
    #: A guess, from earlier trees, that spares copying as this one grows.
    nodes_per_row: float
    room: Room

    @property
    def root(self) -> Place:
        return 0, len(self.sample.side), 0

    @property
    def _cells_per_row(self) -> float:
        """Of a listed variable, only the unusual values are visited."""
        listed = len(self.coded.unusual.by_row.code) / self.coded.n_rows
        return listed + np.count_nonzero(self.coded.column != NONE)

    @property
    def budget(self) -> int:
        """The rows that one call of the kernel may work through."""
        return int(_CELLS_PER_CALL / (self._cells_per_row + 4)) + 1

    @property
    def worth_sharing(self) -> int:
        """The fewest rows of a node that gains from more than one thread."""
        sparsity = max(len(self.coded.column), 1) / max(self._cells_per_row, 1)
        return int(min(self.settings.shared_from * sparsity, self.budget)) + 1

    def start(self, place: Place, n_nodes: int = 0) -> Growth:
        """A tree of one pending node, with room for so many more."""
        return planted(new_growth(self.coded, self.settings, self.surrogates, n_nodes), place)

    def grow_below(self, place: Place) -> Growth:
        """Grow all that lies below a node."""
        size = place[1] - place[0]
        growth, self.room.growth = self.room.growth, None
        n_nodes = int(min(_HEADROOM * self.nodes_per_row, 2) * size)
        growth = planted(growth, place) if growth else self.start(place, n_nodes)
        work, budget = self.workspace(size), self.budget
        if self.coded.copied:
            self, work = self._with_copies(work)
        while growth.used["pending"][0] or growth.used["ready"][0]:
            growth = self.advance(growth, work, budget)
        return growth

    def search(self, place: Place, sure_gain: Array, variables: slice) -> Growth:
        """Find a node's best split among some of the variables. Other threads may take others."""
        work = self.workspace(place[1] - place[0])
        if variables.start and self.method.scans:  # or the threads would fight over its cache lines
            self = self._replace(
                sample=self.sample._replace(centred=np.empty_like(self.sample.centred))
            )
        own = work._replace(variables=work.variables[variables], sure_gain=sure_gain)
        return self.advance(self.start(place), own, 1)

    def advance(self, growth: Growth, work: Workspace, budget: int) -> Growth:
        """Run the kernel until it has finished, or has spent its budget."""
        method = self.method
        ways = method is Method.SCREENING, method.scans, method is Method.RANDOM, self.surrogates
        given = self.coded, self.sample, self.settings, work
        while True:
            threads.checkpoint()
            status = kernel.grow(*given, growth, budget, *(way or None for way in ways))
            if status not in _FULL:
                return growth
            part = _FULL[status]
            growth = enlarged(growth, part, len(getattr(growth, part)), _finished(growth))

    def _with_copies(self, work: Workspace) -> tuple["Job", Workspace]:
        few, width = self.coded.few_rows, len(self.coded.column)
        copies = self.room.lend("copies", few, lambda rows: aligned_empty((rows, width)))[:few]
        coded = self.coded._replace(by_row=as_codes(copies.T))
        return self._replace(coded=coded), work._replace(copies=copies)

    def workspace_for(self, growth: Growth) -> Workspace:
        root = growth.nodes[0]
        return self.workspace(int(root["end"] - root["start"]))

    def workspace(self, size: int) -> Workspace:
        """For nodes of up to so many rows."""
        allocate = partial(new_workspace, self.coded, self.settings, self.method)
        return self.room.lend("workspace", size, allocate)


def _finished(growth: Growth) -> float:
    """The share of rows that lie before the node at hand."""
    used, root = growth.used[0], growth.nodes[0]
    current = growth.ready[0] if used["ready"] else growth.pending[used["pending"] - 1]
    return (growth.nodes[current]["start"] - root["start"] + 1) / (root["end"] - root["start"])
