import numpy as np
import pandas as pd
import pytest
from scipy.linalg import null_space

import gcstan
from gcstan.engines.nuts import bases
from gcstan.engines.nuts.chains import Job, running
from gcstan.latent.model import LatentModel
from gcstan.toolchain.cache import compiled
from tests.laplace.simulated import lattice, panel
from tests.nuts.interpreter import affine_map
from tests.terms.cases import GRAPH, TERMS, table

LARGE = [
    "z + s(x) + mrf(region)",
    'z + mrf(region, model="bym2")',
    "mrf(region) + mrf(region, by=z) + (1|g)",
    "mrf(region) + rw1(t) + spacetime(region, t, type=4)",
]


def small_model(right):
    on_map = "mrf" in right or "spacetime" in right
    return gcstan.Model(f"y ~ {right}", table(), graph=GRAPH if on_map else None)


@pytest.fixture
def large_model(monkeypatch):
    """Takes the sparse paths, on a map that is still small enough to check densely."""
    for limit in ("_ALWAYS_DENSE", "_DENSE_IF_OVERLAPPING", "_LARGEST_DENSE"):
        monkeypatch.setattr(bases, limit, 150)
    return lambda right: gcstan.Model(
        f"y ~ {right}", panel(13, 900), graph=lattice(13) if "mrf" in right else None
    )


def at(model, data, hyper_z):
    latent = LatentModel(model.specification)
    free = data["hyper_centre"] + data["hyper_spread"] @ hyper_z
    hyper = latent.values(free)
    return latent, free, *affine_map(data, hyper_z, hyper, latent.prior.weights(hyper))


def check_whitens(model):
    data = model.sampler_data
    count = data["H"]
    for hyper_z, widest, furthest in ((np.zeros(count), 1.05, 1e-3), (np.ones(count) / count**0.5, 2, 0.3)):
        latent, free, centre, jacobian = at(model, data, hyper_z)
        conditional = latent.conditional(free)
        precision = (conditional.curvature + latent.prior_precision(free)).toarray()
        assert jacobian.shape[1] == latent.size - latent.constraints.shape[0]
        np.testing.assert_allclose(latent.constraints @ np.column_stack([centre, jacobian]), 0, atol=1e-9)
        scales = np.linalg.eigvalsh(jacobian.T @ precision @ jacobian) ** -0.5
        assert 1 / widest < scales.min() and scales.max() < widest
        miss = centre - conditional.mode
        assert np.sqrt(miss @ precision @ miss / len(scales)) < furthest


@pytest.mark.parametrize("right", TERMS)
def test_every_term_is_whitened(right):
    check_whitens(small_model(right))


@pytest.mark.parametrize("right", LARGE)
def test_large_terms_are_whitened_sparsely(right, large_model):
    check_whitens(large_model(right))


def whitened_at(model, data, hyper_z):
    """The conditional posterior of z: its precision less the identity, and its mode's distance from zero."""
    latent, free, centre, jacobian = at(model, data, hyper_z)
    conditional = latent.conditional(free)
    precision, miss = conditional.curvature + latent.prior_precision(free), centre - conditional.mode
    return jacobian.T @ (precision @ jacobian) - np.eye(jacobian.shape[1]), np.sqrt(miss @ precision @ miss)


def test_leaning_keeps_a_sparse_basis_white_as_the_scale_moves(large_model):
    model = large_model("mrf(region)")
    data = model.sampler_data
    for hyper_z in ([0, 1], [0, -1]):
        leaning, upright = (
            np.sum(whitened_at(model, given, np.array(hyper_z))[0] ** 2)
            for given in (data, data | {"lean_values": 0 * data["lean_values"]})
        )
        assert leaning < upright / 3


def test_the_target_follows_a_mix_to_the_end_of_its_range():
    rng, cell = np.random.default_rng(0), np.arange(400)
    counts = rng.poisson(5 * np.exp(0.3 * np.sin(cell // 20 / 3) * np.cos(cell % 20 / 4)))
    frame = pd.DataFrame({"y": counts, "region": [f"{i // 20}-{i % 20}" for i in cell]})
    model = gcstan.Model('y ~ mrf(region, model="bym2")', frame, graph=lattice(20), family="poisson")
    data = model.sampler_data
    for distance in (2, 4, 8):
        assert whitened_at(model, data, np.array([0, distance]))[1] < 0.3


def test_directions_that_are_alike_share_a_precision():
    data = gcstan.Model("y ~ mrf(region)", panel(40, 5000), graph=lattice(40)).sampler_data
    assert data["n_kinds"] < data["n_directions"] / 5


def test_the_cost_of_a_map_grows_about_linearly():
    stored = []
    for side in (30, 60):
        data = gcstan.Model("y ~ mrf(region)", panel(side, 3 * side**2), graph=lattice(side)).sampler_data
        stored.append(len(data["step_values"]) + data["step_dense"].size)
    assert stored[1] < 7 * stored[0] and stored[1] < 60 * 60**2


def check_density(model):
    """Stan's density is the model's, written out in Python, times the Jacobian of the change of variables."""
    spec, data, rng = model.specification, model.sampler_data, np.random.default_rng(1)
    points = [
        {"hyper_z": 1.5 * rng.normal(size=data["H"]), "z": rng.normal(size=data["n_directions"])}
        for _ in range(3)
    ]
    # A vanishing step leaves each chain where it was put.
    jobs = [Job(seed=1, initial=point, warmup=0, draws=1, step_size=1e-14) for point in points]
    with running(compiled(model.sampler_code)) as runner:
        runner.use(data)
        chains = runner.run(jobs, ["lp__", "coefficients"])
    gaps = []
    for point, chain in zip(points, chains, strict=True):
        latent, free, centre, jacobian = at(model, data, point["hyper_z"])
        hyper, coefficients = latent.values(free), centre + jacobian @ point["z"]
        np.testing.assert_allclose(chain.draws["coefficients"][0], coefficients, rtol=1e-7, atol=1e-8)
        links = {"mean": spec.designs["mean"] @ coefficients + spec.offsets["mean"]}
        space = null_space(latent.constraints.toarray()) if latent.constraints.shape[0] else np.eye(spec.size)
        precision, deviation = latent.prior_precision(free).toarray(), coefficients - latent.prior.mean
        expected = (
            spec.likelihood.log_likelihood(spec.parameters(links, hyper)).sum()
            + (np.linalg.slogdet(space.T @ precision @ space)[1] - deviation @ precision @ deviation) / 2
            + sum(
                h.prior.logpdf(value) + h.log_jacobian(position)
                for h, value, position in zip(spec.hyperparameters, hyper, free, strict=True)
            )
            + np.linalg.slogdet(space.T @ jacobian)[1]
        )
        gaps.append(chain.draws["lp__"][0, 0] - expected)
    assert np.ptp(gaps) < 1e-4


def test_stans_density_is_exact_with_dense_bases():
    check_density(small_model("z + s(x) + mrf(region) + (1|g)"))


@pytest.mark.parametrize("right", [LARGE[0], *LARGE[2:]])
def test_stans_density_is_exact_with_sparse_bases(right, large_model):
    check_density(large_model(right))


def test_stans_density_is_exact_with_every_kind_of_covariance(large_model):
    check_density(large_model('te(x, z, k=4) + ar1(t) + (1 + x|g) + mrf(region, model="bym2")'))
