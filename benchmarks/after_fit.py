"""What each summary of a fit costs, beside the Laplace fit itself.

A summary is allowed three times the fit or 2 s, whichever is more, and k folds are allowed 1.5 k fits. Each
is timed once on a fit that has computed nothing yet, after a small model has loaded the libraries.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import gcstan

SMOOTHS = "y ~ arm + s(x1) + s(x2) + s(x3)"
MAP = "y ~ arm + s(x1) + mrf(region) + (1|clinic) + offset(log(exposure))"
# Name, formula, family, rows, the side of the map, clinics, and the log of the typical count.
CASES = [
    ("Smooths", SMOOTHS, "gammacount", 20_000, 2, 2, 1),
    ("Smooths", SMOOTHS, "gammacount", 200_000, 2, 2, 1),
    ("Map and groups", MAP, "gammacount", 20_000, 15, 100, 1),
    ("Map and groups", MAP, "gammacount", 200_000, 15, 100, 1),
]
FURTHER = [
    ("`te`, large counts", "y ~ arm + te(x1, x2, k=6)", "negbinomial", 70_000, 2, 2, 5),
    (
        "Four smooths, interaction",
        "y ~ arm * x5 + s(x1) + s(x2) + s(x3) + s(x4)",
        "negbinomial",
        90_000,
        2,
        2,
        2,
    ),
    ("Varying slopes", "y ~ arm + s(x1) + x2 + (1 + x2|clinic)", "gammacount", 35_000, 2, 40, 0),
    ("Larger map", MAP, "negbinomial", 130_000, 20, 60, -1),
]
FOLDS = 3


def simulate(family, rows, side, clinics, level):
    """The table, and a square map's pairs of neighbours."""
    rng = np.random.default_rng(rows)
    data = pd.DataFrame({f"x{j}": rng.uniform(size=rows) for j in range(1, 6)})
    data["arm"] = rng.choice(list("abcd"), rows)
    data["region"], data["clinic"] = rng.integers(side**2, size=rows), rng.integers(clinics, size=rows)
    data["exposure"] = rng.uniform(0.5, 1.5, rows)
    eta = level + 0.5 * np.sin(6 * data["x1"]) + 0.2 * (data["arm"] == "b")
    if side > 2:
        north, east = np.divmod(data["region"], side)
        eta += 0.3 * np.sin(north / 3) * np.cos(east / 2) + rng.normal(0, 0.2, clinics)[data["clinic"]]
        eta += np.log(data["exposure"])
    else:
        eta += 0.3 * np.cos(4 * data["x2"]) + (data["x3"] - 0.5) ** 2
    frailty = rng.gamma(3, 1 / 3, rows) if family == "negbinomial" else 1
    counts = gcstan.gammacount.rvs(
        2 if family == "gammacount" else 1, np.exp(eta) * frailty, random_state=rng
    )
    cells = np.arange(side**2).reshape(side, side)
    pairs = [
        *zip(cells[:-1].flat, cells[1:].flat, strict=True),
        *zip(cells[:, :-1].flat, cells[:, 1:].flat, strict=True),
    ]
    return data.assign(y=counts), pairs


def jobs(data, has_map, folder):
    listed = {
        **{
            f"`predict`, {kind}": lambda fit, kind=kind: fit.predict(kind=kind)
            for kind in ("mean", "rate", "link", "count")
        },
        "`predict`, new rows": lambda fit: fit.predict(data),
        "`predict`, totals": lambda fit: fit.predict(by="arm"),
        "`predict`, total counts": lambda fit: fit.predict(kind="count", by="arm"),
        "`marginal_effects`": lambda fit: fit.marginal_effects(),
        "`means`, 50 values × 4": lambda fit: fit.means(
            "x1", by="arm", at={"x1": np.linspace(0.01, 0.99, 50)}
        ),
        "`contrasts`": lambda fit: fit.contrasts("arm", kind="pairwise"),
        "`attributable`": lambda fit: fit.attributable({"x1": 0.5}, by="arm"),
        "`score`": lambda fit: fit.score(data),
        "`report`": lambda fit: fit.report(Path(folder, "report.html")),
        f"{FOLDS} folds": lambda fit: fit.cross_validate(FOLDS),
    }
    return listed | ({"`relative_risk`": lambda fit: fit.relative_risk()} if has_map else {})


def measure(formula, family, *sizes, clock, only):
    """The fit's seconds, and each job's."""
    (data, pairs), has_map = simulate(family, *sizes), "mrf" in formula
    options = {"graph": pairs if has_map else None, "family": family, "seed": 1, "progress": False}
    fits, seconds = [], {}
    for _ in range(2):
        start = clock()
        fit = gcstan.fit(formula, data, method="laplace", **options)
        fit.summary()
        fits.append(clock() - start)
    with tempfile.TemporaryDirectory() as folder:
        for name, job in jobs(data, has_map, folder).items():
            if not only or any(word in name for word in only):
                start = clock()
                job(gcstan.Fit(fit.specification, fit.draws))
                seconds[name] = clock() - start
    return min(fits), seconds


def cell(name, seconds, fit):
    allowed = 1.5 * FOLDS * fit if "folds" in name else max(3 * fit, 2)
    return f"{seconds:.2f} s, {seconds / fit:.1f}×" + " **over**" * (seconds > allowed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--further", action="store_true", help="other sizes and shapes")
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    parser.add_argument("--only", nargs="+", metavar="WORD", help="the summaries whose names hold one")
    options = parser.parse_args()
    clock, cases = (
        time.process_time if options.cpu else time.perf_counter,
        FURTHER if options.further else CASES,
    )
    warnings.simplefilter("ignore", gcstan.GcstanWarning)
    measure("y ~ arm + s(x1) + mrf(region)", "poisson", 100, 3, 2, 1, clock=clock, only=options.only)
    results = [measure(*case[1:], clock=clock, only=options.only) for case in cases]
    print("| Seconds, and times the fit | " + " | ".join(f"{c[0]}, {c[3]:,} rows" for c in cases) + " |")
    print("|---|" + "---:|" * len(cases))
    print("| The fit | " + " | ".join(f"{fit:.2f} s" for fit, _ in results) + " |")
    for name in dict.fromkeys(name for _, seconds in results for name in seconds):
        cells = [cell(name, seconds[name], fit) if name in seconds else "" for fit, seconds in results]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
