/** Below the table's range the counts are geometric, and log alpha is held at its end. */
real gamma_count_held(real log_alpha, data matrix link) {
  return rows(link) > 0 && log_alpha < -13 ? -13 : log_alpha;
}

/** The four B-splines that cover u in [1, q], on knots at the powers of q, and their slopes in log u. */
matrix geometric_b_splines(real u, real q) {
  matrix[4, 2] b;
  real falling = square(q - u) / ((q - 1) * (q - 1 / q) * (q - inv_square(q)));
  real rising = square(u - 1) / ((q - 1) * (q * q - 1) * (q * q * q - 1));
  b[1, 1] = falling * (q - u);
  b[1, 2] = falling * -3 * u;
  b[4, 1] = rising * (u - 1);
  b[4, 2] = rising * 3 * u;
  // The middle two follow, since B-splines reproduce 1 and u.
  for (j in 1:2) {
    real middle = (j == 1) - b[1, j] - b[4, j];
    b[3, j] = (3 * u / (1 / q + 1 + q) - b[1, j] / q - q * q * b[4, j] - middle) / (q - 1);
    b[2, j] = middle - b[3, j];
  }
  return b;
}

/**
 * For each of n rows: the log rate, and its derivatives in eta and log alpha. Under the mean link, the
 * rate is the one whose mean count is exp(eta).
 *
 * @param runs {count, position in alpha, rows}.
 * @param link A row for each knot: its eta, then the log rate and its slope in eta for each cubic B-spline in
 *   1 / alpha. Their knots run from log alpha = 5 down to -13 in steps of 0.2. If it is empty, eta is the log rate.
 * @param at The rows' eta, within +-1000, then log alpha.
 */
matrix gamma_count_log_rates(array[,] int runs, vector at, int n, data matrix link) {
  matrix[n, 3] rate;
  if (rows(link) == 0) {
    for (i in 1:n) {
      rate[i, 1] = at[i];
      rate[i, 2] = 1;
      rate[i, 3] = 0;
    }
    return rate;
  }
  // All rows are bisected together and without branches, which is several times faster than one by one.
  array[n] int knot = rep_array(1, n);
  int span = rows(link) - 1;
  while (span > 1) {
    int half = span %/% 2;
    for (i in 1:n) knot[i] += half * (link[knot[i] + half, 1] <= at[i]);
    span -= half;
  }
  matrix[4, 2] b;
  int current = 0;
  int first = 0;
  int done = 0;
  for (run in runs) {
    if (run[2] != current) {
      current = run[2];
      real position = (5 - fmin(fmax(at[n + current], -13), 5)) / 0.2;
      first = 0;
      while (first < 89 && first + 1 <= position) first += 1;
      real u = exp(0.2 * (position - first));
      b = geometric_b_splines(u, exp(0.2));
      if (position == 0) b[:, 2] = zeros_vector(4);
    }
    for (i in done + 1:done + run[3]) {
      int k = knot[i];
      real width = link[k + 1, 1] - link[k, 1];
      real t = (at[i] - link[k, 1]) / width;
      real value = 0;
      real by_eta = 0;
      real by_alpha = 0;
      for (j in 1:4) {
        int column = 2 * (first + j);
        real rise = link[k + 1, column] - link[k, column];
        real before = width * link[k, column + 1] - rise;
        real after = width * link[k + 1, column + 1] - rise;
        real bend = (1 - t) * before - t * after;
        real own = link[k, column] + t * (rise + (1 - t) * bend);
        value += b[j, 1] * own;
        by_eta += b[j, 1] * (rise + (1 - 2 * t) * bend - t * (1 - t) * (before + after));
        by_alpha -= b[j, 2] * own;
      }
      rate[i, 1] = value;
      rate[i, 2] = by_eta / width;
      rate[i, 3] = by_alpha;
    }
    done += run[3];
  }
  return rate;
}
