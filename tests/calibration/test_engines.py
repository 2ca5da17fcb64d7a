"""Run with `pytest -m long -s tests/calibration`. GCSTAN_SIMULATIONS raises the number of simulations."""

import os
import zlib
from dataclasses import replace

import numpy as np
import pytest

from gcstan.engines.laplace.coordinates import Coordinates
from gcstan.families.registry import get_family
from tests.calibration.cases import CASES, PLAIN_FAMILIES, Case
from tests.calibration.ranks import adjusted_p_values, ranks

pytestmark = pytest.mark.long

SIMULATIONS = max(100, int(os.environ.get("GCSTAN_SIMULATIONS", "0")))
# Draws for each one that is kept. Laplace's come in mirrored pairs, of which few must be kept whole.
THINNING = {"nuts": 8, "laplace": 40, "gibbs": 40}
PAIRS = [(method, name) for method, cases in CASES.items() for name in cases]
# Bonferroni's correction again, so that correct engines pass every case at least 95 times in 100.
LEVEL = 0.05 / len(PAIRS)


def calibrate(method, name, spec, source=None, cap=np.inf):
    seed = zlib.crc32(f"{method} {name}".encode())
    table = ranks(spec, method, SIMULATIONS, thinning=THINNING[method], seed=seed, source=source, cap=cap)
    p_values = adjusted_p_values(table)
    quantity, test = p_values.idxmin()
    print(f"\n| {method} | {name} | {len(table)} | {p_values.min():.2g} | {test} of {quantity} |")
    return p_values


@pytest.mark.parametrize(("method", "name"), PAIRS)
def test_ranks_are_uniform(method, name):
    case = CASES[method][name]
    p_values = calibrate(method, name, case.specification(), cap=case.cap)
    assert p_values.min() > LEVEL, p_values.nsmallest(5)


def test_a_likelihood_counted_twice_is_detected():
    right = PLAIN_FAMILIES["poisson"].specification()
    wrong = replace(right, likelihood=right.likelihood.reweighted(2 * right.likelihood.weights))
    assert calibrate("nuts", "wrong: likelihood counted twice", wrong, right).min() < LEVEL


def test_another_family_is_detected():
    fitted = Case("x").specification()
    source = replace(fitted, likelihood=replace(fitted.likelihood, family=get_family("poisson")))
    assert calibrate("laplace", "wrong: counts that ignore alpha", fitted, source)["alpha"].min() < LEVEL


def test_a_dropped_jacobian_is_detected(monkeypatch):
    monkeypatch.setattr(Coordinates, "log_jacobian", lambda _, line: np.zeros_like(line))
    spec = PLAIN_FAMILIES["poisson"].specification()
    assert calibrate("laplace", "wrong: no Jacobian", spec)["sd(1|g)", "bias"] < LEVEL
