from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gcstan
from gcstan import engines
from gcstan.engines.convergence import diagnose
from gcstan.engines.draws import Settings
from gcstan.engines.nuts.shrinkage import shrinkage_plan
from gcstan.formula.build import build_specification
from gcstan.priors import NCG, AdaptiveLasso, ElasticNet, Horseshoe, Lasso
from gcstan.priors.spelling import parse_prior
from tests.shrinkage.tables import sparse_counts

EXAMPLE_DATA = Path(__file__).parents[2] / "examples" / "data"


def gamma_counts(rows, columns, slopes, alpha):
    data = sparse_counts(rows, columns)
    rate = np.exp(1.5 + data.iloc[:, : len(slopes)].to_numpy() @ np.array(slopes))
    return data.assign(y=gcstan.gammacount.rvs(alpha, rate, random_state=1))


def assert_converged(fit):
    assert fit.summary()["r_hat"].max() <= 1.01
    assert fit.draws.sample_stats["diverging"].mean() < 0.005


@pytest.mark.parametrize(
    "prior",
    [
        NCG(3, (0.3, 1.0, 2.0), 5.0),
        ElasticNet(),
        *(
            pytest.param(prior, marks=pytest.mark.long)
            for prior in (NCG(10, 0.5, 0.01), NCG(2, (0.02, 0.5), 1), Horseshoe(), Lasso(), AdaptiveLasso())
        ),
    ],
    ids=repr,
)
def test_stan_and_gibbs_agree(prior):
    """All of these share one program."""
    data = sparse_counts(40, 4, (0.6, -0.2), 1.0)
    spec = build_specification("y ~ .", data, family="jittered", priors={"slopes": prior})
    means, errors = [], []
    for method, settings in [
        ("nuts", Settings(seed=1, chains=2, draws=2000)),
        ("gibbs", Settings(seed=1, chains=40, draws=500, warmup=100)),
    ]:
        draws = engines.run(spec, method, settings)
        # Sizes and log variances tell priors apart far better than the slopes' means do.
        compared = np.dstack(
            [
                draws.coefficients,
                np.abs(draws.coefficients[..., 1:]),
                draws.hyperparameters,
                draws.extras["shrunk_log_variance"],
            ]
        )
        means.append(compared.mean(axis=(0, 1)))
        errors.append(compared.std(axis=(0, 1)) / np.sqrt(diagnose(compared)[0]))
    assert np.abs((means[0] - means[1]) / np.hypot(*errors)).max() < 4


def test_the_plan_learns_a_sparse_prior_beside_a_smooth():
    data = sparse_counts(150, 21, (0.6, -0.4))
    formula = "y ~ s(x20) + " + " + ".join(data.columns[:20])
    plan = shrinkage_plan(build_specification(formula, data, family="poisson", priors={"slopes": NCG(4)}))
    np.testing.assert_allclose(np.sqrt(plan.variances[:2]), [0.6, 0.4], rtol=0.25)
    assert plan.variances[2:].max() < 0.01
    assert np.median(np.abs(parse_prior(plan.facts["learnt_prior"]).rvs(2000, 1))) < 0.02


def test_the_plan_takes_more_columns_than_rows():
    spec = build_specification("y ~ .", sparse_counts(40, 60, (0.8,), 3), priors={"slopes": Horseshoe()})
    plan = shrinkage_plan(spec)
    assert np.sqrt(plan.variances[0]) == pytest.approx(0.8, rel=0.3)
    assert plan.variances[1:].max() < 0.02
    assert all(np.isfinite(value).all() for value in plan.part.data.values())


@pytest.mark.long
@pytest.mark.parametrize(("rows", "columns"), [(100, 8), (500, 200), (60, 150)])
def test_ncg_converges_under_gamma_count(rows, columns):
    fit = gcstan.fit("y ~ .", gamma_counts(rows, columns, (0.6, -0.4), 2), priors={"slopes": NCG(10)}, seed=1)
    assert_converged(fit)
    table = fit.selection()
    assert list(table.index[table["selected"]]) == ["x0", "x1"]


@pytest.mark.long
def test_biochemists_with_all_two_way_interactions(shared):
    data = pd.read_csv(shared / "data" / "biochemists" / "biochemists.csv")
    fit = gcstan.fit("art ~ (fem + mar + kid5 + phd + ment)^2", data, priors={"slopes": NCG(10)}, seed=1)
    assert_converged(fit)
    assert len(fit.selection()) == 15


@pytest.mark.long
def test_shrinkage_beside_a_smooth_and_a_map():
    data = pd.read_csv(EXAMPLE_DATA / "districts.csv", dtype={"region": str})
    noise = sparse_counts(len(data), 5).drop(columns="y")
    fit = gcstan.fit(
        f"cases ~ {' + '.join(noise)} + s(pollution) + mrf(region) + offset(log(expected))",
        data.join(noise),
        graph=EXAMPLE_DATA / "districts.graph",
        priors={"slopes": NCG(10)},
        seed=1,
    )
    assert_converged(fit)
    assert not fit.selection()["selected"][noise.columns].any()
