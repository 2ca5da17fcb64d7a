"""How long to sample and how carefully: more of either until the draws can be trusted."""

import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from gcstan.arrays import Floats
from gcstan.engines.convergence import MAX_R_HAT, MIN_ESS, bulk_diagnostics
from gcstan.engines.draws import Draws, Settings
from gcstan.engines.nuts.chains import Chain, Job, run_chains
from gcstan.engines.nuts.program import Program
from gcstan.specification import Specification
from gcstan.toolchain.cache import compiled

_CHAINS = 4
_FIRST_DRAWS = 2000
_MOST_DRAWS = 16000
_MOST_NUMBERS = 70_000_000
# With fewer effective draws for each draw than this, the whitening has failed and more draws are no cure.
_LEAST_EFFICIENCY = 0.03
_STATISTICS = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}
_EXTRAS = ("shrunk_log_variance",)


@dataclass(frozen=True)
class _Care:
    warmup: int
    acceptance: float
    adapts_metric: bool


_LADDER = (_Care(100, 0.8, False), _Care(300, 0.95, True), _Care(600, 0.995, True))


@dataclass(frozen=True)
class _Run:
    """Chain × draw × element arrays by Stan's names, and the jobs that would carry the chains on."""

    values: dict[str, Floats]
    onward: list[Job]
    min_ess: float
    max_r_hat: float

    @property
    def total(self) -> int:
        return self.values["lp__"].size

    @property
    def is_sound(self) -> bool:
        return not (self.values["divergent__"].any() or self.min_ess < _LEAST_EFFICIENCY * self.total)

    @property
    def has_converged(self) -> bool:
        # The margin covers effects, which are sums of the coefficients that are checked here.
        return not (self.min_ess < 1.1 * MIN_ESS or self.max_r_hat > 1 + 0.95 * (MAX_R_HAT - 1))


def sample(spec: Specification, settings: Settings) -> Draws:
    """Restart with more care after a divergence. Unless told how many draws, go on until convergence."""
    program = Program(spec)
    executable = compiled(program.code, progress=settings.progress)
    rng = np.random.default_rng(settings.seed)
    bar = tqdm(
        desc="Sampling",
        total=0,
        disable=not settings.progress,
        mininterval=0.1 if sys.stderr.isatty() else 10,
    )
    # Results must not depend on how many threads share a sum.
    with bar, threadpool_limits(1):
        for restarts, care in enumerate(_LADDER):
            run = _run(program, executable, _first_jobs(program, settings, care, rng), None, settings, bar)
            is_last = restarts == len(_LADDER) - 1
            while settings.draws is None and (run.is_sound or is_last) and (more := _more_draws(run, spec)):
                jobs = [replace(job, seed=_seed(rng), draws=more) for job in run.onward]
                run = _run(program, executable, jobs, run, settings, bar)
            if run.is_sound or is_last:
                break
            program = program.recentred(np.concatenate(run.values["hyper"]))
            run.values.clear()
    statistics = {name: run.values[column][..., 0] for column, name in _STATISTICS.items()}
    return Draws(
        method="nuts",
        seed=settings.seed,
        coefficients=run.values["coefficients"],
        hyperparameters=run.values["hyper"],
        markov=True,
        sample_stats=statistics,
        extras={name: run.values[name] for name in _EXTRAS if run.values[name].size},
        facts={
            "stan_code": program.code,
            "min_ess_bulk": run.min_ess,
            "max_r_hat": run.max_r_hat,
            "restarts": restarts,
            "target_acceptance": care.acceptance,
        },
    )


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31 - 1))


def _first_jobs(program: Program, settings: Settings, care: _Care, rng: np.random.Generator) -> list[Job]:
    if program.has_shrinkage or not program.found_mode:
        care = replace(care, warmup=max(care.warmup, 400 if program.found_mode else 1000), adapts_metric=True)
    chains = settings.chains or _CHAINS
    warmup = care.warmup if settings.warmup is None else settings.warmup
    jobs = []
    for _ in range(chains):
        initial = program.initial(rng)
        size = sum(np.size(value) for value in initial.values())
        jobs.append(
            Job(
                seed=_seed(rng),
                initial=initial,
                warmup=warmup,
                draws=settings.draws or max(_FIRST_DRAWS // chains, 250),
                acceptance=care.acceptance,
                # About what suits a standard normal of this dimension.
                step_size=size**-0.25,
                metric=np.ones(size) if care.adapts_metric else None,
            )
        )
    return jobs


def _more_draws(run: _Run, spec: Specification) -> int:
    """For each chain. Both R-hat's excess over 1 and the inverse of the ESS fall as 1 / draws."""
    if run.has_converged:
        return 0
    shortfall = max(1.1 * MIN_ESS / run.min_ess, (run.max_r_hat - 1) / (MAX_R_HAT - 1))
    most = min(_MOST_DRAWS, max(_MOST_NUMBERS // spec.size, _FIRST_DRAWS))
    wanted = min(np.clip(1.2 * shortfall, 1.5, 3) * run.total, most)
    return max(0, int(wanted - run.total) // len(run.onward) // 50 * 50)


def _run(
    program: Program, executable: Path, jobs: list[Job], before: _Run | None, settings: Settings, bar: tqdm
) -> _Run:
    bar.total += sum(job.warmup + job.draws for job in jobs)
    variables = ["coefficients", "hyper", *_STATISTICS, *_EXTRAS]
    chains = run_chains(executable, program.data, jobs, variables, settings.cores or _cores(), bar.update)
    onward = [_onward(job, chain) for job, chain in zip(jobs, chains, strict=True)]
    values = {}
    for name in variables:
        # Parts are let go as they are joined, since a large map's draws are most of the memory in use.
        values[name] = np.stack([chain.draws.pop(name) for chain in chains])
        if before is not None:
            values[name] = np.concatenate([before.values.pop(name), values[name]], axis=1)
    spec = program.spec
    reported = [
        values["coefficients"][..., spec.slices[p.name]] @ p.linear.to_reported.T for p in spec.predictors
    ]
    ess, r_hat = np.hstack(
        [bulk_diagnostics(x) for x in (values["coefficients"], values["hyper"], *reported)]
    )
    return _Run(values, onward, float(np.fmin.reduce(ess)), float(np.fmax.reduce(r_hat)))


def _onward(job: Job, chain: Chain) -> Job:
    step_size = float(chain.draws["stepsize__"][-1, 0])
    return replace(job, initial=chain.last, warmup=0, step_size=step_size, metric=chain.metric)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
