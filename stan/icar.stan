/**
 * The joint density of Gaussian Markov random fields, up to a constant. For the intrinsic conditional
 * autoregression (ICAR) of a map, the contrasts are the scaled differences between neighbours and the weight
 * is 1 / sd^2. Random walks, P-splines and group effects differ only in their contrasts.
 *
 * @param contrasts Every penalty's contrasts, end to end.
 * @param weight One for each penalty.
 * @param log_determinant Of the precision, on the space that the constraints leave.
 * @param starts Where each penalty's contrasts start, and where a next one's would.
 */
real icar_lpdf(vector contrasts, vector weight, real log_determinant, data array[] int starts) {
  real penalty = 0;
  for (j in 1 : num_elements(weight)) {
    penalty += weight[j] * dot_self(contrasts[starts[j] : starts[j + 1] - 1]);
  }
  return (log_determinant - penalty) / 2;
}
