/** A data matrix in compressed sparse rows, times x. */
vector sparse_times(data vector values, data array[] int columns, data array[] int rows, vector x) {
  if (rows(values) == 0) {
    return zeros_vector(size(rows) - 1);
  }
  return csr_matrix_times_vector(size(rows) - 1, num_elements(x), values, columns, rows, x);
}

/** A data matrix times x. The matrix is `dense` if `rows` is empty, and otherwise sparse. */
vector times(data matrix dense, data vector values, data array[] int columns, data array[] int rows,
             vector x) {
  if (size(rows) == 0) {
    return dense * x;
  }
  return sparse_times(values, columns, rows, x);
}
