"""Whether the data identify a zero inflation.

The likelihood is about quadratic in the inflation's probability π, so it levels off as the logit falls.
Unless π is several of its standard errors above 0, the posterior has a long tail there that no Gaussian sees.
"""

import numpy as np
from scipy.special import expit

from gcstan.arrays import Floats
from gcstan.latent.model import LatentModel

# The figure is that of the rows at this quantile. A few outlying rows make no tail.
QUANTILE = 0.9


def relative_error(latent: LatentModel, mean: Floats, covariance: Floats) -> float:
    """The sd of log π, from the zero part's linear terms, as far as the data and not the prior set it.

    ``mean`` is of all the coefficients, and ``covariance`` of the linear ones.
    """
    positions, design = latent.prior.linear_positions, latent.designs["zero"]
    linear = design[:, positions].toarray()
    prior = np.linalg.inv(latent.prior.linear_precision[np.ix_(positions, positions)].toarray())
    after, before = (np.vecdot(linear @ matrix, linear) for matrix in (covariance, prior))
    learnt = np.maximum(1 - after / np.maximum(before, 1e-300), 0)
    errors = np.sqrt(after * learnt) * expit(-(design @ mean + latent.offsets["zero"]))
    return float(np.quantile(errors, QUANTILE, weights=latent.likelihood.weights, method="inverted_cdf"))
