"""The routes for large tables, forced on small ones and held against every draw of every row.

Errors are in posterior sds. For comparison, 4,000 draws leave a Monte Carlo error of 0.016 in a mean, 0.011
in an sd, and 0.042 at the end of a 95% interval.
"""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gcstan
from gcstan.families.base import Parameters
from gcstan.results import many_counts, prediction, quantities, totals
from tests.results.made import made_fit, table

FORMULA = "y ~ kind + s(x, k=6) + (1|clinic) + offset(log(exposure))"
MODELS = {
    "plain": (FORMULA, {}),
    "rate link": (FORMULA, {"link": "rate"}),
    "negbinomial": (FORMULA, {"family": "negbinomial"}),
    "compoisson": (FORMULA, {"family": "compoisson"}),
    "negbinomial1": (FORMULA, {"family": "negbinomial1"}),
    "truncated": (FORMULA.replace("y ~", "y | trunc(ub=25) ~"), {"family": "poisson"}),
}
DATA = table(1500)
QUANTILES = ["q2.5", "q50", "q97.5"]


@pytest.fixture(scope="module", params=MODELS)
def fit(request):
    formula, options = MODELS[request.param]
    return gcstan.fit(formula, DATA, method="laplace", seed=1, **options)


@pytest.fixture
def as_large(monkeypatch):
    """Makes a call as if the table were large, and says how many rows it still took draw by draw."""

    def call(ask):
        taken = []

        def counted(rows, kind, positions, *rest):
            taken.append(len(positions))
            return quantities.predicted(rows, kind, positions, *rest)

        with monkeypatch.context() as patch:
            patch.setattr(totals, "EXACT_VALUES", 0)
            for module in (totals, prediction):
                patch.setattr(module, "predicted", counted)
            patch.setattr(many_counts, "SIMULATED_VALUES", 0)
            return ask(), sum(taken)

    return call


def errors(found, exact):
    return (found - exact).div(exact["sd"], axis=0).abs()


@pytest.mark.parametrize("kind", ["mean", "link"])
def test_each_rows_summary(fit, kind, as_large):
    threshold = 3 if kind == "mean" else 1
    exact = fit.predict(kind=kind, threshold=threshold)
    found, taken = as_large(lambda: fit.predict(kind=kind, threshold=threshold))
    gaps = errors(found, exact)
    is_straight = kind == "link" or fit.specification.likelihood.has_plain_mean
    assert gaps[["mean", "sd"]].max(axis=None) < (1e-4 if is_straight else 0.008)
    assert np.sqrt((gaps[QUANTILES] ** 2).mean()).max() < 0.02
    assert gaps[QUANTILES].max(axis=None) < 0.1
    assert (found["p_exceed"] - exact["p_exceed"]).abs().max() < 0.005
    assert taken == 0 if is_straight else taken < len(DATA)


def test_a_posterior_far_from_normal_is_sorted_after_all(as_large):
    fit = made_fit("y ~ x", draws=2000)
    coefficients = fit.draws.coefficients + np.random.default_rng(0).exponential(0.5, (2, 1000, 1)) ** 2
    fit = gcstan.Fit(fit.specification, replace(fit.draws, coefficients=coefficients))
    found, _ = as_large(lambda: fit.predict(kind="link"))
    assert errors(found, fit.predict(kind="link")).max(axis=None) < 1e-4


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.predict(by="clinic", draws=True),
        lambda fit: fit.predict(kind="link", by=[], draws=True),
        lambda fit: fit.predict(kind="rate", by=[], groups="average", draws=True),
        lambda fit: fit.marginal_effects(draws=True),
        lambda fit: fit.attributable({"x": 1}, draws=True),
        lambda fit: fit.relative_risk("1|clinic", draws=True),
    ],
    ids=["totals", "link", "population", "marginal", "attributable", "risk"],
)
def test_sums_over_rows(fit, ask, as_large):
    exact, (found, _) = ask(fit), as_large(lambda: ask(fit))
    gaps = np.sqrt(((found - exact) ** 2).mean()) / exact.std()
    assert gaps.max() < 0.025
    assert ((found - exact).mean().abs() / exact.std()).max() < 0.01


