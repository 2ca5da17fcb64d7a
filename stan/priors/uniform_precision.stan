/** The density of a scale whose precision 1 / sigma^2 is uniform. Declare sigma within the bounds that follow. */
real uniform_precision_lpdf(real sigma, real low, real high) {
  if (!(sigma > 0 && 0 <= low && low < high))
    reject("uniform_precision_lpdf: sigma must be positive, and 0 <= low < high");
  return log(2 / (high - low)) - 3 * log(sigma);
}
