"""``ar1(t)``: a stationary first-order autoregression on even steps."""

import numpy as np
from scipy import sparse

from gcstan.arrays import Floats
from gcstan.errors import DataError
from gcstan.priors.mixing import SignedBeta
from gcstan.terms.base import Block
from gcstan.terms.basis import with_trends
from gcstan.terms.covariances import Autoregressive
from gcstan.terms.penalties import differences, identity, indicators
from gcstan.terms.process import Process
from gcstan.terms.request import Request
from gcstan.terms.timeline import make_timeline


class Autoregression(Process):
    noun, title = "series", "A stationary first-order autoregression"

    def forecast(self, path: Floats, nodes: Floats, values: list[Floats], noise: Floats) -> Floats:
        sd, rho = values
        future, last = noise * sd * np.sqrt(1 - rho**2), path[-1]
        for step in future:
            step += rho * last
            last = step
        return np.asarray(future)

    def summary(self) -> str:
        return f"AR(1) on {self.timeline.describe()}"


def build_autoregression(request: Request) -> Autoregression:
    (time,) = request.call.arguments
    timeline = make_timeline(request, time)
    if not timeline.regular and request.call.options.get("bins") is None:
        raise DataError(
            f"{request.label} needs times on even steps, though gaps are fine. "
            f"Round {time.text}, give bins=, or use rw1()."
        )
    size, sd, rho = timeline.size, request.sd(), request.hyperparameter("rho", SignedBeta(2, 2))
    roots = (differences(size), identity(size), indicators(np.array([0, size - 1]), size))
    block = Block(roots, sparse.csr_array((0, size)), Autoregressive(size), (sd.label, rho.label))
    term = Autoregression(request.label, (block,), (sd, rho), request.by, identity(size), timeline)
    return with_trends(term, request)
