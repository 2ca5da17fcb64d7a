"""The printed model: its formulas, data, terms and priors."""

from gcstan.errors import some
from gcstan.families.registry import Family
from gcstan.priors.coefficients import Normal
from gcstan.specification import Specification
from gcstan.terms.linear import Linear

_MOST_COEFFICIENTS = 20
_ZEROS = {"hurdle": "hurdle", "zero_inflated": "extra zeros"}


def describe(spec: Specification) -> str:
    likelihood = spec.likelihood
    counts = {
        "to predict, with no response": int((~likelihood.observed & ~spec.empty).sum()),
        "with no exposure": int(spec.empty.sum()),
        "censored": int((likelihood.censored & ~likelihood.suppressed).sum()),
        "suppressed": int(likelihood.suppressed.sum()),
    }
    rows = [f"{len(spec.data):,}", *(f"{count:,} {kind}" for kind, count in counts.items() if count)]
    if (likelihood.weights != 1).any():
        rows.append(f"total weight {likelihood.weights[likelihood.observed].sum():,.10g}")
    header = [
        *(("Formula" if name == "mean" else name.title(), text) for name, text in spec.formulas.items()),
        ("Family", likelihood.family.name),
        ("Link", _link(likelihood.family)),
        ("Rows", "; ".join(rows)),
    ]
    priors = [line for predictor in spec.predictors for line in _coefficient_priors(predictor.linear)]
    priors += [(each.label, repr(each.prior)) for each in spec.hyperparameters]
    lines = _aligned([(f"{key}:", " ".join(value.splitlines())) for key, value in header], "")
    if spec.terms:
        lines += ["Terms:", *_aligned([(term.label, term.describe()) for term in spec.terms], "  ")]
    if aliased := [label for predictor in spec.predictors for label in predictor.linear.aliased]:
        lines.append(f"Aliased, and so left out: {some(aliased, _MOST_COEFFICIENTS)}")
    return "\n".join([*lines, "Priors:", *_aligned(priors, "  ")])


def _link(family: Family) -> str:
    if family.models_rate:
        return "rate (exp η is the event rate, which is not the expected count)"
    if family.base == "jittered":
        return "exp η is the median of y + u"
    return "mean (exp η is the expected count" + (
        f", before the {_ZEROS[family.zeros]})" if family.zeros else ")"
    )


def _coefficient_priors(linear: Linear) -> list[tuple[str, str]]:
    """Default priors are shown in the data's units, as they would be stated."""
    lines = []
    for j, (label, prior) in enumerate(zip(linear.labels, linear.priors, strict=True)):
        if isinstance(prior, Normal) and not linear.stated[j]:
            note = " at average covariates" if j in linear.intercepts and linear.centres.any() else ""
            lines.append(
                (label, f"Normal({round(prior.mean, 3) + 0:.3g}, {prior.sd / linear.scales[j]:.3g}){note}")
            )
        elif prior is not None:
            lines.append((label, repr(prior)))
    if len(lines) > _MOST_COEFFICIENTS:
        lines[_MOST_COEFFICIENTS - 1 :] = [("...", f"{len(lines) - _MOST_COEFFICIENTS + 1:,} more slopes")]
    if linear.shrinkage is not None:
        lines.append(("slopes", f"{linear.shrinkage!r} on {len(linear.shrunk):,} standardised columns"))
    return lines


def _aligned(pairs: list[tuple[str, str]], indent: str) -> list[str]:
    width = max(len(key) for key, _ in pairs)
    return [f"{indent}{key:<{width}}  {value}" for key, value in pairs]
