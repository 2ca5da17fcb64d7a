/**
 * Penalised-complexity prior that shrinks the gamma-count to Poisson.
 *
 * With R the ratio of the two waiting times' rates, the distance from Poisson is
 *   d^2 = 2 ((alpha - 1) digamma(alpha) - lgamma(alpha) + log(R) - alpha (1 - 1 / R)),
 * and the density is (rate / 2) exp(-rate (d - d_min)) |d'|.
 *
 * @param d_min The least distance, which is 0 if the ratio is 1.
 */
real pc_dispersion_lpdf(real alpha, real rate, real ratio, real d_min) {
  if (!(alpha > 0 && rate > 0 && ratio > 0)) reject("pc_dispersion_lpdf: alpha, rate and ratio must be positive");
  real tilt = 1 - 1 / ratio;
  real shift = alpha - 1;
  real quotient;  // d^2 / (alpha - 1)^2 at R = 1
  real d;
  real slope;
  if (abs(shift) < 0.01) {
    // The direct form is 0 / 0 at alpha = 1. Term k is 2 (1 - 1 / k) zeta(k) (1 - alpha)^(k - 2).
    quotient = 1.6449340668482264 + shift * (-1.6027425375461257 + shift * (1.6234848505667072
               + shift * (-1.659084408229392 + shift * (1.6955717699740822
               + shift * (-1.7285987612261537 + shift * 1.7571353733464026)))));
  } else {
    quotient = 2 * (digamma(alpha) - lgamma(alpha) / shift) / shift;
  }
  if (tilt == 0) {
    d = abs(shift) * sqrt(quotient);
    slope = trigamma(alpha) / sqrt(quotient);
  } else {
    d = sqrt(abs(shift * (shift * quotient - 2 * tilt) + 2 * (log(ratio) - tilt)));
    slope = abs(shift * trigamma(alpha) - tilt) / d;
  }
  return log(slope * rate / 2) - rate * (d - d_min);
}
