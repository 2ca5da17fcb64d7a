/** The negative binomial with mean exp(eta) and variance mean * (1 + phi). Its shape is mean / phi. */
real negative_binomial_1_lpmf(array[] int y, vector eta, real phi) {
  check_counts(y, eta, phi);
  return negative_binomial_1_runs_lpmf(runs_of(y) | eta, phi, ones_vector(size(y)));
}

/** lgamma(r + y) - lgamma(r) for y >= 1, whose value and gradient hold however large or small r is. */
real log_rising(real r, real log_r, int y) {
  if (r > 1000) return (r + (y - 0.5)) * log1p(y / r) + y * (log_r - 1) + (inv(r + y) - inv(r)) / 12;
  if (y > 12) return log_r + lgamma(r + y) - lgamma(r + 1);
  real product = 1;
  for (k in 1:y - 1) product *= r + k;
  return log_r + log(product);
}

/** The weighted sum over rows of log P(Y = count). Rows come in runs {count, position in phi, rows}. */
real negative_binomial_1_runs_lpmf(array[,] int runs, vector eta, vector phi, data vector weight) {
  real total = 0;
  int done = 0;
  vector[rows(phi)] log_phi = log(fmax(phi, 1e-30));
  vector[rows(phi)] log1p_phi = log1p_exp(log_phi);
  for (run in runs) {
    int y = run[1];
    real log_p = log_phi[run[2]] - log1p_phi[run[2]];
    real shared = y * log_p - lgamma(y + 1.0);
    for (i in done + 1:done + run[3]) {
      real log_shape = eta[i] - log_phi[run[2]];
      real shape = exp(log_shape);
      total -= weight[i] * shape * log1p_phi[run[2]];
      if (y > 0) total += weight[i] * (shared + log_rising(shape, log_shape, y));
    }
    done += run[3];
  }
  return total;
}

real negative_binomial_1_runs_lpmf(array[,] int runs, vector eta, real phi, data vector weight) {
  vector[1] phis = rep_vector(phi, 1);
  return negative_binomial_1_runs_lpmf(runs | eta, phis, weight);
}

/**
 * log P(Y >= k) if side is 1, or log P(Y < k) if it is -1, for k >= 2, term by term. It serves near Poisson,
 * where the incomplete beta function loses digits.
 */
real negative_binomial_1_tail(int k, int side, real log_shape, real phi) {
  real r = exp(log_shape);
  real p = phi / (1 + phi);
  int edge = k - (side < 0);
  real total = 1;
  real term = 1;
  int steps = 0;
  while (term > 1e-13 * total) {
    real y = edge + side * 1.0 * steps;
    term *= side > 0 ? p * (r + y) / (y + 1) : y / (p * (r + fmax(y - 1, 0)));
    total += term;
    steps += 1;
  }
  return log_rising(r, log_shape, edge) + edge * log(p) - r * log1p(phi) - lgamma(edge + 1.0) + log(total);
}

/** The log odds of Y >= k, k >= 1, where P(Y >= k) is the incomplete beta function I_p(k, shape). */
real negative_binomial_1_odds(int k, real eta, real phi) {
  real log_shape = eta - log(phi);
  real r = exp(log_shape);
  real log_q = -log1p(phi);
  if (k == 1) return log1m_exp(r * log_q) - r * log_q;
  // At a tiny shape nearly all counts are zero, so the upper tail is the smaller whatever phi is.
  int side = phi < (k + 1.0) / (r + 1) || r < 1e-3 ? 1 : -1;
  real log_tail;
  if (phi < 1e-3) log_tail = negative_binomial_1_tail(k, side, log_shape, phi);
  else if (side > 0) log_tail = log_beta_tail(k, r, -log1p(1 / phi), log_q);
  else log_tail = log_beta_tail(r, k, log_q, -log1p(1 / phi));
  return side * (log_tail - log1m_exp(log_tail));
}

/** The same for each row. eta is held within +-256, which keeps the shape finite. */
vector negative_binomial_1_log_odds(array[,] int runs, vector eta, vector phi) {
  vector[rows(eta)] odds;
  int done = 0;
  for (run in runs) {
    for (i in done + 1:done + run[3])
      odds[i] = negative_binomial_1_odds(run[1], fmin(fmax(eta[i], -256), 256), fmax(phi[run[2]], 1e-30));
    done += run[3];
  }
  return odds;
}

vector negative_binomial_1_log_odds(array[,] int runs, vector eta, real phi) {
  vector[1] phis = rep_vector(phi, 1);
  return negative_binomial_1_log_odds(runs, eta, phis);
}
