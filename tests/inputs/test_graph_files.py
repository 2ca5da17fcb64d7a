"""Other programs' neighbour files, tables as people save them, and ids for regions that have only numbers."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gcstan
from gcstan.cli import main
from gcstan.errors import DataError, GcstanWarning
from gcstan.inputs.graph import read_graph

pytestmark = pytest.mark.filterwarnings("error::gcstan.errors.GcstanWarning")

# The chain 1-2-4, and the island 3.
NUMBERED = {
    "comments.graph": "#map\n4#regions\n1 1 2 #first\n2 2 1#wraps\n4\n3 0 # 1 2\n4 1 2#\n",
    "zero.graph": "4\n0 1 1\n1 2 0 3\n2 0\n3 1 1\n",
    "map.gal": "0 4 towns ID\n1 1\n2\n2 2\n1 4\n3 0\n\n4 1\n2\n",
    "map.gwt": "0 4 my towns ID\n1 2 1\n2 1 0.5\n2 4 0.5\n4 2 1\n",
    "old.GWT": "4\n1 2 1\n2 1 1\n2 4 1\n3 3 0\n4 2 1\n1 4 0\n",
    "gwt.txt": "0 4 towns ID\n1 2 1\n2 1 1\n2 4 1\n4 2 1\n",
    "bugs.txt": "Towns\nlist( num = c(1, 2, 0, 1\n),\nadj = c(\n2, # one\n1, 4,\n2\n),\nsumNumNeigh = 4)",
    "dput.R": "list(adj = c(2L, 1L, 4L, 2L), weights = c(1, 1, 1, 1), num = c(1:2, 0L, 1L))",
    "dump.R": '"num" <-\nc(1, 2, 0, 1)\n"adj" <-\nc(2, 1, 4, 2)\n',
    "edges.csv": "from,to\n1,2\n4,2\n3,\n",
    "matrix.csv": "0,1,0,0\n1,0,0,1\n0,0,0,0\n0,1,0,0\n",
    "labelled.csv": ",1,2,3,4\n1,0,1,0,0\n2,1,0,0,1\n3,0,0,0,0\n4,0,1,0,0\n",
}
TOWNS = ["Ulm", "Bonn", "Sylt", "Köln"]
MATRIX = pd.DataFrame([[0, 1, 0, 0], [1, 0, 0, 1], [0, 0, 0, 0], [0, 1, 0, 0]], TOWNS, TOWNS)


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, name, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_graph(tmp_path / name, **options)

    return save_and_read


def assert_the_towns(graph):
    assert graph.ids == ("Bonn", "Köln", "Sylt", "Ulm")
    assert graph.edges.tolist() == [[0, 1], [0, 3]]
    assert graph.islands == ("Sylt",)


@pytest.mark.parametrize("name", NUMBERED)
def test_numbered_files_with_and_without_labels(read, name):
    graph = read(NUMBERED[name], name, first=1)
    assert (graph.ids, graph.edges.tolist()) == (tuple("1234"), [[0, 1], [1, 3]])
    assert_the_towns(read(NUMBERED[name], name, id=TOWNS))
    assert_the_towns(read_graph(graph, id=pd.Series(TOWNS)))
    assert read(NUMBERED[name], name, id=[4, 3, 2, 1]).edges.tolist() == [[0, 2], [2, 3]]


def test_labels_for_an_edge_list_that_omits_its_islands():
    assert_the_towns(read_graph([(1, 2), (2, 4)], id=TOWNS))
    assert_the_towns(read_graph([(0, 1), (1, 3)], id=TOWNS))
    assert_the_towns(read_graph([("Ulm", "Bonn"), ("Bonn", "Köln")], id=TOWNS))
    assert read_graph([(1, 2), (2, 3)], id=range(1, 5)).islands == ("4",)
    with pytest.raises(DataError, match=r"neither 0 nor 4.*--first"):
        read_graph([(1, 2), (2, 3)], id=TOWNS)
    assert read_graph([(1, 2), (2, 3)], id=TOWNS, first=0).islands == ("Ulm",)
    assert read_graph([(1, 2), (2, 3)], id=TOWNS, first=1).islands == ("Köln",)
    with pytest.raises(DataError, match="may be ids, or places"):
        read_graph([(1, 2), (2, 4)], id=[1, 2, 4, 9])


def test_labels_that_do_not_fit_are_not_ignored(read):
    with pytest.raises(DataError, match="3 ids for the 4 regions"):
        read(NUMBERED["map.gal"], "map.gal", id=TOWNS[:3])
    with pytest.raises(DataError, match=r"ids of its own.*'Bonn'"):
        read_graph(MATRIX, id=list("abcd"))
    with pytest.warns(GcstanWarning, match="keep their numbers"):
        assert read(NUMBERED["map.gal"], "map.gal", id="town").ids == tuple("1234")


def test_the_command_line_takes_labels_from_a_file_and_mentions_islands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bugs.txt").write_text(NUMBERED["bugs.txt"])
    (tmp_path / "ids.txt").write_text("\n".join(TOWNS) + "\n", encoding="utf-8")
    pd.DataFrame({"town": TOWNS * 3, "y": np.arange(12) % 5 + 3}).to_csv("d.csv", index=False)
    words = "fit y~mrf(town) d.csv --graph bugs.txt --id ids.txt --family poisson --method laplace --seed 1"
    assert main([*words.split(), "--quiet", "--out", "fit.nc"]) == 0
    assert "1 island without neighbours ('Sylt')" in capsys.readouterr().out
    assert "1 island without neighbours ('Sylt')" in str(gcstan.load("fit.nc"))


def test_gwt_distances_and_unnamed_islands_are_announced(read):
    with pytest.warns(GcstanWarning, match="distances or weights"):
        graph = read("0 4 a b\n01 02 0\n02 01 0\n02 03 7.5\n03 02 7.5\n02 04 2\n04 02 2\n", "d.gwt")
    assert (graph.ids, len(graph.edges)) == (("01", "02", "03", "04"), 3)
    named = "0 4 a b\nUlm Bonn 1\nBonn Ulm 1\nBonn Köln 1\nKöln Bonn 1\n"
    with pytest.warns(GcstanWarning, match="announces 4 regions but names 3"):
        assert len(read(named, "n.gwt").ids) == 3
    assert_the_towns(read(named, "n.gwt", id=TOWNS))
    with pytest.warns(GcstanWarning, match="neither 0 nor 3"):
        assert read("0 3 a b\n1 2 1\n2 1 1\n", "e.gwt").islands == ("3",)


@pytest.mark.parametrize(
    "content",
    [
        MATRIX.reset_index(names="town").to_csv(),
        "Neighbours\n" + MATRIX.to_csv(index_label="town"),
        MATRIX.to_csv(sep=" ", index_label=False),
        "from,to\nUlm,Bonn # by rail\n# and\nBonn,Köln\nSylt,\n",
    ],
)
def test_tables_as_people_save_them(read, content):
    assert_the_towns(read(content, "map.csv"))


def test_a_no_break_space_is_a_space(read):
    graph = read("from,to\nBad\xa0Ems,Ulm\nBonn,Bad Ems\n", "e.csv")
    assert graph.ids == ("Bad Ems", "Bonn", "Ulm")
    assert graph.positions(["Ulm", "Bad\xa0Ems", "Bad Ems"], "town").tolist() == [2, 0, 0]


def test_an_id_in_a_table_may_hold_a_hash(read):
    assert read("from,to\nWard # 1,Ward #2\n", "e.csv").ids == ("Ward #2", "Ward # 1")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("graph.dat", np.array([-1, 2, 1, 1, 2, 2, 1, 1], "<i4").tobytes(), 'binary INLA.*mode = "ascii"'),
        ("m.gwt", "0 2 a b\n1 2 1\n", "not symmetric"),
        ("m.gwt", "0 2 a b\n1 2 1\n\n2 1\n", "Line 4 .* two ids and a weight"),
        ("m.gwt", "0 1 a b\n1 2 1\n2 1 1\n", "announces 1 regions but names 2"),
        ("m.gwt", "1 2 1\n2 1 1\n", "start with the number of regions"),
        ("m.txt", "list(num = c(1, 2), adj = c(2, 1))", "adds up to 3, but adj lists 2"),
        ("m.txt", "list(num = c(1, 1), adj = c(2, 1), sumNumNeigh = 4)", "sumNumNeigh is 4"),
        ("m.txt", "list(num = c(1, 1), adj = c(2, 3))", "neighbour '3', which has no entry"),
        ("m.txt", "list(num = c(1, 1), adj = c(2, NA))", "'NA' where a number"),
        ("m.txt", "list(num = c(1, 1), adj = c(2,", "needs both"),
        ("m.txt", "list(num = c(2, 1, 1), adj = c(2, 3, 1, 1), weights = c(1, 2, 1, 2))", "unequal weights"),
        ("e.csv", "from,to\nUlm,Bonn\nBONN,Köln\n", "both 'Bonn' and 'BONN'"),
        ("e.csv", "from,to\nUlm,Bonn\nBonn.,Köln\n", "both 'Bonn' and 'Bonn.'"),
        ("e.csv", "from,to\nUlm,Bonn\n#REF!,Köln\n", "'#REF!' among its ids"),
        ("e.csv", "from,to\n1,2\n3,NA\n", "'NA' among its ids"),
        ("e.csv", "from,to\n1,2\n2,3\nTotal,5\n", "'Total' among its ids"),
        ("e.csv", "from;to\n999;37.009\n", "'37.009' .* thousands separators"),
        ("e.csv", "from,to\n3.60610E+11,3.60611E+11\n", "rounds long ids"),
        ("e.csv", "from,to\n1E+05,2\n", "'1E.05'.*Save them as text"),
        ("e.csv", "from,to\n1,\n2,\n3,\n", r"e\.csv: No row of the edge list has two ids"),
        ("e.csv", "from,to,weight\n,Ulm,1\n,Bonn,1\n", "No row of the edge list has two ids"),
        ("m.csv", "n/a,1,0,0\n1,0,0,1\n0,0,0,0\n0,1,0,0\n", "must hold numbers.*'n/a'"),
        ("m.csv", MATRIX.reindex(index=[*TOWNS, "Total"]).assign(Total=1).to_csv(), "column of totals"),
        ("m.csv", MATRIX.rename(columns=str.upper).to_csv(), "'Ulm' name only rows"),
        *(
            ("m.csv", content, "neither a square matrix|must hold numbers|same ids")
            for content in (
                MATRIX.to_csv() + "Total,1,2,0,1\n",
                MATRIX.to_csv() + "\nSource: a survey\n",
                MATRIX.to_csv().replace("\n", "\n-,n,n,n,n\n", 1),
                "Details,Values,,,\n" + MATRIX.to_csv(index_label="town"),
                MATRIX.assign(note="checked").to_csv(),
                MATRIX.reset_index().iloc[:, ::-1].to_csv(index=False),
                MATRIX.drop(columns="Sylt").assign(note="x").to_csv(),
                MATRIX.drop(index="Sylt").to_csv(),
            )
        ),
    ],
)
def test_broken_files(read, name, content, message):
    with pytest.raises(DataError, match=message):
        read(content, name)


def test_ids_that_look_alike_can_be_vouched_for(read):
    assert read("from,to\na,A\n", "e.csv", id=["a", "A"]).edges.tolist() == [[0, 1]]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(size=st.integers(3, 12), seed=st.integers(0, 1000))
def test_any_graph_survives_the_forms_that_number_it(tmp_path_factory, size, seed):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.random((size, size)) < 0.3, 1)
    matrix, ids = upper | upper.T, [f"r{number}" for number in rng.permutation(size)]
    pairs = np.argwhere(matrix) + 1
    contents = {
        "any.gwt": f"0 {size} a b\n{size} {size} 0\n" + "".join(f"{a} {b} 1\n" for a, b in pairs),
        "any.csv": pd.DataFrame(matrix * 1).to_csv(index=False, header=False),
        "any.txt": f"list(num = c{tuple(matrix.sum(axis=1).tolist())}, adj = c{tuple(pairs[:, 1].tolist())})",
    }
    for name, content in contents.items():
        (path := tmp_path_factory.getbasetemp() / name).write_text(content)
        graph = read_graph(path, id=ids)
        order = graph.positions(ids, "region")
        np.testing.assert_array_equal(graph.adjacency.toarray()[np.ix_(order, order)], matrix)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    start=st.sampled_from(
        ["0 3 a b\n", "3\n", "num=c(1,1) adj=c(", "adj=c(2,1) num=c(", ",1,2,3\n1,0,1,0\n"]
    ),
    pieces=st.lists(
        st.sampled_from([*"0123  ,,\n\n#):", "a", "1 2 1\n", "2,1,0,0\n", "3,0,0,0\n"]), max_size=12
    ),
    suffix=st.sampled_from([".gwt", ".txt"]),
)
def test_any_text_is_read_or_refused(tmp_path_factory, start, pieces, suffix):
    (path := tmp_path_factory.getbasetemp() / f"noise{suffix}").write_text(start + "".join(pieces))
    try:
        with warnings.catch_warnings(action="ignore", category=GcstanWarning):
            graph = read_graph(path)
    except DataError:
        return
    assert graph.adjacency.nnz == 2 * len(graph.edges)
