"""The density of the logarithm of a product of gamma layers, and its table for Stan.

The sum x = Σ ± log g has the cumulant function K(s) = Σ log Γ(c ± s) − log Γ(c) ∓ s·log rate. Its density is
the integral of exp(K(s) − sx) along a contour through the saddle point, which keeps its relative accuracy
far into both tails.
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import digamma, expit, gammaln, loggamma, zeta

from gcstan.arrays import Floats
from gcstan.priors.shrinkage import Layers

# The table reaches to where a tail holds exp(−_DEPTH) of the prior.
_DEPTH = 60.0
_TOLERANCE = 1e-5
_LONGEST_STEP = 0.1
_BEND = 0.5


class Stretch(NamedTuple):
    """x = centre + width·sinh(u): even steps where the data can tell variances apart, long ones far away."""

    centre: float
    width: float = 3.0

    def forward(self, u: Floats) -> Floats:
        return self.centre + self.width * np.sinh(u)

    def inverse(self, x: Floats) -> Floats:
        return np.asarray(np.arcsinh((x - self.centre) / self.width))


def tabulate(layers: Layers, stretch: Stretch, visited: Floats) -> tuple[Floats, Floats]:
    """Knots and cubics for the log density of u, as `tabulated_lpdf` reads them.

    The knots also cover the ``visited`` values of x, in case the data pull it far out of the prior.
    """
    low, high = _reach(layers)
    spread = 3 * visited.std(axis=0).min()
    ends = stretch.inverse(np.array([min(low, visited.min() - spread), max(high, visited.max() + spread)]))
    for doublings in range(7, 13):
        knots = np.linspace(ends[0], ends[1], 2**doublings + 1)
        values = log_density(layers, stretch.forward(knots)) + np.log(stretch.width * np.cosh(knots))
        # Halving the spacing cuts a cubic's error sixteenfold.
        error = np.abs(CubicSpline(knots[::2], values[::2])(knots) - values) / 16
        if np.all(error < _TOLERANCE * (1 + values.max() - values)):
            break
    spline = CubicSpline(knots, values)
    first, last = ([values[end], spline(knots[end], 1), 0, 0] for end in (0, -1))
    return knots, np.vstack([first, spline.c[::-1].T, last])


def log_density(layers: Layers, x: Floats) -> Floats:
    """Of the sum of the layers' logarithms, before any ridge is applied; up to a constant with a ridge."""
    if len(layers.shapes) == 1:
        y = x + layers.log_rates
        tilt = np.log1p(layers.ridge * np.exp(x)) / 2
        return np.asarray(layers.shapes * y - np.exp(y) - gammaln(layers.shapes) - tilt)
    saddle = _saddle(layers, x)
    shapes, log_rates, _ = wide = layers.expanded(1)
    tilted = shapes + wide.signs * saddle
    width = zeta(2, tilted).sum(axis=0) ** -0.5
    # A hyperbola that leans to the side on which the integrand decays, once the nearest poles are passed.
    lean = _BEND * np.sign(x - (wide.signs * (digamma(tilted + 1) - log_rates)).sum(axis=0))
    end = np.arcsinh(10 + 15 / width)
    nodes = int(end.max() / _LONGEST_STEP)
    step = end / nodes
    v = (np.arange(nodes)[:, None] + 0.5) * step
    s = saddle + width * (1j * np.sinh(v) + lean * (np.cosh(v) - 1))
    peak = _cumulant(layers, saddle) - saddle * x
    integrand = np.exp(_cumulant(layers, s) - s * x - peak) * (1j * np.cosh(v) + lean * np.sinh(v))
    return np.asarray(peak + np.log(integrand.imag.sum(axis=0) * width * step / np.pi))


def _cumulant(layers: Layers, s: Floats) -> Floats:
    wide = layers.expanded(s.ndim)
    terms = loggamma(wide.shapes + wide.signs * s) - gammaln(wide.shapes) - wide.signs * s * wide.log_rates
    return np.asarray(terms.sum(axis=0))


def _tilted_mean(layers: Layers, s: Floats) -> Floats:
    """K′(s)."""
    wide = layers.expanded(1)
    return np.asarray((wide.signs * (digamma(wide.shapes + wide.signs * s) - wide.log_rates)).sum(axis=0))


def _between_poles(layers: Layers, position: Floats) -> Floats:
    return np.asarray(
        layers.shapes[1::2].min() * expit(position) - layers.shapes[::2].min() * expit(-position)
    )


def _saddle(layers: Layers, x: Floats) -> Floats:
    """Solves K′(s) = x by bisection."""
    position = np.zeros(len(x))
    for step in 16 * 0.5 ** np.arange(24):
        position += step * np.sign(x - _tilted_mean(layers, _between_poles(layers, position)))
    return _between_poles(layers, position)


def _reach(layers: Layers) -> tuple[float, float]:
    """Where each tail becomes negligible, by Chernoff's bound."""
    if len(layers.shapes) == 1:
        return -_DEPTH - layers.log_rates[0], np.log(_DEPTH) - layers.log_rates[0]
    s = _between_poles(layers, np.linspace(-30, 30, 3001))
    x = _tilted_mean(layers, s)
    inside = np.flatnonzero(_cumulant(layers, s) - s * x > -_DEPTH)
    return x[inside[0] - 1], x[inside[-1] + 1]
