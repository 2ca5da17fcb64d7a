"""Every plot by its name."""

import inspect
from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from gcstan.errors import ModelError, some
from gcstan.plots import chains, checks, effects, priors
from gcstan.results.effects import find_term
from gcstan.results.posterior import Posterior

PLOTS: dict[str, Callable[..., Figure]] = {
    "effects": effects.plot_effects,
    "coefficients": effects.plot_coefficients,
    "risk": effects.plot_risk,
    "exceedance": effects.plot_exceedance,
    "priors": priors.plot_priors,
    "rootogram": checks.plot_rootogram,
    "pit": checks.plot_pit,
    "predicted": checks.plot_predicted,
    "convergence": chains.plot_convergence,
    "sensitivity": priors.plot_sensitivity,
    "selection": priors.plot_selection,
}


def plot(fit: Posterior, what: str, options: dict[str, Any]) -> Figure:
    """``what`` names a plot or a term."""
    if what not in PLOTS:
        try:
            term = find_term(fit.specification, str(what))
        except ModelError:
            terms = f", and the terms {some(fit.terms, 20)}" if fit.terms else ""
            raise ModelError(f"There is no plot {what!r}. There are {', '.join(PLOTS)}{terms}.") from None
        if "term" in options:
            raise ModelError(f"The term is named twice: {what!r} and {options['term']!r}.")
        what, options = "effects", options | {"term": term.label}
    _, *allowed = inspect.signature(PLOTS[what]).parameters
    if unknown := [name for name in options if name not in allowed]:
        raise ModelError(
            f"The plot {what!r} has no option {some(unknown)}. It has {some(allowed) or 'none'}."
        )
    return PLOTS[what](fit, **options)
