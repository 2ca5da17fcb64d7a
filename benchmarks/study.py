"""A study under the GCSA paper's 36 priors against R-INLA, and on two workers against one."""

import argparse
import time
import warnings
from dataclasses import replace
from itertools import product
from pathlib import Path

import peers

import gcstan
from gcstan.results.sensitivity import PAPER_GRID

# R-INLA's spellings. Its expressions are log densities of the log precision.
INLA = {
    "PCDispersion(1)": "pc.gammacount 1",
    "PCDispersion(3)": "pc.gammacount 3",
    "PCDispersion(5)": "pc.gammacount 5",
    "Gamma(1, 1)": "loggamma 1 1",
    "Gamma(1, 0.005)": "loggamma 1 0.005",
    "Gamma(10, 10)": "loggamma 10 10",
    "PCScale(1, 0.01)": "pc.prec 1 0.01",
    "HalfCauchy(0.022)": "expression: return(-theta / 2 - log(1 + exp(-theta) / 0.022^2));",
    # R-INLA's optimiser needs a smooth density, so the two edges are rounded.
    "UniformPrecision(1, 1000)": (
        "expression: return(theta - log(1 + exp(-10 * theta)) - log(1 + exp(10 * (theta - log(1000)))));"
    ),
    "GammaPrecision(1, 0.005)": "loggamma 1 0.005",
    "GammaPrecision(0.01, 0.01)": "loggamma 0.01 0.01",
    "GammaPrecision(0.001, 0.001)": "loggamma 0.001 0.001",
}


def timed(study, workers):
    start = time.perf_counter()
    table = study.run(workers=workers, progress=False)
    seconds = time.perf_counter() - start
    if failures := set(table["failure"]) - {""}:
        raise SystemExit(f"Some fits failed: {failures}")
    return seconds, table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="not needed: the data are simulated")
    parser.add_argument("--seconds", type=float, default=40, help="how long the one-worker study should take")
    parser.add_argument("--recorded", action="store_true", help="do not run R-INLA, even if it is installed")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", gcstan.GcstanWarning)

    case = peers.smooth_case(500, recorded=1.2)
    truth = {"alpha": 2, "rw2(bin)": "sin(x)"}
    scenario = gcstan.Scenario(case.formula, lambda rng: case.data, truth=truth, link="rate")
    one = gcstan.Study({"sine": scenario}, replications=1, priors=PAPER_GRID, method="laplace")
    # The first run also imports, as R-INLA's time leaves out starting R.
    timed(one, 1)
    ours, table = timed(one, 1)

    pairs = [(INLA[alpha], INLA[scale]) for alpha, scale in product(*PAPER_GRID.values())]
    fits = peers.run_inla(case, pairs) if peers.has_r_package("INLA") and not arguments.recorded else []
    each = sum(fit[0] for fit in fits) / len(fits) if fits else case.recorded
    source = f"measured, {len(fits)} fits" if fits else peers.RECORDED
    if len(fits) == len(table):
        gap = (table["alpha"] - [fit[1] for fit in fits]).abs() / table["alpha.sd"]
        source += f", α within {gap.max():.2f} sd of gcstan's"

    def simulate(rng):
        return peers.smooth_case(500, seed=rng).data

    replications = 2 * max(1, round(arguments.seconds / ours / 2))
    many = replace(one, scenarios={"sine": replace(scenario, simulate=simulate)}, replications=replications)
    (serial, first), (parallel, second) = timed(many, 1), timed(many, 2)
    if not first.equals(second):
        raise SystemExit("One worker and two gave different tables.")

    theirs = each * len(pairs)
    print("| Comparison | Baseline, s | gcstan, s | Ratio |")
    print("|---|---:|---:|---:|")
    print(f"| 500 rows, {len(pairs)} priors, one core, against R-INLA ({source}) ", end="")
    print(f"| {theirs:.1f} | {ours:.2f} | {theirs / ours:.0f}× |")
    print(f"| {len(first):,} fits, two workers (with their start) against one ", end="")
    print(f"| {serial:.1f} | {parallel:.1f} | {serial / parallel:.2f}× |")


if __name__ == "__main__":
    main()
