/**
 * Penalised-complexity prior for a scale, with P(sigma > u) = a (Simpson et al. 2017).
 *
 * @param value the scale sigma
 * @param constants the rate, -log(a) / u
 */
real pc_scale_lpdf(real value, data vector constants) {
  return log(constants[1]) - constants[1] * value;
}
