"""Whether the model describes the counts: their dispersion, zeros, tails and independence, and each basis.

Under one draw of the parameters, the counts' randomised probability integral transforms are independent and
uniform if the model is right (Johnson 2007). Each statistic is standardised on that footing and averaged over
a few draws, which only makes false alarms rarer. A finding must also be large enough to matter.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import bdtrc

from gcstan.arrays import Floats, Ints
from gcstan.families.base import Parameters
from gcstan.families.registry import Family
from gcstan.results.autocorrelation import correlated
from gcstan.results.covariates import splines_of
from gcstan.results.residuals import normal_scores, some_observations, transforms
from gcstan.results.rows import RowDraws
from gcstan.terms.basis import BasisTerm

_DRAWS, _MOST_OBSERVATIONS = 12, 10_000
# In standard deviations. With eight checks or so, a right model draws a verdict less than once in 100 fits.
_CLEAR = 3.0
_CLEAR_CHANCE = 1e-3
# What is large enough to matter: a factor on the residuals' variance, a share of the counts and of their
# zeros, a multiple of the counts expected in the tails, and a share of the residuals' variance.
_VARIANCE_FACTOR, _ZERO_SHARE, _ZERO_CHANGE, _TAIL_MULTIPLE, _BASIS_SHARE = 1.12, 0.015, 0.05, 3, 0.02
# Counts are looked for beyond each of these tail probabilities.
_TAILS = (1e-3, 1e-5, 1e-7, 1e-9)
# The residuals are averaged over stretches of at least this many, up to this many for each basis function.
_PER_STRETCH, _STRETCHES_PER_FUNCTION = 4, 4
_JITTER_BIAS = 1.1
_DISPERSION_FORMULA = "a formula for the dispersion"


@dataclass(frozen=True)
class _Residuals:
    """Draws × observations. A row appears as often as its weight says, or in a sample of them."""

    rows: RowDraws
    positions: Ints
    parameters: Parameters
    uniform: Floats

    @cached_property
    def normal(self) -> Floats:
        return normal_scores(self.uniform)

    @cached_property
    def spread(self) -> int:
        """1 if the residuals are clearly too wide, −1 if too narrow, and otherwise 0."""
        squares = np.mean(self.normal**2, axis=1)
        score = _chi_square_score(squares, len(self.positions))
        matters = abs(np.log(squares.mean())) > np.log(_VARIANCE_FACTOR)
        return int(np.sign(score)) if abs(score) > _CLEAR and matters else 0

    @property
    def family(self) -> Family:
        return self.rows.likelihood.family


def misfit(rows: RowDraws) -> str:
    """What the model fails to describe and what to try; empty if nothing."""
    residuals = _residuals(rows)
    # Only the first is told, as it causes the later ones: outliers lower α, and the rest then look regular.
    counts = _too_wide(residuals) or _trend(residuals) or _tails(residuals) or _too_narrow(residuals)
    findings = [*_bases(residuals), *correlated(rows), counts, _zeros(residuals), _jitter(residuals)]
    return " ".join(filter(None, findings))


def _residuals(rows: RowDraws) -> _Residuals:
    rng = np.random.default_rng([rows.draws.seed, *b"misfit"])
    weights = rows.likelihood.weights * rows.likelihood.observed
    rows, positions = rows.thinned(_DRAWS), some_observations(weights, _MOST_OBSERVATIONS, rng)
    return _Residuals(rows, positions, rows.parameters(positions), transforms(rows, positions, rng))


def _chi_square_score(ratio: Floats, freedom: int) -> float:
    """Wilson and Hilferty's standard score of a mean square, averaged over the draws."""
    return float(np.mean(np.cbrt(ratio) - 1 + 2 / (9 * freedom)) * np.sqrt(9 * freedom / 2))


def _instead(family: Family, base: str, otherwise: str = "") -> str:
    """The advice to change to this base family, or ``otherwise`` for a model that has it already."""
    return otherwise if family.base == base else f'family="{family.name.replace(family.base, base)}"'


def _heavier(family: Family) -> str:
    return _instead(family, "negbinomial", "further covariates or group effects, or an effect for each row")


def _too_wide(residuals: _Residuals) -> str:
    family = residuals.family
    either = f"{_instead(family, 'gammacount')} or " if family.dispersion is None else ""
    linear = f" or {_instead(family, 'negbinomial1')}" if family.role == "alpha" else ""
    remedy = either + _heavier(family) + linear
    verdict = f"The counts are over-dispersed beyond what this model allows. Try {remedy}."
    return verdict if residuals.spread > 0 else ""


def _too_narrow(residuals: _Residuals) -> str:
    remedy = _instead(family := residuals.family, "gammacount")
    if family.role == "alpha":
        remedy = f"a wider prior on {family.dispersion}, or {_DISPERSION_FORMULA}"
    verdict = f"The counts are under-dispersed beyond what this model allows. Try {remedy}."
    return verdict if residuals.spread < 0 else ""


def _trend(residuals: _Residuals) -> str:
    """Whether the spread grows with the fitted mean as the family says."""
    fitted, family = residuals.parameters.eta, residuals.family
    centred = fitted - fitted.mean(axis=1, keepdims=True)
    if not (spread := centred.std(axis=1)).min() > 1e-9:
        return ""
    squares = residuals.normal**2
    # The change in the log of the residuals' variance over one standard deviation of the fit.
    change = float(np.mean(np.mean(centred * squares, axis=1) / spread / squares.mean(axis=1)))
    noise = np.sqrt(max(2.0, float(squares.var() / squares.mean() ** 2)) / len(residuals.positions))
    if abs(change) < max(_CLEAR * noise, np.log(_VARIANCE_FACTOR)):
        return ""
    pace, remedy = "faster", _instead(family, "negbinomial", _DISPERSION_FORMULA)
    if change < 0:
        pace, remedy = "more slowly", _flatter(family, residuals.parameters)
    return f"The counts' variance grows {pace} with their mean than this model allows. Try {remedy}."


