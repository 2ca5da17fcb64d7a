"""The families by name."""

from gcstan.errors import ModelError
from gcstan.families.base import Distribution
from gcstan.families.gamma_count import GammaCount, Poisson
from gcstan.families.interpolated import Interpolated
from gcstan.families.jittered import Jittered
from gcstan.families.mean_link import ByMean
from gcstan.families.negative_binomial import NegativeBinomial
from gcstan.families.wrappers import ZeroInflated, hurdle
from gcstan.record import Record

# Each distribution, with the label of its dispersion parameter.
_BASES: dict[str, tuple[Distribution, str | None]] = {
    "gammacount": (GammaCount(), "alpha"),
    "poisson": (Poisson(), None),
    "negbinomial": (NegativeBinomial(), "shape"),
    "jittered": (Jittered(), "sigma"),
}
LINKS = ("mean", "rate")
_PREFIXES = ("", "hurdle_", "zero_inflated_")

NAMES = (*(prefix + base for prefix in _PREFIXES for base in _BASES if base != "jittered"), "jittered")


class Family(Record):
    name: str
    # Whether exp η is the gamma-count's "mean" or its event "rate". Other families are the same under both.
    link: str

    @property
    def base(self) -> str:
        """The name without a hurdle or inflation."""
        return self.name.rpartition("_")[2]

    @property
    def zeros(self) -> str | None:
        """``hurdle``, ``zero_inflated`` or None."""
        return self.name.rpartition("_")[0] or None

    @property
    def has_zero(self) -> bool:
        return self.zeros is not None

    @property
    def dispersion(self) -> str | None:
        """The label of the dispersion parameter, if there is one."""
        return _BASES[self.base][1]

    @property
    def models_rate(self) -> bool:
        """Whether exp η is an event rate, so that exp(slope) is no ratio of expected counts."""
        return self.base == "gammacount" and self.link == "rate"

    @property
    def solves_for_rate(self) -> bool:
        return self.base == "gammacount" and self.link == "mean"

    def distribution(self, tolerance: float | None = None) -> Distribution:
        """Exact, unless a tolerance allows interpolation."""
        inner = _BASES[self.base][0]
        inner = inner if tolerance is None else Interpolated(inner, tolerance)
        inner = ByMean(inner) if self.solves_for_rate else inner
        if self.zeros is None:
            return inner
        return hurdle(inner) if self.zeros == "hurdle" else ZeroInflated(inner)


def get_family(name: str, link: str = "mean") -> Family:
    if name not in NAMES:
        raise ModelError(
            f"There is no family {name!r}. Choose gammacount, poisson or negbinomial, "
            "one of those after hurdle_ or zero_inflated_, or jittered."
        )
    if link not in LINKS:
        raise ModelError(
            f"There is no link {link!r}. Both links are logarithms: 'mean' of the expected count, and 'rate' "
            "of the gamma-count's event rate."
        )
    return Family(name, link)
