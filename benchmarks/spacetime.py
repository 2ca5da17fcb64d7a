"""Type 4 space-time models under the Laplace engine, from Glasgow to the whole of Spain.

Each case runs in a process of its own, so that the peak memory is its fit's. It is timed from the table and
the graph to the criteria, with gcstan's modules already imported. Small cases take the best of three runs.
R-INLA is run on those, where it is installed. Counts on the lattices and on Spain's map are simulated.
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from laplace import best_of, fit_with_criteria
from scipy import sparse

FORMULA = "observed ~ mrf(region) + rw1(year) + spacetime(region, year, type=4) + offset(log(expected))"
INLA_FORMULA = (
    'observed ~ f(region, model = "besag", graph = graph, scale.model = TRUE, hyper = scale_prior)'
    ' + f(year, model = "rw1", scale.model = TRUE, hyper = scale_prior) + offset(log(expected))'
    ' + f(cell, model = "generic0", Cmatrix = penalty, extraconstr = constraints, hyper = scale_prior,'
    " rankdef = nrow(sums))"
)
SMALL = 5000


def glasgow(folder):
    return pd.read_csv(folder / "glasgow/glasgow.csv"), folder / "glasgow/glasgow.graph"


def ohio(folder):
    strata = pd.read_csv(folder / "ohio/ohio.csv")
    data = strata.groupby(["region", "year"], as_index=False)[["deaths", "population"]].sum()
    rate = data["deaths"].sum() / data["population"].sum()
    return data.assign(
        observed=data["deaths"], expected=rate * data["population"]
    ), folder / "ohio/ohio.graph"


def simulated(expected, neighbours, years):
    """Risks that are smooth over the map, and drift from year to year."""
    rng = np.random.default_rng(1)
    fields = rng.normal(size=(len(expected), years))
    for _ in range(5):
        fields = (fields + neighbours @ fields) / (1 + neighbours.sum(axis=1))[:, None]
    steps = np.append(0.25, np.full(years - 1, 0.04))
    risks = np.exp(np.cumsum(fields / fields.std() * steps + rng.normal(0, 0.03, years), axis=1))
    regions, times = np.indices(risks.shape).reshape(2, -1)
    data = pd.DataFrame({"region": regions + 1, "year": 2000 + times, "expected": expected[regions]})
    return data.assign(observed=rng.poisson(data["expected"] * risks.ravel()))


def lattice(height, width, years):
    down, across = (sparse.eye_array(side, k=1) + sparse.eye_array(side, k=-1) for side in (height, width))
    neighbours = sparse.csr_array(sparse.kronsum(across, down))
    expected = np.random.default_rng(0).lognormal(2.5, 0.7, height * width)
    graph = {region: list(row + 1) for region, row in enumerate(map(np.array, neighbours.tolil().rows), 1)}
    return simulated(expected, neighbours, years), graph


def spain(folder):
    path = folder / "spain_simulated/spain.graph"
    lines = [np.array(line.split(), dtype=int) for line in path.read_text().splitlines()[1:]]
    pairs = np.array([(line[0], other) for line in lines for other in line[2:]]) - 1
    neighbours = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), (len(lines), len(lines)))
    regions = pd.read_csv(folder / "spain_simulated/spain_simulated.csv").sort_values("region")
    return simulated(regions["expected"].to_numpy(), neighbours, 15), path


CASES = {
    "glasgow": glasgow,
    "ohio": ohio,
    "484x20": lambda _: lattice(22, 22, 20),
    "3100x20": lambda _: lattice(50, 62, 20),
    "spain": spain,
}


def measure(name, options):
    data, graph = CASES[name](options.data)
    seconds, fit = best_of(
        3 if len(data) < SMALL else 1,
        lambda: fit_with_criteria(FORMULA, data, graph=graph, family=options.family),
        time.process_time if options.cpu else time.perf_counter,
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    cells = [
        name,
        f"{data['region'].nunique():,} × {data['year'].nunique()}",
        f"{seconds:.2f}",
        f"{peak:.2f}",
    ]
    cells.append("passed" if fit.trustworthy else "flagged")
    if len(data) < SMALL and peers.has_r_package("INLA"):
        year = data["year"] - data["year"].min()
        numbered = data.assign(cell=(data["region"] - 1) * (year.max() + 1) + year + 1)
        theirs = peers.time_inla(peers.Case(name, FORMULA, INLA_FORMULA, numbered, graph, options.family))
        dic = fit.criteria()["dic"]
        return [
            *cells,
            f"{theirs.seconds:.1f}",
            f"{theirs.seconds / seconds:.1f}×",
            f"{dic - theirs.dic:.1f}",
        ]
    return [*cells, "", "", ""]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--family", default="poisson")
    parser.add_argument("--cpu", action="store_true", help="time by CPU time, on a busy machine")
    options = parser.parse_args()
    print(
        "| Case | Regions × times | Seconds | Peak memory, GB | Self-check | R-INLA, s | Ratio | Gap in DIC |"
    )
    print("|---|---:|---:|---:|---|---:|---:|---:|")
    for name in options.cases:
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
            print(f"| {' | '.join(pool.submit(measure, name, options).result())} |", flush=True)


if __name__ == "__main__":
    main()
