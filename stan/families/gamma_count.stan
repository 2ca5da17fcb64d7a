/**
 * The gamma-count distribution: P(Y >= k) = G(k alpha, alpha rate), where G is the regularised lower
 * incomplete gamma function. alpha = 1 is Poisson; above 1 is under-dispersed, and below 1 over-dispersed.
 *
 * Stan's own gamma_p is slow and has wrong gradients. So the functions below work in plain arithmetic, with
 * derivatives by formula, and return tangent planes, which have the right value and gradient at little cost.
 * They take rows in runs {count, position in alpha, rows} that share a count and a dispersion.
 *
 * @param eta The log of the mean or, if `link` is empty, of the rate.
 */
real gamma_count_lpmf(array[] int y, vector eta, real alpha, data matrix link) {
  check_counts(y, eta, alpha);
  array[size(y)] int order = sort_indices_asc(y);
  vector[size(y)] sorted = eta[order];
  return gamma_count_runs_lpmf(runs_of(y[order]) | sorted, alpha, ones_vector(size(y)), link);
}

/**
 * The value of x in whole numbers, which carry no gradient: x = words[1] / 2^21 + words[2] / 2^51,
 * found by bisection to within 2e-6 / stiffness. Values beyond +-256 are read as +-256.
 */
array[,] int value_in_words(vector x, real stiffness) {
  int n = rows(x);
  int top = 2097152;
  for (i in 1:n)
    while (top < 536870912 && (x[i] >= top / 2097152.0 || x[i] < -top / 2097152.0)) top *= 2;
  array[n] int high = rep_array(top, n);
  array[n] int low = rep_array(0, n);
  int bit = top;
  while (bit > 0) {
    for (i in 1:n) high[i] -= bit * (x[i] < (high[i] - bit) / 2097152.0);
    bit = bit %/% 2;
  }
  bit = 536870912;
  while (bit > 0 && stiffness > 2147483648.0 / bit) {
    for (i in 1:n) low[i] -= bit * (x[i] < (high[i] + (low[i] - bit) / 1073741824.0) / 2097152.0);
    bit = bit %/% 2;
  }
  return {high, low};
}

/** The inverse of value_in_words. */
vector value_of_words(array[,] int words) {
  vector[size(words[1])] x;
  for (i in 1:rows(x)) x[i] = (words[1, i] + words[2, i] / 1073741824.0) / 2097152.0;
  return x;
}

/**
 * The step of a midpoint rule along the parabola w = mu (1 + iu)^2. The integrand e^w w^-a has fallen
 * by exp(-depth) at its last node, which solves mu u^2 + a log(1 + u^2) = depth.
 */
real contour_step(real a, real mu, int nodes) {
  real depth = 5 + 1.5 * nodes;
  real guess = depth / (mu + a);
  return sqrt(depth / (mu + a * log1p(guess) / guess)) / nodes;
}

/**
 * G(a, x) - G(a + width, x) at x = mu r, as the integral round that parabola of
 *   e^(w - x) (x / w)^a (1 - (x / w)^width) / (2 pi i (w - x)).
 * The pole at w = x cancels, so no two nearly equal tails are subtracted. With width = 0 the second
 * term is left out, and the pole is the caller's concern.
 *
 * @return For each log r: a log scale, then in units of that scale the integral and its derivatives
 *   in log x and in the log of a common factor of a, width and x.
 */
