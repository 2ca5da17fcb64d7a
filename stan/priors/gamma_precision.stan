/** The density of a scale sigma whose precision 1 / sigma^2 is gamma. */
real gamma_precision_lpdf(real sigma, real shape, real rate) {
  if (!(sigma > 0 && shape > 0 && rate > 0)) reject("gamma_precision_lpdf: every argument must be positive");
  return log(2) + shape * log(rate) - lgamma(shape) - (2 * shape + 1) * log(sigma) - rate * inv_square(sigma);
}
