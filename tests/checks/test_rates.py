"""Tests of terms and checks of autocorrelation reject as often as they say, and find real faults."""

import pytest
from scipy import stats

from tests.checks.cases import EFFECTS, NULL, p_values, smooth

pytestmark = pytest.mark.filterwarnings("ignore::gcstan.GcstanWarning")


def named(case):
    return case.__name__


def rejections(case, simulations, *arguments):
    shares = (p_values(case, simulations, *arguments) < 0.05).mean()
    print("", *(f"| {named(case)} | {name} | {share:.1%} |" for name, share in shares.items()), sep="\n")
    return shares


@pytest.mark.parametrize("case", NULL, ids=named)
def test_a_right_model_is_seldom_rejected(case):
    assert rejections(case, 12).max() <= stats.binom.isf(0.003, 12, 0.05) / 12


@pytest.mark.parametrize("case", EFFECTS, ids=named)
def test_a_fault_is_found(case):
    assert rejections(case, 4, EFFECTS[case]).min() >= 0.5


@pytest.mark.long
@pytest.mark.parametrize("case", NULL, ids=named)
def test_the_size(case):
    # This one's size is about 4%, which 500 simulations cannot tell from 3%.
    assert rejections(case, 3000 if case is smooth else 500).between(0.03, 0.07).all()


@pytest.mark.long
@pytest.mark.parametrize("case", EFFECTS, ids=named)
def test_the_power(case):
    assert rejections(case, 100, EFFECTS[case]).min() >= 0.7
