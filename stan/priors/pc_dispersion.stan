/**
 * Penalised-complexity prior that shrinks the gamma-count to Poisson.
 *
 * With R the ratio of the two waiting times' rates, the distance from Poisson is
 *   d^2 = 2 ((alpha - 1) digamma(alpha) - lgamma(alpha) + log(R) - alpha (1 - 1 / R)),
 * and the density is (rate / 2) exp(-rate (d - d_min)) |d'|.
 *
 * @param value the dispersion alpha
 * @param constants rate, 1 - 1 / R, log(R) - (1 - 1 / R), d_min
 */
real pc_dispersion_lpdf(real value, data vector constants) {
  real shift = value - 1;
  real quotient;  // d^2 / (alpha - 1)^2 at R = 1
  real d;
  real slope;
  if (abs(shift) < 0.01) {
    // The direct form is 0 / 0 at alpha = 1. Term k is 2 (1 - 1 / k) zeta(k) (1 - alpha)^(k - 2).
    quotient = 1.6449340668482264 + shift * (-1.6027425375461257 + shift * (1.6234848505667072
               + shift * (-1.659084408229392 + shift * (1.6955717699740822
               + shift * (-1.7285987612261537 + shift * 1.7571353733464026)))));
  } else {
    quotient = 2 * (digamma(value) - lgamma(value) / shift) / shift;
  }
  if (constants[2] == 0) {
    d = abs(shift) * sqrt(quotient);
    slope = trigamma(value) / sqrt(quotient);
  } else {
    d = sqrt(abs(shift * (shift * quotient - 2 * constants[2]) + 2 * constants[3]));
    slope = abs(shift * trigamma(value) - constants[2]) / d;
  }
  return log(slope * constants[1] / 2) - constants[1] * (d - constants[4]);
}
