"""Keep the labels of groups, who are often patients, out of a report."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from gcstan.expressions.expression import Expression
from gcstan.results.covariates import linear_variables
from gcstan.specification import Predictor, Specification
from gcstan.terms.base import Term
from gcstan.terms.basis import BasisTerm
from gcstan.terms.groups import GroupEffects
from gcstan.terms.mrf import MapTerm


@dataclass(frozen=True)
class Anonymity:
    """Hides the values of each column that forms groups, wherever else the model uses that column too."""

    specification: Specification
    # If true, nothing is hidden.
    labels: bool

    def names_levels(self, term: Term) -> bool:
        """Whether the term's groups or regions may be named."""
        if isinstance(term, GroupEffects):
            return self.labels
        return not isinstance(term, MapTerm) or self.names_values(term.column)

    def names_values(self, column: str) -> bool:
        return column not in self._columns

    def text(self, text: str) -> str:
        """With ``patient[#3]`` for the third level of ``patient``, and so on."""
        return self._pattern.sub(lambda found: self._numbered[found[0]], text) if self._numbered else text

    def model(self) -> Specification:
        """The same model, with its parameters and terms labelled as by `text`."""
        spec = self.specification
        return (
            replace(spec, predictors=tuple(map(self._predictor, spec.predictors))) if self._numbered else spec
        )

    @cached_property
    def _columns(self) -> set[str]:
        terms = () if self.labels else self.specification.terms
        return {column for term in terms if isinstance(term, GroupEffects) for column in term.factors}

    @cached_property
    def _numbered(self) -> dict[str, str]:
        return {
            f"{expression.name}[{coding}{level}]": f"{expression.name}[{coding}#{number}]"
            for expression, levels in _factors(self.specification)
            if self._columns.intersection(expression.columns)
            for number, level in enumerate(levels, start=1)
            for coding in ("", "T.", "S.", "H.")
        }

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        # The longest first, since a label may hold a bracket.
        return re.compile("|".join(map(re.escape, sorted(self._numbered, key=len, reverse=True))))

    def _texts(self, texts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(self.text, texts))

    def _predictor(self, predictor: Predictor) -> Predictor:
        own = predictor.linear
        linear = replace(own, labels=self._texts(own.labels), aliased=self._texts(own.aliased))
        return replace(predictor, linear=linear, terms=tuple(map(self._term, predictor.terms)))

    def _term(self, term: Term) -> Term:
        if isinstance(term, GroupEffects):
            term = replace(term, names=self._texts(term.names))
        return replace(
            term,
            label=self.text(term.label),
            blocks=tuple(replace(b, hyperparameters=self._texts(b.hyperparameters)) for b in term.blocks),
            hyperparameters=tuple(replace(h, label=self.text(h.label)) for h in term.hyperparameters),
        )


def _factors(spec: Specification) -> Iterator[tuple[Expression, tuple[str, ...]]]:
    """Everything whose levels become part of a label."""
    for term in spec.terms:
        if isinstance(term, BasisTerm) and term.by is not None:
            yield term.by.expression, term.by.levels
    for covariate in linear_variables(spec):
        yield covariate.expression, covariate.levels or ()
