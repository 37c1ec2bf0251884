// Observations that are seen only above a limit. The slip leaves out the truncation.
data {
  int N, slip;
  real low;
  vector<lower=low>[N] y;
}
parameters {
  real mu;
  real<lower=0> sigma;
}
model {
  mu ~ normal(0, 5);
  sigma ~ normal(0, 3);
  if (slip) y ~ normal(mu, sigma);
  else y ~ normal(mu, sigma) T[low, ];
}
