"""The Laplace engine beside mgcv's bam, on many rows.

Both are timed from the table to the summary, as the best of a few runs after a warm one, with P-splines of
the same size. gcstan's time includes 4,000 draws and each row's criteria. bam bins the covariates.
"""

import argparse
import re
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import peers

import gcstan

THREE = "y ~ arm + s(x1) + s(x2) + s(x3)"
CASES = [
    ("A factor and three smooths", THREE, "poisson", 10_000),
    ("The same", THREE, "poisson", 100_000),
    ("The same", THREE, "poisson", 1_000_000),
    ("The same, negative binomial", THREE, "negbinomial", 100_000),
    ("Eight smooths", "y ~ " + " + ".join(f"s(x{j})" for j in range(1, 9)), "poisson", 5_000),
    ("`te`, 12 × 12", "y ~ te(x1, x2, k=12)", "poisson", 50_000),
    ("210 factor levels", "y ~ site + x1", "poisson", 50_000),
]
FURTHER = [
    ("Two smooths", "y ~ s(x1) + s(x2)", "negbinomial", 3_000),
    ("Five smooths", "y ~ " + " + ".join(f"s(x{j})" for j in range(1, 6)), "poisson", 300_000),
    ("`te` and a smooth", "y ~ arm + te(x1, x2, k=6) + s(x3)", "negbinomial", 70_000),
    ("Twenty smooths", "y ~ " + " + ".join(f"s(x{j})" for j in range(1, 21)), "poisson", 30_000),
]


def simulate(formula, family, rows):
    rng = np.random.default_rng(rows)
    names = dict.fromkeys(["x1", "x2", "x3", *re.findall(r"x\d+", formula)])
    data = pd.DataFrame({name: rng.uniform(size=rows) for name in names})
    data["arm"] = pd.Categorical.from_codes(rng.integers(4, size=rows), list("abcd"))
    data["site"] = pd.Categorical.from_codes(rng.integers(210, size=rows), [f"s{j}" for j in range(210)])
    eta = 1 + 0.5 * np.sin(6 * data["x1"]) + 0.3 * np.cos(4 * data["x2"]) + (data["x3"] - 0.5) ** 2
    frailty = rng.gamma(3, 1 / 3, rows) if family == "negbinomial" else 1
    return data.assign(y=rng.poisson(np.exp(eta + 0.2 * (data["arm"] == "b")) * frailty))


def runs_for(rows):
    return 4 if rows <= 100_000 else 2


def time_gcstan(formula, truth, family, rows):
    """In a process of its own, so that the peak memory is this fit's."""
    data, seconds = simulate(formula, truth, rows), []
    for part in [data[:5000]] + [data] * runs_for(rows):
        # The last fit must not count in this one's memory.
        fit, start = None, time.perf_counter()
        fit = gcstan.fit(formula, part, family=family, method="laplace", seed=1, progress=False)
        fit.summary()
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return min(seconds[1:]), peak / 1e9, fit.predict(data[:1000], kind="link")


def time_bam(formula, family, rows):
    formula = re.sub(r"s\((\w+)\)", r's(\1, bs="ps", k=20)', formula).replace(", k=", ', bs="ps", k=')
    formula = formula.replace('bs="ps", bs="ps"', 'bs="ps"')
    with tempfile.TemporaryDirectory() as folder:
        simulate(formula, family, rows).to_csv(table := Path(folder, "data.csv"), index=False)
        arguments = [table, formula, family, peers.CORES, runs_for(rows)]
        command = ["Rscript", peers.HERE / "bam.R", *map(str, arguments)]
        # BLAS threads help some of its binned fits, and fight with its own in the others.
        results = [run_bam(command, threads) for threads in {1, peers.CORES if "(" in formula else 1}]
    return min(results, key=lambda result: result[0])


def run_bam(command, blas_threads):
    environment = peers.ENVIRONMENT | {"OPENBLAS_NUM_THREADS": str(blas_threads)}
    run = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    seconds, *eta = map(float, run.stdout.split("RESULT")[1].split())
    return seconds, np.array(eta)


def apart(*arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(time_gcstan, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--further", action="store_true", help="other sizes and shapes")
    parser.add_argument("--most-rows", type=int, default=1_000_000)
    options = parser.parse_args()
    print("| Model | Rows | gcstan, s | `bam`, s | Ratio | Gamma-count, s | Peak GB | Gap, in sds |")
    print("|---|---:|---:|---:|---:|---:|---:|---:|")
    for name, formula, family, rows in FURTHER if options.further else CASES:
        if rows > options.most_rows:
            continue
        ours, peak, eta = apart(formula, family, family, rows)
        gamma, gamma_peak, _ = apart(formula, family, "gammacount", rows)
        theirs, their_eta = time_bam(formula, family, rows)
        gap = np.sqrt(np.mean(((eta["mean"] - their_eta) / eta["sd"]) ** 2))
        cells = [name, f"{rows:,}", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}×", f"{gamma:.2f}"]
        print(f"| {' | '.join(cells)} | {max(peak, gamma_peak):.1f} | {gap:.2f} |", flush=True)


if __name__ == "__main__":
    main()
