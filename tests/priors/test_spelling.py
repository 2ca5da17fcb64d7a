import numpy as np
import pytest

from gcstan import priors
from gcstan.errors import ModelError
from gcstan.priors.spelling import parse_prior
from tests.priors.cases import ALL

SHRINKAGE = [priors.NCG(3, c=(0.5, 1, 2), phi=1e-5), priors.Horseshoe(), priors.Lasso(), priors.ElasticNet()]


@pytest.mark.parametrize("prior", [*ALL, *SHRINKAGE, priors.Normal(np.float32(0.5), np.int64(2))], ids=repr)
def test_a_prior_prints_as_text_that_spells_it(prior):
    parsed = parse_prior(repr(prior))
    assert (type(parsed), repr(parsed)) == (type(prior), repr(prior))


@pytest.mark.parametrize(
    ("text", "prior"),
    [
        (" PCScale( u = .5, a = 1e-2 ) ", priors.PCScale(0.5, 0.01)),
        ("Horseshoe", priors.Horseshoe()),
        (priors.Horseshoe, priors.Horseshoe()),
        ("PCDispersion.between(0.5, 2, probability=0.9)", priors.PCDispersion.between(0.5, 2, 0.9)),
    ],
)
def test_other_spellings(text, prior):
    assert repr(parse_prior(text)) == repr(prior)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("normal(0, 1)", "Did you mean 'Normal'"),
        ("Normal(0)", r"Write Normal\(mean, sd\)"),
        ("Normal(0, sigma=1)", r"Write Normal\(mean, sd\)"),
        ("Normal(0, -1)", "must be positive"),
        ("Density()", "no prior 'Density'"),
        ("Normal(0, 9**9**9)", "is not a prior"),
        ("Normal(0, 1", "is not a prior"),
        ("Normal(0, 1).logpdf(0)", "is not a prior"),
        ("Normal(0, print(1))", "is not a prior"),
        ("", "is not a prior"),
        (3, "is not a prior"),
    ],
)
def test_bad_spellings(text, message):
    with pytest.raises(ModelError, match=message):
        parse_prior(text)
