"""What every family offers."""

from typing import NamedTuple

from gcstan.arrays import Floats


class Parameters(NamedTuple):
    """A family's parameters. They broadcast against each other, with rows on the last axis."""

    # The log rate η, offset included.
    eta: Floats
    # α, the negative binomial's shape or the jittered model's σ; None for Poisson.
    dispersion: Floats | None = None
    # The logit of the probability of a hurdle's or an inflation's zero.
    zero: Floats | None = None
