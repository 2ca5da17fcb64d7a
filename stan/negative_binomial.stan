/**
 * The weighted sum over rows of the negative binomial's log P(Y = count), with mean exp(eta) and
 * variance mean + mean^2 / shape. Rows come in runs {count, position in shape, rows}, which share
 * their gamma functions.
 */
real negative_binomial_lpmf(array[,] int runs, vector eta, vector shape, data vector weight) {
  real total = 0;
  int done = 0;
  vector[rows(shape)] log_shape = log(shape);
  for (run in runs) {
    int y = run[1];
    real r = shape[run[2]];
    vector[run[3]] log_odds = eta[done + 1:done + run[3]] - log_shape[run[2]];
    total -= (y + r) * dot_product(weight[done + 1:done + run[3]], log1p_exp(log_odds));
    if (y > 0)
      total += y * dot_product(weight[done + 1:done + run[3]], log_odds)
               - sum(weight[done + 1:done + run[3]]) * (lbeta(y, r) + log(y));
    done += run[3];
  }
  return total;
}

real negative_binomial_lpmf(array[,] int runs, vector eta, real shape, data vector weight) {
  vector[1] shapes = rep_vector(shape, 1);
  return negative_binomial_lpmf(runs | eta, shapes, weight);
}
