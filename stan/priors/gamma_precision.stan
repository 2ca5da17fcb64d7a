/**
 * The density of a scale whose precision 1 / sigma^2 is gamma.
 *
 * @param value the scale sigma
 * @param constants shape, rate
 */
real gamma_precision_lpdf(real value, data vector constants) {
  return log(2) + constants[1] * log(constants[2]) - lgamma(constants[1])
         - (2 * constants[1] + 1) * log(value) - constants[2] * inv_square(value);
}
