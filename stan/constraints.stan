/** Householder's unit vectors, whose reflections turn the first axes into the span of the constraints. */
matrix reflections(matrix constraints) {
  matrix[cols(constraints), rows(constraints)] rest = constraints';
  matrix[rows(rest), cols(rest)] mirrors = rep_matrix(0, rows(rest), cols(rest));
  for (j in 1:cols(rest)) {
    mirrors[j:, j] = rest[j:, j];
    mirrors[j, j] += (rest[j, j] < 0 ? -1 : 1) * norm2(rest[j:, j]);
    if (norm2(mirrors[:, j]) == 0) reject("reflections: the constraints must be independent");
    mirrors[:, j] /= norm2(mirrors[:, j]);
    rest -= 2 * mirrors[:, j] * (mirrors[:, j]' * rest);
  }
  return mirrors;
}

/** The coefficients that meet some constraints, by an orthonormal map from the values that are left free. */
vector constrained(vector free, data matrix mirrors) {
  vector[rows(mirrors)] u = append_row(zeros_vector(cols(mirrors)), free);
  for (j in reverse(linspaced_int_array(cols(mirrors), 1, cols(mirrors))))
    u -= 2 * dot_product(mirrors[:, j], u) * mirrors[:, j];
  return u;
}
