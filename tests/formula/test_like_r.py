"""Contrasts, splines and aliased columns, against what coding.R stored."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gcstan
from gcstan.errors import DataError, GcstanWarning
from gcstan.formula.build import build_specification, describe
from tests.formula.tables import CHAIN, columns, linear

R = json.loads(Path(__file__).with_name("coding.json").read_text())
DATA = pd.DataFrame(R["data"])
BEYOND = pd.DataFrame({"x": [-5.0, 40.0]})
pytestmark = pytest.mark.filterwarnings("ignore:Nested factors")


@pytest.mark.parametrize("term", R["columns"])
def test_columns_are_those_of_r(term):
    np.testing.assert_allclose(
        columns(f"y ~ {term}", DATA).to_numpy().T[1:].ravel(), R["columns"][term], atol=1e-9
    )


@pytest.mark.parametrize("term", R["beyond"])
def test_natural_splines_go_on_as_in_r(term):
    with pytest.warns(GcstanWarning, match="straight beyond.*rows 0, 1"):
        found = linear(f"y ~ {term}", DATA).raw(BEYOND)
    np.testing.assert_allclose(found.T[1:].ravel(), R["beyond"][term], atol=1e-8)


def test_b_splines_go_on_along_their_tangent():
    x = DATA.x.max() + np.array([-1e-6, 0, 1, 30])
    with pytest.warns(GcstanWarning, match="rows 2, 3"):
        slopes = np.diff(linear("y ~ bs(x, 5)", DATA).raw(pd.DataFrame({"x": x})), axis=0).T / np.diff(x)
    np.testing.assert_allclose(slopes, slopes[:, [0, 0, 0]], atol=1e-5)


@pytest.mark.parametrize("term", ["bs(x, 6)", "ns(x, 4)", "cr(x, 3)"])
def test_knots_count_frequency_weights(term):
    data = DATA.assign(n=1 + DATA.index**2 % 7)
    weighted, repeated = linear(f"y | weights(n) ~ {term}", data), data.loc[data.index.repeat(data.n)]
    np.testing.assert_allclose(weighted.raw(data), linear(f"y ~ {term}", repeated).raw(data), atol=1e-12)


@pytest.mark.parametrize("terms", R["glm"])
def test_the_columns_that_glm_keeps_have_its_coefficients(terms):
    own, expected = linear(f"y ~ {terms}", DATA), R["glm"][terms]
    assert own.aliased
    assert np.delete(np.arange(own.size + len(own.aliased)), own.left_out).tolist() == expected["kept"]
    matrix = own.raw(DATA)
    score = (DATA.y - np.exp(matrix @ expected["coefficients"])) @ matrix
    np.testing.assert_allclose(score, 0, atol=1e-6)


@pytest.mark.parametrize("contrasts", ["treatment", "sum", "helmert", "poly"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_exactly_the_seen_cells_can_be_predicted_in_any_coding(contrasts, unit):
    data = pd.concat([DATA, DATA.assign(x=DATA.x**2 + 1)]).eval(f"x = (x + 1) * {unit}")
    own = linear(f"y ~ x:C(g, contr.{contrasts}):C(h, contr.{contrasts}) + x", data)
    assert (own.raw(data).shape[1], len(own.aliased)) == (11, 2)
    for g, h in ["cv", "aw"]:
        with pytest.raises(DataError, match="no such combination"):
            own.raw(data.head(1).assign(g=g, h=h))


def test_aliased_columns_are_announced_and_printed():
    with pytest.warns(GcstanWarning, match=r"no effect for '(dispersion:)?g\[T.d\]'"):
        spec = build_specification("y ~ state + g", DATA, dispersion="~ state + g")
    assert "Aliased, and so left out: 'g[T.d]', 'dispersion:g[T.d]'" in describe(spec)
    assert spec.designs["dispersion"].shape == (len(DATA), 7)


@pytest.mark.parametrize(
    ("terms", "data", "message"),
    [
        ("x + g", DATA.assign(x=1.5 * (DATA.g == "b")), "collinear"),
        ("g*h", DATA.assign(y=DATA.y.mask((DATA.g == "d") & (DATA.h == "v"))), "every row with a response"),
        ("g + flag", DATA.assign(flag=True), "flag is constant"),
        ("bs(x, knots=[99])", DATA, "inside the data's range"),
        ("ns(x, 1000000000000)", DATA, "distinct values"),
    ],
)
def test_what_stays_an_error(terms, data, message):
    with pytest.raises(DataError, match=message):
        linear(f"y ~ {terms}", data)


def test_a_saved_fit_predicts_only_the_cells_that_it_can_estimate(tmp_path):
    options = {"family": "poisson", "method": "laplace", "draws": 50, "seed": 1, "progress": False}
    fit = gcstan.fit("y ~ g*h + ns(x, 2)", DATA, **options)
    fit.save(tmp_path / "fit.nc")
    loaded = gcstan.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(DATA[3:5], kind="link"), fit.predict(kind="link")[3:5])
    # One empty cell has a column of zeros, and the other lies in the reference level.
    for g, h in ["cv", "aw"]:
        with pytest.raises(DataError, match="no such combination of levels as in row 1"):
            loaded.predict(pd.DataFrame({"g": ["b", g], "h": ["u", h], "x": 5}))
    with pytest.warns(GcstanWarning, match="needs cells that the fit did not see"):
        assert list(loaded.marginal_effects().index) == [("x", "per unit")]


def test_risks_that_cannot_be_standardised_say_so_and_leave_the_report_whole(tmp_path):
    data = pd.concat(
        [DATA.assign(region=DATA.h.map({"u": own, "v": "03", "w": "04"})) for own in ("01", "02")]
    )
    options = {"family": "poisson", "method": "laplace", "draws": 50, "seed": 1, "progress": False}
    fit = gcstan.fit("y ~ g*h + mrf(region)", data.reset_index(), graph=CHAIN, **options)
    with pytest.raises(DataError, match=r"Standardising for g.*adjust=\[\]"):
        fit.relative_risk()
    assert np.isfinite(fit.relative_risk(adjust=[])["mean"]).all()
    fit.report(tmp_path / "report.html")
    assert "leaves unexplained" in (tmp_path / "report.html").read_text(encoding="utf-8")
