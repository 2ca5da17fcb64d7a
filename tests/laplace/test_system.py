"""Both ways of eliminating the interior, against dense algebra in a basis of the constrained space."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg

import gcstan
from gcstan.errors import FitError
from gcstan.formula.build import build_specification
from gcstan.latent import fronts, split, system
from gcstan.latent import model as latent_model
from gcstan.latent.by_blocks import ByBlocks
from gcstan.latent.by_columns import ByColumns
from gcstan.latent.model import LatentModel
from tests.laplace.simulated import lattice, panel

MAIN = "y ~ mrf(region) + rw1(t)"
FORMULAS = [
    *(f"{MAIN} + spacetime(region, t, type={kind})" for kind in (1, 2, 3, 4)),
    "y ~ x + z + s(x) + mrf(region, model='bym2') + rw2(t) + spacetime(region, t)",
    "y ~ 0 + spacetime(region, t)",
    # No border at all, and an interior in many pieces.
    "y ~ 0 + spacetime(region, t, type=2)",
    "y ~ te(x, z) + (1 + z|g) + (1|region)",
]
# What a front costs decides how many there are: one, a few, or one for each run of like columns.
ROUTES = {
    "columns": {"system.THIN": np.inf},
    "one front": {"fronts.FRONT": 1e12},
    "blocks": {},
    "small blocks": {"fronts.FRONT": 0, "fronts.UPDATE_CELL": 0.01},
}


@pytest.fixture(params=ROUTES)
def route(request, monkeypatch):
    for name, value in ({"system.THIN": 0, "system.ENTRY": 1e20} | ROUTES[request.param]).items():
        monkeypatch.setattr(f"gcstan.latent.{name}", value)
    monkeypatch.setattr(split, "LARGEST_DENSE", 0)
    return ByColumns if request.param == "columns" else ByBlocks


def build(formula, side=5, data=None):
    """The map has a pair and an island beside its square. Some cells have no rows, and some have many."""
    data = panel(side, 5 * side**2) if data is None else data
    data.loc[:3, "region"] = ["left", "island", "island", "left"]
    graph = lattice(side) if "region, " in formula or "mrf" in formula else None
    return LatentModel(build_specification(formula, data, graph=graph, family="poisson"))


def dense(latent, penalty, weights):
    """The covariance, and the precision's log determinant."""
    design, constraints = latent.stacked_design.toarray(), latent.constraints.toarray()
    basis = linalg.null_space(constraints) if len(constraints) else np.eye(latent.size)
    precision = basis.T @ (latent.prior.precision(penalty).toarray() + design.T * weights @ design) @ basis
    return basis @ np.linalg.inv(precision) @ basis.T, np.linalg.slogdet(precision)[1]


def check(latent, free, weights, tolerance):
    penalty, pattern = latent.prior.weights(latent.values(free)), latent.pattern
    covariance, log_determinant = dense(latent, penalty, weights)
    factorised = latent.system.factorise(penalty, weights)
    # A later factorisation leaves it as it was.
    latent.system.factorise(2 * penalty, 3 * weights)
    sd = np.sqrt(covariance.diagonal())
    units = np.outer(sd, sd)

    def assert_close(found, where):
        np.testing.assert_allclose(found / units[where], (covariance / units)[where], rtol=0, atol=tolerance)

    assert factorised.log_determinant == pytest.approx(log_determinant, abs=100 * tolerance)
    selected = factorised.covariance()
    assert_close(selected.entries, np.s_[pattern.rows, pattern.columns])
    assert_close(selected.columns, np.s_[:, pattern.dense])
    assert_close(np.array([factorised.solve(unit) for unit in np.eye(latent.size)[::7]]), np.s_[::7])
    root = factorised.deviations(np.eye(latent.size))
    assert_close(root @ root.T, np.s_[:])
    np.testing.assert_allclose(latent.constraints @ root, 0, atol=tolerance)


@pytest.mark.parametrize("formula", FORMULAS)
def test_determinant_solves_covariance_and_draws(route, formula):
    latent, rng = build(formula), np.random.default_rng(0)
    assert isinstance(latent.system.layout, route)
    free = rng.uniform(-2, 0.5, len(latent.spec.hyperparameters))
    check(latent, free, rng.gamma(2, 3, latent.pattern.count), 1e-9)


