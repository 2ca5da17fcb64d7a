"""Every plot by its name."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from matplotlib.figure import Figure

from gcstan.errors import ModelError, some
from gcstan.plots import chains, checks, effects, means, priors, residuals, risks
from gcstan.results.covariates import predictor_columns
from gcstan.results.effects import find_term
from gcstan.results.posterior import Posterior

PLOTS: dict[str, Callable[..., Figure]] = {
    "effects": effects.plot_effects,
    "coefficients": effects.plot_coefficients,
    "risk": risks.plot_risk,
    "exceedance": risks.plot_exceedance,
    "smoothing": risks.plot_smoothing,
    "trends": risks.plot_trends,
    "means": means.plot_means,
    "residuals": residuals.plot_residuals,
    "qq": residuals.plot_qq,
    "priors": priors.plot_priors,
    "rootogram": checks.plot_rootogram,
    "pit": checks.plot_pit,
    "predicted": checks.plot_predicted,
    "convergence": chains.plot_convergence,
    "sensitivity": priors.plot_sensitivity,
    "selection": priors.plot_selection,
}


def plot(fit: Posterior, what: str, options: dict[str, Any]) -> Figure:
    """``what`` names a plot, a term or a column, in that order."""
    if what not in PLOTS:
        what, key, name = _kind_of(fit, str(what))
        if key in options:
            raise ModelError(f"The {key} is named twice: {name!r} and {options[key]!r}.")
        options = options | {key: name}
    _, *allowed = inspect.signature(PLOTS[what]).parameters
    if unknown := [name for name in options if name not in allowed]:
        raise ModelError(
            f"The plot {what!r} has no option {some(unknown)}. It has {some(allowed) or 'none'}."
        )
    return PLOTS[what](fit, **options)


def _kind_of(fit: Posterior, name: str) -> tuple[str, str, str]:
    """The plot that draws a term or a column, its option for that, and the option's value."""
    columns = predictor_columns(fit.specification)
    with suppress(ModelError):
        return "effects", "term", find_term(fit.specification, name).label
    if name in columns:
        return "means", "column", name
    kinds = {"terms": fit.terms, "columns": columns}
    others = "".join(f"; the {kind} {some(names, 20)}" for kind, names in kinds.items() if names)
    raise ModelError(f"There is no plot {name!r}. There are {', '.join(PLOTS)}{others}.")
