/** log P(Z > z) for standard normal Z and z >= 0. The gradient of Stan's normal_lccdf is approximate. */
real log_normal_tail(real z) {
  if (z < 30) return log(erfc(z / sqrt2()) / 2);
  real s = inv_square(z);
  return -square(z) / 2 - log(z * sqrt(2 * pi())) + log1m(s * (1 - 3 * s * (1 - 5 * s)));
}

/**
 * For each row, the log odds of Y >= count, count >= 1, where Y = floor(exp(normal(eta, sigma))).
 * Rows come in runs {count, position in sigma, rows}.
 */
vector jittered_log_odds(array[,] int runs, vector eta, vector sigma) {
  vector[rows(eta)] odds;
  int done = 0;
  for (run in runs) {
    for (i in done + 1:done + run[3]) {
      real z = (eta[i] - log(run[1])) / sigma[run[2]];
      int side = z < 0 ? -1 : 1;
      real distance = side * z;
      real log_tail = log_normal_tail(distance);
      odds[i] = side * (log1m_exp(log_tail) - log_tail);
    }
    done += run[3];
  }
  return odds;
}

vector jittered_log_odds(array[,] int runs, vector eta, real sigma) {
  vector[1] sigmas = rep_vector(sigma, 1);
  return jittered_log_odds(runs, eta, sigmas);
}
