"""``(1|g)``, ``(1 + x|g)`` and ``(1 + x||g)``: intercepts and slopes that vary between groups."""

from collections.abc import Mapping
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.arrays import Floats, Ints, Sparse
from gcstan.errors import DataError
from gcstan.inputs.ids import natural_key
from gcstan.inputs.table import labels
from gcstan.priors.base import Hyperparameter
from gcstan.priors.coefficients import Normal
from gcstan.priors.mixing import LKJ
from gcstan.priors.scales import PCScale
from gcstan.terms.base import Block, Term
from gcstan.terms.covariances import Correlated
from gcstan.terms.linear import Linear
from gcstan.terms.penalties import identity, independent, rows_of
from gcstan.terms.request import Request
from gcstan.terms.sizes import check_coefficients, check_group_effects


class GroupEffects(Term):
    """Coefficients run through the groups for the first effect, then for the next."""

    factors: tuple[str, ...]
    # For each factor, its label in each group.
    levels: tuple[tuple[str, ...], ...]
    slopes: Linear
    names: tuple[str, ...]

    layout, noun, title = "levels", "group", "Effects that vary between groups"

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.factors, *self.slopes.columns)))

    @cached_property
    def _groups(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays(self.levels)

    def design(self, data: pd.DataFrame) -> Sparse:
        return self._rows(data, self._groups.get_indexer(_keys(data, self.factors)), len(self._groups))

    def _rows(self, data: pd.DataFrame, group: Ints, groups: int) -> Sparse:
        """The design for rows in these groups. Rows in group −1 are empty."""
        values = self.slopes.design(data)
        columns = np.maximum(group, 0)[:, None] + groups * np.arange(len(self.names))
        return rows_of(values * (group >= 0)[:, None], columns, groups * len(self.names))

    def unseen(
        self, data: pd.DataFrame, coefficients: Floats, values: Mapping[str, Floats], rng: np.random.Generator
    ) -> tuple[Sparse, Floats] | None:
        seed, keys = int(rng.integers(2**63)), _keys(data, self.factors)
        new = keys[self._groups.get_indexer(keys) < 0].unique()
        if new.empty:
            return None
        # Seeding by name gives a group the same draws whichever other rows are asked for.
        streams = (np.random.default_rng([seed, *repr(tuple(map(str, key))).encode()]) for key in new)
        shape = (len(coefficients), len(self.names))
        effects = self._factor(values) @ np.stack(
            [stream.standard_normal(shape) for stream in streams], axis=-1
        )
        return self._rows(data, new.get_indexer(keys), len(new)), effects.reshape(len(coefficients), -1)

    def _factor(self, values: Mapping[str, Floats]) -> Floats:
        """Draws of the Cholesky factor of one group's covariance."""
        own = np.stack([values[hyperparameter.label] for hyperparameter in self.hyperparameters], axis=-1)
        covariance = self.blocks[0].covariance
        if isinstance(covariance, Correlated):
            return covariance.factor(own)
        return np.asarray(own[..., None] * np.eye(len(self.names)))

    def effect(self) -> tuple[pd.Index, Sparse]:
        index = pd.Index([":".join(key) for key in self._groups], name=":".join(self.factors))
        design = sparse.kron(sparse.csr_array(self.slopes.to_reported), identity(len(index)), format="csr")
        if len(self.names) == 1:
            return index, design
        names = pd.Index(["Intercept" if name == "1" else name for name in self.names], name="coefficient")
        by_group = np.arange(self.size).reshape(len(names), -1).T.ravel()
        return pd.MultiIndex.from_product([index, names]), design[by_group]

    def reported(self, values: Mapping[str, Floats]) -> dict[str, Floats]:
        factor = self.slopes.to_reported @ self._factor(values)
        sds = np.linalg.norm(factor, axis=-1)
        factor /= sds[..., None]
        pairs = combinations(range(len(self.names)), 2)
        correlations = [np.vecdot(factor[..., a, :], factor[..., b, :]) for a, b in pairs]
        draws = [*np.moveaxis(sds, -1, 0), *correlations]
        # Independent effects have no correlations to report.
        return dict(
            zip((hyperparameter.label for hyperparameter in self.hyperparameters), draws, strict=False)
        )

    def describe(self) -> str:
        groups = f"{len(self._groups):,} groups"
        if self.names == ("1",):
            return f"an intercept for each of {groups}"
        kind = "correlated" if len(self.blocks) == 1 else "independent"
        effects = "a slope" if len(self.names) == 1 else f"{len(self.names)} {kind} effects"
        return f"{effects} for each of {groups}, with priors for standardised covariates"


def build_groups(request: Request) -> GroupEffects:
    call, data = request.call, request.context.data
    slopes = call.slopes
    if slopes is None or not slopes.size:
        raise request.error("nothing varies between the groups. For intercepts, write (1|group).")
    factors = tuple(request.id_column(position) for position in range(len(call.arguments)))
    keys = sorted(_keys(data, factors).unique(), key=lambda key: list(map(natural_key, key)))
    if len(keys) < 2:
        raise DataError(f"{request.label} needs at least 2 groups, but every row is in the same one.")
    names = tuple("1" if name == "Intercept" else name for name in slopes.labels)
    correlated = bool(call.options["correlated"]) and len(names) > 1
    check_group_effects(call.text, len(names), correlated=correlated)
    check_coefficients(request, len(keys) * len(names))

    def part(*effects: str) -> str:
        return f"{call.prefix}{' + '.join(effects)}|{':'.join(argument.name for argument in call.arguments)}"

    sds = tuple(request.hyperparameter("sd", _default_scale(slopes), part(name)) for name in names)
    if correlated:
        pairs = combinations(range(len(names)), 2)
        rhos = tuple(
            request.hyperparameter("rho", LKJ(2).among(len(names) - 2 - a), part(names[a], names[b]))
            for a, b in pairs
        )
        hyperparameters = sds + rhos
        blocks: tuple[Block, ...] = (_correlated_block(len(names), len(keys), hyperparameters),)
    else:
        hyperparameters, blocks = sds, tuple(independent(len(keys)).scaled_block(sd) for sd in sds)
    levels = tuple(tuple(map(str, level)) for level in zip(*keys, strict=True))
    return GroupEffects(request.label, blocks, hyperparameters, factors, levels, slopes, names)


def _default_scale(slopes: Linear) -> PCScale:
    """Groups often differ tenfold, unlike neighbouring regions. A large slope may vary by as much."""
    sds = [prior.sd for prior in slopes.priors if isinstance(prior, Normal)]
    widest = np.delete(sds, slopes.intercepts).max(initial=1)
    return PCScale(5 * 2 ** int(np.log2(widest)), 0.05)


def _keys(data: pd.DataFrame, factors: tuple[str, ...]) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([labels(data, factor) for factor in factors])


def _correlated_block(effects: int, groups: int, hyperparameters: tuple[Hyperparameter, ...]) -> Block:
    own = [sparse.eye_array(groups, effects * groups, k=a * groups, format="csr") for a in range(effects)]
    roots = (*own, *(first + second for first, second in combinations(own, 2)))
    labels = tuple(hyperparameter.label for hyperparameter in hyperparameters)
    return Block(roots, sparse.csr_array((0, effects * groups)), Correlated(effects, groups), labels)
