"""Each verdict speaks where its fault is, and is silent on good fits."""

import numpy as np
import pandas as pd
import pytest

from tests.checks.cases import GRAPH, REGIONS, ar1, field
from tests.defaults.cases import gamma_counts, laplace, negative_binomial
from tests.laplace.simulated import lattice

ROWS = 400


def regression(draw, *, level=1.5, slope=0.4, formula="y ~ x", **options):
    def fit(rng):
        x = rng.normal(size=ROWS)
        return laplace(formula, {"x": x, "y": draw(np.exp(level + slope * x), rng)}, draws=1000, **options)

    return fit


def poisson(mean, rng):
    return rng.poisson(mean)


def with_alpha(alpha):
    return lambda mean, rng: gamma_counts(mean, alpha, rng)


def with_shape(shape):
    return lambda mean, rng: negative_binomial(mean, shape, rng)


def extra_zeros(mean, rng):
    return rng.poisson(mean) * (rng.uniform(size=ROWS) > 0.15)


def no_zeros(mean, rng):
    return np.maximum(negative_binomial(mean, 1, rng), 1)


def slips(mean, rng):
    return rng.poisson(mean) + 40 * (np.arange(ROWS) < 2)


def curve(waves, formula="y ~ s(x)", **options):
    def fit(rng):
        x = rng.uniform(size=ROWS)
        y = rng.poisson(np.exp(2 + 0.5 * np.sin(2 * np.pi * waves * x)))
        return laplace(formula, {"x": x, "y": y}, draws=1000, **options)

    return fit


def surface(waves):
    def fit(rng):
        x, z = rng.uniform(size=(2, 3 * ROWS))
        y = rng.poisson(np.exp(2 + 0.5 * np.sin(2 * np.pi * waves * x) * z))
        return laplace("y ~ te(x, z, k=5)", {"x": x, "z": z, "y": y}, draws=1000)

    return fit


def arms(*means):
    def fit(rng):
        arm = np.repeat(list("abc"), 15)
        return laplace("y ~ arm", {"arm": arm, "y": rng.poisson(np.repeat(means, 15))}, draws=1000)

    return fit


def groups(sd, **options):
    def fit(rng):
        g = np.repeat(np.arange(15), 8)
        y = rng.poisson(np.exp(2 + sd * rng.normal(size=15)[g]))
        return laplace("y ~ (1|g)", {"g": g, "y": y}, draws=1000, **options)

    return fit


def disease_map(rng):
    i, j = np.divmod(np.arange(100), 10)
    data = pd.DataFrame(
        {"region": [f"{a}-{b}" for a, b in zip(i, j, strict=True)], "E": rng.gamma(3, 3, 100)}
    )
    data["y"] = rng.poisson(data["E"] * np.exp(0.3 * np.sin(i / 2) + rng.normal(0, 0.15, 100)))
    return laplace('y ~ mrf(region, model="bym2") + offset(log(E))', data, graph=lattice(10), draws=1000)


def series(formula, sd, **options):
    def fit(rng):
        t = np.arange(ROWS)
        y = rng.poisson(np.exp(2.5 + 0.5 * np.sin(t / 50) + ar1(ROWS, 0.7, sd, rng)))
        return laplace(formula, {"t": t, "y": y}, draws=1000, **options)

    return fit


def map_by_year(changing):
    def fit(rng):
        eta = 3 + field(0.4, rng) + np.array([field(changing, rng) for _ in range(6)])
        data = {"region": np.tile(REGIONS, 6), "year": np.repeat(np.arange(6), len(REGIONS))}
        data["y"] = rng.poisson(np.exp(eta.ravel()))
        return laplace("y ~ year + mrf(region)", data, graph=GRAPH, draws=1000)

    return fit


def frequency_table(rng):
    y, n = np.unique(gamma_counts(np.full(50_000, 2.0), 1.5, rng), return_counts=True)
    return laplace("y | weights(n) ~ 1", {"y": y, "n": n}, draws=1000)


