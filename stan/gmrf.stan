/**
 * The joint density of Gaussian Markov random fields, up to a constant. Maps, random walks, P-splines and
 * group effects differ only in their contrasts, such as the differences between neighbours.
 *
 * @param contrasts Every penalty's contrasts, end to end.
 * @param weight One for each penalty, such as 1 / sd^2.
 * @param log_determinant Of the precision, on the space that the constraints leave.
 * @param starts Where each penalty's contrasts start, and where a next one's would.
 */
real gmrf_lpdf(vector contrasts, vector weight, real log_determinant, data array[] int starts) {
  if (size(starts) != rows(weight) + 1) reject("gmrf_lpdf: starts needs one more element than weight");
  real penalty = 0;
  for (j in 1 : num_elements(weight)) {
    penalty += weight[j] * dot_self(contrasts[starts[j] : starts[j + 1] - 1]);
  }
  return (log_determinant - penalty) / 2;
}
