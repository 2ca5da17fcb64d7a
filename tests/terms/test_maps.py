import numpy as np
import pandas as pd
import pytest

from gcstan.errors import DataError
from gcstan.inputs.graph import read_graph
from gcstan.terms.icar import Icar
from tests.terms.cases import GRAPH, effect_covariance, icar_covariance, term, typical, unit


@pytest.mark.parametrize("scale", [True, False])
def test_each_component_is_scaled_and_constrained_and_an_island_is_standard_normal(scale):
    field = term(f"mrf(region, scale={scale})")
    assert list(field.effect()[0]) == list(GRAPH)
    np.testing.assert_allclose(
        effect_covariance(field, unit(field)), icar_covariance(scale=scale), atol=1e-12
    )


def test_bym2_shares_its_variance():
    field = term('mrf(region, model="bym2")')
    actual = effect_covariance(field, {"sd(mrf(region))": 2.0, "mix(mrf(region))": 0.3})
    np.testing.assert_allclose(actual, 4 * (0.3 * icar_covariance() + 0.7 * np.eye(8)), atol=1e-12)


@pytest.mark.parametrize(
    ("file", "factor"), [("larynx/germany.graph", 0.561134), ("scotland/scotland_connected.graph", 0.485318)]
)
def test_scaling_factors_of_known_maps(shared, file, factor):
    np.testing.assert_allclose(
        Icar(read_graph(shared / "data" / file), scale=True).scaling, factor, atol=1e-6
    )


def test_draws_of_the_field_have_its_covariance():
    factor = Icar(read_graph(GRAPH), scale=True).draw(np.eye(8))
    np.testing.assert_allclose(factor @ factor.T, icar_covariance(), atol=1e-12)


@pytest.mark.parametrize("kind", [1, 2, 3, 4])
def test_interactions_are_kronecker_products(kind):
    interaction = term(f"spacetime(region, year, type={kind})")
    changes = np.diff(np.eye(5), axis=0)
    walk = np.linalg.pinv(changes.T @ changes)
    space = icar_covariance() if kind in (3, 4) else np.eye(8)
    time = walk / typical(walk) if kind in (2, 4) else np.eye(5)
    index, design = interaction.effect()
    assert list(index[4:6]) == [("a", 2005), ("b", 2001)]
    np.testing.assert_allclose(
        effect_covariance(interaction, unit(interaction)), np.kron(space, time), atol=1e-11
    )
    assert (interaction.design(index.to_frame()) != design).nnz == 0


def test_a_region_without_rows_is_predicted_and_one_off_the_map_is_refused():
    field = term("mrf(region)")
    np.testing.assert_array_equal(field.design(pd.DataFrame({"region": ["d"]})).toarray(), np.eye(8)[[3]])
    with pytest.raises(DataError, match="'q'"):
        field.design(pd.DataFrame({"region": ["q"]}))


def test_a_graph_without_edges_is_refused():
    with pytest.raises(DataError, match="neighbour"):
        term("mrf(region)", graph={region: [] for region in GRAPH})