matrix contour_integral(real a, real width, real mu, int nodes, vector log_r) {
  real h = contour_step(a, mu, nodes);
  // At each node z = 1 + iu: the parts of z^2 - 1 and of four numerators, and -Im(z^2)^2.
  matrix[11, nodes] node;
  real flux_a = 0;
  real flux_b = 0;
  for (k in 1:nodes) {
    real u = (k - 0.5) * h;
    complex log_z = to_complex(log1p(u * u) / 2, atan(u));
    complex pole = to_complex(-u * u, 2 * u);
    complex e = exp(mu * pole + (1 - 2 * a) * log_z) * (2 * h / pi());
    complex f = width > 0 ? e * exp(-2 * width * log_z) : e;
    complex e_log = e * log_z;
    complex f_log = f * log_z;
    node[1, k] = u * u;
    node[2, k] = 2 * u;
    node[3, k] = get_real(e);
    node[4, k] = get_imag(e);
    node[5, k] = get_real(f);
    node[6, k] = get_imag(f);
    node[7, k] = get_real(e_log);
    node[8, k] = get_imag(e_log);
    node[9, k] = get_real(f_log);
    node[10, k] = get_imag(f_log);
    node[11, k] = -4 * u * u;
    flux_a += get_real(e);
    flux_b += get_real(f);
  }
  // At a small alpha the mean link magnifies the fluxes' errors, so they come from their closed form.
  if (a < 1) flux_a = a * exp((a - 1) * log(mu) - mu - lgamma(a + 1));
  if (a + width < 1) flux_b = (a + width) * exp((a + width - 1) * log(mu) - mu - lgamma(a + width + 1));
  matrix[4, rows(log_r)] result;
  for (i in 1:rows(log_r)) {
    real r = exp(log_r[i]);
    real t = mu > 1e4 ? expm1(log_r[i]) : r - 1;
    real sum_e = 0;
    real sum_f = 0;
    real sum_e_log = 0;
    real sum_f_log = 0;
    for (k in 1:nodes) {
      // 1 / (z^2 - r) = -(p + iq)
      real gap = t + node[1, k];
      real inverse = 1 / (gap * gap - node[11, k]);
      real p = gap * inverse;
      real q = node[2, k] * inverse;
      sum_e -= node[3, k] * p - node[4, k] * q;
      sum_f -= node[5, k] * p - node[6, k] * q;
      sum_e_log -= node[7, k] * p - node[8, k] * q;
      sum_f_log -= node[9, k] * p - node[10, k] * q;
    }
    // The larger of 1 and r^width moves into the scale.
    real power = width * log_r[i];
    real smaller = width > 0 ? exp(-abs(power)) : 0;
    real first = power > 0 ? smaller : 1;
    real second = power > 0 ? 1 : smaller;
    real slope = mu * (first * flux_a - second * flux_b);
    result[1, i] = (power > 0 ? a + width : a) * log_r[i] - mu * t;
    result[2, i] = first * sum_e - second * sum_f;
    result[3, i] = slope;
    result[4, i] = slope - a * first * (2 * sum_e_log - log_r[i] * sum_e)
                   - (a + width) * second * (log_r[i] * sum_f - 2 * sum_f_log);
  }
  return result;
}

/** For each log rate: the log odds of Y >= k, k >= 1, and their derivatives in it and in log alpha. */
matrix gamma_count_tail(real k, real alpha, vector log_rate) {
  real a = k * alpha;
  real mu = a + 4;
  real h = contour_step(a, mu, 16);
  vector[rows(log_rate)] log_r = log_rate + log(alpha / mu);
  matrix[4, rows(log_rate)] integral = contour_integral(a, 0, mu, 16, log_r);
  matrix[3, rows(log_rate)] result;
  for (i in 1:rows(log_rate)) {
    // The rule gives G when x is inside the parabola, and G - 1 when it is outside.
    int side = log_r[i] < 0 ? 1 : -1;
    real tail = side * integral[2, i];
    // A pole near the path leaves an error of known size (Chiarella and Reichel 1968).
    real root = expm1(log_r[i] / 2);
    if (abs(mu * square(1 + root) - a) * h < pi() * (1 + root))
      tail += exp(log_inv_logit(-2 * pi() * abs(root) / h) - integral[1, i]);
    real log_tail = fmin(integral[1, i] + log(tail), -1e-15);
    real rest = -expm1(log_tail);
    result[1, i] = side * (log_tail - log(rest));
    result[2, i] = integral[3, i] / (tail * rest);
    result[3, i] = integral[4, i] / (tail * rest);
  }
  return result;
}

