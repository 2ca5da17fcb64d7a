"""Rank models of the same counts."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from gcstan.errors import DataError, ModelError
from gcstan.families.likelihood import Likelihood
from gcstan.results.criteria import contributions, standard_error, unreliable_rows
from gcstan.results.posterior import Posterior


def compare(fits: Mapping[str, Posterior]) -> pd.DataFrame:
    """One row for each fit, best leave-one-out score first.

    ``elpd_diff``, ``waic_diff`` and ``dic_diff`` are differences from the first row. Their standard errors
    come from the paired differences of the observations. ``unreliable`` counts the rows whose leave-one-out
    figures are flagged, and ``trustworthy`` is the fit's own verdict.

    >>> poisson = gcstan.fit("pods ~ variety * dose", plants, family="poisson", method="laplace", seed=1)
    >>> gcstan.compare({"poisson": poisson, "gamma-count": trial}).index.tolist()
    ['gamma-count', 'poisson']
    """
    if not isinstance(fits, Mapping) or not fits or not all(isinstance(f, Posterior) for f in fits.values()):
        raise ModelError(
            "compare needs a dict of fits by name, such as {'poisson': fit1, 'gammacount': fit2}."
        )
    first, *others = fits
    likelihood = fits[first].specification.likelihood
    for name in others:
        if difference := _difference(likelihood, fits[name].specification.likelihood):
            raise DataError(
                f"{first!r} and {name!r} cannot be compared, because their {difference} differ. "
                "Fit both to the same rows in the same order."
            )
    weights = likelihood.weights[likelihood.observed]
    pointwise = {name: fit.leave_one_out(pit=False) for name, fit in fits.items()}
    parts = {
        name: contributions(fit.specification, fit.draws, pointwise[name])[likelihood.observed]
        for name, fit in fits.items()
    }
    totals = {name: dict(zip(part, weights @ part.to_numpy(), strict=True)) for name, part in parts.items()}
    order = pd.Series({name: total["elpd_loo"] for name, total in totals.items()}).sort_values(
        ascending=False, kind="stable"
    )
    rows = []
    for name in order.index:
        row = {"elpd_loo": order[name], "se": standard_error(parts[name]["elpd_loo"].to_numpy(), weights)}
        for criterion, prefix in (("elpd_loo", "elpd"), ("waic", "waic"), ("dic", "dic")):
            gaps = parts[name][criterion].to_numpy() - parts[order.index[0]][criterion].to_numpy()
            row[criterion] = totals[name][criterion]
            row |= {f"{prefix}_diff": weights @ gaps, f"{prefix}_diff_se": standard_error(gaps, weights)}
        unreliable = int(unreliable_rows(fits[name].specification, pointwise[name]).sum())
        rows.append(row | totals[name] | {"unreliable": unreliable, "trustworthy": fits[name].trustworthy})
    return pd.DataFrame(rows, index=pd.Index(order.index, name="model"))


def _difference(one: Likelihood, other: Likelihood) -> str | None:
    if len(one.counts) != len(other.counts):
        return "numbers of rows"
    if not np.array_equal([one.low, one.high], [other.low, other.high], equal_nan=True):
        return "counts or their censoring" if one.censored.any() or other.censored.any() else "counts"
    if not np.array_equal(one.weights[one.observed], other.weights[one.observed]):
        return "weights"
    return None
