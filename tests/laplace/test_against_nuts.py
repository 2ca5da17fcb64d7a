"""The default Laplace fit against long runs of the exact sampler."""

import numpy as np
import pandas as pd
import pytest

from gcstan import engines
from gcstan.engines.draws import Settings
from gcstan.fitted import Fit
from tests.laplace.cases import CASES, CASES_WITH_PARTS, case, case_with_parts

LIMITS = pd.Series({"mean": 0.1, "sd": 0.1, "hyperparameter mean": 0.2})


def moments(fit):
    """The mean and sd of every coefficient, effect and hyperparameter."""
    draws = fit.parameter_draws()
    if "shape" in draws:
        # Its prior reaches to Poisson, so it has no mean.
        draws["shape"] = np.log(draws["shape"])
    table = draws.agg(["mean", "std"]).T.set_axis(["mean", "sd"], axis=1)
    linear = [label for own in fit.specification.predictors for label in own.linear.labels]
    parts = {"hyperparameter": table.drop(linear), "linear": table.loc[linear]}
    parts |= {term: fit.effect(term)[["mean", "sd"]].reset_index(drop=True) for term in fit.terms}
    return pd.concat(parts)


def worst_errors(found, reference):
    shifts = ((found["mean"] - reference["mean"]) / reference["sd"]).abs()
    own = shifts.index.get_level_values(0) == "hyperparameter"
    ratios = (found["sd"] / reference["sd"] - 1).abs()
    return pd.Series([shifts[~own].max(), ratios[~own].max(), shifts[own].max()], LIMITS.index)


def long_run(spec):
    return Fit(spec, engines.run(spec, "nuts", Settings(seed=1, chains=4, draws=2500)))


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_means_and_sds_agree(name, shared):
    spec = case(name, shared)
    fit, exact = Fit(spec, engines.run(spec, "laplace", Settings(seed=1))), long_run(spec)
    assert fit.trustworthy
    assert exact.summary()["r_hat"].max() < 1.01
    errors = worst_errors(moments(fit), moments(exact))
    assert (errors < LIMITS).all(), errors


@pytest.mark.long
@pytest.mark.parametrize("name", CASES_WITH_PARTS)
def test_further_parts_agree_or_are_flagged(name, shared):
    spec = case_with_parts(name, shared)
    fit = Fit(spec, engines.run(spec, "laplace", Settings(seed=1)))
    errors = worst_errors(moments(fit), moments(long_run(spec)))
    print(f"\n| {name} | {fit.trustworthy} | {errors.round(2).tolist()} |")
    assert not fit.trustworthy or (errors < 0.15).all(), errors
    # Only an inflation, or a dispersion that few rows determine, is beyond the engine.
    assert fit.trustworthy or "inflated" in name or name == "biochemists-hurdle-gammacount"
