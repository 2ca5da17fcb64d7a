"""Read a study from TOML. The file holds data and checked expressions only, so reading it runs no code."""

import os
import tomllib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from gcstan.errors import DataError, GcstanError, ModelError, some, suggestion, whole_number
from gcstan.formula.build import build_specification
from gcstan.formula.columns import id_columns
from gcstan.formula.reader import Side, read_formula, read_predictor
from gcstan.inputs.graph import Graph, read_graph
from gcstan.inputs.table import read_table
from gcstan.studies.scenario import Scenario, Truth, check_truth
from gcstan.studies.simulation import DISTRIBUTIONS, RandomColumn, Simulation
from gcstan.studies.study import Study
from gcstan.terms.registry import ID_ARGUMENTS
from gcstan.terms.request import Call

MOST_ROWS = 10_000_000
_MODEL = dict.fromkeys(("formula", "family", "link", "dispersion", "zero"), str)
_SCENARIO = _MODEL | {"rows": int, "data": str, "graph": str, "covariates": dict, "truth": dict, "fit": dict}
_FIT = _MODEL | {"priors": dict, "truth": dict}
_STUDY = {
    **dict.fromkeys(("replications", "seed", "chains", "draws", "warmup"), int),
    **dict.fromkeys(("priors", "defaults", "scenarios"), dict),
    "method": str,
}
_KINDS = {int: "a whole number", str: "text", dict: "a table"}


def read_study(path: str | os.PathLike[str]) -> Study:
    """The study that a TOML file describes. Paths in it are relative to its folder.

    >>> list(gcstan.read_study("examples/study.toml").scenarios)
    ['under-dispersed', 'over-dispersed']
    """
    path = Path(path).expanduser()
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise DataError(f"{path} is not valid TOML: {error}") from error
    _check(content, _STUDY, "The study", required=("replications", "scenarios"))
    defaults = _check(content.pop("defaults", {}), _SCENARIO, "[defaults]")
    scenarios = {}
    for name, own in content.pop("scenarios").items():
        try:
            scenarios[name] = _scenario(_over(defaults, _check(own, _SCENARIO, "It")), path.resolve().parent)
        except GcstanError as error:
            raise type(error)(f"Scenario {name!r}: {error}") from error
    return Study(scenarios, **content)


def _check(table: Any, kinds: Mapping[str, type], subject: str, required: tuple[str, ...] = ()) -> Any:
    if not isinstance(table, dict):
        raise ModelError(f"{subject} must be a table.")
    for key, value in table.items():
        if key not in kinds:
            hint = suggestion(key, list(kinds))
            raise ModelError(f"{subject} has no setting {key!r}.{hint} The settings are {', '.join(kinds)}.")
        if type(value) is not kinds[key]:
            raise ModelError(f"{key} must be {_KINDS[kinds[key]]}, not {value!r}.")
    if missing := [key for key in required if key not in table]:
        raise ModelError(f"{subject} needs {some(missing)}.")
    return table


def _over(defaults: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A scenario's settings replace the defaults, and its tables add to theirs."""
    tables = {key: defaults.get(key, {}) | value for key, value in own.items() if isinstance(value, dict)}
    return defaults | own | tables


def _scenario(settings: dict[str, Any], folder: Path) -> Scenario:
    _check(settings, _SCENARIO, "It", required=("formula", "truth"))
    check_truth(settings["truth"])
    true_model = {key: settings[key] for key in _MODEL if key in settings}
    fitted = true_model | _check(settings.get("fit", {}), _FIT, "Its table 'fit'")
    graph = folder / settings["graph"] if "graph" in settings else None
    options = {key: value for key, value in true_model.items() if key != "formula"}
    simulation = Simulation(
        settings["formula"],
        partial(build_specification, graph=_graph_if_used(graph, true_model), **options),
        settings["truth"],
        _table(settings, folder, _ids(true_model) | _ids(fitted)),
        tuple(_covariate(*item) for item in settings.get("covariates", {}).items()),
    )
    # Another model's labels need not mean the same, so it is scored only on the truths that it states.
    if all(fitted.get(key) == true_model.get(key) for key in _MODEL):
        fitted.setdefault("truth", _scored(settings["truth"]))
    return Scenario(simulate=simulation, graph=_graph_if_used(graph, fitted), **fitted)


def _scored(truth: Truth) -> Truth:
    """Smooths and maps are centred when fitted, which moves the intercept beside them from its true value."""
    centred = any(isinstance(value, str) and "|" not in label for label, value in truth.items())
    return {label: value for label, value in truth.items() if not (centred and label.endswith("Intercept"))}


def _sides(model: Mapping[str, Any]) -> list[Side]:
    further = [read_predictor(model[key], key) for key in ("dispersion", "zero") if key in model]
    return [read_formula(model["formula"])[1], *further]


def _graph_if_used(graph: Path | None, model: Mapping[str, Any]) -> Graph | None:
    """Read once and here, since a cluster's workers may not see the file."""
    calls = [atom for side in _sides(model) for atom in side.atoms.values() if isinstance(atom, Call)]
    regions = [call.arguments[0].name for call in calls if call.name in ID_ARGUMENTS and call.arguments]
    return read_graph(graph, hint=regions[0]) if graph and regions else None


def _ids(model: Mapping[str, Any]) -> set[str]:
    return id_columns(read_formula(model["formula"])[0], _sides(model))


def _table(settings: Mapping[str, Any], folder: Path, ids: set[str]) -> pd.DataFrame:
    if ("rows" in settings) == ("data" in settings):
        raise ModelError("It needs either 'rows', a number, or 'data', a file of covariates.")
    if "data" in settings:
        return read_table(folder / settings["data"], text=ids)
    if whole_number("rows", settings["rows"], 1) > MOST_ROWS:
        raise ModelError(f"rows can be at most {MOST_ROWS:,}.")
    return pd.DataFrame(index=pd.RangeIndex(settings["rows"]))


def _covariate(name: str, settings: Any) -> RandomColumn:
    named = list(settings.keys() - {"per"}) if isinstance(settings, dict) else []
    if len(named) != 1 or named[0] not in DISTRIBUTIONS or not isinstance(settings.get("per", ""), str):
        raise ModelError(
            f"The covariate {name!r} needs one distribution, as in {{ uniform = [-3, 3] }}. "
            f"The distributions are {', '.join(DISTRIBUTIONS)}."
        )
    given = settings[named[0]]
    return RandomColumn(
        name, named[0], tuple(given) if isinstance(given, list) else (given,), settings.get("per")
    )
