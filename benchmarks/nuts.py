"""Default NUTS fits: against R-INLA and an earlier gcstan, on a large map, and from an empty cache.

Name the cases to run; without any, the first five. A fit is timed in a process of its own, from the table and
the graph's file to the summary with its diagnostics, with the program compiled and the modules imported. Its
memory is the most that all its processes held at once. R-INLA is timed inside inla(), with DIC, WAIC and CPO,
where it is installed; otherwise its recorded time is used, and the line says so.
"""

import argparse
import os
import pickle
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import peers
import psutil

import gcstan
from gcstan.toolchain.cache import compiled
from gcstan.toolchain.cmdstan import require_cmdstan

HERE = Path(__file__).resolve().parent
EXAMPLE = HERE.parent / "examples/data"
SEEDS = (1, 2, 3)


@contextmanager
def clock():
    """Wall seconds, and CPU seconds of this process and its children."""
    taken, wall, cpu = SimpleNamespace(), time.perf_counter(), sum(os.times()[:4])
    yield taken
    taken.wall, taken.cpu = time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def model_of(case, **options):
    return gcstan.Model(case.formula, case.data, graph=case.graph, family=case.family, **options)


def fit_here(file):
    """The child's side of `measure`. It also runs under version 0.1.0, which has no `sampler_code`."""
    case, seed, warm = pickle.loads(file.read_bytes())
    if warm:
        model = model_of(case)
        compiled(getattr(model, "sampler_code", None) or model.stan_code)
        for name in ("gcstan.engines.nuts", "arviz_stats.base.array"):
            import_module(name)
    file.with_suffix(".started").touch()
    with clock() as taken:
        fit = model_of(case).fit(seed=seed, progress=False)
        summary = fit.summary()
    taken.draws, taken.trustworthy = fit.draws.coefficients[..., 0].size, fit.trustworthy
    taken.ess = min(fit.draws.facts["min_ess_bulk"], fit.draws.facts.get("min_ess_tail", np.inf))
    taken.r_hat = summary["r_hat"].max()
    file.write_bytes(pickle.dumps(taken))


def measure(case, seed=1, *, checkout=HERE.parent, warm=True, **variables):
    with tempfile.TemporaryDirectory() as folder:
        file, peak = Path(folder, "fit"), 0
        file.write_bytes(pickle.dumps((case, seed, warm)))
        environment = os.environ | {"PYTHONPATH": str(checkout.resolve())} | variables
        with psutil.Popen([sys.executable, __file__, "--child", file], env=environment) as child:
            while child.poll() is None:
                if file.with_suffix(".started").exists():
                    with suppress(psutil.NoSuchProcess):
                        family = (child, *child.children(recursive=True))
                        peak = max(peak, sum(process.memory_info().rss for process in family))
                time.sleep(0.2)
        if child.returncode:
            raise SystemExit(f"The fit of {case.name} failed.")
        return SimpleNamespace(**vars(pickle.loads(file.read_bytes())), gigabytes=peak / 1e9)


