"""The fit as ArviZ's DataTree. Importing this imports xarray."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gcstan import __version__, limits
from gcstan.arrays import Floats, Ints
from gcstan.engines.draws import Draws
from gcstan.errors import GcstanWarning, ModelError
from gcstan.results.criteria import observations
from gcstan.results.deferred import Deferred, lazily
from gcstan.results.effects import effect_draws
from gcstan.results.influence import coefficient_priors
from gcstan.results.quantities import all_draws
from gcstan.results.rows import RowDraws
from gcstan.results.summary import parameter_draws
from gcstan.results.tables import pooled
from gcstan.simulation import prior_draws
from gcstan.specification import Specification
from gcstan.terms.base import Term

SAMPLE_DIMENSIONS = ("chain", "draw")
_RESERVED = (*SAMPLE_DIMENSIONS, "sample", "", ".")
# Unless asked, weighted rows are repeated only up to this many draws × observations.
_MOST_REPEATED_VALUES = 50_000_000
# Independent draws of the prior: enough for a density plot.
_PRIOR_DRAWS = 1000
_INSTEAD = "ArviZ needs them all at once; criteria(), pit() and plot() of the fit do not."


def groups(
    spec: Specification, draws: Draws, terms: Iterable[Term]
) -> tuple[dict[str, xr.Dataset], dict[str, str]]:
    """ArviZ's groups, with the effects of these terms, and the name of each term's variable."""
    shape = draws.coefficients.shape[:2]
    samples = {name: np.arange(length) for name, length in zip(SAMPLE_DIMENSIONS, shape, strict=True)}
    taken = set(_RESERVED)
    variables: dict[str, Any] = {
        _claim(label, taken): (SAMPLE_DIMENSIONS, values)
        for label, values in parameter_draws(spec, draws).items()
    }
    coordinates, names = dict(samples), {}
    for term in terms:
        index, values = effect_draws(spec, draws, term)
        names[term.label] = _claim(term.label, taken)
        name = "_".join(str(level) for level in index.names)
        points = _coordinate(index)
        # Terms over the same regions or levels share a dimension.
        if (
            name in SAMPLE_DIMENSIONS
            or name not in coordinates
            or coordinates[name].tolist() != points.tolist()
        ):
            name = _claim(f"{term.label}_dim" if None in index.names or name in taken else name, taken)
            coordinates[name] = points
        variables[names[term.label]] = ((*SAMPLE_DIMENSIONS, name), values.reshape(*shape, -1))
    attributes = {
        "inference_library": "gcstan",
        "inference_library_version": __version__,
        "method": draws.method,
    }
    made = {
        "posterior": xr.Dataset(variables, coordinates, attributes),
        "observed_data": _observed(spec, np.flatnonzero(spec.likelihood.observed)),
    }
    if draws.sample_stats:
        stats = {name: (SAMPLE_DIMENSIONS, values) for name, values in draws.sample_stats.items()}
        made["sample_stats"] = xr.Dataset(stats, samples)
        if "diverging" in stats:
            made["sample_stats"]["diverging"] = made["sample_stats"]["diverging"].astype(bool)
    return made, names


def inference_data(
    rows: RowDraws, *, log_likelihood: bool | None, posterior_predictive: bool | None
) -> xr.DataTree:
    """The prior, and the two groups of draws × rows, are computed when they are first read."""
    spec = rows.specification
    made, _ = groups(spec, rows.draws, spec.terms)
    posterior, prior = made["posterior"], _Prior(spec, rows.draws.seed)
    samples = {name: posterior[name].to_numpy() for name in SAMPLE_DIMENSIONS}
    made["log_prior"] = xr.Dataset(_log_priors(spec, rows.draws), samples)
    variables = {
        name: (
            own.dims,
            Deferred(partial(prior.draws, str(name), own.shape[2:]), (1, _PRIOR_DRAWS, *own.shape[2:])),
        )
        for name, own in posterior.items()
    }
    made["prior"] = lazily(
        xr.Dataset(variables, {**posterior.coords, "chain": [0], "draw": np.arange(_PRIOR_DRAWS)})
    )
    copies, draws = observations(spec.likelihood), len(rows.coefficients)
    total = int(copies.sum())
    is_modest = total <= max(len(copies), _MOST_REPEATED_VALUES // draws)
    log_likelihood = is_modest if log_likelihood is None else log_likelihood
    posterior_predictive = is_modest if posterior_predictive is None else posterior_predictive
    if log_likelihood or posterior_predictive:
        if not is_modest:
            limits.require_draws(draws, total, "observations, as the weights count them", _INSTEAD)
        # ArviZ knows no weights, so a weighted row is repeated.
        positions = np.repeat(np.arange(len(copies)), copies)
        shape = (*rows.draws.coefficients.shape[:2], len(positions))
        made["observed_data"] = _observed(spec, positions)
    if log_likelihood:
        values = Deferred(partial(_log_likelihood, rows, positions), shape)
        made["log_likelihood"] = lazily(_by_row(spec, positions, values, samples))
    if posterior_predictive:
        counts = Deferred(partial(_counts, rows, positions), shape, np.int64)
        made["posterior_predictive"] = lazily(_by_row(spec, positions, counts, samples))
    return xr.DataTree.from_dict(made)


@dataclass
class _Prior:
    """One joint sample, which all the variables of the group share."""

    spec: Specification
    seed: int

    def draws(self, name: str, shape: tuple[int, ...]) -> Floats:
        return np.full((_PRIOR_DRAWS, *shape), np.nan) if self._sample is None else self._sample[name].values

    @cached_property
    def _sample(self) -> xr.Dataset | None:
        try:
            # The tails of a shrinkage prior may overflow.
            with np.errstate(all="ignore"):
                draws = prior_draws(self.spec, _PRIOR_DRAWS, self.seed)
                return groups(self.spec, draws, self.spec.terms)[0]["posterior"]
        except ModelError as error:
            # An error would stop the other groups from being loaded or written.
            warnings.warn(f"The prior group of idata is NaN. {error}", GcstanWarning, stacklevel=2)
            return None


def _log_priors(spec: Specification, draws: Draws) -> dict[str, Any]:
    """Top-level priors only, as power-scaling asks: those of effects and shrunk slopes are hierarchical."""
    priors = list(coefficient_priors(spec, draws))
    for own, values in zip(spec.hyperparameters, pooled(draws.hyperparameters).T, strict=True):
        priors.append((own.label, own.prior, values))
    taken, shape = set(_RESERVED), draws.coefficients.shape[:2]
    return {
        _claim(label, taken): (SAMPLE_DIMENSIONS, prior.logpdf(values).reshape(shape))
        for label, prior, values in priors
    }


def _counts(rows: RowDraws, positions: Ints) -> Floats:
    limits.require_draws(len(rows.coefficients), len(positions), "observations", _INSTEAD)
    return all_draws(rows, "count", positions)


def _log_likelihood(rows: RowDraws, positions: Ints) -> Floats:
    limits.require_draws(len(rows.coefficients), len(positions), "observations", _INSTEAD)
    values = np.empty((len(rows.coefficients), len(positions)))
    for where, likelihood, parameters in rows.chunks(positions):
        values[:, where] = likelihood.log_likelihood_many(parameters)
    return values


def _observed(spec: Specification, positions: Ints) -> xr.Dataset:
    # ArviZ tells counts from continuous data by their type.
    return _by_row(spec, positions, spec.likelihood.counts[positions].astype(np.int64), {})


def _by_row(spec: Specification, positions: Ints, values: Any, samples: dict[str, Ints]) -> xr.Dataset:
    """Rows keep their labels, unless some are repeated."""
    index = spec.data.index[positions]
    labels = _coordinate(index) if index.is_unique else np.arange(len(index))
    return xr.Dataset({"y": ((*samples, "row"), values)}, {**samples, "row": labels})


def _claim(label: str, taken: set[str]) -> str:
    """A name that netCDF allows and that nothing else in the group has."""
    name = label.replace("/", "÷")
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _coordinate(index: pd.Index) -> Any:
    """Numbers and naive dates as they are, and everything else as text, which netCDF can hold."""
    if isinstance(index, pd.MultiIndex):
        return pd.Index([", ".join(map(str, point)) for point in index], dtype=object)
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufM":
        return index.to_numpy()
    return pd.Index([str(point) for point in index], dtype=object)
