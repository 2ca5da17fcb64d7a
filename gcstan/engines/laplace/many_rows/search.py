"""Move the expansion to the middle of the posterior, in as few passes over all the rows as will do."""

from typing import NamedTuple

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.laplace.many_rows.condensed import Condensed, Space
from gcstan.engines.laplace.many_rows.expansion import (
    Expansion,
    Observations,
    RowTerms,
    Scale,
    Window,
    expand,
)
from gcstan.engines.laplace.many_rows.profiles import Profile, profile
from gcstan.errors import FitError
from gcstan.latent.mode import starting_point
from gcstan.latent.model import starting_rows

# The search begins on a sample of this many rows, or of so many for each coefficient, if that is at most
# this share of them.
SAMPLE, SAMPLE_EACH, LARGEST_SHARE = 2500, 15, 0.4
MAX_ITERATIONS = 30
# Of any row's predictor: the longest step, and one that may be left in a rough search and in the last.
LONGEST_MOVE, SHORT_MOVE, SETTLED_MOVE = 2.0, 0.5, 0.06
# Where a profile is first evaluated, from the starting value on the unconstrained scale.
NODES = np.array([-16, -11, -7, -4, -2.5, -1.2, 0, 1.2, 2.5, 4, 7, 12])
# By role, the scale of the dispersion on which the log-likelihood is most nearly quadratic; or else its log.
SCALES = {"shape": Scale(power=-1), "excess": Scale(shift=1)}
# The window's first and greatest width, and the steps over which its quadratics are believed.
FIRST_WIDTH, WIDEST, STEPS = 0.08, 0.15, np.array([-8.0, -4, -2, -1, 0, 1, 2, 4, 8])
# In the window's widths: the dispersion has settled once it is this near the middle, with an sd above this.
NEAR, LEAST_SPREAD = 2.0, 0.25
# The search is given up early if the neglected terms are already twice what the route accepts.
HOPELESS = 0.25
_QUARTILES = np.array([0.25, 0.5, 0.75])


class _Place(NamedTuple):
    coefficients: Floats
    free: Floats
    window: Window | None


def settle(space: Space, observations: Observations) -> tuple[Condensed, list[Profile]]:
    """An expansion near the posterior mean, and each hyperparameter's profile. It may raise `FitError`."""
    count, size = observations.design.shape
    few, first = max(SAMPLE, SAMPLE_EACH * size), observations
    if few <= LARGEST_SHARE * count:
        first = observations.standing_for_all(np.sort(np.random.default_rng(0).choice(count, few, False)))
    place, model, _ = _iterate(space, first, _start(space, first), None, roughly=True)
    curvature = None if first is observations else model.expansion.curvature
    return _iterate(space, observations, place, curvature, roughly=False)[1:]


def _start(space: Space, observations: Observations) -> _Place:
    latent, free, window = space.latent, starting_point(space.latent.spec), None
    values = latent.values(free)
    if latent.spec.dispersion is not None:
        scale = SCALES.get(latent.spec.dispersion.role, Scale())
        window = _window(scale, scale.of(latent.spec.dispersion_in(values)).item(), FIRST_WIDTH)
    weights, targets = starting_rows(observations.likelihood, observations.offset)
    gradient, none = (weights * targets) @ observations.design, np.empty(0)
    squares = Expansion(
        centre=np.zeros(latent.size),
        window=None,
        eta=none,
        rows=RowTerms(none, none, none),
        level=np.zeros(1),
        gradient=gradient[None],
        curvature=observations.tiles.gram(weights),
        stiffness=np.ones(1),
    )
    return _Place(_mean(Condensed(space, squares), free), free, window)


def _iterate(
    space: Space, observations: Observations, place: _Place, curvature: Floats | None, *, roughly: bool
) -> tuple[_Place, Condensed, list[Profile]]:
    """Newton's method. ``roughly`` leaves the terms' hyperparameters alone, and stops early."""
    (centre, free, window), profiles = place, {}
    for _ in range(MAX_ITERATIONS):
        model = Condensed(space, expand(observations, centre, window, curvature))
        free, settled = free.copy(), roughly or curvature is None
        if window is not None:
            profiles[0] = profile(model, free, 0, _dispersion_nodes(space, window))
        for j in () if roughly else range(window is not None, len(free)):
            known = profiles.get(j)
            settled &= known is not None or len(free) == 1
            nodes = known.useful_nodes if known and known.complete else place.free[j] + NODES
            profiles[j] = profile(model, free, j, nodes)
            free[j] = profiles[j].quantiles(_QUARTILES)[1]
        if window is not None:
            free[0] = profiles[0].quantiles(_QUARTILES)[1]
            window, near = _moved(space, window, profiles[0])
            settled &= near
        if not roughly and _least_neglected(model, observations, free) > HOPELESS:
            raise FitError("The rows say too little about each coefficient.")
        step = _mean(model, free) - centre
        move = np.abs(observations.design @ step).max()
        centre, curvature = centre + step * min(1, LONGEST_MOVE / move), None
        complete = roughly or all(each.complete for each in profiles.values())
        if settled and complete and move < (SHORT_MOVE if roughly else SETTLED_MOVE):
            return _Place(centre, free, window), model, [profiles[j] for j in sorted(profiles)]
    raise FitError("The expansion of the likelihood did not settle.")


def _least_neglected(model: Condensed, observations: Observations, free: Floats) -> float:
    """Σ weight·variance²/8 is at least this, by Cauchy and Schwarz, which takes no pass over the rows."""
    information = model.expansion.rows.weight[0] @ observations.likelihood.weights
    return float(model.effective_size(model.space.latent.values(free)) ** 2 / (8 * information))


def _mean(model: Condensed, free: Floats) -> Floats:
    found = model.conditionals(model.space.latent.values(free)[None])
    if not np.isfinite(found.log_marginal).all():
        raise FitError("The expansion of the likelihood has no peak.")
    return model.space.coefficients(found.means[0])


def _dispersion_nodes(space: Space, window: Window) -> Floats:
    """On the unconstrained scale. A step past the end of its range stands for the whole tail."""
    own = space.latent.spec.hyperparameters[0]
    low, high = own.constrain(np.array([-30.0, 30.0]))
    values = np.clip(np.nan_to_num(window.dispersions(STEPS), nan=np.inf), low, high)
    nodes = np.unique(own.unconstrain(values))
    if len(nodes) < 3:
        raise FitError("The dispersion lies at the end of its prior's range.")
    return nodes


def _moved(space: Space, window: Window, along: Profile) -> tuple[Window, bool]:
    """A window as wide as the posterior or as the step asks, and whether the old one was good enough."""
    low, middle, high = window.steps(
        space.latent.spec.hyperparameters[0].constrain(along.quantiles(_QUARTILES))
    )
    spread = (high - low) / 1.35
    width = min(window.width * max(1.5 * spread, abs(middle) / 4), WIDEST)
    moved = _window(window.scale, window.centre + window.width * middle, width)
    return moved, bool(abs(middle) < NEAR and spread > LEAST_SPREAD)


def _window(scale: Scale, centre: float, width: float) -> Window:
    """A scale may have an end at Poisson, of which the window must keep clear."""
    low, high = scale.of(np.array([0, np.inf]))
    return Window(scale, float(np.clip(centre, low + 1.1 * width, high - 1.1 * width)), width)
