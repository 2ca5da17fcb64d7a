/** For each row, the log odds of Y >= count, count >= 1. They hold both tails to full relative accuracy. */
vector gamma_count_log_odds(array[,] int runs, vector eta, vector alpha) {
  int n = rows(eta);
  vector[n + rows(alpha)] x = append_row(eta, log(alpha));
  real stiffness = gamma_count_stiffness(runs, alpha);
  array[2, rows(x)] int words = value_in_words(x, stiffness);
  matrix[3, n] planes = gamma_count_tangent(runs, words, n, 1);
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
