// Two normals, with their labels summed out. The slip swaps their weights.
data {
  int N, slip;
  vector[N] y;
}
parameters {
  real<lower=0, upper=1> weight;
  vector[2] mu;
}
model {
  weight ~ beta(2, 3);
  mu ~ normal([-1, 2], 2);
  for (n in 1 : N)
    target += log_mix(slip ? weight : 1 - weight, normal_lpdf(y[n] | mu[1], 1), normal_lpdf(y[n] | mu[2], 1));
}
