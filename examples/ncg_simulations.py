"""Rerun the simulations of Alhamzawi and Mohammad (2023), with jittered counts and with exact likelihoods.

The paper gives no design. Here each replication has 100 rows and 8 independent Uniform(0, 1) columns, the
counts are Poisson, and every model has an intercept. A third design lowers the first one's intercept until
most counts are 0 or 1. MSE is the squared error of the posterior mean, averaged over the 8 slopes. A slope is
selected when its central 95% interval excludes 0.

    python examples/ncg_simulations.py                               # some minutes
    python examples/ncg_simulations.py --exact 100 --sweeps 15000    # everything in full
"""

import argparse
import warnings

import numpy as np
import pandas as pd

from gcstan import engines
from gcstan.engines.draws import Draws, Settings
from gcstan.engines.gibbs import sample_many
from gcstan.errors import GcstanWarning
from gcstan.formula.build import build_specification
from gcstan.priors import NCG, AdaptiveLasso, ElasticNet, Lasso
from gcstan.results.selection import selection
from gcstan.specification import Specification

ROWS = 100
# The intercept and the slopes.
DESIGNS = {
    "1": (0.0, np.array([7.0, 0, 0, 0, 0, 0, 0, 0])),
    "2": (0.0, np.array([4.5, 2, 0, 3, 0, 0, 0, 8])),
    "low": (-5.0, np.array([7.0, 0, 0, 0, 0, 0, 0, 0])),
}
PRIORS = {"NCG2": NCG(2), "NCG10": NCG(10), "Lasso": Lasso(), "aLasso": AdaptiveLasso(), "Enet": ElasticNet()}
# The MSE column of the paper's Table 1, which is for design 1. Its mean FPR and FNR are all 0.
PAPER = {
    "NCG2": "0.0056 (0.0050)",
    "NCG10": "0.0036 (0.0047)",
    "Lasso": "0.0203 (0.0177)",
    "aLasso": "0.0063 (0.0064)",
    "Enet": "0.0261 (0.0243)",
}


def simulate(design: str, replication: int) -> pd.DataFrame:
    intercept, slopes = DESIGNS[design]
    rng = np.random.default_rng([list(DESIGNS).index(design), replication])
    x = rng.uniform(size=(ROWS, len(slopes)))
    return pd.DataFrame(x).add_prefix("x").assign(y=rng.poisson(np.exp(intercept + x @ slopes)))


def score(spec: Specification, draws: Draws, slopes: np.ndarray) -> dict[str, float]:
    table = selection(spec, draws)
    return {
        "MSE": np.mean((table["mean"] - slopes) ** 2),
        "FPR": table["selected"][slopes == 0].mean(),
        "FNR": 1 - table["selected"][slopes != 0].mean(),
    }


def scores(design: str, family: str, prior: str, replications: int, sweeps: int) -> pd.DataFrame:
    """One row for each replication, each from a single chain."""
    specs = [
        build_specification("y ~ .", simulate(design, i), family=family, priors={"slopes": PRIORS[prior]})
        for i in range(replications)
    ]
    if family == "jittered":
        fits = sample_many(specs, Settings(seed=1, chains=1, warmup=sweeps // 2, draws=sweeps // 2))
    else:
        fits = [
            engines.run(spec, "nuts", Settings(seed=i, chains=1, warmup=150, draws=300))
            for i, spec in enumerate(specs)
        ]
    return pd.DataFrame([score(*pair, DESIGNS[design][1]) for pair in zip(specs, fits, strict=True)])


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(title: str, *names: str) -> None:
    print(f"\n{title}\n")
    print_row(*names)
    print("|---" * len(names) + "|")


def summarise(table: pd.DataFrame) -> list[str]:
    return [
        f"{table.MSE.mean():.2g} ({table.MSE.std():.2g})",
        f"{table.FPR.mean():.3f}",
        f"{table.FNR.mean():.3f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--replications", type=int, default=100, help="of the jittered model")
    parser.add_argument("--exact", type=int, default=5, help="how many of them get the exact likelihoods")
    parser.add_argument("--sweeps", type=int, default=2000, help="of the Gibbs sampler; half are warm-up")
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    options = parser.parse_args()
    exact = min(options.exact, options.replications)
    warnings.simplefilter("ignore", GcstanWarning)

    for design in options.designs:
        low = np.mean([simulate(design, i)["y"] <= 1 for i in range(options.replications)])
        paper = ["Paper's MSE (sd)"] if design == "1" else []
        title = (
            f"Design {design} ({low:.0%} of counts are 0 or 1), jittered, {options.replications} replications"
        )
        print_header(title, "Prior", "MSE (sd)", "FPR", "FNR", *paper)
        jittered = {}
        for prior in PRIORS:
            jittered[prior] = scores(design, "jittered", prior, options.replications, options.sweeps)
            print_row(prior, *summarise(jittered[prior]), *[PAPER[prior] for _ in paper])
        if not exact:
            continue
        title = f"Design {design}, exact likelihoods, the first {exact} replications"
        print_header(title, "Family", "Prior", "MSE (sd)", "FPR", "FNR", "Jittered MSE ÷ this")
        for family in ("poisson", "gammacount"):
            for prior in PRIORS:
                table = scores(design, family, prior, exact, options.sweeps)
                ratio = jittered[prior].MSE[:exact].mean() / table.MSE.mean()
                print_row(family, prior, *summarise(table), f"{ratio:,.1f}")


if __name__ == "__main__":
    main()
