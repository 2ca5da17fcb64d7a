"""The default priors, and where stated ones go."""

import numpy as np
import pandas as pd
import pytest

from gcstan import priors
from gcstan.errors import GcstanWarning, ModelError
from gcstan.formula.build import build_specification, with_priors
from tests.formula.tables import CHAIN, DATA, linear


def gaussian(own):
    """The prior mean and covariance of the internal coefficients."""
    mean, sd = np.transpose([prior.gaussian() for prior in own.priors])
    inverse = np.linalg.inv(own.prior_matrix.toarray())
    return inverse @ mean, inverse * sd**2 @ inverse.T


def prior_of_the_predictor(formula, data):
    spec = build_specification(formula, data)
    mean, covariance = gaussian(spec.predictors[0].linear)
    design = spec.designs["mean"].toarray()
    return design @ mean + spec.offsets["mean"], design @ covariance @ design.T


def hyperpriors(spec):
    return {each.label: repr(each.prior) for each in spec.hyperparameters}


@pytest.mark.parametrize("terms", ["x*g + z", "0 + g + x + x:z", "0 + x + z"])
def test_reported_coefficients_are_in_the_datas_units(terms):
    own = linear(f"y ~ {terms}")
    np.testing.assert_allclose(own.design(DATA), own.raw(DATA) @ own.to_reported, atol=1e-12)


def test_the_intercept_is_centred_on_the_crude_rate():
    assert linear("y ~ x + offset(log(E))").priors[0].mean == pytest.approx(
        np.log(DATA.y.sum() / DATA.E.sum())
    )


