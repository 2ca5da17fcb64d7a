/** A data matrix times x. The matrix is `dense` if `rows` is empty, and otherwise in compressed sparse rows. */
vector times(data matrix dense, data vector values, data array[] int columns, data array[] int rows,
             vector x) {
  if (size(rows) == 0) {
    return dense * x;
  }
  return csr_matrix_times_vector(size(rows) - 1, num_elements(x), values, columns, rows, x);
}
