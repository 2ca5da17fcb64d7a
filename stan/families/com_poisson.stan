/**
 * The Conway-Maxwell-Poisson distribution by its mean exp(eta): P(Y = y) is proportional to rate^y / y!^nu.
 * nu = 1 is Poisson; above 1 is under-dispersed, and below 1 over-dispersed.
 *
 * Each row's rate is found in plain arithmetic. The derivatives are moments of the count and of its log
 * factorial, and enter through tangent planes, which have the right value and gradient.
 */
real com_poisson_lpmf(array[] int y, vector eta, real nu) {
  check_counts(y, eta, nu);
  return com_poisson_runs_lpmf(runs_of(y) | eta, nu, ones_vector(size(y)));
}

/**
 * How far below and above the mean mu the terms have fallen by exp(-25). These are Bernstein's bounds on
 * Poisson's tails, to the power nu; and no tail outlasts the geometric's.
 */
vector com_poisson_reach(real mu, real nu) {
  real down = sqrt(50 * mu / nu);
  real skew = 25 / (3 * nu);
  return [down + 1, fmin(skew + hypot(skew, down), 25 / log1p(1 / mu)) + 1]';
}

/** What com_poisson_solve gives, from the expansion of the normalising constant at large means. */
vector com_poisson_series(real eta, real mu, real nu) {
  real half = (nu - 1) / 2;
  real first = half * (nu - 2) / (6 * nu * mu);
  real second = half * (nu - 3) / (24 * square(nu * mu));
  real first_by_nu = (1 - 2 / square(nu)) / (12 * mu);
  real second_by_nu = (2 - 3 / nu) / (24 * square(nu * mu));
  real shared = mu * (eta - 1) + (log(2 * pi()) + eta) / 2;
  return [nu * eta + (half - first - 2 * second) / mu,
          nu * shared + (log(nu / (2 * pi())) - eta) / 2 + first + second,
          nu - (half - 2 * first - 6 * second) / mu,
          eta + (0.5 - first_by_nu - 2 * second_by_nu) / mu,
          shared + 0.5 / nu + first_by_nu + second_by_nu]';
}

/**
 * The distribution with the mean mu, as log P(Y = y) = (y - mu) log_rate + level - nu log y!.
 *
 * @return log_rate, level, the derivatives of log_rate in eta and nu, and that of level in nu.
 */
vector com_poisson_solve(real eta, real mu, real nu) {
  if (mu * fmin(nu, 1) >= 2000 && mu >= 2 * nu) return com_poisson_series(eta, mu, nu);
  vector[2] reach = com_poisson_reach(mu, nu);
  real first = floor(fmax(mu - reach[1], 0));
  real last = ceil(mu + reach[2]);
  // A bell that is clear of zero needs little more than one node for each standard deviation.
  real stride = sqrt(mu / nu) / 1.3;
  if (nu * mu > 30 && stride > 1) return com_poisson_balance(mu, nu, even_rule(first, last, stride));
  return com_poisson_balance(mu, nu, summing_rule(first, last));
}

/**
 * The same, from a rule for sums. Newton's method runs on the log ratio of the moments above and below the
 * mean. That is nearly straight, even at a large nu, where the mean itself is a staircase in the rate.
 */
vector com_poisson_balance(real mu, real nu, matrix rule) {
  int n = rows(rule);
  vector[n] excess = rule[:, 1] - mu;
  vector[n] log_factorial = lgamma(rule[:, 1] + 1);
  vector[n] term;
  real log_rate = -log1p(1 / mu) + fmin(nu, 1) * log1p(mu) + fmax(nu - 1, 0) * log1p(floor(mu));
  real peak;
  for (iteration in 1:50) {
    term = log_rate * excess - nu * log_factorial;
    peak = max(term);
    term = rule[:, 2] .* exp(term - peak);
    real upper_first = 0;
    real lower_first = 0;
    real upper_second = 0;
    real lower_second = 0;
    for (k in 1:n) {
      real moment = term[k] * excess[k];
      if (excess[k] > 0) {
        upper_first += moment;
        upper_second += moment * excess[k];
      } else {
        lower_first -= moment;
        lower_second += moment * excess[k];
      }
    }
    real imbalance = log(upper_first / lower_first);
    if (is_inf(imbalance) || is_nan(imbalance)) break;
    log_rate -= imbalance / (upper_second / upper_first + lower_second / lower_first);
    if (abs(imbalance) < 1e-6) break;
  }
  // The terms are one small step behind the rate. The level is stationary there, and so is the regression
  // of the log factorial on the count.
  real total = sum(term);
  real drift = dot_product(term, excess) / total;
  real centre = dot_product(term, log_factorial) / total;
  vector[n] spread = term .* (excess - drift) / total;
  real variance = dot_product(spread, excess);
  real by_nu = dot_product(spread, log_factorial - centre) / variance;
  return [log_rate, -peak - log(total), mu / variance, by_nu, centre - by_nu * drift]';
}

