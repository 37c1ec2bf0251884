"""The three steps of a Gibbs sampler for a mixture of two Gaussians: labels, weight and means."""

import numpy as np
import pymc as pm
from scipy import special, stats

y = np.array([-1.9, -0.4, -2.6, 2.2, 3.1, 0.8, 2.7])
sd, prior_means, prior_sd, a, b = 1.2, np.array([-1.0, 2.0]), 3.0, 2.0, 3.0

with pm.Model() as model:
    weight = pm.Beta("weight", a, b)
    means = pm.Normal("means", prior_means, prior_sd)
    labels = pm.Bernoulli("labels", weight, shape=len(y))
    pm.Normal("y", means[labels], sd, observed=y)


def labels_given(weight, means):
    gain = stats.norm.logpdf(y, means[1], sd) - stats.norm.logpdf(y, means[0], sd)
    return stats.bernoulli(special.expit(special.logit(weight) + gain))


def weight_given(labels):
    return stats.beta(a + labels.sum(), b + len(y) - labels.sum())


def means_given(labels):
    counts, totals = np.bincount(labels, minlength=2), np.bincount(labels, y, minlength=2)
    precision = 1 / prior_sd**2 + counts / sd**2
    return stats.norm((prior_means / prior_sd**2 + totals / sd**2) / precision, precision**-0.5)


claim = {"labels": labels_given, "weight": weight_given, "means": means_given}
