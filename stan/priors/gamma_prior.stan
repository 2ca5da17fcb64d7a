/**
 * Gamma prior.
 *
 * @param value a dispersion parameter
 * @param constants shape, rate
 */
real gamma_prior_lpdf(real value, data vector constants) {
  return gamma_lpdf(value | constants[1], constants[2]);
}
