"""The joint evidence that a factor, an interaction or a penalised term is not zero.

Slopes get Wald's test, from their draws. For a penalised term that test has no fixed rank, since the data
choose how much of the basis is in use (Wood 2013). It gets the likelihood ratio for its scale instead, in the
Gaussian approximation of the model, where the null law can be simulated exactly (Crainiceanu and Ruppert
2004; Greven, Crainiceanu, Küchenhoff and Peters 2008).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from gcstan.arrays import Floats, Ints
from gcstan.engines.draws import Draws
from gcstan.errors import ModelError, some
from gcstan.expressions.coding import Product
from gcstan.results.gaussian import at_medians
from gcstan.results.rows import stretches
from gcstan.results.summary import linear_draws, relative_efficiency
from gcstan.results.tables import pooled
from gcstan.specification import Predictor, Specification
from gcstan.terms.base import Term
from gcstan.terms.basis import BasisTerm

# The test takes two dense eigendecompositions of this size.
_MOST_COEFFICIENTS = 3000
# Simulated values of the null: fewer for a large term. Beyond the last few, its tail is taken to be χ²'s.
_SIMULATED_VALUES, _FEWEST_SIMULATIONS, _MOST_SIMULATIONS, _LAST_FEW = 4_000_000, 4000, 20_000, 50
# The multiples of the term's variance that are tried, as the signal-to-noise ratio of its clearest direction.
_SIGNALS = np.append(0, np.geomspace(1e-2, 1e8, 41))
# A direction is left out if its variance, or the data's share of its precision, is rounding error.
_NO_VARIANCE, _NO_SHARE = 1e-12, 1e-8


class _Part(NamedTuple):
    """What a name stands for: some slopes by their labels, or a penalised term."""

    predictor: Predictor
    slopes: tuple[str, ...] = ()
    term: Term | None = None
    product: Product | None = None


def evidence(spec: Specification, draws: Draws, term: str | Sequence[str]) -> pd.Series:
    """``statistic``, ``df`` and ``p_value`` for a term, or for several together.

    The Series is named for what was tested, and says so if an interaction that is not tested contains it.
    """
    names = [term] if isinstance(term, str) else list(term)
    if not names:
        raise ModelError("Name a term to test.")
    parts = [part for name in names for part in _find(spec, str(name))]
    if any(part.term is not None for part in parts):
        values = _likelihood_ratio(spec, draws, parts)
    else:
        values = _wald(spec, draws, parts)
    within = _containing(parts)
    name = " + ".join(names) + (f", at the baseline of {' and '.join(within)}" if within else "")
    return pd.Series(values, ["statistic", "df", "p_value"], name=name, dtype=float)


def _spelling(name: str) -> tuple[str, ...]:
    """Without what does not tell terms apart: spaces, backticks, NumPy's prefix and the order of factors."""
    bare = name.replace(" ", "").replace("`", "").replace("np.", "")
    return tuple(sorted((bare[1:-1] if bare.startswith("(") else bare).split(":")))


def _find(spec: Specification, name: str) -> list[_Part]:
    """By the name in the formula; or else by a coefficient's label, or the columns that it is made from."""
    written: dict[str, list[_Part]] = {}
    other: dict[str, list[_Part]] = {}
    for predictor in spec.predictors:
        prefix, labels = "" if predictor.name == "mean" else f"{predictor.name}:", predictor.linear.labels
        for product in predictor.linear.products:
            slopes = tuple(prefix + own for own in product.names if prefix + own in labels)
            expressions = [variable.expression for variable in product.variables]
            if slopes and expressions:
                part = _Part(predictor, slopes, product=product)
                written.setdefault(prefix + ":".join(e.name for e in expressions), []).append(part)
                other.setdefault(prefix + ":".join(e.column or e.name for e in expressions), []).append(part)
        other |= {label: [_Part(predictor, (label,))] for label in labels if label not in other}
        for term in predictor.terms:
            part = _Part(predictor, term=term)
            if isinstance(term, BasisTerm) and term.by is not None and term.by.level is not None:
                stem, by = term.label.removesuffix(f":{term.by.text}"), term.by.expression.name
                written.setdefault(f"{stem}:{by}", []).append(part)
                for spelling in (term.label, stem, f"{stem[:-1]}, by={by})"):
                    other.setdefault(spelling, []).append(part)
            else:
                written[term.label] = [part]
    if name in written | other:
        return (other | written)[name]
    for known, parts in (*written.items(), *other.items()):
        if _spelling(known) == _spelling(name):
            return parts
    raise ModelError(f"The model has no term {name!r} to test. It has {some(written, 20) or 'none'}.")


