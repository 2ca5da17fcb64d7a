"""Exact sampling against plainly written Stan programs and against R-INLA, and how it scales.

python benchmarks/nuts.py [textbook] [compiling] [bym2] [inla] [scaling] [--data FOLDER]
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import peers
from cmdstanpy import CmdStanModel

import gcstan
from gcstan.engines.convergence import ess as bulk_ess
from gcstan.toolchain.build import build
from gcstan.toolchain.cache import compiled
from gcstan.toolchain.cmdstan import require_cmdstan

HERE = Path(__file__).parent


@contextmanager
def clock():
    """Wall seconds, and CPU seconds of this process and its children."""
    taken, wall, cpu = SimpleNamespace(), time.perf_counter(), sum(os.times()[:4])
    yield taken
    taken.wall, taken.cpu = time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def header(*names):
    print(f"| {' | '.join(names)} |\n{'|---' * len(names)}|")


def model_of(case, **options):
    return gcstan.Model(case.formula, case.data, graph=case.graph, family=case.family, **options)


def timed_fit(case, priors=None, **options):
    """From the table and the graph file to draws, with the program already compiled."""
    compiled(model_of(case, priors=priors).sampler_code)
    with clock() as taken:
        fit = model_of(case, priors=priors).fit(seed=1, progress=False, **options)
    return fit, taken


def map_data(case, response):
    graph = gcstan.read_graph(case.graph)
    adjacency = graph.adjacency.toarray()
    variances = np.diag(np.linalg.pinv(np.diag(adjacency.sum(axis=1)) - adjacency, hermitian=True))
    return {
        "N": len(graph.ids),
        "E": len(graph.edges),
        "from": graph.edges[:, 0] + 1,
        "to": graph.edges[:, 1] + 1,
        "icar_variance": np.exp(np.log(variances).mean()),
        "y": case.data[response],
        "log_expected": np.log(case.data["expected"]),
    }


def side_by_side(case, priors, program, data, variables):
    """The smallest bulk ESS over all parameters for each CPU second, with warm-up and all set-up counted."""
    plain = CmdStanModel(exe_file=compiled(program.read_text()))
    with clock() as taken:
        run = plain.sample(data, chains=2, seed=1, inits=0.5, show_progress=False)
    draws = np.column_stack([run.stan_variable(name) for name in variables]).reshape(2, 1000, -1)
    theirs = bulk_ess(draws).min(), taken.cpu, run.method_variables()["n_leapfrog__"].mean()
    fit, taken = timed_fit(case, priors)
    ours = fit.draws.facts["min_ess_bulk"], taken.cpu, fit.draws.sample_stats["n_steps"].mean()
    header(case.name, "Smallest ESS", "CPU s", "Steps a draw", "ESS a CPU second")
    for name, (ess, seconds, steps) in ((program.name, theirs), ("gcstan, default settings", ours)):
        print(f"| {name} | {ess:.0f} | {seconds:.1f} | {steps:.0f} | {ess / seconds:.2f} |")
    print(f"\nRatio: {ours[0] / ours[1] / (theirs[0] / theirs[1]):.1f}. {fit.verdicts.convergence}\n")


def textbook(cases, options):
    case = cases["Larynx, ICAR"]
    smoking = case.data["smoking"]
    data = map_data(case, "deaths") | {"x": (smoking - smoking.mean()) / smoking.std()}
    side_by_side(case, None, options.baseline, data, ["intercept", "slope", "alpha", "sigma", "z"])


def bym2(cases, _):
    case = cases["New York, BYM2, Poisson"]
    priors = {"sd": "HalfNormal(1)", "mix(mrf(region))": "Beta(0.5, 0.5)"}
    program, variables = HERE / "stan/usual_bym2.stan", ["intercept", "sigma", "mix", "effect"]
    side_by_side(case, priors, program, map_data(case, "injuries"), variables)


def compiling(cases, options):
    seconds = []
    for source in (options.baseline.read_text(), model_of(cases["Larynx, ICAR"]).sampler_code):
        with tempfile.TemporaryDirectory() as folder, clock() as taken:
            build(source, require_cmdstan(), Path(folder, "program"), progress=False)
        seconds.append(taken.wall)
    print(
        f"Compiling: textbook {seconds[0]:.1f} s, gcstan {seconds[1]:.1f} s, {seconds[1] / seconds[0]:.2f}×\n"
    )


def inla(cases, _):
    header("Case", "Settings", "Smallest ESS", "R-hat", "gcstan s", "R-INLA s", "Ratio")
    larynx, binned = cases["Larynx, ICAR"], cases["RW2, 10,000 rows"]
    # Binned rows merge into a few hundred, so the spline on the exact covariate is the harder test.
    spline = replace(binned, name="s(x), 10,000 rows", formula="y ~ s(x)")
    short = {"chains": 2, "draws": 250, "warmup": 30}
    for peer, *others in ((larynx,), (binned, spline)):
        theirs = peers.time_inla(peer)
        for case, (label, options) in product((peer, *others), (("2 chains of 250", short), ("default", {}))):
            fit, taken = timed_fit(case, **options)
            facts = fit.draws.facts
            print(
                f"| {case.name} | {label} | {facts['min_ess_bulk']:.0f} | {facts['max_r_hat']:.3f} "
                f"| {taken.wall:.1f} | {theirs.seconds:.1f} ({theirs.source}) "
                f"| {theirs.seconds / taken.wall:.2f} |"
            )
    print()


def lattice_case(side):
    rng = np.random.default_rng(side)
    row, column = np.divmod(np.arange(side**2), side)
    field = 0.3 * np.sin(row / 5) * np.cos(column / 7) + rng.normal(0, 0.1, side**2)
    counts = gcstan.gammacount.rvs(2, 10 * np.exp(field), random_state=rng)
    steps = ((0, 1), (1, 0), (0, -1), (-1, 0))
    graph = {
        i * side + j: [(i + a) * side + j + b for a, b in steps if 0 <= i + a < side and 0 <= j + b < side]
        for i, j in zip(row.tolist(), column.tolist(), strict=True)
    }
    data = pd.DataFrame({"y": counts, "region": np.arange(side**2)})
    return peers.Case(f"ICAR, {side**2:,} areas", "y ~ mrf(region)", "", data, graph)


SIZES = {
    "rows": (peers.smooth_case, (3_000, 30_000)),
    "areas": (lattice_case, (32, 101)),
}


def scaling(*_):
    """Each size runs in its own process, for its peak memory."""
    header("Case, 2 chains of 100", "Seconds", "Steps a draw", "Peak MB, Python")
    for kind, (_, sizes) in SIZES.items():
        for size in sizes:
            subprocess.run([sys.executable, __file__, "--size", kind, str(size)], check=True)
    print()


def one_size(kind, size):
    case = SIZES[kind][0](int(size))
    fit, taken = timed_fit(case, chains=2, draws=100)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    steps = fit.draws.sample_stats["n_steps"].mean()
    print(f"| {case.name} | {taken.wall:.1f} | {steps:.0f} | {peak} |")


def main():
    parts = {part.__name__: part for part in (textbook, compiling, bym2, inla, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, help="by default, all")
    parser.add_argument("--data", type=Path, default=HERE.parents[1] / "shared/data")
    parser.add_argument("--baseline", type=Path, default=HERE / "stan/textbook_icar.stan")
    parser.add_argument("--size", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    if options.size:
        one_size(*options.size)
        return
    cases = {case.name: case for case in peers.inla_cases(options.data)}
    for name in options.parts or parts:
        parts[name](cases, options)


if __name__ == "__main__":
    main()
