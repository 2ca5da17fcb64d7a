/** The density of the absolute value of a normal variable. */
real half_normal_lpdf(real sigma, real scale) {
  if (!(sigma >= 0 && scale > 0)) reject("half_normal_lpdf: every argument must be positive");
  return log(sqrt(2 / pi()) / scale) - 0.5 * square(sigma / scale);
}