def _containing(parts: list[_Part]) -> list[str]:
    """The untested interactions that hold a tested term. Its slopes are then those at their baseline."""
    tested, found = [part.product for part in parts], []
    for part in parts:
        own = set() if part.product is None else {v.expression.name for v in part.product.variables}
        for product in part.predictor.linear.products:
            names = [variable.expression.name for variable in product.variables]
            if own and own < set(names) and not any(product is other for other in tested):
                found.append(":".join(names))
    return list(dict.fromkeys(found))


def _wald(spec: Specification, draws: Draws, parts: list[_Part]) -> tuple[float, float, float]:
    slopes: dict[str, Floats] = {}
    for part in parts:
        reported = linear_draws(spec, draws, part.predictor)
        slopes |= {label: pooled(reported[label]) for label in part.slopes}
    values = np.array(list(slopes.values()))
    values /= values.std(axis=1, keepdims=True)
    size, count = len(values), values.shape[1] * min(relative_efficiency(spec, draws), 1)
    if count < 2 * size + 2:
        raise ModelError(f"A test of {size:,} slopes needs more than these {count:,.0f} effective draws.")
    mean = values.mean(axis=1)
    statistic = float(mean @ np.linalg.solve(np.atleast_2d(np.cov(values)), mean))
    # Hotelling's law, since the covariance is estimated from the draws. With many, it is χ².
    return statistic, size, float(fdtrc(size, count - size, statistic / size * (count - size) / (count - 1)))


def _likelihood_ratio(spec: Specification, draws: Draws, parts: list[_Part]) -> tuple[float, float, float]:
    penalised, free = _positions(spec, parts)
    mean, covariance, penalty = _gaussian(spec, draws, np.append(penalised, free))
    own, rest = slice(len(penalised)), slice(len(penalised), None)
    variances, axes = np.linalg.eigh(covariance[own, own])
    kept = variances > _NO_VARIANCE * variances[-1]
    root, inverse_root = (axes[:, kept] * variances[kept] ** power for power in (0.5, -0.5))
    whitened, loadings = mean[own] @ inverse_root, covariance[rest, own] @ inverse_root
    # The slopes and trends, were the penalised part zero. That is independent of the evidence for that part.
    straight = mean[rest] - loadings @ whitened
    wald = float(straight @ np.linalg.solve(covariance[rest, rest] - loadings @ loadings.T, straight))

    # Along these directions the data give independent estimates. Their squares are χ²(1) under the null.
    from_prior, directions = np.linalg.eigh(root.T @ penalty[own, own] @ root)
    seen = 1 - from_prior > _NO_SHARE
    from_prior, from_data = from_prior[seen].clip(_NO_VARIANCE), 1 - from_prior[seen]
    squares = (whitened @ directions[:, seen]) ** 2 / from_data
    signals = from_data / from_prior
    # A dispersion that was estimated beside the term is in effect estimated again without it.
    rescaled = spec.dispersion is not None and all(part.predictor.name == "mean" for part in parts)
    counted = spec.likelihood.weights[spec.likelihood.observed].sum() - spec.predictors[0].linear.size
    count = max(float(counted) + len(free), len(squares) + len(free) + 1) if rescaled else np.inf
    profile = _Profile(np.outer(signals / signals.max(initial=0), _SIGNALS), len(free), count)
    remainder = max(count - len(free) - squares @ from_prior, 1e-6)
    statistic = float(profile.ratio(squares[None], np.array([wald]), np.array([remainder]))[0])
    return statistic, len(free) + from_data.sum(), profile.p_value(statistic)


