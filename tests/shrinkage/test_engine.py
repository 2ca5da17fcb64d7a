import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gcstan
from gcstan.engines.draws import Settings
from gcstan.engines.gibbs import sample, sample_many
from gcstan.errors import ModelError
from gcstan.formula.build import build_specification
from gcstan.priors import NCG, HalfNormal, Horseshoe, Normal, StudentT
from gcstan.priors.spelling import parse_prior
from tests.shrinkage.tables import sparse_counts

SHORT = Settings(seed=1, chains=2, draws=50, warmup=100)


def jittered(data, slopes=None, formula="y ~ .", **options):
    priors = {} if slopes is None else {"slopes": slopes}
    return build_specification(formula, data, family="jittered", priors=priors, **options)


@pytest.fixture(scope="module")
def fit():
    data = sparse_counts().assign(x1=lambda table: 100 * table.x1)
    return gcstan.fit("y ~ .", data, family="jittered", method="gibbs", priors={"slopes": "NCG(10)"}, seed=1)


def test_defaults_converge(fit):
    assert fit.draws.facts["max_r_hat"] <= 1.01
    assert fit.draws.facts["min_ess_bulk"] >= 400
    assert fit.summary()["r_hat"].max() <= 1.01


def test_the_learnt_prior_can_be_given_again(fit):
    learnt = parse_prior(fit.draws.facts["learnt_prior"])
    assert len(set(learnt.c)) == 10
    assert np.median(learnt.log_variance_rvs(2000, 1)) < -2


def test_predictions_are_counts(fit):
    medians = fit.predict(kind="count")["q50"]
    assert (medians == medians.round()).all()
    assert fit.predict()["mean"].mean() == pytest.approx(sparse_counts().y.mean(), rel=0.15)


@pytest.mark.parametrize("rule", ["interval", "shrinkage"])
def test_selection_finds_the_true_slopes_in_their_own_units(fit, rule):
    table = fit.selection(rule=rule)
    # By chance x2 has a t statistic of 2, and may go either way.
    assert list(table.index[table["selected"]].difference(["x2"])) == ["x0", "x1"]
    assert table.loc["x1", "mean"] == pytest.approx(-0.004, rel=0.3)
    assert table["shrinkage"].iloc[:2].max() < 0.1
    assert rule in table.attrs["rule"]
    pd.testing.assert_series_equal(table["q97.5"], fit.summary().loc[table.index, "q97.5"])


def test_selection_refuses_what_it_cannot_do():
    options = {"family": "jittered", "method": "laplace", "seed": 1}
    plain = gcstan.fit("y ~ x0", sparse_counts(), **options)
    assert plain.selection()["selected"].all()
    with pytest.raises(ModelError, match="needs a shrinkage prior"):
        plain.selection(rule="shrinkage")
    with pytest.raises(ModelError, match="Unknown selection rule"):
        plain.selection(rule="best")
    with pytest.raises(ModelError, match="no slopes"):
        gcstan.fit("y ~ 1", sparse_counts(), **options).selection()


