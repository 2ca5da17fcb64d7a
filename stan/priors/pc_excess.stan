/** The prior that shrinks a variance of (1 + phi) times the mean to Poisson's: log(1 + phi) is exponential. */
real pc_excess_lpdf(real phi, real rate) {
  if (!(phi >= 0 && rate > 0)) reject("pc_excess_lpdf: phi must not be negative, and rate must be positive");
  return log(rate) - (rate + 1) * log1p(phi);
}
