"""Every source of one map gives one graph, and a broken source gives a message that names the cause."""

import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import gcstan
from gcstan.errors import DataError, GcstanWarning
from gcstan.inputs.graph import is_neighbour_dict, read_graph

# A triangle, a pair and an island.
NEAR = {"10": ["2", "01"], "2": ["10", "01"], "01": ["10", "2"], "NA": ["Köln"], "Köln": ["NA"], "z": []}
IDS = list(NEAR)
MATRIX = np.array([[other in NEAR[node] for other in IDS] for node in IDS], dtype=int)
FRAME = pd.DataFrame(MATRIX, IDS, IDS)
PAIRS = [("10", "2"), ("2", "01"), ("01", "10"), ("NA", "Köln"), ("z", None)]


def inla(near):
    return f"{len(near)}\n" + "".join(f"{a} {len(b)} {' '.join(map(str, b))}\n" for a, b in near.items())


def gal(near):
    return "".join(f"{a} {len(b)}\n{' '.join(map(str, b))}\n" for a, b in near.items())


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, name="map.graph", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_graph(tmp_path / name, **options)

    return save_and_read


def assert_the_map(graph):
    assert graph.ids == ("01", "2", "10", "Köln", "NA", "z")
    assert graph.edges.tolist() == [[0, 1], [0, 2], [1, 2], [3, 4]]


EDGES = pd.DataFrame(PAIRS, columns=["from", "to"])
FILES = {
    "plain.graph": inla(NEAR),
    "windows.graph": inla(NEAR).replace("\n", "\r\n").encode("cp1252"),
    "wrapped.adj": inla(NEAR).replace(" ", "\n\t"),
    "one line.graph": inla(NEAR).replace("\n", " ").encode("utf-8-sig"),
    "comments.txt": "# made by hand\n" + inla(NEAR).replace("\n", " # note\n\n"),
    "old.gal": "6\n" + gal(NEAR),
    "geoda.GAL": "0 6 towns CODE\n" + gal(NEAR),
    "geoda.txt": "0 6 towns CODE\n" + gal(NEAR),
    "edges.csv": EDGES.to_csv(index=False),
    "row numbers.csv": EDGES.to_csv(sep=";"),
    "titled.csv": "Neighbours\n\n" + EDGES.assign(note="x").to_csv(index=False),
    "bare edges.txt": EDGES.to_csv(index=False, header=False, sep=" "),
    "edges.parquet": EDGES.to_parquet(),
    "matrix.csv": FRAME.to_csv(),
    "named corner.tsv": FRAME.rename_axis("id").to_csv(sep="\t"),
    "header only.csv": FRAME.to_csv(index=False),
}


@pytest.mark.filterwarnings("ignore:windows.graph is not Unicode")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FILES)
def test_files(read, name):
    assert_the_map(read(FILES[name], name))


@pytest.mark.parametrize(
    "source",
    [
        NEAR,
        {node: {node, *near} for node, near in NEAR.items()},
        PAIRS,
        PAIRS + [(b, a) for a, b in PAIRS],
        EDGES,
        FRAME,
        FRAME.iloc[::-1],
        FRAME.reset_index(),
        FRAME.reset_index(drop=True),
        FRAME.astype(bool),
        FRAME.div(FRAME.sum(axis=1).clip(lower=1), axis=0),
        np.diag(MATRIX.sum(axis=1)) - FRAME,
        nx.Graph(NEAR),
        nx.DiGraph(NEAR),
    ],
)
def test_objects(source):
    assert_the_map(read_graph(source))


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, sparse.csr_array, sparse.lil_matrix])
def test_unlabelled_matrices(form):
    assert_the_map(read_graph(form(MATRIX), id=IDS))
    assert read_graph(form(MATRIX), first=1).ids == tuple("123456")


@pytest.mark.filterwarnings("ignore:The weights matrix is not fully connected")
def test_libpysal():
    libpysal = pytest.importorskip("libpysal")
    weights = libpysal.weights.W(NEAR, silence_warnings=True)
    assert_the_map(read_graph(libpysal.graph.Graph.from_W(weights)))
    assert_the_map(read_graph(libpysal.graph.Graph.from_W(weights).adjacency.reset_index()))
    weights.transform = "r"
    assert_the_map(read_graph(weights))


def test_description_and_structure():
    graph = read_graph(NEAR)
    assert graph.components.tolist() == [0, 0, 0, 1, 1, 2]
    np.testing.assert_array_equal(graph.adjacency.toarray(), FRAME.loc[list(graph.ids), list(graph.ids)])
    assert graph.describe(graph.positions(["10", "01", "NA", "z", "Köln"], "region")) == (
        "6 regions, 4 edges, 3 components (sizes 3, 2, 1), 1 island ('z'), 1 region without data ('2')"
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("3\n1 1 2\n2 1 1\n", "announces 3 regions but lists 2"),
        ("3\n1 2 2\n2 2 1 3\n3 1 2\n", "entry for '1' on line 2"),
        ("2\n1 1 2\n2 1", "ends early.*line 3"),
        ("2\n1 one 2\n2 1 1\n", "Line 2 .* 'one' where the number of neighbours"),
        ("2\n1 1 2\n2 0\n", "not symmetric: '1' has the neighbour '2', but '2' does not have '1'"),
        ("2\n1 1 3\n2 0\n", "neighbour '3', which has no entry"),
        ("2\n1 0\n1 0\n", "more than one region with the id '1'"),
        ("99999999999\n1 0\n", "the limit is"),
        ("0\n", "no regions"),
        ("just\nwords\n", "not an INLA graph"),
    ],
)
def test_broken_files(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"a": ["b"], "b": []}, "not symmetric"),
        ({"a": "b", "b": "a"}, "must be a list"),
        (np.triu(MATRIX), "not symmetric"),
        ([(1, 2), (2, 1), (2, 3), (3, 2), (3, 4)], "'3' has the neighbour '4'"),
        (np.array([[0, 1, 2], [1, 0, 3], [2, 3, 0]]), "unequal weights"),
        (np.full((3, 3), np.nan), "missing or infinite"),
        (np.ones((3, 4)), "must be square"),
        (FRAME.rename(columns={"01": "X01"}), "'01' name only rows and 'X01' only columns"),
        (pd.DataFrame({"a": [1], "b": [2], "c": [3]}), "neither a square matrix"),
        ([(1, None), (2, None)], "No row of the edge list has two ids"),
        (pd.DataFrame({"from": [1, 2], "to": np.nan}), "Is a column empty"),
        (3.5, "float is not a graph"),
    ],
)
def test_broken_objects(source, message):
    with pytest.raises(DataError, match=message):
        read_graph(source)


