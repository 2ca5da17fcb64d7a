/**
 * Map free values into their supports, whose lower ends are finite.
 *
 * @return The values, and the log Jacobian up to a constant.
 */
tuple(vector, real) within_bounds(vector free, data array[,] real support) {
  vector[num_elements(free)] value;
  real log_slope = 0;
  for (i in 1 : num_elements(free)) {
    if (is_inf(support[i, 2])) {
      value[i] = support[i, 1] + exp(free[i]);
      log_slope += free[i];
    } else {
      value[i] = support[i, 1] + (support[i, 2] - support[i, 1]) * inv_logit(free[i]);
      log_slope += free[i] - 2 * log1p_exp(free[i]);
    }
  }
  return (value, log_slope);
}
