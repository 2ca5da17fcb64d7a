/**
 * The density of a scale whose precision 1 / sigma^2 is uniform.
 *
 * @param value the scale sigma, declared between 1 / sqrt(high) and 1 / sqrt(low)
 * @param constants low, high
 */
real uniform_precision_lpdf(real value, data vector constants) {
  return log(2 / (constants[2] - constants[1])) - 3 * log(value);
}
