/**
 * A data matrix with `height` rows, times x. The matrix is in compressed sparse rows or, if `rows` is
 * empty, dense by column.
 */
vector times(int height, data vector values, data array[] int columns, data array[] int rows, vector x) {
  if (size(rows) == 0) {
    return to_matrix(values, height, num_elements(x)) * x;
  }
  return csr_matrix_times_vector(height, num_elements(x), values, columns, rows, x);
}
