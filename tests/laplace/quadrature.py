"""The exact posterior of ``y ~ 1`` or ``y ~ (1|g)``, by brute force on a grid."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gcstan.families.base import Parameters

LEVELS = np.linspace(-9, 5, 351)


@dataclass
class Exact:
    log_evidence: float
    # Mean and sd, by label or by group.
    moments: pd.DataFrame
    log_cpo: np.ndarray
    pit_low: np.ndarray
    mean_log_likelihood: np.ndarray
    waic: float


def axis(hyperparameter, grid):
    """The values of a grid that is even in their logarithm, and the prior's mass at each."""
    if hyperparameter is None:
        return np.ones(1), np.ones(1)
    low, high = hyperparameter.prior.support
    edges = np.geomspace(max(grid[0], low), min(grid[1], high), grid[2] + 1)
    return np.sqrt(edges[1:] * edges[:-1]), np.diff(hyperparameter.prior.cdf(edges))


def exact(spec, *, dispersions=(0.02, 60, 40), scales=(1e-3, 5, 40)):
    """Given the hyperparameters and the intercept, the groups' levels are independent."""
    scale = spec.terms[0].hyperparameters[0] if spec.terms else None
    groups = spec.data["g"].to_numpy() if scale else np.zeros(len(spec.data))
    names, member = np.unique(groups, return_inverse=True)
    alphas, alpha_mass = axis(spec.dispersion, dispersions)
    sigmas, sigma_mass = axis(scale, scales)
    intercept_mass = spec.predictors[0].linear.priors[0].pdf(LEVELS) * (LEVELS[1] - LEVELS[0])

    # Dispersion × level × row, and then × group.
    parameters = Parameters(
        LEVELS[:, None] + spec.offsets["mean"], alphas[:, None, None] if spec.dispersion else None
    )
    shape = (len(alphas), len(LEVELS), len(groups))
    log_rows = np.broadcast_to(spec.likelihood.log_likelihood(parameters), shape)
    below = np.broadcast_to(spec.likelihood.cdf_bounds(parameters)[0], shape)
    log_groups = log_rows @ np.eye(len(names))[member]
    likelihood, others = np.exp(log_groups), np.exp(log_groups[..., member] - log_rows)

    # Dispersion × scale × intercept; and what all else says of each group's level.
    joint = np.empty((len(alphas), len(sigmas), len(LEVELS)))
    cavity, first, second = np.zeros_like(likelihood), 0, 0
    gaps = LEVELS - LEVELS[:, None]
    for s, sigma in enumerate(sigmas):
        kernel = np.exp(-0.5 * (gaps / sigma) ** 2) if scale else np.eye(len(LEVELS))
        kernel /= kernel[len(LEVELS) // 2].sum()
        integrals = np.einsum("il,alg->aig", kernel, likelihood, optimize=True) + 1e-300
        joint[:, s] = alpha_mass[:, None] * sigma_mass[s] * intercept_mass * integrals.prod(axis=2)
        rest = joint[:, s, :, None] / integrals
        cavity += np.einsum("il,aig->alg", kernel, rest, optimize=True)
        pairs = rest.transpose(2, 1, 0) @ likelihood.transpose(2, 0, 1)
        first += pairs.reshape(len(names), -1) @ (kernel * gaps).ravel()
        second += pairs.reshape(len(names), -1) @ (kernel * gaps**2).ravel()
    evidence = joint.sum()

    def described(values, axes):
        mass = joint.sum(axis=axes) / evidence
        return mass @ values, np.sqrt(mass @ (values - mass @ values) ** 2)

    moments = {"Intercept": described(LEVELS, (0, 1))}
    if spec.dispersion:
        moments[spec.dispersion.label] = described(alphas, (1, 2))
    if scale:
        moments[scale.label] = described(sigmas, (0, 2))
        means = first / evidence
        moments |= dict(
            zip(names, zip(means, np.sqrt(second / evidence - means**2), strict=True), strict=True)
        )
    posterior, without = (cavity * likelihood)[..., member] / evidence, cavity[..., member] * others
    mean = (posterior * log_rows).sum(axis=(0, 1))
    variance = (posterior * (log_rows - mean) ** 2).sum(axis=(0, 1))
    return Exact(
        np.log(evidence),
        pd.DataFrame(moments, index=["mean", "sd"]).T,
        np.log(evidence / without.sum(axis=(0, 1))),
        (without * below).sum(axis=(0, 1)) / without.sum(axis=(0, 1)),
        mean,
        2 * (variance - np.log((posterior * np.exp(log_rows)).sum(axis=(0, 1)))).sum(),
    )
