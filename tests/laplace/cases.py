"""The models on which the engine's accuracy is judged."""

from pathlib import Path

import numpy as np
import pandas as pd

from gcstan import gammacount
from gcstan.formula.build import build_specification
from gcstan.specification import Specification
from tests.defaults.cases import gamma_counts
from tests.laplace.simulated import lattice, panel


def smooth_counts(rows: int, alpha: float, level: float, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(size=(2, rows))
    rate = level * np.exp(0.6 * np.sin(2 * np.pi * x) + 0.8 * (z - 0.5) ** 2)
    return pd.DataFrame({"x": x, "z": z, "y": gammacount.rvs(alpha, rate, random_state=rng)})


def case(name: str, shared: Path) -> Specification:
    folder = shared / "data"
    larynx = (folder / "larynx/larynx.csv", folder / "larynx/germany.graph")
    scotland = (folder / "scotland/scotland.csv", folder / "scotland/scotland_islands.graph")
    tracts = pd.read_csv(folder / "nyc_pedestrians/nyc_pedestrians.csv")
    tracts["exposure"] = np.maximum(tracts["population"], 10)
    new_york = (tracts, folder / "nyc_pedestrians/nyc_tracts.graph")
    glasgow = (folder / "glasgow/glasgow.csv", folder / "glasgow/glasgow.graph")
    epilepsy = (folder / "epilepsy/epilepsy.csv", None)
    offset, bym2 = "offset(log(expected))", "mrf(region, model='bym2')"
    formula, (data, graph), family = {
        "larynx": (f"deaths ~ smoking + mrf(region) + {offset}", larynx, "gammacount"),
        "larynx_no_offset": ("deaths ~ smoking + mrf(region, scale=False)", larynx, "gammacount"),
        "larynx_bym2": (f"deaths ~ smoking + {bym2} + {offset}", larynx, "gammacount"),
        "larynx_negbinomial": (f"deaths ~ smoking + mrf(region) + {offset}", larynx, "negbinomial"),
        "scotland": (f"cases ~ aff + {bym2} + {offset}", scotland, "gammacount"),
        "scotland_poisson": (f"cases ~ aff + {bym2} + {offset}", scotland, "poisson"),
        "new_york": (f"injuries ~ {bym2} + offset(log(exposure))", new_york, "gammacount"),
        "new_york_poisson": (f"injuries ~ {bym2} + offset(log(exposure))", new_york, "poisson"),
        "glasgow": (f"observed ~ jsa + price + pm10 + {bym2} + rw1(year) + {offset}", glasgow, "gammacount"),
        "epilepsy": ("count ~ zAge + zBase * Trt + (1|patient)", epilepsy, "gammacount"),
        "epilepsy_obs": ("count ~ zAge + zBase * Trt + (1|patient) + (1|obs)", epilepsy, "poisson"),
        "cotton": (
            "bolls ~ stage * (defol + I(defol**2))",
            (folder / "cotton/cotton.csv", None),
            "gammacount",
        ),
        "smooth_under": ("y ~ s(x) + s(z)", (smooth_counts(300, 2.5, 1.2, 1), None), "gammacount"),
        "smooth_regular": ("y ~ s(x) + s(z)", (smooth_counts(300, 20, 1.5, 3), None), "gammacount"),
        "smooth_over": ("y ~ s(x) + s(z)", (smooth_counts(1500, 0.7, 1.0, 2), None), "gammacount"),
    }[name]
    return build_specification(formula, data, graph=graph, family=family)


CASES = (
    "larynx",
    "larynx_no_offset",
    "larynx_bym2",
    "larynx_negbinomial",
    "scotland",
    "scotland_poisson",
    "new_york",
    "new_york_poisson",
    "glasgow",
    "epilepsy",
    "epilepsy_obs",
    "cotton",
    "smooth_under",
    "smooth_regular",
    "smooth_over",
)


def mapped_dispersion(seed: int = 4) -> pd.DataFrame:
    """Four rows in each of 100 regions, with an α that falls from 3 to 0.7 and rises again."""
    data, rng = panel(10, 400, seed=seed), np.random.default_rng(seed)
    i, j = (data["region"].str.split("-").str[side].astype(int) for side in (0, 1))
    mean = 6 * np.exp(0.4 * np.sin(i / 2) * np.cos(j / 3) + 0.3 * data["z"])
    alpha = np.exp(0.35 + 0.75 * np.cos(2 * np.pi * data["x"]))
    return data.assign(y=[gamma_counts(np.array([m]), a, rng)[0] for m, a in zip(mean, alpha, strict=True)])


def case_with_parts(name: str, shared: Path) -> Specification:
    """With a zero part, a formula for the dispersion or heavy-tailed priors."""
    source, part, base = name.split("-")
    if source == "map":
        formula = "y ~ z + mrf(region)"
        return build_specification(formula, mapped_dispersion(), graph=lattice(10), dispersion="~ s(x)")
    everything = "fem + mar + kid5 + phd + ment"
    formula, zero, dispersion = {
        "salamanders": ("count ~ spp + mined + (1|site)", "~ spp + mined", "~ DOY"),
        "biochemists": (f"art ~ {everything}", f"~ {everything}", "~ fem + ment"),
    }[source]
    options = {
        "hurdle": {"family": f"hurdle_{base}", "zero": zero, "dispersion": dispersion},
        "inflated": {"family": f"zero_inflated_{base}", "zero": zero},
        "dispersion": {"family": base, "dispersion": dispersion},
        "student": {"family": base, "priors": {"slopes": "StudentT(3, 0, 0.3)"}},
    }[part]
    return build_specification(formula, shared / f"data/{source}/{source}.csv", **options)


CASES_WITH_PARTS = (
    *(
        f"{source}-{part}-{base}"
        for source in ("salamanders", "biochemists")
        for part in ("hurdle", "inflated", "dispersion")
        for base in ("negbinomial", "gammacount")
    ),
    "map-dispersion-gammacount",
    "salamanders-student-negbinomial",
)
