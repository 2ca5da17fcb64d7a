"""The Stan program of a model: the parts that its shape calls for, and their data."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gcstan.arrays import Floats
from gcstan.engines.draws import Facts
from gcstan.engines.nuts.groups import shrunk_positions
from gcstan.engines.nuts.matrices import matrix_data, starts
from gcstan.engines.nuts.whitening import Whitening
from gcstan.errors import FitError
from gcstan.families.stan import stan_likelihood
from gcstan.latent.mode import find_mode, starting_point
from gcstan.latent.model import LatentModel
from gcstan.latent.rows import distinct_rows
from gcstan.priors.dispersion import PCDispersion
from gcstan.specification import Specification
from gcstan.stancode import StanPart, render_program

# Every penalised model gets these, so that smooths, maps and groups in any number share one program.
_COMMON_COVARIANCES = ("known", "scaled")


@dataclass(frozen=True, eq=False)
class Program:
    """``around`` is a centre and covariance for the unconstrained hyperparameters; by default, the mode's."""

    spec: Specification
    around: tuple[Floats, Floats] | None = None

    @cached_property
    def code(self) -> str:
        return render_program(self._parts)

    @cached_property
    def data(self) -> dict[str, Any]:
        given = {name: value for part in self._parts for name, value in part.data.items()}
        return {name: np.asarray(value)[()] for name, value in (given | self._whitening[0].data).items()}

    @property
    def found_mode(self) -> bool:
        return self._whitening[1]

    @property
    def has_shrinkage(self) -> bool:
        return len(shrunk_positions(self.spec)) > 0

    @property
    def facts(self) -> Facts:
        facts: Facts = self._shrinkage.facts if self.has_shrinkage else {}
        return facts

    def initial(self, rng: np.random.Generator) -> dict[str, Any]:
        """A draw from the Gaussian approximation."""
        return {
            "hyper_z": rng.standard_normal(len(self.spec.hyperparameters)),
            "z": rng.standard_normal(self.data["n_directions"]),
            **(self._shrinkage.initial(rng) if self.has_shrinkage else {}),
        }

    def recentred(self, values: Floats) -> "Program":
        """Whiten around these draws of the hyperparameters."""
        if not self.spec.hyperparameters:
            return self
        with np.errstate(divide="ignore"):
            free = np.array(
                [h.unconstrain(v) for h, v in zip(self.spec.hyperparameters, values.T, strict=True)]
            )
        free = np.clip(free, -30, 30)
        # The old spread keeps the new one regular if the chains were stuck.
        old = self._whitening[0].spread
        return replace(
            self, around=(np.median(free, axis=1), np.atleast_2d(np.cov(free)) + 0.01 * old @ old.T)
        )

    @cached_property
    def _shrinkage(self) -> Any:
        from gcstan.engines.nuts.shrinkage import shrinkage_plan

        return shrinkage_plan(self.spec)

    @cached_property
    def _variances(self) -> Floats:
        return self._shrinkage.variances if self.has_shrinkage else np.empty(0)

    @cached_property
    def _latent(self) -> LatentModel:
        return LatentModel(self.spec, shrunk_variances=self._variances)

    @cached_property
    def _whitening(self) -> tuple[Whitening, bool]:
        latent, start, found = self._latent, None, True
        if self.around is not None:
            centre, covariance = self.around
        else:
            try:
                mode = find_mode(latent)
                centre, covariance, start = mode.free, mode.covariance, mode.conditional.mode
            except FitError:
                centre, found = starting_point(self.spec), False
                covariance = np.eye(len(centre)) / 4
        return Whitening(latent, centre, np.linalg.cholesky(covariance), self._variances, start), found

    @cached_property
    def _parts(self) -> list[StanPart]:
        spec = self.spec
        shape = {
            "shrinkage": self.has_shrinkage,
            "penalised": bool(spec.blocks),
            "joint": self.has_shrinkage or any(len(block.roots) > 1 for block, _, _ in spec.blocks),
        }
        draw = "whitening_joint" if shape["joint"] else "whitening_single"
        return [
            _hyperparameters(spec, shape),
            *([self._shrinkage.part] if self.has_shrinkage else []),
            *([_penalties(spec)] if spec.blocks else []),
            StanPart("whitening.stan.jinja", shape, ("whitening", draw)),
            _priors(spec, shape),
            *_observations(self._latent),
        ]


