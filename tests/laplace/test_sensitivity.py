"""Every row of a sensitivity table against the fit that it stands for."""

from dataclasses import replace

import numpy as np
import pytest

import gcstan
from gcstan.errors import ModelError
from gcstan.fitted import Fit
from gcstan.results import sensitivity as module
from tests.laplace.cases import case
from tests.laplace.simulated import grouped, panel

pytestmark = pytest.mark.filterwarnings("ignore:The leave-one-out")


def laplace(spec, seed=1):
    return Fit(spec, module.engines.run(spec, "laplace", module.Settings(seed=seed)))


def gaps(table, spec):
    """For each row: the largest error of a mean in sds, of an sd as a share, and of a criterion."""
    labels = [name.removeprefix("prior(").removesuffix(")") for name in table.index.names]
    found = []
    for spellings, row in table.iterrows():
        refit = laplace(module.with_priors(spec, dict(zip(labels, spellings, strict=True))), seed=2)
        summary, criteria = refit.summary(), refit.criteria()
        means, sds = (row[summary.index + ending].to_numpy(float) for ending in ("", ".sd"))
        shifts, ratios = (means - summary["mean"]) / summary["sd"], sds / summary["sd"] - 1
        found.append([shifts.abs().max(), ratios.abs().max(), (row[criteria.index] - criteria).abs().max()])
    return np.array(found)


@pytest.fixture(scope="module")
def fit():
    return gcstan.fit("y ~ z + (1|g)", panel(4, 150), method="laplace", seed=1)


@pytest.mark.parametrize(("link", "deviance"), [("rate", 1), ("mean", 2)])
def test_rows_agree_with_refits_even_where_a_prior_moves_the_posterior_far(link, deviance):
    fit = gcstan.fit("y ~ z + (1|g)", panel(4, 150), link=link, method="laplace", seed=1)
    priors = {
        "alpha": ["PCDispersion(1)", "Gamma(400, 100)"],
        "sd": ["PCScale(1, 0.01)", "UniformPrecision(0.25, 1)", "GammaPrecision(1, 0.005)"],
    }
    table = fit.sensitivity(priors)
    assert table["alpha"].max() > table["alpha"].min() + 8 * table["alpha.sd"].min()
    assert (table["problems"] == "").all()
    # Under a prior so at odds with the data, 0.03 sd in α is worth 1 in the deviance. Over six seeds the
    # gap ran from 0.4 to 1.5, under either link.
    assert (gaps(table, fit.specification) < [0.1, 0.1, deviance]).all()


def test_a_coefficients_prior_gets_an_exploration_of_its_own(fit):
    table = fit.sensitivity({"z": ["Normal(0, 10)", gcstan.priors.Normal(-1, 0.05)]})
    assert table["z"].iloc[1] < -0.5 < table["z"].iloc[0]
    assert (gaps(table, fit.specification) < [0.1, 0.1, 0.5]).all()


def test_whole_fits_under_other_priors_are_the_tables_rows(fit):
    priors = {
        "sd": ["PCScale(1, 0.01)", "UniformPrecision(0.25, 1)"],
        "z": ["Normal(0, 9)", "Normal(-1, 0.1)"],
    }
    table, fits = fit.sensitivity(priors), fit.under_priors(priors)
    assert list(fits) == list(table.index)
    for spellings, other in fits.items():
        summary = other.summary()
        assert repr(other.specification.terms[0].hyperparameters[0].prior) == spellings[0]
        assert ((table.loc[spellings, summary.index] - summary["mean"]).abs() < 0.1 * summary["sd"]).all()
        assert other.pit().between(0, 1).all()
    with pytest.raises(ModelError, match='method="nuts"'):
        fit.under_priors({"slopes": ["Normal(0, 1)", "Horseshoe()"]})


def test_the_default_is_the_part_of_the_papers_grid_that_applies(fit):
    assert fit.sensitivity().index.levshape == (6, 6)
    poisson = gcstan.fit("y ~ (1|g)", grouped(8, 4, 1, 4, 0.5), family="poisson", method="laplace", seed=1)
    assert poisson.sensitivity().index.names == ["prior(sd)"]


def test_draws_are_reweighted_or_refitted_where_the_laplace_engine_does_not_apply(fit, monkeypatch):
    monkeypatch.setattr(module.engines, "quick_marginals", lambda *_, **__: ())
    plain = Fit(fit.specification, replace(fit.draws, pointwise=None))
    table = plain.sensitivity({"alpha": ["Gamma(10, 10)", "Gamma(400, 100)"]})
    assert table["source"].tolist() == ["reweighted", "refitted"]
    # Criteria from resampled draws carry Monte Carlo error.
    assert (gaps(table, fit.specification) < [0.1, 0.1, 3]).all()


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({}, "Give the priors"),
        ({"alpha": []}, "is empty"),
        ({"beta": ["Gamma(1, 1)"]}, "beta"),
        ({"sd": ["PCDispersion(1)"]}, "PCDispersion"),
        ({"alpha": ["Gamma(1, 1)"] * 40, "sd": ["HalfNormal(1)"] * 40}, "1,600 combinations"),
    ],
)
def test_mistakes_are_named(fit, priors, message):
    with pytest.raises(ModelError, match=message):
        fit.sensitivity(priors)


def test_a_model_with_nothing_to_vary_says_so():
    with pytest.raises(ModelError, match="name the priors"):
        gcstan.fit("y ~ z", panel(4, 50), family="poisson", method="laplace").sensitivity()


@pytest.mark.long
def test_all_36_larynx_rows_agree_with_their_refits(shared):
    spec = case("larynx", shared)
    table = laplace(spec).sensitivity()
    assert (table["problems"] == "").all()
    assert (gaps(table, spec) < [0.1, 0.1, 1]).all()
