// A correlation matrix by its Cholesky factor. The slip uses the factor's transpose.
data {
  int N, slip;
  array[N] vector[3] y;
}
parameters {
  cholesky_factor_corr[3] L;
  matrix[2, 3] means;
}
model {
  L ~ lkj_corr_cholesky(2);
  means[1] ~ normal(0, 1);
  means[2] ~ normal(1, 2);
  y ~ multi_normal(means[1]' + means[2]', slip ? L' * L : L * L');
}
