/**
 * One half of BYM2: a penalty over sd^2 mix if it is structured, and over sd^2 (1 - mix) if not.
 *
 * @param values sd and mix
 * @param constants the penalty's rank, its log determinant, and 1 if it is structured
 * @return the penalty's weight, and the precision's log determinant
 */
tuple(vector, real) variance_share_covariance(vector values, data vector constants) {
  real variance = square(values[1]) * (constants[3] == 1 ? values[2] : 1 - values[2]);
  vector[1] weights = rep_vector(inv(variance), 1);
  real log_det = constants[2] - constants[1] * log(variance);
  return (weights, log_det);
}
