"""One Stan program that holds every arrangement of the likelihood template, and a way to differentiate it."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cmdstanpy import write_stan_json

from gcstan.families import mean_link
from gcstan.families.registry import NAMES, get_family
from gcstan.families.response import make_likelihood
from gcstan.families.stan import link_parts, stan_likelihood
from gcstan.stancode import functions_for, render_program
from gcstan.toolchain.cache import compiled

DECLARATIONS = """
data {
  int N;
  int M;
  int variant;
  array[2] int link_sizes;
  matrix[link_sizes[1], link_sizes[2]] link;
  int n_points;
  vector[n_points] weight;
  int n_runs;
  array[n_runs, 3] int runs;
  int n_tails;
  int n_tail_runs;
  array[n_tail_runs, 3] int tail_runs;
  array[n_tails] int tail_row;
  int n_ranges;
  array[n_ranges] int range_low;
  array[n_ranges] int range_beyond;
  vector[n_ranges] range_weight;
  int n_zero_ranges;
  array[n_zero_ranges] int zero_row;
  vector[N] untruncated_weight;
  array[N] int first_tail;
}
parameters {
  vector[N] eta;
  vector[N] zero_eta;
  vector[M] dispersion;
}
"""
EACH_MASS = """
vector each_mass(array[,] int runs, vector eta, vector alpha, data matrix link) {
  vector[rows(eta)] mass;
  for (i in 1:rows(eta))
    mass[i] = gamma_count_runs_lpmf({{runs[i, 1], 1, 1}} | eta[i:i], alpha[i], ones_vector(1), link);
  return mass;
}
vector each_negative_binomial_1(array[,] int runs, vector eta, vector phi) {
  vector[rows(eta)] mass;
  for (i in 1:rows(eta)) mass[i] = negative_binomial_1_lpmf(runs[i:i, 1] | eta[i:i], phi[i]);
  return mass;
}
"""
# Functions with a result for each row. The gradient in zero_eta reveals those results.
ROW_FUNCTIONS = {
    "gammacount mass": "each_mass(runs, eta, dispersion, link)",
    "gammacount": "gamma_count_log_odds(runs, eta, dispersion, link)",
    "negbinomial": "negative_binomial_log_odds(runs, eta, dispersion)",
    "negbinomial1 mass": "each_negative_binomial_1(runs, eta, dispersion)",
    "negbinomial1": "negative_binomial_1_log_odds(runs, eta, dispersion)",
    "compoisson mass": "com_poisson_rows(runs, eta, dispersion, 0)",
    "compoisson": "com_poisson_log_odds(runs, eta, dispersion)",
    "jittered": "jittered_log_odds(runs, eta, dispersion)",
}


class Result(NamedTuple):
    value: float
    eta: np.ndarray
    zero: np.ndarray
    dispersion: np.ndarray


def model_block(part):
    return render_program([part], "").rpartition("\nmodel {")[2].rstrip().removesuffix("}")


@cache
def program():
    """The executable, and the model block of each of its variants."""
    likelihoods = [make_likelihood(get_family(name), [1], ub=ub) for name in NAMES for ub in (None, 5)]
    parts = [stan_likelihood(likelihood, np.zeros(1, int))[1] for likelihood in likelihoods]
    variants = list(dict.fromkeys(map(model_block, parts)))
    variants += [f"target += dot_product(zero_eta, {call});" for call in ROW_FUNCTIONS.values()]
    branches = "\n".join(f"if (variant == {i}) {{\n{body}\n}}" for i, body in enumerate(variants))
    functions = functions_for(EACH_MASS + branches)
    return compiled(
        f"functions {{\n{functions}{EACH_MASS}}}{DECLARATIONS}model {{\n{branches}\n}}\n"
    ), variants


def differentiate(variant, data, eta, zero, dispersion):
    n = len(eta)
    points = data.get("n_points", n) if "weight" in data else 0
    unused = dict.fromkeys(["n_runs", "n_tails", "n_tail_runs", "n_ranges", "n_zero_ranges"], 0)
    unused |= dict.fromkeys(["weight"], np.zeros(points))
    unused |= dict.fromkeys(["untruncated_weight", "first_tail"], np.ones(n, int))
    unused |= {"link_sizes": [0, 0], "link": np.empty((0, 0))}
    sizes = {"N": n, "M": len(dispersion), "n_points": points, "variant": variant}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_stan_json(folder / "data.json", unused | data | sizes)
        write_stan_json(folder / "at.json", {"eta": eta, "zero_eta": zero, "dispersion": dispersion})
        arguments = "log_prob constrained_params=at.json data file=data.json output file=out.csv sig_figs=18"
        subprocess.run([program()[0], *arguments.split()], cwd=folder, check=True, capture_output=True)
        values = np.array((folder / "out.csv").read_text().splitlines()[-1].split(","), dtype=float)
    return Result(values[0], *np.split(values[1:], [n, 2 * n]))


def stan_log_likelihood(likelihood, pattern, eta, zero, dispersion):
    """What the generated program adds to the target, with gradients in the rows' own order."""
    order, part = stan_likelihood(likelihood, pattern if likelihood.family.kind.parameter else None)
    variant = program()[1].index(model_block(part))
    data = {
        name: value for each in (*link_parts(likelihood.family), part) for name, value in each.data.items()
    }
    result = differentiate(variant, data, eta[order], zero[order], dispersion)
    back = np.argsort(order)
    return result._replace(eta=result.eta[back], zero=result.zero[back])


def stan_rows(function, counts, eta, dispersion, link="rate"):
    """A row function's values, and their gradients in eta and the dispersion."""
    n = len(eta)
    variant = len(program()[1]) - len(ROW_FUNCTIONS) + list(ROW_FUNCTIONS).index(function)
    runs = np.column_stack([counts, np.arange(1, n + 1), np.ones(n)]).astype(int)
    table = {"link_sizes": list(mean_link.table().shape), "link": mean_link.table()} if link == "mean" else {}
    result = differentiate(variant, {"n_runs": n, "runs": runs, **table}, eta, np.ones(n), dispersion)
    return result.zero, result.eta, result.dispersion
