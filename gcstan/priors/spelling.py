"""Priors from their spelling as text, which is parsed and never run."""

import ast
from inspect import signature
from typing import Any

from gcstan import priors
from gcstan.errors import FormulaError, ModelError, suggestion
from gcstan.expressions.syntax import literal, parse
from gcstan.priors.base import Prior, Role


def spellable() -> dict[str, type[Prior]]:
    """Every prior that ``gcstan.priors`` exports, by name."""
    exported = {name: getattr(priors, name) for name in priors.__all__}
    return {name: kind for name, kind in exported.items() if hasattr(kind, "roles")}


def priors_for(role: Role) -> list[str]:
    return [name for name, kind in spellable().items() if role in kind.roles]


def parse_prior(spelling: str | Prior) -> Prior:
    """The prior that text such as ``"PCScale(1, a=0.01)"`` spells. A prior passes through."""
    if isinstance(spelling, Prior):
        return spelling
    if isinstance(spelling, type) and issubclass(spelling, Prior):
        spelling = spelling.__name__
    unreadable = ModelError(
        f"{spelling!r:.80} is not a prior. Write a name and plain numbers, such as 'PCScale(1, 0.01)'."
    )
    if not isinstance(spelling, str):
        raise unreadable
    try:
        match parse(spelling):
            case ast.Name(name):
                arguments, options = [], {}
            case ast.Call(ast.Name(name), nodes, keywords):
                arguments = [literal(node) for node in nodes]
                options = {str(keyword.arg): literal(keyword.value) for keyword in keywords}
            case _:
                raise unreadable
    except FormulaError:
        raise unreadable from None

    makers: dict[str, Any] = spellable() | {"PCDispersion.between": priors.PCDispersion.between}
    if name not in makers:
        raise ModelError(
            f"There is no prior {name!r}.{suggestion(name, makers)} The priors are {', '.join(makers)}."
        )
    parameters = signature(makers[name])
    try:
        parameters.bind(*arguments, **options)
    except TypeError as error:
        raise ModelError(f"{spelling}: {error}. Write {name}({', '.join(parameters.parameters)}).") from None
    prior: Prior = makers[name](*arguments, **options)
    return prior