def _flatter(family: Family, parameters: Parameters) -> str:
    """Only negbinomial1 keeps the variance a multiple of the mean down to small means."""
    linear = _instead(family, "negbinomial1")
    if family.role == "shape":
        return f"{linear} or {_instead(family, 'gammacount')}"
    if family.role == "alpha" and np.median(np.asarray(parameters.dispersion)) < 1:
        return f"{linear}, or {_DISPERSION_FORMULA}"
    return _DISPERSION_FORMULA if family.role in ("alpha", "excess") else _instead(family, "gammacount")


def _tails(residuals: _Residuals) -> str:
    count = len(residuals.positions)
    for tail in _TAILS:
        for side, beyond in (("high", residuals.uniform > 1 - tail), ("low", residuals.uniform < tail)):
            found = int(np.median(beyond.sum(axis=1)))
            if found > _TAIL_MULTIPLE * count * tail and bdtrc(found - 1, count, tail) < _CLEAR_CHANCE:
                return (
                    f"The counts' tails are too heavy: {found:,} of {count:,} checked are so {side} that the "
                    f"model gives each a chance below {tail:g}. Look for errors in the rows with the least "
                    f"cpo in fit.pointwise(), or try {_heavier(residuals.family)}."
                )
    return ""


def _zeros(residuals: _Residuals) -> str:
    likelihood, family = residuals.rows.likelihood.take(residuals.positions), residuals.family
    chances = likelihood.pmf(np.zeros(len(likelihood.low)), residuals.parameters)
    # This holds for censored rows too: a transform lies below the chance of zero as often as that chance.
    found, expected = np.sum(residuals.uniform < chances, axis=1).mean(), chances.sum(axis=1).mean()
    noise = np.sqrt(np.sum(chances * (1 - chances), axis=1).mean() + 1)
    count = chances.shape[1]
    if abs(found - expected) < max(_CLEAR * noise, _ZERO_SHARE * count, _ZERO_CHANGE * expected):
        return ""
    base = "gammacount" if family.kind.is_regression_on_logs else family.base
    if found > expected and not family.has_zero:
        remedy = f'family="zero_inflated_{base}" or "hurdle_{base}"'
    else:
        remedy = "trunc(lb=1) if zeros cannot occur" if found < 1 else f'family="hurdle_{base}"'
    shares = f"{found / count:.1%} of the counts are zero, where the model expects {expected / count:.1%}"
    return f"{shares}. Try {remedy}."


def _bases(residuals: _Residuals) -> Iterator[str]:
    """Smooths along which the residuals still wave, by an analysis of variance over short stretches."""
    rows = residuals.rows
    for term in rows.specification.predictors[0].terms:
        if not (isinstance(term, BasisTerm) and (splines := splines_of(term))):
            continue
        data = rows.data.iloc[residuals.positions]
        by = np.ones(len(data)) if term.by is None else term.by.weights(data)
        data, normal, by = data[by != 0], residuals.normal[:, by != 0], by[by != 0]
        functions = int(np.prod([spline.size for spline in splines]))
        wanted = min(_STRETCHES_PER_FUNCTION * functions, len(data) // _PER_STRETCH)
        values = [spline.axis.positions(data) for spline in splines]
        cells = _stretches(values, int(wanted ** (1 / len(splines))))
        # With no more distinct values than functions, the basis can take any shape.
        rich = any(len(np.unique(own)) > spline.size for own, spline in zip(values, splines, strict=True))
        if not rich or (count := cells.max(initial=0) + 1) < 3:
            continue
        sums = np.array([np.bincount(cells, by * own) for own in normal])
        between = np.mean(sums**2 / np.bincount(cells, by**2), axis=1) / np.mean(normal**2, axis=1)
        share = (between.mean() - 1) * count / len(data)
        if _chi_square_score(between, count) > _CLEAR and share > _BASIS_SHARE:
            size = 3 * splines[0].size if len(splines) == 1 else 2 * max(spline.size for spline in splines)
            yield (
                f"The counts vary along {term.label} in more detail than it follows. Try k={size}, with a "
                "prior that allows a rough curve, such as priors={'sd': 'HalfCauchy(1)'}."
            )


def _stretches(values: list[Floats], each: int) -> Ints:
    """Each row's cell, with about equal numbers of rows along each axis and ties kept together."""
    cells = np.zeros(len(values[0]), dtype=int)
    for own in values:
        cells = cells * each + np.searchsorted(np.sort(own), own) * each // max(len(own), 1)
    return np.unique(cells, return_inverse=True)[1]


def _jitter(residuals: _Residuals) -> str:
    """The mean of y is about half below that of y + u, so it moves by more than the slopes say."""
    parameters, likelihood = residuals.parameters, residuals.rows.likelihood.take(residuals.positions)
    if not residuals.family.kind.is_regression_on_logs:
        return ""
    up, down = (likelihood.mean(parameters._replace(eta=parameters.eta + step)) for step in (0.05, -0.05))
    factor = float(np.log(up.mean() / down.mean()) / 0.1)
    if not factor > _JITTER_BIAS:
        return ""
    return (
        f"The counts are too small for the jittered family: its slopes are about {1 / factor:.0%} of the log "
        'ratios of expected counts. Try family="gammacount".'
    )
