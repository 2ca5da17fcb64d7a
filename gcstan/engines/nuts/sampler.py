"""How long to sample and when to start again: more draws, or a longer warm-up, until they can be trusted."""

from dataclasses import replace

import loky
import numpy as np
from threadpoolctl import threadpool_limits

from gcstan import limits
from gcstan.engines.catalogue import NUTS
from gcstan.engines.convergence import load_arviz
from gcstan.engines.draws import Draws, Settings
from gcstan.engines.nuts.chains import Job, Runner, running
from gcstan.engines.nuts.program import Program
from gcstan.engines.nuts.runs import EXTRAS, STATISTICS, Run, advance
from gcstan.engines.nuts.warmup import Adaptation, adapted, as_standard_normal
from gcstan.specification import Specification
from gcstan.toolchain.cache import compiled

# From this many rows and coefficients together, a fit is slow enough to be worth cutting to the limits.
_COSTLY = 1000
# Iterations of all chains together. On a posterior that is whitened well, the first round is also the last.
_FIRST_DRAWS, _COSTLY_FIRST_DRAWS, _MOST_DRAWS = 2000, 1400, 16000
# With many chains, each still needs this many for its autocorrelations to be estimated.
_SHORTEST_CHAIN = 250
# With fewer effective draws for each iteration than the first, the whitening has failed and more draws are no
# cure. With fewer than the second, the trajectories of a standard normal are too short.
_LEAST_EFFICIENCY, _NORMAL_EFFICIENCY = 0.03, 0.1
# A little stricter than the limits, to cover effects, which are sums of the coefficients that are checked.
_LARGEST_SHORTFALL = 0.95
# An extension aims past the estimated need, since falling just short costs a whole round. But the worst of
# many noisy diagnostics overstates that need, so its root is taken.
_OVERSHOOT = 1.1
# Bounds on its growth: a small one does not repay a round's set-up, and a large estimate is mostly noise.
_LEAST_GROWTH, _MOST_GROWTH = 1.2, 3
# Chains grow by multiples of this, so a run that is all but at its limit ends.
_DRAWS_STEP = 50
# The least warm-up where the whitening is rough and the metric must be learnt; with no mode, Stan's default.
_SHRINKAGE_WARMUP, _NO_MODE_WARMUP = 400, 1000
# Whitened coordinates need only a step size, at Stan's default target. Divergences get the usual remedy:
# smaller steps, and a metric from a warm-up of several windows.
_ADAPTATIONS = (Adaptation(75, 0.8, False), Adaptation(300, 0.95, True), Adaptation(600, 0.995, True))


def sample(spec: Specification, settings: Settings) -> Draws:
    """Restart with smaller steps after a divergence. Unless told how many draws, go on until convergence."""
    limits.require_draws(_chains(settings) * _first_draws(spec, settings), spec.size, "coefficients")
    program = Program(spec)
    # Results must not depend on how many threads share a sum.
    with threadpool_limits(1):
        executable = compiled(
            program.code, progress=settings.progress, meanwhile=lambda: (program.data, load_arviz())
        )
        with running(
            executable, cores=settings.cores or loky.cpu_count(), progress=settings.progress
        ) as runner:
            run, restarts = _first_sound_run(program, runner, settings)
    return Draws(
        method="nuts",
        seed=settings.seed,
        coefficients=run.values["coefficients"],
        hyperparameters=run.values["hyper"],
        markov=True,
        sample_stats={name: run.values[column][..., 0] for column, name in STATISTICS.items()},
        extras={name: run.values[name] for name in EXTRAS if run.values[name].size},
        facts={
            "stan_code": program.code,
            "min_ess_bulk": run.worst.bulk_ess,
            "min_ess_tail": run.worst.tail_ess,
            "max_r_hat": run.worst.r_hat,
            "r_hat_limit": run.worst.r_hat_limit,
            "restarts": restarts,
            "thinning": run.thinning,
            **program.facts,
        },
    )


def _first_sound_run(program: Program, runner: Runner, settings: Settings) -> tuple[Run, int]:
    """Or else the last that is tried; and the number of runs that were given up."""
    spec, rng, restarts = program.spec, np.random.default_rng(settings.seed), 0
    runner.use(program.data)
    if _is_costly(spec) and settings.warmup is None and program.found_mode and not program.has_shrinkage:
        jobs = as_standard_normal(runner, [program.initial(rng) for _ in range(_chains(settings))], rng)
        if jobs:
            run = _long_enough(spec, runner, jobs, settings, rng, _NORMAL_EFFICIENCY)
            if run.is_sound(_NORMAL_EFFICIENCY):
                return run, restarts
            run.values.clear()
            restarts += 1
    for adaptation in _ADAPTATIONS:
        is_last = adaptation is _ADAPTATIONS[-1]
        initials = [program.initial(rng) for _ in range(_chains(settings))]
        jobs = adapted(runner, initials, _suited(adaptation, program, settings), rng)
        run = _long_enough(spec, runner, jobs, settings, rng, None if is_last else _LEAST_EFFICIENCY)
        if is_last or run.is_sound(_LEAST_EFFICIENCY):
            break
        program = program.recentred(np.concatenate(run.values["hyper"]))
        run.values.clear()
        runner.use(program.data)
        restarts += 1
    return run, restarts


def _suited(adaptation: Adaptation, program: Program, settings: Settings) -> Adaptation:
    if program.has_shrinkage or not program.found_mode:
        least = _SHRINKAGE_WARMUP if program.found_mode else _NO_MODE_WARMUP
        adaptation = replace(adaptation, warmup=max(adaptation.warmup, least), adapts_metric=True)
    return adaptation if settings.warmup is None else replace(adaptation, warmup=settings.warmup)


def _long_enough(
    spec: Specification,
    runner: Runner,
    jobs: list[Job],
    settings: Settings,
    rng: np.random.Generator,
    least_efficiency: float | None,
) -> Run:
    """Given a least efficiency, it also ends as soon as the run is not sound."""
    run = advance(spec, runner, jobs, _first_draws(spec, settings), rng, None)
    while settings.draws is None and (more := _more_draws(run)):
        if least_efficiency is not None and not run.is_sound(least_efficiency):
            break
        run = advance(spec, runner, run.onward, more, rng, run)
    return run


def _chains(settings: Settings) -> int:
    return settings.chains or NUTS.chains


def _is_costly(spec: Specification) -> bool:
    return len(spec.data) + spec.size >= _COSTLY


def _first_draws(spec: Specification, settings: Settings) -> int:
    """For each chain."""
    total = _COSTLY_FIRST_DRAWS if _is_costly(spec) else _FIRST_DRAWS
    return settings.draws or max(total // _chains(settings), _SHORTEST_CHAIN)


def _more_draws(run: Run) -> int:
    """For each chain."""
    shortfall = run.worst.shortfall / _LARGEST_SHORTFALL
    if not shortfall > 1:
        return 0
    growth = np.clip(_OVERSHOOT * np.sqrt(shortfall), _LEAST_GROWTH, _MOST_GROWTH)
    wanted = min(growth * run.iterations, _MOST_DRAWS)
    return max(0, round(wanted - run.iterations) // len(run.onward) // _DRAWS_STEP * _DRAWS_STEP)
