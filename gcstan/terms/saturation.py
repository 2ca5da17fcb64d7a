"""Which terms give each row an effect of its own, and so compete with the family's dispersion."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gcstan.families.likelihood import Likelihood
from gcstan.terms.base import Term
from gcstan.terms.smooth import Smooth, TensorSmooth

# A few rows that share an effect, such as a region entered twice, tell too little about the dispersion.
_NEARLY_ALL = 0.9


def terms_for_each_row(terms: Sequence[Term], data: pd.DataFrame, likelihood: Likelihood) -> list[Term]:
    """A term by the levels of a factor counts with its fellows, each for its own rows."""
    counted = likelihood.observed & (likelihood.weights > 0)
    replicates = np.maximum(likelihood.weights[counted], 1)
    rough = [term for term in terms if not isinstance(term, Smooth | TensorSmooth)]
    # A basis that sums to zero over two times has half as many coefficients as effects.
    if 2 * sum(term.size for term in rough) < _NEARLY_ALL * replicates.sum():
        return []
    found, covered = [], np.zeros(len(replicates), dtype=bool)
    for term in rough:
        design = term.design(data[counted])
        own = np.diff(design.indptr) > 0
        patterns = len(np.unique(design[own] @ np.random.default_rng(0).normal(size=term.size)))
        used = len(np.unique(design.indices)) * len(term.effect()[0]) / term.size
        if own.any() and min(patterns, used) >= _NEARLY_ALL * replicates[own].sum():
            found.append(term)
            covered |= own
    return found if replicates[covered].sum() >= _NEARLY_ALL * replicates.sum() else []
