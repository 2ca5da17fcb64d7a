"""The Laplace engine: against R-INLA, up to a million rows, and a grid of 36 priors.

gcstan is timed from the table and the graph's file to the criteria, as the best of three runs, with its
modules already imported. R-INLA is timed inside inla(), with DIC, WAIC and CPO. It is run where it is
installed, except on a case that takes it minutes (add --slow). Otherwise its recorded time is used, and the
table says so.
"""

import argparse
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import peers

import gcstan


def best_of(runs, work, clock):
    times = []
    for _ in range(runs):
        start = clock()
        result = work()
        times.append(clock() - start)
    return min(times), result


def fit_with_criteria(formula, data, **options):
    fit = gcstan.fit(formula, data, method="laplace", seed=1, progress=False, **options)
    with warnings.catch_warnings(action="ignore", category=gcstan.GcstanWarning):
        fit.criteria()
    return fit


def fit_case(case):
    return fit_with_criteria(case.formula, case.data, graph=case.graph, family=case.family)


def against_inla(options, clock):
    print("| Case | gcstan, s | R-INLA, s | Ratio | α | R-INLA's α | Self-check | R-INLA's time is |")
    print("|---|---:|---:|---:|---:|---:|---|---|")
    ratios = []
    for case in peers.inla_cases(options.data):
        seconds, fit = best_of(3, lambda case=case: fit_case(case), clock)
        theirs = peers.time_inla(case, measure=not options.recorded and (options.slow or case.recorded < 60))
        ratio = theirs.seconds / seconds
        if case.family == "gammacount":
            ratios.append(ratio)
        alphas = (fit.summary()["mean"].get("alpha", np.nan), theirs.alpha)
        cells = [case.name, f"{seconds:.3f}", f"{theirs.seconds:.1f}", f"{ratio:.1f}×"]
        cells += ["" if np.isnan(alpha) else f"{alpha:.3f}" for alpha in alphas]
        cells += ["passed" if fit.trustworthy else "flagged", theirs.source.split(" (")[0]]
        print(f"| {' | '.join(cells)} |", flush=True)
    typical = np.exp(np.log(ratios).mean())
    print(f"\nGamma-count rows: geometric mean {typical:.1f}×, least {min(ratios):.1f}×.")
    print(f"Recorded means {peers.RECORDED}.")


def large_fit(rows, folder, cpu):
    """In a process of its own, so that the peak memory is this fit's. No two rows are alike."""
    rng = np.random.default_rng(rows)
    districts = pd.read_csv(folder / "larynx/larynx.csv")
    place = rng.integers(len(districts), size=rows)
    x, z = rng.uniform(size=(2, rows))
    eta = 0.5 + 0.5 * np.sin(6 * x) + 0.3 * np.cos(4 * z) + districts["smoking"].to_numpy()[place] / 100
    counts = gcstan.gammacount.rvs(2, np.exp(eta), random_state=rng)
    data = pd.DataFrame({"y": counts, "x": x, "z": z, "region": districts["region"].to_numpy()[place]})
    formula, graph = "y ~ s(x) + s(z) + mrf(region)", folder / "larynx/germany.graph"
    fit_with_criteria("y ~ x", data[:100])
    clock = time.process_time if cpu else time.perf_counter
    seconds, fit = best_of(1, lambda: fit_with_criteria(formula, data, graph=graph), clock)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak / 1e9, fit.summary().loc["alpha", "mean"], fit.trustworthy


def scaling(options, _):
    print("| Rows, two smooths and a map | Seconds | Growth | Peak GB | α (true 2) | Self-check |")
    print("|---:|---:|---:|---:|---:|---|")
    before = None
    for rows in (10_000, 100_000, 1_000_000):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            seconds, peak, alpha, passed = pool.submit(large_fit, rows, options.data, options.cpu).result()
        growth = f"{seconds / before:.1f}×" if before else ""
        verdict = "passed" if passed else "flagged"
        print(f"| {rows:,} | {seconds:.2f} | {growth} | {peak:.2f} | {alpha:.3f} | {verdict} |", flush=True)
        before = seconds


def sensitivity(options, clock):
    print("| Larynx | One fit, s | 36 priors, s | Ratio |")
    print("|---|---:|---:|---:|")
    case = peers.inla_cases(options.data)[0]
    one, fit = best_of(5, lambda: fit_case(case), clock)
    grid, _ = best_of(3, fit.sensitivity, clock)
    print(f"| ICAR with the offset | {one:.3f} | {grid:.3f} | {grid / one:.1f}× |")


PARTS = {"inla": against_inla, "sensitivity": sensitivity, "scaling": scaling}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    parser.add_argument("--only", choices=PARTS, action="append", help="run just this part")
    parser.add_argument("--recorded", action="store_true", help="do not run R-INLA")
    parser.add_argument("--slow", action="store_true", help="run R-INLA on its slowest case too")
    parser.add_argument("--cpu", action="store_true", help="time gcstan by CPU time, on a busy machine")
    options = parser.parse_args()
    for name in options.only or PARTS:
        PARTS[name](options, time.process_time if options.cpu else time.perf_counter)
        print()


if __name__ == "__main__":
    main()
