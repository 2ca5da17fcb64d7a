"""Tiny models that between them hold every family, kind of term and shrinkage prior."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gcstan.formula.build import build_specification
from tests.terms.cases import GRAPH

ROWS = 36
_DISPERSION_PRIORS = {
    "alpha": "PCDispersion(3)",
    "shape": "PCShape(3)",
    "nu": "PCDispersion(3)",
    "phi": "PCExcess(3)",
    "sigma": "GammaPrecision(4, 1)",
}


@dataclass(frozen=True)
class Case:
    right: str
    family: str = "gammacount"
    priors: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    left: str = "y"
    # Counts above this are known only to be so.
    cap: float = np.inf

    def specification(self):
        """With every prior stated or free of the counts, and narrow enough for moderate counts."""
        formula, graph = f"{self.left} ~ {self.right}", GRAPH if "region" in self.right else None
        arguments = {"graph": graph, "family": self.family, **self.options}
        plain = build_specification(formula, _table(), **arguments)
        priors = {label: "Normal(0, 0.3)" for own in plain.predictors for label in own.linear.labels}
        if "slopes" in self.priors:
            priors = {}
        priors["Intercept"] = "Normal(1.5, 0.4)"
        if plain.terms:
            priors["sd"] = "PCScale(0.7, 0.05)"
        if plain.dispersion is not None:
            priors[plain.dispersion.label] = _DISPERSION_PRIORS[plain.dispersion.label]
        return build_specification(formula, _table(), priors=priors | self.priors, **arguments)


def _table():
    rng = np.random.default_rng(1)
    levels = {"t": range(12), "year": range(3), "g": "ABCDEF", "region": "abcefgh"}
    columns = {name: rng.permutation(np.resize(list(own), ROWS)) for name, own in levels.items()}
    columns |= {name: rng.normal(size=ROWS) for name in ("x", "z", "w")}
    # The counts are replaced before every fit.
    return pd.DataFrame(columns).assign(y=1 + np.arange(ROWS) % 5)


# A covariate that is also a linear term takes its stated prior, not the wide one of a smooth's own line.
TERMS = {
    "s, icar, intercepts": Case("x + s(x, k=6) + mrf(region) + (1|g)"),
    "rw1, rw2, spacetime": Case("x + rw1(t) + rw2(x, bins=6) + spacetime(region, year, type=4)"),
    "seasonal, cyclic, by": Case('z + seasonal(t, period=3) + s(x, bs="cc", k=5, by=z)'),
}
COVARIANCES = {
    "te, bym2": Case('x*z + te(x, z, k=4) + mrf(region, model="bym2")'),
    "ar1, correlated slopes": Case("x + ar1(t) + (1 + x|g)"),
}
# Together they need only one Stan program.
ALL_COVARIANCES = {", ".join(COVARIANCES): Case(" + ".join(case.right for case in COVARIANCES.values()))}
_ZERO = {"zero:Intercept": "Normal(-1, 0.5)"}
PLAIN_FAMILIES = {
    "poisson": Case("x + (1|g)", "poisson"),
    "negbinomial": Case("x + (1|g)", "negbinomial"),
    "negbinomial1": Case("x + (1|g)", "negbinomial1"),
    "compoisson": Case("x + (1|g)", "compoisson"),
}
JITTERED = {"jittered": Case("x + z", "jittered")}
ZERO_FAMILIES = {
    "hurdle_gammacount": Case("x", "hurdle_gammacount", _ZERO, {"zero": "~ z"}),
    "zero_inflated_negbinomial": Case("x", "zero_inflated_negbinomial", _ZERO, {"zero": "~ z"}),
}
PARTS = {
    "truncated, censored": Case("x + (1|g)", left="y | trunc(lb=1, ub=12)", cap=6),
    "dispersion": Case("x", options={"dispersion": "~ z + s(z, k=5)"}),
}
HEAVY_TAILS = {"StudentT": Case("x + z + (1|g)", priors={"x": "StudentT(3, 0, 0.2)"})}
# Nothing is left to be learnt from the counts, since that would make the prior depend on them.
SHRINKAGE_PRIORS = {
    "NCG": "NCG(order=4, c=1.0, phi=0.05)",
    "Horseshoe": "Horseshoe(0.2)",
    "Lasso": "Lasso(0.2)",
    "AdaptiveLasso": "AdaptiveLasso(0.2, 1.0)",
    "ElasticNet": "ElasticNet(0.2, 0.5)",
}


def shrunk(family):
    return {name: Case("x + z + w", family, {"slopes": prior}) for name, prior in SHRINKAGE_PRIORS.items()}


CASES = {
    "nuts": TERMS
    | ALL_COVARIANCES
    | PLAIN_FAMILIES
    | ZERO_FAMILIES
    | PARTS
    | {"jittered, Lasso": shrunk("jittered")["Lasso"]}
    | shrunk("gammacount"),
    "laplace": TERMS | COVARIANCES | PLAIN_FAMILIES | JITTERED | ZERO_FAMILIES | PARTS | HEAVY_TAILS,
    "gibbs": JITTERED | shrunk("jittered"),
}
