"""The one description of a term, which every engine and every result reads."""

from collections.abc import Mapping
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from gcstan.arrays import Floats, Sparse
from gcstan.priors.base import Hyperparameter
from gcstan.record import Record


class Covariance(Record):
    """How hyperparameters weight a block's penalties. Its precision is Σ_j weights[j] · R_j′R_j.

    ``values`` holds the block's hyperparameters, in the order of ``Block.hyperparameters``, on its last axis.
    """

    # stan/covariances/NAME.stan defines
    # `tuple(vector, real) NAME_covariance(vector values, data vector constants)`: weights, log determinant.
    stan_name: ClassVar[str]
    # How templates/printed/effect.stan.jinja writes its prior.
    stan_form: ClassVar[str] = "penalised"

    def stan_scale(self, *names: str) -> str | None:
        """The coefficients' scale in terms of the hyperparameters' names in Stan, if they share one."""
        return None

    @property
    def stan_constants(self) -> Floats:
        raise NotImplementedError

    def weights(self, values: Floats) -> Floats:
        """One weight for each penalty, on the last axis. A weight may be negative; the sum is positive."""
        raise NotImplementedError

    def log_determinant(self, values: Floats) -> Floats:
        """Of the precision, in an orthonormal basis of the constrained space, constants included."""
        raise NotImplementedError


class Block(Record):
    """Coefficients u with a proper Gaussian prior on the subspace where ``constraints @ u = 0``.

    Each of ``roots`` is a sparse matrix R of contrasts, such as scaled differences between neighbours,
    and stands for the penalty R′R. ``constraints`` has full row rank, and may have no rows.
    """

    roots: tuple[Sparse, ...]
    constraints: Sparse
    covariance: Covariance
    hyperparameters: tuple[str, ...]

    @property
    def size(self) -> int:
        return int(self.constraints.shape[1])


class Term(Record):
    """A penalised part of a predictor. Its coefficients are those of its blocks, end to end."""

    label: str
    blocks: tuple[Block, ...]
    hyperparameters: tuple[Hyperparameter, ...]

    # What its effect varies over, which decides how it is drawn.
    layout: ClassVar[Literal["curve", "surface", "levels", "map", "map over time"]]
    # Its name and its comment in the printed Stan program.
    noun: ClassVar[str]
    title: ClassVar[str]

    @property
    def size(self) -> int:
        return sum(block.size for block in self.blocks)

    @property
    def columns(self) -> tuple[str, ...]:
        """The table's columns that it reads."""
        raise NotImplementedError

    def design(self, data: pd.DataFrame) -> Sparse:
        """Rows × coefficients, for the fitted rows or for new ones, from the state learnt when fitting."""
        raise NotImplementedError

    def unseen(
        self, data: pd.DataFrame, coefficients: Floats, values: Mapping[str, Floats], rng: np.random.Generator
    ) -> tuple[Sparse, Floats] | None:
        """What ``design`` cannot express: the effects of new groups or times, drawn given the fitted ones.

        Takes draws × coefficients and each hyperparameter's draws by label. Returns a rows × extra design and
        draws × extra effects, to be added to the predictor, or None when every row is covered.
        """
        return None

    def effect(self) -> tuple[pd.Index, Sparse]:
        """The regions, levels or grid points at which the effect is reported, and their design."""
        raise NotImplementedError

    def reported(self, values: Mapping[str, Floats]) -> dict[str, Floats]:
        """Draws of its hyperparameters as users read them, by label."""
        return {hyperparameter.label: values[hyperparameter.label] for hyperparameter in self.hyperparameters}

    def describe(self) -> str:
        """One line for the printed model."""
        raise NotImplementedError
