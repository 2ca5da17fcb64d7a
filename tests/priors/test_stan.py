"""Every function in stan/priors/ against its Python twin, in one compiled program."""

import numpy as np
import pytest

from gcstan.stancode import functions_for, source_folder
from tests.priors.cases import ALL
from tests.programs import load_model

FILES = {file.stem for file in (source_folder("stan") / "priors").glob("*.stan")}
ARGUMENTS = {
    prior.stan_name: ", ".join(
        f"constants[n, {j} : used[n]]" if np.ndim(value) else f"constants[n, {j}]"
        for j, value in enumerate(prior.stan_arguments, 1)
    )
    for prior in ALL
}
NAMES = sorted(ARGUMENTS)
PROGRAM = """
functions {{
{functions}
}}
data {{
  int N;
  int K;
  array[N] int which;
  array[N] int used;
  array[N] vector[K] constants;
}}
parameters {{
  vector[N] value;
}}
transformed parameters {{
  vector[N] density;
  for (n in 1 : N) {{
{branches}
  }}
}}
model {{
  target += density;
}}
"""


def points(prior):
    quantiles = prior.ppf([1e-4, 0.03, 0.3, 0.6, 0.95, 0.9999])
    # Either side of the switch to the series, and close to the kink.
    near_one = [0.9899, 0.9901, 0.999, 1.001, 1.0099, 1.0101] if "alpha" in prior.roles else []
    return np.append(quantiles, near_one)


@pytest.fixture(scope="module")
def in_stan(tmp_path_factory):
    """Log densities and their derivatives at each prior's points."""
    branches = "\n".join(
        f"    if (which[n] == {i}) density[n] = {name}_lpdf(value[n] | {ARGUMENTS[name]});"
        for i, name in enumerate(NAMES)
    )
    functions = functions_for(branches)
    model = load_model(PROGRAM.format(functions=functions, branches=branches))
    rows = [prior for prior in ALL for _ in points(prior)]
    used = [len(np.hstack(prior.stan_arguments)) for prior in rows]
    data = {
        "N": len(rows),
        "K": max(used),
        "which": [NAMES.index(prior.stan_name) for prior in rows],
        "used": used,
        "constants": [np.resize(np.hstack(prior.stan_arguments), max(used)) for prior in rows],
    }
    at = {"value": np.concatenate([points(prior) for prior in ALL])}
    run = model.sample(
        data,
        inits=at,
        chains=1,
        iter_sampling=1,
        fixed_param=True,
        adapt_engaged=False,
        sig_figs=17,
        seed=1,
        show_progress=False,
        output_dir=tmp_path_factory.mktemp("priors"),
    )
    gradient = model.log_prob(at, data, sig_figs=17).to_numpy()[0, 1:]
    cuts = np.cumsum([len(points(prior)) for prior in ALL])[:-1]
    return dict(zip(ALL, np.hsplit(np.array([run.stan_variable("density")[0], gradient]), cuts), strict=True))


def test_every_stan_file_has_a_case():
    assert set(NAMES) - {"normal", "student_t", "gamma"} == FILES


@pytest.mark.parametrize("prior", ALL, ids=repr)
def test_stan_has_the_same_density_and_gradient(prior, in_stan):
    at, (density, gradient) = points(prior), in_stan[prior]
    # Stan's trigamma is good to about 1e-8.
    np.testing.assert_allclose(
        density, prior.logpdf(at), rtol=1e-12, atol=1e-7 * ("alpha" in prior.roles) + 1e-10
    )
    low, high = prior.support
    step = 3e-4 * np.minimum(np.minimum(at - low, high - at), np.maximum(abs(at), 1))
    slope = (prior.logpdf(at + step) - prior.logpdf(at - step)) / ((at + step) - (at - step))
    np.testing.assert_allclose(gradient, slope, rtol=1e-5, atol=1e-5)
