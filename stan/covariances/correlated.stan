/**
 * Independent groups, each with several correlated effects. The penalties are the squares of each
 * effect, then the squared sums of each pair a < b.
 *
 * @param values each effect's sd, then each pair's canonical partial correlation
 * @param constants the numbers of effects and of groups
 * @return the penalties' weights, and the precision's log determinant
 */
tuple(vector, real) correlated_covariance(vector values, data vector constants) {
  int effects = to_int(constants[1]);
  // The covariance's Cholesky factor. Its diagonal holds the sd that earlier effects leave unexplained.
  matrix[effects, effects] factor = rep_matrix(0, effects, effects);
  matrix[effects, effects] inverted = rep_matrix(0, effects, effects);
  vector[rows(values)] weights = rep_vector(0, rows(values));
  real log_det = 0;
  int pair = effects;
  for (a in 1 : effects) {
    factor[a, a] = values[a];
  }
  for (a in 1 : effects) {
    for (b in (a + 1) : effects) {
      pair += 1;
      factor[b, a] = values[pair] * factor[b, b];
      factor[b, b] *= sqrt(1 - square(values[pair]));
    }
    log_det -= 2 * constants[2] * log(factor[a, a]);
  }
  // The matrices are tiny, and scalar loops compile much faster than Stan's solvers.
  for (a in 1 : effects) {
    for (b in a : effects) {
      real remainder = a == b;
      for (k in a : (b - 1)) {
        remainder -= factor[b, k] * inverted[k, a];
      }
      inverted[b, a] = remainder / factor[b, b];
      weights[a] += square(inverted[b, a]);
    }
  }
  pair = effects;
  for (a in 1 : effects) {
    for (b in (a + 1) : effects) {
      pair += 1;
      for (k in b : effects) {
        weights[pair] += inverted[k, a] * inverted[k, b];
      }
      weights[a] -= weights[pair];
      weights[b] -= weights[pair];
    }
  }
  return (weights, log_det);
}
