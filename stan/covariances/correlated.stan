/**
 * The Cholesky factor of the covariance of one group's effects (Lewandowski, Kurowicka and Joe 2009).
 *
 * @param values each effect's sd, then each pair's canonical partial correlation
 */
matrix correlated_factor(vector values, int effects) {
  if (2 * rows(values) != effects * (effects + 1))
    reject("correlated_factor: each effect needs an sd, and each pair a correlation");
  matrix[effects, effects] factor = rep_matrix(0, effects, effects);
  int pair = effects;
  // The diagonal holds the sd that earlier effects leave unexplained.
  for (a in 1 : effects) {
    factor[a, a] = values[a];
  }
  for (a in 1 : effects) {
    for (b in (a + 1) : effects) {
      pair += 1;
      factor[b, a] = values[pair] * factor[b, b];
      factor[b, b] *= sqrt(1 - square(values[pair]));
    }
  }
  return factor;
}

/** Independent groups with correlated effects, up to a constant. u runs through the groups for each effect. */
real correlated_groups_lpdf(vector u, vector values, int effects) {
  int groups = rows(u) %/% effects;
  matrix[effects, effects] factor = correlated_factor(values, effects);
  matrix[effects, groups] standard = mdivide_left_tri_low(factor, to_matrix(u, groups, effects)');
  return -groups * sum(log(diagonal(factor))) - sum(square(standard)) / 2;
}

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
  matrix[effects, effects] factor = correlated_factor(values, effects);
  matrix[effects, effects] inverted = rep_matrix(0, effects, effects);
  vector[rows(values)] weights = rep_vector(0, rows(values));
  real log_det = 0;
  for (a in 1 : effects) {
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
  int pair = effects;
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
