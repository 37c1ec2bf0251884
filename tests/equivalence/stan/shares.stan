// Counts in categories.
data {
  int K;
  array[K] int counts;
}
parameters {
  simplex[K] p;
}
model {
  p ~ dirichlet(rep_vector(2, K));
  counts ~ multinomial(p);
}
