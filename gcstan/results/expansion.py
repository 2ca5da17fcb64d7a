"""Rows' quantities to first order about the posterior mean, and how far from that they are."""

from functools import cached_property

import numpy as np
from scipy import sparse

from gcstan.arrays import Floats, Sparse
from gcstan.results.quantities import is_straight, quantity
from gcstan.results.rows import Links, RowDraws

# Draws at which the expansion is held against the truth.
_PILOT_DRAWS = 16
_STEP = 1e-2


class Expansion:
    """Of the log of a quantity, or of the link itself, in the coefficients and the log of the dispersion.

    The rows must have exposure. New groups and times are left out.
    """

    def __init__(self, rows: RowDraws, kind: str) -> None:
        self.rows, self.kind, self.logged = rows, kind, kind != "link"
        links, logs = rows.mean_links, np.log(rows.specification.dispersion_in(rows.values))
        self._centre = logs.mean(axis=0)

        def slope(name: object) -> Floats:
            ahead, behind = (
                self._at(
                    {key: link + step * (key == name) for key, link in links.items()},
                    self._centre + step * (name is None),
                )
                for step in (_STEP, -_STEP)
            )
            return np.asarray((ahead - behind) / (2 * _STEP))

        with np.errstate(all="ignore"):
            self.level = self._at(links, self._centre)
            self._slopes = {name: slope(name) for name in links}
            self._by_dispersion = slope(None) if logs.size else np.zeros(len(self.level))

    def _at(self, links: Links, log_dispersion: Floats) -> Floats:
        values = quantity(self.rows, self.kind, self.rows.likelihood, links, np.exp(log_dispersion))
        return np.log(values) if self.logged else values

    @cached_property
    def deviations(self) -> Floats:
        """Draws × the coefficients and then the log of the dispersion, about their means."""
        rows = self.rows
        logs = np.log(rows.specification.dispersion_in(rows.values)).sum(axis=1) - self._centre.sum()
        return np.column_stack([rows.coefficients - rows.coefficients.mean(axis=0), logs])

    def gradients(self, weights: Sparse) -> Sparse:
        """Of each row of weights' sum over the rows, in the layout of `deviations`."""
        parts = [
            (weights @ sparse.diags_array(slope)) @ self.rows.designs[name]
            for name, slope in self._slopes.items()
        ]
        last = sparse.csr_array((weights @ self._by_dispersion)[:, None])
        return sparse.hstack([sum(parts[1:], parts[0]), last], format="csr")

    @np.errstate(all="ignore")
    def pilot(self) -> tuple[Floats, Floats]:
        """Under a few draws, the true change from `level` and the expansion's, each as draws × rows."""
        few = self.rows.thinned(_PILOT_DRAWS)
        logs = np.log(few.specification.dispersion_in(few.values))
        moves = np.ascontiguousarray((few.coefficients - self.rows.coefficients.mean(axis=0)).T)
        changes = {name: (design @ moves).T for name, design in few.designs.items()}
        linear = sum(slope * changes[name] for name, slope in self._slopes.items())
        if self._by_dispersion.any():
            linear = linear + (logs - self._centre) * self._by_dispersion
        true = np.array(linear)
        # Families are quickest with one dispersion at a time.
        for draw in range(0 if is_straight(self.rows, self.kind) else len(logs)):
            links = {name: change[draw] + self.rows.mean_links[name] for name, change in changes.items()}
            true[draw] = self._at(links, logs[draw]) - self.level
        return true, np.asarray(linear)