/** For each log rate: log P(Y = y), and its derivatives in it and in log alpha. */
matrix gamma_count_mass(real y, real alpha, vector log_rate) {
  real a = y * alpha;
  real mu = a + alpha / 2 + 3;
  matrix[3, rows(log_rate)] result;
  if (square(alpha) < 3.2 * mu) {
    int nodes = a < 4 ? 10 : 8;
    vector[rows(log_rate)] log_r = log_rate + log(alpha / mu);
    matrix[4, rows(log_rate)] integral = contour_integral(a, alpha, mu, nodes, log_r);
    for (i in 1:rows(log_rate)) {
      result[1, i] = integral[1, i] + log(integral[2, i]);
      result[2, i] = integral[3, i] / integral[2, i];
      result[3, i] = integral[4, i] / integral[2, i];
    }
  } else {
    // One parabola cannot serve both tails; but they are then so far apart that they can be subtracted.
    matrix[3, rows(log_rate)] beyond = gamma_count_tail(y + 1, alpha, log_rate);
    if (y > 0) result = gamma_count_tail(y, alpha, log_rate);
    for (i in 1:rows(log_rate)) {
      real odds = y > 0 ? result[1, i] : positive_infinity();
      real shared = odds > beyond[1, i] ? 1 / expm1(odds - beyond[1, i]) : 0;
      result[1, i] = log_inv_logit(odds) + log1m_inv_logit(beyond[1, i]) - log1p(shared);
      for (j in 2:3)
        result[j, i] = (y > 0 ? (inv_logit(-odds) + shared) * result[j, i] : 0)
                       - (inv_logit(beyond[1, i]) + shared) * beyond[j, i];
    }
  }
  return result;
}

/**
 * For each of n rows: log P(Y = count), and its derivatives in eta and log alpha.
 *
 * @param at The rows' eta, then log alpha.
 */
matrix gamma_count_masses(array[,] int runs, vector at, int n, data matrix link) {
  matrix[n, 3] rate = gamma_count_log_rates(runs, at, n, link);
  matrix[3, n] masses;
  int done = 0;
  for (r in 1:size(runs)) {
    real log_alpha = at[n + runs[r, 2]];
    real held = gamma_count_held(log_alpha, link);
    vector[runs[r, 3]] log_rate = sub_col(rate, done + 1, 1, runs[r, 3]);
    matrix[3, runs[r, 3]] mass = gamma_count_mass(runs[r, 1], exp(held), log_rate);
    for (i in 1:runs[r, 3]) {
      int row = done + i;
      masses[1, row] = mass[1, i];
      masses[2, row] = mass[2, i] * rate[row, 2];
      masses[3, row] = held == log_alpha ? mass[3, i] + mass[2, i] * rate[row, 3] : 0;
    }
    done += runs[r, 3];
  }
  return masses;
}

/**
 * The same for one run. Where its rows far outnumber the points of a fine grid in eta, cubics through that
 * grid give them. The fourth derivative is about alpha (y + 1), so the error is about 2e-8.
 *
 * @param high The first word of each row's eta.
 * @param at The rows' eta, then log alpha.
 */
matrix gamma_count_run_masses(int y, array[] int high, vector at, data matrix link) {
  int n = size(high);
  real alpha = exp(at[n + 1]);
  int step = 32768;
  while (step > 1 && square(square(step / 2097152.0)) * alpha * (y + 1.0) > 1e-6) step = step %/% 2;
  int first = min(high) - step;
  int points = (max(high) - first) %/% step + 3;
  // At a larger alpha the mass has sharp edges.
  if (2 * points > n || alpha > 4) return gamma_count_masses({{y, 1, n}}, at, n, link);
  vector[points + 1] grid;
  for (k in 1:points) grid[k] = (first + (k - 1.0) * step) / 2097152.0;
  grid[points + 1] = at[n + 1];
  matrix[3, points] known = gamma_count_masses({{y, 1, points}}, grid, points, link);
  matrix[3, n] masses;
  real density = 2097152.0 / step;
  for (i in 1:n) {
    int k = (high[i] - first) %/% step + 1;
    real t = (at[i] - grid[k]) * density;
    real outer = t * (t - 1) * (1.0 / 6);
    real inner = (t + 1) * (t - 2) / 2;
    for (j in 1:3)
      masses[j, i] = outer * ((t + 1) * known[j, k + 2] - (t - 2) * known[j, k - 1])
                     + inner * ((t - 1) * known[j, k] - t * known[j, k + 1]);
  }
  return masses;
}

/**
 * The tangent plane to the weighted sum of log P(Y = count): its slopes, then its intercept.
 * All the arguments are data, so Stan tracks no gradients within.
 *
 * @param words The rows' eta, then log alpha.
 */
