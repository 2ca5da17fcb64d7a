"""Make the mean link's table from the exact mean: ``python -m gcstan.families.mean_table``."""

import numpy as np
from scipy.interpolate import CubicSpline, make_interp_spline

from gcstan.arrays import Floats
from gcstan.families.mean_link import HIGHEST, LOWEST, STEP, TABLE_FILE
from gcstan.families.renewal import event_moments

# The table is straight from its last ordinary knots to here, and beyond.
_FAR = 1000.0
# Columns beyond each end, which spare those inside the error of a spline's end condition.
_SPARE = 3


def make_table() -> Floats:
    knots = _knots()
    count = round((HIGHEST - LOWEST) / STEP) + 1 + 2 * _SPARE
    inverses = np.exp(STEP * (np.arange(-3, count + 3) - _SPARE) - HIGHEST)
    exact = np.array([exact_log_rate(knots, 1 / inverse) for inverse in inverses[3:-3]])
    across = make_interp_spline(inverses[3:-3], exact, t=inverses, bc_type="natural").c[_SPARE:-_SPARE].T
    slopes = CubicSpline(knots, across)(knots, 1)
    # Fritsch and Carlson's bounds keep each column monotone, and so every mixture of columns.
    chords = np.diff(across, axis=0) / np.diff(knots)[:, None]
    least = np.minimum(np.vstack([chords[:1], chords]), np.vstack([chords, chords[-1:]]))
    assert least.min() > 0
    slopes = np.clip(slopes, least / 10, 3 * least)
    ends = np.array([-_FAR, _FAR])
    outer = across[[0, -1]] + (ends - knots[[0, -1]])[:, None] * slopes[[0, -1]]
    values, slopes = np.vstack([outer[0], across, outer[1]]), np.vstack([slopes[0], slopes, slopes[-1]])
    pairs = np.stack([values, slopes], axis=-1).reshape(len(values), -1)
    return np.column_stack([np.array([-_FAR, *knots, _FAR]), pairs])


@np.errstate(all="ignore")
def exact_log_rate(eta: Floats, alpha: float) -> Floats:
    """By bisection of asinh(log λ), since log λ runs to millions."""
    position, step = np.zeros_like(eta), 12.0
    while step > 1e-13:
        short = np.log(event_moments(np.minimum(np.sinh(position), 100), np.asarray(alpha))[0]) < eta
        position, step = position + np.where(short, step, -step), step / 2
    return np.sinh(position)


def _knots() -> Floats:
    """Closest round small whole means, where the mean is a staircase in λ if α is large."""
    low = -np.geomspace(60, 3.85, 28)
    steps = [np.array([0.55, 0.65, 0.74, 0.81, 0.87])]
    for whole in range(1, 22):
        # The first treads are so flat that knots close in on them geometrically, from either side.
        count = {1: 22, 2: 11, 3: 6, 4: 5, 5: 4, 6: 4, 7: 4}.get(whole, 3 if whole < 13 else 2)
        nearest = {1: 2e-4, 2: 0.008, 3: 0.025, 4: 0.05, 5: 0.07, 6: 0.09, 7: 0.1}.get(whole, 0.5 / count)
        distances = np.geomspace(nearest, 0.5, count)
        steps.append(
            whole + np.array([*-distances[distances < (0.1 if whole == 1 else 0.49)][::-1], 0, *distances])
        )
    high = [*np.arange(np.log(22), 17, 0.25), 17.5, 18.2, 19, 20, 21.5, 23.5, 26, 30, 36]
    return np.concatenate([low, np.arange(-3.5, -0.65, 0.2), np.log(np.concatenate(steps)), high])


if __name__ == "__main__":
    np.save(TABLE_FILE, make_table())
