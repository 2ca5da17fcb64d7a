// Poisson BYM2 as it is usually written in Stan: non-centred, with a zero-sum ICAR.
data {
  int N;
  int E;
  array[N] int y;
  vector[N] log_expected;
  array[E] int from;
  array[E] int to;
  real icar_variance;
}
parameters {
  real intercept;
  real<lower=0> sigma;
  real<lower=0, upper=1> mix;
  vector[N] unstructured;
  sum_to_zero_vector[N] structured;
}
transformed parameters {
  vector[N] effect = sigma * sqrt(1 - mix) * unstructured + sigma * sqrt(mix / icar_variance) * structured;
}
model {
  intercept ~ normal(0, 10);
  sigma ~ std_normal();
  mix ~ beta(0.5, 0.5);
  unstructured ~ std_normal();
  target += -dot_self(structured[from] - structured[to]) / 2;
  y ~ poisson_log(log_expected + intercept + effect);
}