def _positions(spec: Specification, parts: list[_Part]) -> tuple[Ints, Ints]:
    """Of the coefficients that have a scale to estimate, and of the slopes and trends, which have none."""
    tested, scaled = np.zeros((2, spec.size), dtype=bool)
    for part in parts:
        start, labels = spec.slices[part.predictor.name].start, part.predictor.linear.labels
        tested[[start + labels.index(label) for label in part.slopes]] = True
        if part.term is not None:
            tested[spec.slices[part.term.label]] = True
    for _, where, hyperparameters in spec.blocks:
        scaled[where] = bool(hyperparameters)
    if tested.sum() > _MOST_COEFFICIENTS:
        raise ModelError(
            f"A test takes up to {_MOST_COEFFICIENTS:,} coefficients, and this one has {tested.sum():,}. "
            "Fit the model without the term, and compare the two fits."
        )
    return np.flatnonzero(tested & scaled), np.flatnonzero(tested & ~scaled)


def _gaussian(spec: Specification, draws: Draws, positions: Ints) -> tuple[Floats, Floats, Floats]:
    """These coefficients' mode, covariance and prior precision, at the hyperparameters' medians."""
    latent, values, mode, precision = at_medians(spec, draws)
    covariance = np.array([precision.solve(np.eye(1, spec.size, own)[0])[positions] for own in positions])
    penalty = latent.prior.precision(latent.prior.weights(values))[positions][:, positions].toarray()
    return mode[positions], covariance, penalty


@dataclass(frozen=True)
class _Profile:
    """The likelihood of a term's scale, in a Gaussian model of ``count`` observations."""

    # Directions × the scales that are tried: the variance that the term adds to a unit of noise.
    signals: Floats
    slopes: int
    # Infinite where the noise's variance is known.
    count: float

    def ratio(self, squares: Floats, wald: Floats, remainder: Floats) -> Floats:
        """Twice the log of the likelihood ratio, for each row of ``squares``.

        ``wald`` is the slopes' sum of squares, and ``remainder`` that of all other directions.
        """
        left = squares @ (1 / (1 + self.signals))
        gain = (squares.sum(axis=1) + wald)[:, None] - left
        if np.isfinite(self.count):
            gain = self.count * np.log1p(gain / (left + remainder[:, None]))
        return np.asarray(np.max(gain - np.log1p(self.signals).sum(axis=0), axis=1))

    def p_value(self, statistic: float) -> float:
        size, rng, parts = len(self.signals), np.random.default_rng(0), []
        simulations = int(np.clip(_SIMULATED_VALUES // (size + 1), _FEWEST_SIMULATIONS, _MOST_SIMULATIONS))
        freedom = self.count - size - self.slopes if np.isfinite(self.count) else 0
        for where in stretches(simulations, size + len(_SIGNALS)):
            each = len(range(simulations)[where])
            wald, remainder = 2 * rng.gamma([[self.slopes / 2], [freedom / 2]], size=(2, each))
            parts.append(self.ratio(rng.standard_normal((each, size)) ** 2, wald, remainder))
        null = np.sort(np.concatenate(parts))
        if statistic <= (edge := null[-_LAST_FEW]) or edge < 1e-9:
            # Many are zero, up to rounding error.
            return float(np.mean(null >= statistic - 1e-9))
        beyond = chdtrc(self.slopes + 1, statistic) / chdtrc(self.slopes + 1, edge)
        return float(_LAST_FEW / simulations * beyond)