@pytest.mark.parametrize("terms", ["x*g + I(x^2) + log(z) + k", "0 + g + x + k"])
@pytest.mark.parametrize("factor", [1e-9, 1e12])
def test_units_change_no_prior(terms, factor):
    formula = f"y ~ {terms} + offset(log(E))"
    other = DATA.assign(x=DATA.x * factor, z=DATA.z / factor, E=DATA.E * factor, k=DATA.k * 1.8 + 32)
    for ours, theirs in zip(*(prior_of_the_predictor(formula, data) for data in (DATA, other)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


def test_slope_priors_follow_the_spread():
    own = linear("y ~ x")
    assert own.priors[1].sd / own.scales[1] == pytest.approx(2.5 / DATA.x.std(ddof=0))
    own = linear("y ~ rare", DATA.assign(rare=DATA.index < 2))
    assert own.priors[1].sd / own.scales[1] == pytest.approx(5)


@pytest.mark.parametrize("terms", ["year + I(year^2)", "h*year", "0 + h + h:year"])
def test_default_priors_stay_weak_when_columns_are_correlated(terms):
    data = DATA.assign(year=1990 + DATA.index % 31)
    own = linear(f"y ~ {terms}", data)
    design, (mean, covariance) = own.design(data), gaussian(own)
    shape = (data.year - 2005) / 15
    signal = 1 + (shape**2 if "^" in terms else shape * (data.h == "u"))
    # Normal noise of sd ½ carries as much information as counts near 4.
    curvature, score = 4 * design.T @ design, 4 * design.T @ signal
    precision = np.linalg.inv(covariance)
    bias = np.linalg.solve(curvature + precision, score + precision @ mean) - np.linalg.solve(
        curvature, score
    )
    assert np.all(np.abs(bias) < 0.02 * np.sqrt(np.linalg.inv(curvature).diagonal()))


def test_weights_give_the_model_of_repeated_rows():
    terms = "poly(x, 2) + scale(z) + g + offset(log(E))"
    data = DATA.assign(n=DATA.index % 4)
    weighted, repeated = (
        linear(f"y | weights(n) ~ {terms}", data),
        linear(f"y ~ {terms}", data.loc[data.index.repeat(data.n)]),
    )
    np.testing.assert_allclose(weighted.raw(data), repeated.raw(data), atol=1e-12)
    np.testing.assert_allclose(weighted.design(data), repeated.design(data), atol=1e-12)
    for ours, theirs in zip(gaussian(weighted), gaussian(repeated), strict=True):
        np.testing.assert_allclose(ours, theirs)


def test_rows_added_for_prediction_change_no_prior():
    longer = pd.concat([DATA, DATA.assign(y=np.nan, x=DATA.x + 50, E=1e6)])
    first, second = (linear("y ~ x + g + offset(log(E))", data) for data in (DATA, longer))
    np.testing.assert_allclose(first.to_reported, second.to_reported)
    np.testing.assert_allclose(*([prior.gaussian() for prior in own.priors] for own in (first, second)))


def test_stated_priors_are_on_reported_coefficients():
    own = linear(
        "y ~ x + I(z^2)",
        priors={"Intercept": "Normal(1, 2)", "slopes": "Normal(0, 3)", "I(z^2)": "Normal(5, 4)"},
    )
    mean, covariance = gaussian(own)
    np.testing.assert_allclose(own.to_reported @ mean, [1, 0, 5], atol=1e-12)
    np.testing.assert_allclose(
        own.to_reported @ covariance @ own.to_reported.T, np.diag([4, 9, 16]), atol=1e-9
    )


def test_slopes_means_those_of_the_mean():
    spec = build_specification(
        "y ~ x", DATA, family="hurdle_gammacount", dispersion="~ z", zero="~ z", priors={"slopes": "Lasso()"}
    )
    assert [predictor.linear.shrunk.tolist() for predictor in spec.predictors] == [[1], [], []]
    assert spec.predictors[1].linear.priors[0].gaussian() == pytest.approx((0, 1))


def test_sd_sets_every_scale_that_is_not_named_apart_from_sigma():
    stated = {"sd( 1 | g )": priors.HalfCauchy(1), "sd": "HalfNormal(2)"}
    spec = build_specification("y ~ s(x) + (1|g)", DATA, family="jittered", priors=stated)
    assert hyperpriors(spec) == {
        "sigma": "GammaPrecision(1e-05, 1e-05)",
        "sd(s(x))": "HalfNormal(2)",
        "sd(1|g)": "HalfCauchy(1)",
    }


def test_new_priors_are_layered_on_the_old():
    spec = build_specification("y ~ x + s(z)", DATA, priors={"alpha": "Gamma(2, 2)", "slopes": "NCG(3)"})
    changed = with_priors(spec, {"sd": "HalfNormal(1)", "slopes": "Normal(0, 1)"})
    assert hyperpriors(changed) == {"alpha": "Gamma(2, 2)", "sd(s(z))": "HalfNormal(1)"}
    assert changed.predictors[0].linear.shrinkage is None
    assert hyperpriors(spec)["sd(s(z))"] == "PCScale(1, 0.01)"
    assert repr(with_priors(spec, {"sd": "HalfNormal(1)"}).predictors[0].linear.shrinkage) == "NCG(order=3)"


def test_a_stated_prior_learns_its_terms_structure():
    label = "mix(mrf(region))"
    spec = build_specification(
        "y ~ mrf(region, model='bym2')", DATA, graph=CHAIN, priors={label: "Beta(1, 1)"}
    )
    assert with_priors(spec, {label: "PCMix(0.3, 0.8)"}).hyperparameters[-1].prior.cdf(0.3) == pytest.approx(
        0.8
    )
    spec = build_specification("y ~ (x + z|g)", DATA, priors={"rho(1 + x|g)": "LKJ(3)"})
    assert spec.hyperparameters[4].prior.shapes == (3.5, 3.5)


def test_labels_that_differ_only_in_spacing_are_told_apart():
    data = DATA.rename(columns={"x": "a b", "z": "ab", "E": "sd"})
    own = linear("y ~ `a b` + ab + sd", data, priors={"ab": "Normal(7, 1)", "`sd`": "Normal(8, 1)"})
    assert [prior.mean for prior in own.priors[1:]] == [0, 7, 8]


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"shape": "Gamma(1, 1)"}, r"no parameter 'shape'.*'alpha', 'sd\(s\(z\)\)', 'Intercept', 'x'"),
        ({"intercept": "Normal(0, 1)"}, "Did you mean 'Intercept'"),
        ({"s(z)": "HalfNormal(1)"}, r"Did you mean 'sd\(s\(z\)\)'"),
        ({"dispersion:Intercept": "Normal(0, 1)"}, "prior for 'alpha'"),
        ({"alpha": "Normal(0, 1)"}, "Choose from Gamma, PCDispersion"),
        ({"sd": "Gamma(1, 1)"}, "Choose from GammaPrecision"),
        ({"x": "Horseshoe()"}, "Choose from Normal, StudentT"),
        ({"sd(s(z))": "HalfNormal(1)", "sd( s(z) )": "HalfNormal(2)"}, "twice"),
        (["alpha"], "maps labels to priors"),
    ],
)
def test_misplaced_priors_are_refused(stated, message):
    with pytest.raises(ModelError, match=message):
        build_specification("y ~ x + s(z)", DATA, priors=stated)


def test_two_parameters_cannot_share_a_label():
    with pytest.raises(ModelError, match="would have the label 'x:z'"):
        build_specification("y ~ x:z + `x:z`", DATA.rename(columns={"E": "x:z"}))


@pytest.mark.parametrize(
    ("formula", "kind", "prior"), [("y ~ x", "sd", "HalfNormal(1)"), ("y ~ s(x)", "slopes", "Horseshoe()")]
)
def test_a_prior_that_reaches_no_parameter_is_announced(formula, kind, prior, recwarn):
    build_specification("y ~ z + s(x)", DATA, priors={kind: prior})
    assert not recwarn
    with pytest.warns(GcstanWarning, match=f"'{kind}' has no effect"):
        build_specification(formula, DATA, priors={kind: prior})
