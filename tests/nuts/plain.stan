// One term under gamma-count, non-centred, with its covariance written out densely.
data {
  array[2] int link_sizes;
  matrix[link_sizes[1], link_sizes[2]] link;
  int N;
  int n_runs;
  array[n_runs, 3] int runs;
  vector[3] alpha_prior;
  int kind;  // 1 scaled, 2 BYM2, 3 tensor, 4 AR(1), 5 correlated pairs
  int p;
  matrix[N, p] X;  // the columns whose prior is fixed, scaled to make it standard normal
  vector[N] prior_mean;
  int m;
  matrix[N, m] Z;
  array[2] matrix[m, m] K;  // covariances for kinds 1 and 2, penalties for kind 3
}
parameters {
  real<lower=0> alpha;
  vector<lower=0>[kind == 3 || kind == 5 ? 2 : 1] sigma;
  vector<lower=0, upper=1>[kind == 2 || kind >= 4] share;  // the mix, or (rho + 1) / 2
  vector[p] beta;
  vector[m] z;
}
transformed parameters {
  vector[N] eta;
  {
    vector[m] u;
    if (kind == 1) {
      u = sigma[1] * (cholesky_decompose(K[1]) * z);
    } else if (kind == 2) {
      u = sigma[1] * (sqrt(share[1]) * (K[1] * z) + sqrt(1 - share[1]) * (K[2] * z));
    } else if (kind == 3) {
      u = mdivide_right_tri_low(z', cholesky_decompose(K[1] / sigma[1] ^ 2 + K[2] / sigma[2] ^ 2))';
    } else {
      real rho = 2 * share[1] - 1;
      if (kind == 4) {
        u[1] = sigma[1] * z[1];
        for (t in 2 : m) {
          u[t] = rho * u[t - 1] + sigma[1] * sqrt(1 - rho ^ 2) * z[t];
        }
      } else {
        int groups = m %/% 2;
        u = append_row(sigma[1] * head(z, groups),
                       sigma[2] * (rho * head(z, groups) + sqrt(1 - rho ^ 2) * tail(z, groups)));
      }
    }
    eta = prior_mean + X * beta + Z * u;
  }
}
model {
  target += pc_dispersion_lpdf(alpha | alpha_prior[1], alpha_prior[2], alpha_prior[3]);
  sigma ~ exponential(-log(0.01));
  share ~ beta(2, 2);
  beta ~ std_normal();
  z ~ std_normal();
  target += gamma_count_runs_lpmf(runs | eta, alpha, ones_vector(N), link);
}
