/** Each row's count, from runs {count, position of a dispersion, rows}. */
vector counts_of(array[,] int runs) {
  vector[sum(runs[:, 3])] counts;
  int done = 0;
  for (run in runs) {
    counts[done + 1:done + run[3]] = rep_vector(run[1], run[3]);
    done += run[3];
  }
  return counts;
}

/** The weighted sum over rows of Poisson's log P(Y = count), with mean exp(eta), less the constant log count!. */
real poisson_runs_lpmf(array[,] int runs, vector eta, data vector weight) {
  if (rows(eta) == 0) return 0;
  return dot_product(weight .* counts_of(runs), eta) - dot_product(weight, exp(eta));
}

/** For each row, the log odds of Y >= count, count >= 1. Poisson is the gamma-count with alpha = 1. */
vector poisson_log_odds(array[,] int runs, vector eta) {
  return gamma_count_log_odds(runs, eta, 1.0, rep_matrix(0, 0, 0));
}
