"""The change of variables from independent standard normals z to the coefficients.

Group by group, in a basis where the prior and the data's curvature are nearly diagonal,

    precision = curvature / inflation + Σ_j weight_j · penalty_j
    direction = (target − coupling · earlier coefficients) / (inflation · precision) + z / √precision

The inflation follows the family's dispersion and the later groups' variances, and the target drifts with the
hyperparameters as the conditional mode does. The map is invertible and the program adds its log Jacobian, so
a poor approximation costs speed and never changes the posterior.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gcstan.arrays import Floats, Sparse
from gcstan.engines.nuts.bases import Basis, make_basis
from gcstan.engines.nuts.groups import Curvature, WhitenedGroup, eliminate, make_groups, shrunk_positions
from gcstan.engines.nuts.matrices import matrix_data
from gcstan.engines.nuts.steps import step_data
from gcstan.errors import FitError
from gcstan.latent.model import LatentModel
from gcstan.linalg import widen

# The power of a family's hyperparameter to which a row's variance is proportional, by role. Any other
# is taken to raise the variance; a wrong guess costs only speed.
_VARIANCE_POWERS = {"alpha": -1, "shape": -1, "sd": 2}
# The factor by which each source of variance is raised to see how the curvature follows it.
_NUDGE = 1.5
# Directions in which the data have less than this share of the precision follow their group's average.
_FAINT = 0.02


@dataclass(frozen=True, eq=False)
class Whitening:
    """Made around ``centre``, with hyperparameters = centre + spread · standard normals, unconstrained."""

    latent: LatentModel
    centre: Floats
    spread: Floats
    shrunk_variances: Floats
    start: Floats | None = None

    @cached_property
    def data(self) -> dict[str, Any]:
        sources, powers = zip((0, 1), *self._sources, strict=True)
        widths = np.concatenate([np.full(basis.size, basis.width) for basis in self._bases])
        return {
            "hyper_centre": self.centre,
            "hyper_spread": self.spread,
            "n_directions": len(widths),
            "n_entries": int(widths.sum()),
            "n_sources": len(sources),
            "source": np.array(sources) + 1,
            "source_power": np.array(powers, dtype=float),
            "inflation_shares": self._inflation_shares / self._source_values(self.centre),
            "entry_direction": np.repeat(np.arange(len(widths)), widths) + 1,
            "curvature": np.concatenate([blocks.ravel() for blocks in self._curvatures]),
            "target_drift": self._target_and_drift(),
            **matrix_data("penalty", sparse.vstack(self._penalties, format="csr")),
            **step_data(self._groups, self._bases, [share.coupling for share in self._shares]),
        }

    @cached_property
    def _groups(self) -> list[WhitenedGroup]:
        return make_groups(self.latent.spec)

    def _weights(self, values: Floats) -> Floats:
        return np.append(self.latent.prior.weights(values), 1 / self.shrunk_variances)

    @cached_property
    def _central_weights(self) -> Floats:
        return self._weights(self.latent.values(self.centre))

    @cached_property
    def _central(self) -> tuple[Floats, Sparse]:
        """The coefficients' mode and the likelihood's curvature; crude stand-ins if there is no mode."""
        try:
            conditional = self.latent.conditional(self.centre, self.start)
        except FitError:
            design = self.latent.stacked_design
            return self.latent.prior.mean, sparse.csr_array(design.T @ design)
        return conditional.mode, conditional.curvature

    @cached_property
    def _constant_prior(self) -> Sparse:
        """The priors that no hyperparameter moves. They are counted with the data."""
        spec, weights = self.latent.spec, self._central_weights
        known = np.repeat(
            [not own for _, _, own in spec.blocks], [len(b.roots) for b, _, _ in spec.blocks] or 0
        )
        shrunk = np.zeros(spec.size)
        shrunk[shrunk_positions(spec)] = 1 / self.shrunk_variances
        return self.latent.prior.precision(weights[: len(known)] * known) - sparse.diags_array(shrunk)

    def _eliminate(self, curvature: Sparse, weights: Floats) -> list[Curvature]:
        return eliminate(self._groups, sparse.csr_array(curvature + self._constant_prior), weights)

    @cached_property
    def _shares(self) -> list[Curvature]:
        return self._eliminate(self._central[1], self._central_weights)

    @cached_property
    def _bases(self) -> list[Basis]:
        moved = [self._weights(self.latent.values(self.centre + axis)) for axis in self.spread.T]
        ratios = np.abs(np.reshape(moved, (len(moved), len(self._central_weights)))) + 1e-300
        uncertainty = np.linalg.norm(np.log(ratios / (np.abs(self._central_weights) + 1e-300)), axis=0)
        return [
            make_basis(
                group,
                share.own,
                self._central_weights,
                max((uncertainty[j] for j, _ in group.penalties), default=0),
            )
            for group, share in zip(self._groups, self._shares, strict=True)
        ]

    @cached_property
    def _curvatures(self) -> list[Floats]:
        blocks = [basis.blocks(share.own) for basis, share in zip(self._bases, self._shares, strict=True)]
        return [np.abs(own) + 1e-12 if own.shape[1] == 1 else own for own in blocks]

    @cached_property
    def _penalties(self) -> list[Sparse]:
        """For each group, the entries of its prior precision × the weights."""
        matrices = []
        for group, basis in zip(self._groups, self._bases, strict=True):
            columns = [
                sparse.coo_array(basis.blocks(penalty).reshape(-1, 1)) for _, penalty in group.penalties
            ]
            empty = sparse.coo_array((basis.size * basis.width, 0))
            own = np.array([j for j, _ in group.penalties], dtype=int)
            matrices.append(widen(sparse.hstack([empty, *columns]), own, len(self._central_weights)))
        return matrices

    @cached_property
    def _sources(self) -> list[tuple[int, int]]:
        """Each source of variance, as a position in (1, hyperparameters, weights) and a power."""
        spec = self.latent.spec
        sources = [
            (1 + h, _VARIANCE_POWERS.get(each.role, 1))
            for h, each in enumerate(spec.hyperparameters)
            if each is spec.dispersion
        ]
        weight = 1 + len(spec.hyperparameters)
        for block, _, own in spec.blocks:
            if len(block.roots) > 1:
                sources += [(1 + h, 2) for h in own if spec.hyperparameters[h].role == "sd"]
            elif own:
                sources.append((weight, -1))
            weight += len(block.roots)
        return sources

    def _source_values(self, free: Floats) -> Floats:
        values = self.latent.values(free)
        everything = np.concatenate([[1], values, self._weights(values)])
        return np.array([1, *(everything[source] ** power for source, power in self._sources)])

    @cached_property
    def _inflation_shares(self) -> Floats:
        """Directions × (a constant, then each source): the shares of the data's variance at the centre."""
        columns = [self._share_of(source, power) for source, power in self._sources]
        count = sum(basis.size for basis in self._bases)
        shares = np.clip(np.reshape(columns, (len(columns), count)).T, 0, 1)
        shares /= np.maximum(shares.sum(axis=1, keepdims=True) + 1e-3, 1)
        return np.column_stack([1 - shares.sum(axis=1), shares])

    def _share_of(self, source: int, power: int) -> Floats:
        values, (mode, curvature) = self.latent.values(self.centre), self._central
        count = len(values)
        if source <= count:
            values[source - 1] *= _NUDGE ** (1 / power)
        weights = self._weights(values)
        if source > count:
            weights[source - 1 - count] *= _NUDGE ** (1 / power)
        elif self.latent.spec.hyperparameters[source - 1] is self.latent.spec.dispersion:
            with suppress(FitError):
                curvature = self.latent.conditional_at(values, mode).curvature
        shares = []
        nudged = self._eliminate(curvature, weights)
        for basis, before, penalty, share in zip(
            self._bases, self._curvatures, self._penalties, nudged, strict=True
        ):
            total = _traces(before + (penalty @ self._central_weights).reshape(before.shape))
            old, new = _traces(before) / total, _traces(basis.blocks(share.own)) / total
            average = (new.sum() + 1e-9) / (old.sum() + 1e-9)
            ratio = (old + _FAINT) / (new + _FAINT * average)
            shares.append(np.repeat((ratio - 1) / (_NUDGE - 1), basis.width))
        return np.concatenate(shares)

    def _target_and_drift(self) -> Floats:
        """Directions × (the target at the centre, then its slope along each standardised hyperparameter)."""
        mode = self._central[0]
        columns = [self._target(self.centre, mode)]
        for axis in self.spread.T:
            try:
                ahead = self.latent.conditional(self.centre + axis, mode).mode
                behind = self.latent.conditional(self.centre - axis, mode).mode
            except FitError:
                ahead = behind = mode
            columns.append(
                (self._target(self.centre + axis, ahead) - self._target(self.centre - axis, behind)) / 2
            )
        return np.column_stack(columns)

    def _target(self, free: Floats, mode: Floats) -> Floats:
        """The target for which z = 0 gives this mode."""
        weights = self._weights(self.latent.values(free))
        inflation = self._inflation_shares @ (self._source_values(free) / self._source_values(self.centre))
        targets, start = [], 0
        for group, basis, share, curvature, penalty in zip(
            self._groups, self._bases, self._shares, self._curvatures, self._penalties, strict=True
        ):
            own = inflation[start : start + basis.size].reshape(-1, basis.width, 1)
            inflated = curvature + own * (penalty @ weights).reshape(curvature.shape)
            directions = basis.coordinates(mode[group.positions]).reshape(own.shape)
            targets.append((inflated @ directions).ravel() + basis.transposed_times(share.coupling @ mode))
            start += basis.size
        return np.concatenate(targets)


def _traces(blocks: Floats) -> Floats:
    return np.asarray(np.abs(np.einsum("ijj->i", blocks)))
