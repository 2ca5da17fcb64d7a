"""The Laplace engine beside glmmTMB, on mixed models with zero parts and formulas for the dispersion.

Both are timed from the table to the summary, after a warm run; small cases as the best of three. gcstan's
time includes its draws and each row's criteria. glmmTMB has every core, and on small cases also tries one.
"""

import argparse
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from laplace import best_of

import gcstan

SMALL = 1000
THEIR_FAMILIES = {
    "negbinomial": "nbinom2",
    "zero_inflated_negbinomial": "nbinom2",
    "hurdle_negbinomial": "truncated_nbinom2",
    "zero_inflated_poisson": "poisson",
    "negbinomial1": "nbinom1",
    "compoisson": "compois",
}


@dataclass(frozen=True)
class Case:
    formula: str
    # None for the salamanders.
    rows: int | None
    family: str = "negbinomial"
    zero: str | None = None
    dispersion: str | None = None


SALAMANDERS, CROSSED = "count ~ spp + mined + (1|site)", "y ~ x + z + (1|a) + (1|b)"
SLOPES = "y ~ x + z + (1 + x|a) + (1|b)"
CASES = {
    "salamanders": Case(SALAMANDERS, None),
    "salamanders-inflated": Case(SALAMANDERS, None, "zero_inflated_negbinomial", "~ spp + mined"),
    "salamanders-hurdle": Case(SALAMANDERS, None, "hurdle_negbinomial", "~ spp + mined", "~ DOY"),
    "inflated": Case(CROSSED, 20_000, "zero_inflated_negbinomial", "~ z"),
    "dispersion": Case(CROSSED, 20_000, dispersion="~ z"),
    "compoisson": Case(CROSSED, 20_000, "compoisson"),
    "slopes": Case(SLOPES, 5_000),
    "many-slopes": Case(SLOPES, 50_000),
}
FURTHER = {
    "hurdle": Case(CROSSED, 8_000, "hurdle_negbinomial", "~ z + (1|b)"),
    "inflated-poisson": Case("y ~ x + z + (1|a)", 60_000, "zero_inflated_poisson", "~ x + z"),
    "negbinomial1": Case(CROSSED, 12_000, "negbinomial1", dispersion="~ x + z"),
}


def simulate(case):
    """A group of ``a`` for every 50 rows, crossed with 40 of ``b``."""
    rng, rows = np.random.default_rng(case.rows), case.rows
    (x, z), a, b = (
        rng.normal(size=(2, rows)),
        rng.integers(rows // 50, size=rows),
        rng.integers(40, size=rows),
    )
    effects = rng.normal(0, 0.4, a.max() + 1)[a] + rng.normal(0, 0.3, 40)[b] * ("|b" in case.formula)
    slopes = 0.3 + rng.normal(0, 0.2, a.max() + 1)[a] * ("x|a" in case.formula)
    mean = np.exp(1.2 + slopes * x - 0.2 * z + effects)
    if case.family == "compoisson":
        counts = gcstan.gammacount.rvs(2, mean, random_state=rng)
    else:
        shape = np.exp(1 + 0.4 * z * (case.dispersion is not None))
        counts = rng.poisson(mean * (rng.gamma(shape, 1 / shape) if "negbinomial" in case.family else 1))
    kept = rng.logistic(size=rows) > (-np.inf if case.zero is None else -1 + 0.6 * z)
    return pd.DataFrame({"y": counts * kept, "x": x, "z": z, "a": a, "b": b})


def fit_with_summary(case, data):
    options = {"family": case.family, "zero": case.zero, "dispersion": case.dispersion}
    fit = gcstan.fit(case.formula, data, method="laplace", seed=1, progress=False, **options)
    fit.summary()
    return fit


def time_glmmtmb(case, data):
    small = len(data) < SMALL
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(table := Path(folder, "data.csv"), index=False)
        model = [case.formula, THEIR_FAMILIES[case.family], case.zero or "~0", case.dispersion or "~1"]
        command = ["Rscript", peers.HERE / "glmmtmb.R", table, *model]
        # BLAS threads would fight with its own.
        found = [
            peers.results([*command, threads, 3 if small else 1], {"OPENBLAS_NUM_THREADS": "1"})[0]
            for threads in {peers.CORES, 1 if small else peers.CORES}
        ]
    return min(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    parser.add_argument("--cases", nargs="+", choices=CASES | FURTHER, default=list(CASES))
    parser.add_argument("--alone", action="store_true", help="do not run glmmTMB")
    options = parser.parse_args()
    print("| Case | Rows | gcstan, s | Self-check | glmmTMB, s | Ratio | Largest gap in a slope, sds |")
    print("|---|---:|---:|---|---:|---:|---:|")
    salamanders = options.data / "salamanders/salamanders.csv"
    fit_with_summary(CASES["slopes"], simulate(CASES["slopes"])[:200])
    for name in options.cases:
        case = (CASES | FURTHER)[name]
        data = pd.read_csv(salamanders) if case.rows is None else simulate(case)
        runs = 3 if len(data) < SMALL else 1
        ours, fit = best_of(runs, lambda c=case, d=data: fit_with_summary(c, d), time.perf_counter)
        cells = [name, f"{len(data):,}", f"{ours:.2f}", "passed" if fit.trustworthy else "flagged"]
        if not options.alone:
            theirs, *slopes = time_glmmtmb(case, data)
            own = fit.summary()[1 : 1 + len(slopes)]
            gap = ((own["mean"] - slopes) / own["sd"]).abs().max()
            cells += [f"{theirs:.2f}", f"{theirs / ours:.1f}×", f"{gap:.2f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
