/**
 * The joint log density of independent values, from a table of cubics.
 *
 * @param u The values.
 * @param knots K increasing knots.
 * @param cubics K + 1 rows of coefficients, constant term first. Row k + 1 holds from knot k to the next, in
 *   powers of the distance from knot k. Row 1 holds below the first knot, in the distance from that knot.
 */
real tabulated_lpdf(vector u, data vector knots, data matrix cubics) {
  array[rows(u)] int piece;
  array[rows(u)] int origin;
  for (j in 1:rows(u)) {
    int below = 0;
    int above = rows(knots) + 1;
    while (above - below > 1) {
      int middle = (below + above) %/% 2;
      if (u[j] < knots[middle]) {
        above = middle;
      } else {
        below = middle;
      }
    }
    piece[j] = above;
    origin[j] = max(below, 1);
  }
  vector[rows(u)] d = u - knots[origin];
  return sum(cubics[piece, 1])
         + dot_product(d, cubics[piece, 2] + d .* (cubics[piece, 3] + d .* cubics[piece, 4]));
}

/**
 * The log variances 1 / (1 / z + ridge) of the elastic net, from the lasso's log z; unchanged if ridge is 0.
 */
vector with_ridge(vector log_z, data real ridge) {
  if (ridge == 0) {
    return log_z;
  }
  return log_z - log1p_exp(log_z + log(ridge));
}
