"""The fit that users hold: a posterior's tables, with its figures, its report and its file."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gcstan import engines
from gcstan.engines.draws import Settings
from gcstan.output import ANYONE, Readers
from gcstan.priors.grid import Choices
from gcstan.results import storage
from gcstan.results.posterior import Posterior
from gcstan.results.sensitivity import variants
from gcstan.scratch import remove_abandoned

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Posterior):
    """A model with its posterior draws. Intervals are central, and hold 95% unless ``prob`` says otherwise.

    >>> fit.trustworthy, fit.terms
    (True, ('s(pollution)', 'mrf(region)'))
    """

    # Of the file that the data came from. What is written about them gets no further readers.
    _readers: Readers = ANYONE

    def under_priors(self, priors: Choices | None = None) -> dict[tuple[str, ...], "Fit"]:
        """A whole fit, by this one's method and seed, for each row of ``sensitivity(priors)``.

        >>> refits = trial.under_priors({"alpha": ["Gamma(1, 1)", "Gamma(2, 1)"]})
        >>> refits["Gamma(2, 1)",].terms
        ('1|block',)
        """
        index, specs = variants(self.specification, priors)
        fits = engines.run_each(specs, self.draws.method, Settings(seed=self.draws.seed))
        draws = {position: draw() for position, draw in fits}
        return {key: Fit(specs[i], draws[i], self._readers) for i, key in enumerate(index)}

    def plot(self, what: str = "effects", **options: Any) -> "Figure":
        """A Matplotlib figure of every term, of one term, of the expected count along a column, or of a kind.

        The kinds are ``coefficients``, ``means``, ``risk``, ``exceedance``, ``smoothing``, ``trends``,
        ``residuals``, ``qq``, ``rootogram``, ``pit``, ``predicted``, ``priors``, ``convergence``,
        ``sensitivity`` and ``selection``. Maps take polygons as ``shapes=``, bands take ``prob=``, and
        ``ax=`` draws on your own axes.

        >>> figure = trial.plot("dose", by="variety", prob=0.9)
        >>> figure.axes[0].get_title("left")
        'Expected count, with 90% bands'
        >>> fit.plot("exceedance", threshold=1.2).savefig("exceedance.png")
        """
        from gcstan.plots.catalogue import plot

        return plot(self, what, options)

    def report(self, path: str | os.PathLike[str], shapes: Any = None, *, labels: bool = False) -> None:
        """Write one self-contained HTML page, atomically. ``shapes`` gives polygons to a graph with none.

        The page names no group and no row, since they may be people, unless ``labels`` is true.

        >>> fit.report("report.html")
        """
        from gcstan.plots.report import write_report

        write_report(self, path, shapes, self._readers, labels=labels)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, atomically. It includes the columns of the data that the model reads.

        >>> fit.save("fit.nc")
        """
        storage.save(self.specification, self.draws, path, self._readers)


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that ``Fit.save`` wrote. It needs no CmdStan, and runs no code from the file.

    >>> fit.save("fit.nc")
    >>> gcstan.load("fit.nc").summary().equals(fit.summary())
    True
    """
    remove_abandoned()
    return Fit(*storage.load(path), Readers.of(path))
