"""Put the priors that a user states on the parameters whose labels they name."""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gcstan.errors import GcstanWarning, ModelError, some, suggestion
from gcstan.families.registry import PARAMETERS
from gcstan.inputs.spelling import clean_name
from gcstan.priors.base import Density, Hyperparameter, Prior, Role
from gcstan.priors.shrinkage import Shrinkage
from gcstan.priors.spelling import parse_prior, priors_for
from gcstan.specification import Predictor, Specification
from gcstan.terms.linear import Linear

type Priors = Mapping[str, Prior | str]

# The keys that stand for every parameter of a kind.
_KINDS: dict[str, Role] = {
    "sd": "sd",
    "slopes": "slopes",
    "zero:slopes": "coefficient",
    "dispersion:slopes": "coefficient",
}


def read_priors(priors: Priors | None) -> dict[str, Prior]:
    priors = {} if priors is None else priors
    if not isinstance(priors, Mapping) or not all(isinstance(key, str) for key in priors):
        raise ModelError("priors= maps labels to priors, as in {'alpha': 'PCDispersion(3)'}.")
    return {clean_name(key): parse_prior(prior) for key, prior in priors.items()}


def with_priors(spec: Specification, priors: Priors | None) -> Specification:
    """The same model with these priors. Parameters that they do not cover keep the ones they have."""
    chosen = _by_label(read_priors(priors), _roles(spec))
    if not chosen:
        return spec
    _warn_if_idle(spec, chosen)

    def updated(hyperparameter: Hyperparameter, fallback: Prior | None) -> Hyperparameter:
        prior = chosen.get((hyperparameter.label, "label"), fallback if hyperparameter.role == "sd" else None)
        return hyperparameter.with_prior(prior) if isinstance(prior, Density) else hyperparameter

    scales = chosen.get(("sd", "kind"))
    predictors = tuple(
        Predictor(
            predictor.name,
            _linear_with(predictor.linear, chosen, chosen.get((_slopes_key(predictor.name), "kind"))),
            tuple(
                replace(term, hyperparameters=tuple(updated(each, scales) for each in term.hyperparameters))
                for term in predictor.terms
            ),
        )
        for predictor in spec.predictors
    )
    # The jittered family's sigma is a residual scale, not a term's, so "sd" leaves it alone.
    dispersion = None if spec.dispersion is None else updated(spec.dispersion, None)
    return replace(spec, predictors=predictors, dispersion=dispersion)


def _slopes_key(predictor: str) -> str:
    return "slopes" if predictor == "mean" else f"{predictor}:slopes"


def _warn_if_idle(spec: Specification, chosen: dict[tuple[str, str], Prior]) -> None:
    """Not an error, because one set of priors is often shared by the models of a comparison."""
    scales = [each for term in spec.terms for each in term.hyperparameters if each.role == "sd"]
    counts = {_slopes_key(p.name): p.linear.size - len(p.linear.intercepts) for p in spec.predictors}
    for kind in _KINDS:
        count = len(scales) if kind == "sd" else counts.get(kind)
        if (kind, "kind") in chosen and not count:
            reason = (
                "no term of the model has a scale" if kind == "sd" else "the formula has no linear slopes"
            )
            warnings.warn(f"The prior for {kind!r} has no effect: {reason}.", GcstanWarning, stacklevel=3)


def _roles(spec: Specification) -> dict[str, Role]:
    roles: list[tuple[str, Role]] = [(each.label, each.role) for each in spec.hyperparameters]
    roles += [(label, "coefficient") for predictor in spec.predictors for label in predictor.linear.labels]
    if repeated := [label for label, count in Counter(label for label, _ in roles).items() if count > 1]:
        raise ModelError(
            f"Two parameters would have the label {some(repeated)}. Remove one term, or rename its column."
        )
    return dict(roles)


def _by_label(priors: dict[str, Prior], roles: dict[str, Role]) -> dict[tuple[str, str], Prior]:
    """Checked priors by (label, "label") or by (kind, "kind"), since a column may be called ``sd``."""
    folded: dict[str, list[str]] = {}
    for label in roles if priors else ():
        folded.setdefault(_fold(label), []).append(label)
    chosen = {}
    for key, prior in priors.items():
        if key in _KINDS:
            target, role = (key, "kind"), _KINDS[key]
        else:
            matches = [key] if key in roles else folded.get(_fold(key), [])
            if len(matches) != 1:
                raise _unknown_label(key, roles)
            target, role = (matches[0], "label"), roles[matches[0]]
        if role not in prior.roles:
            raise ModelError(
                f"{prior!r} cannot be the prior for {key!r}. Choose from {', '.join(priors_for(role))}."
            )
        if target in chosen:
            raise ModelError(f"priors= names {target[0]!r} twice.")
        chosen[target] = prior
    return chosen


def _fold(label: str) -> str:
    """Equal for the spellings that a formula treats as equal."""
    return "".join(label.split()).replace("`", "").replace('"', "'").replace("^", "**")


def _unknown_label(key: str, roles: dict[str, Role]) -> ModelError:
    family = next((label for label in PARAMETERS if roles.get(label) in ("alpha", "shape", "excess")), None)
    hint = suggestion(key, [*roles, *_KINDS])
    if key == "dispersion:Intercept" and family:
        hint = f" The dispersion of an average row has the prior for {family!r}."
    elif f"sd({key})" in roles:
        hint = f" Did you mean 'sd({key})'?"
    return ModelError(
        f"There is no parameter {key!r} to put a prior on.{hint} The labels are {some(roles, 30)}; "
        "'sd' sets every scale and 'slopes' every slope."
    )


def _linear_with(linear: Linear, chosen: dict[tuple[str, str], Prior], slopes: Prior | None) -> Linear:
    priors, stated = list(linear.priors), linear.stated.copy()
    is_slope = ~np.isin(np.arange(linear.size), linear.intercepts)
    for j, label in enumerate(linear.labels):
        prior = chosen.get((label, "label"), slopes if is_slope[j] else None)
        if prior is not None:
            priors[j] = prior if isinstance(prior, Density) else None
            stated[j] = priors[j] is not None
    shrinkage = slopes if isinstance(slopes, Shrinkage) else linear.shrinkage
    return replace(
        linear, priors=tuple(priors), stated=stated, shrinkage=shrinkage if None in priors else None
    )
