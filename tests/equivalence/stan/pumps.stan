// Poisson rates with a common prior, moved to the log scale. The slip gives a scale for a rate.
data {
  int N, slip;
  vector[N] hours;
  array[N] int failures;
}
parameters {
  real log_beta;
  vector<lower=0>[N] rate;
}
transformed parameters {
  real beta = exp(log_beta);
  jacobian += log_beta;
}
model {
  beta ~ gamma(2, 0.5);
  rate ~ gamma(1.8, slip ? inv(beta) : beta);
  failures ~ poisson(rate .* hours);
}
