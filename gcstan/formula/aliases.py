"""Find the columns that nested factors and empty cells leave without an effect of their own."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from gcstan.arrays import Floats, Ints, Sparse
from gcstan.expressions.coding import Product

# The share of a column's sum of squares that is mere rounding.
_ROUNDING = 1e-10


def find_aliases(products: Sequence[Product], matrix: Floats) -> tuple[Ints, Sparse]:
    """The factors' columns that earlier ones span, as R's glm drops them; and for each, weights of all
    columns that sum to zero in every row.

    Only columns that multiply the same numbers count: a number that is collinear is a mistake to report.
    """
    numbers = [
        str(sorted(filter(None, names)))
        for each in products
        for names in product(
            *(
                [""] * len(part) if variable.levels else part
                for variable, part in zip(each.variables[::-1], each.parts[::-1], strict=True)
            )
        )
    ]
    kinds = pd.factorize(pd.Series(numbers))[0]
    has_factor = np.array([any(v.levels for v in p.variables) for p in products for _ in p.names], dtype=bool)
    chosen = np.flatnonzero(np.isin(kinds, kinds[has_factor]))
    columns = matrix[:, chosen]
    # One divisor for each kind keeps the squares in range, and gives the relations a unit.
    largest = pd.Series(np.maximum(columns.max(axis=0), -columns.min(axis=0))).groupby(kinds[chosen])
    columns /= (divisors := largest.transform("max").replace(0, 1).to_numpy())
    # A Cholesky factorisation in place, which passes over each column that adds nothing.
    root = np.triu(columns.T @ columns * (kinds[chosen, None] == kinds[chosen]))
    for j in range(len(chosen)):
        rest = root[j, j:] - root[:j, j] @ root[:j, j:]
        root[j, j:] = rest / np.sqrt(rest[0]) if rest[0] > _ROUNDING * root[j, j] else 0
    kept = root.diagonal() > 0
    aliased = ~kept & has_factor[chosen]
    relations = np.zeros((aliased.sum(), len(kinds)))
    relations[:, chosen[kept]] = linalg.solve_triangular(root[kept][:, kept], root[kept][:, aliased]).T
    relations[np.arange(aliased.sum()), chosen[aliased]] = -1
    return chosen[aliased], sparse.csr_array(relations.round(10) / divisors[aliased, None])
