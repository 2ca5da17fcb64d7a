/** x near zero, levelling off at 6, so that a linear approximation is not followed far into a tail. */
vector levelled(vector x) {
  vector[num_elements(x)] y;
  for (i in 1 : num_elements(x)) {
    y[i] = x[i] * pow(1 + square(square(x[i] / 6)), -0.25);
  }
  return y;
}

/**
 * Shift and scale z to have mean pull / precision and that precision, element by element.
 *
 * @return The result and the log Jacobian.
 */
tuple(vector, real) draw_singly(vector pull, vector precision, vector z) {
  // An estimated precision can dip below zero, and any scale gives a valid change of variables.
  vector[num_elements(z)] scale = inv_sqrt(abs(precision));
  vector[num_elements(z)] result = scale .* (scale .* pull + z);
  return (result, sum(log(scale)));
}

/**
 * The coefficients that z stands for, and the log Jacobian.
 *
 * Step s multiplies the range reads[s] of a working vector by a stored matrix, and puts the result in the
 * range writes[s]. Where width[s] is positive, that result is first added to the pull on the next directions,
 * and replaced by their `draw`, which the program defines. A matrix is some columns of `dense` or, if it has none, compressed sparse rows.
 */
tuple(vector, real) unwhiten(vector z, vector aim, vector inflation, vector precision,
                             data array[,] int reads, data array[,] int writes, data array[] int width,
                             data array[,] int stored, data matrix dense, data vector values,
                             data array[] int columns, data array[] int starts, data array[] int slot) {
  vector[size(slot)] work = zeros_vector(size(slot));
  real log_jacobian = 0;
  int drawn = 0;
  int used = 0;
  for (s in 1 : size(width)) {
    int n = writes[s, 2] - writes[s, 1] + 1;
    int m = reads[s, 2] - reads[s, 1] + 1;
    vector[m] input = work[reads[s, 1] : reads[s, 2]];
    vector[n] result;
    if (stored[s + 1, 1] > stored[s, 1]) {
      result = block(dense, 1, stored[s, 1], n, m) * input;
    } else {
      result = csr_matrix_times_vector(n, m, values[stored[s, 2] : stored[s + 1, 2] - 1],
                                       columns[stored[s, 2] : stored[s + 1, 2] - 1],
                                       starts[stored[s, 3] : stored[s + 1, 3] - 1], input);
    }
    if (width[s] > 0) {
      vector[n] pull = (aim[drawn + 1 : drawn + n] + result) ./ inflation[drawn + 1 : drawn + n];
      vector[n * width[s]] own_precision = precision[used + 1 : used + n * width[s]];
      vector[n] own_z = z[drawn + 1 : drawn + n];
      real log_scale;
      (result, log_scale) = draw(pull, own_precision, own_z);
      log_jacobian += log_scale;
      drawn += n;
      used += n * width[s];
    }
    work[writes[s, 1] : writes[s, 2]] = result;
  }
  vector[size(slot)] coefficients = work[slot];
  return (coefficients, log_jacobian);
}

/**
 * Like draw_singly, for runs of elements that each have a full precision matrix.
 *
 * @param precision The runs' matrices, end to end.
 */
tuple(vector, real) draw_jointly(vector pull, vector precision, vector z) {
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
