"""A cell that would change an answer gives the clean table's model, or a message that names the cause."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gcstan.errors import DataError, GcstanWarning
from gcstan.formula.build import build_specification
from gcstan.inputs.table import read_table

pytestmark = pytest.mark.filterwarnings("error")
Y = np.random.default_rng(3).poisson(12, 24)
SEX = ["female", "male"] * 12


def build(formula, data):
    return build_specification(formula, data, family="poisson")


@pytest.fixture
def saved(tmp_path):
    def save(index=False, **columns):
        pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=index)
        return tmp_path / "t.csv"

    return save


def sheet(path, **changes):
    book = openpyxl.Workbook()
    for row in [["y", "sex", "x"], *zip(Y.tolist(), SEX, range(24), strict=True)]:
        book.active.append(row)
    for cell, value in changes.items():
        book.active[cell] = value
    book.save(path)
    return path


@pytest.mark.parametrize("formula", ["y ~ sex", "y ~ C(sex)", "y ~ (1|sex)"])
@pytest.mark.parametrize("error", ["#REF!", "#NAME?", "#DIV/0!", "#WERT!", "#¡VALOR!", "Err:502", "#####"])
def test_a_spreadsheets_error_is_no_label(saved, formula, error):
    with pytest.raises(DataError, match=r"line 2 of t\.csv, a spreadsheet's error"):
        build(formula, saved(y=Y, sex=[error, *SEX[1:]]))


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A"])
def test_a_workbooks_error_is_a_missing_response_and_no_covariate(tmp_path, error):
    path = sheet(tmp_path / "t.xlsx", A3=error, C5=error)
    with pytest.warns(GcstanWarning, match=r"row 3 of t\.xlsx, a spreadsheet's error, .* missing"):
        np.testing.assert_array_equal(build("y ~ sex", path).data["y"], [Y[0], np.nan, *Y[2:]])
    with pytest.raises(DataError, match=r"row 5 of t\.xlsx, a spreadsheet's error"):
        build("y ~ x", sheet(path, C5=error))


@pytest.mark.parametrize(("stored", "calculated"), [(None, False), ("0", False), ("5", True)])
def test_a_formula_needs_its_result(tmp_path, stored, calculated):
    path = sheet(tmp_path / "t.xlsx", A4="=A2+A3")
    if stored is not None:
        with zipfile.ZipFile(path) as archive:
            parts = {name: archive.read(name).decode() for name in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in parts.items():
                archive.writestr(
                    name,
                    text.replace("<v />", "<v/>")
                    .replace("<v></v>", "<v/>")
                    .replace("<v/>", f"<v>{stored}</v>"),
                )
    if calculated:
        assert build("y ~ sex", path).data["y"][2] == 5
    else:
        with pytest.raises(DataError, match=r"'=A2\+A3' in row 4 .* never calculated"):
            build("y ~ sex", path)


def test_formulas_beyond_the_stored_cells_are_seen(tmp_path):
    path = sheet(tmp_path / "t.xlsx", A26="=SUM(A2:A25)", B26="both", AB26="=A26")
    with pytest.raises(DataError, match=r"row 26 .* never calculated"):
        build("y ~ 1", path)


@pytest.mark.parametrize("odd", ["Male", "male.", "ｍａｌｅ", "ma\u200ble", "\ufeffmale", "male\u00ad"])
def test_levels_that_look_alike(saved, odd):
    columns = {"y": Y, "sex": [*SEX[:-1], odd]}
    with pytest.raises(DataError, match=r"line 25 of t\.csv, which differs from 'male' only in .*C\(sex\)"):
        build("y ~ sex", saved(**columns))
    for formula, data in (
        ("y ~ C(sex)", saved(**columns)),
        ("y ~ (1|sex)", saved(**columns)),
        ("y ~ sex", columns),
    ):
        with pytest.warns(GcstanWarning, match="differs from 'male'"):
            assert build(formula, data).data["sex"].nunique() == 3


@pytest.mark.parametrize("mark", [".", "?", "-", "NULL"])
def test_a_mark_for_a_missing_value_is_no_level(saved, mark):
    with pytest.raises(DataError, match=r"line 2 of t\.csv, which may mean a missing value"):
        build("y ~ sex", saved(y=Y, sex=[mark, *SEX[1:]]))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 24), st.sampled_from(["All areas", "Scotland", "", "合計"]))
def test_a_total_under_any_label_in_any_place(tmp_path_factory, place, label):
    areas = [f"A{number}" for number in range(24)]
    frame = pd.DataFrame({"area": [*areas[:place], label, *areas[place:]], "y": np.insert(Y, place, Y.sum())})
    frame.to_csv(path := tmp_path_factory.getbasetemp() / "total.csv", index=False)
    with pytest.raises(DataError, match=rf"line {place + 2} of total\.csv .* a total"):
        build("y ~ 1", path)
    with pytest.warns(GcstanWarning, match=rf"row {place} .* a total"):
        build("y ~ 1", frame)


def test_subtotals(saved):
    y = np.column_stack([Y[::2], Y[1::2], Y[::2] + Y[1::2]]).ravel()
    for label in ("Total", "Both sexes"):
        with pytest.raises(DataError, match=r"lines 4, 7, .* a total"):
            build("y ~ 1", saved(sex=["f", "m", label] * 12, y=y))
    with pytest.warns(GcstanWarning, match=r"lines 4, 7, .* a total"):
        build("y ~ 1", saved(sex=["f", "m", "Persons"] * 12, y=y))


def test_what_only_resembles_a_total_is_kept(saved):
    assert (
        len(build("y ~ surgery", saved(surgery=["total", "partial"] * 12, y=np.repeat(Y[:12], 2))).data) == 24
    )
    assert len(build("y ~ 1", saved(y=[0, 1, 0, 2, 3])).data) == 5
    assert len(build("y | weights(n) ~ 1", saved(y=[5, 10, 15, 20, 50], n=[9, 7, 4, 2, 1])).data) == 5


def test_row_numbers_are_no_covariate(saved):
    path = saved(index=True, y=Y, sex=SEX)
    for data in (path, pd.read_csv(path)):
        assert list(build("y ~ .", data).data) == ["y", "sex"]
    with pytest.warns(GcstanWarning, match="Column 3 has no name"):
        assert list(build("y ~ .", saved(y=Y, sex=SEX, **{"": np.sin(Y)})).data) == ["y", "sex"]


@pytest.mark.parametrize("word", ["Suppressed", "<5", "*"])
@pytest.mark.parametrize("rows", [1, 20])
def test_a_hidden_count_is_not_to_be_left_empty(saved, word, rows):
    cells = [word] * rows + [str(count) for count in Y[rows:]]
    path = saved(sex=SEX, y=cells)
    assert read_table(path)["y"].tolist() == cells
    with pytest.raises(DataError, match=r"suppressed= \(--suppressed\)") as caught:
        build("y ~ sex", path)
    assert repr(word) in str(caught.value)
    assert "empty" not in str(caught.value)
