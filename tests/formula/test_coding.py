"""Linear columns and their names, against formulaic's own model matrices."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gcstan.errors import DataError, FormulaError
from gcstan.formula.build import build_specification, new_rows
from tests.formula.tables import DATA, columns, linear, simulated

WIDE = simulated(240)


def assert_as_formulaic(terms, data):
    expected = model_matrix(terms, data, context={})
    found = columns(f"y ~ {terms}", data)
    assert list(found.columns) == list(expected.columns)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "x*g",
        "1 + g + x + g + C(z > 3)",
        "g:h",
        "0 + g:h",
        "g*h*C(k)",
        "g/x",
        "x %in% g",
        "(x + z + g)^2 - x:z",
        "-1 + x + g",
        "x + g + 0",
        "g:h:C(k)",
        "log(z) + np.log10(E) + exp(-z) + I(x**2) + {x*z}",
        "I((x > 3) & (z < 4))",
        "scale(x) + center(log(z)):g",
        "poly(x, 3)*h",
        "poly(x, degree=2, raw=True)",
        "C(g, contr.treatment('b')) + np.sin(2*np.pi*x)",
        "C(g, levels=['c', 'a', 'b'])",
        "C(g, contr.sum)*C(h, contr.helmert) + x:C(k, contr.poly)",
        "0 + C(g, contr.sum) + bs(x, df=5)",
        "0 + cr(x, df=4)",
    ],
)
def test_columns_and_names_are_formulaics(terms):
    assert_as_formulaic(terms, DATA)


TERMS = st.recursive(
    st.sampled_from(["x", "log(z)", "g", "h", "C(k)", "poly(E, 2)"]),
    lambda inner: st.tuples(inner, st.sampled_from("+*:/"), inner).map(lambda parts: f"({' '.join(parts)})"),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.sampled_from(["", "0 + "]), TERMS)
def test_any_combination_is_coded_as_formulaic_codes_it(intercept, terms):
    try:
        assert_as_formulaic(intercept + terms, WIDE)
    except FormulaError as error:
        assume("crossed with itself" not in str(error))
        raise


def test_functions_that_formulaic_lacks_or_gets_wrong():
    found = columns("y ~ 0 + exp10(E) + sqrt(z) + I(x^2) + pmax(x, z) + ifelse(g == 'a', x, 0) + sin(pi*x)")
    x, z = DATA.x, DATA.z
    expected = [10**DATA.E, z**0.5, x**2, np.maximum(x, z), x * (DATA.g == "a"), np.sin(np.pi * x)]
    np.testing.assert_allclose(found, np.transpose(expected))


def test_factors_sort_as_in_r_and_groups_in_natural_order():
    data = DATA.assign(g=DATA.g.map({"a": "r2", "b": "r10", "c": "r1"}))
    assert linear("y ~ 0 + g", data).labels == ("g[r1]", "g[r10]", "g[r2]")
    assert build_specification("y ~ (1|g)", data).terms[0].levels == (("r1", "r2", "r10"),)


def test_whole_numbers_do_not_overflow():
    found = columns("y ~ I(n**4)", DATA.assign(n=100_000 * (1 + DATA.index)))
    assert found.iloc[0, 1] == 1e20


def test_dates_count_days_and_compare_with_text():
    data = DATA.assign(day=pd.date_range("1970-01-11", periods=len(DATA)))
    found = columns("y ~ day + I(day >= '1970-01-13')", data)
    assert found.iloc[:3, 1:].to_numpy().T.tolist() == [[10, 11, 12], [0, 0, 1]]


def test_categories_keep_their_order_and_unused_ones_get_no_column():
    data = DATA.assign(g=pd.Categorical(DATA.g, ["c", "never", "a", "b"]))
    assert linear("y ~ g", data).labels == ("Intercept", "g[T.a]", "g[T.b]")
    assert linear("y ~ C(g)", data).labels == ("Intercept", "C(g)[T.a]", "C(g)[T.b]")


def test_a_dot_leaves_out_what_the_model_uses_otherwise():
    formula = "y | weights(k) ~ . - h + (1 + z|region) + offset(log(E))"
    assert linear(formula).labels == ("Intercept", "x", "z", "g[T.b]", "g[T.c]")
    assert linear("y ~ . + C(k)", DATA[["y", "k", "x"]]).labels == ("Intercept", "x", "C(k)[T.10]")


def test_a_subtracted_column_is_neither_checked_nor_kept():
    spec = build_specification("y ~ . - note", DATA[["y", "x"]].assign(note=None))
    assert list(spec.data.columns) == ["y", "x"]


@pytest.mark.parametrize("rows", [[5], [7, 3, 3], list(range(0, 96, 3))])
def test_a_subset_gets_the_rows_of_the_whole(rows):
    spec = build_specification(
        "y ~ poly( x ,2 ) * g + scale(center(z)^2) + C(k) + s(scale(E)) + offset(log(E))",
        DATA,
        dispersion="~ scale(z) + h",
    )
    new = new_rows(spec, DATA.iloc[rows].drop(columns="y"))
    for name, design in spec.designs_for(new).items():
        np.testing.assert_allclose(design.toarray(), spec.designs[name][rows].toarray(), atol=1e-14)
    np.testing.assert_array_equal(spec.offsets_for(new)["mean"], np.log(DATA.E.iloc[rows]))


@pytest.mark.parametrize(("term", "column", "value"), [("g", "g", "zz"), ("C(k)", "k", 7)])
def test_an_unseen_level_is_an_error(term, column, value):
    spec = build_specification(f"y ~ {term}", DATA)
    with pytest.raises(DataError, match=f"unknown level '{value}' in row 4"):
        spec.designs_for(new_rows(spec, DATA.loc[[4]].assign(**{column: value})))


def test_similar_names_do_not_share_state():
    data = pd.DataFrame({"y": [1, 0, 2, 3], "a b": [0, 1, 2, 3], "a.b": [5, 5, 6, 7]})
    found = columns("y ~ center(`a b`) + center(a.b)", data)
    assert found["center(`a b`)"].tolist() == [-1.5, -0.5, 0.5, 1.5]
    assert found["center(a.b)"].tolist() == [-0.75, -0.75, 0.25, 1.25]


@pytest.mark.parametrize(
    "name",
    ["a.b", "größe", "µg", "人口", "lambda", "in", "offset", "scale", "log", "s", "reject", "N", "v0", "pi"],
)
def test_names_that_need_no_backticks(name):
    found = columns(f"y ~ {name} + log({name})", DATA.rename(columns={"z": name}))
    assert list(found.columns) == ["Intercept", name, f"log({name})"]
    np.testing.assert_allclose(found.iloc[:, 2], np.log(DATA.z))


def test_accents_match_however_they_are_composed():
    assert linear("y ~ anne\u0301e", DATA.rename(columns={"x": "ann\u00e9e"})).labels[1] == "ann\u00e9e"


@pytest.mark.parametrize("name", ["alpha", "Intercept"])
def test_a_slope_cannot_take_another_parameters_label(name):
    assert linear(f"y ~ {name}", DATA.rename(columns={"x": name})).labels == ("Intercept", f"`{name}`")


def test_odd_levels_stay_text():
    data = DATA.assign(g=DATA.g.map({"a": "?", "b": "<b>", "c": "x]; }"}))
    assert linear("y ~ 0 + g", data).labels == ("g[<b>]", "g[?]", "g[x]; }]")
