"""A shrinkage prior's share of a Stan program.

However many layers the prior has, Stan samples one number a slope: its log variance, whose density is
tabulated. A pilot run of the Gibbs sampler, on a normal approximation to the likelihood, learns c and φ and
finds where the variances lie. Given c and φ, the pilot affects only how fast Stan samples.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.draws import Facts
from gcstan.engines.gibbs.regression import Regression
from gcstan.engines.gibbs.variances import Variances, learnt_facts
from gcstan.errors import FitError
from gcstan.latent.mode import find_mode, starting_point
from gcstan.latent.model import LatentModel
from gcstan.priors.shrinkage import Shrinkage
from gcstan.specification import Specification
from gcstan.stancode import StanPart

# The sweeps after each approximation of the likelihood, when the prior is learnt and when it is given.
_LEARNING_ROUNDS = (200, 300, 500)
_PLAIN_ROUNDS = (40, 40, 40)
_KEPT = 100
_CHAINS = 2


@dataclass(frozen=True)
class ShrinkagePlan:
    # Normal priors that stand in for the shrinkage prior while the mode is found.
    variances: Floats
    part: StanPart
    facts: Facts
    # The pilot's draws of the part's parameters.
    pilot: dict[str, Floats]

    def initial(self, rng: np.random.Generator) -> dict[str, Any]:
        chosen = rng.integers(_KEPT * _CHAINS)
        return {name: draws[chosen] for name, draws in self.pilot.items()}


class _Pilot(NamedTuple):
    """Draws × slopes of the local log variances, draws × 1 of the global one, and summaries of the slopes."""

    log_local: Floats
    log_global: Floats
    state: Variances
    working_variances: Floats
    # The typical log variance of a slope's estimate, in the prior's units.
    log_noise: float


def shrinkage_plan(spec: Specification) -> ShrinkagePlan:
    # SciPy's splines take longer to import than most models take to build.
    from gcstan.engines.nuts.shrinkage_density import Stretch, tabulate

    prior = spec.predictors[0].linear.shrinkage
    assert isinstance(prior, Shrinkage)
    pilot = _run_pilot(spec, prior)
    layers = pilot.state.learnt(0)
    log_local = pilot.log_local
    if layers.ridge:
        log_local = log_local - np.log1p(-layers.ridge * np.exp(log_local))
    stretch = Stretch(pilot.log_noise + 1 - float(pilot.log_global.mean()))
    knots, cubics = tabulate(layers, stretch, log_local)
    scales = [] if prior.global_scale is None else [prior.global_scale]
    draws = {"shrunk_local": stretch.inverse(log_local), "shrunk_global": pilot.log_global[:, : len(scales)]}
    data = {
        "n_shrunk_knots": len(knots),
        "shrunk_knots": knots,
        "shrunk_cubics": cubics,
        "shrunk_centre": stretch.centre,
        "shrunk_width": stretch.width,
        "shrunk_ridge": layers.ridge,
        "n_shrunk_global": len(scales),
        "shrunk_global_scale": np.array(scales),
    }
    for name, values in draws.items():
        data |= {f"{name}_mean": values.mean(axis=0), f"{name}_sd": values.std(axis=0)}
    part = replace(shrinkage_part(spec), data=data)
    return ShrinkagePlan(pilot.working_variances, part, learnt_facts(prior, layers), draws)


def shrinkage_part(spec: Specification, sigma: str = "hyper[1]") -> StanPart:
    """Without its data, which take a pilot run. ``sigma`` is the program's name for the residual sd."""
    return StanPart("shrinkage", {"sigma": _times_sigma(spec) and sigma})


def _times_sigma(spec: Specification) -> bool:
    return spec.likelihood.family.kind.is_regression_on_logs


def _run_pilot(spec: Specification, prior: Shrinkage) -> _Pilot:
    # A seed of its own makes the learnt prior, and so the model, depend on the data alone.
    rng = np.random.default_rng(0)
    count = len(spec.predictors[0].linear.shrunk)
    state = Variances(prior, (1, _CHAINS, count), rng)
    working = np.full(count, 1 / count)
    rounds = _LEARNING_ROUNDS if state.learns else _PLAIN_ROUNDS
    for number, sweeps in enumerate(rounds, 1):
        design, response, unit = _equivalent_regression(spec, working)
        regression = Regression(design[None] * unit, count, rng)
        response = np.tile(response, (1, _CHAINS, 1))
        history = []
        for sweep in range(sweeps + _KEPT * (number == len(rounds))):
            slopes, _ = regression.shrink(response, regression.draw(response, state.log_variances), state)
            history.append((slopes[0], state.log_variances[0], state.log_global[0]))
            if sweep < sweeps:
                state.learn()
        kept = zip(*history[-min(_KEPT, len(history) * 3 // 4) :], strict=True)
        slopes, log_variances, log_global = (np.concatenate(values) for values in kept)
        # A slope that the data say nothing about is treated as if they had a weak opinion.
        noise = 1 / (np.sum(design**2, axis=0) + 1)
        # The floor keeps the data's share of the posterior precision clear of rounding error.
        working = np.mean(slopes**2, axis=0) * unit**2 + 0.01 * noise
    log_noise = float(np.median(np.log(noise / unit**2)))
    return _Pilot(log_variances - log_global, log_global, state, working, log_noise)


def _equivalent_regression(spec: Specification, variances: Floats) -> tuple[Floats, Floats, float]:
    """A design and a response with unit noise that say about the slopes what the data say near the mode.

    All other coefficients are integrated out. The last result is the unit of the prior's scales.
    """
    latent = LatentModel(spec, shrunk_variances=variances)
    try:
        mode = find_mode(latent)
        free, conditional = mode.free, mode.conditional
    except FitError:
        free = starting_point(spec)
        conditional = latent.conditional(free)
    values, shrunk = latent.values(free), spec.predictors[0].linear.shrunk
    precision = latent.system.factorise(latent.prior.weights(values), conditional.weights)
    covariance = np.array([precision.solve(np.eye(1, spec.size, j)[0])[shrunk] for j in shrunk])
    sd = np.sqrt(variances)
    # In units of the working prior, whose precision is then the identity.
    remaining, directions = np.linalg.eigh(covariance / sd / sd[:, None])
    remaining = np.maximum(remaining, np.finfo(float).eps)
    informed = slice(max(1, np.count_nonzero(remaining < 1 - 1e-7)))
    remaining, directions = remaining[informed], directions[:, informed].T
    root = np.sqrt(np.maximum(1 / remaining - 1, 1e-7))
    response = directions @ (conditional.mode[shrunk] / sd) / remaining / root
    unit = spec.dispersion_in(values).item() if _times_sigma(spec) else 1.0
    return root[:, None] * directions / sd, response, unit
