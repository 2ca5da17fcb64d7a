"""NUTS against Bambi with nutpie and against brms, on Poisson and negative binomial models.

Each package runs in a fresh process with an empty compile cache, on all cores, with its own default priors
and run length. The first result is timed from the start of that process. ESS is the smallest bulk ESS among
coefficients and hyperparameters, and its seconds are those of a whole second fit, with nothing left to
compile from scratch. The last column charges the peer for its sampler alone, and gcstan for everything.
Bambi has no penalised spline, so its smooth is an unpenalised one, which is an easier posterior.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import peers
from scipy.interpolate import BSpline

from gcstan import read_graph
from gcstan.toolchain.cmdstan import require_cmdstan


class Case(NamedTuple):
    table: str | None
    family: str
    formulas: dict[str, str]
    graph: str | None = None


class Run(NamedTuple):
    first_result: float
    ess_per_second: float
    ess_per_sampler_second: float


def everywhere(formula):
    return dict.fromkeys(("gcstan", "bambi", "brms"), formula)


# Bambi 0.21's own bs() and hsgp() fail with nutpie 0.16 and PyMC 6.5, so its spline comes as columns.
BASIS = [f"b{column}" for column in range(1, 9)]
CASES = {
    "regression": Case(
        "biochemists/biochemists.csv", "negbinomial", everywhere("art ~ fem + mar + kid5 + phd + ment")
    ),
    "mixed": Case("epilepsy/epilepsy.csv", "poisson", everywhere("count ~ zAge + zBase * Trt + (1|patient)")),
    "smooth": Case(
        None,
        "negbinomial",
        {"gcstan": "y ~ s(x)", "bambi": "y ~ " + " + ".join(BASIS), "brms": 'y ~ s(x, bs = "ps", k = 20)'},
    ),
    "bym2": Case(
        "scotland/scotland.csv",
        "poisson",
        {
            "gcstan": 'cases ~ aff + mrf(region, model="bym2") + offset(log(expected))',
            "brms": 'cases ~ aff + car(W, gr = region, type = "bym2") + offset(log(expected))',
        },
        "scotland/scotland_connected.graph",
    ),
}


def simulated_smooth():
    rng = np.random.default_rng(1)
    x = rng.uniform(-3, 3, 500)
    y = rng.negative_binomial(5, 5 / (5 + np.exp(1 + np.sin(x))))
    basis = BSpline.design_matrix(x, np.r_[[-3] * 3, np.linspace(-3, 3, 7), [3] * 3], 3).toarray()
    # The intercept stands in for the middle function.
    return pd.DataFrame(np.delete(basis, 4, axis=1), columns=BASIS).assign(x=x, y=y)


def run(package, case, family, arguments):
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        table = arguments.data / case.table if case.table else scratch / "data.csv"
        if not case.table:
            simulated_smooth().to_csv(table, index=False)
        graph = [arguments.data / case.graph] if case.graph else []
        if graph and package == "brms":
            neighbours = read_graph(graph[0])
            graph = [scratch / "edges.csv"]
            pd.DataFrame(np.array(neighbours.ids)[neighbours.edges]).to_csv(graph[0], index=False)
        program = {
            "gcstan": [sys.executable, peers.HERE / "gcstan_fit.py"],
            "bambi": [arguments.bambi, peers.HERE / "bambi_fit.py"],
            "brms": ["Rscript", peers.HERE / "brms.R"],
        }[package]
        empty_caches = {
            "CMDSTAN": str(require_cmdstan().home),
            "GCSTAN_CACHE": name,
            "PYTENSOR_FLAGS": f"base_compiledir={name}",
            "NUMBA_CACHE_DIR": name,
        }
        start = time.time()
        found = peers.results(
            [*program, table, case.formulas[package], family, peers.CORES, *graph], empty_caches
        )
    if not found:
        return Run(np.nan, np.nan, np.nan)
    clock, seconds, sampler_seconds, ess = found[0]
    return Run(clock - start, ess / seconds, ess / sampler_seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--bambi", metavar="PYTHON", help="a Python that has bambi and nutpie")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--peers", nargs="*", choices=("bambi", "brms"), default=["bambi", "brms"])
    parser.add_argument(
        "--families", nargs="+", choices=("poisson", "negbinomial"), help="by default, one for each case"
    )
    arguments = parser.parse_args()
    installed = {"bambi": bool(arguments.bambi), "brms": peers.has_r_package("brms")}
    for absent in (peer for peer in arguments.peers if not installed[peer]):
        print(f"Leaving out {absent}, which was not found; see --help.", file=sys.stderr)

    print(
        "| Model | Family | Package | First result, s | ESS/s | gcstan's ESS/s over it | Over its sampler |"
    )
    print("|---|---|---|---:|---:|---:|---:|")
    for name in arguments.cases:
        case = CASES[name]
        for family in arguments.families or [case.family]:
            ours = run("gcstan", case, family, arguments)
            print(
                f"| {name} | {family} | gcstan | {ours.first_result:.0f} | {ours.ess_per_second:,.0f} | | |"
            )
            for peer in (peer for peer in arguments.peers if installed[peer] and peer in case.formulas):
                theirs = run(peer, case, family, arguments)
                ratios = " | ".join(f"{ours.ess_per_second / rate:.1f}×" for rate in theirs[1:])
                figures = f"{theirs.first_result:.0f} | {theirs.ess_per_second:,.0f} | {ratios}"
                print(f"| {name} | {family} | {peer} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
