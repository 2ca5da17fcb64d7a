"""``seasonal(t, period=)``: a pattern that may drift (Rue and Held 2005, section 3.4.3)."""

import numpy as np

from gcstan.arrays import Floats, Sparse
from gcstan.errors import DataError
from gcstan.terms.basis import with_trends
from gcstan.terms.penalties import identity, intrinsic, rows_of, zero_sum_basis
from gcstan.terms.process import Process, continue_contrasts
from gcstan.terms.request import Request
from gcstan.terms.timeline import make_timeline, period_in_steps


class Seasonal(Process):
    """The sums over each run of ``seasons`` steps are independent and near zero."""

    seasons: int
    # What the penalty was multiplied by.
    scaling: float

    noun, title = "season", "A seasonal pattern that may drift"

    def forecast(self, path: Floats, nodes: Floats, values: list[Floats], noise: Floats) -> Floats:
        root = _sums(len(path) + len(noise), self.seasons)
        return continue_contrasts(path, root, noise * values[0] / np.sqrt(self.scaling))

    def summary(self) -> str:
        return f"seasonal effect with a period of {self.seasons} steps on {self.timeline.describe()}"


def build_seasonal(request: Request) -> Seasonal:
    (time,), period = request.call.arguments, request.period()
    if period is None:
        raise request.error("give its period, such as period=12 for months.")
    timeline = make_timeline(request, time)
    if not timeline.regular:
        raise DataError(
            f"{request.label} needs times on even steps, though gaps are fine. "
            f'Round {time.text}, or use s({time.text}, bs="cc", period=).'
        )
    size, seasons = timeline.size, period_in_steps(request, period, timeline.axis, timeline.step)
    if size <= seasons:
        raise DataError(
            f"{request.label} needs more than one period, but {time.text} spans {size} steps. "
            f"For a pattern that does not drift, use rw1({time.text}, cyclic=True)."
        )
    patterns = zero_sum_basis(seasons)[np.arange(size) % seasons].toarray()
    penalty, typical = intrinsic(_sums(size, seasons), patterns, patterns.T)
    scaling, sd = typical if request.flag("scale", default=True) else 1.0, request.sd()
    blocks = (penalty.times(scaling).scaled_block(sd),)
    term = Seasonal(request.label, blocks, (sd,), request.by, identity(size), timeline, seasons, scaling)
    return with_trends(term, request, patterns)


def _sums(size: int, seasons: int) -> Sparse:
    columns = np.arange(size - seasons + 1)[:, None] + np.arange(seasons)
    return rows_of(np.ones(columns.shape), columns, size)
