"""Time other packages beside gcstan, where they are installed. None of them is a dependency."""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from gcstan import gammacount

HERE = Path(__file__).parent
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
# A peer chooses its own threads, whatever the benchmark set for itself.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
RECORDED = "recorded from 26.06.08, built with gcc 12, OpenBLAS and TAUCS, on two cores of an AMD EPYC"


@dataclass(frozen=True)
class Case:
    """One model in both spellings. ``recorded`` is R-INLA's time on the machine that RECORDED describes."""

    name: str
    formula: str
    inla_formula: str
    data: pd.DataFrame
    graph: Path | None = None
    family: str = "gammacount"
    recorded: float | None = None


@dataclass(frozen=True)
class Timing:
    """Seconds inside ``inla()``, how they were come by, and estimates that show whether the fit is right."""

    seconds: float
    source: str
    alpha: float = np.nan
    dic: float = np.nan


def smooth_case(rows, recorded=None, seed=None):
    """Under-dispersed counts (α = 2) around a sine, with a second-order random walk on 30 bins."""
    rng = np.random.default_rng(rows if seed is None else seed)
    x = rng.uniform(-3, 3, rows)
    y = gammacount.rvs(2, np.exp(1 + np.sin(x)), random_state=rng)
    data = pd.DataFrame({"y": y, "x": x, "bin": np.floor((x + 3) * 5).astype(int) + 1})
    walk = 'y ~ f(bin, model = "rw2", scale.model = TRUE, hyper = scale_prior)'
    return Case(f"RW2, {rows:,} rows", "y ~ rw2(bin)", walk, data, recorded=recorded)


def inla_cases(folder):
    """The models on which R-INLA is timed: the gamma-count ones, then three of them as Poisson."""
    folder = Path(folder)
    larynx = pd.read_csv(folder / "larynx/larynx.csv"), folder / "larynx/germany.graph"
    spain = (
        pd.read_csv(folder / "spain_simulated/spain_simulated.csv"),
        folder / "spain_simulated/spain.graph",
    )
    tracts = pd.read_csv(folder / "nyc_pedestrians/nyc_pedestrians.csv")
    # Some tracts have injuries and no residents.
    tracts["expected"] = tracts["population"].clip(lower=10)
    new_york = tracts, folder / "nyc_pedestrians/nyc_tracts.graph"

    def areal(name, start, model, place, recorded, family="gammacount"):
        ours = f'{start} mrf(region, model="{model}") + offset(log(expected))'
        field = f'model = "{model.replace("icar", "besag")}", graph = graph, scale.model = TRUE'
        theirs = f"{start} f(region, {field}, hyper = scale_prior) + offset(log(expected))"
        return Case(name, ours, theirs, *place, family, recorded)

    return [
        areal("Larynx, ICAR", "deaths ~ smoking +", "icar", larynx, 2.1),
        areal("Larynx, BYM2", "deaths ~ smoking +", "bym2", larynx, 5.3),
        smooth_case(500, 1.2),
        smooth_case(10_000, 15),
        smooth_case(100_000, 145),
        areal("New York, BYM2", "injuries ~", "bym2", new_york, 12),
        areal("Spain, BYM2", "observed ~", "bym2", spain, 21),
        areal("Larynx, ICAR, Poisson", "deaths ~ smoking +", "icar", larynx, 0.6, "poisson"),
        areal("New York, BYM2, Poisson", "injuries ~", "bym2", new_york, 6.8, "poisson"),
        areal("Spain, BYM2, Poisson", "observed ~", "bym2", spain, 17, "poisson"),
    ]


@cache
def has_r_package(name):
    """Whether Rscript finds the package, which is not loaded to find out."""
    check = f"quit(status = !nzchar(system.file(package = '{name}')))"
    return bool(shutil.which("Rscript")) and subprocess.run(["Rscript", "-e", check]).returncode == 0


def time_inla(case, *, measure=True, timeout=600):
    """R-INLA's time for the fit with DIC, WAIC and CPO: measured if it can be, and otherwise as recorded.

    A gamma-count fit that crashes is tried again from the Poisson fit, and only that second try is timed.
    """
    if not (measure and has_r_package("INLA")):
        return Timing(case.recorded, RECORDED)
    for start, source in (
        ("default", "measured"),
        ("poisson", "measured from the Poisson fit, after a crash"),
    ):
        if fits := run_inla(case, start=start, timeout=timeout):
            return Timing(fits[0][0], source, *fits[0][1:])
    return Timing(case.recorded, f"crashed twice, so {RECORDED}")


def run_inla(case, priors=(("pc.gammacount 1", "pc.prec 1 0.01"),), *, start="default", timeout=600):
    """Fit once for each pair of priors, on α and on the precision, in inla.R's spelling.

    Returns the seconds, α and DIC of each fit that finished.
    """
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "data.csv")
        case.data.to_csv(table, index=False)
        job = [table, case.inla_formula, case.family, case.graph or "", start, CORES, timeout]
        command = ["Rscript", HERE / "inla.R", *job, *(prior for pair in priors for prior in pair)]
        return results(command, {"TMPDIR": scratch})


def results(command, variables):
    """Run a peer's script, and read the numbers on its lines that begin with RESULT."""
    done = subprocess.run(
        list(map(str, command)), env=ENVIRONMENT | variables, capture_output=True, errors="replace"
    )
    lines = [line.split()[1:] for line in done.stdout.splitlines() if line.startswith("RESULT ")]
    if not lines:
        print(f"{Path(command[1]).name} gave no result:\n{done.stderr[-1500:]}", file=sys.stderr)
    return [[float(word) for word in line] for line in lines]
