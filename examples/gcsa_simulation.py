"""Rerun the simulation in section 4 of the GCSA paper (Nadifar, Baghishani, Kneib and Fallah).

Counts are gamma-count with rate exp(β + f(x)), for three functions, three dispersions and three sample sizes.
The paper gives neither α, β nor its smoother. Ours are α = 2, 1 and 0.5, β = 1 and the default P-spline.
As there, each data set meets 36 pairs of priors, and at n = 50 also the 36 whose PC prior has unequal rates.
Q1 is the mean squared error of the centred f, and Q2 the squared error of α's posterior mean.

    python examples/gcsa_simulation.py OUTPUT
    python examples/gcsa_simulation.py OUTPUT --replications 500      # as in the paper

It reads no data. Run it again with the same OUTPUT to resume, or to add replications.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import gcstan
from gcstan.results.sensitivity import PAPER_GRID

INTERCEPT = 1.0
ALPHAS = {"under": 2.0, "equi": 1.0, "over": 0.5}
FUNCTIONS = {
    "f1": np.sin,
    "f2": lambda x: np.exp(-np.exp(5 * x)),
    "f3": lambda x: -0.5 * np.arcsinh(1.25 * np.pi * x),
}
SIZES = [50, 100, 500]
UNEQUAL_RATES = [f"PCDispersion({rate}, {ratio})" for ratio in (2, 0.5) for rate in (1, 3, 5)]
SCORES = {"Q1": "log", "Q2": "log", "alpha": "linear", "dic": "linear", "log_score": "linear"}


def simulate(rng: np.random.Generator, function: str, alpha: float, n: int) -> pd.DataFrame:
    x = rng.uniform(-3, 3, n)
    x -= x.mean()
    f = FUNCTIONS[function](x)
    y = gcstan.gammacount.rvs(alpha, np.exp(INTERCEPT + f), random_state=rng)
    return pd.DataFrame({"x": x, "f": f, "y": y})


def study(n: int, functions: list[str], replications: int) -> gcstan.Study:
    scenarios = {
        f"{function} {dispersion}": gcstan.Scenario(
            "y ~ s(x)",
            partial(simulate, function=function, alpha=alpha, n=n),
            link="rate",
            truth={"alpha": alpha, "s(x)": "f"},
            priors={"Intercept": "Normal(0, 10)"},
        )
        for function, (dispersion, alpha) in product(functions, ALPHAS.items())
    }
    priors = {"alpha": [*PAPER_GRID["alpha"], *(UNEQUAL_RATES if n == 50 else [])], "sd": PAPER_GRID["sd"]}
    return gcstan.Study(scenarios, replications=replications, priors=priors, method="laplace", draws=1000)


def scored(table: pd.DataFrame, n: int) -> pd.DataFrame:
    table[["function", "dispersion"]] = table["scenario"].str.split(expand=True)
    return table.assign(n=n, Q1=table["s(x).mse"], Q2=table["alpha.error"] ** 2)


def box_plots(table: pd.DataFrame, title: str) -> Figure:
    """A row for each score and a column for each sample size. Boxes are grouped by the prior for α."""
    widths = table.groupby("n")["prior(alpha)"].nunique()
    figure = Figure(figsize=(4 + 0.7 * widths.sum(), 14), layout="constrained")
    grid = figure.subplots(len(SCORES), len(widths), sharex="col", squeeze=False, width_ratios=widths)
    for column, (n, rows) in zip(grid.T, table.groupby("n"), strict=True):
        for axes, (score, scale) in zip(column, SCORES.items(), strict=True):
            handles = {}
            for shift, (prior, part) in enumerate(rows.groupby("prior(sd)", sort=False)):
                groups = {name: box[score].dropna() for name, box in part.groupby("prior(alpha)", sort=False)}
                handles[prior] = axes.boxplot(
                    list(groups.values()),
                    positions=np.arange(len(groups)) + (shift - 2.5) / 7.5,
                    widths=0.11,
                    patch_artist=True,
                    manage_ticks=False,
                    boxprops={"facecolor": f"C{shift}", "linewidth": 0},
                    medianprops={"color": "black"},
                    flierprops={"markersize": 2},
                )["boxes"][0]
            axes.set(yscale=scale, ylabel=score)
            if score == "alpha":
                axes.axhline(ALPHAS[rows["dispersion"].iloc[0]], color="black", linestyle=":")
        column[0].set_title(f"n = {n}")
        column[-1].set_xticks(range(len(groups)), groups, rotation=40, ha="right")
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=3, title="Prior for the scale")
    figure.suptitle(f"{title}: {table['replication'].max()} replications")
    return figure


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("--replications", type=int, default=8)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--functions", nargs="+", choices=FUNCTIONS, default=list(FUNCTIONS))
    parser.add_argument("--workers", type=int, help="local processes; by default one for each core")
    parser.add_argument("--cluster", help="the address of a Dask scheduler, to use instead")
    options = parser.parse_args(arguments)
    options.output.mkdir(parents=True, exist_ok=True)

    tables = []
    for n in options.sizes:
        results = options.output / f"simulation_n{n}.jsonl"
        planned = study(n, options.functions, options.replications)
        tables.append(scored(planned.run(results, workers=options.workers, cluster=options.cluster), n))
    table = pd.concat(tables)
    table.to_csv(options.output / "simulation.csv", index=False)

    print(
        f"{len(table):,} fits, {options.replications} replications. Means over functions and the other prior:"
    )
    for score, prior in (("Q1", "sd"), ("Q1", "alpha"), ("Q2", "alpha"), ("log_score", "alpha")):
        means = table.pivot_table(score, f"prior({prior})", ["dispersion", "n"], sort=False)
        print(f"\n{score}\n{means.sort_index(axis=1).to_string(float_format='{:.4g}'.format, na_rep='')}")
    for scenario, rows in table.groupby("scenario"):
        box_plots(rows, scenario).savefig(options.output / f"simulation_{scenario.replace(' ', '_')}.png")


if __name__ == "__main__":
    main()
