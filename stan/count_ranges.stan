/**
 * log P(low <= Y < beyond) in any family, from the log odds of Y >= low and of Y >= beyond.
 * Those are +infinity where low is 0, and -infinity where the range has no end.
 */
vector log_between(vector low, vector beyond) {
  vector[rows(low)] log_p;
  for (i in 1:rows(low)) {
    if (is_inf(beyond[i])) log_p[i] = log_inv_logit(low[i]);
    else if (is_inf(low[i])) log_p[i] = log1m_inv_logit(beyond[i]);
    else log_p[i] = log_inv_logit(low[i]) + log1m_inv_logit(beyond[i]) + log1m_exp(beyond[i] - low[i]);
  }
  return log_p;
}
