/** Refuse what no family takes. */
void check_counts(array[] int y, vector eta, real dispersion) {
  if (size(y) != rows(eta)) reject("there are ", size(y), " counts, but ", rows(eta), " predictors");
  if (min(y) < 0) reject("counts must not be negative, but one is ", min(y));
  if (is_nan(sum(eta)) || is_inf(sum(eta))) reject("the predictors must be finite");
  if (!(dispersion > 0) || is_inf(dispersion))
    reject("the dispersion must be positive and finite, but is ", dispersion);
}

/** Sorted counts that share one dispersion, as runs {count, 1, rows}. */
array[,] int runs_of(array[] int sorted) {
  array[size(sorted), 3] int runs;
  int n = 0;
  for (y in sorted) {
    if (n == 0 || runs[max(n, 1), 1] != y) {
      n += 1;
      runs[n] = {y, 1, 0};
    }
    runs[n, 3] += 1;
  }
  return runs[:n];
}

/**
 * log P(low <= Y < beyond) in any family, from the log odds of Y >= low and of Y >= beyond.
 * Those are +infinity where low is 0, and -infinity where the range has no end.
 */
real log_between(real low, real beyond) {
  if (is_inf(beyond)) return log_inv_logit(low);
  if (is_inf(low)) return log1m_inv_logit(beyond);
  return log_inv_logit(low) + log1m_inv_logit(beyond) + log1m_exp(beyond - low);
}

/** The same for many ranges, given by their ends' positions in `odds`. */
vector log_between(vector odds, array[] int low, array[] int beyond) {
  vector[size(low)] log_p;
  for (i in 1:size(low)) log_p[i] = log_between(odds[low[i]], odds[beyond[i]]);
  return log_p;
}
