/** The beta(a, b) distribution, stretched from low to high. */
real stretched_beta_lpdf(real value, real a, real b, real low, real high) {
  if (!(low < high)) reject("stretched_beta_lpdf: low must be below high");
  return beta_lpdf((value - low) / (high - low) | a, b) - log(high - low);
}
