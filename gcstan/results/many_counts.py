"""New counts for a large table, without simulating each row under each draw.

Where a count's own noise far outweighs the posterior's, the draws matter only through the means and variances
of η and of the dispersion. A few points then stand for them, and the count's distribution is a
smooth function of η's mean and variance, which is tabulated. Any other row or subgroup is left out, as NaN.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from gcstan.arrays import Floats, Ints, Mask
from gcstan.families.base import Parameters
from gcstan.families.likelihood import Likelihood
from gcstan.results.rows import RowDraws, combine, stretches
from gcstan.results.subgroups import Subgroups, combinations_of
from gcstan.results.tables import levels
from gcstan.results.totals import Weighted, totals

# Up to so many draws × distinct rows, every count is simulated.
SIMULATED_VALUES = 4_000_000
# The posterior may add this share to a count's variance, and η may have this sd.
_LARGEST_SHARE, _WIDEST = 0.3, 0.5
# The table's step in η, its shares of the largest variance of η, and its classes of counts.
_STEP, _SHARES, _CLASSES = 0.04, (0.0, 0.5, 1.0), 96
_NEGLIGIBLE = 1e-7
# Continuous quantiles start at −1, and this keeps their logarithms finite.
_SHIFT = 2
# With fewer rows for the same bounds, simulating is quicker.
_FEWEST_ROWS = 20
# A total is drawn from its first three moments if it has this variance and no more than this skewness.
_LEAST_VARIANCE, _MOST_SKEWNESS = 4.0, 1.0
# The Gauss–Hermite rule of three points.
_NODES, _WEIGHTS = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6


@dataclass(frozen=True)
class Spread:
    """The posterior of some rows' parameters, by its moments. They are NaN where that will not do."""

    likelihood: Likelihood
    mean: Floats
    # η's change with one sd of the dispersion, and its variance given that.
    along: Floats
    variance: Floats
    # Two values that stand for the dispersion's draws, and their standard scores. Poisson has none.
    dispersions: Floats
    scores: Floats

    @classmethod
    def of(cls, rows: RowDraws) -> "Spread":
        spec, design = rows.specification, rows.designs["mean"]
        deviations, along = rows.coefficients - rows.coefficients.mean(axis=0), np.zeros(spec.size)
        dispersions, scores = np.zeros((2, 0))
        if spec.dispersion is not None:
            # This power of it is what a count's variance grows with, and stays tame towards Poisson.
            power = -1 if spec.dispersion.role in ("alpha", "shape") else 1
            tame = spec.dispersion_in(rows.values).ravel() ** power
            standard = (tame - tame.mean()) / (tame.std() or 1)
            # The Gauss rule of two points, which has the draws' first three moments.
            half = np.mean(standard**3) / 2
            scores = half + np.array([-1, 1]) * np.hypot(1, half)
            dispersions = (tame.mean() + tame.std() * scores) ** power
            along = standard @ deviations / len(standard)
        root, variance = _root(deviations), np.full(len(rows.data), np.nan)
        if len(spec.predictors) == 1:
            for where in stretches(len(variance), len(root) // 4 + 1):
                projected = combine(design[where], root)
                variance[where] = np.einsum("ij,ij->j", projected, projected)
        variance = np.maximum(variance - (design @ along) ** 2, 0)
        variance[rows.empty | rows.unseen] = np.nan
        return cls(rows.likelihood, rows.mean_links["mean"], design @ along, variance, dispersions, scores)

    def take(self, rows: Ints | Mask) -> "Spread":
        own = self.mean[rows], self.along[rows], self.variance[rows]
        return Spread(self.likelihood.take(rows), *own, self.dispersions, self.scores)

    def at_points(self, function: Callable[[Parameters], Floats]) -> Floats:
        """A function of the parameters, as points × rows."""
        eta = self.mean + _NODES[:, None] * np.sqrt(self.variance)
        if not self.dispersions.size:
            return function(Parameters(eta))
        sides = zip(self.scores, self.dispersions[:, None], strict=True)
        return np.vstack([function(Parameters(eta + side * self.along, own)) for side, own in sides])

    def average(self, values: Floats) -> Floats:
        """Over the points."""
        weights = np.kron(np.abs(self.scores[::-1]), _WEIGHTS) if self.scores.size else _WEIGHTS
        return np.asarray(weights @ values / weights.sum())


def figures(spread: Spread, prob: float, thresholds: Floats | None = None) -> Floats:
    """As `estimate.figures` gives them for simulated counts."""
    found = np.full((len(spread.mean), 6), np.nan)
    for own, nodes in _tables(spread):
        plain = _moments(nodes, prob)
        ahead, behind = (
            nodes.likelihood.mean(Parameters(nodes.mean + h, _middle(nodes))) for h in (0.01, -0.01)
        )
        with np.errstate(divide="ignore"):
            largest = np.minimum(
                _LARGEST_SHARE * np.exp(2 * plain[0]) / ((ahead - behind) / 0.02) ** 2, _WIDEST**2
            )
        shares = spread.variance[own] / np.interp(spread.mean[own], nodes.mean, largest)
        own, shares = own[shares <= 1], shares[shares <= 1]
        rows, shape = spread.take(own), np.zeros((5, len(own)))
        for j, share in enumerate(_SHARES):
            if (weights := np.interp(shares, _SHARES, np.eye(len(_SHARES))[j])).any():
                table = _moments(replace(nodes, variance=share * largest), prob) if share else plain
                shape += weights * [np.interp(rows.mean, nodes.mean, column) for column in table]
        likelihood, sd = rows.likelihood, np.exp(shape[0])
        mean, above = rows.average(rows.at_points(likelihood.mean)), np.zeros(len(own))
        quantiles = (
            np.clip(np.ceil((mean + _SHIFT) * np.exp(shape[2:]) - _SHIFT), likelihood.lb, likelihood.ub) + 0.0
        )
        if thresholds is not None and np.any(thresholds < np.inf):
            limits = np.floor(thresholds[own])
            above[:] = 1 - rows.average(rows.at_points(lambda at: likelihood.cdf(limits, at)))  # noqa: B023
        found[own] = np.column_stack([mean, sd, *quantiles, above])
    return found


@np.errstate(all="ignore")
def total_counts(rows: RowDraws, groups: Subgroups) -> Floats:
    """Draws × subgroups: each draw's expected total, with noise from a shifted gamma distribution."""
    spread, weights = Spread.of(rows), rows.likelihood.weights
    sd, skewness = np.full((2, len(weights)), np.nan)
    for own, nodes in _tables(spread, fewest=1):
        log_sd, skewness[own] = (np.interp(spread.mean[own], nodes.mean, c) for c in _moments(nodes, 0.5)[:2])
        sd[own] = np.exp(log_sd)
    variance = groups.sums(weights * sd**2)
    skewness = groups.sums(weights * skewness * sd**3) / variance**1.5
    usable = (variance >= _LEAST_VARIANCE) & (np.abs(skewness) <= _MOST_SKEWNESS)
    expected = totals([Weighted(rows, weights * usable[groups.codes])], groups)
    shape = 4 / np.fmax(skewness**2, 1e-8)
    noise = np.random.default_rng([rows.draws.seed, *b"counts"]).standard_gamma(shape, expected.shape) - shape
    # Rounding adds a twelfth to the variance.
    variances = np.maximum(variance * expected / expected.mean(axis=0) - 1 / 12, 0)
    found = np.rint(expected + np.copysign(1, skewness) * noise * np.sqrt(variances / shape))
    least, most = (
        groups.sums(np.where(weights > 0, weights * b, 0)) for b in (rows.likelihood.lb, rows.likelihood.ub)
    )
    return np.asarray(np.where(usable, np.clip(found, least, most), np.nan))


def _root(deviations: Floats) -> Floats:
    """R with R′R the covariance, and no more rows than there are draws or coefficients."""
    count, size = deviations.shape
    if size >= count:
        return np.asfortranarray(deviations / np.sqrt(count))
    covariance = deviations.T @ deviations / count
    # Constraints make it singular.
    return np.asarray(np.linalg.cholesky(covariance + np.diag(1e-9 * covariance.diagonal() + 1e-300)).T)


def _middle(spread: Spread) -> Floats | None:
    return np.sqrt(spread.dispersions.prod(keepdims=True)) if spread.dispersions.size else None


def _tables(spread: Spread, fewest: int = _FEWEST_ROWS) -> Iterator[tuple[Ints, Spread]]:
    """The rows that share their bounds, and nodes in η round them that have no variance."""
    known = np.flatnonzero(~np.isnan(spread.variance))
    kinds = combinations_of([spread.likelihood.lb[known], spread.likelihood.ub[known]], len(known))[1]
    for kind in np.flatnonzero(np.bincount(kinds) >= fewest):
        own = known[kinds == kind]
        steps = np.unique(np.floor(spread.mean[own] / _STEP))
        eta = _STEP * np.union1d(steps, steps + 1)
        along = np.full(len(eta), spread.along[own].mean())
        likelihood = spread.likelihood.take(np.full(len(eta), own[0]))
        yield own, Spread(likelihood, eta, along, np.zeros(len(eta)), spread.dispersions, spread.scores)


def _moments(nodes: Spread, prob: float) -> Floats:
    """For each node: the count's log sd and skewness, and the logs of its quantiles over its mean.

    The quantiles are continuous, so that they can be interpolated. Rounded up they are the count's own.
    """
    size, tail = len(nodes.mean), min(_NEGLIGIBLE, levels(prob)[0] / 10)
    reach = _NODES[-1] * np.sqrt(nodes.variance) + np.abs(nodes.along) * np.abs(nodes.scores).max(initial=0)
    eta, chances = np.array([[nodes.mean - reach], [nodes.mean + reach]]), np.array([[[tail]], [[1 - tail]]])
    dispersions = nodes.dispersions[:, None] if nodes.dispersions.size else None
    ends = nodes.likelihood.quantile(chances, Parameters(eta, dispersions))
    low, high = ends[0].min(axis=0), ends[1].max(axis=0) + 2
    # Class j runs from edge j up to the next. Classes hold one count each where they can.
    classes = int(min(_CLASSES, (high - low).max()))
    edges = np.rint(np.linspace(np.sqrt(low), np.sqrt(high), classes + 1, axis=1) ** 2)
    edges = np.maximum(edges, low[:, None] + np.arange(classes + 1))
    each = nodes.take(np.repeat(np.arange(size), classes + 1))
    below = each.average(each.at_points(lambda at: each.likelihood.cdf(edges.ravel() - 1, at))).reshape(
        size, -1
    )
    masses, middles = np.diff(below), (edges[:, 1:] + edges[:, :-1] - 1) / 2
    mean = nodes.average(nodes.at_points(nodes.likelihood.mean))
    centred = middles - mean[:, None]
    sd = np.sqrt(np.maximum(np.vecdot(masses, centred**2), 1e-30))
    # On the normal scale the distribution function is nearly straight.
    scores, wanted = ndtri(np.clip(below, tail / 100, 1 - tail / 100)), ndtri(levels(prob))
    quantiles = np.array([np.interp(wanted, *pair) for pair in zip(scores, edges - 1, strict=True)]).T
    ratios = np.log((quantiles + _SHIFT) / (mean + _SHIFT))
    return np.vstack([np.log(sd), np.vecdot(masses, centred**3) / sd**3, ratios])
