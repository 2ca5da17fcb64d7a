/** The penalised-complexity prior for a scale, with P(sigma > u) = a (Simpson et al. 2017). */
real pc_scale_lpdf(real sigma, real u, real a) {
  if (!(sigma >= 0 && u > 0 && a > 0 && a < 1))
    reject("pc_scale_lpdf: sigma and u must be positive, and a between 0 and 1");
  real rate = -log(a) / u;
  return log(rate) - rate * sigma;
}
