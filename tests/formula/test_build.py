"""What a table must satisfy, the response's options, the further predictors, graphs and new rows."""

import numpy as np
import pandas as pd
import pytest

import gcstan
from gcstan.errors import DataError, FormulaError, ModelError
from gcstan.formula.build import build_specification, describe, new_likelihood, new_rows
from tests.formula.tables import CHAIN, DATA, linear


def changed(column, value, row=7):
    return DATA.assign(**{column: DATA[column].astype(object).mask(DATA.index == row, value).infer_objects()})


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        ("y ~ x", changed("y", -1), "negative.*row 7"),
        ("y ~ x", changed("y", 1.5), "whole.*row 7"),
        ("y ~ x", DATA.assign(y=0), "zero in every row"),
        ("y ~ x", DATA.assign(y=np.nan), "missing in every row"),
        ("y ~ offset(log(E))", changed("E", 0), r"exposure in offset\(log\(E\)\) is zero in row 7"),
        ("y ~ offset(log(E))", changed("E", -1), "not a finite number in row 7; in the first, E is -1"),
        ("y ~ offset(log(E))", changed("E", np.nan), "'E' is missing in row 7"),
        ("y ~ offset(E)", changed("E", 5000), r"write offset\(log\(E\)\)"),
        ("y ~ scale(x)", changed("x", np.nan), "'x' is missing in row 7"),
        ("y ~ I(x > 0)", changed("x", np.nan), "'x' is missing in row 7"),
        ("y ~ I(log(z) > 1)", changed("z", -1), "not a finite number in row 7"),
        ("y ~ g", changed("g", None), "'g' is missing in row 7"),
        ("y ~ (1|g)", changed("g", None), "'g' is missing in row 7"),
        ("y ~ x", changed("x", np.inf), "not a finite number in row 7"),
        ("y ~ s(x)", changed("x", np.inf), "not a finite number in row 7"),
        ("y ~ log(z)", changed("z", 0), "not a finite number in row 7"),
        ("y ~ x:z", DATA.assign(x=DATA.x * 1e200, z=DATA.z * 1e200), "overflows"),
        ("y ~ x", changed("x", "high"), "'high' in row 7"),
        ("y ~ regoin", DATA, "Did you mean 'region'"),
        ("y ~ . - regoin", DATA, "Did you mean 'region'"),
        ("Y ~ x", DATA, "Did you mean 'y'"),
        ("y ~ x + z", DATA.assign(z=0.1), "'z' is constant"),
        ("y ~ scale(z)", DATA.assign(z=0.1), "z is constant"),
        ("y ~ g", DATA.assign(g="a"), "g is constant"),
        ("y ~ poly(k, 2)", DATA, "needs 3 distinct values"),
        ("y ~ x + E + z", DATA.assign(z=3 - 2 * DATA.x), "'z' is collinear with 'x',"),
        ("y ~ g + a", DATA.assign(a=1 * (DATA.g == "a")), r"'a' is collinear with 'g\[T.b\]', 'g\[T.c\]'"),
        ("y ~ t + I(t^2)", DATA.assign(t=1e8 + DATA.x), "almost exactly collinear.*centre"),
        ("y ~ g", DATA.assign(y=DATA.y.mask(DATA.g == "c")), "constant.*every row with a response"),
        ("y ~ g", DATA.assign(y=DATA.y.mask(DATA.g == "a")), "collinear"),
        ("y ~ x*z*E", DATA[:5], "8 columns, but only 5 rows.*shrinkage"),
        ("y ~ C(x)*C(z)*g", DATA, "limits are 10,000 columns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_get_their_cause(formula, data, message):
    with pytest.raises(DataError, match=message):
        build_specification(formula, data)


def test_messages_name_the_line_of_a_file(tmp_path):
    changed("E", 0).to_csv(tmp_path / "counts.csv", index=False)
    with pytest.raises(DataError, match=r"zero in line 9 of counts\.csv"):
        build_specification("y ~ offset(log(E))", tmp_path / "counts.csv")


def test_a_missing_response_stays_even_under_a_repeated_index():
    data = changed("y", np.nan).set_axis(DATA.index // 2)
    before = data.copy()
    spec = build_specification("y ~ x*g + offset(log(E))", data)
    assert spec.data.index.equals(data.index)
    assert np.flatnonzero(~spec.likelihood.observed).tolist() == [7]
    assert spec.designs["mean"].shape == (96, 6)
    pd.testing.assert_frame_equal(data, before)


def test_later_changes_to_the_table_do_not_reach_the_model():
    data = DATA.copy()
    spec = build_specification("y ~ x", data)
    data.loc[0, ["x", "y"]] = 99
    assert (spec.data.x[0], spec.likelihood.counts[0]) == (DATA.x[0], DATA.y[0])


def test_offsets_add_up_and_two_spellings_agree():
    data = DATA.assign(logE=np.log(DATA.E * DATA.z))
    first = build_specification("y ~ offset(log(E)) + offset(np.log(z))", data)
    second = build_specification("y ~ offset(logE)", data)
    np.testing.assert_allclose(first.offsets["mean"], second.offsets["mean"], atol=1e-14)


def test_too_many_linear_cells_are_refused():
    data = pd.DataFrame({"y": 1, "id": np.arange(8_002) % 5000})
    with pytest.raises(DataError, match=r"5,000 columns of 8,002 rows.*40,000,000 cells"):
        build_specification("y ~ C(id)", data)


def test_new_rows_bring_their_own_exposure():
    spec = build_specification("y ~ offset(log(E))", DATA)
    new = new_rows(spec, pd.DataFrame({"E": [1, 100]}, index=["p", "q"]))
    assert list(new.index) == ["p", "q"]
    np.testing.assert_allclose(spec.offsets_for(new)["mean"], np.log([1, 100]))
    with pytest.raises(DataError, match="no column 'E'"):
        new_rows(spec, DATA[["x"]])


def test_new_rows_from_a_file_are_typed_like_the_fitted_ones(tmp_path):
    data = DATA.assign(
        g=DATA.g.map({"a": "007", "b": "left", "c": "right"}),
        flag=DATA.x > 3,
        day=pd.date_range("2020-01-01", periods=len(DATA)),
    )
    spec = build_specification("y ~ g + flag + day + C(k) + mrf(region)", data, graph=CHAIN)
    data[1::3].assign(y=None).to_csv(tmp_path / "new.csv", index=False)
    design = spec.designs_for(new_rows(spec, tmp_path / "new.csv"))["mean"]
    np.testing.assert_array_equal(design.toarray(), spec.designs["mean"][1::3].toarray())


@pytest.mark.parametrize(("value", "message"), [("high", "'high' in row 7"), (np.nan, "missing in row 7")])
def test_new_rows_are_checked(value, message):
    with pytest.raises(DataError, match=message):
        new_rows(build_specification("y ~ x", DATA), changed("x", value))


def test_a_saved_fit_predicts_with_the_state_it_learnt(tmp_path):
    data = DATA.rename(columns={"z": "a `b`/c"})
    formula = "y ~ poly(x, 2) + scale(`a ``b``/c`):C(k) + sin(pi*E) + offset(log(E))"
    stated = {"alpha": "PCDispersion.between(0.5, 2)", "Intercept": "Normal(0, 3)"}
    fit = gcstan.fit(formula, data, priors=stated, method="laplace", seed=1, progress=False)
    fit.save(tmp_path / "fit.nc")
    loaded = gcstan.load(tmp_path / "fit.nc")
    assert describe(loaded.specification) == describe(fit.specification)
    new = data[3:5].drop(columns="y")
    pd.testing.assert_frame_equal(loaded.predict(new, kind="link"), fit.predict(kind="link")[3:5])


def test_response_options_combine(tmp_path):
    data = pd.DataFrame(
        {
            "y": [2, 3, 4, 1, None],
            "kind": ["none", "left", "right", "interval", None],
            "top": [None, None, None, 4, None],
            "n": [1, 2, 3, 4, None],
            "most": [9, 9, 9, 8, 7],
        }
    )
    data.to_csv(tmp_path / "counts.csv", index=False)
    for source in (data, tmp_path / "counts.csv"):
        spec = build_specification("y | cens(kind, top) + trunc(lb=1, ub=most) + weights(n) ~ 1", source)
        assert spec.likelihood.low[:4].tolist() == [2, 1, 5, 2]
        assert spec.likelihood.high[:4].tolist() == [2, 3, 9, 4]
        assert spec.likelihood.weights[:4].tolist() == [1, 2, 3, 4]
    new = new_likelihood(spec, new_rows(spec, pd.DataFrame({"most": [5, 6]})))
    assert (new.lb.tolist(), new.ub.tolist(), new.observed.any()) == ([1, 1], [5, 6], False)


def test_an_infinite_bound_truncates_nothing():
    assert build_specification("y | trunc(ub=Inf) ~ 1", DATA).likelihood.plain


def test_censoring_can_be_a_condition():
    likelihood = build_specification("y | cens(y >= 6) ~ 1", DATA).likelihood
    np.testing.assert_array_equal(likelihood.censored, DATA.y >= 6)


def test_the_dispersion_predictor_is_centred_and_has_no_intercept():
    spec = build_specification("y ~ 1", DATA, dispersion="~ z + g + s(x)")
    own = spec.predictors[1].linear
    assert own.labels == ("dispersion:z", "dispersion:g[T.b]", "dispersion:g[T.c]")
    assert spec.terms[0].label == "dispersion:s(x)"
    np.testing.assert_allclose(own.design(spec.data).mean(axis=0), 0, atol=1e-12)
    np.testing.assert_allclose(own.design(spec.data) - own.origin, own.raw(spec.data) @ own.to_reported)


def test_further_predictors_exist_only_when_needed():
    assert len(build_specification("y ~ x", DATA, dispersion="~ 1").predictors) == 1
    spec = build_specification("y ~ x", DATA, family="hurdle_poisson")
    assert (spec.formulas["zero"], spec.predictors[1].linear.labels) == ("~ 1", ("zero:Intercept",))
    spec = build_specification("y ~ x", DATA, family="zero_inflated_negbinomial", zero="z + (1|g)")
    assert [each.label for each in spec.hyperparameters] == ["shape", "sd(zero:1|g)"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"family": "poisson", "dispersion": "~ z"}, ModelError, "needs a family like gammacount"),
        ({"zero": "~ z"}, ModelError, "needs a hurdle_"),
        ({"dispersion": "alpha ~ z"}, FormulaError, "without a response"),
        ({"dispersion": "~ 0 + g"}, FormulaError, "cannot be removed"),
        ({"graph": CHAIN}, ModelError, "No term uses the graph"),
    ],
)
def test_options_that_do_not_fit_the_model(options, error, message):
    with pytest.raises(error, match=message):
        build_specification("y ~ x", DATA, **options)


