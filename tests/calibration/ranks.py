"""Simulation-based calibration: a draw from the prior ranks uniformly among draws from its posterior."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from gcstan import engines
from gcstan.engines.draws import Settings
from gcstan.engines.gibbs.engine import sample_many
from gcstan.simulation import prior_draws, simulate_counts

KEPT = 25
# Choosing data sets by their counts alone leaves each one's posterior, and so the ranks, as they were.
LARGEST_COUNT = 1000


def simulate(spec, simulations, seed):
    """The true coefficients and hyperparameters of each simulation, and its counts."""
    truth = prior_draws(spec, 3 * simulations, seed)
    counts = simulate_counts(spec, truth, seed)
    chosen = np.flatnonzero(counts.max(axis=1) <= LARGEST_COUNT)[:simulations]
    assert len(chosen) == simulations, "the prior gives too many huge counts"
    return truth.coefficients[0, chosen], truth.hyperparameters[0, chosen], counts[chosen]


def with_counts(spec, counts, cap=np.inf):
    """Only the likelihood changes, so no prior can learn from the counts."""
    low, high = np.minimum(counts, cap + 1), np.where(counts > cap, spec.likelihood.ub, counts)
    return replace(
        spec, likelihood=replace(spec.likelihood, counts=np.minimum(counts, cap), low=low, high=high)
    )


def fits(specs, method, thinning, seed):
    settings = Settings(seed=seed, chains=1, draws=KEPT * thinning, cores=1)
    if method == "gibbs":
        # The engine's own batch, of which `engines.run` is the case of one data set.
        return sample_many(specs, settings)
    return (engines.run(spec, method, replace(settings, seed=seed + i)) for i, spec in enumerate(specs))


def quantities(spec, coefficients, values):
    """What is ranked, for each draw. The log-likelihood exposes an engine that ignores data."""
    links = {name: coefficients @ design.T + spec.offsets[name] for name, design in spec.designs.items()}
    columns = {"log-likelihood": spec.likelihood.log_likelihood(spec.parameters(links, values)).sum(axis=1)}
    columns |= {own.label: values[:, i] for i, own in enumerate(spec.hyperparameters)}
    for predictor in spec.predictors:
        linear = coefficients[:, spec.slices[predictor.name]]
        columns |= dict(zip(predictor.linear.labels, linear.T, strict=True))
        if predictor.linear.shrinkage is not None:
            sizes = np.abs(linear[:, predictor.linear.shrunk])
            columns |= {"smallest slope": sizes.min(axis=1), "largest slope": sizes.max(axis=1)}
    for term in spec.terms:
        own = coefficients[:, spec.slices[term.label]]
        columns |= {f"first of {term.label}": own[:, 0], f"norm of {term.label}": np.linalg.norm(own, axis=1)}
    return columns


def ranks(spec, method, simulations, *, thinning, seed, source=None, cap=np.inf):
    """Simulations × quantities: how many of the KEPT draws lie below the truth.

    The counts come from ``source``, which is the fitted model unless a test wants the two to differ.
    """
    coefficients, values, counts = simulate(spec if source is None else source, simulations, seed)
    specs = [with_counts(spec, own, cap) for own in counts]
    rows = []
    for i, draws in enumerate(fits(specs, method, thinning, seed)):
        both = quantities(
            specs[i],
            np.vstack([coefficients[i], draws.coefficients[0, ::thinning]]),
            np.vstack([values[i], draws.hyperparameters[0, ::thinning]]),
        )
        assert not np.isnan(list(both.values())).any()
        rows.append({name: np.sum(own[1:] < own[0]) for name, own in both.items()})
    return pd.DataFrame(rows)


def adjusted_p_values(table):
    """By quantity and test, with Bonferroni's correction for all of them.

    A uniform jitter makes uniform ranks exactly uniform on (0, 1), and their normal scores exactly standard
    normal. The scores' sum tests for bias, their sum of squares for a wrong width, and Kolmogorov–Smirnov
    for any other shape. All three are exact and two-sided.
    """
    count = len(table)
    uniform = (table.to_numpy() + np.random.default_rng(0).uniform(size=table.shape)) / (KEPT + 1)
    scores = stats.norm.ppf(uniform)
    squares = np.sum(scores**2, axis=0)
    tests = {
        "bias": 2 * stats.norm.sf(np.abs(scores.sum(axis=0)) / np.sqrt(count)),
        "width": 2 * np.minimum(stats.chi2.cdf(squares, count), stats.chi2.sf(squares, count)),
        "shape": [stats.kstest(column, "uniform").pvalue for column in uniform.T],
    }
    p_values = pd.DataFrame(tests, table.columns).stack()
    return np.minimum(p_values * len(p_values), 1)
