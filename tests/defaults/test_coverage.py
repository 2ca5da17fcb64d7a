"""Default 95% intervals cover a known truth. Run the long cases with `pytest -m long -s tests/defaults`."""

import numpy as np
import pandas as pd
import pytest

from tests.defaults.cases import COVERAGE, covers, laplace


def coverage(case, simulations):
    return np.mean([case(np.random.default_rng([seed, 7])) for seed in range(simulations)])


@pytest.mark.parametrize("case", COVERAGE)
def test_most_of_a_few_intervals_cover(case):
    # Each of these covers less than half the time under priors or knots that ignore the covariate's shape.
    assert coverage(case, 8) >= 0.75


@pytest.mark.long
@pytest.mark.parametrize("case", COVERAGE)
def test_intervals_cover(case):
    found = coverage(case, 100)
    print(f"\n| {case.__name__} | {found:.0%} |")
    assert found >= 0.88


def risk_coverage(folder, family, spread):
    data = pd.read_csv(folder / "nc_sids.csv")
    data["expected"] = data["births74"] * data["sids74"].sum() / data["births74"].sum()
    formula, shares = 'y ~ mrf(region, model="bym2") + offset(log(expected))', []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        risk = rng.lognormal(0, spread, len(data))
        rows = data.assign(y=rng.poisson(data["expected"] * risk))
        fit = laplace(formula, rows, graph=folder / "nc_queen.graph", family=family, draws=2000)
        shares.append(covers(fit.relative_risk(baseline=1).loc[data["region"].astype(str)], risk).mean())
    return np.mean(shares)


@pytest.mark.long
@pytest.mark.parametrize("spread", [0.3, 0.4, 0.5])
def test_risks_cover_on_small_poisson_counts(shared, spread):
    ours, poisson = (risk_coverage(shared / "data" / "nc_sids", f, spread) for f in ("gammacount", "poisson"))
    print(f"\n| North Carolina, sd {spread} | {ours:.1%} | {poisson:.1%} |")
    assert ours > poisson - 0.01
    # Risks that vary less are over-smoothed by the map's own prior, in the true family too.
    assert ours >= 0.93 or poisson < 0.93
