/**
 * A beta distribution stretched over an interval.
 *
 * @param constants the two shapes, then the interval's ends
 */
real stretched_beta_lpdf(real value, data vector constants) {
  real width = constants[4] - constants[3];
  return beta_lpdf((value - constants[3]) / width | constants[1], constants[2]) - log(width);
}
