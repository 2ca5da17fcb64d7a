"""The groups of ``idata`` that ArviZ's checks of priors read."""

import pickle

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import gcstan
from gcstan.results import inference_data
from tests.results.made import made_fit

PRIORS = {"z": "Normal(0.01, 0.5)", "alpha": "Gamma(3, 2)", "sd": "HalfNormal(0.7)"}
EXACT = {
    "z": stats.norm(0.01, 0.5),
    "alpha": stats.gamma(3, scale=0.5),
    "sd(1|clinic)": stats.halfnorm(0, 0.7),
}


def test_the_groups_hold_the_stated_priors():
    idata = made_fit("y ~ z + (1|clinic)", priors=PRIORS).idata
    assert set(idata.prior.data_vars) == set(idata.posterior.data_vars)
    assert set(idata.log_prior.data_vars) == {"Intercept", *EXACT}
    for name, exact in EXACT.items():
        np.testing.assert_allclose(idata.log_prior[name], exact.logpdf(idata.posterior[name]), rtol=1e-10)
        assert stats.kstest(idata.prior[name].to_numpy().ravel(), exact.cdf).pvalue > 0.01
    assert float((idata.prior["1|clinic"] / idata.prior["sd(1|clinic)"]).std()) == pytest.approx(1, abs=0.05)


def test_power_scaling_finds_a_prior_that_the_data_contradict(data):
    def diagnosis(prior):
        fit = gcstan.fit("y ~ z", data, priors={"z": prior}, method="laplace", draws=2000, seed=1)
        return az.psense_summary(fit.idata).at["z", "diagnosis"]

    assert diagnosis("Normal(0, 1)") == "✓"
    assert "conflict" in diagnosis("Normal(-0.01, 0.002)")


@pytest.mark.parametrize("slopes", ["Normal(0, 1)", "Horseshoe()", "NCG()"])
def test_arviz_draws_prior_and_posterior(slopes):
    idata = made_fit("y ~ z + x + mrf(region)", priors={"slopes": slopes}).idata
    assert az.plot_prior_posterior(idata, backend="none").viz["dist"]
    assert np.isfinite(az.psense_summary(idata, var_names=["z", "alpha"])["prior"]).all()
    assert ("z" in idata.log_prior) == slopes.startswith("Normal")


def test_a_prior_too_vague_to_draw_from_is_named_and_spoils_nothing_else():
    idata = made_fit("y ~ (1|clinic)", priors={"sd": "GammaPrecision(0.001, 0.001)"}).idata
    with pytest.warns(gcstan.GcstanWarning, match="too vague"):
        assert idata.to_netcdf(engine="h5netcdf")
    assert idata.prior["alpha"].isnull().all()
    assert np.isfinite(az.psense_summary(idata)["prior"]).all()


def test_the_prior_is_drawn_when_first_read_and_then_behaves_as_an_array(monkeypatch):
    fit = made_fit("y ~ z + (1|clinic)")
    with monkeypatch.context() as patch:
        patch.setattr(inference_data, "prior_draws", None)
        assert "prior" in repr(fit.idata) and "prior" in fit.idata._repr_html_()
        sent = pickle.dumps(fit.idata.copy())
    whole = fit.idata.prior["1|clinic"].load()
    assert type(whole.data) is np.ndarray
    pairs = {"draw": xr.DataArray([3, 1], dims="i"), "clinic": xr.DataArray([0, 2], dims="i")}
    for use in (
        lambda own: own.T,
        lambda own: np.exp(own).mean("draw"),
        lambda own: own.isel(pairs),
        lambda own: own.isel(draw=[5, 2], clinic=[1, 0]),
        lambda own: own.stack(sample=("chain", "draw")).copy(),
    ):
        xr.testing.assert_identical(use(pickle.loads(sent).prior["1|clinic"]), use(whole))
    assigned = pickle.loads(sent).prior["z"]
    assigned[0, 0] = 7
    assert assigned[0, 0] == 7