def test_a_rare_level_and_a_new_group_are_not_missed_by_the_sample(as_large):
    data = DATA.assign(rare=np.arange(len(DATA)) < 2)
    fit = made_fit("y ~ x + rare + (1|clinic)", data.assign(y=data["y"] * ~data["rare"]), draws=1000)
    new = data.assign(clinic=data["clinic"].mask(np.arange(len(data)) % 500 == 7, "new"))
    with pytest.warns(gcstan.GcstanWarning, match="new"):
        exact, (found, taken) = fit.predict_draws(new, by=[]), as_large(lambda: fit.predict_draws(new, by=[]))
    assert ((found - exact).std() / exact.std()).item() < 0.025
    assert taken < len(data) / 2


@pytest.mark.parametrize(
    ("family", "dispersion", "level"),
    [
        ("poisson", 1, -3),
        ("gammacount", 0.4, 1),
        ("gammacount", 20, 2),
        ("negbinomial", 0.7, 4),
        ("poisson", 1, 7),
        ("compoisson", 2, 2),
        ("negbinomial1", 3, 1),
        ("negbinomial1", 1e-6, 2),
    ],
)
def test_counts_have_the_quantiles_of_the_mixture_over_draws(family, dispersion, level, as_large):
    rng = np.random.default_rng(0)
    known = made_fit("y ~ x", family=family, draws=2).specification.likelihood.take(np.zeros(len(DATA), int))
    data = DATA.assign(y=known.rvs(Parameters(level + DATA["x"].to_numpy() / 3, np.array([dispersion])), rng))
    fit = gcstan.fit("y ~ x + (1|year:clinic)", data, family=family, method="laplace", seed=1, draws=1000)
    found, taken = as_large(lambda: fit.predict(kind="count", threshold=np.exp(level)))
    assert taken == 0
    found, likelihood = found[:100], fit.specification.likelihood.take(slice(100))
    parameters = fit._rows.parameters(np.arange(100))

    def cdf(counts):
        return likelihood.cdf(np.asarray(counts, dtype=float), parameters).mean(axis=0)

    for name, p in zip(QUANTILES, (0.025, 0.5, 0.975), strict=True):
        # Half the Monte Carlo error of simulating 4,000 counts.
        slack = np.sqrt(p * (1 - p) / 4000) / 2
        assert np.all((cdf(found[name] - 1) < p + slack) & (cdf(found[name]) > p - slack))
    np.testing.assert_allclose(found["p_exceed"], 1 - cdf(np.full(100, np.floor(np.exp(level)))), atol=1e-3)
    np.testing.assert_allclose(found["mean"], likelihood.mean(parameters).mean(axis=0), rtol=2e-3)
    simulated = likelihood.rvs(parameters, rng)
    assert (simulated.var(axis=0) / found["sd"] ** 2).mean() == pytest.approx(1, abs=0.04)


def test_totals_of_counts(fit, as_large):
    new = DATA.head(200)
    exact, (found, taken) = (
        fit.predict(new, "count", by="kind"),
        as_large(lambda: fit.predict_draws(new, "count", by="kind")),
    )
    assert (found % 1 == 0).all(axis=None)
    assert taken <= len(new)
    # Both are simulations.
    np.testing.assert_allclose(found.std(), exact["sd"], rtol=0.05)
    assert ((found.mean() - exact["mean"]).abs() < 0.08 * exact["sd"]).all()
    assert ((found.quantile(0.975) - exact["q97.5"]).abs() < 0.25 * exact["sd"]).all()


def test_held_out_rows(fit, as_large):
    def ask():
        return fit.cross_validate(hold_out=np.arange(len(DATA)) < 150).rows

    exact, (found, _) = ask(), as_large(ask)
    assert not found.equals(exact)
    np.testing.assert_allclose(
        found[["log_density", "pit_low"]], exact[["log_density", "pit_low"]], atol=2e-3
    )
    np.testing.assert_allclose(found["mean"], exact["mean"], rtol=1e-4)
    assert (found[QUANTILES] - exact[QUANTILES]).abs().max(axis=None) <= 2


def test_totals_hold_no_array_of_draws_by_rows():
    fit, new = made_fit(FORMULA, DATA, draws=4000), table(50_000, seed=1)
    tracemalloc.start()
    found = pd.concat([fit.predict(new, kind, by="year") for kind in ("mean", "count")], axis=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * 8 * 4000 * len(new)
    np.testing.assert_allclose(*found["mean"].T.to_numpy(), rtol=1e-3)
