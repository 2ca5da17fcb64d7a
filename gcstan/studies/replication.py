"""The work of one task: simulate a data set, fit it under some priors, and score each fit."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gcstan import engines
from gcstan.engines.draws import Draws, Settings
from gcstan.errors import GcstanWarning, ModelError, some
from gcstan.fitted import Fit
from gcstan.formula.build import with_priors
from gcstan.priors.base import Prior
from gcstan.specification import Specification
from gcstan.studies.scenario import Scenario, Scorer
from gcstan.tasks import Failure

type Measure = Callable[[Fit, pd.DataFrame], Mapping[str, Any]]
type Row = dict[str, Any]

# The table's own columns, beside one for each label whose prior varies.
RESERVED = ("scenario", "replication", "problems", "failure")


class Task(NamedTuple):
    scenario: str
    replication: int
    # Positions among the study's combinations of priors.
    priors: tuple[int, ...]


@dataclass(frozen=True)
class Replicator:
    """Everything that a worker needs. Calling it with a task gives one row for each of the task's priors."""

    scenarios: Mapping[str, Scenario]
    combinations: Sequence[Mapping[str, Prior]]
    method: str
    settings: Settings
    measure: Measure | None

    def simulate(self, name: str, replication: int) -> pd.DataFrame:
        # The scenario is no part of the seed, so that two models with one simulator meet the same data.
        data = self.scenarios[name].simulate(np.random.default_rng([self.settings.seed, replication, 0]))
        if not isinstance(data, pd.DataFrame):
            raise ModelError(f"simulate must return a DataFrame, not a {type(data).__name__}.")
        return data

    def __call__(self, task: Task) -> list[Row]:
        with warnings.catch_warnings():
            # The table has a column for these.
            warnings.simplefilter("ignore", GcstanWarning)
            scenario, data = self.scenarios[task.scenario], self.simulate(task.scenario, task.replication)
            spec = scenario.specification(data)
            specs = [with_priors(spec, self.combinations[position]) for position in task.priors]
            seed = np.random.default_rng([self.settings.seed, task.replication, 1]).integers(2**31)
            score = Scorer(spec, data, scenario.truth)
            # Only a measure of the user's can ask for the PIT.
            settings, pit = replace(self.settings, seed=int(seed)), self.measure is not None
            fits = engines.run_each(specs, self.method, settings, pit=pit)
            rows = {position: self._row(specs[position], draw, score, data) for position, draw in fits}
            return [rows[position] for position in range(len(specs))]

    def _row(self, spec: Specification, draw: Callable[[], Draws], score: Scorer, data: pd.DataFrame) -> Row:
        try:
            fit = Fit(spec, draw())
            row = score(fit) | (dict(self.measure(fit, data.copy())) if self.measure else {})
            if taken := [name for name in row if name in RESERVED or str(name).startswith("prior(")]:
                raise ModelError(f"The table needs the name {some(taken)} for a column of its own.")
            row = {str(name): _plain(name, value) for name, value in row.items()}
            return row | {"problems": "" if fit.trustworthy else fit.verdicts.convergence, "failure": ""}
        except Exception as error:
            return failed_row(Failure.of(error))


def failed_row(failure: Failure) -> Row:
    return {"problems": "", "failure": str(failure)}


def _plain(name: str, value: Any) -> Any:
    plain = value.item() if isinstance(value, np.generic | np.ndarray) and value.ndim == 0 else value
    if plain is not None and not isinstance(plain, str | int | float):
        raise ModelError(f"The measure {name!r} must be one number or text, not a {type(value).__name__}.")
    return plain
