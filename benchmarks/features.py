"""Seconds for each feature, through Python and the command line, on a small and a large simulated table.

python benchmarks/features.py [--rows 500 50000]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

import gcstan

FORMULA = "y ~ group + s(x) + mrf(region) + offset(log(exposure))"


def write_inputs(rows, folder):
    """About twenty rows for each region of a square map."""
    rng = np.random.default_rng(rows)
    side = round((rows / 20) ** 0.5)
    region, x, exposure = rng.integers(side**2, size=rows), rng.uniform(0, 6, rows), rng.uniform(1, 8, rows)
    group = rng.choice(["a", "b", "c"], rows)
    link = 0.4 * np.sin(x) + 0.3 * np.cos(region // side / 3) + 0.2 * (group == "b")
    y = gcstan.gammacount.rvs(1.7, exposure * np.exp(link), random_state=rng)
    table = pd.DataFrame({"y": y, "x": x, "group": group, "region": region + 1, "exposure": exposure})
    table.to_csv(folder / "table.csv", index=False)
    ids = np.arange(1, side**2 + 1).reshape(side, side)
    ends = np.append(ids[:-1], ids[:, :-1]), np.append(ids[1:], ids[:, 1:])
    pd.DataFrame({"from": ends[0], "to": ends[1]}).to_csv(folder / "edges.csv", index=False)


def measure(rows, folder):
    """Yields a feature, the way in, and its seconds. The command line's include starting Python."""
    write_inputs(rows, folder)
    table, graph, saved = (str(folder / name) for name in ("table.csv", "edges.csv", "fit.nc"))
    made = {}
    python = {
        "read": lambda: gcstan.read_table(table),
        "build the model": lambda: gcstan.Model(FORMULA, table, graph=graph),
        "Laplace fit": lambda: made["build the model"].fit("laplace", seed=1, progress=False),
        "summary": lambda: made["Laplace fit"].summary(),
        "effect": lambda: made["Laplace fit"].effect("mrf(region)"),
        "criteria": lambda: made["Laplace fit"].criteria(),
        "predict": lambda: made["Laplace fit"].predict(),
        "save": lambda: made["Laplace fit"].save(saved),
        "load": lambda: gcstan.load(saved),
        "plot": lambda: made["Laplace fit"].plot().savefig(folder / "terms.png"),
        "report": lambda: made["Laplace fit"].report(folder / "report.html"),
        "NUTS, 2 chains of 250": lambda: made["build the model"].fit(
            seed=1, chains=2, draws=250, progress=False
        ),
        "criteria from NUTS draws": lambda: made["NUTS, 2 chains of 250"].criteria(),
    }
    for name, action in python.items():
        start = time.perf_counter()
        made[name] = action()
        yield name, "Python", time.perf_counter() - start
    commands = {
        "--help": ["--help"],
        "build the model": ["code", FORMULA, table, "--graph", graph],
        "Laplace fit": ["fit", FORMULA, table, "--graph", graph, "--method", "laplace", "--seed", "1"],
        "summary": ["summary", saved],
        "effect": ["effect", saved, "mrf(region)"],
        "criteria": ["criteria", saved],
        "predict": ["predict", saved, "--format", "csv"],
        "plot": ["plot", saved, "--out", str(folder / "terms.png")],
        "report": ["report", saved, "--out", str(folder / "report.html")],
    }
    for name, arguments in commands.items():
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "gcstan", *arguments], check=True, capture_output=True)
        yield name, "command line", time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 50_000])
    columns = defaultdict(dict)
    # The first pass pays for imports and any compiling, and is not shown.
    for shown, rows in enumerate([200, *parser.parse_args().rows]):
        with tempfile.TemporaryDirectory() as folder:
            for name, way, seconds in measure(rows, Path(folder)):
                if shown:
                    columns[f"{rows:,} rows, {way}"][name] = f"{seconds:.2f}"
                elif way != "Python":
                    break
    table = pd.DataFrame(columns).fillna("")
    print(f"| Seconds | {' | '.join(table.columns)} |\n{'|---' * (1 + table.shape[1])}|")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
