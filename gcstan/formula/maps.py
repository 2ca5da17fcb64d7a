"""Which graph each spatial term gets."""

from collections.abc import Mapping
from typing import Any

from gcstan.errors import ModelError, some
from gcstan.inputs.graph import Graph, is_neighbour_dict, read_graph
from gcstan.terms.request import Call


class Maps:
    """``graph=`` as the user gave it: one source for every term, or a dict of sources by region column."""

    def __init__(self, graph: Any) -> None:
        self._several = isinstance(graph, Mapping) and not is_neighbour_dict(graph)
        self._sources: Mapping[Any, Any] = graph if self._several else {} if graph is None else {None: graph}
        self._read: dict[tuple[Any, str], Graph] = {}

    def graph_for(self, call: Call) -> Graph:
        column = call.arguments[0].name
        if not isinstance(call.options.get("graph", ""), str):
            raise ModelError(f"{call.text}: graph must be a key of graph=, in quotes.")
        key = call.options.get("graph", column) if self._several else None
        if not self._sources:
            raise ModelError(f"{call.text} needs a graph of neighbouring regions. Pass graph= or --graph.")
        if key not in self._sources:
            raise ModelError(f"graph= has no entry {key!r} for {call.text}. It has {some(self._sources)}.")
        if not self._several and "graph" in call.options:
            raise ModelError(f"{call.text} names a graph, so graph= must be a dict of graphs by name.")
        if (key, column) not in self._read:
            self._read[key, column] = read_graph(self._sources[key], hint=column)
        return self._read[key, column]

    def refuse_unused(self) -> None:
        used = {key for key, _ in self._read}
        if unused := [key for key in self._sources if key not in used]:
            which = f"the graph for {some(unused)}" if self._several else "the graph"
            raise ModelError(f"No term uses {which}. Add a term such as mrf(region), or leave the graph out.")
