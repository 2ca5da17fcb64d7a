/**
 * Normal prior.
 *
 * @param value a coefficient
 * @param constants mean, standard deviation
 */
real normal_prior_lpdf(real value, data vector constants) {
  return normal_lpdf(value | constants[1], constants[2]);
}
