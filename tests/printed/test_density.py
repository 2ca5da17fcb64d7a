"""The printed program and the sampler's both have the model's log density, as Python writes it out."""

import re

import numpy as np
import pytest

import gcstan
from gcstan.engines.nuts.program import Program
from gcstan.printed import independent_basis
from gcstan.terms.smooth import Smooth
from tests.printed.cases import MODELS, model, outside_functions
from tests.programs import load_model

POINTS = 4


def row_log_likelihoods(spec, values, coefficients):
    links = {name: design @ coefficients + spec.offsets[name] for name, design in spec.designs.items()}
    return spec.likelihood.log_likelihood(spec.parameters(links, values))


def log_density(spec, values, coefficients, shrunk_log_variance):
    """Up to a constant, given any shrinkage prior's variances."""
    total = row_log_likelihoods(spec, values, coefficients) @ spec.likelihood.weights
    total += sum(own.prior.logpdf(value) for own, value in zip(spec.hyperparameters, values, strict=True))
    for predictor in spec.predictors:
        contrasts = predictor.linear.prior_matrix @ coefficients[spec.slices[predictor.name]]
        pairs = zip(predictor.linear.priors, contrasts, strict=True)
        total += sum(prior.logpdf(value) for prior, value in pairs if prior is not None)
    shrunk = coefficients[spec.predictors[0].linear.shrunk]
    total -= np.sum(shrunk_log_variance + shrunk**2 * np.exp(-shrunk_log_variance)) / 2
    for block, where, own in spec.blocks:
        assert np.abs(block.constraints @ coefficients[where]).max(initial=0) < 1e-8
        squares = [np.sum((root @ coefficients[where]) ** 2) for root in block.roots]
        total += (
            block.covariance.log_determinant(values[own]) - block.covariance.weights(values[own]) @ squares
        ) / 2
    return total


def evaluate(program, data, point, folder):
    """The program's variables at this point, and its log density without any Jacobian of Stan's own."""
    options = {"chains": 1, "iter_sampling": 1, "fixed_param": True, "adapt_engaged": False, "sig_figs": 17}
    run = program.sample(data, inits=point, seed=1, show_progress=False, output_dir=folder, **options)
    found = {name: values[0] for name, values in run.stan_variables().items()}
    return found, program.log_prob(point, data, jacobian=False, sig_figs=17).iloc[0, 0]


def sampler_gaps(built, shrinkage, folder):
    spec, rng, gaps = built.specification, np.random.default_rng(1), []
    own = Program(spec)
    for _ in range(POINTS):
        found, density = evaluate(load_model(own.code), own.data, own.initial(rng) | shrinkage, folder)
        variances = found.get("shrunk_log_variance", np.empty(0))
        expected = log_density(spec, found.get("hyper", np.empty(0)), found["coefficients"], variances)
        gaps.append(density - found["log_jacobian"] - expected)
    return gaps


def printed_gaps(built, shrinkage, folder):
    spec, data, rng, gaps = built.specification, built.stan_data, np.random.default_rng(2), []
    declared = re.search(r"\nparameters \{(.*?)\n\}", built.stan_code, re.DOTALL)[1]
    # Both are declared in the specification's order.
    scalars = re.findall(r"real<.*> (\w+);", declared)
    vectors = {
        name: size
        for size, name in re.findall(r"vector.*\[(\w+)\] (\w+);", declared)
        if name not in shrinkage
    }
    for _ in range(POINTS):
        values = np.array([own.prior.ppf(rng.uniform(0.3, 0.7)) for own in spec.hyperparameters])
        values = np.array(
            [
                0.5 + rng.random() if h.role == "sd" and v > 10 else v
                for h, v in zip(spec.hyperparameters, values, strict=True)
            ]
        )
        point = {name: rng.normal(0, 0.1, data[size]) for name, size in vectors.items()}
        found, density = evaluate(
            load_model(built.stan_code),
            data,
            point | dict(zip(scalars, values, strict=True)) | shrinkage,
            folder,
        )
        parts = iter(found[name.removesuffix("_free")] for name in vectors)
        coefficients = np.concatenate(list(coefficients_from(spec, parts)))
        gaps.append(
            density - log_density(spec, values, coefficients, found.get("shrunk_log_variance", np.empty(0)))
        )
        by_row = row_log_likelihoods(spec, values, coefficients)[spec.likelihood.observed]
        np.testing.assert_allclose(found["log_lik"], by_row, rtol=1e-6, atol=1e-6)
        linear = spec.predictors[0].linear
        np.testing.assert_allclose(found["beta"], linear.to_reported @ coefficients[: linear.size])
    return gaps


