/** log P(Z > z) for standard normal Z and z >= 0. The gradient of Stan's normal_lccdf is approximate. */
real log_normal_tail(real z) {
  if (z < 30) return log(erfc(z / sqrt2()) / 2);
  real s = inv_square(z);
  return -square(z) / 2 - log(z * sqrt(2 * pi())) + log1m(s * (1 - 3 * s * (1 - 5 * s)));
}

/** The log odds of Y >= k, where Y = floor(exp(normal(eta, sigma))). */
real jittered_odds(real k, real eta, real sigma) {
  if (!(sigma > 0)) reject("jittered: sigma must be positive, but is ", sigma);
  if (k == 0) return positive_infinity();
  real z = (eta - log(k)) / sigma;
  int side = z < 0 ? -1 : 1;
  real distance = side * z;
  real log_tail = log_normal_tail(distance);
  return side * (log1m_exp(log_tail) - log_tail);
}

/** The same for each row. Rows come in runs {count, position in sigma, rows}. */
vector jittered_log_odds(array[,] int runs, vector eta, vector sigma) {
  vector[rows(eta)] odds;
  int done = 0;
  for (run in runs) {
    for (i in done + 1:done + run[3]) odds[i] = jittered_odds(run[1], eta[i], sigma[run[2]]);
    done += run[3];
  }
  return odds;
}

vector jittered_log_odds(array[,] int runs, vector eta, real sigma) {
  vector[1] sigmas = rep_vector(sigma, 1);
  return jittered_log_odds(runs, eta, sigmas);
}

/** The weighted sum over those rows of log P(Y = count). */
real jittered_runs_lpmf(array[,] int runs, vector eta, vector sigma, data vector weight) {
  real total = 0;
  int done = 0;
  for (run in runs) {
    for (i in done + 1:done + run[3])
      total += weight[i] * log_between(jittered_odds(run[1], eta[i], sigma[run[2]]),
                                       jittered_odds(run[1] + 1.0, eta[i], sigma[run[2]]));
    done += run[3];
  }
  return total;
}

real jittered_runs_lpmf(array[,] int runs, vector eta, real sigma, data vector weight) {
  vector[1] sigmas = rep_vector(sigma, 1);
  return jittered_runs_lpmf(runs | eta, sigmas, weight);
}

/** The counts behind a normal model for log(y + u), with u uniform. */
real jittered_lpmf(array[] int y, vector eta, real sigma) {
  check_counts(y, eta, sigma);
  array[size(y)] int order = sort_indices_asc(y);
  vector[size(y)] sorted = eta[order];
  return jittered_runs_lpmf(runs_of(y[order]) | sorted, sigma, ones_vector(size(y)));
}