# By name: how to fit, which verdict must speak, and words that it must hold.
FAULTS = {
    "over-dispersed Poisson": (regression(with_alpha(0.5), family="poisson"), "fit", "over-dispersed"),
    "under-dispersed Poisson": (regression(with_alpha(2), family="poisson"), "fit", 'family="gammacount"'),
    "under-dispersed negative binomial": (regression(with_alpha(2), family="negbinomial"), "fit", "under-"),
    "beyond geometric": (regression(with_shape(0.3)), "fit", 'family="negbinomial"'),
    "variance as the mean squared": (regression(with_shape(5), level=3, slope=1), "fit", "grows faster"),
    "extra zeros": (regression(extra_zeros, level=2), "fit", "zero_inflated_gammacount"),
    "no zeros": (regression(no_zeros, level=1), "fit", "trunc(lb=1)"),
    "outliers": (regression(slips), "fit", "tails are too heavy"),
    "small basis": (curve(12), "fit", "Try k=60"),
    "small tensor": (surface(3), "fit", "Try k=10"),
    "correlated in time": (series("y ~ s(t)", 0.3), "fit", "ar1(t)"),
    "correlated in space": (map_by_year(0.3), "fit", "spacetime(region, year)"),
    "jittered small counts": (
        regression(poisson, level=0, family="jittered"),
        "fit",
        "too small for the jit",
    ),
    "a level with no event": (arms(4, 6, 0), "priors", "'arm[T.c]'"),
    "a slope's prior in conflict": (regression(poisson, priors={"x": "Normal(0, 0.05)"}), "priors", "'x'"),
    "a tight prior that agrees": (
        regression(poisson, priors={"alpha": "Gamma(5000, 5000)"}),
        "priors",
        "alpha",
    ),
    "a scale's prior in conflict": (groups(1, priors={"sd": "PCScale(0.1, 0.01)"}), "priors", "sd(1|g)"),
}
GOOD = {
    "Poisson": regression(poisson, family="poisson"),
    "Poisson, by default": regression(poisson),
    "rare events": regression(poisson, level=-1.5),
    "under-dispersed": regression(with_alpha(4)),
    "over-dispersed": regression(with_alpha(0.3)),
    "geometric": regression(with_shape(1)),
    "negative binomial": regression(with_shape(0.5), family="negbinomial"),
    "jittered large counts": regression(
        lambda mean, rng: np.floor(mean * rng.lognormal(0, 0.3, ROWS)), level=4, family="jittered"
    ),
    "a stated weak prior": regression(poisson, priors={"x": "Normal(0, 1)", "alpha": "Gamma(2, 1)"}),
    "a smooth": curve(2),
    "a large basis": curve(12, "y ~ s(x, k=60)", priors={"sd": "HalfCauchy(1)"}),
    "a surface": surface(0.5),
    "an experiment": arms(4, 6, 1),
    "groups": groups(1),
    "a map": disease_map,
    "a trend": series("y ~ s(t)", 0),
    "an autoregression": series("y ~ ar1(t)", 0.3, family="poisson"),
    "a map by year": map_by_year(0),
    "a frequency table": frequency_table,
}


def speaks(name, simulations):
    fit, verdict, words = FAULTS[name]
    return np.mean(
        [words in getattr(fit(np.random.default_rng(i)).verdicts, verdict) for i in range(simulations)]
    )


def alarms(name, simulations):
    found = [GOOD[name](np.random.default_rng(i)).verdicts for i in range(simulations)]
    return np.mean([(bool(verdicts.fit), bool(verdicts.priors)) for verdicts in found], axis=0)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_draws_its_verdict(name):
    assert speaks(name, 1) == 1


@pytest.mark.parametrize("name", GOOD)
def test_a_good_fit_draws_none(name):
    assert not alarms(name, 1).any()


@pytest.mark.long
@pytest.mark.parametrize("name", FAULTS)
def test_how_often_a_fault_draws_its_verdict(name):
    share = speaks(name, 100)
    print(f"\n| {name} | {share:.0%} |")
    assert share >= 0.9


@pytest.mark.long
@pytest.mark.parametrize("name", GOOD)
def test_how_often_a_good_fit_draws_one(name):
    shares = alarms(name, 100)
    print(f"\n| {name} | {shares[0]:.0%} | {shares[1]:.0%} |")
    assert shares.max() <= 0.03


def test_verdicts_are_printed_and_reported(tmp_path):
    fit = regression(with_alpha(0.3), family="poisson", priors={"x": "Normal(0, 0.02)"})(
        np.random.default_rng(1)
    )
    fit.report(tmp_path / "report.html")
    for text in (str(fit), fit._repr_html_(), (tmp_path / "report.html").read_text()):
        assert "over-dispersed beyond" in text
        assert "The prior decides" in text
    assert str(GOOD["Poisson"](np.random.default_rng(1)).verdicts).count("\n") == 1


@pytest.mark.parametrize("term", ["ar1(t)", "rw1(t)", "(1|t)", "ar1(half, by=side)", "(1 + x|half)"])
def test_the_dispersion_verdict_knows_effects_for_each_row(term):
    t = np.arange(120)
    data = pd.DataFrame({"t": t, "half": t // 2, "side": np.resize(["l", "r"], 120), "x": np.sin(t)})
    data["y"] = gamma_counts(np.full(120, 20.0), 5, np.random.default_rng(1))
    fit = laplace(f"y ~ {term}", data)
    assert "has an effect for each row" in fit.verdicts.dispersion
    assert repr(fit.specification.dispersion.prior) != "PCDispersion(1)"


@pytest.mark.parametrize("term", ["s(t)", "(1|half)", "rw1(half)", "rw1(t, bins=10)", "s(t, k=100)"])
def test_shared_effects_leave_alpha_alone(term):
    data = pd.DataFrame({"t": np.arange(120), "half": np.arange(120) // 2, "y": np.resize([4, 5, 6], 120)})
    fit = laplace(f"y ~ {term}", data)
    assert "for each row" not in fit.verdicts.dispersion
    assert repr(fit.specification.dispersion.prior) == "PCDispersion(1)"
