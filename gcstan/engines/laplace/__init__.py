"""The nested Laplace engine: no compiler and no Markov chain, and the same draws as the others give."""

from gcstan.engines.laplace.engine import approximations, sample

__all__ = ["approximations", "sample"]
