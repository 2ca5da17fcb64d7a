"""The Gibbs sampler against a plain loop over SciPy's distributions, and its cost as the columns grow."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from gcstan.engines.draws import Settings
from gcstan.engines.gibbs import sample
from gcstan.formula.build import build_specification
from gcstan.priors import NCG

ORDER = 10
SWEEPS = 15_000


def simulate(rows: int, columns: int) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    x = rng.uniform(size=(rows, columns))
    return pd.DataFrame(x).add_prefix("x").assign(y=rng.poisson(np.exp(7 * x[:, 0])))


def gcstan_seconds(data: pd.DataFrame, sweeps: int, chains: int = 1) -> float:
    spec = build_specification("y ~ .", data, family="jittered", priors={"slopes": NCG(ORDER)})
    start = time.process_time()
    sample(spec, Settings(seed=1, chains=chains, warmup=sweeps * 4 // 5, draws=sweeps // 5))
    return time.process_time() - start


def plain_seconds(data: pd.DataFrame, sweeps: int) -> float:
    """The paper's sweep, one layer and one slope at a time, with c = ½ and no EM."""
    rng = np.random.default_rng(1)
    x = stats.zscore(data.drop(columns="y").to_numpy())
    y, (rows, columns) = data["y"].to_numpy(), x.shape
    layers, variance, c = np.ones((ORDER, columns)), 1.0, 0.5
    start = time.process_time()
    for _ in range(sweeps):
        response = np.log(y + rng.uniform(size=rows))
        response -= response.mean()
        covariance = np.linalg.inv(x.T @ x + np.diag(1 / layers.prod(axis=0)))
        slopes = rng.multivariate_normal(covariance @ x.T @ response, variance * covariance)
        for k in range(ORDER):
            for j in range(columns):
                s = slopes[j] ** 2 * layers[k, j] / (variance * layers[:, j].prod())
                if k % 2:
                    layers[k, j] = stats.invgamma.rvs(c + 0.5, scale=s / 2 + 1, random_state=rng)
                else:
                    layers[k, j] = stats.geninvgauss.rvs(
                        c - 0.5, np.sqrt(2 * s), scale=np.sqrt(s / 2), random_state=rng
                    )
        squares = np.sum((response - x @ slopes) ** 2) + np.sum(slopes**2 / layers.prod(axis=0))
        variance = stats.invgamma.rvs((rows + columns) / 2, scale=squares / 2, random_state=rng)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="unused: this benchmark simulates its data")
    parser.add_argument("--plain-sweeps", type=int, default=1500, help="timed, then scaled to 15,000")
    options = parser.parse_args()

    data = simulate(100, 8)
    plain = plain_seconds(data, options.plain_sweeps) * SWEEPS / options.plain_sweeps
    ours = gcstan_seconds(data, SWEEPS)
    print(
        f"| {SWEEPS:,} sweeps of NCG({ORDER}), 100 × 8, one chain | CPU seconds | Speed-up |\n|---|---|---|"
    )
    print(f"| Plain loop, scaled from {options.plain_sweeps:,} sweeps | {plain:.1f} | 1 |")
    print(f"| gcstan | {ours:.1f} | {plain / ours:.1f} |")

    print(
        "\n| Columns, with 100 rows | CPU ms a sweep | Cost a column, relative to the first |\n|---|---|---|"
    )
    costs = {
        columns: gcstan_seconds(simulate(100, columns), 250) / 250 for columns in (250, 500, 1000, 2000, 4000)
    }
    for columns, cost in costs.items():
        print(f"| {columns:,} | {1000 * cost:.2f} | {cost / columns / (costs[250] / 250):.2f} |")


if __name__ == "__main__":
    main()
