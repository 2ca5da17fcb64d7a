"""A simulator described by plain data: a formula, its true values, and where the covariates come from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gcstan.arrays import Floats
from gcstan.errors import ModelError, some
from gcstan.formula.reader import read_formula
from gcstan.inputs.table import require_column
from gcstan.specification import Predictor, Specification
from gcstan.studies.scenario import Truth, split_truth, true_effect

# Each takes a generator, a number of values, and the numbers that the file gives.
DISTRIBUTIONS: dict[str, tuple[str, Callable[..., Any]]] = {
    "uniform": ("[low, high]", lambda rng, n, low, high: rng.uniform(low, high, n)),
    "normal": ("[mean, sd]", lambda rng, n, mean, sd: rng.normal(mean, sd, n)),
    "lognormal": ("[mean, sd] of the log", lambda rng, n, mean, sd: rng.lognormal(mean, sd, n)),
    "bernoulli": ("probability", lambda rng, n, probability: rng.binomial(1, probability, n)),
    "choice": ("[value, ...]", lambda rng, n, *values: rng.choice(values, n)),
    "groups": ("count", lambda rng, n, count: rng.permutation(np.resize(np.arange(1, count + 1), n))),
}


@dataclass(frozen=True)
class RandomColumn:
    """A column drawn afresh in each replication: once a row, or once for each level of the column ``per``."""

    name: str
    distribution: str
    arguments: tuple[Any, ...]
    per: str | None = None

    def draw(self, data: pd.DataFrame, rng: np.random.Generator) -> Any:
        levels = np.arange(len(data))
        if self.per is not None:
            require_column(data, self.per)
            levels = pd.factorize(data[self.per], use_na_sentinel=False)[0]
        usage, draw = DISTRIBUTIONS[self.distribution]
        try:
            return draw(rng, levels.max() + 1, *self.arguments)[levels]
        except (TypeError, ValueError, OverflowError) as error:
            raise ModelError(
                f"Cannot draw {self.name!r} from {list(self.arguments)}. Write {self.distribution} = {usage}."
            ) from error


@dataclass(frozen=True, eq=False)
class Simulation:
    """Adds covariates to ``table``, then counts from the model that ``specify`` builds for its rows."""

    formula: str
    specify: Callable[..., Specification]
    truth: Truth
    table: pd.DataFrame
    covariates: tuple[RandomColumn, ...]

    def __call__(self, rng: np.random.Generator) -> pd.DataFrame:
        response = read_formula(self.formula)[0]
        name = response.counts.column
        if name is None or response.options.keys() - {"lb", "ub"}:
            raise ModelError("A simulated response must be a plain column, with no option but trunc().")
        data = self.table.copy()
        for covariate in self.covariates:
            data[covariate.name] = covariate.draw(data, rng)
        # Building the model's columns needs counts of some kind within the bounds.
        bounds = {
            key: bound.learn(data).numbers(data, finite=False) for key, bound in response.options.items()
        }
        data[name] = np.clip(1 + np.arange(len(data)) % 3, bounds.get("lb", 0), bounds.get("ub", np.inf))
        spec = self.specify(self.formula, data)

        values, effects = split_truth(spec, self.truth)
        links = {p.name: _link(p, spec, data, values, effects) for p in spec.predictors}
        counts = spec.likelihood.rvs(spec.parameters(links, _dispersion(spec, values)), rng)
        return data.assign(**{name: counts})


def _link(
    predictor: Predictor, spec: Specification, data: pd.DataFrame, values: Mapping[str, float], effects: Truth
) -> Floats:
    linear, terms = predictor.linear, [term.label for term in predictor.terms]
    _require([*linear.labels, *terms], {**values, **effects})
    coefficients = np.linalg.solve(linear.to_reported, [values[label] for label in linear.labels])
    link = linear.design(spec.data) @ coefficients + linear.offset(spec.data)
    if predictor.name == "dispersion":
        link -= linear.origin @ coefficients
    return np.asarray(link + sum(true_effect(effects[label], data) for label in terms))


def _dispersion(spec: Specification, values: Mapping[str, float]) -> Floats:
    """The family's own parameter, or with a formula for it, its value where that formula's columns are 0."""
    if spec.dispersion is None:
        return np.empty(0)
    if "dispersion" in spec.formulas:
        _require(["dispersion:Intercept"], values)
        return np.exp([values["dispersion:Intercept"]])
    _require([spec.dispersion.label], values)
    if values[spec.dispersion.label] <= 0:
        raise ModelError(f"The true {spec.dispersion.label} must be positive.")
    return np.array([values[spec.dispersion.label]])


def _require(labels: list[str], truth: Truth) -> None:
    if missing := [label for label in labels if label not in truth]:
        raise ModelError(f"Simulating needs a truth for {some(missing)}.")
