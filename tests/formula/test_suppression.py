"""Words that stand for counts, from the table to the predictions."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gcstan
from gcstan.cli import main
from gcstan.errors import DataError, ModelError
from gcstan.formula.build import build_specification
from tests.results.made import made_fit, table

WORDS = {"<3": (1, 2), "7+": (7, None), "-": 0}
QUICK = {"method": "laplace", "seed": 1, "draws": 200, "progress": False}
TRUE = table()
SMALL, LARGE = TRUE["y"].between(1, 2).to_numpy(), (TRUE["y"] >= 7).to_numpy()
HIDDEN = TRUE.assign(y=np.select([SMALL, LARGE, TRUE["y"] == 0], list(WORDS), TRUE["y"].astype(str)))
CENSORED = TRUE.assign(
    y=np.select([SMALL, LARGE], [0, 6], TRUE["y"]), how=np.select([SMALL, LARGE], [2, 1], 0), top=2
)


def ranges(data, formula="y ~ 1", **options):
    likelihood = build_specification(formula, data, **options).likelihood
    return np.column_stack([likelihood.low, likelihood.high])


@pytest.mark.parametrize("kind", ["str", "object", "category", "csv", "parquet"])
def test_words_become_ranges(kind, tmp_path):
    if kind in ("csv", "parquet"):
        getattr(HIDDEN, f"to_{kind}")(source := tmp_path / f"d.{kind}", index=False)
    else:
        source = HIDDEN.astype({"y": kind})
    np.testing.assert_array_equal(
        ranges(source, suppressed=WORDS), ranges(CENSORED, "y | cens(how, top) ~ 1")
    )
    assert (HIDDEN["y"] == "<3").any()


@pytest.mark.parametrize("word", ["..", "NA", "-", "-9", "", "≤4"])
def test_a_word_may_look_like_a_gap_or_a_number(word, tmp_path):
    (path := tmp_path / "d.csv").write_text(f"x,y\n1,7\n2,{word}\n3,9\n4,n/a\n", encoding="utf-8")
    found = ranges(path, suppressed={word: (1, 4)})
    np.testing.assert_array_equal(found, [[7, 7], [1, 4], [9, 9], [np.nan, np.nan]])


def test_codes_in_a_column_of_numbers():
    found = ranges({"y": [7.0, -9.0, np.nan, 999.0]}, suppressed={"-9": (1, 4), "999": (0, None)})
    np.testing.assert_array_equal(found, [[7, 7], [1, 4], [np.nan, np.nan], [np.nan, np.nan]])


def test_words_beside_censoring_truncation_and_weights():
    data = pd.DataFrame(
        {"y": ["<5", "8", "<5", "6"], "how": ["none", "right", None, "left"], "n": [3, 1, 2, 1]}
    )
    formula, words = "y | cens(how) + trunc(lb=1, ub=20) + weights(n) ~ 1", {"<5": (0, 4)}
    likelihood = build_specification(formula, data, suppressed=words).likelihood
    assert (likelihood.low.tolist(), likelihood.high.tolist()) == ([1, 9, 1, 1], [4, 20, 4, 6])
    assert likelihood.suppressed.tolist() == [True, False, True, False]
    assert likelihood.weights.tolist() == [3, 1, 2, 1]
    with pytest.raises(DataError, match=r"cens\(\) must say none.*rows 0, 2"):
        build_specification(formula, data.assign(how="left"), suppressed=words)
    with pytest.raises(DataError, match="within the bounds"):
        build_specification("y | trunc(lb=5) ~ 1", data, suppressed=words)
    with pytest.raises(DataError, match="Weights must be finite"):
        build_specification(formula, data.assign(n=[np.nan, 1, 1, 1]), suppressed=words)


@pytest.mark.parametrize(
    "counts", [(4, 1), (-1, 4), (1.5, 4), (1, 2, 3), "14", None, (None, 4), np.inf, (1, np.nan), True]
)
def test_a_bad_range_is_refused(counts):
    with pytest.raises(ModelError, match=r"for '<3'\. It takes one count"):
        ranges(HIDDEN, suppressed={"<3": counts})


def test_other_mistakes_are_named():
    with pytest.raises(DataError, match=r"'< 3', which column 'y' never holds. Its words are .*'<3'"):
        ranges(HIDDEN, suppressed={"< 3": (1, 2)})
    with pytest.raises(DataError, match=r"holds '7\+'.*suppressed="):
        ranges(HIDDEN, suppressed={"<3": (1, 2)})
    with pytest.raises(ModelError, match="takes a dict"):
        ranges(HIDDEN, suppressed="<3")
    with pytest.raises(ModelError, match="plain column"):
        ranges(HIDDEN, "I(y + n) ~ 1", suppressed=WORDS)


@pytest.mark.parametrize("family", ["poisson", "gammacount", "hurdle_negbinomial", "zero_inflated_poisson"])
@pytest.mark.parametrize("least", [0, 1])
def test_predictions_are_sums_over_the_range(family, least):
    fit = made_fit("y ~ x", HIDDEN, family=family, link="rate", suppressed=WORDS | {"<3": (least, 2)})
    draws, k = fit.parameter_draws(), np.arange(200.0)[:, None, None]
    rate = fit.predict_draws(kind="rate").to_numpy()
    if family == "gammacount":
        alpha = draws[["alpha"]].to_numpy()
        pmf = -np.diff(special.gammainc(alpha * np.append(k, 200)[:, None, None], alpha * rate), axis=0)
    elif family == "hurdle_negbinomial":
        shape = draws[["shape"]].to_numpy()
        pmf = stats.nbinom.pmf(k, shape, shape / (shape + rate))
        pmf = pmf * (k > 0) / (1 - pmf[0])
    else:
        pmf = stats.poisson.pmf(k, rate)
    if "zero:Intercept" in draws:
        zero = special.expit(draws[["zero:Intercept"]].to_numpy())
        pmf = zero * (k == 0) + (1 - zero) * pmf
    low, high = np.select([SMALL, LARGE], [least, 7], 0), np.where(SMALL, 2, np.inf)
    given = pmf * ((k >= low) & (k <= high))
    given /= given.sum(axis=0)
    means = (k * given).sum(axis=0)
    np.testing.assert_allclose(fit.predict_draws(), means, rtol=1e-6)
    np.testing.assert_allclose(fit.predict()["mean"], means.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(fit.predict_draws(HIDDEN), (k * pmf).sum(axis=0), rtol=1e-6)

    counts = fit.predict_draws(kind="count").to_numpy()
    assert np.all((counts >= low) & (counts <= high))
    variances = ((k - means) ** 2 * given).sum(axis=0)
    for rows in (SMALL, LARGE):
        assert abs((counts - means)[:, rows].sum()) < 4 * np.sqrt(variances[:, rows].sum())


def test_all_but_the_prediction_is_as_under_cens(tmp_path):
    terms = "z + (1|clinic) + offset(log(exposure))"
    gcstan.fit(f"y ~ {terms}", HIDDEN, suppressed=WORDS, **QUICK).save(tmp_path / "fit.nc")
    fit, same = (
        gcstan.load(tmp_path / "fit.nc"),
        gcstan.fit(f"y | cens(how, top) ~ {terms}", CENSORED, **QUICK),
    )
    for ask in (
        lambda f: f.summary(),
        lambda f: f.pointwise(),
        lambda f: f.marginal_effects(),
        lambda f: f.relative_risk("1|clinic"),
        lambda f: f.cross_validate(2, draws=200).rows,
        lambda f: f.idata.posterior_predictive["y"].to_dataframe(),
    ):
        pd.testing.assert_frame_equal(ask(fit), ask(same))
    assert fit.verdicts == same.verdicts
    pd.testing.assert_frame_equal(fit.predict(HIDDEN), same.predict())
    pd.testing.assert_frame_equal(fit.predict()[~SMALL & ~LARGE], same.predict()[~SMALL & ~LARGE])
    assert fit.predict()["mean"][SMALL].between(1, 2).all()
    fit.report(tmp_path / "report.html")
    assert f"({(SMALL | LARGE).sum()} suppressed)" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_gibbs_and_stan_get_what_cens_gives_them():
    model = gcstan.Model("y ~ z", HIDDEN, family="jittered", suppressed=WORDS)
    same = gcstan.Model("y | cens(how, top) ~ z", CENSORED, family="jittered")
    np.testing.assert_equal(model.stan_data, same.stan_data)
    fit, other = (m.fit("gibbs", seed=1, draws=30, warmup=20, progress=False) for m in (model, same))
    pd.testing.assert_frame_equal(fit.parameter_draws(), other.parameter_draws())
    assert fit.predict_draws(kind="count").loc[:, SMALL].isin([1, 2]).all(axis=None)


def test_the_command_line(tmp_path, capsys):
    data, out = str(tmp_path / "d.csv"), str(tmp_path / "fit.nc")
    HIDDEN.replace("<3", "<=2").to_csv(data, index=False)
    words = [part for word in ("<=2=1:2", "7+=7:", "-=0") for part in ("--suppressed", word)]
    assert main(["fit", "y ~ z", data, *words, "--method", "laplace", "--draws", "200", "--out", out]) == 0
    likelihood = gcstan.load(out).specification.likelihood
    np.testing.assert_array_equal(np.c_[likelihood.low, likelihood.high], ranges(HIDDEN, suppressed=WORDS))
    assert main(["predict", out, data]) == 0
    assert main(["fit", "y ~ z", data, "--suppressed", "<5=1-4"]) == 2
    assert "write WORD=COUNTS" in capsys.readouterr().err
