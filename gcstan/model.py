"""The front door: a model, and the call that builds and fits one."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from gcstan import engines, limits
from gcstan.engines.draws import Settings
from gcstan.errors import whole_number
from gcstan.fitted import Fit
from gcstan.formula.build import build_specification, describe
from gcstan.formula.suppression import Suppressed
from gcstan.output import Readers
from gcstan.priors.base import Prior
from gcstan.simulation import prior_predictive
from gcstan.specification import Specification

if TYPE_CHECKING:
    from gcstan.engines.nuts.program import Program
    from gcstan.printed import PrintedProgram


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Model:
    """A count regression, checked and ready to fit. It is immutable, and prints its terms and priors.

    Args:
        formula: Such as ``"deaths ~ s(smoking) + mrf(region) + offset(log(expected))"``.
        data: A DataFrame, or the path of a CSV, TSV, Excel or Parquet file.
        graph: Neighbours, in any form that ``read_graph`` takes; for several maps, a dict by column.
        family: ``gammacount``, ``poisson``, ``negbinomial``, ``negbinomial1`` or ``compoisson``, alone or
            after ``hurdle_`` or ``zero_inflated_``; or ``jittered``.
        link: ``mean``: exp η is the expected count. ``rate``: it is the gamma-count's event rate, as in the
            GCSA paper and R-INLA.
        priors: Priors, or their spellings, by label. ``"sd"`` sets every scale and ``"slopes"`` every slope.
        dispersion: A formula such as ``"~ z"`` for the log of the dispersion.
        zero: A formula for the logit of a hurdle's or an inflation's probability of zero.
        suppressed: Words in the response's column, each with the counts that it stands for, both ends
            included: ``{"<5": (1, 4), "100+": (100, None), "-": 0}``.

    >>> print(gcstan.Model("pods ~ dose + (1|block)", plants, family="poisson"))
    Formula: pods ~ dose + (1|block)
    Family: poisson
    ...
    """

    specification: Specification
    _readers: Readers

    def __init__(
        self,
        formula: str,
        data: pd.DataFrame | str | PathLike[str],
        *,
        graph: Any = None,
        family: str = "gammacount",
        link: str = "mean",
        priors: Mapping[str, Prior | str] | None = None,
        dispersion: str | None = None,
        zero: str | None = None,
        suppressed: Suppressed | None = None,
    ) -> None:
        specification = build_specification(
            formula,
            data,
            graph=graph,
            family=family,
            link=link,
            priors=priors,
            dispersion=dispersion,
            zero=zero,
            suppressed=suppressed,
        )
        object.__setattr__(self, "specification", specification)
        object.__setattr__(self, "_readers", Readers.of(data))

    def fit(
        self,
        method: str = "nuts",
        *,
        seed: int | None = None,
        chains: int | None = None,
        draws: int | None = None,
        warmup: int | None = None,
        progress: bool = True,
        cores: int | None = None,
    ) -> Fit:
        """Draw from the posterior.

        Args:
            method: ``nuts`` (exact), ``laplace`` (fast, with no compiler) or ``gibbs`` (for ``jittered``).
            seed: Makes the fit repeatable. The one used is kept in the fit.
            chains: The number of Markov chains.
            draws: Draws to keep from each chain. By default NUTS goes on until it has converged.
            warmup: Iterations to discard from each chain.
            progress: Show progress on standard error.
            cores: The most chains to run at once; by default, one for each core.

        >>> gcstan.Model("pods ~ dose", plants).fit("laplace", seed=1, draws=500).parameter_draws().shape
        (500, 3)
        """
        sizes = limits.run_sizes(chains=chains, draws=draws, warmup=warmup, cores=cores)
        settings = Settings(seed=_seed(seed), progress=progress, **sizes)
        return Fit(self.specification, engines.run(self.specification, method, settings), self._readers)

    def prior_predictive(self, draws: int = 500, *, seed: int | None = None) -> pd.DataFrame:
        """Counts simulated from the prior: the data's rows, and one column for each draw.

        >>> model.prior_predictive(20, seed=1).shape
        (100, 20)
        """
        return prior_predictive(self.specification, whole_number("draws", draws, 1), _seed(seed))

    @property
    def stan_code(self) -> str:
        """The model in Stan, as a statistician would write it. It runs as it is, with `stan_data`.

        >>> "generated quantities" in model.stan_code
        True
        """
        return self._printed().code

    @property
    def stan_data(self) -> dict[str, Any]:
        return self._printed().data

    @property
    def sampler_code(self) -> str:
        """The whitened program that NUTS runs, which many models share.

        >>> other = gcstan.Model("pods ~ dose + variety", plants)
        >>> gcstan.Model("pods ~ dose", plants).sampler_code == other.sampler_code
        True
        """
        return self._sampled().code

    @property
    def sampler_data(self) -> dict[str, Any]:
        """That program's data. They include the whitening, so asking for them finds the posterior mode.

        >>> isinstance(model.sampler_data, dict)
        True
        """
        return self._sampled().data

    # These two load Stan's tools, which a Laplace fit has no use for.
    def _printed(self) -> "PrintedProgram":
        from gcstan.printed import PrintedProgram

        return PrintedProgram(self.specification)

    def _sampled(self) -> "Program":
        from gcstan.engines.nuts.program import Program

        return Program(self.specification)

    def __repr__(self) -> str:
        return describe(self.specification)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def fit(
    formula: str,
    data: pd.DataFrame | str | PathLike[str],
    *,
    graph: Any = None,
    family: str = "gammacount",
    link: str = "mean",
    priors: Mapping[str, Prior | str] | None = None,
    dispersion: str | None = None,
    zero: str | None = None,
    suppressed: Suppressed | None = None,
    method: str = "nuts",
    seed: int | None = None,
    chains: int | None = None,
    draws: int | None = None,
    warmup: int | None = None,
    progress: bool = True,
    cores: int | None = None,
) -> Fit:
    """Build a `Model` and fit it.

    Args:
        formula: Such as ``"deaths ~ s(smoking) + mrf(region) + offset(log(expected))"``.
        data: A DataFrame, or the path of a CSV, TSV, Excel or Parquet file.
        graph: Neighbours, in any form that ``read_graph`` takes; for several maps, a dict by column.
        family: ``gammacount``, ``poisson``, ``negbinomial``, ``negbinomial1`` or ``compoisson``, alone or
            after ``hurdle_`` or ``zero_inflated_``; or ``jittered``.
        link: ``mean``: exp η is the expected count. ``rate``: it is the gamma-count's event rate.
        priors: Priors, or their spellings, by label. ``"sd"`` sets every scale and ``"slopes"`` every slope.
        dispersion: A formula such as ``"~ z"`` for the log of the dispersion.
        zero: A formula for the logit of a hurdle's or an inflation's probability of zero.
        suppressed: Words in the response's column, and the counts that they stand for: ``{"<5": (1, 4)}``.
        method: ``nuts`` (exact), ``laplace`` (fast, with no compiler) or ``gibbs`` (for ``jittered``).
        seed: Makes the fit repeatable. The one used is kept in the fit.
        chains: The number of Markov chains.
        draws: Draws to keep from each chain. By default NUTS goes on until it has converged.
        warmup: Iterations to discard from each chain.
        progress: Show progress on standard error.
        cores: The most chains to run at once; by default, one for each core.

    >>> dose = gcstan.fit("pods ~ dose", plants, method="laplace", seed=1)
    >>> dose.summary().index.tolist()
    ['Intercept', 'dose', 'alpha']
    """
    model = Model(
        formula,
        data,
        graph=graph,
        family=family,
        link=link,
        priors=priors,
        dispersion=dispersion,
        zero=zero,
        suppressed=suppressed,
    )
    return model.fit(
        method, seed=seed, chains=chains, draws=draws, warmup=warmup, progress=progress, cores=cores
    )


def _seed(seed: int | None) -> int:
    return secrets.randbits(31) if seed is None else whole_number("seed", seed, 0)