def _hyperparameters(spec: Specification, shape: dict[str, bool]) -> StanPart:
    data = {
        "P": spec.size,
        "H": len(spec.hyperparameters),
        "hyper_support": [h.prior.support for h in spec.hyperparameters],
        "n_shrunk": len(shrunk_positions(spec)),
    }
    functions: tuple[str, ...] = ("matrices", "bounds")
    prior = spec.dispersion and spec.dispersion.prior
    if isinstance(prior, PCDispersion) and prior.gap_width > 0:
        shape, functions = shape | {"gap": True}, (*functions, "prior_gap")
        data["alpha_gap"] = [np.log(prior.centre), prior.gap_width]
    return StanPart("hyperparameters.stan.jinja", shape, functions, data)


def _penalties(spec: Specification) -> StanPart:
    blocks = [block for block, _, _ in spec.blocks]
    names = [block.covariance.stan_name for block in blocks]
    kinds = sorted({*names, *_COMMON_COVARIANCES})
    constants = [block.covariance.stan_constants for block in blocks]
    identity = sparse.eye_array(spec.size, format="csr")
    roots = [root @ identity[where] for block, where, _ in spec.blocks for root in block.roots]
    data = {
        "n_blocks": len(blocks),
        "block_weights": starts(block.roots for block in blocks),
        "block_hypers": starts(own for _, _, own in spec.blocks),
        "block_constants": starts(constants),
        "covariance_hypers": [h + 1 for _, _, own in spec.blocks for h in own],
        "covariance_constants": np.concatenate(constants),
        "penalty_contrasts": starts(range(root.shape[0]) for root in roots),
        **matrix_data("contrast", sparse.vstack(roots, format="csr")),
        **_members(kinds, names, "blocks"),
    }
    functions = ("icar", *(f"covariances/{kind}" for kind in kinds))
    return StanPart("penalties.stan.jinja", {"kinds": kinds}, functions, data)


def _priors(spec: Specification, shape: dict[str, bool]) -> StanPart:
    priors = [hyperparameter.prior for hyperparameter in spec.hyperparameters]
    identity = sparse.eye_array(spec.size, format="csr")
    rows = []
    for predictor in spec.predictors:
        linear = predictor.linear
        priors += [prior for prior in linear.priors if prior is not None]
        stated = np.array([prior is not None for prior in linear.priors], dtype=bool)
        rows.append(linear.prior_matrix[stated] @ identity[spec.slices[predictor.name]])
    names = [prior.stan_name for prior in priors]
    kinds = sorted(set(names))
    constants = [prior.stan_constants for prior in priors]
    data = {
        "n_priors": len(priors),
        "prior_starts": starts(constants),
        "prior_constants": np.concatenate([np.empty(0), *constants]),
        "shrunk": shrunk_positions(spec) + 1,
        **matrix_data("linear", sparse.vstack(rows, format="csr")),
        **_members(kinds, names, "subjects"),
    }
    return StanPart("priors.stan.jinja", shape | {"kinds": kinds}, tuple(f"priors/{k}" for k in kinds), data)


def _members(kinds: Iterable[str], names: list[str], noun: str) -> dict[str, Any]:
    """For each kind, which of the named things are of it."""
    data: dict[str, Any] = {}
    for kind in kinds:
        members = [i + 1 for i, name in enumerate(names) if name == kind]
        data |= {f"n_{kind}_{noun}": len(members), f"{kind}_{noun}": members}
    return data


def _observations(latent: LatentModel) -> tuple[StanPart, StanPart]:
    """The predictors, in the order of rows that the likelihood asks for, and the likelihood."""
    pattern, rows = None, {}
    if "dispersion" in latent.designs:
        design, offset = latent.designs["dispersion"], latent.offsets["dispersion"]
        rows["dispersion"], pattern = distinct_rows([design], [offset], np.arange(len(offset)))
    order, likelihood = stan_likelihood(latent.likelihood, pattern)
    data: dict[str, Any] = {"N": len(order), "M": len(rows.get("dispersion", ()))}
    for name, design in latent.designs.items():
        own = rows.get(name, order)
        data |= {f"{name}_offset": latent.offsets[name][own], **matrix_data(f"{name}_design", design[own])}
    shape = {"predictors": tuple(latent.designs), "has_dispersion": latent.spec.dispersion is not None}
    return StanPart("predictors.stan.jinja", shape, (), data), likelihood
