"""Each covariance and mixing prior has the same value and gradient in Stan as in Python."""

import numpy as np
import pytest

from gcstan.priors import LKJ, Beta, PCMix, SignedBeta
from gcstan.stancode import functions_for, source_folder
from tests.programs import load_model
from tests.terms.cases import some_values, term

COVARIANCES = sorted(file.stem for file in (source_folder("stan") / "covariances").iterdir())
PRIORS = ["pc_mix", "stretched_beta"]
# Random multipliers fold a covariance's weights and log determinant into one number.
CALLS = [
    f"tuple(vector[P], real) part = {name}_covariance(values, constants);"
    "target += dot_product(multipliers, part.1) + part.2;"
    for name in COVARIANCES
] + [
    "target += pc_mix_lpdf(values[1] | constants[1], constants[2], constants[3:]);",
    "target += stretched_beta_lpdf(values[1] | constants[1], constants[2], constants[3], constants[4]);",
]
PROGRAM = f"""
functions {{ {functions_for("".join(CALLS))} }}
data {{ int kind; int V; int C; int P; vector[C] constants; vector[P] multipliers; }}
parameters {{ vector[V] values; }}
model {{ {"".join(f"if (kind == {kind}) {{ {call} }}" for kind, call in enumerate(CALLS))} }}
"""


@pytest.fixture(scope="module")
def model():
    return load_model(PROGRAM)


def assert_twins(model, part, function, values, multipliers=()):
    constants = np.hstack(part.stan_arguments) if part.stan_name in PRIORS else part.stan_constants
    data = {"kind": (COVARIANCES + PRIORS).index(part.stan_name), "constants": constants}
    # The harness needs a parameter even where the covariance has none.
    padded = values if len(values) else np.ones(1)
    data |= {"V": len(padded), "C": len(constants), "P": len(multipliers), "multipliers": list(multipliers)}
    value, *gradient = model.log_prob({"values": padded}, data, sig_figs=17).iloc[0]
    slopes = [
        (function(values + step) - function(values - step)) / 2e-6 for step in 1e-6 * np.eye(len(values))
    ]
    assert value == pytest.approx(function(values), rel=1e-11)
    np.testing.assert_allclose(gradient[: len(values)], slopes, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "right", ["s(x)", "te(x, z)", "ar1(t)", 'mrf(region, model="bym2")', "(1 + x|g)", "(1 + x + z + t|g)"]
)
def test_covariances(model, right):
    built = term(right)
    for block in built.blocks:
        covariance, multipliers = block.covariance, np.random.default_rng(0).normal(size=len(block.roots))

        def folded(values, covariance=covariance, multipliers=multipliers):
            return covariance.weights(values) @ multipliers + covariance.log_determinant(values)

        values = np.array([some_values(built)[label] for label in block.hyperparameters])
        assert_twins(model, covariance, folded, values, multipliers)


@pytest.mark.parametrize(
    "prior", [PCMix(), PCMix(0.8, 0.05), Beta(0.5, 2), SignedBeta(3, 1.5), LKJ(2)], ids=repr
)
def test_priors(model, prior):
    if isinstance(prior, PCMix):
        prior = term('mrf(region, model="bym2")', priors={"mix(mrf(region))": prior}).hyperparameters[1].prior
    for value in (0.02, 0.5, 0.99):
        assert_twins(model, prior, lambda values: prior.logpdf(values[0]), np.array([value]))
