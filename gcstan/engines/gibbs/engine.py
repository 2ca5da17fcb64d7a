"""From specifications to the sampler's arrays, and from its sweeps to draws."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.linalg import inv
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from gcstan.arrays import Floats, Sparse
from gcstan.engines.catalogue import GIBBS
from gcstan.engines.convergence import MAX_R_HAT, MIN_ESS, diagnose, ess, r_hat
from gcstan.engines.draws import Draws, Facts, Settings
from gcstan.engines.gibbs.sampler import Problem, Sampler
from gcstan.engines.gibbs.variances import learnt_facts
from gcstan.errors import FitError, ModelError
from gcstan.priors import Normal, StudentT
from gcstan.priors.base import Density
from gcstan.specification import Specification

_DRAWS = 1000
_WARMUP = 1000
# With default settings the run doubles, and is thinned to match, until it has converged.
_LARGEST_THINNING = 32


def sample(specification: Specification, settings: Settings) -> Draws:
    return sample_many([specification], settings)[0]


def sample_many(specifications: Sequence[Specification], settings: Settings) -> list[Draws]:
    """Fit data sets of the same size together, which is much faster than one by one.

    They share the first one's shrinkage prior and prior of σ. Each learns its own c and φ.
    """
    for specification in specifications:
        GIBBS.require(specification)
    arrays, bases, origins = zip(*map(_prepare, specifications), strict=True)
    design, *vectors = (np.stack(each) for each in zip(*arrays, strict=True))
    low, high, start, means, scales, dfs = (vector[:, None] for vector in vectors)
    first = specifications[0]
    linear, size = first.predictors[0].linear, first.size
    shrinkage = linear.shrinkage if len(linear.shrunk) else None
    assert first.dispersion is not None
    problem = Problem(design, low, high, start, means, scales, dfs, shrinkage, first.dispersion.prior)
    # Threads only slow down products this small.
    with threadpool_limits(1):
        sampler = Sampler(problem, settings.chains or GIBBS.chains, np.random.default_rng(settings.seed))
        kept, thinning = _run(sampler, settings)

    results = []
    for index, (basis, origin, states) in enumerate(zip(bases, origins, kept, strict=True)):
        theta, sigmas, log_variances = np.split(states, [size, size + 1], axis=-1)
        coefficients = (theta.reshape(-1, size) @ basis.T + origin).reshape(theta.shape)
        reported = np.concatenate([coefficients, sigmas], axis=-1)
        facts: Facts = {
            "min_ess_bulk": float(np.fmin.reduce(ess(reported))),
            "max_r_hat": float(np.fmax.reduce(r_hat(reported))),
            "thinning": thinning,
        }
        extras = {}
        if sampler.variances:
            facts |= learnt_facts(sampler.variances.prior, sampler.variances.learnt(index))
            extras["shrunk_log_variance"] = log_variances + 2 * np.log(sigmas)
        results.append(Draws("gibbs", settings.seed, coefficients, sigmas, True, {}, extras, facts))
    return results


def _run(sampler: Sampler, settings: Settings) -> tuple[Floats, int]:
    """Data set × chain × draw × (θ, σ, log variances), and the sweeps between draws."""
    draws, warmup = settings.draws or _DRAWS, _WARMUP if settings.warmup is None else settings.warmup
    with tqdm(total=warmup + draws, desc="Sampling", leave=False, disable=not settings.progress) as bar:

        def keep(count: int, thinning: int) -> Floats:
            states = []
            for _ in range(count):
                for _ in range(thinning):
                    sampler.sweep()
                variances = [sampler.variances.log_variances] if sampler.variances else []
                states.append(np.concatenate([sampler.coefficients, sampler.sigma, *variances], axis=-1))
                bar.update(thinning)
            return np.stack(states, axis=2)

        for _ in range(warmup):
            sampler.sweep()
            if sampler.variances:
                sampler.variances.learn()
            bar.update()
        kept, thinning = keep(draws, 1), 1
        reported = sampler.coefficients.shape[-1] + 1
        while (
            settings.draws is None and thinning < _LARGEST_THINNING and not _converged(kept[..., :reported])
        ):
            bar.total += draws * thinning
            thinning *= 2
            kept = np.concatenate([kept[:, :, 1::2], keep(draws // 2, thinning)], axis=2)
    if not np.isfinite(kept).all():
        raise FitError('The Gibbs sampler overflowed. Use tighter priors, or method="nuts".')
    return kept, thinning


def _converged(kept: Floats) -> bool:
    """With a margin, since users read the coefficients in other coordinates."""
    bulk, tail, r_hats = np.concatenate([diagnose(states) for states in kept], axis=1)
    return not np.any((np.minimum(bulk, tail) < 1.25 * MIN_ESS) | (r_hats - 1 > 0.8 * (MAX_R_HAT - 1)))


def _prepare(specification: Specification) -> tuple[tuple[Floats, ...], Sparse, Floats]:
    """One data set's arrays of a `Problem` in θ, and the map back: coefficients = basis @ θ + origin."""
    linear, observed = specification.predictors[0].linear, specification.likelihood.observed
    likelihood = specification.likelihood.take(observed)
    priors = {j: _student(prior) for j, prior in enumerate(linear.priors) if prior is not None}
    means, scales, dfs = np.reshape(list(priors.values()), (-1, 3)).T
    basis = inv(linear.prior_matrix[[*linear.shrunk, *priors]].tocsc()).reshape(linear.size, linear.size)
    origin = basis @ np.concatenate([np.zeros(len(linear.shrunk)), means])
    design = linear.design(specification.data[observed])
    offset = specification.offsets["mean"][observed] + design @ origin
    with np.errstate(divide="ignore"):
        low, high, start = np.log([likelihood.low, likelihood.high + 1, likelihood.typical + 0.5]) - offset
    return (design @ basis, low, high, start, means, scales, dfs), basis, origin


def _student(prior: Density) -> tuple[float, float, float]:
    """The prior's mean, scale and degrees of freedom."""
    if isinstance(prior, Normal):
        return prior.mean, prior.sd, np.inf
    if isinstance(prior, StudentT):
        return prior.mean, prior.scale, prior.df
    raise ModelError(f'method="gibbs" cannot fit the prior {prior!r}. Use method="nuts".')
