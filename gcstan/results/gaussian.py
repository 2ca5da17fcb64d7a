"""The Gaussian approximation of a fit's coefficients, whichever engine drew them."""

from typing import NamedTuple

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.draws import Draws
from gcstan.latent.model import LatentModel
from gcstan.latent.system import Factorisation
from gcstan.results.tables import pooled
from gcstan.specification import Specification


class Gaussian(NamedTuple):
    latent: LatentModel
    # The hyperparameters, and the coefficients' mode and precision given them.
    values: Floats
    mode: Floats
    precision: Factorisation


def at_medians(spec: Specification, draws: Draws) -> Gaussian:
    """Given the hyperparameters' medians. A shrunk slope's prior variance is its posterior mean square."""
    coefficients, values = pooled(draws.coefficients), np.median(pooled(draws.hyperparameters), axis=0)
    latent = LatentModel(spec, np.mean(coefficients[:, spec.predictors[0].linear.shrunk] ** 2, axis=0))
    found = latent.conditional_at(values, coefficients.mean(axis=0))
    precision = latent.system.factorise(latent.prior.weights(values), found.weights)
    return Gaussian(latent, values, found.mode, precision)
