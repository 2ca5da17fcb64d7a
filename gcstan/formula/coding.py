"""How the linear terms of a formula become columns, with formulaic's coding and names."""

import ast
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from gcstan.arrays import Floats
from gcstan.errors import DataError, FormulaError, some
from gcstan.formula.expression import Expression, as_labels
from gcstan.formula.functions import factor_options, is_condition, poly_options
from gcstan.inputs import table
from gcstan.record import Record


class Covariate(Record):
    """Numbers, or a factor with its levels. The first level is the reference."""

    expression: Expression
    levels: tuple[str, ...] | None
    # A factor of False and True, which new rows may give as 0 and 1.
    logical: bool = False

    def names(self, reduced: bool) -> list[str]:
        name, tree = self.expression.name, self.expression.tree
        if self.levels is not None and not (self.logical and reduced):
            return [f"{name}[{'T.' * reduced}{level}]" for level in self.levels[reduced:]]
        if isinstance(tree, ast.Call) and self.expression.function == "poly":
            degree, raw = poly_options(tree)
            # formulaic numbers raw powers from zero.
            return [f"{name}[{k + (not raw)}]" for k in range(degree)]
        return [name]

    def matrix(self, data: pd.DataFrame) -> Floats:
        """Its numbers, or an indicator for every level."""
        if self.levels is None:
            return self.expression.matrix(data)
        if self.logical:
            truth = self.expression.numbers(data)
            return np.column_stack([1 - truth, truth])
        positions, labels = self.expression.factorize(data)
        known = {level: code for code, level in enumerate(self.levels)}
        codes = np.array([known.get(label, -1) for label in labels], dtype=int)[positions]
        if unknown := [label for label in labels if label not in known]:
            raise DataError(
                f"{self.expression.text} has the unknown level {some(unknown)} in "
                f"{table.where(data, codes < 0)}. The model's levels are {some(self.levels, 10)}."
            )
        return np.asarray(np.arange(len(self.levels))[:, None] == codes, dtype=float).T


class Product(Record):
    """The products of some covariates' columns. With no covariates it is the intercept."""

    covariates: tuple[Covariate, ...]
    # For each, whether its reference level is left out.
    reduced: tuple[bool, ...]

    @cached_property
    def names(self) -> list[str]:
        parts = [c.names(reduced) for c, reduced in zip(self.covariates, self.reduced, strict=True)]
        return [":".join(reversed(names)) if names else "Intercept" for names in product(*reversed(parts))]

    @property
    def partitions(self) -> bool:
        """Whether its columns sum to one in every row, as an intercept's do."""
        return not any(self.reduced) and all(covariate.levels is not None for covariate in self.covariates)


def model_matrix(products: Sequence[Product], data: pd.DataFrame) -> Floats:
    """The products' columns side by side, in the data's own units."""
    matrix = np.ones((len(data), sum(len(each.names) for each in products)), order="F")
    evaluated: dict[str, Floats] = {}
    start = 0
    for each in products:
        block, repeats = matrix[:, start : start + len(each.names)], 1
        for covariate, reduced in zip(each.covariates, each.reduced, strict=True):
            if covariate.expression.text not in evaluated:
                evaluated[covariate.expression.text] = covariate.matrix(data)
            own = evaluated[covariate.expression.text][:, int(reduced) :]
            # The first covariate's columns vary fastest.
            chosen = np.arange(block.shape[1]) // repeats % own.shape[1]
            with np.errstate(over="ignore"):
                block *= own if own.shape[1] in (1, block.shape[1]) else own[:, chosen]
            repeats *= own.shape[1]
        if not np.isfinite(block).all():
            raise DataError(
                f"{each.names[0]} overflows in {table.where(data, ~np.isfinite(block).all(axis=1))}."
            )
        start += block.shape[1]
    return matrix


def learn_covariate(expression: Expression, data: pd.DataFrame) -> Covariate:
    """Decide between numbers and a factor, and fix a factor's levels."""
    column = None if expression.column is None else data[expression.column]
    if is_condition(expression.tree) or (
        column is not None and column.dtype.kind == "b" and expression.function is None
    ):
        return Covariate(expression, ("False", "True"), logical=True)
    numeric = column is None or expression.function == "poly" or column.dtype.kind in "biufM"
    if numeric and expression.function != "C":
        return Covariate(expression, None)
    levels = _natural_order(set(expression.factorize(data)[1]))
    if column is not None and isinstance(column.dtype, pd.CategoricalDtype):
        levels = _in_order(levels, column.cat.categories)
    if isinstance(expression.tree, ast.Call):
        levels = _as_requested(levels, expression.text, *factor_options(expression.tree))
    if len(levels) < 2:
        raise DataError(f"{expression.text} is constant: its only level is {some(levels)}. Remove it.")
    return Covariate(expression, tuple(levels))


def full_rank_products(terms: Iterable[Sequence[Covariate]]) -> tuple[Product, ...]:
    """Code each term so that it adds only what the terms before it do not span.

    A term spans one piece for each subset of its factors, all without their reference levels. Its new
    pieces are then merged: a piece with one more factor than another restores that factor's reference level.
    """
    spanned: set[frozenset[Covariate]] = set()
    products = []
    for term in terms:
        choices = [(c,) if c.levels is None else (c, None) for c in term]
        pieces = [frozenset(c for c in chosen if c is not None) for chosen in product(*choices)]
        new = [{c: c.levels is not None for c in piece} for piece in pieces if piece not in spanned]
        spanned.update(pieces)
        for piece in _merged(new):
            covariates = tuple(c for c in term if c in piece)
            products.append(Product(covariates, tuple(piece[c] for c in covariates)))
    return tuple(products)


def _merged(pieces: list[dict[Covariate, bool]]) -> list[dict[Covariate, bool]]:
    kept: list[dict[Covariate, bool]] = []
    for piece in sorted(pieces, key=len):
        for other in kept:
            extra = [c for c in piece if c not in other]
            if len(extra) == 1 and piece[extra[0]] and other.items() <= piece.items():
                kept = _merged([*(each for each in kept if each is not other), piece | {extra[0]: False}])
                break
        else:
            kept.append(piece)
    return kept


def _natural_order(labels: Iterable[str]) -> list[str]:
    ordered = sorted(labels)
    numbers = np.asarray(pd.to_numeric(ordered, errors="coerce"), dtype=float)
    return ordered if np.isnan(numbers).any() else [ordered[i] for i in np.argsort(numbers, kind="stable")]


def _in_order(levels: list[str], order: Iterable[object]) -> list[str]:
    present = set(levels)
    return list(dict.fromkeys([*(level for level in as_labels(order) if level in present), *levels]))


def _as_requested(levels: list[str], text: str, base: object, order: tuple[object, ...] | None) -> list[str]:
    if order is not None:
        if unlisted := set(levels) - set(as_labels(order)):
            raise FormulaError(f"{text} does not list the level {some(sorted(unlisted))}.")
        levels = _in_order(levels, order)
    if base is not None:
        if as_labels([base])[0] not in levels:
            raise FormulaError(f"{text} has no level {base!r}. Its levels are {some(levels, 10)}.")
        levels = _in_order(levels, [base])
    return levels
