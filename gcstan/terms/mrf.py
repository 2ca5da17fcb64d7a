"""``mrf(region)``: an ICAR field on a map, alone or mixed with independent effects (BYM2)."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.arrays import Ints, Sparse
from gcstan.inputs.graph import Graph
from gcstan.inputs.table import labels
from gcstan.priors.mixing import PCMix
from gcstan.terms.basis import BasisTerm, with_trends
from gcstan.terms.covariances import VarianceShare
from gcstan.terms.icar import Icar
from gcstan.terms.penalties import identity, independent, indicators
from gcstan.terms.request import Request


class MapTerm(BasisTerm):
    """A term with effects for every region of a graph, whether it has rows or not."""

    # What kind of field it is, in words.
    model: str
    column: str
    graph: Graph
    regions_with_rows: Ints

    def region_basis(self, data: pd.DataFrame) -> Sparse:
        return indicators(region_positions(self.graph, self.column, data), len(self.graph.ids))

    @property
    def regions(self) -> pd.Index:
        return pd.Index(self.graph.ids, name=self.column)

    def summary(self) -> str:
        return f"{self.model} on {self.graph.describe(self.regions_with_rows)}"


class MarkovField(MapTerm):
    layout, noun, title = "map", "field", "An ICAR field on a map"

    @property
    def own_columns(self) -> tuple[str, ...]:
        return (self.column,)

    def basis(self, data: pd.DataFrame) -> Sparse:
        return self.region_basis(data)

    def grid(self) -> tuple[pd.Index, Sparse]:
        return self.regions, identity(len(self.graph.ids))


def region_positions(graph: Graph, column: str, data: pd.DataFrame) -> Ints:
    return graph.positions(labels(data, column), column)


def read_map(request: Request) -> tuple[str, Graph, Ints]:
    """The region column, its graph, and the regions that have rows."""
    column, graph = request.id_column(0), request.context.graph_for(request.call)
    graph = graph.for_regions(labels(request.context.data, column), column)
    return column, graph, np.unique(region_positions(graph, column, request.rows))


def build_mrf(request: Request) -> MarkovField:
    bym2 = request.choice("model", ("icar", "bym2"), default="icar") == "bym2"
    scale = request.flag("scale", default=True)
    if bym2 and not scale:
        raise request.error("BYM2 is always scaled, or its mix would not be a share of the variance.")
    column, graph, with_rows = read_map(request)
    icar, sd, size = Icar(graph, scale=scale), request.sd(), len(graph.ids)
    model = "BYM2" if bym2 else "scaled ICAR" if scale else "unscaled ICAR"
    blocks = (icar.penalty.scaled_block(sd),)
    term = MarkovField(
        request.label, blocks, (sd,), request.by, identity(size), model, column, graph, with_rows
    )
    return with_trends(_mixed(term, icar, request) if bym2 else term, request)


def _mixed(term: MarkovField, icar: Icar, request: Request) -> MarkovField:
    """Share the variance with independent effects (Riebler, Sørbye, Simpson and Rue 2016)."""
    (sd,), mix = term.hyperparameters, request.hyperparameter("mix", PCMix(0.5, 2 / 3).on(*icar.spectrum))
    blocks = tuple(
        penalty.block(VarianceShare(penalty.rank, penalty.log_determinant, structured), sd, mix)
        for penalty, structured in ((icar.penalty, True), (independent(term.size), False))
    )
    expansion = sparse.hstack([term.expansion] * 2, format="csr")
    return replace(term, blocks=blocks, hyperparameters=(sd, mix), expansion=expansion)
