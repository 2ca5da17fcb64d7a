/**
 * Half-Cauchy prior for a scale.
 *
 * @param value the scale sigma
 * @param constants the Cauchy's scale
 */
real half_cauchy_lpdf(real value, data vector constants) {
  return log(2 / (pi() * constants[1])) - log1p(square(value / constants[1]));
}
