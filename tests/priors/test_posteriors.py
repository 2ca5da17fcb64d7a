"""What the priors do to a posterior."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gcstan
from gcstan.expressions.expression import Expression
from gcstan.priors import PCDispersion
from tests.formula.tables import DATA

COTTON_STAGES = ["vegetative", "flower bud", "blossom", "boll", "boll open"]
MAXIMUM_LIKELIHOOD_FITS = [
    ("cotton", "bolls ~ stage*(defol + I(defol^2))"),
    ("fertility", "children ~ ."),
    ("bromelia", "nleaves ~ block + C(treat, 'Xaxim')*x1 + x2"),
]


def in_reference_spelling(label):
    return label.replace("[T.", "[").replace("I(defol ** 2)", "defol^2").replace("C(treat, 'Xaxim')", "treat")


def maximum_likelihood_fit(shared, name):
    """The data as they were fitted, and the published estimates."""
    data = pd.read_csv(shared / "data" / name / f"{name}.csv")
    published = pd.read_csv(shared / "data" / name / "reference_gamma_count.csv", index_col="term")
    if name == "cotton":
        data["stage"] = pd.Categorical(data.stage, COTTON_STAGES)
    if name == "bromelia":
        data = data[data.time != 4]
        data[["x1", "x2"]] = Expression("poly(log(time), 2)").learn(data).matrix(data)
    return data, published


@pytest.mark.parametrize(("name", "formula"), MAXIMUM_LIKELIHOOD_FITS)
def test_default_priors_leave_published_slopes_alone(shared, name, formula):
    data, published = maximum_likelihood_fit(shared, name)
    summary = gcstan.fit(formula, data, link="rate", method="laplace", seed=1, progress=False).summary()
    slopes = summary.drop(["Intercept", "alpha"]).rename(in_reference_spelling)
    errors = (slopes["mean"] - published.estimate[slopes.index]) / published.se[slopes.index]
    assert errors.abs().max() < 0.1


def test_units_change_no_posterior():
    formula = "y ~ x*h + s(z) + offset(log(E))"
    other = DATA.assign(x=DATA.x * 1e6, z=DATA.z * 1.8 + 32, E=DATA.E * 1e5)
    first, second = (
        gcstan.fit(formula, data, method="laplace", seed=1, progress=False) for data in (DATA, other)
    )
    ours, theirs = first.summary()[["mean", "sd"]], second.summary()[["mean", "sd"]]
    theirs.loc[["x", "x:h[T.v]"]] *= 1e6
    theirs.loc["Intercept", "mean"] += np.log(1e5)
    assert ((ours - theirs).abs().max(axis=1) < 0.01 * ours.sd).all()
    np.testing.assert_allclose(first.predict()["mean"], second.predict()["mean"], rtol=1e-3)


def exact_alpha(counts, prior):
    """A fine grid of α and its posterior masses, with a standard normal intercept integrated out."""
    edges = prior.centre * np.exp(np.linspace(-4, 4, 801))
    alpha, eta = np.sqrt(edges[1:] * edges[:-1])[:, None], np.linspace(-3, 4, 351)
    density = stats.norm.pdf(eta) * np.diff(prior.cdf(edges))[:, None]
    for count, times in zip(*np.unique(counts, return_counts=True), strict=True):
        x = alpha * np.exp(eta)
        density *= (
            (special.gammainc(alpha * count, x) if count else 1) - special.gammainc(alpha * (count + 1), x)
        ) ** times
    return edges[1:], density.sum(axis=1) / density.sum()


@pytest.mark.parametrize("method", ["laplace", pytest.param("nuts", marks=pytest.mark.long)])
@pytest.mark.parametrize("ratio", [0.2, 0.5, 2])
def test_alpha_is_found_on_both_sides_of_the_priors_zero(ratio, method):
    prior = PCDispersion(1, ratio)
    counts = gcstan.gammacount.ppf((np.arange(40) + 0.5) / 40, prior.centre, 5.0)
    edges, masses = exact_alpha(counts, prior)
    assert 0.25 < masses[edges <= prior.centre].sum() < 0.75

    stated = {"alpha": prior, "Intercept": "Normal(0, 1)"}
    fit = gcstan.fit(
        "y ~ 1",
        pd.DataFrame({"y": counts}),
        link="rate",
        priors=stated,
        method=method,
        seed=1,
        progress=False,
    )
    alpha = fit.idata.posterior["alpha"].to_numpy().ravel()
    ess = len(alpha)
    if method == "nuts":
        ess, r_hat = fit.summary().loc["alpha", ["ess_bulk", "r_hat"]]
        assert ess >= 400
        assert r_hat <= 1.01
        assert not fit.idata.sample_stats["diverging"].any()
    distance = np.abs(np.searchsorted(np.sort(alpha), edges) / len(alpha) - masses.cumsum()).max()
    # Kolmogorov's distance exceeds 1.95/√n once in a thousand times.
    assert distance < 1.95 / np.sqrt(ess)