/** log P(Y = count) and its derivatives in eta and log nu, from the count's excess over the mean. */
vector com_poisson_term(real excess, real log_factorial, real nu, vector solved) {
  return [excess * solved[1] + solved[2] - nu * log_factorial,
          excess * solved[3],
          nu * (excess * solved[4] + solved[5] - log_factorial)]';
}

/** The log odds of Y >= k, k >= 1, and their derivatives in eta and log nu, by summing the smaller tail. */
vector com_poisson_tail(real k, real mu, real nu, vector solved) {
  int side = k > mu + 0.5 ? 1 : -1;
  real edge = side > 0 ? k : k - 1;
  // The pmf is log-concave, so the terms fall at least as fast as they do at the edge.
  real fall = side * (nu * log(edge + (side > 0)) - solved[1]);
  real reach = ceil(fmin(com_poisson_reach(mu, nu)[side > 0 ? 2 : 1], 25 / fmax(fall, 1e-300)));
  return side * com_poisson_odds(side > 0 ? summing_rule(edge, edge + reach)
                                          : summing_rule(fmax(edge - reach, 0), edge), mu, nu, solved);
}

/** The log odds of the counts that a rule sums, and their derivatives in eta and log nu. */
vector com_poisson_odds(matrix rule, real mu, real nu, vector solved) {
  vector[rows(rule)] log_factorial = lgamma(rule[:, 1] + 1);
  vector[rows(rule)] term = solved[1] * (rule[:, 1] - rule[1, 1]) - nu * log_factorial;
  real peak = max(term);
  term = rule[:, 2] .* exp(term - peak);
  real total = sum(term);
  vector[3] result = com_poisson_term(dot_product(term, rule[:, 1]) / total - mu,
                                      dot_product(term, log_factorial) / total, nu, solved);
  real log_tail = fmin((rule[1, 1] - mu) * solved[1] + solved[2] + peak + log(total), -1e-15);
  result /= -expm1(log_tail);
  result[1] = log_tail - log1m_exp(log_tail);
  return result;
}

/**
 * For each of n rows: log P(Y = count), or with `tails` the log odds of Y >= count; then its derivatives in
 * eta and log nu. All the arguments are data, so Stan tracks no gradients within.
 *
 * @param runs {count, position in nu, rows}.
 * @param words The rows' eta, then log nu.
 */
matrix com_poisson_planes(array[,] int runs, array[,] int words, int n, int tails) {
  vector[size(words[1])] at = value_of_words(words);
  matrix[3, n] planes;
  int done = 0;
  for (run in runs) {
    real nu = exp(at[n + run[2]]);
    real log_factorial = lgamma(run[1] + 1.0);
    for (i in done + 1:done + run[3]) {
      // A whole mean moves up by a rounding error, which keeps the variance from underflowing at a large nu.
      real mu = exp(at[i]);
      if (mu == floor(mu)) mu *= 1 + 3e-16;
      vector[5] solved = com_poisson_solve(at[i], mu, nu);
      planes[:, i] = tails ? com_poisson_tail(run[1], mu, nu, solved)
                           : com_poisson_term(run[1] - mu, log_factorial, nu, solved);
    }
    done += run[3];
  }
  return planes;
}

/** Those values with their gradients. log nu is held within +-30. */
vector com_poisson_rows(array[,] int runs, vector eta, vector nu, int tails) {
  int n = rows(eta);
  if (!(min(nu) > 0)) reject("COM-Poisson: nu must be positive, but is ", min(nu));
  vector[n + rows(nu)] x = append_row(eta, fmin(fmax(log(nu), -30), 30));
  array[2, rows(x)] int words = value_in_words(x, 1e10);
  matrix[3, n] planes = com_poisson_planes(runs, words, n, tails);
  vector[rows(x)] shift = x - value_of_words(words);
  vector[n] values;
  int done = 0;
  for (run in runs) {
    for (i in done + 1:done + run[3])
      values[i] = planes[1, i] + planes[2, i] * shift[i] + planes[3, i] * shift[n + run[2]];
    done += run[3];
  }
  return values;
}

/** The weighted sum of log P(Y = count) over the rows. */
real com_poisson_runs_lpmf(array[,] int runs, vector eta, vector nu, data vector weight) {
  return dot_product(weight, com_poisson_rows(runs, eta, nu, 0));
}

real com_poisson_runs_lpmf(array[,] int runs, vector eta, real nu, data vector weight) {
  vector[1] nus = rep_vector(nu, 1);
  return com_poisson_runs_lpmf(runs | eta, nus, weight);
}

/** For each row, the log odds of Y >= count, count >= 1. They hold both tails to full relative accuracy. */
vector com_poisson_log_odds(array[,] int runs, vector eta, vector nu) {
  return com_poisson_rows(runs, eta, nu, 1);
}

vector com_poisson_log_odds(array[,] int runs, vector eta, real nu) {
  vector[1] nus = rep_vector(nu, 1);
  return com_poisson_log_odds(runs, eta, nus);
}
