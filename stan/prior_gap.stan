/**
 * Close the gap that alpha's prior leaves around its zero, which trajectories could not otherwise cross.
 *
 * At a distance u from the zero the prior is proportional to |u| / sqrt(u^2 + width^2). The sampler moves in
 * that factor's integral t, so the Jacobian cancels it. This is an exact change of variables.
 *
 * @param z Standardised hyperparameters as the sampler holds them; the first is alpha's.
 * @param zero Where the prior vanishes, in the standardised log alpha.
 * @param prior_width The gap's width on the same scale.
 * @return The standardised hyperparameters, and the log Jacobian.
 */
tuple(vector, real) across_gap(vector z, data real zero, data real prior_width) {
  // Beyond one posterior standard deviation the map should be linear, however wide the gap.
  real width = prior_width / hypot(1, prior_width);
  // The shift keeps z = 0 in place.
  real t = z[1] / width - (zero < 0 ? -1 : 1) * (hypot(1, zero / width) - 1);
  real u = (t < 0 ? -1 : 1) * sqrt(abs(t) * (abs(t) + 2));
  if (abs(t) < 0.01) {
    // u is infinitely steep at t = 0. Rounding keeps its value, to 2^-60, but passes on the chord's gradient.
    // Leapfrog steps preserve volume under any force, so the draws stay exact.
    real chord = t * sqrt(201);
    u = chord + round((u - chord) * 2 ^ 60) / 2 ^ 60;
  }
  vector[num_elements(z)] moved = z;
  moved[1] = zero + width * u;
  return (moved, 0.5 * log1p(inv_square(u)));
}
