import numpy as np
import pytest
from scipy import integrate, stats

from gcstan.errors import ModelError
from gcstan.inputs.graph import read_graph
from gcstan.priors import LKJ, Beta, PCMix, SignedBeta
from gcstan.terms.icar import Icar
from tests.terms.cases import GRAPH, lattice, term

GRAPHS = {"pair": {"a": ["b"], "b": ["a"]}, "components": GRAPH, "lattice": lattice(20)}


@pytest.mark.parametrize("graph", GRAPHS)
def test_a_few_nodes_give_the_distance_of_all_the_eigenvalues(graph):
    icar = Icar(read_graph(GRAPHS[graph]), scale=True)
    eigenvalues = np.linalg.eigvalsh((icar.penalty.root.T @ icar.penalty.root).toarray())
    mixes = np.r_[np.geomspace(1e-6, 0.1, 20), np.linspace(0.1, 1, 40)]

    def distance(variances, weights):
        excess = np.outer(mixes, variances - 1)
        return np.sqrt((excess - np.log1p(excess)) @ weights)

    variances = 1 / eigenvalues[eigenvalues > 1e-9]
    assert len(icar.spectrum[0]) <= 40
    np.testing.assert_allclose(
        distance(*icar.spectrum), distance(variances, np.ones_like(variances)), rtol=1e-4
    )


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize(("u", "a"), [(0.5, 2 / 3), (0.5, 0.5), (0.8, 0.05), (0.05, 0.99)])
def test_pc_mix_integrates_to_one_and_keeps_its_word(graph, u, a):
    prior = PCMix(u, a).on(*Icar(read_graph(GRAPHS[graph]), scale=True).spectrum)
    assert integrate.quad(prior.pdf, 0, u)[0] == pytest.approx(a, abs=1e-7)
    assert integrate.quad(prior.pdf, u, 1)[0] == pytest.approx(1 - a, abs=1e-7)
    assert prior.ppf(a) == pytest.approx(u, abs=1e-10)
    np.testing.assert_allclose(prior.cdf([-1, 0, u, 1, 2]), [0, 0, a, 1, 1], atol=1e-12)
    assert np.isfinite(prior.logpdf([0, 1e-300, 1])).all()


@pytest.mark.parametrize(
    ("prior", "reference"),
    [
        (Beta(0.5, 2), stats.beta(0.5, 2)),
        (SignedBeta(3, 1.5), stats.beta(3, 1.5, -1, 2)),
        (LKJ(2).among(3), stats.beta(3.5, 3.5, -1, 2)),
    ],
)
def test_beta_priors_are_scipys(prior, reference):
    values = np.linspace(-1.15, 1.15, 24)
    np.testing.assert_allclose(prior.logpdf(values), reference.logpdf(values))
    np.testing.assert_allclose(prior.cdf(values), reference.cdf(values))
    np.testing.assert_allclose(prior.ppf([0.01, 0.6]), reference.ppf([0.01, 0.6]))


def test_a_stated_prior_is_bound_to_the_map():
    field = term('mrf(region, model="bym2")', priors={"mix(mrf(region))": "PCMix(0.3, 0.4)"})
    prior = field.hyperparameters[1].prior
    assert repr(prior) == "PCMix(0.3, 0.4)"
    assert prior.cdf(0.3) == pytest.approx(0.4)


@pytest.mark.parametrize(
    "mistake", [lambda: PCMix(1, 0.5), lambda: PCMix(0.5, 0), lambda: Beta(0, 1), lambda: PCMix().pdf(0.5)]
)
def test_impossible_priors_are_refused(mistake):
    with pytest.raises(ModelError):
        mistake()
