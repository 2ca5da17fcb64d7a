/** x near zero, levelling off at 6, so that a linear approximation is not followed far into a tail. */
vector levelled(vector x) {
  vector[num_elements(x)] y;
  for (i in 1 : num_elements(x)) {
    y[i] = x[i] * pow(1 + square(square(x[i] / 6)), -0.25);
  }
  return y;
}

/**
 * Shift and scale z to have mean pull / precision and that precision, element by element.
 *
 * @return The result and the log Jacobian.
 */
tuple(vector, real) draw_singly(vector pull, vector precision, vector z) {
  // An estimated precision can dip below zero, and any scale gives a valid change of variables.
  vector[num_elements(z)] scale = inv_sqrt(abs(precision));
  return (scale .* (scale .* pull + z), sum(log(scale)));
}
