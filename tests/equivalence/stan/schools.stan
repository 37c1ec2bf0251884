// Eight schools, not centred. The slip counts the Jacobian of tau twice.
data {
  int J, slip;
  vector[J] y, se;
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[J] raw;
}
transformed parameters {
  vector[J] theta = mu + tau * raw;
}
model {
  mu ~ normal(0, 5);
  tau ~ cauchy(0, 5);
  raw ~ std_normal();
  y ~ normal(theta, se);
  if (slip) target += log(tau);
}
