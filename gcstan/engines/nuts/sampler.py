"""How long to sample and how to adapt: more draws, or a longer warm-up, until the draws can be trusted."""

from dataclasses import dataclass, replace

import loky
import numpy as np
from threadpoolctl import threadpool_limits

from gcstan import limits
from gcstan.arrays import Floats
from gcstan.engines.catalogue import NUTS
from gcstan.engines.convergence import Worst, worst
from gcstan.engines.draws import Draws, Settings
from gcstan.engines.nuts.chains import Chain, Job, Runner, running
from gcstan.engines.nuts.program import Program
from gcstan.specification import Specification
from gcstan.toolchain.cache import compiled

# Draws of all chains together. On a posterior that is whitened well, the first round is also the last.
_FIRST_DRAWS, _MOST_DRAWS = 2000, 16000
# With many chains, each still needs this many for its autocorrelations to be estimated.
_SHORTEST_CHAIN = 250
# Draws × coefficients, 560 MB, beyond which a run is not extended.
_MOST_NUMBERS = 70_000_000
# With fewer effective draws for each draw than this, the whitening has failed and more draws are no cure.
_LEAST_EFFICIENCY = 0.03
# A little stricter than the limits, to cover effects, which are sums of the coefficients that are checked.
_LARGEST_SHORTFALL = 0.95
# An extension aims past the estimated need, since falling just short costs a whole round.
_OVERSHOOT = 1.1
# Bounds on its growth: a small one does not repay a round's set-up, and a large estimate is mostly noise.
_LEAST_GROWTH, _MOST_GROWTH = 1.3, 3
# Chains grow by multiples of this, so a run that is all but at its limit ends.
_DRAWS_STEP = 50
# The least warm-up where the whitening is rough and the metric must be learnt; with no mode, Stan's default.
_SHRINKAGE_WARMUP, _NO_MODE_WARMUP = 400, 1000
# π, with a margin for directions that are a little wider than they should be.
_HALF_PERIOD = 3.3
# Leapfrog steps at tree depths 3 to 5. A deeper tree means a posterior that is far from standard normal.
_TRAJECTORIES = (7, 15, 31)
# A step is stretched only from this dimension on. Energy errors grow as its square, hence the bound.
_MANY_DIMENSIONS, _MOST_STRETCH = 200, 1.55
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
class _Adaptation:
    warmup: int
    adapt_delta: float
    adapts_metric: bool


# For the first run and each restart. Whitened coordinates need only a step size, at Stan's default target.
# Divergences get the usual remedy: smaller steps, and a metric from a warm-up of several windows.
_ADAPTATIONS = (_Adaptation(75, 0.8, False), _Adaptation(300, 0.95, True), _Adaptation(600, 0.995, True))


@dataclass(frozen=True)
class _Run:
    """Chain × draw × element arrays by Stan's names, and the jobs that would carry the chains on."""

    values: dict[str, Floats]
    onward: list[Job]
    worst: Worst

    @property
    def total(self) -> int:
        return self.values["lp__"].size

    @property
    def is_sound(self) -> bool:
        return not (self.values["divergent__"].any() or self.worst.bulk_ess < _LEAST_EFFICIENCY * self.total)


def sample(spec: Specification, settings: Settings) -> Draws:
    """Restart with smaller steps after a divergence. Unless told how many draws, go on until convergence."""
    limits.require_draws((settings.chains or NUTS.chains) * _first_draws(settings), spec.size, "coefficients")
    program = Program(spec)
    executable = compiled(program.code, progress=settings.progress)
    rng = np.random.default_rng(settings.seed)
    with (
        running(executable, cores=settings.cores or loky.cpu_count(), progress=settings.progress) as runner,
        # Results must not depend on how many threads share a sum.
        threadpool_limits(1),
    ):
        for restarts, adaptation in enumerate(_ADAPTATIONS):
            is_last = restarts == len(_ADAPTATIONS) - 1
            runner.use(program.data)
            run = _run(spec, runner, _warmed_up(program, runner, settings, adaptation, rng), None)
            while settings.draws is None and (run.is_sound or is_last) and (more := _more_draws(run, spec)):
                jobs = [replace(job, seed=_seed(rng), draws=more) for job in run.onward]
                run = _run(spec, runner, jobs, run)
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
            "min_ess_bulk": run.worst.bulk_ess,
            "min_ess_tail": run.worst.tail_ess,
            "max_r_hat": run.worst.r_hat,
            "r_hat_limit": run.worst.r_hat_limit,
            "restarts": restarts,
            **program.facts,
        },
    )


