/** The prior that shrinks the negative binomial to Poisson: 1 / sqrt(shape) is exponential with this rate. */
real pc_shape_lpdf(real shape, real rate) {
  if (!(shape > 0 && rate > 0)) reject("pc_shape_lpdf: every argument must be positive");
  return log(rate / 2) - 1.5 * log(shape) - rate * inv_sqrt(shape);
}
