"""Simulated data on which a default fit is easily wrong."""

import numpy as np
import pandas as pd

import gcstan


def laplace(formula, data, **options):
    return gcstan.fit(formula, data, **{"method": "laplace", "seed": 1, "progress": False} | options)


def covers(table, truth):
    return (table["q2.5"] <= truth) & (truth <= table["q97.5"])


def negative_binomial(mean, shape, rng):
    return rng.poisson(mean * rng.gamma(shape, 1 / shape, np.shape(mean)))


def gamma_counts(mean, alpha, rng):
    return gcstan.gammacount.rvs(alpha, gcstan.gammacount.rate(alpha, mean), random_state=rng)


# Each of these fits one data set by default, and returns the share of its 95% intervals that cover the truth.
def skewed_slope(rng):
    x = rng.lognormal(0, 2.5, 200)
    fit = laplace("y ~ x", {"x": x, "y": rng.poisson(np.exp(2 - 0.3 * x))})
    return covers(fit.summary().loc["x"], -0.3)


def skewed_rising_slope(rng):
    x = rng.lognormal(0, 2.5, 200)
    slope = 3 / x.max()
    return covers(
        laplace("y ~ x", {"x": x, "y": rng.poisson(np.exp(1 + slope * x))}).summary().loc["x"], slope
    )


def decay(rng):
    hours = np.tile([0, 1, 2, 4, 8, 24, 72, 720.0], 6)
    fit = laplace("y ~ hours", {"hours": hours, "y": rng.poisson(np.exp(4 - 0.4 * hours))})
    return covers(fit.summary().loc["hours"], -0.4)


def wide_groups(rng):
    g = np.repeat(np.arange(8), 12)
    fit = laplace("y ~ (1|g)", {"g": g, "y": rng.poisson(np.exp(2 + rng.normal(0, 2, 8)[g]))})
    return covers(fit.summary().loc["sd(1|g)"], 2)


def _curve(x, eta, rng):
    fit = laplace("y ~ s(x)", {"x": x, "y": rng.poisson(np.exp(eta))}, draws=1000)
    return covers(fit.predict(kind="link"), eta).mean()


def skewed_smooth(rng):
    x = rng.lognormal(0, 2, 300)
    return _curve(x, 2 + 0.5 * np.log(x), rng)


def skewed_line(rng):
    x = rng.lognormal(0, 2, 300)
    return _curve(x, 1 + 3 * x / x.max(), rng)


def clustered_smooth(rng):
    within, cluster = rng.uniform(0, 1, 400), np.arange(400) % 2
    return _curve(within + 200 * cluster, 2.5 + cluster + np.sin(5 * within), rng)


def smooth_with_a_far_value(rng):
    x = np.append(rng.uniform(0, 10, 299), 999)
    return _curve(x, 2.5 + np.sin(np.minimum(x, 10)), rng)


def skewed_surface(rng):
    data = pd.DataFrame({"x": rng.lognormal(0, 2, 400), "z": rng.uniform(0, 1, 400)})
    eta = 2 + 0.5 * np.log(data["x"]) * (0.5 + data["z"] / 2)
    fit = laplace("y ~ te(x, z)", data.assign(y=rng.poisson(np.exp(eta))), draws=1000)
    return covers(fit.predict(kind="link"), eta).mean()


def geometric_ratio(rng):
    treated = np.arange(300) % 2
    fit = laplace("y ~ treated", {"treated": treated, "y": negative_binomial(8 * 2.5**treated, 1, rng)})
    return covers(fit.rate_ratios().loc["treated"], 2.5)


COVERAGE = [
    skewed_slope,
    skewed_rising_slope,
    decay,
    wide_groups,
    skewed_smooth,
    skewed_line,
    clustered_smooth,
    smooth_with_a_far_value,
    skewed_surface,
    geometric_ratio,
]
