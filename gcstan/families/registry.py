"""The families by name."""

from importlib import import_module
from pkgutil import iter_modules

from gcstan.errors import ModelError
from gcstan.families import kinds
from gcstan.families.base import Base, Distribution
from gcstan.families.interpolated import Interpolated
from gcstan.families.wrappers import ZeroInflated, hurdle
from gcstan.priors.base import Role
from gcstan.record import Record

LINKS = ("mean", "rate")
_BASES = [import_module(f"{kinds.__name__}.{module.name}").BASE for module in iter_modules(kinds.__path__)]
_BY_NAME: dict[str, tuple[Base, str | None]] = {base.name: (base, None) for base in _BASES} | {
    f"{zeros}_{base.name}": (base, zeros)
    for zeros in ("hurdle", "zero_inflated")
    for base in _BASES
    if not base.is_regression_on_logs
}
NAMES = tuple(_BY_NAME)
# The labels of the families' own parameters.
PARAMETERS = tuple(base.parameter.label for base in _BASES if base.parameter)


class Family(Record):
    name: str
    # Whether exp η is the gamma-count's "mean" or its event "rate". Other families are the same under both.
    link: str

    @property
    def kind(self) -> Base:
        return _BY_NAME[self.name][0]

    @property
    def base(self) -> str:
        """The name without a hurdle or inflation."""
        return self.kind.name

    @property
    def zeros(self) -> str | None:
        """``hurdle``, ``zero_inflated`` or None."""
        return _BY_NAME[self.name][1]

    @property
    def has_zero(self) -> bool:
        return self.zeros is not None

    @property
    def dispersion(self) -> str | None:
        """The label of the dispersion parameter, if there is one."""
        return None if self.kind.parameter is None else self.kind.parameter.label

    @property
    def role(self) -> Role | None:
        """That parameter's role, which says where the counts are Poisson."""
        return None if self.kind.parameter is None else self.kind.parameter.role

    @property
    def models_rate(self) -> bool:
        """Whether exp η is an event rate, so that exp(slope) is no ratio of expected counts."""
        return self.kind.by_mean is not None and self.link == "rate"

    @property
    def models_mean(self) -> bool:
        """Whether exp η is the mean, before any hurdle, inflation or truncation."""
        return self.solves_for_rate or self.kind.distribution.rate_is_mean

    @property
    def solves_for_rate(self) -> bool:
        return self.kind.by_mean is not None and self.link == "mean"

    def distribution(self, tolerance: float | None = None) -> Distribution:
        """Exact, unless a tolerance allows interpolation."""
        inner = (
            self.kind.distribution if tolerance is None else Interpolated(self.kind.distribution, tolerance)
        )
        if self.kind.by_mean is not None and self.link == "mean":
            inner = self.kind.by_mean(inner)
        if self.zeros is None:
            return inner
        return hurdle(inner) if self.zeros == "hurdle" else ZeroInflated(inner)


def get_family(name: str, link: str = "mean") -> Family:
    if name not in NAMES:
        plain, logged = (
            [b.name for b in _BASES if b.is_regression_on_logs == logs] for logs in (False, True)
        )
        raise ModelError(
            f"There is no family {name!r}. Choose {', '.join(plain)}, one of those after hurdle_ or "
            f"zero_inflated_, or {', '.join(logged)}."
        )
    if link not in LINKS:
        raise ModelError(
            f"There is no link {link!r}. Both links are logarithms: 'mean' of the expected count, and 'rate' "
            "of the gamma-count's event rate."
        )
    return Family(name, link)
