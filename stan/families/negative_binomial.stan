/**
 * The weighted sum over rows of the negative binomial's log P(Y = count), with mean exp(eta) and
 * variance mean + mean^2 / shape. Rows come in runs {count, position in shape, rows}, which share
 * their gamma functions.
 */
real negative_binomial_runs_lpmf(array[,] int runs, vector eta, vector shape, data vector weight) {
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

real negative_binomial_runs_lpmf(array[,] int runs, vector eta, real shape, data vector weight) {
  vector[1] shapes = rep_vector(shape, 1);
  return negative_binomial_runs_lpmf(runs | eta, shapes, weight);
}

/**
 * The log of the regularised incomplete beta function I_x(a, b), for x < (a + 1) / (a + b + 2), by its
 * continued fraction (DLMF 8.17.22) in Steed's form. Stan's inc_beta underflows and has slow gradients.
 */
real log_beta_tail(real a, real b, real log_x, real log1m_x) {
  real x = exp(log_x);
  real fraction = 1;
  real change = 1;
  real ratio = 1;
  // The size of `change`, but for the factor b - m: at a whole b that ends the fraction, not its derivative.
  real remaining = 1;
  int j = 0;
  while (remaining > 1e-12 * fraction && j < 100000) {
    j += 1;
    int m = j %/% 2;
    real factor = j % 2 ? -(a + m) * (a + b + m) : m * (b - m);
    real term = factor * x * ratio / ((a + (j - 1)) * (a + j));
    ratio = inv(1 + term);
    change *= -term * ratio;
    fraction += change;
    if (j % 2 || abs(b - m) > 0.5) remaining *= abs(term * ratio);
  }
  return a * log_x + b * log1m_x - log(a) - lbeta(a, b) + log(fraction);
}

/** For each row, the log odds of Y >= count, count >= 1, where P(Y >= k) = I_p(k, shape). */
vector negative_binomial_log_odds(array[,] int runs, vector eta, vector shape) {
  vector[rows(eta)] odds;
  int done = 0;
  for (run in runs) {
    real k = run[1];
    // Beyond this the distribution is Poisson, and the fraction would only lose digits.
    real r = fmin(shape[run[2]], 1e11);
    real log_r = log(r);
    for (i in done + 1:done + run[3]) {
      real logit_p = eta[i] - log_r;
      real log_q = log1m_inv_logit(logit_p);
      real log_p = log_inv_logit(logit_p);
      if (k == 1 && logit_p > -600) {
        odds[i] = log1m_exp(r * log_q) - r * log_q;
      } else if (logit_p < log((k + 1) / (r + 1))) {
        real log_above = log_beta_tail(k, r, log_p, log_q);
        odds[i] = log_above - log1m_exp(log_above);
      } else {
        real log_below = log_beta_tail(r, k, log_q, log_p);
        odds[i] = log1m_exp(log_below) - log_below;
      }
    }
    done += run[3];
  }
  return odds;
}

vector negative_binomial_log_odds(array[,] int runs, vector eta, real shape) {
  vector[1] shapes = rep_vector(shape, 1);
  return negative_binomial_log_odds(runs, eta, shapes);
}
