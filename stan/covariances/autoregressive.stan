/**
 * A stationary AR(1). Its penalties are the squared differences, the squares, and the squares of both ends.
 *
 * @param values the marginal sd, and rho
 * @param constants the number of steps
 * @return the penalties' weights, and the precision's log determinant
 */
tuple(vector, real) autoregressive_covariance(vector values, data vector constants) {
  real rho = values[2];
  real common = inv(square(values[1]) * (1 + rho));
  vector[3] weights = [common * rho / (1 - rho), common * (1 - rho), common * rho]';
  real log_det = -2 * constants[1] * log(values[1]) - (constants[1] - 1) * log1m(square(rho));
  return (weights, log_det);
}
