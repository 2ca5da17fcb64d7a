"""Default fits of public data against published ones."""

import numpy as np
import pandas as pd
import pytest

import gcstan
from tests.laplace.simulated import PAPERS_MODEL
from tests.nuts.test_sampler import check_converged
from tests.priors.test_posteriors import (
    MAXIMUM_LIKELIHOOD_FITS,
    in_reference_spelling,
    maximum_likelihood_fit,
)


def larynx(shared, right, options=PAPERS_MODEL):
    folder = shared / "data/larynx"
    fit = gcstan.fit(
        f"deaths ~ {right}",
        folder / "larynx.csv",
        graph=folder / "germany.graph",
        seed=1,
        progress=False,
        **options,
    )
    check_converged(fit)
    return fit


def check_means(fit, expected):
    """``expected`` holds means and sds from 2,000 draws of another program, rounded to three figures."""
    for label, (mean, sd) in expected.items():
        assert abs(fit.summary().at[label, "mean"] - mean) < 0.15 * sd


def test_larynx_with_expected_counts_agrees_with_r_inla(shared):
    # The largest of 544 Monte Carlo errors is under a tenth of an sd only with more than the default draws.
    fit = larynx(shared, "smoking + mrf(region) + offset(log(expected))", PAPERS_MODEL | {"draws": 1000})
    check_means(
        fit, {"alpha": (1.36, 0.149), "sd(mrf(region))": (0.213, 0.025), "smoking": (0.00658, 0.00124)}
    )
    assert fit.summary().at["Intercept", "mean"] == pytest.approx(-0.364, abs=0.008)
    theirs, ours = pd.read_csv(shared / "reference/larynx_inla_regions.csv"), fit.predict(kind="link")
    assert np.max(np.abs(ours["mean"] - theirs.eta_mean) / theirs.eta_sd) < 0.1
    np.testing.assert_allclose(ours["sd"], theirs.eta_sd, rtol=0.1)


@pytest.mark.long
def test_larynx_as_in_the_papers_table_7(shared):
    fit = larynx(shared, "smoking + mrf(region, scale=False)")
    check_means(fit, {"alpha": (1.88, 0.63), "sd(mrf(region))": (1.236, 0.048), "smoking": (0.0082, 0.003)})
    assert fit.summary().at["Intercept", "mean"] == pytest.approx(1.776, abs=0.02)


@pytest.mark.long
def test_larynx_with_a_smooth_converges(shared):
    assert larynx(shared, "s(smoking) + mrf(region) + offset(log(expected))", {}).terms == (
        "s(smoking)",
        "mrf(region)",
    )


@pytest.mark.parametrize(("name", "formula"), MAXIMUM_LIKELIHOOD_FITS)
def test_experiments_agree_with_their_maximum_likelihood_fits(shared, name, formula):
    data, published = maximum_likelihood_fit(shared, name)
    fit = gcstan.fit(formula, data, link="rate", seed=1, progress=False)
    check_converged(fit)
    draws = fit.parameter_draws().rename(columns=in_reference_spelling)
    slopes = draws.drop(columns=["Intercept", "alpha"])
    assert (
        np.max(np.abs(slopes.mean() - published.estimate[slopes.columns]) / published.se[slopes.columns])
        < 0.2
    )
    # Maximum likelihood overstates α, a precision, by about n / (n − p), and the prior pulls towards 1.
    low, high = np.log(draws.alpha).quantile([0.025, 0.975])
    assert low < published.estimate["log_alpha"] + np.log1p(-(slopes.shape[1] + 1) / len(data)) < high
