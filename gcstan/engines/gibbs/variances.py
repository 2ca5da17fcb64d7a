"""The prior variances of the shrunk slopes: their Gibbs updates, and the EM step for c and φ.

Arrays of slopes are (data set, chain, slope). Everything is kept in logarithms.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import digamma, ndtri, polygamma

from gcstan.arrays import Floats, Mask
from gcstan.engines.draws import Facts
from gcstan.engines.gibbs.variates import log_gig
from gcstan.priors.shrinkage import SHAPE_RANGE, Layers, Shrinkage

SWEEPS_PER_EM_STEP = 100
_SMALL_SHAPE = 0.1
_LARGEST_STARTING_SHIFT = 25.0
_LOG_2 = np.log(2.0)


class Variances:
    """The state of the layers and the global scale. Slopes come and go in units of σ."""

    def __init__(self, prior: Shrinkage, shape: tuple[int, int, int], rng: np.random.Generator) -> None:
        self.prior, self.rng = prior, rng
        sets, chains, self.count = shape
        layers = prior.layers.expanded(3)
        self.layers = layers._replace(
            shapes=layers.shapes.repeat(sets, axis=1), log_rates=layers.log_rates.repeat(sets, axis=1)
        )
        self.learns = prior.learns_shapes or prior.learns_rate
        # Learning counts one imagined slope of size 1 among the real ones. Without it, data with no clear
        # effect drive the prior to a point mass, and every interval collapses onto zero.
        width = self.count + self.learns
        order = len(layers.shapes)
        if prior.learns_rate:
            # EM is quick to make room for real effects and slow to shrink, so it starts with about one.
            spread = np.sqrt(polygamma(1, layers.shapes).sum())
            shift = np.clip(spread * ndtri(1 / width), -_LARGEST_STARTING_SHIFT, 0)
            self.layers.log_rates[-1] -= layers.signs[-1] * shift
        self.log_factors = rng.normal(-np.log(width), 1, (order, sets, chains, width)) / order
        self.log_global = np.zeros((sets, chains, 1))
        # No jumps at first: while σ is still too large, a real effect could jump into the spike for good.
        self.sweeps_before_jumps = 30
        self._statistics: list[Floats] = []

    @property
    def log_variances(self) -> Floats:
        return np.asarray(self.log_factors[..., : self.count].sum(axis=0) + self.log_global)

    def update(self, log_squares: Floats) -> None:
        """Draw each layer, then the global scale, given log β²."""
        # log(β² / variance), kept current as the factors change.
        log_ratio = -self.log_factors.sum(axis=0) - self.log_global
        log_ratio[..., : self.count] += log_squares
        shapes, log_rates, ridge = self.layers
        log_gammas = np.log(self.rng.standard_gamma(shapes[1::2] + 0.5, self.log_factors[1::2].shape))
        for k, log_factor in enumerate(self.log_factors):
            log_s = log_ratio + log_factor
            if k % 2:
                log_factor[...] = np.logaddexp(log_s - _LOG_2, log_rates[k]) - log_gammas[k // 2]
            else:
                log_factor[...] = log_gig(shapes[k] - 0.5, log_s, _LOG_2 + log_rates[k], self.rng)
            if ridge:
                log_factor[...] = -np.logaddexp(-log_factor, np.log(ridge))
            log_ratio = log_s - log_factor
        if (scale := self.prior.global_scale) is not None:
            # A half-Cauchy τ has τ² ~ InverseGamma(½, ξ) with ξ ~ Gamma(½, 1/scale²).
            size = self.log_global.shape
            log_xi = np.log(self.rng.standard_exponential(size))
            log_xi -= np.logaddexp(-self.log_global, -2 * np.log(scale))
            log_sum = np.log(np.exp(log_ratio).sum(axis=-1, keepdims=True) / 2) + self.log_global
            log_gamma = np.log(self.rng.standard_gamma((self.count + 1) / 2, size))
            self.log_global = np.logaddexp(log_xi, log_sum) - log_gamma

    def jump(self, estimates: Floats, log_noise: Floats) -> None:
        """Metropolis moves with the slopes integrated out, given independent normal estimates of them.

        Gibbs updates alone take a variance in and out of the spike at zero by a slow random walk.
        """
        if self.sweeps_before_jumps:
            self.sweeps_before_jumps -= 1
            return

        def log_marginal(log_variances: Floats) -> Floats:
            log_total = np.logaddexp(log_variances, log_noise)
            return np.asarray(-(log_total + estimates**2 * np.exp(-log_total)) / 2)

        fresh = self.layers.log_rvs(estimates.shape, self.rng)
        gain = log_marginal(fresh.sum(axis=0) + self.log_global) - log_marginal(self.log_variances)
        np.copyto(self.log_factors[..., : self.count], fresh, where=self._accepts(gain))
        if self.layers.shapes.min() < _SMALL_SHAPE:
            self._leap(log_marginal, log_noise)
        if self.prior.global_scale is not None:
            step = self.rng.normal(0, 6 / np.sqrt(self.count), self.log_global.shape)
            current = self.log_variances
            gain = np.sum(log_marginal(current + step) - log_marginal(current), axis=-1, keepdims=True)
            self.shift(step * self._accepts(gain + self.shift_gain(step)))

    def shift(self, step: Floats) -> None:
        """Add to all of a chain's log variances: through the global scale, or else evenly over the layers."""
        if self.prior.global_scale is None:
            self.log_factors[..., : self.count] += step / len(self.log_factors)
        else:
            self.log_global = self.log_global + step

    def shift_gain(self, step: Floats) -> Floats:
        """What `shift` would add to the log prior."""
        if (scale := self.prior.global_scale) is not None:
            half = self.log_global / 2 - np.log(scale)
            return np.asarray(np.logaddexp(half, -half) - np.logaddexp(half + step / 2, -half - step / 2))
        (shapes, log_rates, _), signs = self.layers, self.layers.signs
        gammas = np.exp(signs * self.log_factors[..., : self.count] + log_rates).sum(axis=-1, keepdims=True)
        change = signs * step / len(shapes)
        return np.asarray(np.sum(self.count * shapes * change - gammas * np.expm1(change), axis=0))

    def _leap(self, log_marginal: Callable[[Floats], Floats], centre: Floats) -> None:
        """Propose log variances near the data's resolution, which a prior with a tiny shape seldom draws.

        The proposal is centre + 3·sinh(u) with u logistic, and the widest layer takes up the change.
        """
        k = int(self.layers.shapes.mean(axis=(1, 2, 3)).argmin())
        sign, log_factor = self.layers.signs[k], self.log_factors[k, ..., : self.count]
        current = self.log_variances
        u = np.array([np.arcsinh((current - centre) / 3), self.rng.logistic(0, 2, current.shape)])
        ends = centre + 3 * np.sinh(u)
        log_gamma = sign * (log_factor + (ends - current)) + self.layers.log_rates[k]
        log_prior = self.layers.shapes[k] * log_gamma - np.exp(np.minimum(log_gamma, 100))
        before, after = log_prior + log_marginal(ends) + np.log(np.cosh(u) * np.cosh(u / 4) ** 2)
        np.add(log_factor, ends[1] - current, out=log_factor, where=self._accepts(after - before))

    def _accepts(self, gain: Floats) -> Mask:
        return -gain < self.rng.standard_exponential(gain.shape)

    def learn(self) -> None:
        """Add this sweep to the E step, pooled over chains, and take an M step when enough have gathered."""
        if not self.learns:
            return
        log_gammas = self.layers.signs * self.log_factors
        scaled = log_gammas + self.layers.log_rates
        self._statistics.append(np.mean([scaled, np.exp(scaled)], axis=(-2, -1), keepdims=True))
        if len(self._statistics) < SWEEPS_PER_EM_STEP:
            return
        mean_log, mean = np.mean(self._statistics, axis=0)
        self._statistics.clear()
        shapes, log_change = maximise(self.prior, self.layers, mean_log, mean)
        # Only the product of the rates matters, so every layer's change is handed to the last, which has φ.
        # This is parameter-expanded EM: the same fixed point, reached `order` times faster.
        moved = self.layers.signs * log_change
        moved[-1] -= moved.sum(axis=0)
        self.log_factors += moved
        log_rates = self.layers.log_rates + log_change - self.layers.signs * moved
        self.layers = Layers(shapes, log_rates)

    def learnt(self, data_set: int) -> Layers:
        """One data set's layers as they now stand."""
        shapes, log_rates, ridge = self.layers
        return Layers(shapes[:, data_set, 0, 0], log_rates[:, data_set, 0, 0], ridge)