def test_a_first_row_that_may_be_a_header_is_announced(read):
    with pytest.warns(GcstanWarning, match="read as a pair of regions"):
        assert read("a,b\nc,d\n", "edges.csv").ids == tuple("abcd")
    assert read("a,b\n1,2\n", "edges.csv").ids == ("1", "2")


@pytest.mark.parametrize(
    ("ids", "labels", "cause"),
    [
        (["06037", "06059"], ["6037", "6059"], "leading zeros.*'6037' here, '06037' on the map"),
        (["Bonn", "Ulm"], ["BONN", "Ulm"], "upper and lower case"),
        (["Köln", "Ulm"], ["Koln"], "accents"),
        (["DE01", "DE02"], ["1", "2"], "prefix"),
        (["1", "2", "3"], ["0", "1", "2"], "counts from 1.*--first 0"),
        (["0", "1", "2"], ["1", "2", "3"], "counts from 0.*--first 1"),
        (["1", "2"], ["1", "NA"], "missing value"),
        (["1", "2"], ["Bonn", "Ulm"], "names and codes"),
        (["a", "b", "c"], ["a", "b", "d"], "'d'. The map's ids without data: 'c'"),
    ],
)
def test_a_mismatch_gives_its_likely_cause(ids, labels, cause):
    with pytest.raises(DataError, match=cause):
        read_graph({name: [] for name in ids}).positions(labels, "region")


def test_a_graph_counted_from_zero_follows_the_table(read):
    graph = read(inla({0: [1], 1: [0, 2], 2: [1], 3: []}))

    def ids(regions, graph=graph):
        data = pd.DataFrame({"y": 1, "region": regions})
        return gcstan.Model("y ~ mrf(region)", data, graph=graph).specification.terms[0].graph.ids

    assert ids([0, 1, 2]) == tuple("0123")
    assert ids([1, 2, 4]) == tuple("1234")
    with pytest.raises(DataError, match=r"neither 0 nor 4.*--first"):
        ids([1, 2, 3])
    assert ids([1, 2, 3], read_graph(graph, first=1)) == tuple("1234")


def test_one_graph_is_told_from_several():
    assert is_neighbour_dict(NEAR)
    for source in ("map.graph", NEAR, PAIRS, MATRIX, FRAME, read_graph(NEAR)):
        assert not is_neighbour_dict({"region": source})


def test_published_graphs(shared):
    for name, edges, components in (
        ("larynx/germany.graph", 1416, 1),
        ("scotland/scotland_islands.graph", 126, 4),
        ("nc_sids/ncCR85.gal", 246, 1),
        ("nc_sids/ncCC89.gal", 197, 3),
    ):
        graph = read_graph(shared / "data" / name)
        assert (len(graph.edges), graph.components.max() + 1) == (edges, components)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    ids=st.lists(st.text("0123abÉ_", min_size=1, max_size=4), min_size=1, max_size=9, unique=True),
    seed=st.integers(0, 1000),
)
def test_any_graph_survives_any_form_and_order(tmp_path_factory, ids, seed):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.random((len(ids), len(ids))) < 0.4, 1)
    matrix = pd.DataFrame(upper | upper.T, ids, ids).astype(int)
    near = {a: list(rng.permutation(matrix.columns[matrix[a] == 1])) for a in rng.permutation(ids)}
    pairs = [(a, b) for a in near for b in near[a] or [None if upper.any() else a]]
    folder = tmp_path_factory.getbasetemp()
    contents = {
        "any.graph": inla(near),
        "any.gal": f"{len(ids)}\n{gal(near)}",
        "any.csv": pd.DataFrame(pairs, columns=["from", "to"]).to_csv(index=False),
    }
    for name, content in contents.items():
        (folder / name).write_text(content, encoding="utf-8")
    for source in (near, pairs, matrix, *(folder / name for name in contents)):
        graph = read_graph(source)
        order = graph.positions(ids, "region")
        np.testing.assert_array_equal(graph.adjacency.toarray()[np.ix_(order, order)], matrix)
        assert graph.ids == read_graph(near).ids


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    pieces=st.lists(st.sampled_from([*"0123  ,,\n\n#", "a", "from", "-1"]), max_size=24),
    suffix=st.sampled_from([".graph", ".gal", ".csv"]),
)
def test_any_text_is_read_or_refused(tmp_path_factory, pieces, suffix):
    path = tmp_path_factory.getbasetemp() / f"noise{suffix}"
    path.write_text("".join(pieces))
    with warnings.catch_warnings(action="ignore", category=GcstanWarning):
        try:
            graph = read_graph(path)
        except DataError:
            return
    assert (graph.edges[:, 0] < graph.edges[:, 1]).all()
    assert graph.adjacency.nnz == 2 * len(graph.edges)
