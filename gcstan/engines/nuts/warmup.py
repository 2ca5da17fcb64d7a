"""Ways to warm the chains up. Each gives the jobs that sample from where it ended."""

from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from gcstan.engines.nuts.chains import Job, Runner, new_seed

# On a standard normal a trajectory turns after a time π. This has a margin for directions that are wider.
_HALF_PERIOD = 3.3
# Leapfrog steps at tree depths 3 to 5. A deeper tree means a posterior that is far from standard normal.
_TRAJECTORIES = (7, 15, 31)
# A step is stretched only from this dimension on. Energy errors grow as its square, hence the bound.
_MANY_DIMENSIONS, _MOST_STRETCH = 200, 1.55
# On a standard normal, a step of this times dimension^(−1/4) is accepted seven times in ten. In few
# dimensions the second bound leaves room for a posterior that is narrower in places.
_NORMAL_STEP, _LONGEST_STEP = 2.1, 0.75
# A draw lies about half a trajectory from the last, and is independent of it at π / 2. This is near enough.
_SHORTEST_MOVE = 1.3
# Where many coefficients keep the step short, hyperparameters move faster: up to this step, and this factor.
_HYPER_STEP, _FASTEST_HYPER = 0.6, 2
# The iterations that try a standard normal's settings, and the acceptance that they must show.
_TRIAL, _LEAST_ACCEPTANCE = 25, 0.55


@dataclass(frozen=True)
class Adaptation:
    warmup: int
    adapt_delta: float
    adapts_metric: bool


def adapted(
    runner: Runner, initials: list[dict[str, Any]], adaptation: Adaptation, rng: np.random.Generator
) -> list[Job]:
    """Stan's own adaptation."""
    size = _dimension(initials[0])
    jobs = [
        Job(
            seed=new_seed(rng),
            initial=initial,
            warmup=adaptation.warmup,
            draws=1,
            adapt_delta=adaptation.adapt_delta,
            # About what suits a standard normal of this dimension.
            step_size=size**-0.25,
            metric=np.ones(size) if adaptation.adapts_metric else None,
        )
        for initial in initials
    ]
    jobs = [job.after(end) for job, end in zip(jobs, runner.run(jobs, ["stepsize__"]), strict=True)]
    if adaptation.adapts_metric:
        return jobs
    step_size = _common_step_size([job.step_size for job in jobs], size)
    return [replace(job, step_size=step_size) for job in jobs]


def as_standard_normal(runner: Runner, initials: list[dict[str, Any]], rng: np.random.Generator) -> list[Job]:
    """A short run with the settings that suit a standard normal. No jobs, if they fail on this posterior."""
    size = _dimension(initials[0])
    step_size, depth = normal_trajectory(size)
    metric = np.ones(size)
    metric[: len(initials[0]["hyper_z"])] = np.clip(_HYPER_STEP / step_size, 1, _FASTEST_HYPER) ** 2
    job = Job(seed=0, initial={}, warmup=0, draws=_TRIAL, step_size=step_size, metric=metric, max_depth=depth)
    jobs = [replace(job, seed=new_seed(rng), initial=initial) for initial in initials]
    ends = runner.run(jobs, ["stepsize__", "accept_stat__", "divergent__"])
    acceptance = np.mean([end.draws["accept_stat__"] for end in ends])
    if acceptance < _LEAST_ACCEPTANCE or any(end.draws["divergent__"].any() for end in ends):
        return []
    return [job.after(end) for job, end in zip(jobs, ends, strict=True)]


def normal_trajectory(size: int) -> tuple[float, int]:
    """The step size and tree depth that give independent draws of a standard normal in the fewest steps."""
    longest = min(_NORMAL_STEP * size**-0.25, _LONGEST_STEP)
    depth = next(depth for depth in count(1) if longest * 2 ** (depth - 1) >= _SHORTEST_MOVE)
    return min(longest, _HALF_PERIOD / 2**depth), depth


def _dimension(initial: dict[str, Any]) -> int:
    return sum(np.size(value) for value in initial.values())


def _common_step_size(adapted: list[float], size: int) -> float:
    """The chains' average, stretched if that halves the trajectories.

    NUTS takes 2^k − 1 steps. In many dimensions the step is limited by errors that add up, not by stability,
    so a longer one costs only some acceptance.
    """
    average = float(np.exp(np.mean(np.log(adapted))))
    if size >= _MANY_DIMENSIONS:
        for steps in _TRAJECTORIES:
            if average < _HALF_PERIOD / steps < _MOST_STRETCH * average:
                return _HALF_PERIOD / steps
    return average
