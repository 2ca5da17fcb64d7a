"""Responses that use every wrapper, and parameters for them."""

import numpy as np

from gcstan.families.base import Parameters
from gcstan.families.registry import NAMES, get_family
from gcstan.families.response import make_likelihood

COUNTS = np.array([0, 3, 1, 0, 7, 2, 3, 12, 0, 1, 5, 3])
KINDS = [
    "none",
    "left",
    "right",
    "interval",
    "none",
    "none",
    "interval",
    "none",
    "left",
    "none",
    "right",
    "none",
]
LOWER = np.array([0, 1, 0, 0, 2, 2, 0, 1, 0, 1, 0, 0])
UPPER = np.array([6, np.inf, 9, np.inf, 7, np.inf, 5, 30, 3, np.inf, np.inf, np.inf])
OPTIONS = {
    "plain": {},
    "truncated": {"lb": LOWER, "ub": UPPER},
    "censored": {"censoring": KINDS, "upper": COUNTS + 4},
    "both": {"lb": LOWER, "ub": UPPER, "censoring": KINDS, "upper": COUNTS + 4},
}
PATTERN = np.arange(len(COUNTS)) % 2
DISPERSIONS = np.array([0.6, 2.3])


# Every family under the default link, and the gamma-count's under the other.
FAMILIES = [(name, "mean") for name in NAMES] + [(name, "rate") for name in NAMES if "gammacount" in name]


def example(name, option, link="mean"):
    rng = np.random.default_rng(1)
    family = get_family(name, link)
    likelihood = make_likelihood(family, COUNTS, weights=rng.integers(1, 4, len(COUNTS)), **OPTIONS[option])
    eta, zero = rng.normal([[1], [-0.5]], 0.8, (2, len(COUNTS)))
    dispersion = DISPERSIONS[PATTERN] / (4 if name == "jittered" else 1)
    return likelihood, Parameters(
        eta, dispersion if family.dispersion else None, zero if family.has_zero else None
    )


def error(found, expected):
    """The worst error relative to max(1, |expected|); NaN if either is."""
    return np.max(np.abs(np.asarray(found) - np.asarray(expected)) / np.maximum(1, np.abs(expected)))
