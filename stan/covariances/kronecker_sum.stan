/**
 * A tensor product's two penalties, each over its own sd^2. They share their eigenvectors.
 *
 * @param values each margin's sd
 * @param constants a constant of the log determinant, then the eigenvalues of each penalty
 * @return the penalties' weights, and the precision's log determinant
 */
tuple(vector, real) kronecker_sum_covariance(vector values, data vector constants) {
  int n = (rows(constants) - 1) %/% 2;
  vector[2] weights = inv_square(values);
  real log_det = constants[1];
  for (k in 1 : n) {
    log_det += log(weights[1] * constants[1 + k] + weights[2] * constants[1 + n + k]);
  }
  return (weights, log_det);
}
