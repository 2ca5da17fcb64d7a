"""A row with no exposure and no cases changes nothing, and is predicted to have none."""

import numpy as np
import pandas as pd
import pytest

import gcstan
from gcstan.errors import DataError
from tests.results.made import GRAPH, made_fit, table

QUICK = {"method": "laplace", "seed": 1, "draws": 200, "progress": False}
OFFSET = "offset(log(exposure))"
WITHOUT = table().reset_index(drop=True)
# Their covariates lie far from the others, so that any part in a prior or a basis would show.
EMPTY = WITHOUT.head(2).assign(exposure=0, y=0, z=500, x=9, n=50, kind="d", year=1990).set_axis([100, 101])
WITH = pd.concat([EMPTY, WITHOUT])


@pytest.mark.parametrize("response", ["y", "y | weights(n, kind='survey')"])
def test_the_fit_is_that_without_the_rows(response):
    formula = f"{response} ~ scale(z) + kind + s(x, k=5) + mrf(region) + {OFFSET}"
    fit, same = (gcstan.fit(formula, data, graph=GRAPH, **QUICK) for data in (WITH, WITHOUT))
    for ask in (
        lambda f: f.summary(),
        lambda f: f.pointwise().loc[WITHOUT.index],
        lambda f: f.predict().loc[WITHOUT.index],
        lambda f: f.relative_risk(),
        lambda f: f.relative_risk(adjust=[]),
        lambda f: f.marginal_effects(),
        lambda f: f.selection(),
    ):
        pd.testing.assert_frame_equal(ask(fit), ask(same), rtol=1e-5)
    assert fit.verdicts == same.verdicts


def test_checks_files_and_the_report(tmp_path):
    formula = f"y ~ z + mrf(region) + rw1(year, by=kind) + {OFFSET}"
    fit, same = (gcstan.fit(formula, data, graph=GRAPH, **QUICK) for data in (WITH, WITHOUT))
    pd.testing.assert_series_equal(fit.criteria(), same.criteria())
    pd.testing.assert_series_equal(fit.pit(), same.pit())
    pd.testing.assert_series_equal(*(f.cross_validate(2, draws=200).summary() for f in (fit, same)))
    fit.save(tmp_path / "fit.nc")
    gcstan.load(tmp_path / "fit.nc").report(tmp_path / "report.html")
    assert "62 rows (2 with no exposure)" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_gibbs_and_stan_never_see_them():
    options = {"family": "jittered", "priors": {"slopes": "NCG()"}}
    models = [gcstan.Model(f"y ~ z + x + kind + {OFFSET}", data, **options) for data in (WITH, WITHOUT)]
    fits = (model.fit("gibbs", seed=1, draws=30, warmup=20, progress=False) for model in models)
    pd.testing.assert_frame_equal(*(fit.selection() for fit in fits))
    data, same = (gcstan.Model(f"y ~ z + {OFFSET}", data).stan_data for data in (WITH, WITHOUT))
    for name, values in same.items():
        np.testing.assert_allclose(data[name], values, atol=1e-8, err_msg=name)


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {}),
        ("y", {"family": "hurdle_negbinomial", "zero": f"~ {OFFSET}", "dispersion": "~ x"}),
        ("y | trunc(lb=1)", {"family": "poisson"}),
    ],
)
def test_their_count_is_zero(response, options):
    data = pd.concat([EMPTY, WITHOUT[WITHOUT["y"] > 0] if "trunc" in response else WITHOUT])
    fit = made_fit(f"{response} ~ z + {OFFSET}", data, **options)
    for new in (None, EMPTY, data):
        for kind in ("mean", "count", "rate"):
            assert (fit.predict(new, kind).loc[EMPTY.index] == 0).all(axis=None)
        assert fit.predict(new, "link").loc[100].tolist() == [-np.inf, 0, -np.inf, -np.inf, -np.inf]
    prior = gcstan.Model(f"{response} ~ {OFFSET}", data, **options).prior_predictive(20, seed=1)
    assert (prior.loc[EMPTY.index] == 0).all(axis=None)


def test_cases_need_exposure():
    hidden = WITH.assign(y=WITH["y"].astype(str).mask(WITH["exposure"] == 0, "*"))
    assert "2 with no exposure" in repr(gcstan.Model(f"y ~ {OFFSET}", hidden, suppressed={"*": (0, 9)}))
    with pytest.raises(DataError, match="is zero in rows 100, 101, but 'y' is not"):
        gcstan.Model(f"y ~ {OFFSET}", hidden, suppressed={"*": (1, 9)})
    with pytest.raises(DataError, match="is zero in rows 100, 101"):
        gcstan.Model(f"y | cens(exposure == 0) ~ {OFFSET}", WITH)
    with pytest.raises(DataError, match="zero in every row with a count"):
        gcstan.Model(f"y ~ {OFFSET}", EMPTY)
    with pytest.raises(DataError, match="not a finite number in rows 100, 101"):
        gcstan.Model("y ~ z", WITH, dispersion=f"~ {OFFSET}")
