// A regression by a QR rotation. The slip gives a variance for the noise's sd.
data {
  int N, K, slip;
  matrix[N, K] X;
  vector[N] y;
}
transformed data {
  matrix[N, K] Q = qr_thin_Q(X);
  matrix[K, K] R = qr_thin_R(X);
}
parameters {
  vector[K] rotated;
  real<lower=0> sigma;
}
model {
  target += normal_lpdf(R \ rotated | 0, 3);
  sigma ~ exponential(2);
  y ~ normal(Q * rotated, slip ? square(sigma) : sigma);
}
generated quantities {
  vector[K] beta = R \ rotated;
  real y_new = normal_rng(beta[1], sigma);
}
