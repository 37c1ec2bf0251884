// Seven independent models in one program, since each program takes half a minute to compile.
// A `slip` of 1 or 2 plants a mistake in the model with that number.
data {
  int slip;
  matrix[12, 3] X;
  vector[12] response;
  vector[3] effects, errors;
  vector[10] dose;
  array[10] int grade;
  array[6] vector[3] triples;
  real low;
  vector<lower=low>[8] seen;
  vector[2] hours;
  array[2] int failures;
  vector[6] mixed;
}
transformed data {
  matrix[12, 3] Q = qr_thin_Q(X);
  matrix[3, 3] R = qr_thin_R(X);
}
parameters {
  vector[3] rotated;
  real<lower=0> noise;
  real mu;
  real<lower=0> tau;
  vector[3] raw;
  real slope;
  ordered[3] cuts;
  cholesky_factor_corr[3] L;
  matrix[2, 3] means;
  real centre;
  real<lower=0> spread;
  real log_beta;
  vector<lower=0>[2] rate;
  real<lower=0, upper=1> weight;
  vector[2] peaks;
}
transformed parameters {
  vector[3] theta = mu + tau * raw;
  real beta = exp(log_beta);
  jacobian += log_beta;
}
model {
  // 1. A regression by a QR rotation. The slip gives a variance for the noise's sd.
  target += normal_lpdf(R \ rotated | 0, 3);
  noise ~ exponential(2);
  response ~ normal(Q * rotated, slip == 1 ? square(noise) : noise);

  // 2. Three schools, not centred. The slip counts the Jacobian of tau twice.
  mu ~ normal(0, 5);
  tau ~ cauchy(0, 5);
  raw ~ std_normal();
  effects ~ normal(theta, errors);
  if (slip == 2) target += log(tau);

  // 3. An ordered logistic regression.
  slope ~ normal(0, 2);
  cuts ~ normal(0, 3);
  for (n in 1 : 10) grade[n] + 1 ~ ordered_logistic(slope * dose[n], cuts);

  // 4. A correlation matrix by its Cholesky factor.
  L ~ lkj_corr_cholesky(2);
  means[1] ~ normal(0, 1);
  means[2] ~ normal(1, 2);
  triples ~ multi_normal(means[1]' + means[2]', L * L');

  // 5. Observations that are seen only above a limit.
  centre ~ normal(0, 5);
  spread ~ normal(0, 3);
  seen ~ normal(centre, spread) T[low, ];

  // 6. Poisson rates with a common prior, on the log scale.
  beta ~ gamma(2, 0.5);
  rate ~ gamma(1.8, beta);
  failures ~ poisson(rate .* hours);

  // 7. Two normals, with their labels summed out.
  weight ~ beta(2, 3);
  peaks ~ normal([-1, 2], 2);
  for (y in mixed)
    target += log_mix(1 - weight, normal_lpdf(y | peaks[1], 1), normal_lpdf(y | peaks[2], 1));
}
generated quantities {
  vector[3] w = R \ rotated;
  real prediction = normal_rng(w[1], noise);
}
