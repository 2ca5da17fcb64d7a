/**
 * Half-normal prior for a scale.
 *
 * @param value the scale sigma
 * @param constants the normal's standard deviation
 */
real half_normal_lpdf(real value, data vector constants) {
  return log(sqrt(2 / pi()) / constants[1]) - 0.5 * square(value / constants[1]);
}
