"""Plain sentences on whether to trust a fit, and on what it says about dispersion."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gcstan.engines.convergence import MAX_R_HAT, MIN_ESS
from gcstan.engines.draws import Draws
from gcstan.results.rows import RowDraws
from gcstan.specification import Specification
from gcstan.terms.saturation import terms_for_each_row

# With fewer independent draws, each end of a 95% interval rests on one or two of them.
MIN_DRAWS = 100
# The posterior probability at which a departure from Poisson is called clear.
CLEAR = 0.975


class Verdicts(NamedTuple):
    convergence: str
    dispersion: str
    # These two are empty when there is nothing to say.
    fit: str
    priors: str

    def __str__(self) -> str:
        return "\n".join(filter(None, self))


def convergence(draws: Draws, summary: pd.DataFrame) -> tuple[bool, str]:
    """Whether the fit can be trusted, and the sentence that says so or says what to do."""
    faults, good = [], "Approximate posterior: its own checks passed, and there are no chains to converge."
    if draws.markov:
        # NaN, from a chain that never moved, passes through min and max and fails both comparisons.
        r_hat, largest = np.max([*summary["r_hat"], 0]), draws.facts.get("max_r_hat", 0)
        by_chance = MAX_R_HAT < largest <= draws.facts.get("r_hat_limit", 0)
        r_hat = r_hat if by_chance else np.max([r_hat, largest])
        ess = np.min([*summary["ess_bulk"], draws.facts.get("min_ess_bulk", np.inf)])
        faults = _chain_faults(draws, r_hat, ess)
        among = f" ({largest:.3f} among all the coefficients, which chance explains)" * by_chance
        good = f"Converged: largest R-hat {r_hat:.3f}{among}, smallest bulk ESS {ess:,.0f}"
        good += ", no divergences." if "diverging" in draws.sample_stats else "."
    elif (count := np.prod(draws.coefficients.shape[:2])) < MIN_DRAWS:
        faults = [f"its intervals rest on too few draws ({count}); refit with the default number"]
    faults += [problem.rstrip(".") for problem in draws.problems]
    return (False, f"Do not trust this fit yet: {'. '.join(faults)}.") if faults else (True, good)


def _chain_faults(draws: Draws, r_hat: float, ess: float) -> list[str]:
    length = draws.coefficients.shape[1]
    divergences = int(np.sum(draws.sample_stats.get("diverging", 0)))
    found = []
    if not r_hat <= MAX_R_HAT:
        found.append(f"R-hat reaches {r_hat:.3f} (above {MAX_R_HAT})")
    if not ess >= MIN_ESS:
        found.append(f"bulk ESS falls to {np.floor(ess):,.0f} (below {MIN_ESS})")
    elif not (ess := min(draws.facts.get("min_ess_tail", ess), ess)) >= MIN_ESS:
        found.append(f"tail ESS falls to {np.floor(ess):,.0f} (below {MIN_ESS})")
    remedies = []
    if found:
        factor = int(np.clip(np.ceil(1.5 * MIN_ESS / ess), 2, 10)) if ess > 0 else 10
        remedies.append(f"refit with draws={factor * length}")
    if divergences:
        found.append(f"{divergences:,} of {draws.sample_stats['diverging'].size:,} transitions diverged")
        remedies.append("use a longer warmup, tighter priors on the scales or fewer terms")
    return [f"{' and '.join(found)}; {', and '.join(remedies)}"] if found else []


def dispersion(spec: Specification, draws: Draws) -> str:
    if (parameter := spec.dispersion) is None:
        return "Dispersion is fixed at Poisson's; the gamma-count family would estimate it."
    values = spec.dispersion_in(draws.hyperparameters)
    low, median, high = np.quantile(values, [0.025, 0.5, 0.975])
    estimate = f"{median:.3g} (95% interval {low:.3g} to {high:.3g})"
    varies = any(predictor.name == "dispersion" for predictor in spec.predictors)
    if (kind := spec.likelihood.family.kind).is_regression_on_logs:
        return f"The {kind.name} model has no count dispersion; the sd of log(y + u) is {estimate}."
    stated = f"The {'typical ' if varies else ''}{parameter.label} is {estimate}"
    one_sided = "the more over-dispersed. This family cannot show under-dispersion."
    if parameter.role == "shape":
        verdict = f"{stated}: the smaller, {one_sided}"
        if values.std() > (high - low) / 2:
            verdict += " The shape's tail reaches towards Poisson, so its mean and sd are noise: report q50."
        return verdict
    if parameter.role == "excess":
        return f"{stated}: 0 is Poisson, and the larger, {one_sided}"
    # Only in this role is a parameter known to be above 1 for under-dispersed counts.
    if parameter.role != "alpha":
        return f"{stated}."
    name = parameter.label.replace("alpha", "α")
    if varies:
        return _varying_alpha(RowDraws.fitted(spec, draws), name, estimate)
    above, stated = float(np.mean(values > 1)), f"{name} = {estimate}"
    if above >= CLEAR:
        verdict = f"The counts are under-dispersed, P({name} > 1) {_probability(above)}; {stated}."
        if rivals := terms_for_each_row(spec.predictors[0].terms, spec.data, spec.likelihood):
            rival = rivals[0].label
            verdict += (
                f" That is given {rival}, which has an effect for each row and so competes with {name}."
            )
        return verdict
    if above <= 1 - CLEAR:
        return f"The counts are over-dispersed, P({name} < 1) {_probability(1 - above)}; {stated}."
    return f"The counts show no clear departure from Poisson, P({name} > 1) {_probability(above)}; {stated}."


def _varying_alpha(rows: RowDraws, name: str, estimate: str) -> str:
    positions, sets = rows.distinct
    chunks = rows.chunks(positions)
    above = np.concatenate([np.mean(np.asarray(p.dispersion) > 1, axis=0) for _, _, p in chunks])[sets]
    weights = rows.likelihood.weights * rows.likelihood.observed
    under, over = (np.average(clear, weights=weights) for clear in (above >= CLEAR, above <= 1 - CLEAR))
    return (
        f"The counts are clearly under-dispersed in {under:.0%} of the rows and clearly over-dispersed in "
        f"{over:.0%}; the typical {name} is {estimate}."
    )


def _probability(value: float) -> str:
    return "> 0.999" if value > 0.999 else f"= {value:.3f}"
