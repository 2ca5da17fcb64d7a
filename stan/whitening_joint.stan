/**
 * The draw of a group: like draw_singly, for runs of elements that each have a full precision matrix.
 *
 * @param precision The runs' matrices, end to end.
 */
tuple(vector, real) draw(vector pull, vector precision, vector z) {
  int width = num_elements(precision) %/% num_elements(z);
  if (width == 1) {
    return draw_singly(pull, precision, z);
  }
  vector[num_elements(z)] result;
  real log_scale = 0;
  for (run in 1 : num_elements(z) %/% width) {
    int first = (run - 1) * width + 1;
    matrix[width, width] root = cholesky_decompose(symmetrize_from_lower_tri(
      to_matrix(segment(precision, (first - 1) * width + 1, width * width), width, width)));
    vector[width] shifted = mdivide_left_tri_low(root, segment(pull, first, width)) + segment(z, first, width);
    result[first : run * width] = mdivide_right_tri_low(shifted', root)';
    log_scale -= sum(log(diagonal(root)));
  }
  return (result, log_scale);
}
