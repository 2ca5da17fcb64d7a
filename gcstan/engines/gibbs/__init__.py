"""The Gibbs sampler of the normal-compound gamma paper, for linear models of jittered counts."""

from gcstan.engines.gibbs.engine import sample, sample_many

__all__ = ["sample", "sample_many"]
