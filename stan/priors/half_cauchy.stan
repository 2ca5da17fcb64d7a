/** The density of the absolute value of a Cauchy variable. */
real half_cauchy_lpdf(real sigma, real scale) {
  if (!(sigma >= 0 && scale > 0)) reject("half_cauchy_lpdf: every argument must be positive");
  return log(2 / (pi() * scale)) - log1p(square(sigma / scale));
}
