/**
 * For each of n rows, the tangent plane to the log odds of Y >= count: its intercept, and its slopes in
 * eta and log alpha.
 *
 * @param at The rows' eta, then log alpha.
 */
matrix gamma_count_tail_planes(array[,] int runs, vector at, int n) {
  matrix[3, n] planes;
  int done = 0;
  for (run in runs) {
    real log_alpha = at[n + run[2]];
    real alpha = exp(log_alpha);
    vector[run[3]] eta = segment(at, done + 1, run[3]);
    matrix[3, run[3]] tail = gamma_count_tail(run[1], alpha, eta);
    for (i in 1:run[3]) {
      planes[1, done + i] = tail[1, i] - tail[2, i] * eta[i] - tail[3, i] * log_alpha;
      planes[2, done + i] = tail[2, i];
      planes[3, done + i] = tail[3, i];
    }
    done += run[3];
  }
  return planes;
}

matrix gamma_count_tail_planes(array[,] int runs, array[,] int words, int n) {
  vector[size(words[1])] at = value_of_words(words);
  return gamma_count_tail_planes(runs, at, n);
}

/** For each row, the log odds of Y >= count, count >= 1. They hold both tails to full relative accuracy. */
vector gamma_count_log_odds(array[,] int runs, vector eta, vector alpha) {
  int n = rows(eta);
  vector[n + rows(alpha)] x = append_row(eta, log(alpha));
  real stiffness = gamma_count_stiffness(runs, alpha);
  array[2, rows(x)] int words = value_in_words(x, stiffness);
  matrix[3, n] planes = gamma_count_tail_planes(runs, words, n);
  vector[n] odds;
  int done = 0;
  for (run in runs) {
    for (i in done + 1:done + run[3])
      odds[i] = planes[1, i] + planes[2, i] * x[i] + planes[3, i] * x[n + run[2]];
    done += run[3];
  }
  return odds;
}

vector gamma_count_log_odds(array[,] int runs, vector eta, real alpha) {
  vector[1] alphas = rep_vector(alpha, 1);
  return gamma_count_log_odds(runs, eta, alphas);
}
