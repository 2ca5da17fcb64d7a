"""Small models of every kind of term, and their priors written out as dense matrices."""

import numpy as np
import pandas as pd
from scipy.linalg import block_diag, null_space

from gcstan.formula.build import build_specification

# A triangle with a tail, a pair and an island. Region "d" has no rows.
GRAPH = {
    "a": ["b", "c"],
    "b": ["a", "c"],
    "c": ["a", "b", "d"],
    "d": ["c", "e"],
    "e": ["d"],
    "f": ["g"],
    "g": ["f"],
    "h": [],
}
TERMS = [
    "s(x)",
    "s(x, k=6, by=z)",
    "s(x, k=6, by=f)",
    's(t, bs="cc", period=12, k=6)',
    "te(x, z, k=(4, 5))",
    'te(t, x, bs=("cc", "ps"), k=4, period=12)',
    "rw1(t)",
    "rw2(t)",
    "rw2(x, bins=8)",
    "rw2(uneven)",
    "rw1(t, cyclic=True, period=6)",
    "rw2(uneven, cyclic=True, period=25)",
    "ar1(t)",
    "ar1(t, by=z)",
    "seasonal(t, period=4)",
    "(1|g)",
    "(1 + x|g)",
    "(1 + x + z|g)",
    "(1 + x||g)",
    "(1|f/g)",
    "mrf(region)",
    "mrf(region, scale=False)",
    'mrf(region, model="bym2")',
    "mrf(region, by=z)",
    *(f"spacetime(region, year, type={kind})" for kind in (1, 2, 3, 4)),
]


def table(rows=240, seed=1):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.uniform(2, 7, rows),
            "z": rng.normal(1, 2, rows),
            "t": rng.choice(np.setdiff1d(np.arange(1, 25), [5, 6, 17]), rows),
            "uneven": rng.choice([0, 1.37, 2.011, 5.5, 9.29, 13.003, 14.6, 21.17], rows),
            "year": rng.choice([2001, 2002, 2004, 2005], rows),
            "f": rng.choice(["u", "v"], rows),
            "g": rng.choice(list("ABCDEFGH"), rows),
            "region": rng.choice(list("abcefgh"), rows),
        }
    )
    link = (
        1.5 + 0.4 * np.sin(data.x) + 0.3 * np.sin(data.t / 3) + rng.normal(0, 0.3, 8)[pd.factorize(data.g)[0]]
    )
    return data.assign(y=rng.poisson(np.exp(link + rng.normal(0, 0.3, 8)[pd.factorize(data.region)[0]])))


def terms(right, data=None, graph=GRAPH, left="y", **options):
    on_map = "mrf" in right or "spacetime" in right
    data = table() if data is None else data
    return build_specification(f"{left} ~ {right}", data, graph=graph if on_map else None, **options).terms


def term(right, data=None, **options):
    (only,) = terms(right, data, **options)
    return only


def some_values(term, seed=0):
    rng = np.random.default_rng(seed)
    ranges = {"sd": (0.3, 2), "mix": (0.1, 0.9), "rho": (-0.8, 0.8)}
    return {h.label: rng.uniform(*ranges[h.role]) for h in term.hyperparameters}


def constrained_precision(block, values):
    """An orthonormal basis of the constrained space, and the precision in it."""
    weights = block.covariance.weights(np.array([values[label] for label in block.hyperparameters]))
    precision = sum(w * (root.T @ root).toarray() for w, root in zip(weights, block.roots, strict=True))
    basis = null_space(block.constraints.toarray())
    return basis, basis.T @ precision @ basis


def covariance(term, values, *, trends=True):
    parts = []
    for block in term.blocks:
        basis, precision = constrained_precision(block, values)
        parts.append(basis @ np.linalg.solve(precision, basis.T) * (trends or bool(block.hyperparameters)))
    return block_diag(*parts)


def effect_covariance(term, values, **options):
    design = term.effect()[1].toarray()
    return design @ covariance(term, values, **options) @ design.T


def row_covariance(term, data, values, **options):
    design = term.design(data).toarray()
    return design @ covariance(term, values, **options) @ design.T


def unit(term):
    return {h.label: 1.0 for h in term.hyperparameters}


def typical(covariance):
    return np.exp(np.log(np.diag(covariance)).mean())


def laplacian(graph):
    adjacency = np.array([[other in graph[node] for other in graph] for node in graph], dtype=float)
    return np.diag(adjacency.sum(axis=1)) - adjacency


def icar_covariance(*, scale=True):
    """Of GRAPH, one component at a time."""
    parts = [np.linalg.pinv(laplacian(GRAPH)[part, part]) for part in (slice(0, 5), slice(5, 7))]
    return block_diag(*(part / (typical(part) if scale else 1) for part in parts), 1)


def lattice(side):
    steps = [(0, 1), (1, 0), (0, -1), (-1, 0)]
    return {
        str(i * side + j): [
            str((i + a) * side + j + b) for a, b in steps if 0 <= i + a < side and 0 <= j + b < side
        ]
        for i in range(side)
        for j in range(side)
    }
