"""Every combination of some lists of priors."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

from gcstan.errors import ModelError
from gcstan.priors.base import Prior
from gcstan.priors.spelling import parse_prior

type Choices = Mapping[str, Sequence[Prior | str]]


class PriorGrid:
    """Its size is known before its combinations are made, so that callers can refuse a huge one."""

    def __init__(self, priors: Choices) -> None:
        if not isinstance(priors, Mapping):
            raise ModelError(
                'priors maps labels to lists, as in {"alpha": ["Gamma(1, 1)", "Gamma(10, 10)"]}.'
            )
        self._lists = {}
        for label, choices in priors.items():
            listed: Any = choices if np.iterable(choices) and not isinstance(choices, str) else [choices]
            self._lists[label] = [parse_prior(choice) for choice in listed]
            if not self._lists[label]:
                raise ModelError(f"The list of priors for {label!r} is empty.")
        self.size = prod(map(len, self._lists.values()))

    def combinations(self) -> list[dict[str, Prior]]:
        return [dict(zip(self._lists, chosen, strict=True)) for chosen in product(*self._lists.values())]


def spelt(combination: Mapping[str, Prior]) -> dict[str, str]:
    """The columns that name a combination in a table."""
    return {f"prior({label})": repr(prior) for label, prior in combination.items()}
