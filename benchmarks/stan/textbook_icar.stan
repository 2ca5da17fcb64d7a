// The baseline: the gamma-count pmf as a difference of gamma_p, a softly centred ICAR and no whitening.
functions {
  real gamma_count_lpmf(int y, real rate, real alpha) {
    if (y == 0) {
      return log(gamma_q(alpha, alpha * rate));
    }
    return log(gamma_p(alpha * y, alpha * rate) - gamma_p(alpha * y + alpha, alpha * rate));
  }
}
data {
  int N;
  int E;
  array[N] int y;
  vector[N] x;
  vector[N] log_expected;
  array[E] int from;
  array[E] int to;
  real icar_variance;
}
parameters {
  real intercept;
  real slope;
  real<lower=0> alpha;
  real<lower=0> sigma;
  vector[N] z;
}
model {
  real distance = sqrt(2 * (alpha - 1) * digamma(alpha) - 2 * lgamma(alpha));
  target += log(trigamma(alpha) * abs(alpha - 1)) - log(distance) - distance;
  [intercept, slope] ~ normal(0, 10);
  sigma ~ exponential(log(100));
  z[from] - z[to] ~ std_normal();
  mean(z) ~ normal(0, 0.001);
  vector[N] rate = exp(log_expected + intercept + slope * x + z * sigma * inv_sqrt(icar_variance));
  for (i in 1 : N) {
    y[i] ~ gamma_count(rate[i], alpha);
  }
}
