/**
 * For each of n rows, the tangent plane to the log odds of Y >= count: its intercept, and its slopes in
 * eta and log alpha.
 *
 * @param words The rows' eta, then log alpha.
 */
matrix gamma_count_tail_planes(array[,] int runs, array[,] int words, int n, data matrix link) {
  vector[size(words[1])] at = value_of_words(words);
  matrix[n, 3] rate = gamma_count_log_rates(runs, at, n, link);
  matrix[3, n] planes;
  int done = 0;
  for (run in runs) {
    real log_alpha = at[n + run[2]];
    real held = gamma_count_held(log_alpha, link);
    vector[run[3]] log_rate = sub_col(rate, done + 1, 1, run[3]);
    matrix[3, run[3]] tail = gamma_count_tail(run[1], exp(held), log_rate);
    for (i in 1:run[3]) {
      int row = done + i;
      planes[2, row] = tail[2, i] * rate[row, 2];
      planes[3, row] = (held == log_alpha) * (tail[3, i] + tail[2, i] * rate[row, 3]);
      planes[1, row] = tail[1, i] - planes[2, row] * at[row] - planes[3, row] * log_alpha;
    }
    done += run[3];
  }
  return planes;
}

/** For each row, the log odds of Y >= count, count >= 1. They hold both tails to full relative accuracy. */
vector gamma_count_log_odds(array[,] int runs, vector eta, vector alpha, data matrix link) {
  int n = rows(eta);
  vector[n + rows(alpha)] x = append_row(eta, log(alpha));
  real stiffness = gamma_count_stiffness(runs, alpha);
  array[2, rows(x)] int words = value_in_words(x, stiffness);
  matrix[3, n] planes = gamma_count_tail_planes(runs, words, n, link);
  vector[n] odds;
  int done = 0;
  for (run in runs) {
    for (i in done + 1:done + run[3])
      odds[i] = planes[1, i] + planes[2, i] * x[i] + planes[3, i] * x[n + run[2]];
    done += run[3];
  }
  return odds;
}

vector gamma_count_log_odds(array[,] int runs, vector eta, real alpha, data matrix link) {
  vector[1] alphas = rep_vector(alpha, 1);
  return gamma_count_log_odds(runs, eta, alphas, link);
}
