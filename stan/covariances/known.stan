/**
 * A penalty that is the precision itself.
 *
 * @param values none
 * @param constants the penalty's log determinant
 * @return the penalty's weight, and the precision's log determinant
 */
tuple(vector, real) known_covariance(vector values, data vector constants) {
  vector[1] weights = rep_vector(1, 1);
  real log_det = constants[1];
  return (weights, log_det);
}
