// Counts in categories. The slip changes one prior count.
data {
  int K, slip;
  array[K] int counts;
}
parameters {
  simplex[K] p;
}
model {
  p ~ dirichlet(rep_vector(2, K) + slip * one_hot_vector(K, 2));
  counts ~ multinomial(p);
}