vector gamma_count_plane(array[,] int runs, array[,] int words, data vector weight, data matrix link) {
  int n = rows(weight);
  vector[size(words[1])] at = value_of_words(words);
  // Short runs are faster all together.
  int together = n < 50 * size(runs);
  matrix[3, n] mass;
  if (together) mass = gamma_count_masses(runs, at, n, link);
  vector[rows(at) + 1] plane = zeros_vector(rows(at) + 1);
  real intercept = 0;
  int done = 0;
  for (r in 1:size(runs)) {
    int last = done + runs[r, 3];
    int dispersion = n + runs[r, 2];
    if (!together) {
      vector[runs[r, 3] + 1] own = append_row(at[done + 1:last], at[dispersion]);
      mass[:, done + 1:last] = gamma_count_run_masses(runs[r, 1], words[1, done + 1:last], own, link);
    }
    real by_alpha = 0;
    for (i in done + 1:last) {
      plane[i] = weight[i] * mass[2, i];
      by_alpha += weight[i] * mass[3, i];
      intercept += weight[i] * mass[1, i] - plane[i] * at[i];
    }
    plane[dispersion] += by_alpha;
    intercept -= by_alpha * at[dispersion];
    done = last;
  }
  plane[rows(at) + 1] = intercept;
  return plane;
}

/** About how fast the slope in eta can change near its zero. */
real gamma_count_stiffness(array[,] int runs, vector alpha) {
  if (!(min(alpha) > 0)) reject("gamma-count: alpha must be positive, but is ", min(alpha));
  int largest = 0;
  for (run in runs) largest = max(largest, run[1]);
  return max(alpha) * (largest + 1.0);
}

/** The weighted sum of log P(Y = count) over the rows. */
real gamma_count_runs_lpmf(array[,] int runs, vector eta, vector alpha, data vector weight,
                           data matrix link) {
  vector[rows(eta) + rows(alpha)] x = append_row(eta, log(alpha));
  real stiffness = gamma_count_stiffness(runs, alpha);
  array[2, rows(x)] int words = value_in_words(x, stiffness);
  return dot_product(gamma_count_plane(runs, words, weight, link), append_row(x, 1.0));
}

real gamma_count_runs_lpmf(array[,] int runs, vector eta, real alpha, data vector weight,
                           data matrix link) {
  vector[1] alphas = rep_vector(alpha, 1);
  return gamma_count_runs_lpmf(runs | eta, alphas, weight, link);
}

/**
 * For each of n rows, the tangent plane to the log odds of Y >= count: its intercept, and its slopes in
 * eta and log alpha.
 *
 * @param words The rows' eta, then log alpha.
 */
matrix gamma_count_tail_planes(array[,] int runs, array[,] int words, int n, data matrix link) {
  vector[size(words[1])] at = value_of_words(words);
  matrix[n, 3] rate = gamma_count_log_rates(runs, at, n, link);
  matrix[3, n] planes;
  int done = 0;
  for (run in runs) {
    real log_alpha = at[n + run[2]];
    real held = gamma_count_held(log_alpha, link);
    vector[run[3]] log_rate = sub_col(rate, done + 1, 1, run[3]);
    matrix[3, run[3]] tail = gamma_count_tail(run[1], exp(held), log_rate);
    for (i in 1:run[3]) {
      int row = done + i;
      planes[2, row] = tail[2, i] * rate[row, 2];
      planes[3, row] = (held == log_alpha) * (tail[3, i] + tail[2, i] * rate[row, 3]);
      planes[1, row] = tail[1, i] - planes[2, row] * at[row] - planes[3, row] * log_alpha;
    }
    done += run[3];
  }
  return planes;
}

/** For each row, the log odds of Y >= count, count >= 1. They hold both tails to full relative accuracy. */
vector gamma_count_log_odds(array[,] int runs, vector eta, vector alpha, data matrix link) {
  int n = rows(eta);
  vector[n + rows(alpha)] x = append_row(eta, log(alpha));
  real stiffness = gamma_count_stiffness(runs, alpha);
  array[2, rows(x)] int words = value_in_words(x, stiffness);
  matrix[3, n] planes = gamma_count_tail_planes(runs, words, n, link);
  vector[n] odds;
  int done = 0;
  for (run in runs) {
    for (i in done + 1:done + run[3])
      odds[i] = planes[1, i] + planes[2, i] * x[i] + planes[3, i] * x[n + run[2]];
    done += run[3];
  }
  return odds;
}

vector gamma_count_log_odds(array[,] int runs, vector eta, real alpha, data matrix link) {
  vector[1] alphas = rep_vector(alpha, 1);
  return gamma_count_log_odds(runs, eta, alphas, link);
}
