"""A simulation study: scenarios × replications × priors in, one table out."""

import os
import warnings
from collections.abc import Mapping
from contextlib import closing, nullcontext
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import pandas as pd
from tqdm import tqdm

from gcstan import __version__, engines, limits
from gcstan.engines.draws import Settings
from gcstan.errors import DataError, FormulaError, GcstanWarning, ModelError, some, whole_number
from gcstan.formula.assignment import read_priors
from gcstan.formula.build import with_priors
from gcstan.priors.grid import Choices, PriorGrid, spelt
from gcstan.studies.fingerprint import definition, fingerprint
from gcstan.studies.journal import Result, open_journal
from gcstan.studies.replication import Measure, Replicator, Task, failed_row
from gcstan.studies.scenario import Scenario, Scorer
from gcstan.tasks import Failure, run_tasks

# How many replications may be tried in search of one whose data make a valid model.
_TRIALS = 10


@dataclass(frozen=True, eq=False)
class Study:
    """Fits to simulated data, one for each scenario, replication and combination of priors.

    Args:
        scenarios: By name.
        priors: By label, a list of priors. Every combination is fitted to every data set.
        seed: With a replication's number, it fixes that replication's data and draws.
        measure: Takes a fit and its data, and returns further columns by name.
        method, chains, draws, warmup: As for `Model.fit`.

    >>> def simulate(rng):
    ...     return pd.DataFrame({"y": rng.poisson(5, 50)})
    >>> scenario = gcstan.Scenario("y ~ 1", simulate, truth={"alpha": 1})
    >>> study = gcstan.Study({"poisson": scenario}, replications=2, method="laplace")
    >>> study.run(workers=1, progress=False)["alpha.covered"].shape
    (2,)
    """

    scenarios: Mapping[str, Scenario]
    _: KW_ONLY
    replications: int
    priors: Choices = field(default_factory=dict)
    method: str = "nuts"
    seed: int = 1
    measure: Measure | None = None
    chains: int | None = None
    draws: int | None = None
    warmup: int | None = None

    def __post_init__(self) -> None:
        named = self.scenarios.items() if isinstance(self.scenarios, Mapping) else ()
        if not named or not all(isinstance(name, str) and isinstance(one, Scenario) for name, one in named):
            raise ModelError("A study needs scenarios, as a dict from names to gcstan.Scenario.")
        engines.named(self.method)
        if self.measure is not None and not callable(self.measure):
            raise ModelError("measure must be a function that takes a fit and its data, and returns a dict.")
        whole_number("replications", self.replications, 1)
        # Built now, so that a mistake in a setting or a prior shows at once.
        _ = self._replicator

    def run(
        self,
        results: str | os.PathLike[str] | None = None,
        *,
        workers: int | None = None,
        cluster: Any = None,
        retry_failed: bool = False,
        progress: bool = True,
    ) -> pd.DataFrame:
        """Run what has not been run, and return one row for each fit.

        Args:
            results: A file to which results are added as they arrive, and from which a stopped study resumes.
            workers: The number of local processes; by default one for each core.
            cluster: A Dask client, a Dask cluster or a scheduler's address, to use instead.
            retry_failed: Run again the tasks that the file records as failed.
            progress: Show progress on standard error.

        >>> scenario = gcstan.Scenario("y ~ 1", lambda rng: pd.DataFrame({"y": rng.poisson(5, 50)}))
        >>> study = gcstan.Study({"poisson": scenario}, replications=2, method="laplace")
        >>> study.run("results.jsonl", workers=1, progress=False)["scenario"].tolist()
        ['poisson', 'poisson']
        """
        marks = {name: self._fingerprint(name) for name in self.scenarios}
        tasks = self._tasks()
        with nullcontext() if results is None else open_journal(results) as journal:
            done = _earlier_rows(journal.results, marks, results) if journal else {}
            if retry_failed:
                done = {task: rows for task, rows in done.items() if not any(row["failure"] for row in rows)}
            # Replication by replication, so that a study stopped early has covered every scenario.
            pending = sorted((task for task in tasks if task not in done), key=lambda task: task.replication)
            with (
                closing(run_tasks(self._replicator, pending, workers=workers, cluster=cluster)) as finished,
                tqdm(
                    desc="Study", total=len(tasks), initial=len(tasks) - len(pending), disable=not progress
                ) as bar,
            ):
                for task, outcome in finished:
                    rows = (
                        [failed_row(outcome)] * len(task.priors) if isinstance(outcome, Failure) else outcome
                    )
                    if journal:
                        journal.append(
                            Result(
                                gcstan_study=marks[task.scenario],
                                scenario=task.scenario,
                                replication=task.replication,
                                priors=list(task.priors),
                                rows=rows,
                            )
                        )
                    done[task] = rows
                    bar.update()
        return self._table({task: done[task] for task in tasks})

    @cached_property
    def _replicator(self) -> Replicator:
        grid = PriorGrid(self.priors)
        fits = len(self.scenarios) * int(self.replications) * grid.size
        limits.require(fits, limits.STUDY_FITS, "fits in the study", "Use fewer replications or priors.")
        sizes = limits.run_sizes(chains=self.chains, draws=self.draws, warmup=self.warmup)
        # The workers already fill the cores.
        settings = Settings(seed=whole_number("seed", self.seed, 0), cores=1, **sizes)
        return Replicator(dict(self.scenarios), grid.combinations(), self.method, settings, self.measure)

    def _tasks(self) -> list[Task]:
        """A data set's priors go together if their fits share work. Otherwise each fit is worth saving."""
        positions = tuple(range(len(self._replicator.combinations)))
        groups = (
            [positions] if engines.named(self.method).shares_work else [(position,) for position in positions]
        )
        return [Task(*task) for task in product(self.scenarios, range(1, self.replications + 1), groups)]

    def _fingerprint(self, name: str) -> str:
        """Check a scenario before any fitting. Its simulator is known by the data that it gives."""
        replicator, scenario = self._replicator, self.scenarios[name]
        mistakes = []
        for replication in range(1, _TRIALS + 1):
            try:
                data = replicator.simulate(name, replication)
                if fingerprint(data) != fingerprint(replicator.simulate(name, replication)):
                    raise ModelError("simulate must draw all its randomness from the generator it is given.")
                spec = scenario.specification(data)
                engines.check(spec, self.method, replicator.settings)
                Scorer(spec, data, scenario.truth)
                for combination in replicator.combinations:
                    with_priors(spec, combination)
            except DataError as error:
                # It may be chance, as when every count is zero.
                mistakes.append(error)
                continue
            except (FormulaError, ModelError) as error:
                raise type(error)(f"Scenario {name!r}: {error}") from error
            graphs = {label: (graph.ids, graph.edges) for label, graph in spec.graphs.items()}
            family = scenario.family, scenario.link
            model = spec.formulas, family, read_priors(scenario.priors), dict(scenario.truth), graphs
            fitting = self.method, vars(replicator.settings), replicator.combinations
            return fingerprint((__version__, fitting, definition(self.measure), model, data))
        raise DataError(f"Scenario {name!r}: {mistakes[0]}")

    def _table(self, done: Mapping[Task, list[dict[str, Any]]]) -> pd.DataFrame:
        spellings = [spelt(combination) for combination in self._replicator.combinations]
        table = pd.DataFrame(
            {"scenario": task.scenario, "replication": task.replication, **spellings[position], **row}
            for task, rows in done.items()
            for position, row in zip(task.priors, rows, strict=True)
        )
        for column, outcome in (("problems", "did not pass their checks"), ("failure", "failed")):
            table[column] = texts = table.pop(column)
            if len(found := texts[texts != ""]):
                message = f"{len(found):,} of {len(table):,} fits {outcome}; see the column {column!r}."
                warnings.warn(f"{message} The first: {found.iloc[0]}", GcstanWarning, stacklevel=3)
        return table


def _earlier_rows(
    results: list[Result], marks: Mapping[str, str], path: object
) -> dict[Task, list[dict[str, Any]]]:
    if changed := {r["scenario"] for r in results if r["gcstan_study"] != marks.get(r["scenario"])}:
        raise DataError(
            f"{path} holds results for {some(sorted(changed))} from another study: the simulator, model, "
            "priors, settings, measure or version of gcstan differ. Choose another file, or delete this one."
        )
    return {Task(r["scenario"], r["replication"], tuple(r["priors"])): r["rows"] for r in results}
