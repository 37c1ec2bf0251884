// An ordered logistic regression. The slip drops the predictor.
data {
  int N, slip;
  vector[N] x;
  array[N] int y;
}
parameters {
  real slope;
  ordered[3] cuts;
}
model {
  slope ~ normal(0, 2);
  cuts ~ normal(0, 3);
  for (n in 1 : N) y[n] + 1 ~ ordered_logistic(slip ? 0 : slope * x[n], cuts);
}
