"""Bayesian additive regression for under- and over-dispersed counts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gcstan import priors
    from gcstan.errors import GcstanError, GcstanWarning
    from gcstan.families.distribution import gammacount
    from gcstan.fitted import Fit, load
    from gcstan.inputs.graph import Graph, read_graph
    from gcstan.inputs.table import read_table
    from gcstan.model import Model, fit
    from gcstan.results.compare import compare
    from gcstan.results.standardisation import expected_counts
    from gcstan.studies.scenario import Scenario
    from gcstan.studies.study import Study
    from gcstan.studies.studyfile import read_study

__version__ = "0.1.0"
__all__ = [
    "Fit",
    "GcstanError",
    "GcstanWarning",
    "Graph",
    "Model",
    "Scenario",
    "Study",
    "compare",
    "expected_counts",
    "fit",
    "gammacount",
    "load",
    "priors",
    "read_graph",
    "read_study",
    "read_table",
]

# Names load on first use, so that the command line starts without the numerical libraries.
_HOMES = {
    "Fit": "fitted",
    "GcstanError": "errors",
    "GcstanWarning": "errors",
    "Graph": "inputs.graph",
    "Model": "model",
    "Scenario": "studies.scenario",
    "Study": "studies.study",
    "compare": "results.compare",
    "expected_counts": "results.standardisation",
    "fit": "model",
    "gammacount": "families.distribution",
    "load": "fitted",
    "read_graph": "inputs.graph",
    "read_study": "studies.studyfile",
    "read_table": "inputs.table",
}


def __getattr__(name: str) -> Any:
    if name == "priors":
        return import_module("gcstan.priors")
    if name in _HOMES:
        return getattr(import_module(f"gcstan.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'gcstan' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
