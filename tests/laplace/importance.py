"""The exact posterior of a model with a few linear coefficients, by plain importance sampling."""

import numpy as np
import pandas as pd
from scipy import special, stats

from gcstan.results.tables import pooled


def unconstrained(fit):
    spec, values = fit.specification, pooled(fit.draws.hyperparameters)
    free = [own.unconstrain(column) for own, column in zip(spec.hyperparameters, values.T, strict=True)]
    return np.column_stack([pooled(fit.draws.coefficients), *free])


def log_joint(spec, points):
    """With each row's log-likelihood."""
    coefficients, free = np.split(points, [spec.size], axis=1)
    values, log_prior = np.empty_like(free), np.zeros(len(points))
    for j, own in enumerate(spec.hyperparameters):
        values[:, j] = own.constrain(free[:, j])
        log_prior += own.prior.logpdf(values[:, j]) + own.log_jacobian(free[:, j])
    for predictor in spec.predictors:
        matrix = predictor.linear.prior_matrix.toarray()
        contrasts = coefficients[:, spec.slices[predictor.name]] @ matrix.T
        log_prior += sum(map(lambda prior, x: prior.logpdf(x), predictor.linear.priors, contrasts.T))
        log_prior += np.linalg.slogdet(matrix)[1]
    links = {name: coefficients @ design.T + spec.offsets[name] for name, design in spec.designs.items()}
    rows = np.nan_to_num(
        spec.likelihood.log_likelihood(spec.parameters(links, values)), nan=-1e4, neginf=-1e4
    )
    return log_prior + rows @ spec.likelihood.weights, rows


def exact(fit, count=8000):
    """Means and sds as in `unconstrained`, log p(y), and each row's log CPO and mean log-likelihood."""
    points, rng = unconstrained(fit), np.random.default_rng(0)
    mean, covariance = points.mean(axis=0), np.cov(points.T)
    for size in (count // 4, count):
        proposal = stats.multivariate_t(mean, 1.2 * covariance, df=4)
        points = proposal.rvs(size, rng)
        log_weights, rows = log_joint(fit.specification, points)
        log_weights -= proposal.logpdf(points)
        weights = special.softmax(log_weights)
        mean, covariance = weights @ points, np.cov(points.T, aweights=weights)
    moments = pd.DataFrame({"mean": mean, "sd": np.sqrt(covariance.diagonal())})
    log_cpo = -special.logsumexp(special.log_softmax(log_weights)[:, None] - rows, axis=0)
    return moments, special.logsumexp(log_weights) - np.log(count), log_cpo, weights @ rows


def errors(fit, moments):
    """The worst error in a mean, in sds, and in a coefficient's sd, as a share."""
    points = unconstrained(fit)
    ratios = (points.std(axis=0) / moments["sd"])[: fit.specification.size]
    return ((points.mean(axis=0) - moments["mean"]) / moments["sd"]).abs().max(), (ratios - 1).abs().max()
