/** Nodes from first to last at this step, and their weights, as two columns. It stops at 129 nodes. */
matrix even_rule(real first, real last, real step) {
  int n = 1;
  while (n <= 128 && first + (n - 1) * step < last) n += 1;
  matrix[n, 2] rule;
  for (k in 1:n) {
    rule[k, 1] = first + (k - 1) * step;
    rule[k, 2] = step;
  }
  return rule;
}

/**
 * Nodes and weights, as two columns, that sum a smooth function over the counts from first to last.
 * A long sum is its ends and an integral, by the Euler-Maclaurin formula with differences for derivatives.
 * The integral's scale is logarithmic near zero, where a pmf bends most, and even beyond.
 */
matrix summing_rule(real first, real last) {
  if (last - first < 128) return even_rule(first, last, 1);
  vector[4] correction = [26202905, -2836719, 371173, -27859]' / 464486400;
  vector[24] end_weight = append_row(ones_vector(16), append_row(1 - reverse(correction), correction));
  // Half of Gauss and Legendre's rule of 8 nodes, which serves each of 12 panels.
  vector[4] node = [0.1834346424956498, 0.5255324099163290, 0.7966664774136267, 0.9602898564975363]';
  vector[4] weight = [0.3626837833783620, 0.3137066458778873, 0.2223810344533745, 0.1012285362903763]';
  real unit = (last - first) / 16;
  real low = (first + 19.5) / unit + log1m_exp(-(first + 19.5) / unit);
  real half = ((last - 19.5) / unit + log1m_exp(-(last - 19.5) / unit) - low) / 24;
  matrix[144, 2] rule;
  for (k in 1:24) {
    rule[k] = [first + (k - 1), end_weight[k]];
    rule[24 + k] = [last - (k - 1), end_weight[k]];
  }
  for (k in 0:95) {
    int j = 1 + k % 4;
    real u = low + half * (1 + 2 * (k %/% 8) + (k % 8 < 4 ? node[j] : -node[j]));
    rule[49 + k] = [unit * log1p_exp(u), unit * inv_logit(u) * half * weight[j]];
  }
  return rule;
}
