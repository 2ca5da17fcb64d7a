"""``spacetime(region, time, type=)``: the four interactions of Knorr-Held (2000)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.arrays import Floats, Ints, Sparse
from gcstan.terms.icar import Icar
from gcstan.terms.mrf import MapTerm, read_map
from gcstan.terms.penalties import Penalty, identity, independent, intrinsic, row_products, zero_sum_basis
from gcstan.terms.request import Request
from gcstan.terms.sizes import check_space_time
from gcstan.terms.timeline import Horizon, Timeline, make_timeline
from gcstan.terms.walk import walk_root


class SpaceTime(MapTerm):
    """Effects run through the times for the first region, then for the next."""

    timeline: Timeline
    spatial: bool
    temporal: bool
    scale: bool
    # What the random walk's penalty was multiplied by.
    time_scaling: float

    layout, noun, title = "map over time", "interaction", "An interaction of space and time"

    @property
    def own_columns(self) -> tuple[str, ...]:
        return (self.column, *self.timeline.axis.expression.columns)

    def basis(self, data: pd.DataFrame) -> Sparse:
        return row_products(self.region_basis(data), self.timeline.basis(data))

    def grid(self) -> tuple[pd.Index, Sparse]:
        index = pd.MultiIndex.from_product([self.regions, self.timeline.index])
        return index, identity(len(index))

    def summary(self) -> str:
        return f"{super().summary()}; {self.timeline.describe()}"

    def unseen(
        self, data: pd.DataFrame, coefficients: Floats, values: Mapping[str, Floats], rng: np.random.Generator
    ) -> tuple[Sparse, Floats] | None:
        designs, changes = [], []
        for horizon in self.timeline.horizons(data, rng):
            design = row_products(self.region_basis(data), horizon.design)
            cells = np.unique(design.indices)
            designs.append(design[:, cells])
            changes.append(
                self._forecast(horizon, cells, coefficients, values[self.hyperparameters[0].label])
            )
        return (sparse.hstack(designs, format="csr"), np.vstack(changes).T) if designs else None

    def _forecast(self, horizon: Horizon, cells: Ints, coefficients: Floats, sd: Floats) -> Floats:
        """Cells × draws of the change since the timeline's end."""
        length, times = horizon.design.shape[1], self.timeline.size
        regions, steps = np.divmod(cells, length)
        end = self.expansion[(times - 1) * (horizon.direction > 0) :: times] @ coefficients.T
        icar = Icar(self.graph, scale=self.scale) if self.spatial else None
        changes, change = np.empty((len(cells), len(sd))), np.zeros_like(end)
        for step in range(length):
            noise = horizon.rng.standard_normal(end.shape)
            shock = (icar.draw(noise) if icar else noise) * sd / np.sqrt(self.time_scaling)
            change = shock + (change if self.temporal else -end)
            changes[steps == step] = change[regions[steps == step]]
        return changes


def build_spacetime(request: Request) -> SpaceTime:
    kind, scale = request.choice("type", (1, 2, 3, 4), default=4), request.flag("scale", default=True)
    spatial, temporal = kind in (3, 4), kind in (2, 4)
    column, graph, with_rows = read_map(request)
    timeline = make_timeline(request, request.call.arguments[1])
    check_space_time(request, len(graph.ids), timeline.size)
    space = Icar(graph, scale=scale).penalty if spatial else independent(len(graph.ids))
    time, time_basis, scaling = independent(timeline.size), identity(timeline.size), 1.0
    if temporal:
        constant = np.ones((timeline.size, 1))
        walk, typical = intrinsic(walk_root(timeline.nodes, 1), constant, constant.T)
        # In this basis every region sums to zero over time, which saves a constraint for each region.
        time_basis, scaling = zero_sum_basis(timeline.size), typical if scale else 1.0
        time = Penalty(walk.root @ time_basis, independent(walk.rank).constraints, walk.log_determinant)
        time = time.times(scaling)
    penalty = Penalty(
        sparse.kron(space.root, time.root, format="csr"),
        sparse.kron(space.constraints, identity(time.rank), format="csr"),
        time.rank * space.log_determinant + space.rank * time.log_determinant,
    )
    sd = request.sd()
    return SpaceTime(
        label=request.label,
        blocks=(penalty.scaled_block(sd),),
        hyperparameters=(sd,),
        by=None,
        expansion=sparse.kron(identity(len(graph.ids)), time_basis, format="csr"),
        model=f"type {kind} interaction ({'ICAR' if spatial else 'iid'} × {'RW1' if temporal else 'iid'})",
        column=column,
        graph=graph,
        regions_with_rows=with_rows,
        timeline=timeline,
        spatial=spatial,
        temporal=temporal,
        scale=scale,
        time_scaling=scaling,
    )
