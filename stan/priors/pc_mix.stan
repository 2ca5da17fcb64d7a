/**
 * The penalised-complexity prior for BYM2's mix: a truncated exponential on the distance from
 * independent effects. The eigenvalues g of the ICAR's covariance come as a few weighted nodes.
 *
 * @param constants the rate, the log normalising constant, each node's g - 1, then each node's weight
 */
real pc_mix_lpdf(real value, data vector constants) {
  int nodes = (rows(constants) - 2) %/% 2;
  // Below this, the distance would be lost to cancellation, and the density is constant.
  real mix = fmax(value, 1e-8);
  real squared = 0;
  real growth = 0;
  for (k in 1 : nodes) {
    real scaled = mix * constants[2 + k];
    squared += constants[2 + nodes + k] * (scaled - log1p(scaled));
    growth += constants[2 + nodes + k] * constants[2 + k] * scaled / (1 + scaled);
  }
  return log(growth / (2 * sqrt(squared))) - constants[1] * sqrt(squared) - constants[2];
}
