"""Exact sampling by Stan's NUTS, in whitened coordinates."""

from gcstan.engines.nuts.sampler import sample

__all__ = ["sample"]
