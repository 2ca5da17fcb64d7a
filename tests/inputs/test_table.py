"""Tables as people save them give the clean table, or a message that names the cause."""

import csv
import datetime
import gzip
import io
import warnings
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gcstan.errors import DataError, GcstanWarning
from gcstan.inputs import files
from gcstan.inputs.table import labels, numbers, read_table, typed

CLEAN = """region,town name,cases,expected,day
01001,München,3,1234.5,2024-01-02
01002,"Köln, Stadt",0,2.25,2024-02-13
01003,Bonn,,0.125,2024-03-01
10000,Ulm,12,-4.5,2024-03-25
"""
ROWS = list(csv.reader(io.StringIO(CLEAN)))


def joined(rows=ROWS, separator=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n", **options).writerows(rows)
    return text.getvalue()


def with_column(place, values, **options):
    rows = [[*row[:place], value, *row[place + 1 :]] for row, value in zip(ROWS[1:], values, strict=True)]
    return joined([ROWS[0], *rows], **options)


def assert_clean(data):
    assert list(data.index) == [0, 1, 2, 3]
    assert labels(data, "region").tolist() == ["01001", "01002", "01003", "10000"]
    assert typed(data, "town name").tolist() == ["München", "Köln, Stadt", "Bonn", "Ulm"]
    np.testing.assert_array_equal(typed(data, "cases"), [3, 0, np.nan, 12])
    np.testing.assert_array_equal(numbers(data, "expected"), [1234.5, 2.25, 0.125, -4.5])
    assert typed(data, "day").tolist() == [pd.Timestamp(row[4]) for row in ROWS[1:]]


SAME = {
    "clean": CLEAN,
    "semicolons": joined(separator=";"),
    "tabs": joined(separator="\t"),
    "bars": joined(separator="|"),
    "spaces": joined(separator=" ", quoting=csv.QUOTE_ALL),
    "all quoted": joined(quoting=csv.QUOTE_ALL),
    "space after separator": joined(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "spaces round names": CLEAN.replace("cases,", " cases\xa0,"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "excel unicode text": joined(separator="\t").encode("utf-16"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,,\n"),
    "title": "Cases by town, 2024\n\n" + CLEAN,
    "padded title": "Cases;;;;\nYear;2024;;;\n;;;;\n" + joined(separator=";"),
    "group names": "Place,,Values,,\n" + CLEAN,
    "sep line": "sep=;\n" + joined(separator=";"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": CLEAN.replace("\n", ",\n").replace("day,", "day"),
    "row numbers": joined([["", *ROWS[0]], *([n, *row] for n, row in enumerate(ROWS[1:], 1))]),
    "write.table": joined([ROWS[0], *([n, *row] for n, row in enumerate(ROWS[1:], 1))], "\t"),
    "aligned": "\n".join("  ".join(f'"{cell}"'.rjust(14) for cell in row) for row in ROWS),
    "write.table's spaces": joined(
        [ROWS[0], *([n, *row] for n, row in enumerate(ROWS[1:], 1))], " ", quoting=1
    ),
    "decimal commas": with_column(3, ["1234,5", "2,25", ",125", "-4,5"], separator=";"),
    "commas in titles too": "Cases, 2024\nBy town, all ages\nSimulated, sorry\n"
    + with_column(3, ["1234,5", "2,25", "0,125", "-4,5"], separator=";"),
    "quoted decimal commas": with_column(3, ["1234,5", "2,25", "0,125", "-4,5"]),
    "thousands points": with_column(3, ["1.234,5", "2,25", "0,125", "−4,5"], separator=";"),
    "thousands spaces": with_column(3, ["1\u202f234,5", "2,25", "0,125", "-4,5"], separator=";"),
    "thousands commas": with_column(3, ["1,234.5", "+2.25", "1.25E-1", "-4.5"]),
    "counts with points": with_column(2, ["3.0", "0.0", "NaN", "1.2e1"]),
    **{f"missing as {word}": with_column(2, [3, 0, word, 12]) for word in ("NA", "n/a", ".", "#N/A", "NULL")},
    "day first": with_column(4, ["02/01/2024", "13/02/2024", "01/03/2024", "25/03/2024"]),
    "month first": with_column(4, ["1/2/24", "2/13/24", "3/1/24", "3/25/24"]),
    "other dates": with_column(4, ["02.01.2024", "13 Feb 2024", "March 1, 2024", "2024/03/25 00:00"]),
}


@pytest.mark.filterwarnings("ignore:.* is not Unicode")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAME)
def test_saved_differently_reads_the_same(read, name):
    assert_clean(read(SAME[name], text=["region"]))


def test_other_containers(read, tmp_path):
    assert_clean(read(gzip.compress(CLEAN.encode()), "table.csv.gz"))
    frame = read(CLEAN)
    assert_clean(read(frame.set_index("region").to_parquet(), "table.parquet"))
    assert_clean(read_table(frame.to_dict("list")))
    assert_clean(read_table(frame.rename(columns={"cases": " cases "})))


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def test_a_zipped_table(read, monkeypatch):
    assert_clean(read(zipped(**{"data/": "", "data/t.csv": CLEAN, "__MACOSX/data/._t.csv": "x"}), "t.ZIP"))
    with pytest.raises(DataError, match="one file, but holds 'a', 'b'"):
        read(zipped(a=CLEAN, b=CLEAN), "t.zip")
    with pytest.raises(DataError, match=r"Cannot read .*t\.zip"):
        read(zipped(a=CLEAN)[:-30], "t.zip")
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    with pytest.raises(DataError, match="the limit"):
        read(zipped(a="1\n" * 1000), "t.zip")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("kind", "options"),
    [("dta", {"version": 13}), ("dta", {}), ("sav", {}), ("sav", {"compress": True}), ("xport", {})],
)
def test_files_of_stata_spss_and_sas(read, tmp_path, kind, options):
    frame = read(CLEAN).rename(columns={"town name": "town"})
    frame = frame.assign(
        day=pd.to_datetime(frame["day"]).dt.date,
        town=["Aue", "Köln", "Bonn", "Ulm"] if options != {"version": 13} else list("abcd"),
    )
    getattr(pyreadstat, f"write_{kind}")(frame, tmp_path / "stored", **options)
    content = (tmp_path / "stored").read_bytes()
    data = read(content, f"table.{kind}")
    assert labels(data, "town").tolist() == frame["town"].tolist()
    assert_clean(data.assign(**{"town name": [row[1] for row in ROWS[1:]]}))
    with pytest.raises(DataError, match="as a Stata, SPSS or SAS file"):
        read(content[:150], f"table.{kind}")


@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_value_labels_make_a_factor_only_if_every_value_has_one(tmp_path, kind):
    frame = pd.DataFrame({"dose": [2.0, 1, np.nan], "age": [30.0, 99, 41]})
    named = {"dose": {1: "low", 2: "high", 3: "unused"}, "age": {99: "refused"}}
    getattr(pyreadstat, f"write_{kind}")(frame, tmp_path / "stored", variable_value_labels=named)
    with pytest.warns(GcstanWarning, match="'age' .* as numbers.*99 = refused"):
        data = read_table(tmp_path / "stored")
    assert list(data["dose"].cat.categories) == ["low", "high"]
    assert data["dose"].cat.codes.tolist() == [1, 0, -1]
    assert data["age"].tolist() == [30, 99, 41]


def test_row_names_and_escaped_quotes_of_r(read):
    with pytest.warns(GcstanWarning, match="R's row names"):
        data = read('"y" "name"\n"7" 3 "the \\"old\\" mill"\n"2" NA "New Town"\n')
    np.testing.assert_array_equal(data["y"], [3, np.nan])
    assert data["name"].tolist() == ['the "old" mill', "New Town"]


REMARKS = [f"Remark {n}: " + "words, with commas and spaces " * (n % 5) for n in range(60)]


@pytest.mark.parametrize("separator", "\t,")
def test_an_export_with_a_column_of_remarks_and_long_notes(read, separator):
    rows = [
        ["Notes", "Place", "Place Code", "Sex", "Deaths", "People"],
        ["", "Hill, ZZ", "01001", "Female", "Suppressed", 900],
        ["", "Hill, ZZ", "01001", "Male", 21, 800],
        ["Total", "Hill, ZZ", "01001", "", 25, 1700],
        ["", "Dale, ZZ", "01003", "Female", 30, 1000],
        ["Total", "Dale, ZZ", "01003", "", 30, 1000],
        ["Total", "", "", "", 55, 2700],
    ]
    notes = "".join(f'"{line}"\n' for line in ["---", *REMARKS])
    with pytest.warns(GcstanWarning) as caught:
        data = read(joined(rows, separator) + notes)
    assert [str(w.message) for w in caught] == [
        "Left out the note that starts on line 8 of table.csv.",
        "Left out the totals on line 4, 6, 7 of table.csv.",
    ]
    assert data["Deaths"].tolist() == ["Suppressed", "21", "30"]
    assert data["Place Code"].tolist() == ["01001", "01001", "01003"]
    with pytest.raises(DataError, match=r"'Female', 'Male' in lines 2, 3, 5 of"):
        numbers(data, "Sex")


@pytest.mark.parametrize("years", [1, 3])
def test_an_export_with_titles_years_for_names_and_notes(read, years):
    names = [str(2020 + year) for year in range(years)]
    rows = [["Município", *names], ["110001 São João", *[4] * years], ["110002 Três Rios", *[7] * years]]
    table = joined([*rows, ["Total", *[11] * years]], ";", quoting=csv.QUOTE_STRINGS)
    titles = " Óbitos inventados\nÓbitos por Município, e por Ano\nPeríodo:2020-2022\n"
    notes = " Fonte: nenhuma; são inventados\n Notas:\n Em 2021, nada mudou, nem antes.\n"
    with pytest.warns(GcstanWarning, match="Left out the (note|totals)"):
        data = read((titles + table + notes).encode("cp1252"))
    assert data.to_dict("list") == {"Município": [rows[1][0], rows[2][0]]} | {name: [4, 7] for name in names}


@pytest.mark.parametrize("place", range(1, 6))
def test_a_row_called_total_is_left_out_wherever_it_is(read, place):
    with pytest.warns(GcstanWarning, match=f"totals on line {place + 1} "):
        assert_clean(read(joined([*ROWS[:place], ["", "Grand total", 15, "", ""], *ROWS[place:]])))


def test_the_somme_is_a_place_unless_it_adds_up(read):
    assert len(read("place,y\nOise,4\nSomme,5\nTarn,7\n")) == 3
    with pytest.warns(GcstanWarning, match="totals on line 4"):
        assert len(read("place,y\nOise,4\nTarn,7\nSomme,11\n")) == 2


def test_one_column_of_names_is_not_split_at_its_spaces(read):
    assert read("town\nNew York\nSan Jose\nUlm\n")["town"].tolist() == ["New York", "San Jose", "Ulm"]
    assert read("new cases\n1\n2\n")["new cases"].tolist() == [1, 2]


def test_decimal_commas_between_spaces(read):
    assert read("y x\n1 2,5\n3 4,5\n").to_dict("list") == {"y": [1, 3], "x": [2.5, 4.5]}


@pytest.mark.parametrize(
    ("towns", "encoding"),
    [
        ("Łódź Gdańsk", "cp1250"),
        ("Győr Pécs", "cp1250"),
        ("Москва Омск", "cp1251"),
        ("München Köln", "mac_roman"),
        ("Braşov Iaşi", "cp1250"),
        ("Trenčín Nitra", "cp1250"),
        ("İzmir Muğla", "cp1254"),
        ("北京 上海", "gbk"),
    ],
)
def test_other_alphabets_are_read_with_their_encoding(read, towns, encoding):
    content = joined([["y", "town"], *enumerate(towns.split())]).encode(encoding)
    assert read(content, encoding=encoding)["town"].tolist() == towns.split()
    with (
        pytest.raises((GcstanWarning, DataError), match="encoding="),
        warnings.catch_warnings(action="error"),
    ):
        read(content)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "towns",
    [
        "Ærø Århus",
        "Tromsø Bodø",
        "Åre Jyväskylä",
        "Garðabær",
        "Isère Nîmes L’Haÿ",
        "Camões Goiânia",
        "Logroño",
    ],
)
def test_western_letters_need_no_option(read, towns):
    content = joined([["y", "town"], *enumerate(towns.split())]).encode("cp1252")
    with pytest.warns(GcstanWarning, match="Windows-1252"):
        assert read(content)["town"].tolist() == towns.split()
    assert read(content, encoding="cp1252")["town"].tolist() == towns.split()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_unicode_needs_no_option(read, encoding):
    assert read("y,town\n1,Võru\n2,Łódź\n".encode(encoding))["town"].tolist() == ["Võru", "Łódź"]


@pytest.mark.parametrize("units", [",-,km", ",,(km)", ",n,"])
def test_a_row_of_units_is_refused_with_its_line(read, units):
    with pytest.raises(DataError, match=r"missing in line 2 of table\.csv"):
        labels(read(f"town,y,x\n{units}\nUlm,1,2.5\n"), "town")
    with pytest.raises(DataError, match=r"'km' in line 2 of table\.csv, where a number"):
        numbers(read("town,y,x\nname,n,km\nUlm,1,2.5\n"), "x")


@pytest.mark.parametrize("row", ['3,"z', '"3,z'])
def test_an_open_quote_is_found_in_a_long_file(read, row):
    with pytest.raises(DataError, match="quote on line 4 "):
        read(f"a,b\n1,x\n2,y\n{row}\n" + "4,w\n" * 50_000)


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def test_workbooks(read):
    stored = [
        [r, t, int(c) if c else None, float(e), datetime.date.fromisoformat(d)] for r, t, c, e, d in ROWS[1:]
    ]
    rows = [["Cases"], [], ROWS[0], *stored]
    assert_clean(read(workbook(data=rows), "table.xlsx"))
    both = workbook(notes=[["Read me"]], data=rows)
    with pytest.warns(GcstanWarning, match="'data' was read"):
        assert_clean(read(both, "table.xlsx"))
    with pytest.raises(DataError, match=r"no sheet 'Data'. It has 'notes', 'data'"):
        read(both, "table.xlsx", sheet="Data")
    mixed = read(workbook(data=[["stored", "typed", "grouped"], [1.234, "2,5", "1.200"]]), "table.xlsx")
    assert mixed.iloc[0].tolist() == [1.234, 2.5, 1200]
    with pytest.raises(DataError, match="--decimal"):
        numbers(read(workbook(data=[["stored", "typed"], [0.5, "1,234"]]), "table.xlsx"), "typed")
    with pytest.raises(DataError, match=r"'x' in row 3 of table\.xlsx"):
        numbers(read(workbook(data=[["y"], [1], ["x"]]), "table.xlsx"), "y")


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("Total,,15,1232.375,\n", "totals on line 6"),
        ("\nSource: simulated\nProvisional\n", "note that starts on line 7"),
        ("Source: simulated, in part\nProvisional\n", "note that starts on line 6"),
        ("Counts are provisional\n", "note that starts on line 6"),
    ],
)
def test_what_is_left_out_is_announced(read, ending, message):
    with pytest.warns(GcstanWarning, match=message):
        assert_clean(read(CLEAN + ending))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        ("a,b\n", "header but no rows"),
        ("1,2\n3,4\n", "no header"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3 .* 2 fields where the header has 3"),
        ("a,b,c\n1,2,3\n4,5,6\n7", "Line 4 .* 1 field where"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 .* 3 fields .* Quote"),
        ("x,y\n1,5,2\n7,5,3\n", "Line 2 .* 3 fields"),
        ('a,b\n1,"x\n2,y\n3,z\n', "quote on line 2"),
        ('a,b\n1,x\n2,y\n3,"z\n4,w\n', "quote on line 4"),
        ("a,b\nx,1\ny,2\nTotal,9\n", "row of totals"),
        (b"PK\x03\x04broken", "as a workbook"),
        (b"PAR1\x15broken", "as Parquet"),
        (bytes(12) + bytes.fromhex("c2ea8160") + bytes(300), "SAS file"),
        (bytes(range(256)) * 4, "not a text file"),
    ],
)
def test_broken_files_are_refused(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_paths_and_limits(read, tmp_path, monkeypatch):
    for path, message in (
        (tmp_path / "absent.csv", "No such file"),
        (tmp_path, "directory"),
        (3, "not a int"),
    ):
        with pytest.raises(DataError, match=message):
            read_table(path)
    monkeypatch.setattr(files, "MAX_ROWS", 3)
    with pytest.raises(DataError, match="limit of 3 rows"):
        read(CLEAN)
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    with pytest.raises(DataError, match="the limit"):
        read(gzip.compress(b"1\n" * 1000), "table.csv.gz")


def test_a_named_encoding(read):
    content = "town,y\nŁódź,1\n".encode("cp1250")
    assert read(content, encoding="cp1250")["town"][0] == "Łódź"
    with pytest.raises(DataError, match=r"as utf-8.*--encoding"):
        read(content, encoding="utf-8")


def test_column_names(read):
    data = read("Cases,x,x\n1,2,3\n")
    with pytest.raises(DataError, match=r"no column 'cases'. Did you mean 'Cases'"):
        numbers(data, "cases")
    with pytest.raises(DataError, match="2 columns named 'x'"):
        numbers(data, "x")


def test_public_data_sets_read_as_pandas_reads_them(shared):
    for path in (shared / "data").glob("*/*.csv"):
        data = read_table(path)
        for name, column in pd.read_csv(path).select_dtypes("number").items():
            np.testing.assert_allclose(numbers(data, name), column, rtol=1e-13)


WORDS = st.text("abcéüßñÅ€ ,;\"'-", min_size=1, max_size=8).map(lambda word: f"x{word}z")
VALUES = st.floats(allow_nan=False, allow_infinity=False)


@pytest.mark.filterwarnings("ignore::gcstan.errors.GcstanWarning")
@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    rows=st.lists(st.tuples(WORDS, st.integers(0, 10**6), VALUES), max_size=6),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\n\n"]),
    title=st.sampled_from(["", "A title\n", "Counts, by place\n\n"]),
    note=st.sampled_from(["", "Source: none, really\n", "\nThese counts are not final\n"]),
)
def test_any_table_survives_saving(tmp_path_factory, rows, separator, mark, encoding, line_end, title, note):
    rows = [*rows, ("first", 1, 0.5)]
    written = [[word, count, repr(value).replace(".", mark)] for word, count, value in rows]
    path = tmp_path_factory.getbasetemp() / "any.csv"
    text = title + joined([["name", "y", "x"], *written], separator) + note
    path.write_bytes(text.replace("\n", line_end).encode(encoding))
    data = read_table(path)
    assert list(zip(labels(data, "name"), numbers(data, "y"), numbers(data, "x"), strict=True)) == rows


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.sampled_from([*',;\t\n\n" -.', "a", "b", "1", "20", "NA", "Total", "1/2/24"]), max_size=25)
)
def test_any_text_is_read_or_refused(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "noise.csv"
    path.write_text("".join(pieces))
    with warnings.catch_warnings(action="ignore", category=GcstanWarning):
        try:
            data = read_table(path)
            assert all(len(typed(data, name)) == len(data) > 0 for name in data)
        except DataError as error:
            assert "noise.csv" in str(error) or "columns named" in str(error)
