"""For each kind of term, the whitened program against one that is written the usual way."""

from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import block_diag, null_space

import gcstan
from gcstan.engines.convergence import diagnose
from gcstan.families import mean_link
from gcstan.stancode import functions_for
from tests.programs import load_model
from tests.terms.cases import GRAPH, table

pytestmark = pytest.mark.long

KINDS = {
    "s(x, k=8)": 1,
    's(t, bs="cc", period=12, k=6)': 1,
    "s(x, k=6, by=z)": 1,
    "rw1(year)": 1,
    "rw2(uneven)": 1,
    "seasonal(t, period=4)": 1,
    "(1|g)": 1,
    "mrf(region)": 1,
    "spacetime(region, year, type=4)": 1,
    'mrf(region, model="bym2")': 2,
    "te(x, z, k=4)": 3,
    "ar1(t)": 4,
    "(1 + x|g)": 5,
}


def root_of_inverse(precision):
    return np.linalg.cholesky(np.linalg.inv(precision))


def plain_data(spec, kind):
    design, linear = spec.designs["mean"].toarray(), spec.predictors[0].linear
    mean, sd = np.array([prior.gaussian() for prior in linear.priors]).T
    fixed, varying, penalties = [design[:, : linear.size] * sd], [], []
    for block, where, own in spec.blocks:
        space = null_space(block.constraints.toarray()) if block.constraints.shape[0] else np.eye(block.size)
        reduced = [space.T @ (root.T @ root) @ space for root in block.roots]
        if own:
            varying.append(design[:, where] @ space)
            penalties += reduced
        else:
            fixed.append(design[:, where] @ space @ root_of_inverse(reduced[0]))
    if kind == 1:
        penalties = [np.linalg.inv(penalties[0])] * 2
    if kind == 2:
        structured, plain = map(root_of_inverse, penalties)
        penalties = [block_diag(structured, 0 * plain), block_diag(0 * structured, plain)]
    counts, lengths = np.unique(spec.likelihood.counts.astype(int), return_counts=True)
    return {
        "N": len(design),
        "n_runs": len(counts),
        "runs": np.column_stack([counts, np.ones_like(counts), lengths]),
        "alpha_prior": list(spec.dispersion.prior.stan_arguments),
        "kind": kind,
        "p": np.hstack(fixed).shape[1],
        "X": np.hstack(fixed),
        "prior_mean": design[:, : linear.size] @ mean,
        "m": np.hstack(varying).shape[1],
        "Z": np.hstack(varying),
        "K": np.array(penalties[:2]),
    }


@pytest.mark.parametrize(("right", "kind"), KINDS.items())
def test_the_posteriors_are_the_same(right, kind):
    model = gcstan.Model(
        f"y ~ {right}",
        table(rows=50).sort_values("y"),
        graph=GRAPH if "region" in right else None,
        priors={"Intercept": "Normal(1.5, 0.5)", "sd": "PCScale(1, 0.01)"}
        | ({"mix(mrf(region))": "Beta(2, 2)"} if kind == 2 else {}),
    )
    spec, fit = model.specification, model.fit(seed=1, progress=False)
    source = (Path(__file__).parent / "plain.stan").read_text()
    functions = functions_for(source)
    program = load_model(f"functions {{\n{functions}}}\n{source}")
    plain = program.sample(
        plain_data(spec, kind) | {"link_sizes": list(mean_link.table().shape), "link": mean_link.table()},
        chains=2,
        iter_warmup=400,
        seed=1,
        inits=0.3,
        adapt_delta=0.9,
        show_progress=False,
    )
    found = plain.stan_variables()
    share = found.get("share", np.empty((2000, 0)))
    share = share if kind == 2 else 2 * share - 1
    theirs = np.column_stack([found["alpha"], found["sigma"], share, found["eta"]]).reshape(2, 1000, -1)
    links = np.concatenate(fit.draws.coefficients) @ spec.designs["mean"].T
    ours = np.concatenate([fit.draws.hyperparameters, links.reshape(4, -1, 50)], axis=2)
    assert fit.trustworthy
    centre = ours.mean(axis=(0, 1))
    for statistic in (lambda draws: draws, lambda draws: np.abs(draws - centre)):
        first, second = statistic(ours), statistic(theirs)
        error = np.sqrt(sum(draws.var(axis=(0, 1)) / diagnose(draws)[0] for draws in (first, second)))
        assert np.max(np.abs(first.mean(axis=(0, 1)) - second.mean(axis=(0, 1))) / error) < 4
