"""One way of making data, the model to fit to them, and how a fit is scored against the truth."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gcstan.engines.draws import Draws
from gcstan.errors import ModelError, some
from gcstan.expressions.expression import Expression
from gcstan.fitted import Fit
from gcstan.formula.assignment import Priors
from gcstan.formula.build import build_specification
from gcstan.results.criteria import criteria
from gcstan.results.summary import parameter_draws
from gcstan.results.tables import estimates, pooled
from gcstan.specification import Specification

type Truth = Mapping[str, float | str]


@dataclass(frozen=True, eq=False)
class Scenario:
    """A model and a simulator of data for it. The options after ``truth`` are those of `gcstan.Model`.

    Args:
        simulate: Takes a NumPy generator, its only source of randomness, and returns a DataFrame.
        truth: By label, a parameter's true value, or a term's true effect as an expression of the columns.

    >>> def simulate(rng):
    ...     return pd.DataFrame({"y": rng.poisson(5, 50)})
    >>> gcstan.Scenario("y ~ 1", simulate, truth={"alpha": 1}).formula
    'y ~ 1'
    """

    formula: str
    simulate: Callable[[np.random.Generator], pd.DataFrame]
    _: KW_ONLY
    truth: Truth = field(default_factory=dict)
    family: str = "gammacount"
    link: str = "mean"
    graph: Any = None
    priors: Priors | None = None
    dispersion: str | None = None
    zero: str | None = None

    def __post_init__(self) -> None:
        if not callable(self.simulate):
            raise ModelError("simulate must be a function that takes a generator and returns a DataFrame.")
        check_truth(self.truth)

    def specification(self, data: pd.DataFrame) -> Specification:
        return build_specification(
            self.formula,
            data,
            graph=self.graph,
            family=self.family,
            link=self.link,
            priors=self.priors,
            dispersion=self.dispersion,
            zero=self.zero,
        )


def check_truth(truth: Truth) -> None:
    if not isinstance(truth, Mapping):
        raise ModelError("truth maps labels to true values, as in {'alpha': 2, 's(x)': 'sin(x)'}.")
    for label, value in truth.items():
        if not isinstance(value, str) and not (isinstance(value, Real) and np.isfinite(float(value))):
            raise ModelError(f"The truth of {label!r} must be a number or an expression, not {value!r}.")


def true_effect(expression: float | str, data: pd.DataFrame) -> Any:
    return Expression(str(expression)).learn(data).numbers(data)


def parameter_labels(spec: Specification) -> list[str]:
    """The rows that a summary of the model's fit will have."""
    values = np.full((1, 1, len(spec.hyperparameters)), 0.5)
    return list(parameter_draws(spec, Draws("", 0, np.zeros((1, 1, spec.size)), values, False, {}, {}, {})))


def split_truth(spec: Specification, truth: Truth) -> tuple[dict[str, float], dict[str, float | str]]:
    """The parameters' true values and the terms' true effects, refusing labels that the model lacks."""
    parameters, terms = parameter_labels(spec), [term.label for term in spec.terms]
    if unknown := [label for label in truth if label not in parameters + terms]:
        labels = some(parameters + terms, 30)
        raise ModelError(f"There is a truth for {some(unknown)}, but the model's labels are {labels}.")
    if worded := [label for label in parameters if isinstance(truth.get(label), str)]:
        raise ModelError(f"The truth of {some(worded)} must be a number.")
    return (
        {label: float(truth[label]) for label in parameters if label in truth},
        {label: truth[label] for label in terms if label in truth},
    )


class Scorer:
    """The standard columns for any fit to one data set."""

    def __init__(self, spec: Specification, data: pd.DataFrame, truth: Truth) -> None:
        # Priors play no part in scoring, so one specification's designs serve every fit.
        self._spec = spec
        self._values, effects = split_truth(spec, truth)
        self._effects = {
            term.label: (term.design(spec.data), true_effect(effects[term.label], data))
            for term in spec.terms
            if term.label in effects
        }

    def __call__(self, fit: Fit) -> dict[str, float]:
        spec, draws = self._spec, fit.draws
        row: dict[str, float] = {}
        for label, mean, sd, low, _, high in estimates(parameter_draws(spec, draws)).itertuples():
            row |= {label: mean, f"{label}.sd": sd, f"{label}.q2.5": low, f"{label}.q97.5": high}
            if (true := self._values.get(label)) is not None:
                row |= {f"{label}.error": mean - true, f"{label}.covered": float(low <= true <= high)}
        for label, (design, effect) in self._effects.items():
            # A variance, because a term's level is the intercept's business.
            fitted = design @ pooled(draws.coefficients)[:, spec.slices[label]].mean(axis=0)
            row[f"{label}.mse"] = np.var(fitted - effect)
        pointwise = fit.leave_one_out(pit=False)
        return {**row, **criteria(spec, draws, pointwise), "unreliable_rows": np.nansum(pointwise.unreliable)}