def test_each_map_gets_its_graph():
    graphs = {"region": CHAIN, "g": {"a": ["b"], "b": ["a", "c"], "c": ["b"]}}
    spec = build_specification("y ~ mrf(region) + mrf(g)", DATA, graph=graphs)
    assert {label: len(graph.ids) for label, graph in spec.graphs.items()} == {"mrf(region)": 4, "mrf(g)": 3}
    named = build_specification("y ~ mrf(region, graph='roads')", DATA, graph={"roads": CHAIN})
    assert named.graphs["mrf(region)"].ids == tuple(CHAIN)


@pytest.mark.parametrize(
    ("data", "graph", "error", "message"),
    [
        (DATA, None, ModelError, "needs a graph"),
        (DATA, {"district": CHAIN}, ModelError, "no entry 'region'"),
        (DATA, {"region": CHAIN, "g": CHAIN}, ModelError, "No term uses the graph for 'g'"),
        (changed("region", "99"), CHAIN, DataError, "'99'"),
        (changed("region", None), CHAIN, DataError, "'region' is missing in row 7"),
    ],
    ids=["none", "other", "spare", "unknown region", "missing region"],
)
def test_graphs_and_regions_must_match(data, graph, error, message):
    with pytest.raises(error, match=message):
        build_specification("y ~ mrf(region)", data, graph=graph)


