"""The cost of the gamma-count log-likelihood with its gradient in Stan, against the obvious alternatives.

Each figure is the CPU time of a long leapfrog trajectory that barely moves, less that of the same trajectory
without a likelihood.
"""

import argparse
import resource
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from cmdstanpy import write_stan_json

from gcstan import gammacount
from gcstan.families.registry import get_family
from gcstan.families.response import make_likelihood
from gcstan.families.stan import link_parts, stan_likelihood
from gcstan.stancode import functions_for
from gcstan.toolchain.cache import compiled

PROGRAM = """
data {
  int N;
  int M;
  int variant;
  array[N] int y;
  vector[N] centre;
  vector[N] weight;
  int n_runs;
  array[n_runs, 3] int runs;
  array[2] int link_sizes;
  matrix[link_sizes[1], link_sizes[2]] link;
}
parameters {
  real shift;
  vector[M] log_ratio;
}
model {
  vector[N] eta = centre + shift;
  vector[M] alpha = 1.4 * exp(log_ratio);
  if (variant == 1) target += gamma_count_runs_lpmf(runs | eta, alpha, weight, link);
  if (variant == 2) target += poisson_log_lpmf(y | eta);
  if (variant == 3) {
    for (i in 1:N) {
      real x = alpha[1] * exp(eta[i]);
      if (y[i] == 0) target += log(gamma_q(alpha[1], x));
      else target += log(gamma_p(alpha[1] * y[i], x) - gamma_p(alpha[1] * (y[i] + 1), x));
    }
  }
}
"""
NOTHING, OURS, POISSON, GAMMA_P = range(4)
ALPHA, LEVELS, STEP = 1.4, 3, 2.0**-40


def trajectory_seconds(executable: Path, data: dict[str, object], steps: int) -> float:
    arguments = (
        "sample num_warmup=0 num_samples=1 adapt engaged=0 algorithm=hmc engine=static "
        f"int_time={steps * STEP} stepsize={STEP} init=0 random seed=1 "
        "data file=data.json output file=out.csv"
    )
    with tempfile.TemporaryDirectory() as folder:
        write_stan_json(str(Path(folder, "data.json")), data)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([executable, *arguments.split()], cwd=folder, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def nanoseconds(
    executable: Path, counts: np.ndarray, eta: np.ndarray, variant: int, levels: int = 1, link: str = "mean"
) -> float:
    """A row's cost, the best of three."""
    n = len(counts)
    family = get_family("gammacount", link)
    order, part = stan_likelihood(make_likelihood(family, counts), np.arange(n) % levels)
    data = {
        **part.data,
        **link_parts(family)[0].data,
        "N": n,
        "M": levels,
        "y": counts[order],
        "centre": eta[order],
    }
    steps = {OURS: 2_000_000, POISSON: 8_000_000, GAMMA_P: 200_000}[variant] // n
    full, empty = (
        min(trajectory_seconds(executable, data | {"variant": which}, steps) for _ in range(3))
        for which in (variant, NOTHING)
    )
    return (full - empty) / (steps * n) * 1e9


def cases(folder: Path) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    larynx = pd.read_csv(folder / "larynx" / "larynx.csv")
    expected = larynx["expected"].to_numpy()
    found = {"larynx": (larynx["deaths"].to_numpy(), np.log(expected))}
    rng = np.random.default_rng(1)
    for mean in (2, 13):
        eta = np.log(mean) + rng.normal(-0.125, 0.5, 10_000)
        found[f"simulated, mean {mean}"] = gammacount.rvs(ALPHA, np.exp(eta), random_state=rng), eta
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "data")
    folder = parser.parse_args().data
    executable = compiled(f"functions {{\n{functions_for(PROGRAM)}}}{PROGRAM}")
    print(
        "| Data | Rows | Distinct counts | gcstan, ns a row | `gamma_p` difference ÷ gcstan "
        f"| gcstan ÷ `poisson_log_lpmf` | α by a factor of {LEVELS} levels ÷ one α | Mean link ÷ rate link |"
    )
    print("|---" * 8 + "|")
    for name, (counts, eta) in cases(folder).items():
        ours, poisson, gamma_p = (nanoseconds(executable, counts, eta, v) for v in (OURS, POISSON, GAMMA_P))
        factor = nanoseconds(executable, counts, eta, OURS, LEVELS)
        by_rate = nanoseconds(executable, counts, eta, OURS, link="rate")
        print(
            f"| {name} | {len(counts):,} | {len(np.unique(counts))} | {ours:.0f} | {gamma_p / ours:.1f} "
            f"| {ours / poisson:.1f} | {factor / ours:.2f} | {ours / by_rate:.2f} |"
        )


if __name__ == "__main__":
    main()
