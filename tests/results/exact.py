"""A Poisson model with a random intercept, solved by brute-force quadrature and nothing from the package."""

import numpy as np
from scipy import stats

_INTERCEPTS, _SDS, _ETAS = np.linspace(0, 5, 101), np.linspace(0.1, 2.5, 97), np.linspace(-7, 9, 1601)


class RandomIntercepts:
    """Counts are groups × members. The intercept is Normal(2, 3) and the sd PCScale(3, 0.05)."""

    def __init__(self, counts):
        self.counts = counts
        self.intercepts, self.sds = (grid.ravel() for grid in np.meshgrid(_INTERCEPTS, _SDS))
        self.population = np.exp(-0.5 * ((_ETAS - self.intercepts[:, None]) / self.sds[:, None]) ** 2)
        self.population /= self.sds[:, None]
        self.pmf = stats.poisson.pmf(counts[..., None], np.exp(_ETAS))
        self.evidence = self.population @ self.pmf.prod(axis=1).T + np.finfo(float).tiny
        log_prior = stats.norm.logpdf(self.intercepts, 2, 3) + np.log(0.05) / 3 * self.sds
        log_posterior = log_prior + np.log(self.evidence).sum(axis=1)
        self.posterior = np.exp(log_posterior - log_posterior.max())
        self.posterior /= self.posterior.sum()

    def draw(self, count, rng):
        """The intercept, the sd and each group's effect."""
        points = rng.choice(len(self.posterior), count, p=self.posterior)
        etas = []
        for likelihood in self.pmf.prod(axis=1):
            cumulative = np.cumsum(self.population[points] * likelihood, axis=1)
            etas.append(_ETAS[(cumulative < rng.uniform(size=(count, 1)) * cumulative[:, -1:]).sum(axis=1)])
        return self.intercepts[points], self.sds[points], (etas - self.intercepts[points]).T

    def leave_one_out(self):
        """Each count's log CPO and P(Y < y)."""
        predictive = (self.posterior[:, None] / self.evidence).T @ self.population
        results = []
        for (group, member), count in np.ndenumerate(self.counts):
            density = predictive[group] * np.delete(self.pmf[group], member, axis=0).prod(axis=0)
            density /= density.sum()
            below = stats.poisson.cdf(count - 1, np.exp(_ETAS))
            results.append((np.log(density @ self.pmf[group, member]), density @ below))
        return np.transpose(results)

    def new_group(self, count):
        """The log predictive density of a count in a further group."""
        density = self.posterior @ self.population
        return np.log(density @ stats.poisson.pmf(count, np.exp(_ETAS)) / density.sum())
