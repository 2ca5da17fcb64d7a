/**
 * Prior that shrinks the negative binomial to Poisson: 1 / sqrt(shape) is exponential.
 *
 * @param value the shape
 * @param constants the exponential's rate
 */
real pc_shape_lpdf(real value, data vector constants) {
  return log(constants[1] / 2) - 1.5 * log(value) - constants[1] * inv_sqrt(value);
}
