"""Draw parameters, and then counts, from a model's prior."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import splu

from gcstan import limits
from gcstan.arrays import Floats, Sparse
from gcstan.engines.draws import Draws
from gcstan.errors import ModelError
from gcstan.linalg import Cholesky, constrained_solve
from gcstan.priors.base import Hyperparameter
from gcstan.specification import Specification
from gcstan.terms.base import Block
from gcstan.terms.linear import Linear

# Counts are simulated about this many at a time, which bounds the temporary arrays.
_BATCH = 200_000


def prior_predictive(spec: Specification, draws: int, seed: int) -> pd.DataFrame:
    """Counts from the prior: one row for each row of the data, and one column for each draw."""
    limits.require_draws(draws, len(spec.data) + spec.size, "rows and coefficients", "Ask for fewer draws.")
    counts = simulate_counts(spec, prior_draws(spec, draws, seed), seed)
    return pd.DataFrame(counts.T, spec.data.index, pd.RangeIndex(draws, name="draw"))


def prior_draws(spec: Specification, draws: int, seed: int) -> Draws:
    """Exact independent draws of every parameter, as one chain."""
    rng = np.random.default_rng([seed, 0])
    values = np.empty((draws, len(spec.hyperparameters)))
    for i, hyperparameter in enumerate(spec.hyperparameters):
        values[:, i] = _hyperparameter_draws(hyperparameter, draws, rng)
    # In the jittered family, shrunk slopes are in units of σ.
    on_logs = spec.likelihood.family.kind.is_regression_on_logs
    unit = spec.dispersion_in(values) if on_logs else np.ones((draws, 1))
    coefficients = np.empty((draws, spec.size))
    for predictor in spec.predictors:
        if predictor.linear.size:
            coefficients[:, spec.slices[predictor.name]] = _linear_draws(predictor.linear, unit, rng)
    for block, where, own in spec.blocks:
        coefficients[:, where] = _block_draws(block, values[:, own], rng)
    return Draws("prior", seed, coefficients[None], values[None], False, {}, {}, {})


def simulate_counts(spec: Specification, draws: Draws, seed: int) -> Floats:
    """Draws × rows of counts, one replicate a row, truncated as the model says and never censored."""
    rng = np.random.default_rng([seed, 1])
    coefficients, values = np.concatenate(draws.coefficients), np.concatenate(draws.hyperparameters)
    counts = np.empty((len(coefficients), len(spec.data)))
    step = max(1, _BATCH // len(spec.data))
    for start in range(0, len(counts), step):
        batch = slice(start, start + step)
        links = {name: coefficients[batch] @ own.T + spec.offsets[name] for name, own in spec.designs.items()}
        counts[batch] = spec.likelihood.rvs(spec.parameters(links, values[batch]), rng)
    return counts


def _hyperparameter_draws(hyperparameter: Hyperparameter, draws: int, rng: np.random.Generator) -> Floats:
    values = hyperparameter.prior.rvs(draws, rng)
    low, high = hyperparameter.prior.support
    if np.isinf(high) and not np.all((values > 1e-100) & (values < 1e100)):
        raise ModelError(
            f"{hyperparameter.prior!r}, the prior for {hyperparameter.label!r}, is too vague to simulate "
            "from: its draws overflow. State a narrower one."
        )
    # A draw can round to a bound, where a correlation or a share makes the precision infinite.
    margin = 0.0 if np.isinf(high) else 1e-12 * (high - low)
    return np.clip(values, low + margin, high - margin)


def _linear_draws(linear: Linear, unit: Floats, rng: np.random.Generator) -> Floats:
    contrasts = np.empty((len(unit), linear.size))
    for j, prior in enumerate(linear.priors):
        if prior is not None:
            contrasts[:, j] = prior.rvs(len(unit), rng)
    if linear.shrinkage is not None:
        contrasts[:, linear.shrunk] = unit * linear.shrinkage.rvs((len(unit), len(linear.shrunk)), rng)
    return np.asarray(splu(linear.prior_matrix.tocsc()).solve(contrasts.T).T)


def _block_draws(block: Block, values: Floats, rng: np.random.Generator) -> Floats:
    weights = block.covariance.weights(values)
    roots = sparse.vstack(block.roots, format="csr")
    if len(block.roots) == 1:
        # The weight only rescales, so one factorisation serves every draw.
        return _constrained(roots, np.ones(roots.shape[0]), block, len(values), rng) / np.sqrt(weights)
    heights = [root.shape[0] for root in block.roots]
    return np.concatenate([_constrained(roots, np.repeat(own, heights), block, 1, rng) for own in weights])


def _constrained(
    roots: Sparse, weights: Floats, block: Block, draws: int, rng: np.random.Generator
) -> Floats:
    """Draws × size from the Gaussian with precision Q = R′ diag(weights) R, under the block's constraints.

    If b ~ N(0, Q), the u that minimises u′Qu/2 − b′u under the constraints has exactly that distribution,
    even where Q is singular.
    """
    largest = np.abs(weights).max()
    weights = weights / largest
    precision = sparse.csc_array(roots.T @ sparse.diags_array(weights) @ roots)
    if (weights >= 0).all():
        noise = roots.T @ (np.sqrt(weights)[:, None] * rng.standard_normal((len(weights), draws)))
    else:
        # Only proper priors, such as AR(1), have negative weights.
        noise = precision @ Cholesky(precision).correlate(rng.standard_normal((block.size, draws)))
    return np.asarray(constrained_solve(precision, block.constraints, noise).T / np.sqrt(largest))