def test_posterior_matches_quadrature():
    """With an offset, a missing response, censoring, and priors stated in the data's units."""
    data = pd.DataFrame(
        {
            "y": [0, 0, 1, 3, 2, 7, np.nan, 4],
            "x": [3.0, 5, 4, 8, 6, 9, 7, 9],
            "t": [1.0, 2, 1, 1, 2, 3, 1, 1],
            "kind": ["none"] * 7 + ["right"],
        }
    )
    priors = {"Intercept": StudentT(4, -1, 1), "x": Normal(0.2, 0.3), "sigma": HalfNormal(0.5)}
    spec = build_specification("y | cens(kind) ~ x + offset(log(t))", data, family="jittered", priors=priors)
    draws = sample(spec, Settings(seed=2, chains=100, draws=200, warmup=100))
    found = np.dstack([draws.coefficients @ spec.predictors[0].linear.to_reported.T, draws.hyperparameters])

    grid = np.meshgrid(np.linspace(-8, 3, 90), np.linspace(-0.4, 1.2, 90), np.linspace(0.02, 2.2, 50))
    a, b, sigma = grid
    weight = stats.t.pdf(a, 4, -1) * stats.norm.pdf(b, 0.2, 0.3) * stats.halfnorm.pdf(sigma, scale=0.5)
    for y, x, t, kind in data.dropna().itertuples(index=False):
        latent = stats.norm(a + b * x + np.log(t), sigma)
        below = latent.cdf(np.log(y)) if y else 0
        weight *= latent.sf(np.log(y + 1)) if kind == "right" else latent.cdf(np.log(y + 1)) - below
    for values, axis in zip(found.reshape(-1, 3).T, grid, strict=True):
        mean = np.average(axis, weights=weight)
        sd = np.sqrt(np.average((axis - mean) ** 2, weights=weight))
        assert values.mean() == pytest.approx(mean, abs=0.06 * sd)
        assert values.std() == pytest.approx(sd, rel=0.05)


@pytest.mark.parametrize("prior", [NCG(10, 1e-6, 1), NCG(3, 1e-3), NCG(2, (1e-10, 1), 1)], ids=repr)
@pytest.mark.parametrize(("rows", "columns"), [(60, 8), (30, 40)])
def test_nothing_underflows_as_c_nears_zero(prior, rows, columns):
    draws = sample(jittered(sparse_counts(rows, columns, (1.0,), 5), prior), SHORT)
    assert np.isfinite(draws.extras["shrunk_log_variance"]).all()
    assert draws.extras["shrunk_log_variance"].min() < -800
    assert draws.coefficients[..., 1].mean() == pytest.approx(1, abs=0.3)


def test_more_columns_than_rows():
    draws = sample(jittered(sparse_counts(50, 120, (0.8, -0.8), 3), Horseshoe()), SHORT)
    slopes = draws.coefficients.mean(axis=(0, 1))[1:]
    np.testing.assert_allclose(slopes, np.r_[0.8, -0.8, np.zeros(118)], atol=0.2)


@pytest.mark.long
def test_data_without_effects_keep_honest_intervals():
    draws = sample(jittered(sparse_counts(slopes=()), NCG()), Settings(seed=1, draws=300, warmup=1000))
    # Least squares has standard errors of 0.05 here.
    assert draws.coefficients[..., 1:].std(axis=(0, 1)).min() > 0.003


def test_data_sets_in_a_batch_stay_apart():
    specs = [jittered(sparse_counts(slopes=(slope,), seed=3), NCG(2)) for slope in (0.7, -0.7)]
    first, second = sample_many(specs, SHORT)
    assert first.coefficients[..., 1].mean() > 0.5 > -0.5 > second.coefficients[..., 1].mean()
    assert first.facts["learnt_prior"] != second.facts["learnt_prior"]


def test_a_seed_fixes_the_draws():
    spec = jittered(sparse_counts(), Horseshoe())
    np.testing.assert_array_equal(sample(spec, SHORT).coefficients, sample(spec, SHORT).coefficients)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x0", {"family": "poisson"}),
        ("y ~ s(x0)", {}),
        ("y | trunc(ub=500) ~ x0", {}),
    ],
)
def test_what_gibbs_cannot_fit_names_nuts(formula, options):
    spec = build_specification(formula, sparse_counts(), **({"family": "jittered"} | options))
    with pytest.raises(ModelError, match='method="nuts"'):
        sample(spec, SHORT)


@pytest.mark.parametrize(
    ("formula", "prior"), [("y ~ 1", None), ("y ~ 0 + x0", None), ("y ~ 0 + x0", NCG(2)), ("y ~ x0", NCG(3))]
)
def test_the_smallest_models_fit(formula, prior):
    draws = sample(jittered(sparse_counts(slopes=(1.0,)), prior, formula), SHORT)
    assert draws.coefficients[..., -1].mean() > 0.3
