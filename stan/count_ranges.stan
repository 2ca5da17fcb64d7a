/**
 * log P(low <= Y < beyond) in any family, from the log odds of Y >= low and of Y >= beyond.
 * Those are +infinity where low is 0, and -infinity where the range has no end.
 */
real log_between(real low, real beyond) {
  if (is_inf(beyond)) return log_inv_logit(low);
  if (is_inf(low)) return log1m_inv_logit(beyond);
  return log_inv_logit(low) + log1m_inv_logit(beyond) + log1m_exp(beyond - low);
}

/** The same for many ranges, given by their ends' positions in `odds`. */
vector log_between(vector odds, array[] int low, array[] int beyond) {
  vector[size(low)] log_p;
  for (i in 1:size(low)) log_p[i] = log_between(odds[low[i]], odds[beyond[i]]);
  return log_p;
}
