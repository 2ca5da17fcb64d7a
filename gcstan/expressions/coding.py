"""How the linear terms of a formula become columns. formulaic chooses the coding and gives the contrasts."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues, Formula
from formulaic.parser.types import Factor, Term
from formulaic.transforms import ContrastsRegistry
from scipy.linalg import khatri_rao

from gcstan.arrays import Floats
from gcstan.errors import DataError, FormulaError, some
from gcstan.expressions.expression import Expression, as_labels
from gcstan.expressions.functions import is_condition
from gcstan.expressions.transforms import MAX_DEGREE
from gcstan.inputs import table
from gcstan.record import Record


class Variable(Record):
    """Numbers, or a factor with its levels."""

    expression: Expression
    levels: tuple[str, ...] | None
    # A factor of False and True, which new rows may give as 0 and 1.
    logical: bool = False

    @property
    def spans_intercept(self) -> bool:
        """Whether its columns sum to one, so that beside an intercept it must be reduced by one."""
        return self.levels is not None or self.expression.function == "cr"

    @property
    def _contrasts(self) -> Any:
        return getattr(ContrastsRegistry, self.expression.options.get("contrasts", "treatment"))()

    def names(self, reduced: bool) -> list[str]:
        name, options = self.expression.name, self.expression.options
        if self.levels is not None and not (self.logical and reduced):
            form = self._contrasts.get_factor_format(self.levels, reduced)
            fields = self._contrasts.get_coding_column_names(self.levels, reduced)
            return [form.format(name=name, field=field) for field in fields]
        if not options:
            return [name]
        # formulaic numbers raw powers from zero.
        numbers = np.arange(self.expression.basis(np.zeros(0)).shape[1]) + (not options.get("raw"))
        return [f"{name}[{k}]" for k in numbers[int(reduced) :]]

    def columns(self, data: pd.DataFrame, reduced: bool) -> Floats:
        """Columns × rows."""
        if self.levels is None:
            return self.expression.matrix(data).T[int(reduced) :]
        if self.logical:
            truth = self.expression.numbers(data)
            return np.array([1 - truth, truth])[int(reduced) :]
        coding: Floats = self._contrasts.get_coding_matrix(self.levels, reduced).to_numpy()
        return coding.T.take(self.expression.codes(data, self.levels), axis=1)


class Product(Record):
    """The products of some variables' columns, the first varying fastest. With none it is the intercept."""

    variables: tuple[Variable, ...]
    # For each, whether it has one column fewer, since an earlier product spans that.
    reduced: tuple[bool, ...]

    @cached_property
    def parts(self) -> list[list[str]]:
        """The names of each variable's columns."""
        return list(map(Variable.names, self.variables, self.reduced))

    @cached_property
    def names(self) -> list[str]:
        return [":".join(names[::-1]) if names else "Intercept" for names in product(*self.parts[::-1])]

    @property
    def partitions(self) -> bool:
        """Whether its columns sum to one in every row, as an intercept's do."""
        return not any(self.reduced) and all(variable.spans_intercept for variable in self.variables)


@np.errstate(all="ignore")
def model_matrix(products: Sequence[Product], data: pd.DataFrame) -> Floats:
    """The products' columns side by side, in the data's own units."""
    columns = cache(lambda variable, reduced: variable.columns(data, reduced))
    blocks = [np.ones((0, len(data)))]
    for each in products:
        block, *others = list(map(columns, each.variables, each.reduced)) or [np.ones((1, len(data)))]
        for other in others:
            block = khatri_rao(other, block)
        if not (finite := np.isfinite(block).all(axis=0)).all():
            raise DataError(f"{each.names[0]} overflows in {table.where(data, ~finite)}.")
        blocks.append(block)
    return np.asfortranarray(np.concatenate(blocks).T)


def full_rank_products(terms: Sequence[Sequence[Variable]]) -> tuple[Product, ...]:
    """Code each term so that it adds only what the terms before it do not span.

    That depends only on which variables span the intercept, so formulaic gets a stand-in for each.
    """
    variables = {f"v{id(variable)}": variable for term in terms for variable in term}
    stand_ins = {
        key: FactorValues({0: np.ones(1)}, kind="numerical", spans_intercept=v.spans_intercept, drop_field=0)
        for key, v in variables.items()
    }
    intercept = [Factor("1", eval_method="literal")]
    formula = Formula([Term([Factor(f"v{id(v)}") for v in term] or intercept) for term in terms])
    coded = formula.get_model_matrix(pd.DataFrame(index=[0]), stand_ins, output="numpy", na_action="ignore")
    return tuple(
        Product(tuple(variables[f.factor.expr] for f in each.factors), tuple(f.reduced for f in each.factors))
        for term in coded.model_spec.structure
        for each in term.scoped_terms
    )


def learn_variable(expression: Expression, data: pd.DataFrame) -> Variable:
    """Decide between numbers and a factor, and fix a factor's levels."""
    dtype = np.dtype(float) if expression.column is None else data[expression.column].dtype
    text, options = expression.text, expression.options
    logical = is_condition(expression.tree) or (dtype.kind == "b" and not options)
    if not logical and expression.function != "C" and (options or dtype.kind in "iufM"):
        return Variable(expression, None)
    levels = _sorted(set(expression.factorize(data)[1]))
    if len(levels) < 2:
        raise DataError(f"{text} is constant: its only level is {some(levels)}. Remove it.")
    if options.get("contrasts") == "poly" and len(levels) > MAX_DEGREE + 1:
        raise DataError(f"{text} has {len(levels)} levels, and contr.poly takes at most {MAX_DEGREE + 1}.")
    if isinstance(dtype, pd.CategoricalDtype):
        levels = _in_order(levels, dtype.categories)
    if (order := options.get("levels")) is not None:
        if unlisted := set(levels) - set(as_labels(order)):
            raise FormulaError(f"{text} does not list the level {some(sorted(unlisted))}.")
        levels = _in_order(levels, order)
    if (base := options.get("base")) is not None:
        if as_labels([base])[0] not in levels:
            raise FormulaError(f"{text} has no level {base!r}. Its levels are {some(levels, 10)}.")
        levels = _in_order(levels, [base])
    return Variable(expression, tuple(levels), logical)


def _sorted(labels: Iterable[str]) -> list[str]:
    """Numbers by value and text by letter, as in R. The natural order of ids would move the reference."""
    ordered = sorted(labels)
    numbers = np.asarray(pd.to_numeric(ordered, errors="coerce"), dtype=float)
    return ordered if np.isnan(numbers).any() else [ordered[i] for i in np.argsort(numbers, kind="stable")]


def _in_order(levels: list[str], order: Iterable[object]) -> list[str]:
    present = set(levels)
    return list(dict.fromkeys([*(level for level in as_labels(order) if level in present), *levels]))