@pytest.mark.parametrize(
    ("free", "weight"),
    [([-7, -7, -7], 1), ([2, 2, 2], 1e4), ([2, -7, 2], 10), ([-7, 2, -7], 0.01), ([0, 0, 0], 0)],
)
def test_extreme_scales_and_weights(route, free, weight):
    latent = build(FORMULAS[3])
    # The dense reference itself loses this many digits.
    check(latent, np.array(free), weight * np.random.default_rng(1).gamma(2, 1, latent.pattern.count), 1e-6)


@pytest.mark.parametrize("weight", [-1e3, np.nan])
def test_a_matrix_that_is_not_positive_definite_is_refused(route, weight):
    latent = build(FORMULAS[3])
    with pytest.raises(FitError, match="singular"):
        latent.system.factorise(np.ones(3), np.full(latent.pattern.count, weight))


def test_blocks_are_chosen_for_space_and_time_but_not_for_a_single_map_or_scattered_links():
    data = panel(8, 3000).assign(t=np.arange(3000) % 12)
    assert isinstance(build(FORMULAS[3], 8, data).system.layout, ByBlocks)
    assert isinstance(build("y ~ mrf(region, model='bym2')", 8, data).system.layout, ByColumns)
    rng = np.random.default_rng(2)
    crossed = pd.DataFrame(
        {"y": 1, "region": "", "a": np.arange(4000) // 2, "b": rng.integers(50, size=4000)}
    )
    assert isinstance(build("y ~ (1|a) + (1|b)", data=crossed).system.layout, ByColumns)


def test_a_fit_by_blocks_is_the_fit_by_columns(monkeypatch):
    data = panel(6, 600, level=2.0).assign(t=np.arange(600) % 12)
    model = gcstan.Model(FORMULAS[3], data, graph=lattice(6), family="poisson")
    assert isinstance(LatentModel(model.specification).system.layout, ByBlocks)
    # Only blocks reuse an old factor, which would send the two searches along different ways.
    monkeypatch.setattr(latent_model, "SLOWEST_CHORDS", 0)
    blocks = model.fit("laplace", seed=1, progress=False).draws
    monkeypatch.setattr(system, "THIN", np.inf)
    columns = model.fit("laplace", seed=1, progress=False).draws

    assert blocks.facts == pytest.approx(columns.facts, rel=1e-6)
    np.testing.assert_allclose(blocks.hyperparameters, columns.hyperparameters, rtol=1e-6)
    np.testing.assert_allclose(blocks.pointwise.log_cpo, columns.pointwise.log_cpo, rtol=1e-5)
    first, second = blocks.coefficients[0], columns.coefficients[0]
    np.testing.assert_allclose(first.mean(axis=0), second.mean(axis=0), atol=1e-6)
    # The same normals give other draws, so the sds differ by their noise of about 2%.
    np.testing.assert_allclose(first.std(axis=0), second.std(axis=0), rtol=0.12)


def test_a_nearby_factor_leads_to_the_same_mode():
    latent = build(FORMULAS[3], 6, panel(6, 600, level=2.0).assign(t=np.arange(600) % 12))
    assert latent.system.costly
    first, factor = latent.conditional_near(np.full(3, 0.3), None, None)
    near, _ = latent.conditional_near(np.full(3, 0.33), first.mode, factor)
    alone = latent.conditional_at(np.full(3, 0.33))
    np.testing.assert_allclose(near.mode, alone.mode, atol=1e-6)
    assert near.log_marginal == pytest.approx(alone.log_marginal, abs=1e-3)


def test_merged_columns_stay_below_their_parents():
    rng = np.random.default_rng(3)
    parents = np.append(np.minimum(np.arange(299) + rng.geometric(0.3, 299), 299), -1)
    last, _ = fronts.amalgamate(parents, np.minimum(rng.integers(1, 400, 300), np.arange(300)[::-1]))
    assert 1 < len(np.unique(last)) < 300
    merged = last != np.arange(300)
    np.testing.assert_array_equal(last[merged], last[parents[merged]])
