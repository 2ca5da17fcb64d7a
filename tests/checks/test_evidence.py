"""What a test of a term covers, and its numbers against direct ones."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gcstan.errors import ModelError
from tests.defaults.cases import laplace
from tests.results.made import made_fit
from tests.terms import cases

pytestmark = pytest.mark.filterwarnings("ignore::gcstan.GcstanWarning")


@pytest.fixture(scope="module")
def fit():
    formula = "y ~ kind * log(z) + C(year) + poly(exposure, 2) + s(x, k=5, by=kind) + (1|clinic)"
    return made_fit(formula, draws=4000, family="hurdle_poisson", zero="~ kind + s(x, k=5)")


def test_slopes_get_walds_test(fit):
    draws = fit.parameter_draws().filter(like="C(year)")
    wald = draws.mean() @ np.linalg.inv(draws.cov()) @ draws.mean()
    assert fit.test("year").to_list() == pytest.approx([wald, 6, stats.chi2.sf(wald, 6)], rel=0.02)


@pytest.mark.parametrize(
    ("term", "slopes"),
    [
        ("kind", 2),
        ("C(year)", 6),
        ("np.log(z) : kind", 2),
        ("kind[T.b]", 1),
        ("exposure", 2),
        ("poly(exposure,2)", 2),
        ("zero:kind", 2),
        (["kind", "kind:log(z)", "kind[T.b]"], 4),
    ],
)
def test_a_name_covers_its_slopes(fit, term, slopes):
    assert fit.test(term)["df"] == slopes


def test_a_term_within_an_interaction_says_so(fit):
    assert fit.test("kind").name == "kind, at the baseline of kind:log(z)"
    assert fit.test(["kind", "kind:log(z)"]).name == "kind + kind:log(z)"


def test_the_levels_of_by_are_tested_together_or_alone(fit):
    together = fit.test("s(x):kind")
    alone = [fit.test(f"s(x):kind[{level}]")["df"] for level in "abc"]
    assert together["df"] == pytest.approx(sum(alone), rel=0.1)
    assert fit.test("s(x, by=kind)").to_list() == together.to_list()
    assert 0 < fit.test("zero:s(x)")["p_value"] <= 1


@pytest.mark.parametrize("term", cases.TERMS)
def test_every_kind_of_term_has_a_test(term):
    graph = {"graph": cases.GRAPH} if "region" in term else {}
    fit = made_fit(f"y ~ {term}", cases.table(), draws=20, **graph)
    found = fit.test(fit.terms[0])
    assert 0 <= found["p_value"] <= 1
    assert 0 < found["df"] <= fit.specification.terms[0].size


def test_groups_agree_with_the_analysis_of_variance():
    rng, g = np.random.default_rng(3), np.repeat(np.arange(12), 10)
    y = np.floor(1000 * np.exp(rng.normal(0, 0.03, 12)[g] + rng.normal(0, 0.2, 120)))
    fit = laplace("y ~ (1|g)", {"g": g, "y": y}, family="jittered")
    exact = stats.f_oneway(*np.log(y + 0.5).reshape(12, 10)).pvalue
    assert 0.003 < exact < 0.3
    assert fit.test("(1|g)")["p_value"] == pytest.approx(exact, rel=0.3)


def test_a_smooth_counts_the_freedom_that_it_uses():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 300)
    line, wave = (
        laplace("y ~ s(x)", {"x": x, "y": rng.poisson(np.exp(2 + eta))}).test("s(x)")
        for eta in (x, np.sin(12 * x))
    )
    assert 1 < line["df"] < 3.5 < 8 < wave["df"] < 19
    assert wave["p_value"] < line["p_value"] < 1e-10


def test_bromelias_treatments_grow_at_different_rates(shared):
    data = pd.read_csv(shared / "data/bromelia/bromelia.csv").query("time > 4")
    found = laplace("nleaves ~ block + treat * log(time) + I(log(time)**2)", data).test("treat:log(time)")
    # The published likelihood ratio is 25.0.
    assert found["df"] == 4
    assert found["statistic"] == pytest.approx(25, rel=0.2)
    assert found["p_value"] < 0.001


def test_mistakes_are_named(fit):
    with pytest.raises(ModelError, match=r"no term 'kinds' to test.*'kind:log\(z\)'.*'s\(x\):kind'"):
        fit.test("kinds")
    with pytest.raises(ModelError, match="needs more than these"):
        made_fit("y ~ C(year)", draws=10).test("year")
