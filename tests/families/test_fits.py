"""Whole models with wrappers: against R's fits, against the unwrapped data, and against simulated truth."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import gcstan
from gcstan.families.base import Parameters
from gcstan.families.registry import get_family
from gcstan.families.response import make_likelihood

FROM_R = pd.read_csv(Path(__file__).parents[1] / "references" / "biochemists.csv", index_col=[0, 1])
R_MODELS = list(FROM_R.index.unique("model"))


@pytest.fixture
def students(shared):
    return pd.read_csv(shared / "data" / "biochemists" / "biochemists.csv")


@pytest.mark.parametrize("name", R_MODELS)
def test_the_likelihood_at_rs_estimates_is_rs(students, name):
    reference = FROM_R.loc[name]
    columns = students.assign(femWomen=students["fem"] == "Women", marSingle=students["mar"] == "Single")
    columns["(Intercept)"] = 1
    links = {}
    for label, estimate in reference["estimate"].items():
        part, column = label.split("_")
        links[part] = links.get(part, 0) + estimate * columns[column].to_numpy()
    shape = np.exp(links["dispersion"]) if "dispersion" in links else None
    likelihood = make_likelihood(get_family(name), students["art"])
    total = likelihood.log_likelihood(Parameters(links["count"], shape, links.get("zero"))).sum()
    assert total == pytest.approx(reference["log_likelihood"].iloc[0], abs=1e-5)


RIVALS = pd.read_csv(Path(__file__).parents[1] / "references" / "rivals.csv").groupby(
    ["data", "family", "formula", "dispersion", "zero"]
)


@pytest.mark.parametrize("key", RIVALS.groups, ids=" ".join)
def test_the_rival_families_have_glmmtmbs_maximum(shared, key):
    (name, family, formula, dispersion, zero), reference = key, RIVALS.get_group(key)
    further = {"dispersion": dispersion} | ({} if zero == "~0" else {"zero": zero})
    data = shared / "data" / name / f"{name}.csv"
    spec = gcstan.Model(formula, data, family=family, **further).specification

    def deviance(point):
        links = {part: design @ point[1:] for part, design in spec.designs.items()}
        return -2 * spec.likelihood.log_likelihood(spec.parameters(links, np.exp(point[:1]))).sum()

    best = optimize.minimize(deviance, np.zeros(spec.size + 1), method="BFGS", jac="3-point")
    assert -best.fun / 2 == pytest.approx(reference["log_likelihood"].iloc[0], abs=1e-4)
    if dispersion == "~1":
        expected = reference.set_index("parameter")["estimate"]["dispersion:(Intercept)"]
        assert best.x[0] == pytest.approx(expected, abs=1e-3)


def our_label(label):
    label = label.replace("count_", "").replace("_", ":").replace("(Intercept)", "Intercept")
    return label.replace("femWomen", "fem[T.Women]").replace("marSingle", "mar[T.Single]")


def assert_converged(fit):
    summary = fit.summary()
    assert summary["r_hat"].max() <= 1.01
    assert summary["ess_bulk"].min() >= 400


@pytest.mark.long
@pytest.mark.parametrize("name", R_MODELS)
def test_posteriors_agree_with_pscl_and_glmmtmb(students, name):
    further = {"dispersion": "~ fem"} if name == "negbinomial" else {"zero": "~ kid5 + ment"}
    fit = gcstan.fit("art ~ fem + mar + kid5 + phd + ment", students, family=name, seed=1, **further)
    draws, reference = fit.parameter_draws(), FROM_R.loc[name].rename(index=our_label)
    if "shape" in draws and "dispersion:Intercept" not in draws:
        draws["dispersion:Intercept"] = np.log(draws["shape"])
    distance = (draws[reference.index].median() - reference["estimate"]) / reference["se"]
    spread = draws[reference.index].std() / reference["se"]
    print(pd.DataFrame({"distance": distance, "spread": spread}).round(2))
    assert_converged(fit)
    # A skewed posterior's median is not its mode, and the zeros' coefficients are only weakly identified.
    counts = ~reference.index.str.contains(":")
    assert distance[counts].abs().max() < 0.3
    assert distance.abs().max() < 1
    assert spread[counts].between(0.85, 1.15).all()


@pytest.mark.long
def test_suppressed_small_counts_give_the_estimates_of_the_full_data(shared):
    counties = pd.read_csv(shared / "data" / "nc_sids" / "nc_sids.csv")
    small = counties["sids74"].between(1, 4)
    counties = counties.assign(
        share=counties["nonwhite_births74"] / counties["births74"],
        shown=counties["sids74"].mask(small, 0),
        kind=np.where(small, "interval", "none"),
        upper=4,
    )
    full, suppressed = (
        gcstan.fit(f"{response} ~ share + offset(log(births74))", counties, seed=1)
        for response in ("sids74", "shown | cens(kind, upper)")
    )
    print(small.sum(), full.summary(), suppressed.summary(), sep="\n")
    assert_converged(suppressed)
    found, expected = suppressed.summary(), full.summary()["mean"]
    assert expected.between(found["q2.5"], found["q97.5"]).all()
    assert ((found["mean"] - expected) / found["sd"])[["Intercept", "share"]].abs().max() < 0.3

    # α moves by about one standard deviation. Plain maximum likelihood shows that the data do that.
    ends = np.where(small, [[1], [5]], [counties["sids74"], counties["sids74"] + 1])

    def deviance(point):
        intercept, slope, alpha = point
        x = alpha * (counties["births74"] * np.exp(intercept + slope * counties["share"])).to_numpy()
        return -2 * np.log(np.subtract(*special.gammainc(alpha * ends, x))).sum()

    best = optimize.minimize(deviance, expected, method="Nelder-Mead").x
    assert ((found["mean"] - best) / found["sd"]).abs().max() < 0.2


@pytest.mark.long
@pytest.mark.parametrize("family", ["gammacount", "hurdle_gammacount"])
def test_weights_act_as_repeated_rows(family):
    rng = np.random.default_rng(2)
    x = rng.integers(0, 4, 400)
    rows = pd.DataFrame({"x": x, "y": gcstan.gammacount.rvs(1.6, np.exp(0.3 + 0.3 * x), random_state=rng)})
    repeated = gcstan.fit("y ~ x", rows, family=family, seed=1)
    weighted = gcstan.fit("y | weights(count) ~ x", rows.value_counts().reset_index(), family=family, seed=2)
    first, second = repeated.summary(), weighted.summary()
    error = np.sqrt(first["sd"] ** 2 / first["ess_bulk"] + second["sd"] ** 2 / second["ess_bulk"])
    print(((first["mean"] - second["mean"]) / error).round(2), repeated.criteria() - weighted.criteria())
    assert ((first["mean"] - second["mean"]).abs() < 4 * error).all()
    np.testing.assert_allclose(first["sd"], second["sd"], rtol=0.1)
    np.testing.assert_allclose(repeated.criteria(), weighted.criteria(), atol=0.7)


@pytest.mark.long
def test_hurdles_are_recovered_with_calibrated_intervals():
    truth = pd.Series({"Intercept": 1, "x": 0.5, "alpha": 2, "zero:Intercept": -0.5, "zero:z": 1})
    covered = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x, z = rng.normal(size=(2, 200))
        y = np.zeros(200, int)
        while (redraw := y == 0).any():
            y[redraw] = gcstan.gammacount.rvs(2, np.exp(1 + 0.5 * x[redraw]), random_state=rng)
        y[rng.random(200) < special.expit(z - 0.5)] = 0
        data = pd.DataFrame({"x": x, "z": z, "y": y})
        fit = gcstan.fit("y ~ x", data, family="hurdle_gammacount", zero="~ z", seed=seed)
        assert_converged(fit)
        summary = fit.summary().loc[truth.index]
        covered.extend(truth.between(summary["q2.5"], summary["q97.5"]))
    print(np.mean(covered))
    # Of 100 independent 95% intervals, fewer than 88 cover once in 700 runs.
    assert np.mean(covered) >= 0.88


@pytest.mark.long
def test_a_smooth_in_the_dispersion_is_recovered_with_calibrated_intervals():
    covered, errors = [], []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x, z = rng.uniform(-1, 1, (2, 300))
        y = gcstan.gammacount.rvs(np.exp(0.3 + np.sin(3 * z)), np.exp(2 + 0.5 * x), random_state=rng)
        fit = gcstan.fit("y ~ x", pd.DataFrame({"x": x, "z": z, "y": y}), dispersion="~ s(z)", seed=seed)
        assert_converged(fit)
        curve = fit.effect("dispersion:s(z)")
        truth = np.sin(3 * curve.index.to_numpy()) - np.sin(3 * z).mean()
        covered.append(np.mean((curve["q2.5"] < truth) & (truth < curve["q97.5"])))
        errors.append(np.sqrt(np.mean((curve["mean"] - truth) ** 2)))
    print(np.round([covered, errors], 2))
    assert np.mean(covered) > 0.85
    # The curve itself has a standard deviation of 0.72.
    assert np.mean(errors) < 0.3
