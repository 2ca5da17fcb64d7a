import numpy as np
import pandas as pd


def sparse_counts(rows=100, columns=8, slopes=(0.6, -0.4), intercept=1.5, seed=0):
    """Poisson counts `y`, and standard normal columns x0, x1, … of which the first few matter."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    data = pd.DataFrame(x).add_prefix("x")
    return data.assign(y=rng.poisson(np.exp(intercept + x[:, : len(slopes)] @ np.array(slopes))))
