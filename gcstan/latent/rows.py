"""The distinct rows that enter the likelihood."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd

from gcstan.arrays import Floats, Ints, Sparse
from gcstan.specification import Specification


def merge_rows(spec: Specification) -> tuple[Ints, Ints]:
    """The first of each set of equal observed rows, and the set that each observed row belongs to."""
    observed = np.flatnonzero(spec.likelihood.observed)
    features = [*spec.offsets.values(), *spec.likelihood.key.T]
    return distinct_rows(list(spec.designs.values()), features, observed)


def distinct_rows(designs: list[Sparse], features: Sequence[Floats | Ints], among: Ints) -> tuple[Ints, Ints]:
    """Among these rows, the first of each set with equal designs and features, and each row's set."""
    # Equal rows of a design have equal projections, and others do not, down to rounding error.
    rng = np.random.default_rng(0)
    projections = (design @ rng.normal(size=design.shape[1]) for design in designs for _ in range(2))
    sets = np.zeros(len(among), dtype=np.int64)
    for feature in chain(projections, features):
        codes, distinct = pd.factorize(feature[among], use_na_sentinel=False)
        sets, kinds = pd.factorize(sets * len(distinct) + codes) if sets.any() else (codes, distinct)
        if len(kinds) == len(among):
            return among, sets
    return among[np.unique(sets, return_index=True)[1]], sets
