"""The predictive checks agree with exact probabilities, under every wrapper."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gcstan import Fit
from gcstan.families.registry import get_family
from gcstan.families.response import make_likelihood
from gcstan.plots import checks
from gcstan.results.rows import RowDraws
from tests.plots.looking import texts
from tests.results.made import made_fit, table

pytestmark = pytest.mark.filterwarnings("ignore::gcstan.GcstanWarning")

DATA = table().assign(positive=lambda rows: rows["y"].clip(1, 6))
SUPPRESSED = DATA["y"].between(1, 3)
CENSORED = DATA.assign(y=DATA["y"].mask(SUPPRESSED, 0), how=np.where(SUPPRESSED, "interval", "none"), upper=3)


def probabilities(fit):
    """Counts 0 to 79 × draws × rows."""
    parameters = RowDraws.fitted(fit.specification, fit.draws).parameters(np.arange(len(DATA)))
    return np.array([fit.specification.likelihood.pmf(count, parameters) for count in range(80)])


def by_bar(edges, per_count):
    return np.add.reduceat(per_count, [0, *edges[1:].astype(int)])


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y | weights(n) ~ z", {}),
        ("y ~ z", {"family": "hurdle_poisson", "zero": "~ x"}),
        ("y ~ z", {"family": "zero_inflated_negbinomial"}),
        ("y ~ z", {"dispersion": "~ kind"}),
        ("positive | trunc(lb=1, ub=6) ~ z", {}),
    ],
)
def test_a_rootogram_has_the_observed_and_the_exact_expected_frequencies(formula, options):
    fit = made_fit(formula, DATA, **options)
    likelihood = fit.specification.likelihood
    edges, observed, censored, replicated = checks.frequencies(fit)
    counted = np.bincount(likelihood.counts.astype(int), likelihood.weights, 80)
    np.testing.assert_allclose(observed, by_bar(edges, counted))
    assert not censored.any()
    expected = by_bar(edges, probabilities(fit).mean(axis=1) @ likelihood.weights)
    # Four standard errors of a mean of 200 replicates, whose variance is below their mean.
    assert (np.abs(replicated.mean(axis=0) - expected) < 4 * np.sqrt(expected / 200) + 0.01).all()


def test_censored_counts_are_spread_over_their_range():
    fit = made_fit("y | cens(how, upper) ~ z", CENSORED)
    edges, observed, censored, _ = checks.frequencies(fit)
    within = probabilities(fit)[1:4][..., SUPPRESSED]
    assert edges[:5].tolist() == [0, 1, 2, 3, 4]
    assert observed[:4].tolist() == [(DATA["y"] == 0).sum(), 0, 0, 0]
    np.testing.assert_allclose(
        censored[1:4], (within / within.sum(axis=0)).mean(axis=1).sum(axis=1), atol=0.7
    )
    assert censored[1:4].sum() == pytest.approx(SUPPRESSED.sum())
    assert "Censored range" in texts(fit.plot("predicted"))


def test_predictions_are_the_exact_means_of_the_rows_with_a_count():
    data = DATA.assign(y=DATA["y"].mask(DATA["kind"] == "a"))
    fit = made_fit("y ~ z + x", data, family="hurdle_gammacount")
    _, inside, outside = fit.plot("predicted").axes[0].collections
    points = np.concatenate([inside.get_offsets(), outside.get_offsets()])
    wanted = pd.concat([fit.predict()["mean"], data["y"]], axis=1).dropna().sort_values("mean")
    np.testing.assert_allclose(points[np.argsort(points[:, 0])], wanted)


def test_the_pit_histogram_is_that_of_the_fit():
    fit = made_fit("y ~ z")
    bars = fit.plot("pit").axes[0].containers[0]
    wanted, _ = np.histogram(fit.pit(), len(bars), (0, 1), density=True)
    np.testing.assert_allclose([bar.get_height() for bar in bars], wanted)


def test_huge_weights_are_sampled_and_not_expanded(monkeypatch):
    monkeypatch.setattr(checks, "MOST_REPEATED", 1000)
    fit = made_fit("y | weights(n) ~ 1", DATA.assign(n=10**10), family="poisson")
    assert checks.frequencies(fit).observed.sum() == 1000
    assert "Rootogram of 1,000 sampled observations" in texts(fit.plot("rootogram"))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(0, 5) | st.integers(0, 10**9), min_size=1, max_size=30).filter(any))
def test_any_counts_get_a_readable_number_of_bars(counts):
    edges = checks._edges(make_likelihood(get_family("poisson"), np.array(counts)))
    assert 2 <= len(edges) <= 62
    assert (np.diff(edges) >= 1).all()
    assert edges[0] <= min(counts)
    assert edges[0] > 0 or edges[1] == 1


def test_the_tests_of_uniformity_are_labelled_without_an_alpha():
    fit = made_fit("y ~ z")
    apart = replace(fit.draws, hyperparameters=fit.draws.hyperparameters * np.array([1, 2])[:, None, None])
    figures = [Fit(fit.specification, apart).plot("convergence", parameters=["z", "alpha"]), fit.plot("pit")]
    mixed, stuck, pit = (text.get_text() for each in figures for axes in each.axes for text in axes.texts)
    assert stuck == "Test of uniformity: p<0.01"
    assert mixed.startswith("Test of uniformity: p=") and pit.startswith("Test of uniformity: p")
