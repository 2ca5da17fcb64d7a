"""The draws of a run's chains as they grow, within a bound on memory."""

from dataclasses import dataclass, replace

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.convergence import MIN_ESS, Worst, worst
from gcstan.engines.nuts.chains import Job, Runner, new_seed
from gcstan.specification import Specification

STATISTICS = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}
EXTRAS = ("shrunk_log_variance",)
# A run that grows beyond both these draws and these draws × coefficients, 560 MB, is thinned.
_NEVER_THINNED, _MOST_NUMBERS = 2000, 70_000_000
# Reading Stan's table takes ten times the memory of its coefficients, so a chain runs in pieces of this many.
_PIECE_NUMBERS, _SHORTEST_PIECE = 2_000_000, 25


@dataclass(frozen=True)
class Run:
    """Chain × draw × element arrays by Stan's names, and the jobs that would carry the chains on."""

    values: dict[str, Floats]
    onward: list[Job]
    worst: Worst
    # Of all chains together; one in every `thinning` is kept.
    iterations: int
    thinning: int

    def is_sound(self, least_efficiency: float) -> bool:
        """Slow mixing is no reason to give up a run that has its effective draws already."""
        is_slow = self.worst.bulk_ess < min(least_efficiency * self.iterations, MIN_ESS)
        return not (is_slow or self.values["divergent__"].any())


def advance(
    spec: Specification,
    runner: Runner,
    jobs: list[Job],
    count: int,
    rng: np.random.Generator,
    before: Run | None,
) -> Run:
    """Take ``count`` more iterations of each chain. The earlier run gives up its values."""
    iterations, thinning, parts = count * len(jobs), 1, []
    runner.expect(iterations)
    if before is not None:
        iterations, thinning = iterations + before.iterations, before.thinning
        while iterations > thinning * max(_MOST_NUMBERS // spec.size, _NEVER_THINNED):
            thinning *= 2
        parts.append(_thinned(before.values, thinning // before.thinning))
        before.values.clear()
    names = ["coefficients", "hyper", *STATISTICS, *EXTRAS]
    piece = max(_PIECE_NUMBERS // spec.size, _SHORTEST_PIECE) // thinning * thinning
    for done in range(0, count, piece):
        jobs = [replace(job, seed=new_seed(rng), draws=min(piece, count - done)) for job in jobs]
        chains = runner.run(jobs, names)
        jobs = [job.after(chain) for job, chain in zip(jobs, chains, strict=True)]
        drawn = {name: np.stack([chain.draws.pop(name) for chain in chains]) for name in names}
        parts.append(_thinned(drawn, thinning))
    values = {name: _joined([part.pop(name) for part in parts]) for name in names}
    reported = [
        values["coefficients"][..., spec.slices[p.name]] @ p.linear.to_reported.T for p in spec.predictors
    ]
    summary = np.concatenate([values["hyper"], *reported], axis=2)
    return Run(values, jobs, worst(summary, _effects(spec, values["coefficients"])), iterations, thinning)


def _effects(spec: Specification, coefficients: Floats) -> Floats:
    """Each term's coefficients, or its reported effects where those are fewer, as BYM2's are."""
    parts = [coefficients[..., :0]]
    for term in spec.terms:
        own, design = coefficients[..., spec.slices[term.label]], term.effect()[1]
        parts.append(np.array([chain @ design.T for chain in own]) if design.shape[0] < term.size else own)
    return np.concatenate(parts, axis=2)


def _thinned(values: dict[str, Floats], factor: int) -> dict[str, Floats]:
    """A draw that is kept counts as divergent if any of those that it stands for was."""
    starts = np.arange(0, values["divergent__"].shape[1], factor)
    kept = {name: np.ascontiguousarray(draws[:, ::factor]) for name, draws in values.items()}
    return kept | {"divergent__": np.maximum.reduceat(values["divergent__"], starts, axis=1)}


def _joined(parts: list[Floats]) -> Floats:
    """Parts are let go as they are copied, since a large map's draws are most of the memory in use."""
    end = sum(part.shape[1] for part in parts)
    whole = np.empty((len(parts[0]), end, parts[0].shape[2]))
    while parts:
        part = parts.pop()
        whole[:, end - part.shape[1] : end] = part
        end -= part.shape[1]
    return whole
