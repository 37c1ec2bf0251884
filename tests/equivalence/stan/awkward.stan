// What people write that is hard to read from outside, in one program.
data {
  vector[3] y;
  int index, is_random;
  real sd, top;
  tuple(real, array[2] int) pair;
}
transformed data {
  real shift = is_random ? normal_rng(0, 1) : 0;
}
parameters {
  real mu, u;
  simplex[3] p;
  sum_to_zero_vector[3] z;
}
transformed parameters {
  real s = exp(u);
#include jacobian.stan
}
model {
  mu ~ normal(shift, 1);
  y ~ normal(fmin(mu, top) + 0 * y[index], sd);
  s ~ gamma(2 * pair.1, 1);
  p ~ dirichlet([2, 3, 4]);
  z ~ normal(0, 50);
}
generated quantities {
  array[3] real y_rep = normal_rng(rep_vector(mu, 3), 1);
  int above = mean(y_rep) > mean(y);
  int count = poisson_rng(exp(8 * mu));
  int positive = mu > 0;
  real log_lik = normal_lpdf(y | mu, 1);
  tuple(real, real) both = (mu, u);
}