def test_shrinkage_allows_more_columns_than_rows():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(20, 60))).add_prefix("x").assign(y=rng.poisson(3, 20))
    own = linear("y ~ .", data, priors={"slopes": "Horseshoe()", "x3": "Normal(0, 1)"})
    assert own.shrunk.tolist() == [j for j in range(1, 61) if j != 4]
    np.testing.assert_allclose(own.design(data)[:, 1:].std(axis=0), 1)


def test_shrinkage_keeps_an_empty_cell():
    data = DATA[(DATA.g != "c") | (DATA.h != "v")]
    assert not linear("y ~ g*h", data, priors={"slopes": "Lasso()"}).design(data)[:, -1].any()


def test_the_printed_model():
    spec = build_specification(
        "y ~ x + mrf(region)", changed("y", np.nan), graph=CHAIN, priors={"x": "StudentT(3, 0, 1)"}
    )
    lines = [" ".join(line.split()) for line in describe(spec).splitlines()]
    assert lines[:4] == [
        "Formula: y ~ x + mrf(region)",
        "Family: gammacount",
        "Link: mean (exp η is the expected count)",
        "Rows: 96; 1 to predict, with no response",
    ]
    assert lines[-4:] == [
        f"Intercept Normal({np.log(DATA.y.drop(7).mean()):.3g}, 5) at average covariates",
        "x StudentT(3, 0, 1)",
        "alpha PCDispersion(1)",
        "sd(mrf(region)) PCScale(1, 0.01)",
    ]