def _first_draws(settings: Settings) -> int:
    """For each chain."""
    return settings.draws or max(_FIRST_DRAWS // (settings.chains or NUTS.chains), _SHORTEST_CHAIN)


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31 - 1))


def _warmed_up(
    program: Program, runner: Runner, settings: Settings, adaptation: _Adaptation, rng: np.random.Generator
) -> list[Job]:
    """Run the warm-up, and return the jobs that sample from where it ended."""
    if program.has_shrinkage or not program.found_mode:
        least = _SHRINKAGE_WARMUP if program.found_mode else _NO_MODE_WARMUP
        adaptation = replace(adaptation, warmup=max(adaptation.warmup, least), adapts_metric=True)
    chains = settings.chains or NUTS.chains
    initials = [program.initial(rng) for _ in range(chains)]
    size = sum(np.size(value) for value in initials[0].values())
    jobs = [
        Job(
            seed=_seed(rng),
            initial=initial,
            warmup=adaptation.warmup if settings.warmup is None else settings.warmup,
            draws=1,
            adapt_delta=adaptation.adapt_delta,
            # About what suits a standard normal of this dimension.
            step_size=size**-0.25,
            metric=np.ones(size) if adaptation.adapts_metric else None,
        )
        for initial in initials
    ]
    draws = _first_draws(settings)
    ends = runner.run(jobs, ["stepsize__"])
    jobs = [
        replace(_onward(job, end), seed=_seed(rng), draws=draws) for job, end in zip(jobs, ends, strict=True)
    ]
    if adaptation.adapts_metric:
        return jobs
    step_size = _common_step_size([job.step_size for job in jobs], size)
    return [replace(job, step_size=step_size) for job in jobs]


def _common_step_size(adapted: list[float], size: int) -> float:
    """The chains' average, stretched if that halves the trajectories.

    On a standard normal a trajectory turns after a time π, and NUTS takes 2^k − 1 steps. In many dimensions
    the step is limited by errors that add up, not by stability, so a longer one costs only some acceptance.
    """
    average = float(np.exp(np.mean(np.log(adapted))))
    if size >= _MANY_DIMENSIONS:
        for steps in _TRAJECTORIES:
            if average < _HALF_PERIOD / steps < _MOST_STRETCH * average:
                return _HALF_PERIOD / steps
    return average


def _more_draws(run: _Run, spec: Specification) -> int:
    """For each chain."""
    shortfall = run.worst.shortfall / _LARGEST_SHORTFALL
    if not shortfall > 1:
        return 0
    most = min(_MOST_DRAWS, max(_MOST_NUMBERS // spec.size, _FIRST_DRAWS))
    wanted = min(np.clip(_OVERSHOOT * shortfall, _LEAST_GROWTH, _MOST_GROWTH) * run.total, most)
    return max(0, int(wanted - run.total) // len(run.onward) // _DRAWS_STEP * _DRAWS_STEP)


def _run(spec: Specification, runner: Runner, jobs: list[Job], before: _Run | None) -> _Run:
    variables = ["coefficients", "hyper", *_STATISTICS, *_EXTRAS]
    chains = runner.run(jobs, variables)
    onward = [_onward(job, chain) for job, chain in zip(jobs, chains, strict=True)]
    values = {}
    for name in variables:
        # Parts are let go as they are joined, since a large map's draws are most of the memory in use.
        values[name] = np.stack([chain.draws.pop(name) for chain in chains])
        if before is not None:
            values[name] = np.concatenate([before.values.pop(name), values[name]], axis=1)
    reported = [
        values["coefficients"][..., spec.slices[p.name]] @ p.linear.to_reported.T for p in spec.predictors
    ]
    summary = np.concatenate([values["hyper"], *reported], axis=2)
    return _Run(values, onward, worst(summary, values["coefficients"]))


def _onward(job: Job, chain: Chain) -> Job:
    step_size = float(chain.draws["stepsize__"][-1, 0])
    metric = job.metric if chain.adapted_metric is None else chain.adapted_metric
    return replace(job, initial={**job.initial, **chain.last}, warmup=0, step_size=step_size, metric=metric)
