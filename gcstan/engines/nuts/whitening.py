"""The change of variables from independent standard normals z to the coefficients.

Group by group, in a basis where the prior and the data's curvature are nearly diagonal,

    precision = curvature / inflation + Σ_j weight_j · penalty_j
    direction = (target − coupling · earlier coefficients) / (inflation · precision) + z / √precision

The inflation follows the family's dispersion and the later groups' variances, and the target drifts with the
hyperparameters as the conditional mode does. Where a basis is diagonal only at the centre, each z leans on a
few earlier ones to make up for it. The map is invertible and the program adds its log Jacobian, so a poor
approximation costs speed and never changes the posterior.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gcstan.arrays import Floats, Sparse
from gcstan.engines.nuts.bases import Basis, make_basis
from gcstan.engines.nuts.drift import drift_data
from gcstan.engines.nuts.groups import Curvature, WhitenedGroup, eliminate, make_groups, shrunk_positions
from gcstan.engines.nuts.kinds import Precisions, kind_data
from gcstan.engines.nuts.matrices import sparse_data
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
        lean = sparse.block_diag([*map(self._lean, self._bases, self._precisions)], format="csr")
        leaning = np.flatnonzero(np.diff(lean.indptr))
        return {
            "hyper_centre": self.centre,
            "hyper_spread": self.spread,
            "n_directions": lean.shape[0],
            "n_sources": len(self._sources),
            "source": np.array([source for source, _ in self._sources], dtype=int),
            "source_power": np.array([power for _, power in self._sources], dtype=float),
            **kind_data(self._precisions, self._source_values(self.centre)),
            "n_leaning": len(leaning),
            "leaning": leaning + 1,
            **sparse_data("lean", lean[leaning]),
            **drift_data(self._target, self.latent.spec.hyperparameters, self.centre, self.spread),
            **step_data(self._groups, self._bases, self._couplings),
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
    def _precisions(self) -> list[Precisions]:
        parts = zip(self._curvatures, self._penalties, self._inflation_shares, strict=True)
        return [Precisions(*own, np.arange(len(own[0]))).pooled() for own in parts]

    @cached_property
    def _couplings(self) -> list[Sparse]:
        """A kind's precision is only near each member's, so the pull is scaled to have its exact effect."""
        couplings, weights = [], self._central_weights
        for basis, share, curvature, penalty, pooled in zip(
            self._bases, self._shares, self._curvatures, self._penalties, self._precisions, strict=True
        ):
            coupling = share.coupling
            if basis.width == 1 and not basis.factors:
                used = pooled.inflated(weights, np.ones(len(self._sources) + 1)).ravel()
                coupling = sparse.diags_array(used / (curvature.ravel() + penalty @ weights)) @ coupling
            couplings.append(sparse.csr_array(coupling))
        return couplings

    def _lean(self, basis: Basis, precisions: Precisions) -> Sparse:
        """Times the change in a direction's gain, this cancels its overlap with the rest, to first order."""
        if basis.overlap is None:
            return sparse.csr_array((basis.size, basis.size))
        prior_share = (precisions.penalty @ self._central_weights)[precisions.kind]
        return sparse.diags_array(-1 / np.maximum(prior_share, _FAINT)) @ basis.overlap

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
    def _inflation_shares(self) -> list[Floats]:
        """For each group, runs × (a constant, then each source): the shares of the data's variance."""
        columns = [self._share_of(source, power) for source, power in self._sources]
        counts = [len(curvature) for curvature in self._curvatures]
        shares = np.clip(np.reshape(columns, (len(columns), sum(counts))).T, 0, 1)
        shares /= np.maximum(shares.sum(axis=1, keepdims=True) + 1e-3, 1)
        return np.split(np.column_stack([1 - shares.sum(axis=1), shares]), np.cumsum(counts)[:-1])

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
            shares.append((ratio - 1) / (_NUDGE - 1))
        return np.concatenate(shares)

    def _target(self, shift: Floats) -> Floats:
        """The target for which z = 0 gives the conditional mode, this far from the centre."""
        free, mode = self.centre + shift, self._central[0]
        if shift.any():
            mode = self.latent.conditional(free, mode).mode
        weights = self._weights(self.latent.values(free))
        variances = self._source_values(free) / self._source_values(self.centre)
        targets = []
        for group, basis, coupling, precisions in zip(
            self._groups, self._bases, self._couplings, self._precisions, strict=True
        ):
            directions = basis.coordinates(mode[group.positions]).reshape(-1, basis.width, 1)
            own = precisions.inflated(weights, variances) @ directions
            targets.append(own.ravel() + basis.transposed_times(coupling @ mode))
        return np.concatenate(targets)


def _traces(blocks: Floats) -> Floats:
    return np.asarray(np.abs(np.einsum("ijj->i", blocks)))
