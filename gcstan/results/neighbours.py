"""Which of the fitted rows lie next to each other, in time or on a map."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gcstan.arrays import Floats, Ints, Mask
from gcstan.errors import DataError, ModelError, some
from gcstan.inputs import table
from gcstan.inputs.graph import Graph, read_graph
from gcstan.results.covariates import covariates
from gcstan.results.residuals import Column, row_values, some_observations
from gcstan.specification import Specification
from gcstan.terms.groups import GroupEffects
from gcstan.terms.mrf import MapTerm

_TIME_NAME = re.compile(r"(?i)(.*[\W_])?(t|time|date|year|quarter|month|week|day|hour|period|visit)s?")
# Under any other name, a column is a time if its rows are spread evenly over at least so many whole steps.
_FEWEST_STEPS = 20
# A sample of a long series or a large map keeps runs of so many times or regions.
_RUN = 100


class Coded(NamedTuple):
    """A column as positions: among its times in order, among a graph's regions, or among its groups."""

    name: str
    codes: Ints
    size: int
    graph: Graph | None = None


@dataclass(frozen=True)
class Neighbours:
    """Successive times or adjoining regions, over all the rows or within each stratum.

    A *cell* holds the observations of one time or region in one stratum.
    """

    units: Coded
    strata: Coded | None = None

    @property
    def kind(self) -> str:
        return "time" if self.units.graph is None else "space"

    @property
    def label(self) -> str:
        return self.units.name + ("" if self.strata is None else f" within {self.strata.name}")

    def sample(self, weights: Floats, most: int, rng: np.random.Generator) -> Ints:
        """The rows of about ``most`` observations at most, chosen so that they keep their neighbours."""
        strata, kept = 1 if self.strata is None else self.strata.size, weights > 0
        excess = -(-min(int(kept.sum()), strata * self.units.size) // most)
        if self.strata is not None and excess > 1:
            kept &= _every(min(excess, strata), 1, self.strata)
        if excess > strata:
            kept &= _every(-(-excess // strata), _RUN, self.units)
        rows = np.flatnonzero(kept)
        return rows[some_observations(weights[rows], most, rng)]

    def cells(self, positions: Ints) -> tuple[Ints, Ints]:
        """The cell of each of these rows, and the two ends of each pair of neighbouring cells."""
        size, strata = self.units.size, 0 if self.strata is None else self.strata.codes[positions]
        keys, cells = np.unique(strata * size + self.units.codes[positions], return_inverse=True)
        stratum, unit = np.divmod(keys, size)
        if self.units.graph is None:
            earlier = np.flatnonzero(stratum[1:] == stratum[:-1])
            return cells, np.array([earlier, earlier + 1])
        own, regions = self.units.graph.adjacency[unit].nonzero()
        others = pd.Index(keys).get_indexer(stratum[own] * size + regions)
        return cells, np.array([own, others])[:, others > own]


def of_model(spec: Specification) -> list[Neighbours]:
    """Along every time and every map that the model reads."""
    times, maps = model_times(spec), _model_maps(spec)
    return [*_crossed(spec, times, _series(spec, maps) if times else []), *_crossed(spec, maps, times)]


def requested(
    spec: Specification,
    time: Column | None,
    region: Column | None,
    graph: Any,
    by: Column | None,
    data: table.TableSource | None,
) -> list[Neighbours]:
    """Along the time and the map that the user names, or else along those of the model."""
    named_time, named_map = time is not None, region is not None or graph is not None
    times = model_times(spec) if time is None else [_as_time(row_values(spec, time, data, name="time"))]
    maps = [_given_map(spec, region, graph, data)] if named_map else _model_maps(spec)
    series, periods = _series(spec, maps), times
    if by is not None:
        series = periods = [_as_groups(row_values(spec, by, data, name="by", ids=True).to_frame())]
    found = [
        *_crossed(spec, times if named_time or not named_map else [], series),
        *_crossed(spec, maps if named_map or not named_time else [], periods),
    ]
    if not found:
        raise ModelError(
            "The model has no time and no map to check along. Name a time with time= (--time), or regions "
            "with region= and graph= (--region, --graph)."
        )
    return found


def model_times(spec: Specification) -> list[Coded]:
    return [_as_time(values) for values in time_columns(spec)]


def time_columns(spec: Specification) -> Iterator[pd.Series]:
    """The times of terms; then covariates that are dates, are named as times, or step evenly; the index."""
    timelines = (getattr(term, "timeline", None) for term in spec.terms)
    stepped = [line.axis.expression.column for line in timelines if line is not None]
    read = [column for part in (*covariates(spec), *spec.terms) for column in part.columns]  # type: ignore[attr-defined]
    found = [
        spec.data[column]
        for column in dict.fromkeys([*stepped, *read])
        if column in spec.data and (column in stepped or is_time(spec.data[column]))
    ]
    if isinstance(index := spec.data.index, pd.DatetimeIndex) and not found and not index.hasnans:
        found.append(pd.Series(index, name=str(index.name or "index")))
    yield from found


def region_column(spec: Specification, remedy: str) -> str:
    """The column that a map is for when the user does not say: the maps', or else the groups'."""
    mapped = [term.column for term in spec.terms if isinstance(term, MapTerm)]
    columns = list(dict.fromkeys(mapped or [own[0] for own in _group_columns(spec) if len(own) == 1]))
    if len(columns) != 1:
        cause = f"The regions may be those of {some(columns)}" if columns else "The model has no regions"
        raise ModelError(f"{cause}. {remedy}")
    return columns[0]


def _crossed(spec: Specification, units: list[Coded], strata: list[Coded]) -> Iterator[Neighbours]:
    alone = [p.variables[0] for p in spec.predictors[0].linear.products if len(p.variables) == 1]
    factors = [variable.expression.column for variable in alone if variable.levels is not None]
    for own in units:
        # A coefficient for each level leaves nothing in the level's residuals together.
        if own.name not in factors:
            yield Neighbours(own)
        yield from (Neighbours(own, other) for other in strata if other.name != own.name)


def is_time(values: pd.Series) -> bool:
    kind, named = values.dtype.kind, _TIME_NAME.fullmatch(str(values.name))
    if kind == "O":
        return bool(named) and not _numbers(values.unique()).hasnans
    if kind == "M" or named:
        return True
    if kind != "i" or not _FEWEST_STEPS <= (span := int(values.max()) - int(values.min()) + 1) <= len(values):
        return False
    return len(values) % span == 0 and np.ptp(np.bincount(values - values.min())) == 0


def _numbers(labels: Any) -> pd.Series:
    return pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce")


def _as_time(values: pd.Series) -> Coded:
    name, (codes, distinct) = str(values.name), pd.factorize(values, sort=True)
    _require_complete(name, codes < 0)
    if values.dtype.kind == "O":
        # The ids of groups are text, whatever they spell.
        typed = _numbers(distinct)
        if typed.hasnans:
            typed = table.typed(pd.DataFrame({name: distinct}, dtype=object), name)
        if typed.dtype.kind != "O":
            codes = pd.factorize(typed, sort=True)[0][codes]
        elif not isinstance(values.dtype, pd.CategoricalDtype):
            raise DataError(
                f"{name!r} holds labels such as {some(distinct[:3])}. A time is numbers or dates."
            )
    return Coded(name, codes, len(distinct))


def _require_complete(name: str, missing: Mask) -> None:
    if missing.any():
        raise DataError(f"{name!r} is missing in {missing.sum():,} of the rows. Fill it in.")


def _as_groups(columns: pd.DataFrame) -> Coded:
    codes = columns.groupby(list(columns), sort=False).ngroup().to_numpy()
    return Coded(":".join(columns), codes, int(codes.max()) + 1)


def _on_graph(values: pd.Series, graph: Graph) -> Coded:
    name, (codes, distinct) = str(values.name), pd.factorize(values)
    labels = table.labels(pd.DataFrame({name: distinct}), name)
    graph = graph.for_regions(labels, name)
    return Coded(name, graph.positions(labels, name)[codes], len(graph.ids), graph)


def _model_maps(spec: Specification) -> list[Coded]:
    graphs = {term.column: term.graph for term in reversed(spec.terms) if isinstance(term, MapTerm)}
    # Rows without exposure need not be on the map, and hold no observation.
    filled = np.where(spec.empty, np.argmin(spec.empty), np.arange(len(spec.data)))
    data = spec.data.iloc[filled] if graphs and spec.empty.any() else spec.data
    return [_on_graph(data[column], graph) for column, graph in reversed(graphs.items())]


def _given_map(
    spec: Specification, region: Column | None, graph: Any, data: table.TableSource | None
) -> Coded:
    if region is None:
        region = region_column(spec, "Name the graph's column with region= (--region).")
    values = row_values(spec, region, data, name="region", ids=True)
    if graph is not None:
        return _on_graph(values, read_graph(graph, hint=str(values.name)))
    for own in _model_maps(spec):
        if own.name == values.name:
            return own
    raise ModelError(f"The model has no map of {values.name!r}. Pass its neighbours as graph= (--graph).")


def _group_columns(spec: Specification) -> list[tuple[str, ...]]:
    return list(dict.fromkeys(term.factors for term in spec.terms if isinstance(term, GroupEffects)))


def _series(spec: Specification, maps: list[Coded]) -> list[Coded]:
    """The regions and groups, each of which may be followed through time."""
    mapped = [(own.name,) for own in maps]
    return maps + [_as_groups(spec.data[list(own)]) for own in _group_columns(spec) if own not in mapped]


def _every(step: int, run: int, column: Coded) -> Mask:
    """The rows in every ``step``-th run of the column's values."""
    return np.asarray((np.arange(column.size) // run % step == 0)[column.codes])
