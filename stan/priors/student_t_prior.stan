/**
 * Student's t prior.
 *
 * @param value a coefficient
 * @param constants degrees of freedom, location, scale
 */
real student_t_prior_lpdf(real value, data vector constants) {
  return student_t_lpdf(value | constants[1], constants[2], constants[3]);
}