def maximise(prior: Shrinkage, layers: Layers, mean_log: Floats, mean: Floats) -> tuple[Floats, Floats]:
    """The M step: new shapes and the changes in the log rates, from the means of log g and of g.

    Here g is a layer's gamma variable times its current rate. With the rates fixed, ψ(c) = mean log g.
    """
    shapes = layers.shapes
    mean = np.maximum(mean, np.finfo(float).tiny)
    free = float(prior.learns_rate)
    if prior.learns_shapes:
        # Newton's method in 1/c, in which both equations are nearly linear.
        for _ in range(40):
            error = digamma(shapes) - mean_log - free * np.log(shapes / mean)
            step = error / (shapes * polygamma(1, shapes) - free)
            shapes = np.clip(shapes / np.clip(1 + step, 0.5, 2), *SHAPE_RANGE)
    return shapes, free * np.log(shapes / mean)


def learnt_facts(prior: Shrinkage, layers: Layers) -> Facts:
    """The prior that a fit used once learning had stopped, spelt so that it can be given again."""
    if not (prior.learns_shapes or prior.learns_rate):
        return {}
    shapes = ", ".join(f"{shape:.4g}" for shape in layers.shapes)
    phi = np.exp(layers.log_rates[-1])
    return {"learnt_prior": f"NCG(order={len(layers.shapes)}, c=({shapes}), phi={phi:.4g})"}