def coefficients_from(spec, parts):
    for predictor in spec.predictors:
        if predictor.linear.size:
            yield next(parts)
        for term in predictor.terms:
            for block in term.blocks:
                is_mixed_model = isinstance(term, Smooth) and block.hyperparameters
                yield independent_basis(block) @ next(parts) if is_mixed_model else next(parts)


@pytest.mark.parametrize("name", ["readme", *(pytest.param(name, marks=pytest.mark.long) for name in MODELS)])
def test_both_programs_have_the_models_density(name, tmp_path):
    built = model(name)
    # The variances' own prior is one fragment, which both programs hold.
    start = Program(built.specification).initial(np.random.default_rng(0))
    shrinkage = {key: value for key, value in start.items() if key.startswith("shrunk")}
    spreads = [np.ptp(gaps(built, shrinkage, tmp_path)) for gaps in (printed_gaps, sampler_gaps)]
    print(f"\n| {name} | {spreads[0]:.1g} | {spreads[1]:.1g} |")
    assert max(spreads) < 1e-5


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"alpha": 0.0}, "must be positive"),
        ({"X_scale": [0.0]}, "every scale must be positive"),
        ({"field_rank": 50, "field_free": np.zeros(50)}, "sum_to_zero"),
        ({"eta_offset": np.full(100, np.nan)}, "predictors must be finite"),
    ],
)
def test_functions_reject_bad_arguments(change, complaint, caplog):
    built = model("readme")
    data = built.stan_data | change
    point = {"alpha": 1.0, "b": [0.0], "sd_smooth": 1.0, "sd_field": 1.0, "smooth_trend": [0.0]}
    point |= {"smooth": np.zeros(data["smooth_size"]), "field_free": np.zeros(data["field_rank"])}
    with pytest.raises(RuntimeError):
        load_model(built.stan_code).log_prob(point | {k: v for k, v in change.items() if k in point}, data)
    assert re.search(complaint, caplog.text)


@pytest.mark.long
def test_cmdstanpy_alone_finds_the_same_posterior_on_larynx(shared, tmp_path):
    folder = shared / "data" / "larynx"
    formula = "deaths ~ s(smoking) + mrf(region) + offset(log(expected))"
    built = gcstan.Model(formula, folder / "larynx.csv", graph=folder / "germany.graph")
    assert outside_functions(built.stan_code) == outside_functions(model("readme").stan_code)
    run = load_model(built.stan_code).sample(
        built.stan_data, chains=2, seed=1, show_progress=False, output_dir=tmp_path
    )
    fit = built.fit(seed=1, progress=False)
    found = run.stan_variables()
    theirs = np.column_stack(
        [found["beta"], found["alpha"], found["sd_smooth"], found["sd_field"], found["eta"]]
    )
    ours = np.hstack([fit.parameter_draws(), fit.predict_draws(kind="link")])
    shifts = np.abs(theirs.mean(axis=0) - ours.mean(axis=0)) / ours.std(axis=0)
    ratios = theirs.std(axis=0) / ours.std(axis=0)
    print(f"\nparameters {shifts[:4].round(2)}, rows {shifts[4:].max():.2f}")
    print(f"sds {ratios.min():.2f} to {ratios.max():.2f}; {run.divergences.sum()} divergences")
    # Four Monte Carlo errors at an effective size of 400.
    assert shifts.max() < 0.2
    np.testing.assert_allclose(ratios, 1, atol=0.15)
