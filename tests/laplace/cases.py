"""The models on which the engine's accuracy is judged."""

from pathlib import Path

import numpy as np
import pandas as pd

from gcstan import gammacount
from gcstan.formula.build import build_specification
from gcstan.specification import Specification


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
