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

/** The same process, written as a density. */
real ar1_lpdf(vector u, real sigma, real rho) {
  if (!(abs(rho) < 1)) reject("ar1_lpdf: rho must lie between -1 and 1, but is ", rho);
  return normal_lpdf(u[1] | 0, sigma) + normal_lpdf(u[2:] | rho * u[:rows(u) - 1], sigma * sqrt(1 - square(rho)));
}
