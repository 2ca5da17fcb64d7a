"""What follows a fit knows a family by its description alone."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import gcstan
from gcstan.cli import main
from gcstan.errors import ModelError
from gcstan.families.base import Parameters
from gcstan.families.registry import NAMES, get_family

# Each family's parameter, and its value in the simulated counts.
TRUTH = {"compoisson": ("nu", 3.0), "negbinomial1": ("phi", 4.0)}
FORMULA = "y ~ x + offset(log(E))"
each_family = pytest.mark.parametrize("family", TRUTH)


@cache
def simulated(family):
    rng = np.random.default_rng(1)
    x, exposure = rng.normal(size=400), rng.uniform(1, 3, 400)
    parameters = Parameters(0.5 + x + np.log(exposure), np.array([TRUTH[family][1]]))
    with np.errstate(all="ignore"):
        y = get_family(family).distribution().rvs(parameters, rng)
    return pd.DataFrame({"x": x, "E": exposure, "y": y.astype(int)})


@cache
def fitted(family):
    return gcstan.fit(FORMULA, simulated(family), family=family, method="laplace", seed=1, progress=False)


@each_family
def test_the_truth_is_recovered_and_draws_no_verdict(family):
    fit, (label, value) = fitted(family), TRUTH[family]
    summary = fit.summary().loc[["Intercept", "x", label]]
    assert (abs(summary["mean"] - [0.5, 1, value]) < 3 * summary["sd"]).all()
    assert fit.trustworthy
    assert (fit.verdicts.fit, fit.verdicts.priors) == ("", "")
    assert label in fit.verdicts.dispersion


@each_family
def test_predicted_counts_have_the_familys_mean_and_variance(family):
    new = pd.DataFrame({"x": [1.0, 1.0], "E": [10, 0]})
    mean, counts = (fitted(family).predict(new, kind) for kind in ("mean", "count"))
    value = fitted(family).summary()["mean"][TRUTH[family][0]]
    variance = mean["mean"][0] * {"compoisson": 1 / value, "negbinomial1": 1 + value}[family]
    assert counts["mean"].tolist() == pytest.approx([mean["mean"][0], 0], rel=0.03)
    assert counts["sd"][0] ** 2 == pytest.approx(variance + mean["sd"][0] ** 2, rel=0.12)


@each_family
def test_the_default_sensitivity_and_the_plots_name_the_parameter(family):
    fit, label = fitted(family), TRUTH[family][0]
    table = fit.sensitivity()
    assert table.index.names == [f"prior({label})"]
    assert (table["problems"] == "").all()
    np.testing.assert_allclose(table[label], fit.summary()["mean"][label], rtol=0.15)
    assert fit.plot("priors").axes[0].get_xlabel() == label
    assert fit.plot("sensitivity").axes[0].get_title("left") == label


@each_family
def test_a_prior_for_the_dispersions_intercept_is_sent_to_the_parameter(family):
    priors = {"dispersion:Intercept": "Normal(0, 1)"}
    with pytest.raises(ModelError, match=f"has the prior for '{TRUTH[family][0]}'"):
        gcstan.Model(FORMULA, simulated(family), family=family, dispersion="~ x", priors=priors)


@pytest.mark.parametrize("family", ["gammacount", "compoisson", "negbinomial"])
def test_a_variance_in_proportion_to_the_mean_is_sent_to_negbinomial1(family):
    rng = np.random.default_rng(2)
    x = rng.normal(size=1500)
    data = pd.DataFrame({"x": x, "y": rng.negative_binomial(np.exp(0.5 + 1.3 * x) / 5, 1 / 6)})
    fit = gcstan.fit("y ~ x", data, family=family, method="laplace", seed=1, progress=False)
    assert 'family="negbinomial1"' in fit.verdicts.fit


def test_nu_leans_to_poisson_beside_an_effect_for_each_row():
    model = gcstan.Model("y ~ (1|row)", simulated("compoisson").assign(row=range(400)), family="compoisson")
    assert repr(model.specification.dispersion.prior) == "PCDispersion(5)"


@each_family
def test_the_command_line_ranks_the_true_family_above_its_rivals(family, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    simulated(family).to_csv("counts.csv", index=False)
    names = [*TRUTH, "poisson", "negbinomial"]
    for name in names:
        options = ["--family", name, "--method", "laplace", "--seed", "1", "--out", f"{name}.nc"]
        assert main(["fit", FORMULA, "counts.csv", *options]) == 0
    capsys.readouterr()
    assert main(["compare", *(f"{name}.nc" for name in names), "--format", "csv"]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith(f"{family},")


def test_the_help_names_every_family(capsys):
    with pytest.raises(SystemExit):
        raise SystemExit(main(["fit", "--help"]))
    said = capsys.readouterr().out
    for base in {get_family(name).base for name in NAMES}:
        assert base in said
        assert f"``{base}``" in gcstan.Model.__doc__
