/**
 * The penalised-complexity prior for BYM2's mix: an exponential on the distance from independent effects,
 * which is scaled to end at 1.
 *
 * @param log_mass The log of the exponential's integral from 0 to 1.
 * @param spectrum The eigenvalues g of the ICAR's covariance as a few nodes: each g - 1, then each weight.
 */
real pc_mix_lpdf(real value, real rate, real log_mass, data vector spectrum) {
  if (!(value >= 0 && value <= 1)) reject("pc_mix_lpdf: the mix must lie between 0 and 1, but is ", value);
  int nodes = rows(spectrum) %/% 2;
  // Below this, the distance would be lost to cancellation, and the density is constant.
  real mix = fmax(value, 1e-8);
  real squared = 0;
  real growth = 0;
  for (k in 1 : nodes) {
    real scaled = mix * spectrum[k];
    squared += spectrum[nodes + k] * (scaled - log1p(scaled));
    growth += spectrum[nodes + k] * spectrum[k] * scaled / (1 + scaled);
  }
  return log(growth / (2 * sqrt(squared))) - rate * sqrt(squared) - log_mass;
}
