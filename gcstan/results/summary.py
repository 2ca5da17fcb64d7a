"""The parameters that a paper's table reports."""

import numpy as np
import pandas as pd

from gcstan.arrays import Floats
from gcstan.engines.convergence import diagnose, ess
from gcstan.engines.draws import Draws
from gcstan.results.rows import labelled_values
from gcstan.results.tables import PROB, estimates, stacked
from gcstan.specification import Predictor, Specification


def linear_draws(spec: Specification, draws: Draws, predictor: Predictor) -> dict[str, Floats]:
    """Chain × draw arrays of a predictor's linear coefficients, in the data's units."""
    reported = draws.coefficients[..., spec.slices[predictor.name]] @ predictor.linear.to_reported.T
    return {label: reported[..., i] for i, label in enumerate(predictor.linear.labels)}


def parameter_draws(spec: Specification, draws: Draws) -> dict[str, Floats]:
    """Chain × draw arrays by label: linear coefficients, the family's parameter, then each term's."""
    values = labelled_values(spec, draws.hyperparameters)
    parameters = {}
    for predictor in spec.predictors:
        if predictor.name == "dispersion":
            # The hyperparameter is the dispersion at the centre of the covariates, not at their zero.
            at_origin = draws.coefficients[..., spec.slices["dispersion"]] @ predictor.linear.origin
            at_centre = np.log(spec.dispersion_in(draws.hyperparameters)[..., 0])
            parameters["dispersion:Intercept"] = at_centre + at_origin
        parameters |= linear_draws(spec, draws, predictor)
    if spec.dispersion is not None:
        parameters[spec.dispersion.label] = values[spec.dispersion.label]
    for term in spec.terms:
        parameters |= term.reported(values)
    return parameters


def relative_efficiency(spec: Specification, draws: Draws) -> float:
    """Effective draws for each draw, averaged over the parameters: ArviZ's ``r_eff``."""
    if not draws.markov:
        return 1.0
    values = stacked(parameter_draws(spec, draws))
    return float(np.nan_to_num(ess(values, "mean").mean() / values[..., 0].size, nan=1.0))


def summary(spec: Specification, draws: Draws, prob: float = PROB) -> pd.DataFrame:
    parameters = parameter_draws(spec, draws)
    ess_bulk, ess_tail, r_hat = diagnose(stacked(parameters)) if draws.markov else (np.nan, np.nan, np.nan)
    return estimates(parameters, prob).assign(ess_bulk=ess_bulk, ess_tail=ess_tail, r_hat=r_hat)
