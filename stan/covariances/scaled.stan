/**
 * A penalty over sd^2.
 *
 * @param values sd
 * @param constants the penalty's rank and log determinant
 * @return the penalty's weight, and the precision's log determinant
 */
tuple(vector, real) scaled_covariance(vector values, data vector constants) {
  vector[1] weights = rep_vector(inv_square(values[1]), 1);
  real log_det = constants[2] - 2 * constants[1] * log(values[1]);
  return (weights, log_det);
}
