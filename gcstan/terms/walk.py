"""``rw1(t)`` and ``rw2(t)``: random walks, on uneven nodes too (Lindgren and Rue 2008)."""

import numpy as np
from scipy import sparse

from gcstan.arrays import Floats, Sparse
from gcstan.errors import DataError
from gcstan.terms.basis import standardised, with_trends
from gcstan.terms.penalties import differences, identity, intrinsic
from gcstan.terms.process import Process, continue_contrasts
from gcstan.terms.request import Request
from gcstan.terms.timeline import make_timeline

# The penalty's condition number grows as the fourth power of its size.
_LONGEST_SECOND_ORDER = 10_000


class RandomWalk(Process):
    order: int
    # What the penalty was multiplied by.
    scaling: float

    noun, title = "walk", "A random walk"

    def forecast(self, path: Floats, nodes: Floats, values: list[Floats], noise: Floats) -> Floats:
        root = walk_root(np.append(nodes, nodes[-1] + 1 + np.arange(len(noise))), self.order)
        return continue_contrasts(path, root, noise * values[0] / np.sqrt(self.scaling))

    def summary(self) -> str:
        kind = "random walk" if self.timeline.period is None else "cyclic random walk"
        return f"{kind} of order {self.order} on {self.timeline.describe()}"


def walk_root(nodes: Floats, order: int, period: float | None = None) -> Sparse:
    """Changes of level or of slope, each over the square root of the time that it takes."""
    cyclic = period is not None
    gaps = np.diff(nodes if period is None else np.append(nodes, period))
    changes = differences(len(nodes), cyclic=cyclic)
    if order == 1:
        return sparse.diags_array(gaps**-0.5, format="csr") @ changes
    bends = differences(len(gaps), cyclic=cyclic)
    spans = abs(bends) @ gaps / 2
    return sparse.diags_array(spans**-0.5, format="csr") @ bends @ sparse.diags_array(1 / gaps) @ changes


def build_walk(request: Request) -> RandomWalk:
    order, (time,) = int(request.call.name.removeprefix("rw")), request.call.arguments
    cyclic = request.flag("cyclic", default=False)
    if request.period() and not cyclic:
        raise request.error("period describes a cycle, so it needs cyclic=True.")
    timeline = make_timeline(request, time, cyclic=cyclic)
    if order == 2 and timeline.size > _LONGEST_SECOND_ORDER:
        raise DataError(
            f"{request.label} would have {timeline.size:,} points, too many to compute accurately. "
            f"Give bins=, or use s({time.text})."
        )
    basis = timeline.basis(request.rows)
    if min(timeline.size, len(np.unique(timeline.axis.positions(request.rows)))) <= order:
        raise DataError(f"{request.label} needs at least {order + 1} distinct values of {time.text}.")
    constant = np.ones((timeline.size, 1))
    line = timeline.nodes[:, None] if order == 2 and not cyclic else constant[:, :0]
    trends = standardised(line, basis, request.shares)
    # It sums to zero over its nodes, and its penalised part has no trend over the rows.
    constraints = np.hstack([constant, basis.T @ (request.shares[:, None] * (basis @ trends))]).T
    root = walk_root(timeline.nodes, order, timeline.period)
    penalty, typical = intrinsic(root, np.hstack([constant, trends]), constraints)
    scaling, sd = typical if request.flag("scale", default=True) else 1.0, request.sd()
    blocks = (penalty.times(scaling).scaled_block(sd),)
    term = RandomWalk(
        request.label, blocks, (sd,), request.by, identity(timeline.size), timeline, order, scaling
    )
    return with_trends(term, request, trends - trends.mean(axis=0))
