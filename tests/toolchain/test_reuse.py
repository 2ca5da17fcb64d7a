from pathlib import Path

import numpy as np
import pandas as pd

from gcstan import Model

DATA = Path(__file__).parents[2] / "examples" / "data"


def test_data_names_graph_basis_and_prior_values_leave_the_program_unchanged():
    first = Model(
        "cases ~ s(pollution) + mrf(region) + offset(log(expected))",
        DATA / "districts.csv",
        graph=DATA / "districts.graph",
    )
    rng = np.random.default_rng(1)
    data = pd.DataFrame(
        {"real": rng.poisson(1, 90), "a b": rng.normal(size=90), "zone": list("abcdef") * 15, "e": 2.0}
    )
    second = Model(
        "real ~ s(`a b`, k=7) + mrf(zone) + offset(log(e))",
        data,
        # A chain, a pair and an island.
        graph={"a": ["b"], "b": ["a", "c"], "c": ["b"], "d": ["e"], "e": ["d"], "f": []},
        priors={"alpha": "PCDispersion(5)", "sd": "PCScale(0.3, 0.05)", "Intercept": "Normal(1, 2)"},
    )
    assert first.sampler_code == second.sampler_code
