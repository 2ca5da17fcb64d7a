"""At least one prior for every Stan function in stan/priors/."""

import numpy as np

from gcstan import priors

OWN = [
    priors.PCDispersion(1),
    priors.PCDispersion(5),
    priors.PCDispersion(1, ratio=0.2),
    priors.PCDispersion(3, ratio=0.5),
    priors.PCDispersion(1, ratio=2),
    priors.PCShape(1),
    priors.PCShape(7),
    priors.PCExcess(1),
    priors.PCExcess(3.5),
    priors.Gamma(0.5, 2),
    priors.Gamma(10, 10),
    priors.PCScale(1, 0.01),
    priors.PCScale(0.3, 0.5),
    priors.HalfCauchy(0.022),
    priors.HalfNormal(2),
    priors.GammaPrecision(1, 5e-5),
    priors.GammaPrecision(0.5, 2),
    priors.UniformPrecision(1, 1000),
    priors.UniformPrecision(0, 50),
    priors.Normal(-1, 2.5),
    priors.StudentT(3, 1, 0.5),
]
ALL = [
    *OWN,
    priors.Beta(2, 3),
    priors.SignedBeta(2, 1.5),
    priors.LKJ(2),
    priors.PCMix(0.5, 2 / 3).on(np.array([0.2, 1.5, 9.0]), np.array([5.0, 2.0, 1.0])),
]
