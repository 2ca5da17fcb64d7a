"""The priors that ``priors=`` accepts, as objects or spelt as text.

>>> chosen = {"alpha": gcstan.priors.Gamma(2, 1), "dose": "Normal(0, 0.5)"}
>>> print(gcstan.Model("pods ~ dose", plants, priors=chosen))
Formula: ...
  dose       Normal(0, 0.5)
  alpha      Gamma(2, 1)
"""

from gcstan.priors.base import Density, Prior
from gcstan.priors.coefficients import Normal, StudentT
from gcstan.priors.dispersion import Gamma, PCDispersion, PCExcess, PCShape
from gcstan.priors.mixing import LKJ, Beta, PCMix, SignedBeta
from gcstan.priors.scales import GammaPrecision, HalfCauchy, HalfNormal, PCScale, UniformPrecision
from gcstan.priors.shrinkage import NCG, AdaptiveLasso, ElasticNet, Horseshoe, Lasso

__all__ = [
    "LKJ",
    "NCG",
    "AdaptiveLasso",
    "Beta",
    "Density",
    "ElasticNet",
    "Gamma",
    "GammaPrecision",
    "HalfCauchy",
    "HalfNormal",
    "Horseshoe",
    "Lasso",
    "Normal",
    "PCDispersion",
    "PCExcess",
    "PCMix",
    "PCScale",
    "PCShape",
    "Prior",
    "SignedBeta",
    "StudentT",
    "UniformPrecision",
]