def show(name, fits, peer="", seconds=None):
    """The fit with the median time, and its share of a peer's seconds."""
    fit = sorted(fits, key=lambda fit: fit.wall)[len(fits) // 2]
    others = f" ({', '.join(f'{each.wall:.1f}' for each in fits)})" * (len(fits) > 1)
    cells = [name, f"{fit.wall:.1f}{others}", f"{fit.cpu:.1f}", f"{fit.gigabytes:.2f}", f"{fit.draws:,}"]
    cells += [f"{fit.ess:.0f}", f"{fit.r_hat:.3f}", "yes" if all(each.trustworthy for each in fits) else "NO"]
    cells += [f"{seconds:.1f}, {peer}", f"{fit.wall / seconds:.2f}"] if seconds else ["", ""]
    print(f"| {' | '.join(cells)} |")


def inla_case(name, options):
    return next(case for case in peers.inla_cases(options.data) if case.name == name)


def against_inla(name, options, seeds=SEEDS):
    case = inla_case(name, options)
    fits, theirs = (
        [measure(case, seed) for seed in seeds],
        peers.time_inla(case, measure=not options.recorded),
    )
    show(name, fits, f"R-INLA, {theirs.source.split()[0]}", theirs.seconds)


def against_released(make, options):
    case = make()
    theirs = options.released and measure(case, checkout=options.released).wall
    show(case.name, [measure(case)], "the earlier gcstan", theirs)


def spain(options):
    case = inla_case("Spain, BYM2, Poisson", options)
    show(case.name, [measure(case)])


def first_fit(_):
    """The README's fit, with CmdStan installed and no program compiled. Imports after `gcstan` count too."""
    formula = "cases ~ s(pollution) + mrf(region) + offset(log(expected))"
    case = peers.Case("First fit", formula, "", EXAMPLE / "districts.csv", EXAMPLE / "districts.graph")
    with tempfile.TemporaryDirectory() as cache:
        fit = measure(case, warm=False, GCSTAN_CACHE=cache, CMDSTAN=str(require_cmdstan().home))
    show("The README's fit, from an empty cache", [fit])


def smooth_case():
    # Binned rows would merge into a few hundred, so the smooth is on the exact covariate.
    return replace(peers.smooth_case(40_000), name="s(x), 40,000 rows", formula="y ~ s(x)")


def two_smooths_case(rows=15_000):
    rng = np.random.default_rng(rows)
    x, z = rng.uniform(size=(2, rows))
    mean = np.exp(1 + np.sin(6 * x) + (z - 0.5) ** 2) * rng.gamma(4, 1 / 4, rows)
    data = pd.DataFrame({"y": rng.poisson(mean), "x": x, "z": z})
    name = f"Two smooths, negative binomial, {rows:,} rows"
    return peers.Case(name, "y ~ s(x) + s(z)", "", data, family="negbinomial")


def groups_case(groups=400, rows=4000):
    rng = np.random.default_rng(groups)
    x, g = rng.normal(size=rows), rng.integers(groups, size=rows)
    mean = np.exp(0.5 + 0.3 * x + rng.normal(0, 0.5, groups)[g])
    data = pd.DataFrame({"y": rng.poisson(mean), "x": x, "g": g})
    return peers.Case(f"{groups} groups, Poisson, {rows:,} rows", "y ~ x + (1|g)", "", data, family="poisson")


def lattice_case(side=40):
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
    return peers.Case(f"Lattice, ICAR, {side**2:,} areas", "y ~ mrf(region)", "", data, graph)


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
    from cmdstanpy import CmdStanModel

    from gcstan.engines.convergence import ess

    plain = CmdStanModel(exe_file=compiled(program.read_text()))
    with clock() as taken:
        run = plain.sample(data, chains=2, seed=1, inits=0.5, show_progress=False)
    draws = np.column_stack([run.stan_variable(name) for name in variables]).reshape(2, 1000, -1)
    theirs = ess(draws).min() / taken.cpu
    compiled(model_of(case, priors=priors).sampler_code)
    with clock() as taken:
        fit = model_of(case, priors=priors).fit(seed=1, progress=False)
    ours = fit.draws.facts["min_ess_bulk"] / taken.cpu
    print(
        f"{case.name}, ESS a CPU second: {program.name} {theirs:.2f}, gcstan {ours:.0f}, {ours / theirs:.0f}×"
    )


def plain_icar(options):
    case = inla_case("Larynx, ICAR", options)
    smoking = case.data["smoking"]
    data = map_data(case, "deaths") | {"x": (smoking - smoking.mean()) / smoking.std()}
    side_by_side(case, None, options.baseline, data, ["intercept", "slope", "alpha", "sigma", "z"])


def plain_bym2(options):
    case = inla_case("New York, BYM2, Poisson", options)
    priors = {"sd": "HalfNormal(1)", "mix(mrf(region))": "Beta(0.5, 0.5)"}
    program, variables = HERE / "stan/usual_bym2.stan", ["intercept", "sigma", "mix", "effect"]
    side_by_side(case, priors, program, map_data(case, "injuries"), variables)


MAIN = {
    "larynx": partial(against_inla, "Larynx, ICAR"),
    "new-york": partial(against_inla, "New York, BYM2, Poisson"),
    "spain": spain,
    "rows": partial(against_released, smooth_case),
    "first-fit": first_fit,
}
FURTHER = {
    "larynx-bym2": partial(against_inla, "Larynx, BYM2", seeds=SEEDS[:1]),
    "new-york-gammacount": partial(against_inla, "New York, BYM2", seeds=SEEDS[:1]),
    "lattice": partial(against_released, lattice_case),
    "two-smooths": partial(against_released, two_smooths_case),
    "groups": partial(against_released, groups_case),
}
# Against plainly written Stan programs, which take many minutes.
PLAIN = {"plain-icar": plain_icar, "plain-bym2": plain_bym2}
COLUMNS = (
    "Case",
    "Seconds",
    "CPU s",
    "Peak GB",
    "Draws",
    "Least bulk or tail ESS",
    "Summary's R-hat",
    "Converged",
    "Peer's seconds",
    "Share of the peer's",
)


def main():
    cases = MAIN | FURTHER | PLAIN
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=[*cases, "further"], help='"further" is the next five')
    parser.add_argument("--data", type=Path, default=HERE.parents[1] / "shared/data")
    parser.add_argument("--released", type=Path, help="a checkout of an earlier gcstan to compare with")
    parser.add_argument("--recorded", action="store_true", help="do not run R-INLA")
    parser.add_argument("--baseline", type=Path, default=HERE / "stan/textbook_icar.stan")
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        fit_here(options.child)
        return
    sys.stdout.reconfigure(line_buffering=True)
    names = [each for name in options.cases or MAIN for each in (FURTHER if name == "further" else [name])]
    if set(names) - set(PLAIN):
        print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for name in sorted(names, key=lambda name: name in PLAIN):
        cases[name](options)


if __name__ == "__main__":
    main()
