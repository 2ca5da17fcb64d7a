"""Rerun the larynx cancer analysis in section 5.2 of the GCSA paper, then add the expected counts it omits.

The paper's fits have no offset and an unscaled ICAR field. docs/validation.md discusses what this prints.

    python examples/gcsa_larynx.py DATA OUTPUT

DATA holds larynx.csv, with the columns region, deaths, expected and smoking, and germany.graph. They are the
data of Natário and Knorr-Held (2003), from https://github.com/hrue/r-inla: rinla/data/Germany.rda (Y, E and
x) and rinla/inst/demodata/germany.graph. If DATA also holds germany.geojson, the risks are mapped.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import logsumexp

import gcstan
from gcstan.latent.mode import find_mode
from gcstan.latent.model import LatentModel

PAPER_FORMULA = "deaths ~ smoking + mrf(region, scale=False)"
SOUND_FORMULA = "deaths ~ smoking + mrf(region) + offset(log(expected))"
# The paper states no prior for the shape. This one is close to R-INLA's default.
FAMILIES = {"gammacount": {"alpha": "PCDispersion(1)"}, "negbinomial": {"shape": "PCShape(7)"}, "poisson": {}}
# Table 6's first column is about twice as far from the others as the stated prior would put it.
SCALE_PRIORS = {"stated": "PCScale(1, 0.01)", "tighter": "PCScale(0.5, 0.01)"}

TABLE_7 = {
    "gammacount": {"alpha": 1.882, "tau": 0.673, "Intercept": 1.777, "smoking": 0.008},
    "negbinomial": {"tau": 0.841, "Intercept": 1.777, "smoking": 0.008},
    "poisson": {"tau": 0.714, "Intercept": 1.740, "smoking": 0.009},
}
PUBLISHED_DIC = {"gammacount": 2839.541, "negbinomial": 3216.954, "poisson": 3068.31}
# Tables 5 and 6. The columns follow the paper's, which is also the order of `fit.sensitivity()`.
SCALE_SYMBOLS = ["SD", "HC", "Flat", "G(1,0.005)", "G(0.01,0.01)", "G(0.001,0.001)"]
PUBLISHED = {
    "log_score": {
        "PCDispersion(1)": [1936.46, 2313.67, 1952.95, 2043.67, 1926.24, 1999.19],
        "PCDispersion(3)": [1961.98, 1963.85, 1964.48, 1964.11, 1964.47, 1964.59],
        "PCDispersion(5)": [1977.24, 1981.80, 1981.52, 1980.23, 1980.66, 1981.61],
        "Gamma(10, 10)": [1966.08, 1969.26, 1969.77, 1969.16, 1969.59, 1969.54],
        "Gamma(1, 0.005)": [1977.39, 1976.86, 2012.56, 2221.87, 2120.75, 4854.53],
        "Gamma(1, 1)": [2246.78, 2103.87, 1972.53, 2079.13, 2438.30, 4905.43],
        "negbinomial": [11744.78, 16920.37, 16146.39, 17627.93, 16262.42, 16168.92],
        "poisson": [1850.74, 1855.99, 1856.46, 1855.41, 1856.55, 1856.54],
    },
    "waic": {
        "PCDispersion(1)": [2793.59, 17523.51, 2838.71, 3027.33, 2744.78, 2948.04],
        "PCDispersion(3)": [2854.951, 2839.25, 2837.35, 2840.74, 2837.53, 2837.55],
        "PCDispersion(5)": [2905.59, 2899.97, 2898.99, 2899.44, 2897.50, 2898.96],
        "Gamma(10, 10)": [2876.99, 2867.71, 2866.38, 2868.50, 2866.54, 2866.65],
        "Gamma(1, 0.005)": [26471.83, 2295e3, 1093e2, 1126e7, 3253.86, 7046e6],
        "Gamma(1, 1)": [3916e9, 3698e6, 2868.80, 1119e5, 1931e4, 4354e6],
        "negbinomial": [3210.01, 3170.35, 3165.34, 3181.61, 3165.12, 3165.19],
        "poisson": [2997.78, 2995.40, 2995.13, 2995.65, 2995.19, 2995.16],
    },
}
HELD_OUT = 10

type Fits = dict[str, gcstan.Fit]


def fit_families(formula: str, data: pd.DataFrame, graph: Path, scale: str = SCALE_PRIORS["stated"]) -> Fits:
    return {
        family: gcstan.fit(
            formula,
            data,
            graph=graph,
            family=family,
            link="rate",
            priors={"sd": scale, **own},
            method="laplace",
            seed=1,
        )
        for family, own in FAMILIES.items()
    }


def table_7(fits: Fits) -> pd.DataFrame:
    """`gap` is our mean minus the published one, in posterior standard deviations."""
    tables = {}
    for family, published in TABLE_7.items():
        draws = fits[family].parameter_draws()
        draws = draws.assign(tau=draws["sd(mrf(region))"] ** -2)[list(published)]
        table = pd.DataFrame({"paper": published, "mean": draws.mean()})
        gap = (table["mean"] - table["paper"]) / draws.std()
        tables[family] = table.assign(low=draws.quantile(0.025), high=draws.quantile(0.975), gap=gap)
    return pd.concat(tables)


def conventions(family: str, fit: gcstan.Fit) -> dict[str, float]:
    """DIC and WAIC as published, as gcstan defines them, and with one choice changed at a time."""
    spec, ours = fit.specification, fit.criteria()
    latent = LatentModel(spec)
    mode = latent.values(find_mode(latent).free)
    # `criteria` integrates over each predictor's skewed marginal. These draws are Gaussian.
    links = fit.predict_draws(kind="link").to_numpy()

    def log_likelihood(link: np.ndarray, hyperparameters: np.ndarray) -> np.ndarray:
        return spec.likelihood.log_likelihood(spec.parameters({"mean": link}, hyperparameters))

    def dic(link: np.ndarray) -> float:
        return 2 * (ours["dic"] - ours["p_dic"]) + 2 * log_likelihood(link, mode).sum()

    each = log_likelihood(links, fit.draws.hyperparameters[0])
    return {
        "DIC, paper": PUBLISHED_DIC[family],
        "DIC, gcstan": ours["dic"],
        "  dispersion plugged in at its mode": dic(links.mean(axis=0)),
        "  and the mean rate, not the mean predictor": dic(np.log(np.exp(links).mean(axis=0))),
        "WAIC, paper": PUBLISHED["waic"]["PCDispersion(1)" if family == "gammacount" else family][0],
        "WAIC, gcstan": ours["waic"],
        "  Gaussian marginals": 2 * (each.var(axis=0) - logsumexp(each, axis=0, b=1 / len(each))).sum(),
    }


def prior_grid(fits: Fits) -> pd.DataFrame:
    grid = pd.concat(fit.sensitivity().reset_index().assign(family=family) for family, fit in fits.items())
    return grid.assign(model=grid["prior(alpha)"].fillna(grid["family"]))


def beside_published(grid: pd.DataFrame, score: str) -> pd.DataFrame:
    rows = {}
    for model, published in PUBLISHED[score].items():
        rows[model, "paper"] = published
        rows[model, "gcstan"] = grid.loc[grid["model"] == model, score].to_numpy()
    return pd.DataFrame(rows, index=SCALE_SYMBOLS).T


def hold_out(data: pd.DataFrame, graph: Path) -> Figure:
    """Figures 12 and 13. The paper does not name its ten districts, so ours are drawn at random."""
    hidden = data.sample(HELD_OUT, random_state=1)
    training = data.assign(deaths=data["deaths"].mask(data.index.isin(hidden.index)))
    figure = Figure(figsize=(12, 8), layout="constrained")
    grid = figure.subplots(2, len(FAMILIES), sharex=True, sharey=True)
    for column, (family, fit) in zip(
        grid.T, fit_families(PAPER_FORMULA, training, graph).items(), strict=True
    ):
        for axes, kind, name in zip(column, ("count", "mean"), ("12: predicted", "13: fitted"), strict=True):
            seen, found = hidden["deaths"], fit.predict(hidden, kind=kind)
            low, high = found["q2.5"], found["q97.5"]
            title = f"{family}: {seen.between(low, high).sum()} covered, length {(high - low).mean():.1f}"
            print(f"Figure {name}, {title}")
            axes.vlines(seen, low, high, alpha=0.4)
            axes.plot(seen, found["mean"], "o")
            axes.axline((0, 0), slope=1, color="grey", linestyle="--")
            axes.set(title=title, xlabel="Observed", ylabel=f"Figure {name}, with 95% interval")
    return figure


def show(title: str, table: pd.DataFrame, digits: int) -> None:
    print(f"\n{title}\n{table.to_string(float_format=f'{{:.{digits}g}}'.format)}\n")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args(arguments)
    options.output.mkdir(parents=True, exist_ok=True)
    data, graph = pd.read_csv(options.data / "larynx.csv"), options.data / "germany.graph"

    fits = {name: fit_families(PAPER_FORMULA, data, graph, prior) for name, prior in SCALE_PRIORS.items()}
    for name, prior in SCALE_PRIORS.items():
        show(f"Table 7, with the {name} prior {prior}", table_7(fits[name]), 4)
        criteria = pd.DataFrame({family: conventions(family, fit) for family, fit in fits[name].items()})
        show("Its criteria", criteria, 5)

    grid = prior_grid(fits["stated"])
    grid.to_csv(options.output / "larynx_priors.csv", index=False)
    show("Table 5: log score", beside_published(grid, "log_score"), 5)
    folds = fits["stated"]["poisson"].cross_validate(20, workers=1)
    print(f"The Poisson log score from 20-fold refits: {-folds.summary()['elpd']:.1f}")
    show("Table 6: WAIC", beside_published(grid, "waic"), 5)
    hold_out(data, graph).savefig(options.output / "larynx_hold_out.png")

    sound = fit_families(SOUND_FORMULA, data, graph)
    columns = ["log_score", "elpd_diff", "elpd_diff_se", "waic", "dic", "trustworthy"]
    show("The paper's model", gcstan.compare(fits["stated"])[columns], 5)
    show("With expected counts", gcstan.compare(sound)[columns], 5)
    print(sound["gammacount"])
    if (shapes := options.data / "germany.geojson").exists():
        sound["gammacount"].plot("risk", shapes=shapes).savefig(options.output / "larynx_risk.png")


if __name__ == "__main__":
    main()
